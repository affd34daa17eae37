"""The tree of decisions, with the cells on it."""

from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from sccs_ext._analysis.decisions.find import MIN_SUPPORT
from sccs_ext._analysis.decisions.splits import cells_on_the_way, stored_splits
from sccs_ext._analysis.genes.paths import AXES
from sccs_ext._core.decisions.layout import Ribbons, draw_fates
from sccs_ext._core.decisions.splits import fates_of
from sccs_ext._display.features import only_feature, read_features, with_palette
from sccs_ext._display.palette import Palette
from sccs_ext._display.text import SMALLEST, shortened, text_width
from sccs_ext._display.verdict import doubted_fates
from sccs_ext._store.fit import Fit
from sccs_ext._utils.arguments import check_choice

from ._figure import INK, MUTED, WARNING, Where, caption, legend, panels, plot, share_text
from ._points import MAX_CELLS, Limit, paint, point_size, sample, scatter
from ._room import room_of, scale_of
from ._trust import marked

_FONT_SIZE = 9
# Of the axes' width, the most that the names at the tips may take, and their distance from the tips.
_NAMES_SHARE = 0.48
_NAMES_GAP = 0.05
_STRAY_SHARE = 0.002
_ON_THE_AXIS = ("start", "end", "middle", "middle_low", "middle_high")


@plot
def decisions(
    adata: AnnData,
    color: str = "dominant_fate",
    *,
    x: Literal["rank", "ordering"] = "rank",
    palette: Palette = None,
    size: float | None = None,
    cmap: Any = None,
    vmin: Limit = None,
    vmax: Limit = None,
    title: str | None = None,
    max_cells: int | None = MAX_CELLS,
    layer: str | None = None,
    use_raw: bool | None = None,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Draw the tree of decisions with the cells on it. The numbers are in :func:`~sccs_ext.get.decisions`.

    A branch is as wide as its share of the root's CFA, and a fork opens over its decision's window. The diamond marks
    the window's middle, with its interval; it is hollow and red if the split lacks support. Each cell lies at its place
    in the ordering, on the way to its own fate. A root cell that is not committed takes one at random by its CFA. So do
    unnamed cells that lie between the root and the fates.

    Parameters
    ----------
    color
        A metric, another column of :func:`~sccs_ext.get.cells`, an `obs` column or a gene.
    x
        Place the cells by their rank in the ordering, from 0 to 1; or by its own values, as in the table.
    palette, size, cmap, vmin, vmax, title, max_cells, layer, use_raw
        As in :func:`star`.

    Examples
    --------
    {example_decisions}
    >>> sccs.pl.decisions(adata)
    """
    fit = Fit(adata, key, result=result)
    check_choice("x", x, AXES)
    tree = stored_splits(fit, fit.result("decisions"))
    selected = _cells_to_draw(fit)
    feature = only_feature(with_palette(fit, read_features(fit, color, layer, use_raw), palette), color)
    colors = paint(feature, selected, cmap, vmin, vmax)
    position = fit.values("ordering")
    table = fit.table("decisions")
    if x == "rank":
        position, table = _ranked(position, table, selected)
    limits = _limits(position[selected], table)
    share = np.asarray(fit.result("decisions")["root_cfa"])
    ribbons = Ribbons.of(tree, share, table[["start", "end"]].to_numpy(), limits)
    xy = _place_cells(fit, ribbons, np.clip(position, *limits))
    placed = selected & ~np.isnan(xy[:, 1])
    cells = sample(placed, max_cells, fit.segment)

    axes = panels(1, ax, (5.6, max(3.2, 1.4 + 0.3 * len(ribbons.order))))
    panel = axes[0]
    panel.set(ylim=(0, 1), yticks=[], xlabel="Rank in the ordering" if x == "rank" else "Ordering", title=title or "")
    panel.spines[["left", "top", "right"]].set_visible(False)
    if feature.name != "dominant_fate":
        colors.colorbar(panel, label=feature.title)
        legend(panel, colors.entries(cells), title=feature.title if colors.scale is None else None)
    notes = ["Width and numbers: the root's mean chance of each fate (CFA). Diamonds: where a decision is half made."]
    if (table["support"] < MIN_SUPPORT).any():
        notes.insert(0, "Red diamonds: splits without support.")
    if doubted_fates(fit):
        notes.append("(!) failed validation.")
    if feature.name == "dominant_fate":
        notes.append("Hollow cells are not committed.")
    if len(cells) < selected.sum():
        notes.append(f"{len(cells):,} of {selected.sum():,} cells are drawn.")
    caption(axes, ax, " ".join(notes))
    # The axis and the caption take some of the height.
    inches = room_of(panel) * [1, 0.85]
    _draw_ribbons(panel, fit, ribbons, limits, tinted=colors.scale is None)
    scatter(panel, xy, cells, colors, size or 0.8 * scale_of(panel) * point_size(len(cells)))
    _mark_forks(panel, ribbons, table)
    _name_tips(panel, fit, ribbons, share, limits, inches)
    return axes


def _cells_to_draw(fit: Fit) -> np.ndarray:
    """Mask of the root, the fates, and the unnamed cells between them that mostly end in a fate."""
    reach = fit.matrix("probability")[:, : len(fit.fates)].sum(axis=1)
    return fit.population("selected")[0] | (cells_on_the_way(fit) & (reach > 0.5))


def _ranked(ordering: np.ndarray, table: pd.DataFrame, cells: np.ndarray) -> tuple[np.ndarray, pd.DataFrame]:
    """Turn the ordering, and the windows on it, into the share of these cells that lie before."""
    values, counts = np.unique(ordering[cells], return_counts=True)
    rank: Any = partial(np.interp, xp=values, fp=(np.cumsum(counts) - counts / 2) / counts.sum())
    return rank(ordering), table.assign(**{name: rank(table[name]) for name in _ON_THE_AXIS})


def _limits(ordering: np.ndarray, table: pd.DataFrame) -> tuple[float, float]:
    """The stretch of the ordering that is drawn: all windows, and all cells but a few strays."""
    shown = np.append(np.quantile(ordering, [_STRAY_SHARE, 1 - _STRAY_SHARE]), table[["start", "end"]])
    low = np.nanmin(shown)
    high = np.nanmax(shown)
    return low, high + (0.02 * (high - low) or 1)


def _place_cells(fit: Fit, ribbons: Ribbons, x: np.ndarray) -> np.ndarray:
    """Each cell's coordinates. The height is NaN for a cell that leads to no fate of the tree."""
    rng = np.random.default_rng(0)
    in_tree = np.isin(np.arange(len(fit.fates)), ribbons.order)
    cfa = np.nan_to_num(fit.matrix("cfa")) * in_tree
    known = np.where(fit.segment > 0, fit.segment - 1, fit.codes("dominant_fate", fit.fates))
    fate = np.where(known >= 0, known, draw_fates(cfa, rng))
    y = ribbons.centres(x)[np.arange(len(x)), fate] + ribbons.width[fate] * rng.uniform(-0.5, 0.5, len(x))
    has_place = np.where(known >= 0, in_tree[fate], cfa.any(axis=1))
    return np.column_stack([x, np.where(has_place, y, np.nan)])


def _draw_ribbons(ax: Axes, fit: Fit, ribbons: Ribbons, limits: tuple[float, float], *, tinted: bool) -> None:
    x = np.linspace(*limits, 200)
    centres = ribbons.centres(x)
    for fate in ribbons.order:
        half = ribbons.width[fate] / 2
        # A tint would distort a colour scale.
        tint = fit.colors[fit.fates[fate]] if tinted else MUTED
        edges = (centres[:, fate] - half, centres[:, fate] + half)
        ax.fill_between(x, *edges, color=tint, alpha=0.3 if tinted else 0.12, lw=0, zorder=0, gid="branch")


def _mark_forks(ax: Axes, ribbons: Ribbons, table: pd.DataFrame) -> None:
    for split, row in zip(ribbons.tree, table.itertuples(), strict=True):
        if np.isnan(row.middle):
            continue
        fates = [fate for fate in ribbons.order if fate in fates_of(split)]
        centres = ribbons.centres(np.array([row.middle]))[0]
        # The gap below the first branch is the one place that is free of cells.
        above = fates[len(split[0]) - 1]
        below = fates[len(split[0])]
        y = (centres[above] - ribbons.width[above] / 2 + centres[below] + ribbons.width[below] / 2) / 2
        lacks_support = row.support < MIN_SUPPORT
        ink = WARNING if lacks_support else INK
        ax.plot([row.middle_low, row.middle_high], [y, y], color=ink, lw=1, zorder=3)
        face = "white" if lacks_support else ink
        ax.plot(row.middle, y, marker="D", ms=4.5, mec=ink, mfc=face, mew=0.8, zorder=4, gid="fork")


def _name_tips(
    ax: Axes, fit: Fit, ribbons: Ribbons, share: np.ndarray, limits: tuple[float, float], inches: np.ndarray
) -> None:
    """Write each fate's name and share inside the axes, as large as fits, and end the x axis where the tree ends."""
    names = [fit.fates[fate] for fate in ribbons.order]
    heights = ribbons.tip[ribbons.order]
    width, height = 72 * inches
    names_room = _NAMES_SHARE * width
    numbers = [f"  {share_text(value)}" for value in share[ribbons.order]]
    widest = max(text_width(marked(fit, name) + number, 1) for name, number in zip(names, numbers, strict=True))
    line_room = height * np.abs(np.diff(heights)).min()
    font_size = max(min(_FONT_SIZE * scale_of(ax), line_room / 1.15, names_room / widest), SMALLEST)
    texts = [
        shortened(marked(fit, name), font_size, names_room - text_width(number, font_size)) + number
        for name, number in zip(names, numbers, strict=True)
    ]
    low, high = limits
    span = (high - low) / (1 - _NAMES_GAP - max(text_width(text, font_size) for text in texts) / width)
    for name, text, y in zip(names, texts, heights, strict=True):
        ax.plot(high + 0.4 * _NAMES_GAP * span, y, marker="s", ms=0.55 * font_size, mew=0, color=fit.colors[name])
        ink = WARNING if name in doubted_fates(fit) else INK
        ax.text(high + 0.9 * _NAMES_GAP * span, y, text, va="center", fontsize=font_size, color=ink, gid="tip")
    ticks = MaxNLocator(max(int(1.5 * inches[0]), 3), steps=[1, 2, 5, 10]).tick_values(low, high)
    ax.set_xticks([tick for tick in ticks if low <= tick <= high])
    ax.set_xlim(low - 0.01 * span, low + span)
    ax.spines["bottom"].set_bounds(low, high)
    ax.xaxis.label.set_x((high - low) / span / 2)
