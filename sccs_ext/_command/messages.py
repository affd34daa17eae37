"""Our messages name Python's arguments. Here they get the command's options instead."""

import ast
import inspect
import re
import shlex
from contextlib import suppress

from .study import study

_ARGUMENT = re.compile(rf"`({'|'.join(inspect.signature(study).parameters)})(?:=([^`]*))?`")


def for_the_shell(message: str) -> str:
    """Write each argument that the command has as its option: ``upstream=['a b']`` becomes ``--upstream 'a b'``."""
    return _ARGUMENT.sub(_option, message)


def _option(argument: re.Match[str]) -> str:
    name = argument[1].replace("_", "-")
    with suppress(ValueError, SyntaxError):  # a value that is code has no such form
        value = ast.literal_eval(argument[2] or "True")
        if isinstance(value, bool):
            return f"--{name}" if value else f"--no-{name}"
        if isinstance(value, dict):
            value = [label for labels in value.values() for label in labels]
        return shlex.join([f"--{name}", *map(str, value if isinstance(value, list) else [value])])
    return argument[0]
