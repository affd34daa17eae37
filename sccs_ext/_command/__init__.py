"""The command ``sccs-ext``. cyclopts makes its options and its help from the signature and docstring of `study`."""

import os
import sys
import warnings

from cyclopts import App, CycloptsError, Parameter

from sccs_ext._exceptions import NotConverged
from sccs_ext._warnings import FindingWarning

from .messages import for_the_shell
from .study import study


def main(tokens: list[str] | None = None) -> int:
    """Run the command on these words, or on those of the process, and give its exit status."""
    if not sys.stderr.isatty():
        os.environ.setdefault("TQDM_DISABLE", "1")  # a pipeline's log has no use for progress bars
    lists = Parameter(consume_multiple=True, negative_iterable=(), show_default=False)
    app = App(name="sccs-ext", default_command=study, default_parameter=lists, help_format="plaintext")
    # The warnings wait for the end, so that a refusal is the only message.
    with warnings.catch_warnings(record=True, action="ignore") as findings:
        warnings.simplefilter("default", FindingWarning)
        try:
            app(tokens, exit_on_error=False, print_error=False, result_action="return_value")
        except CycloptsError as error:
            print(f"sccs-ext: {error} See `sccs-ext --help`.", file=sys.stderr)
            return 2
        except (ValueError, OSError, NotConverged, MemoryError) as error:
            print(f"sccs-ext: {for_the_shell(str(error) or 'The memory ran out.')}", file=sys.stderr)
            return 1
    for finding in findings or []:
        print(f"Warning: {for_the_shell(str(finding.message))}", file=sys.stderr)
    return 0
