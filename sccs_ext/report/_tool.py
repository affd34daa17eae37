"""How a tool describes itself to the report."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from sccs_ext._store.fit import Fit

from ._parts import Section

Record: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Tool:
    """A tool's place in the report.

    `section` and `methods` get the fit and the tool's stored record. A `standalone` tool has its own entry in `uns`;
    any other stores its result inside the fit's. `if_absent` is what to say of a fit on which it was not run.
    """

    name: str
    heading: str
    section: Callable[[Section, Fit, Record], None]
    methods: Callable[[Fit, Record], Iterable[str]]
    standalone: bool = False
    if_absent: str = ""
