from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from sccs_ext._analysis.decisions.splits import fates_in_tree_order
from sccs_ext._core.fate.scores import defined_mean
from sccs_ext._core.fate.star import HUB, ROOT_LENGTH, arm_directions, half_width, with_arms_in_order
from sccs_ext._display.features import read_features, with_palette
from sccs_ext._display.palette import Palette
from sccs_ext._display.text import SMALLEST, text_width, wrapped
from sccs_ext._display.verdict import doubted_fates
from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.columns import groups
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import METRICS
from sccs_ext._utils.findings import listed

from ._figure import INK, MUTED, WARNING, Where, caption, legend, panels, plot, share_text
from ._points import MAX_CELLS, Limit, Paint, paint, point_size, sample, scatter
from ._room import room_of
from ._trust import anchor_marks, doubt_key, marked

_TIP = 1.075  # the dot in the fate's colour
_FEW_FATES = 5  # with more, a tip has room for only one line
_NAME_WIDTH = 120  # points
_GAP = 0.05  # from the dot to the text
_UNITS = {"cfa": "chance", "affinity": "affinity"}
_OF_FATES = ("dominant_fate", "segment", "anchor")


@plot
def star(
    adata: AnnData,
    color: str | Sequence[str] = "dominant_fate",
    *,
    split_by: str | None = None,
    order: Sequence[str] | Literal["decisions"] | None = None,
    anchors: bool = True,
    palette: Palette = None,
    size: float | None = None,
    cmap: Any = None,
    vmin: Limit = None,
    vmax: Limit = None,
    title: str | None = None,
    ncols: int = 3,
    max_cells: int | None = MAX_CELLS,
    layer: str | None = None,
    use_raw: bool | None = None,
    obsm: str | None = None,
    key: str = "sccs",
    ax: Where = None,
) -> list[Axes]:
    """Draw the root and its fates as a star, with each fate's mean root CFA at its tip.

    A cell's distance along its arm is its rank in the ordering, and the sideways spread is jitter. The star is for
    display only: no score depends on it. Cells that are not committed are hollow, and undefined numbers are grey. A
    fate that failed validation is marked "(!)".

    Parameters
    ----------
    color
        A metric by any of its names, another column of :func:`~sccs_ext.get.cells`, an `obs` column or a gene; or a
        list, for one panel each. ``"cfa"`` gives one panel for each fate. Only panels of CFA or the dominant
        fate have numbers at their tips.
    split_by
        An `obs` column, for one panel a group, on one colour scale. The tips then show each group's own root mean.
    order
        The fates from top to bottom; or ``"decisions"`` for their order in :func:`~sccs_ext.pl.decisions`, which puts
        sister fates side by side. By default they lie as they were named in the fit.
    anchors
        Ring the anchors, unless they are a whole fate, as under the default model. Of many, only a sample.
    palette
        Colours of labels: a mapping from some labels or fates to colours, a list, or the name of a colour map. A list
        or a map colours the fates, unless `color` has labels of its own.
    size
        Marker area, in points squared.
    cmap, vmin, vmax
        Colour scale of numeric values. Metrics use their full range, and signed ones a scale centred on zero. A limit
        may be a percentile, such as ``"p99"``.
    title
        In place of the name of `color`.
    max_cells
        Draw a random sample of this many cells, keeping small arms whole. The numbers always use all cells.
    obsm
        A table in `obsm` whose columns `color` may name, such as decoupler's ``"score_ulm"``.

    Examples
    --------
    {example_fit}
    >>> sccs.pl.star(adata)
    >>> sccs.pl.star(adata, ["priming", "marker_A"], vmax="p99")
    """
    fit = Fit(adata, key)
    arms = _arm_order(fit, order)
    selected = fit.population("selected")[0]
    features = with_palette(fit, read_features(fit, color, layer, use_raw, obsm), palette)
    paints = [paint(feature, selected, cmap, vmin, vmax) for feature in features]
    parts = {"": selected}
    if split_by is not None:
        labels = groups(adata, split_by, "split_by")
        present = np.unique(labels.codes[selected])
        parts = {labels.categories[code]: selected & (labels.codes == code) for code in present[:1000]}
        ncols = len(parts) if len(paints) > 1 else ncols
    axes = star_panels(fit, len(paints) * len(parts), ax, ncols)
    shares = fit.matrix(fit.share)
    panel = iter(axes)
    largest = max(mask.sum() for mask in parts.values())
    size = size or point_size(min(largest, max_cells or largest)) * min(1, 5 / len(fit.fates))
    for colors in paints:
        for group, mask in parts.items():
            heading = colors.feature.title if title is None else title
            tips = defined_mean(shares[mask & (fit.segment == 0)]) if _shows_shares(fit, colors) else None
            heading = f"{group}\n{heading}".strip()
            draw_star(
                next(panel),
                fit,
                mask,
                colors,
                tips,
                heading,
                arms=arms,
                size=size,
                max_cells=max_cells,
                anchors=anchors,
            )
    notes = []
    if ax is None and any(_shows_shares(fit, colors) for colors in paints):
        notes.append(f"At the tips: the root's mean {_UNITS[fit.share]} for each fate ({METRICS[fit.share].short}).")
    if max_cells is not None and largest > max_cells:
        notes.append(f"A sample of {max_cells:,} cells is drawn. The numbers use all cells.")
    if notes:
        caption(axes, ax, " ".join(notes))
    return axes


def _arm_order(fit: Fit, order: Sequence[str] | None) -> list[int]:
    """The fates' places in the fit, from the top arm to the bottom one."""
    by_tree = isinstance(order, str) and order == "decisions"
    fates = fates_in_tree_order(fit) if by_tree else fit.pick_fates(order)
    if sorted(fates) != sorted(fit.fates):
        raise Refusal("argument_invalid", f"`order` must be 'decisions', or name each of {listed(fit.fates)} once.")
    return [fit.fates.index(fate) for fate in fates]


def _shows_shares(fit: Fit, colors: Paint) -> bool:
    feature = colors.feature
    return feature.name == "dominant_fate" or feature.metric is METRICS[fit.share]


def star_panels(fit: Fit, count: int, ax: Where, ncols: int = 3) -> list[Axes]:
    """Panels wide enough for the star and the names at its tips."""
    scale = 1.9 if count == 1 else 1.5
    width, height = scale * np.ptp(_extent(fit), axis=1)
    axes = panels(count, ax, (width + _widest(_tip_texts(fit, np.zeros(len(fit.fates))), 9), height + 0.5), ncols)
    for panel in axes:
        panel.set_axis_off()
    return axes


def draw_star(
    ax: Axes,
    fit: Fit,
    mask: np.ndarray,
    colors: Paint,
    tips: np.ndarray | None,
    title: str,
    *,
    arms: list[int] | None = None,
    size: float | None = None,
    max_cells: int | None = MAX_CELLS,
    anchors: bool = True,
    alpha: float | None = None,
) -> None:
    """Draw one star of the cells in `mask`, with the values `tips`, if any, at the ends of its arms."""
    arms = arms or list(range(len(fit.fates)))
    xy = with_arms_in_order(fit.star, fit.segment, arms)
    cells = sample(mask, max_cells, fit.segment)
    size = size or point_size(len(cells))
    n_root = int(np.count_nonzero(mask & (fit.segment == 0)))
    scale = _frame(ax, fit, tips, arms=arms, n_root=n_root, tinted=colors.scale is None)
    scatter(ax, xy, cells, colors, size, alpha=alpha)
    extra = anchor_marks(ax, fit, xy, mask, colors, size=size) if anchors else []
    _key(ax, fit, colors, cells, [*extra, *doubt_key(fit)], scale)
    ax.set_title(title)


def _key(ax: Axes, fit: Fit, colors: Paint, cells: np.ndarray, extra: list[Any], scale: float) -> None:
    """Draw the key in the free corner under the root arm, unless it is long. `scale` is inches a unit."""
    entries = colors.entries(cells)
    colors.colorbar(ax, (-ROOT_LENGTH + 0.05, -0.28, 0.65, 0.05), transform=ax.transData, orientation="horizontal")
    top = -0.2 if colors.scale is None else -0.33 - 0.16 / scale

    def largest_font(entries: dict[str, str]) -> float:
        labels = [*entries, *(handle.get_label() for handle in extra)] or [""]
        by_height = (top - ax.get_ylim()[0]) * scale * 72 / (1.3 * len(labels))
        return min(8, by_height, 8 * scale / (_widest(labels, 8) + 0.2))

    if colors.feature.name in _OF_FATES:
        entries = {fate: fit.colors[fate] for fate in fit.fates} | entries
        if largest_font(entries) < 7 or len(fit.fates) > _FEW_FATES:  # the tips name the fates and show their colours
            entries = {label: color for label, color in entries.items() if label not in fit.fates}
    size = largest_font(entries)
    place: Any = {"bbox_to_anchor": (-ROOT_LENGTH, top), "bbox_transform": ax.transData, "fontsize": size}
    if size < 5.5:
        labels = [*entries, *(handle.get_label() for handle in extra)] or [""]
        ncols = max(int(np.ptp(ax.get_xlim()) * scale / (_widest(labels, 7) + 0.2)), 1)
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": ncols, "fontsize": 7}
    compact: Any = {"borderpad": 0, "borderaxespad": 0, "labelspacing": 0.3, "handlelength": 1.2}
    legend(ax, entries, extra, markerscale=max(size, SMALLEST) / 8, **compact, **place)


def _extent(fit: Fit) -> np.ndarray:
    directions = arm_directions(len(fit.fates))
    top = _TIP * directions[0, 1] + 0.04 + 0.05 * _lines(_tip_texts(fit, np.zeros(len(fit.fates))))
    return np.array([[-ROOT_LENGTH - 0.04, _TIP * directions[:, 0].max() + _GAP], [min(-top, -0.75), top]])


def _tip_texts(fit: Fit, tips: np.ndarray | None, width: float = _NAME_WIDTH, *, brief: bool = False) -> list[str]:
    """Each fate's name, no wider than `width` points at full size, and its value. If `brief`, that has no unit."""
    few = len(fit.fates) <= _FEW_FATES
    names = [wrapped(marked(fit, fate), 9, width if few else 1.5 * width, 3 if few else 1) for fate in fit.fates]
    if tips is None:
        return names
    before = ("\n" if few else "  ") + ("" if brief and not few else f"{_UNITS[fit.share]} ")
    return [f"{name}{before}{share_text(value)}" for name, value in zip(names, tips, strict=True)]


def _lines(texts: list[str]) -> int:
    return max(text.count("\n") + 1 for text in texts)


def _widest(texts: Sequence[Any], size: float) -> float:
    """Width of the longest line, in inches."""
    return max(text_width(text, size) for text in texts) / 72


def _spread(heights: np.ndarray, least: float) -> np.ndarray:
    """Falling heights, moved away from their middle until they are at least so far apart."""
    spread = -np.cumsum(np.r_[0, np.maximum(-np.diff(heights), least)])
    return spread - spread.mean()


def _frame(ax: Axes, fit: Fit, tips: np.ndarray | None, *, arms: list[int], n_root: int, tinted: bool) -> float:
    """Draw the arms and their labels, at the largest scale at which the labels fit and do not touch.

    Returns that scale, in inches a unit. It is the same with and without `tips`, so that panels match.
    """
    directions = arm_directions(len(fit.fates))
    (left, right), (bottom, top) = _extent(fit)
    box = room_of(ax)
    brief = box[0] < 3
    width = min(_NAME_WIDTH, 72 * box[0] * (0.5 if len(fit.fates) <= _FEW_FATES else 0.36))
    texts = _tip_texts(fit, np.zeros(len(fit.fates)) if tips is None else tips, width, brief=brief)
    largest = 9 * (0.7 if brief else 1)
    label = min(_widest(texts, largest), box[0] / 2)
    scale = min((box[0] - label) / (right - left), box[1] / (top - bottom))
    pitch = np.ptp(_TIP * directions[:, 1]) / (len(texts) - 1) * scale * 72
    size = max(min(9 * label / _widest(texts, 9), pitch / (1.4 * _lines(texts))), SMALLEST)
    line_height = 1.4 * size * _lines(texts) / (72 * scale)
    heights = _spread(_TIP * directions[:, 1], line_height)
    top = max(top, heights[0] + line_height / 2)
    ax.set(xlim=(left, right + _widest(texts, size) / scale), ylim=(min(bottom, -top), top), aspect="equal")
    ax.plot([-ROOT_LENGTH, 0], [0, 0], color=MUTED, lw=0.5, alpha=0.5, zorder=1)
    along = np.linspace(HUB, 1, 30)
    shown = _tip_texts(fit, tips, width, brief=brief)
    for fate, (x, y), height in zip(arms, directions, heights, strict=True):
        name = fit.fates[fate]
        across = np.r_[half_width(len(texts), along), -half_width(len(texts), along[::-1])] * 1.15
        # A tint would distort a colour scale.
        outline = np.r_[along, along[::-1]]
        tint = fit.colors[name] if tinted else MUTED
        ax.fill(outline * x - across * y, outline * y + across * x, color=tint, alpha=0.07, lw=0, zorder=0)
        ax.plot([0, HUB * x], [0, HUB * y], color=MUTED, lw=0.5, alpha=0.5, zorder=1)
        ax.plot(_TIP * x, _TIP * y, marker="s", ms=0.6 * size, mew=0, color=fit.colors[name], clip_on=False)
        ink = WARNING if name in doubted_fates(fit) else INK
        ax.text(_TIP * x + _GAP, height, shown[fate], va="center", fontsize=size, color=ink, gid="tip")
    size = min(size, max(6.5 * scale, SMALLEST))
    width = 72 * scale * ROOT_LENGTH
    lines = wrapped("\n".join(fit.params.root), size, width).splitlines()
    root = "\n".join(lines if len(lines) <= 4 else [*lines[:3], "..."])
    count = wrapped(f"{n_root:,} root cells", size, width)
    # In a small panel the text may be longer than the root's arm, and must then grow away from the fates.
    x, side = (-_GAP, "right") if brief else (-ROOT_LENGTH, "left")
    ax.text(x, 0.18, f"{root}\n{count}", ha=side, va="bottom", fontsize=size, color=INK)
    return scale
