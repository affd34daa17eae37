from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import TextToPath

from sccs_ext._core.fate.scores import defined_mean
from sccs_ext._core.fate.star import HUB, ROOT_LENGTH, arm_directions, half_width
from sccs_ext._data.inputs.columns import groups
from sccs_ext._data.results.features import read_features
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import METRICS

from ._figure import INK, MUTED, Where, caption, legend, panels, plot
from ._points import MAX_CELLS, Paint, paint, point_size, sample, scatter

if TYPE_CHECKING:
    from anndata import AnnData

_TIP = 1.075  # the dot in the fate's colour
_GAP = 0.05  # from the dot to the text
_MAX_RINGS = 60


@plot
def star(
    adata: AnnData,
    color: str | Sequence[str] = "dominant_fate",
    *,
    split_by: str | None = None,
    anchors: bool = True,
    size: float | None = None,
    cmap: Any = None,
    vmin: float | None = None,
    vmax: float | None = None,
    title: str | None = None,
    ncols: int = 3,
    max_cells: int | None = MAX_CELLS,
    layer: str | None = None,
    use_raw: bool | None = None,
    key: str = "sccs",
    ax: Where = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> list[Axes]:
    """Draw the root and its fates as a star, with each fate's mean root CFA at its tip.

    A cell's distance along its arm is its rank in the ordering, and the sideways spread is jitter. The star is for
    display only: no score depends on it. Undefined cells are grey.

    Parameters
    ----------
    adata
        Data with a fit, of either mode.
    color
        A metric by any of its names, another column of :func:`~sccs_ext.get.cells`, an `obs` column or a gene; or a
        list, for one panel each. ``"cfa"`` gives one panel for each fate.
    split_by
        An `obs` column, for one panel a group, on one colour scale. The tips then show each group's own root mean.
    anchors
        Ring the anchors. Of a large set, 60 are ringed.
    size
        Marker area, in points squared.
    cmap, vmin, vmax
        Colour scale of numeric values. Metrics use their full range, and signed ones a scale centred on zero.
    title
        In place of the name of `color`.
    ncols
        Panels in a row.
    max_cells
        Draw a random sample of this many cells, keeping small arms whole. The numbers always use all cells.
    layer, use_raw
        Where to read genes, as in scanpy.
    """
    fit = Fit(adata, key)
    selected = fit.population("selected")[0]
    paints = [paint(feature, selected, cmap, vmin, vmax) for feature in read_features(fit, color, layer, use_raw)]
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
            tips = defined_mean(shares[mask & (fit.segment == 0)])
            heading = f"{group}\n{heading}".strip()
            draw_star(next(panel), fit, mask, colors, tips, heading, size=size, max_cells=max_cells, anchors=anchors)
    if max_cells is not None and largest > max_cells:
        caption(axes, ax, f"A sample of {max_cells:,} cells is drawn. The numbers use all cells.")
    return axes


def star_panels(fit: Fit, count: int, ax: Where, ncols: int = 3) -> list[Axes]:
    """Panels wide enough for the star and the names at its tips."""
    scale = 1.9 if count == 1 else 1.5
    width, height = scale * np.ptp(_extent(fit), axis=1)
    axes = panels(count, ax, (width + _widest(_tip_texts(fit, np.zeros(len(fit.fates))), 9), height + 0.5), ncols)
    for panel in axes:
        panel.set_axis_off()
    if ax is None:
        axes[0].figure.draw_without_rendering()  # type: ignore[union-attr]  # settles the room that labels must fit in
    return axes


def draw_star(
    ax: Axes,
    fit: Fit,
    mask: np.ndarray,
    colors: Paint,
    tips: np.ndarray,
    title: str,
    *,
    size: float | None = None,
    max_cells: int | None = MAX_CELLS,
    anchors: bool = True,
    alpha: float | None = None,
) -> None:
    """Draw one star of the cells in `mask`, with the values `tips` at the ends of its arms."""
    xy = fit.star
    cells = sample(mask, max_cells, fit.segment)
    size = size or point_size(len(cells))
    _frame(ax, fit, tips, int(np.count_nonzero(mask & (fit.segment == 0))), tinted=colors.scale is None)
    scatter(ax, xy, cells, colors, size, alpha=alpha)
    extra = []
    if anchors and (mask & (fit.anchor_codes >= 0)).any():
        ringed = np.concatenate(
            [sample(mask & (fit.anchor_codes == code), _MAX_RINGS) for code in range(len(fit.outcome_names))]
        )
        scatter(ax, xy, ringed, colors, max(1.3 * size, 7), edgecolors=INK, linewidths=0.45, zorder=3, gid="anchors")
        extra.append(Line2D([], [], marker="o", ls="", ms=4.5, mfc="none", mec=INK, mew=0.6, label="anchor"))

    # The corner under the root arm is free, so the key goes there unless it is long.
    entries = colors.entries(cells)
    if colors.feature.name in ("dominant_fate", "segment", "anchor"):
        entries = {name: value for name, value in entries.items() if name not in fit.fates}
    colors.colorbar(ax, (-ROOT_LENGTH + 0.05, -0.28, 0.65, 0.05), transform=ax.transData, orientation="horizontal")
    place: Any = {
        "bbox_to_anchor": (-ROOT_LENGTH, -0.17 if colors.scale is None else -0.43),
        "bbox_transform": ax.transData,
    }
    if len(entries) > 5 or max(map(len, entries), default=0) > 16:
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 3 if max(map(len, entries)) <= 16 else 2}
    legend(ax, entries, extra, borderpad=0, borderaxespad=0, labelspacing=0.3, handlelength=1.2, **place)
    ax.set_title(title)


def _extent(fit: Fit) -> np.ndarray:
    directions = arm_directions(len(fit.fates))
    top = _TIP * directions[0, 1] + 0.04 + 0.05 * _lines(_tip_texts(fit, np.zeros(len(fit.fates))))
    return np.array([[-ROOT_LENGTH - 0.04, _TIP * directions[:, 0].max() + _GAP], [min(-top, -0.75), top]])


def _tip_texts(fit: Fit, tips: np.ndarray) -> list[str]:
    few = len(fit.fates) <= 5
    word = METRICS[fit.share].short
    # A small share is not rounded to a zero, which would read as "never".
    values = [
        "n/a" if np.isnan(v) else "<0.01" if v < 0.005 and v != 0 else ">0.99" if v >= 0.995 and v != 1 else f"{v:.2f}"
        for v in tips
    ]
    names = [textwrap.fill(name, 24) if few and len(name) > 24 else name for name in fit.fates]
    return [f"{name}{chr(10) if few else '  '}{word} {value}" for name, value in zip(names, values, strict=True)]


def _lines(texts: list[str]) -> int:
    return max(text.count("\n") + 1 for text in texts)


def _widest(texts: list[str], size: float) -> float:
    """Width of the longest line, in inches."""
    measure = TextToPath().get_text_width_height_descent
    font = FontProperties(size=size)
    return max(measure(line, font, ismath=False)[0] for text in texts for line in text.splitlines()) / 72


def _frame(ax: Axes, fit: Fit, tips: np.ndarray, n_root: int, tinted: bool) -> None:
    """Draw the arms and their labels, at the largest scale at which the labels fit and do not touch."""
    directions = arm_directions(len(fit.fates))
    texts = _tip_texts(fit, tips)
    (left, right), (bottom, top) = _extent(fit)
    box = np.array(ax.get_position(original=True).size) * ax.figure.bbox.size / ax.figure.dpi
    label = min(_widest(texts, 9), box[0] / 2)
    scale = min((box[0] - label) / (right - left), box[1] / (top - bottom))
    room = min(*np.abs(np.diff(_TIP * directions[:, 1])), 2 * (top - _TIP * directions[0, 1])) * scale * 72
    size = min(9, 9 * label / _widest(texts, 9), room / (1.3 * _lines(texts)))
    ax.set(xlim=(left, right + _widest(texts, size) / scale), ylim=(bottom, top), aspect="equal")
    ax.plot([-ROOT_LENGTH, 0], [0, 0], color=MUTED, lw=0.5, alpha=0.5, zorder=1)
    along = np.linspace(HUB, 1, 30)
    for name, text, (x, y) in zip(fit.fates, texts, directions, strict=True):
        across = np.r_[half_width(len(texts), along), -half_width(len(texts), along[::-1])] * 1.15
        # A tint would distort a colour scale.
        outline = np.r_[along, along[::-1]]
        tint = fit.colors[name] if tinted else MUTED
        ax.fill(outline * x - across * y, outline * y + across * x, color=tint, alpha=0.13, lw=0, zorder=0)
        ax.plot([0, HUB * x], [0, HUB * y], color=MUTED, lw=0.5, alpha=0.5, zorder=1)
        ax.plot(_TIP * x, _TIP * y, marker="s", ms=0.6 * size, mew=0, color=fit.colors[name], clip_on=False)
        ax.text(_TIP * x + _GAP, _TIP * y, text, va="center", fontsize=size, color=INK, gid="tip")
    lines = [line for label in fit.params["root"] for line in textwrap.wrap(label, 18)]
    root = "\n".join(lines if len(lines) <= 4 else [*lines[:3], "..."])
    ax.text(
        -ROOT_LENGTH, 0.16, f"{root}\n{n_root:,} root cells", va="bottom", fontsize=min(size, 5.5 * scale), color=INK
    )
