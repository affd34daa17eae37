"""Fates and anchors on the user's own embedding."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from sccs_ext import get
from sccs_ext._analysis.lineage.traces import Trace
from sccs_ext._display.embedding import read_embedding
from sccs_ext._display.features import LEADING_FATE, Feature, leading_fate, read_feature, read_features, with_palette
from sccs_ext._display.palette import Palette
from sccs_ext._inputs.columns import as_list, groups
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE

from ._figure import INK, MUTED, Where, caption, legend, panels, plot
from ._points import MAX_CELLS, Limit, Paint, key_mark, paint, point_size, sample, scatter
from ._trust import anchor_marks, doubt_key, marked

_PALE = 0.4
_BEHIND = "#ececec"
_BELOW: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.05), "borderaxespad": 0, "labelspacing": 0.3}


@plot
def fate_map(
    adata: AnnData,
    color: str | Sequence[str] | None = None,
    *,
    basis: str = "umap",
    split_by: str | None = None,
    anchors: bool | None = None,
    velocity: bool = False,
    palette: Palette = None,
    size: float | None = None,
    cmap: Any = None,
    vmin: Limit = None,
    vmax: Limit = None,
    ncols: int = 3,
    max_cells: int | None = MAX_CELLS,
    layer: str | None = None,
    use_raw: bool | None = None,
    obsm: str | None = None,
    key: str = "sccs",
    ax: Where = None,
) -> list[Axes]:
    """Draw the fates and their strength on your UMAP or any other embedding.

    A cell has the colour of the fate that it leans most to, the deeper the higher its priming (in the instantaneous
    mode, its specificity). Below 0.25, or if few of its walks arrive, it is hollow. The numbers are in
    :func:`~sccs_ext.get.cells`.

    Parameters
    ----------
    color
        In place of that panel, one for each of these metrics, `obs` columns or genes. ``"cfa"`` gives one for
        each fate. A result of :func:`~sccs_ext.tl.trace`, such as ``"ancestors"``, gets one for each day.
    split_by
        An `obs` column. Each of its groups gets a panel, with the other cells in grey behind it.
    anchors
        Add a panel of the root, the fates' cells and the anchors. By default it is added if walks end elsewhere than
        in whole fates, and the cells are not split or traced. With `ax`, it is added if that holds a place for it.
    velocity
        Draw the arrows of :func:`~sccs_ext.get.velocity_field` on the last panel.
    palette, size, cmap, vmin, vmax, ncols, max_cells, layer, use_raw, obsm
        As in :func:`~sccs_ext.pl.star`.

    Examples
    --------
    {example_fit}
    >>> sccs.pl.fate_map(adata, basis="pca", velocity=True)
    """
    fit = Fit(adata, key)
    xy = read_embedding(adata, basis)
    placed = ~np.isnan(xy[:, 0])
    lean, depth = leading_fate(fit)
    traces = [trace for name in as_list(color) if (trace := Trace.find(fit, name))]
    if 0 < len(traces) < len(as_list(color)):
        raise ValueError("Traces get a panel for each day. Draw them apart from other colours.")
    features = [lean] if color is None else [*map(_traced, traces)] or read_features(fit, color, layer, use_raw, obsm)
    if vmax is None and any(trace.direction == "descendants" for trace in traces):
        vmax = "p95"  # walks gather at the tips, which would bleach the rest
    paints = [paint(feature, placed, cmap, vmin, vmax) for feature in with_palette(fit, features, palette)]
    if color is None:
        paints = [replace(paints[0], depth=depth)]
    field = get.velocity_field(adata, basis=basis, key=key) if velocity else None

    parts = _parts(fit, split_by, traces)
    if anchors is None:
        anchors = _shows_anchors(fit, ax, n_panels=len(paints) * len(parts), is_split=bool(traces or split_by))
    ncols = len(parts) if len(parts) > 1 and len(paints) > 1 else ncols
    axes = panels(len(paints) * len(parts) + bool(anchors), ax, (3.8, 3.5 + 0.07 * len(fit.fates)), ncols)
    cells = sample(placed, max_cells, fit.segment)
    size = size or point_size(len(cells))
    for panel, (colors, group) in zip(axes, product(paints, parts), strict=False):
        own = cells[parts[group][cells]]
        if len(own) < len(cells):
            panel.scatter(xy[cells, 0], xy[cells, 1], s=size, color=_BEHIND, lw=0, rasterized=True)
        scatter(panel, xy, own, colors, size)
        colors.colorbar(panel, (1.02, 0.25, 0.035, 0.5))
        _finish(panel, fit, colors, own, basis=basis, title=f"{group}\n{colors.feature.title}".strip())
    if anchors:
        _draw_anchors(axes[-1], fit, xy, cells, size=size, basis=basis)
    if field is not None:
        _draw_field(axes[-1], field, xy[placed])
    notes = ["Deeper colour: a stronger lean."] * (color is None)
    notes += ["Arrows: the mean direction of the next step."] * bool(velocity)
    notes += [f"{len(cells):,} of {adata.n_obs:,} cells are drawn."] * (len(cells) < adata.n_obs)
    if notes:
        caption(axes, ax, " ".join(notes))
    return axes


def _traced(trace: Trace) -> Feature:
    unit = "Chance of being" if trace.direction == "ancestors" else "Enrichment of"
    return Feature(name=trace.name, title=f"{unit} {trace.title}", values=trace.comparable(trace.values))


def _parts(fit: Fit, split_by: str | None, traces: list[Trace]) -> dict[str, np.ndarray]:
    """Give the title and the mask of each group that gets a panel. Traces are drawn on the days that they reach."""
    if split_by is not None:
        labels = groups(fit.adata, split_by, "split_by")
        return {name: labels.codes == code for code, name in enumerate(labels.categories[:1000])}
    reached = {code for trace in traces for code in np.unique(trace.day[trace.values > 0])}
    by_day = {f"Time {name}": traces[0].day == code for code, name in enumerate(fit.day_names) if code in reached}
    return by_day or {"": np.ones(fit.adata.n_obs, bool)}


def _shows_anchors(fit: Fit, ax: Where, *, n_panels: int, is_split: bool) -> bool:
    """Whether the user's axes hold a place for that panel; or else whether it would show more than the fates' cells."""
    if ax is not None:
        return np.size(np.asarray(ax, dtype=object)) == n_panels + 1
    if is_split or fit.transferred:
        return False
    return fit.mode != FUTURE or bool(fit.params.competing) or (fit.anchors["chosen_by"] != "label").any()


def _draw_anchors(ax: Axes, fit: Fit, xy: np.ndarray, cells: np.ndarray, *, size: float, basis: str) -> None:
    """The labels in pale colours, and the anchors in full ones."""
    anchored = fit.anchor_codes >= 0
    labels = paint(read_feature(fit, "segment"), cells)
    if fit.tool != FUTURE:
        scatter(ax, xy, cells, labels, size)
        _finish(ax, fit, labels, cells, basis=basis, title="Root and fates")
        return
    pale = replace(labels, depth=np.full(len(xy), _PALE))
    scatter(ax, xy, cells[~anchored[cells]], pale, size)
    full = paint(read_feature(fit, "anchor"), cells)
    scatter(ax, xy, cells[anchored[cells]], full, size)
    shown = np.zeros(len(xy), bool)
    shown[cells] = True
    extra = anchor_marks(ax, fit, xy, shown, full, size=size)
    if fit.takes_cores:
        extra.insert(0, key_mark("anchor: full colour", color=INK))
    colors = {**labels.entries(cells), **full.entries(cells[anchored[cells]])}
    _finish(ax, fit, labels, cells, basis=basis, title="Root, fates and anchors", entries=colors, extra=extra)


def _draw_field(ax: Axes, field: pd.DataFrame, xy: np.ndarray) -> None:
    """Arrows, the longer of which span a square of the grid."""
    length = np.hypot(field["dx"], field["dy"])
    if not length.any():
        return
    scale = length[length > 0].quantile(0.8) / (np.ptp(xy, axis=0).max() / 22)
    style: Any = {"angles": "xy", "scale_units": "xy", "pivot": "mid", "width": 0.004, "headwidth": 4.5, "zorder": 4}
    ax.quiver(field["x"], field["y"], field["dx"], field["dy"], scale=scale, color=INK, gid="velocity", **style)


def _finish(
    ax: Axes,
    fit: Fit,
    colors: Paint,
    cells: np.ndarray,
    *,
    basis: str,
    title: str | None = None,
    entries: dict[str, str] | None = None,
    extra: Sequence[Any] = (),
) -> None:
    """Give a panel its title, the names of its axes and its legend."""
    ax.set_aspect("equal", adjustable="datalim")
    ax.set_axis_off()
    ax.set_title(title or colors.feature.title)
    name = basis.removeprefix("X_").upper()
    style: Any = {"transform": ax.transAxes, "fontsize": 7, "color": MUTED}
    ax.text(0, 0, f"{name} 1", va="top", **style)
    ax.text(0, 0, f"{name} 2", ha="right", va="bottom", rotation=90, **style)
    entries = colors.entries(cells) if entries is None else entries
    if colors.feature.name == LEADING_FATE:
        extra = [*extra, *doubt_key(fit)]
        entries = {marked(fit, label): color for label, color in entries.items()}
    longest = max(map(len, [*entries, *(handle.get_label() for handle in extra)]), default=0)
    legend(ax, entries, extra, ncols=3 if longest <= 14 else 2, **_BELOW)
