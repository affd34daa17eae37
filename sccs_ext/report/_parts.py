"""The parts of a page, and the files that go with them."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sccs_ext._exceptions import Refusal

from ._saving import saved

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_ROWS = 60
_MAX_PANELS = 24


@dataclass(kw_only=True)
class Section:
    """A heading and its blocks, each a dictionary with a `kind`. All text is escaped by the template."""

    title: str
    adata: AnnData
    key: str
    files: dict[str, bytes]
    result: str | None = None
    prefix: str = ""
    blocks: list[dict[str, Any]] = field(default_factory=list)

    def text(self, text: str, kind: str = "text") -> None:
        """Add a paragraph, the `lead`, a `note`, the `methods`, or `preformatted` text. Backticks mark code."""
        self.blocks.append({"kind": kind, "text": text})

    def facts(self, facts: dict[str, Any]) -> None:
        """Add a list of names and values."""
        self.blocks.append({"kind": "facts", "facts": facts})

    def verdicts(self, rows: list[tuple[str, str, str]]) -> None:
        """Add statements, each with a level and a label."""
        self.blocks.append({"kind": "verdicts", "rows": rows})

    def table(
        self, name: str, table: pd.DataFrame, shown: pd.DataFrame | None = None, *, link_only: bool = False
    ) -> None:
        """Save a whole table, and show it or the part `shown`."""
        path = f"tables/{self.prefix}{name}.csv"
        self.files[path] = csv(table)
        shown = (table if shown is None else shown).head(0 if link_only else _MAX_ROWS)
        numeric = [shown[column].dtype.kind in "iuf" for column in shown]
        rows = [[number(value) for value in row] for row in shown.itertuples(index=False)]
        self.blocks.append(
            {
                "kind": "table",
                "columns": list(shown),
                "numeric": numeric,
                "rows": rows,
                "path": path,
                "total": len(table),
            }
        )

    def figure(
        self, name: str, description: str, plot: Callable[..., Any], *args: Any, n_panels: int = 1, **options: Any
    ) -> None:
        """Draw and save a figure, and embed it. One of very many panels would be unreadable, and is left out."""
        if n_panels > _MAX_PANELS:
            self.text(f"`pl.{plot.__name__}` would have {n_panels} panels here, and is left out.", "note")
            return
        path = f"figures/{self.prefix}{name}"
        which = {"key": self.key} if self.result is None else {"key": self.key, "result": self.result}
        try:
            with plt.ioff():
                figure = plot(self.adata, *args, **(which | options), return_fig=True)
        except Refusal as refusal:
            if refusal.code not in ("result_edited", "embedding_invalid"):
                raise
            self.text(f"`pl.{plot.__name__}` is left out: {refusal}", "note")
            return
        try:
            self.files.update({f"{path}.{kind}": content for kind, content in saved(figure).items()})
        finally:
            plt.close(figure)
        image = b64encode(self.files[f"{path}.svg"]).decode()
        self.blocks.append(
            {
                "kind": "figure",
                "image": image,
                "path": path,
                "text": description,
                "width": round(105 * figure.get_figwidth()),
            }
        )


def number(value: Any) -> str:
    """A value for reading: three decimals, a power of ten where those would hide it, and a dash if undefined."""
    if pd.isna(value):
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return f"{value:.1e}" if 0 < abs(float(value)) < 0.001 else f"{value + 0:,.3f}"
    return f"{value:,}" if isinstance(value, int | np.integer) else str(value)


def csv(table: pd.DataFrame) -> bytes:
    """A table for spreadsheets. An apostrophe keeps text such as "=1+1" from being run as a formula."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else value

    texts = {name: table[name].astype(object).map(as_text) for name in table if table[name].dtype.kind not in "biuf"}
    # The byte order mark is what makes Excel read accents right.
    return table.assign(**texts).rename(columns=as_text).to_csv(index=False, float_format="%.10g").encode("utf-8-sig")
