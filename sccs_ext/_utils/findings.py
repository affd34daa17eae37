"""Coded findings: what preflight lists, and what the tools refuse or warn about."""

import warnings
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Any, Literal, TypeVar

import pandas as pd

from sccs_ext._utils import log
from sccs_ext._warnings import FindingWarning

T = TypeVar("T")
Level = Literal["ok", "info", "warning", "error"]


class Findings:
    """Collects findings. A tool stops at the first refusal; preflight is lenient, and carries on where it can."""

    def __init__(self, *, lenient: bool = False) -> None:
        self.lenient = lenient
        self.rows: list[tuple[str, Level, str]] = []

    def add(self, code: str, level: Level, message: str) -> None:
        """Record one finding."""
        self.rows.append((code, level, message))

    def add_once(self, code: str, level: Level, cases: list[str], remedy: str) -> None:
        """Record one finding for all its `cases`, if there are any. Each is a sentence."""
        if cases:
            self.add(code, level, " ".join([*cases, remedy]))

    def attempt(self, fallback: str, step: Callable[..., T], *args: Any) -> T | None:
        """Run a step. If lenient, record its refusal, under the code `fallback` if it has none, and give None."""
        try:
            return step(*args)
        except ValueError as error:
            if not self.lenient:
                raise
            self.add(getattr(error, "code", fallback), "error", str(error))
            return None

    @property
    def table(self) -> pd.DataFrame:
        """All findings, in the order of the checks."""
        return pd.DataFrame(self.rows, columns=["code", "level", "message"])

    def warn(self, stacklevel: int = 3) -> None:
        """Show the warnings. Call it before writing, so that a warning turned into an error leaves no trace."""
        for code, level, message in self.rows:
            if level == "warning":
                warnings.warn(f"[{code}] {message}", FindingWarning, stacklevel=stacklevel)
                if _silenced_in_passing():
                    log.warning(f"[{code}] {message}")


def _silenced_in_passing() -> bool:
    """Whether a filter for warnings at large, as scVelo and many notebooks set, would hide ours."""
    for action, message, category, module, _ in warnings.filters:
        if message is None and module is None and issubclass(FindingWarning, category):
            return action == "ignore" and category is not FindingWarning
    return False


def listed(names: Iterable[Any], most: int = 12) -> str:
    """Names for a message, cut short if there are many."""
    quoted = [repr(str(name)) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def in_words(items: Iterable[Any], conjunction: str = "and") -> str:
    """A list as prose, such as "a, b and c"."""
    *first, last = (f"{item:g}" if isinstance(item, float) else str(item) for item in items)
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def mid_sentence(text: str) -> str:
    """The text with a small first letter. Names and abbreviations in it keep theirs."""
    return text[:1].lower() + text[1:]


def suggestion(name: Any, known: Iterable[Any]) -> str:
    """A sentence that offers the nearest known name, or else lists some."""
    names = [str(item) for item in known]
    folded = {item.casefold(): item for item in names}
    wanted = str(name).strip().casefold()
    close = [wanted] if wanted in folded else get_close_matches(wanted, list(folded)[:50_000], n=1)
    if close:
        return f"Did you mean {folded[close[0]]!r}?"
    return f"Choose from {listed(names)}." if names else "There are none to choose from."
