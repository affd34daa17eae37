"""What every plot shares: its style, its panels, and how it is shown or returned."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import update_wrapper
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.text import Text

from sccs_ext._display.crowding import CAPTION, keep_texts_apart
from sccs_ext._display.palette import HOLLOW
from sccs_ext._display.text import wrapped

from ._room import enlarge, fit_panel, settle_layout

Where = Axes | Sequence[Axes] | np.ndarray | None
Drawn = Axes | list[Axes] | Figure | None

INK = "#262626"
MUTED = "#666666"
RING = "#a8a8a8"
WARNING = "#b3261e"
MAX_PANELS = 64
ROOT_SHARE = "Mean chance (CFA)"
# Options of `legend` for a place under the label of the x axis.
BELOW: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4.2, "ncols": 2}
_CAPTIONS = ContextVar("captions", default=True)
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.grid": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "font.size": 9,
    "axes.titlesize": 10,
    "figure.titlesize": 10,
    "axes.labelsize": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "legend.title_fontsize": 8,
    "legend.frameon": False,
}


def plot(draw: Callable[..., Any]) -> Callable[..., Drawn]:
    """Make a public plot of a function that draws and returns its axes.

    This applies the style, keeps labels as plain text, and fits each panel to its axes. It adds the arguments `show`,
    `return_fig` and `caption`, and acts on them.
    """

    def wrapper(
        *args: Any, show: bool | None = None, return_fig: bool = False, caption: bool = True, **kwargs: Any
    ) -> Drawn:
        from scanpy import settings

        before = set(plt.get_fignums())
        own_figure = kwargs.get("ax") is None
        token = _CAPTIONS.set(caption)
        try:
            with mpl.rc_context(_STYLE):
                axes = draw(*args, **kwargs)
                figure = axes[0].get_figure(root=True)
                _finish(axes, own_figure=own_figure, scale_marks=kwargs.get("size") is None)
        except Exception:
            for number in set(plt.get_fignums()) - before:
                plt.close(number)
            raise
        finally:
            _CAPTIONS.reset(token)
        if return_fig:
            return figure
        if show or (show is None and own_figure and settings.autoshow):
            plt.show()
            return None
        return axes[0] if len(axes) == 1 else axes

    signature = inspect.signature(draw)
    own = inspect.signature(wrapper).parameters
    added = {name: option for name, option in own.items() if option.kind is option.KEYWORD_ONLY}
    update_wrapper(wrapper, draw)
    wrapper.__signature__ = signature.replace(  # type: ignore[attr-defined]
        parameters=list({**signature.parameters, **added}.values()), return_annotation="Drawn"
    )
    return wrapper


def _finish(axes: list[Axes], *, own_figure: bool, scale_marks: bool) -> None:
    """Make each panel fit its room. A figure of our own grows instead, and its texts keep their size if they can."""
    # Tick labels are made late, so the style alone would leave "$" in them as mathematics.
    for part in [axes[0].figure] if own_figure else axes:
        for text in part.findobj(Text):
            text.set(parse_math=False, usetex=False)
    if own_figure:
        enlarge(axes[0].get_figure(root=True))  # type: ignore[arg-type]
    for panel in axes:
        if not own_figure:
            fit_panel(panel, scale_marks=scale_marks)
        keep_texts_apart(panel, narrow_titles=not own_figure)
        for inset in panel.child_axes:
            keep_texts_apart(inset, narrow_titles=False)
    if not own_figure:
        settle_layout(axes)


def panels(count: int, ax: Where, size: tuple[float, float] = (3.2, 2.8), ncols: int = 4, **options: Any) -> list[Axes]:
    """The user's axes, or those of a new figure with `count` panels of `size` inches."""
    if count > MAX_PANELS:
        raise ValueError(f"This would draw {count:,} panels, and the limit is {MAX_PANELS}. Show fewer at a time.")
    if ax is not None:
        axes = list(np.ravel(np.asarray(ax, dtype=object)))
        if len(axes) != count:
            raise ValueError(f"This plot has {count} panels, but `ax` holds {len(axes)}. Give one for each, or none.")
        return axes
    ncols = min(count, ncols)
    nrows = math.ceil(count / ncols)
    figure = plt.figure(figsize=(size[0] * ncols, size[1] * nrows), layout="constrained")
    grid = figure.subplots(nrows, ncols, squeeze=False, **options).ravel()
    for spare in grid[count:]:
        spare.remove()
    return list(grid[:count])


def legend(ax: Axes | FigureBase, colors: Mapping[str, str], extra: Sequence[Any] = (), **options: Any) -> None:
    """A legend of coloured dots, beside the axes unless told otherwise."""
    handles = [
        Line2D([], [], marker="o", ls="", ms=5, mew=0.6 * (color == HOLLOW), mec=RING, color=color, label=name)
        for name, color in colors.items()
    ]
    handles += extra
    options = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": len(handles) // 15 + 1, **options}
    if handles:
        ax.legend(
            handles, [str(handle.get_label()) for handle in handles], handletextpad=0.3, columnspacing=1, **options
        )


def caption(axes: Sequence[Axes], ax: Where, text: str) -> None:
    """A note under the figure, or under the first panel if the figure is the user's."""
    if not _CAPTIONS.get():
        return
    if ax is None:
        figure = axes[0].figure
        figure.supxlabel(wrapped(text, 7.5, 0.95 * 72 * figure.bbox.width / figure.dpi), fontsize=7.5, color=MUTED)
    else:
        place: Any = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "center", "va": "top"}
        axes[0].annotate(text, (0.5, 0), (0, 0), fontsize=7, color=MUTED, gid=CAPTION, **place)


def stacked_bars(
    ax: Axes, shares: pd.DataFrame, colors: Mapping[str, str], hatches: Mapping[str, str] | None = None
) -> None:
    """One horizontal bar for each row, divided among the columns. Those with `hatches` are outlined and patterned."""
    left = np.zeros(len(shares))
    for name, values in shares.items():
        style: Any = {"hatch": hatches[str(name)], "ec": RING, "lw": 0.4} if hatches and name in hatches else {"lw": 0}
        ax.barh(range(len(shares)), values, 0.75, left=left, color=colors[str(name)], **style)
        left = left + values.to_numpy()
    ax.set_yticks(range(len(shares)), list(shares.index))
    ax.set(xlim=(0, 1), ylim=(len(shares) - 0.5, -0.5))


def band(ax: Axes, x: pd.Series, table: pd.DataFrame, color: str, **options: Any) -> None:
    """A line of means, with two standard errors on either side."""
    ax.plot(x, table["mean"], color=color, **{"marker": "o", "ms": 2, "lw": 1.4, **options})
    ax.fill_between(
        x, table["mean"] - 2 * table["sem"], table["mean"] + 2 * table["sem"], color=color, alpha=0.15, lw=0
    )


def label_ticks(ax: Axes, labels: Sequence[str]) -> None:
    """Put labels at 0, 1, 2, ... on the x axis, slanted if they would touch."""
    crowded = len(labels) * (max(map(len, labels)) + 1) > 13 * ax.bbox.width / ax.figure.dpi
    slant: Any = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(range(len(labels)), labels, **slant)
    ax.set_xlim(-0.6, len(labels) - 0.4)


def share_text(value: float) -> str:
    """A share with two decimals. A small one is not rounded to a zero, which would read as "never"."""
    if np.isnan(value):
        return "n/a"
    if 0 < value < 0.005:
        return "<0.01"
    return ">0.99" if 0.995 <= value < 1 else f"{value:.2f}"
