"""The parts of a page, and how a tool describes its own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._store.fit import Fit

from ._files import Files, Picture
from ._terms import heading

MAX_CELLS = 20_000  # more only cover each other in a panel of this size, and take most of the time
_MAX_ROWS = 60
_MAX_PANELS = 24
Record: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """A statement with a level. It unfolds to its `details`, which are for the analyst."""

    level: str
    text: str
    code: str = ""
    details: Sequence[str] = ()


@dataclass(kw_only=True)
class Section:
    """A heading and its blocks, each a dictionary with a `kind`. All text is escaped by the template.

    A section with a `hint` of what it holds is folded.
    """

    title: str
    hint: str
    adata: AnnData
    key: str
    files: Files
    result: str | None = None
    prefix: str = ""
    blocks: list[dict[str, Any]] = field(default_factory=list)

    def text(self, text: str, kind: str = "text") -> None:
        """Add a paragraph, the `lead`, a `note`, the `methods`, or `preformatted` text. Backticks mark code."""
        self.blocks.append({"kind": kind, "text": text})

    def facts(self, facts: dict[str, Any]) -> None:
        """Add a list of names and values."""
        self.blocks.append({"kind": "facts", "facts": facts})

    def verdicts(self, rows: Sequence[Verdict]) -> None:
        """Add statements, each marked by its level."""
        self.blocks.append({"kind": "verdicts", "rows": rows})

    @property
    def cautions(self) -> list[str]:
        """The statements that are warnings."""
        rows = [row for block in self.blocks if block["kind"] == "verdicts" for row in block["rows"]]
        return [row.text for row in rows if row.level == "warning"]

    def table(
        self, name: str, table: pd.DataFrame, shown: pd.DataFrame | None = None, *, link_only: bool = False
    ) -> None:
        """Save a whole table, and show it or the part `shown`."""
        path = f"tables/{self.prefix}{name}.csv"
        self.files.tables[path] = table
        shown = (table if shown is None else shown).head(0 if link_only else _MAX_ROWS)
        self.blocks.append(
            {
                "kind": "table",
                "columns": list(map(heading, shown)),
                "numeric": [shown[column].dtype.kind in "iuf" for column in shown],
                "rows": [[number(value) for value in row] for row in shown.itertuples(index=False)],
                "path": path,
                "total": len(table),
            }
        )

    def figure(
        self, name: str, description: str, plot: Callable[..., Any], *args: Any, n_panels: int = 1, **options: Any
    ) -> None:
        """Add a figure, unless the page has it already. One of very many panels would be unreadable."""
        path = f"figures/{self.prefix}{name}"
        if path in self.files.pictures:
            return
        if n_panels > _MAX_PANELS:
            self.text(f"`pl.{plot.__name__}` would have {n_panels} panels here, and is left out.", "note")
            return
        which = {"key": self.key} if self.result is None else {"key": self.key, "result": self.result}
        call = partial(plot, self.adata, *args, **(which | options), return_fig=True)
        self.files.pictures[path] = Picture(path=path, name=plot.__name__, plot=call)
        self.blocks.append({"kind": "figure", "picture": self.files.pictures[path], "text": description})


def number(value: Any) -> str:
    """A value for reading: three decimals, a power of ten where those would hide it, and a dash if undefined."""
    if pd.isna(value):
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return f"{value:.1e}" if 0 < abs(float(value)) < 0.001 else f"{value + 0:,.3f}"
    return f"{value:,}" if isinstance(value, int | np.integer) else str(value)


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
