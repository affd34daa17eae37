"""The tables and figures beside the page. Sections ask for them, and they are all made at the end."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

from sccs_ext._exceptions import Refusal

from ._csv import csv
from ._fonts import use_small_fonts

_PIXELS_PER_INCH = 105
_VECTOR_POINTS = 200
_DPI = 200
# Text stays text in the PDF, for editing. The SVG uses outlines, which look the same in every browser.
_SAVING: Any = {
    "pdf.fonttype": 42,
    "svg.fonttype": "path",
    "svg.hashsalt": "sccs",
    "svg.image_inline": True,
    "savefig.bbox": "standard",
    "savefig.transparent": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@dataclass(kw_only=True)
class Picture:
    """A figure that a section has asked for. Once made, it has its `svg` and `width`, or else was `refused`."""

    path: str
    name: str
    plot: Callable[[], Figure]
    svg: bytes = b""
    width: int = 0
    refused: str = ""


@dataclass
class Files:
    """The tables and figures that sections have asked for, by path."""

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    pictures: dict[str, Picture] = field(default_factory=dict)

    def make(self) -> dict[str, bytes]:
        """Make the content of each file."""
        files = {path: csv(table) for path, table in self.tables.items()}
        for picture in self.pictures.values():
            try:
                with plt.ioff():
                    figure = picture.plot()
            except Refusal as refusal:
                if refusal.code not in ("result_edited", "embedding_invalid", "too_few"):
                    raise
                picture.refused = f"`pl.{picture.name}` is left out: {refusal}"
                continue
            plt.close(figure)
            picture.width = round(_PIXELS_PER_INCH * figure.get_figwidth())
            files |= {f"{picture.path}.{kind}": content for kind, content in saved(figure).items()}
            picture.svg = files[f"{picture.path}.svg"]
        return files


def saved(figure: Figure) -> dict[str, bytes]:
    """Give a figure's files by their suffix. Clouds of cells become images, and all else stays a drawing."""
    FigureCanvasAgg(figure)
    files = {}
    with mpl.rc_context(_SAVING):
        # With a layout engine, each save would first draw the whole figure to find the same layout.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        figure.set_layout_engine(None)
        use_small_fonts(figure)
        for ax in figure.axes:
            for points in ax.collections:
                if isinstance(points, PathCollection) and len(points.get_facecolor()) > _VECTOR_POINTS:
                    points.set_rasterized(True)
        for kind, metadata in _UNDATED.items():
            buffer = io.BytesIO()
            figure.savefig(buffer, format=kind, dpi=_DPI, metadata=metadata)
            files[kind] = buffer.getvalue()
    return files
