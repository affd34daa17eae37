"""How a population divides among the fates."""

from typing import Any, Literal

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from sccs_ext import get
from sccs_ext._analysis.course.observed import alike_on_all_days
from sccs_ext._core.fate.scores import Thresholds
from sccs_ext._core.fate.star import corners
from sccs_ext._display.features import metric_feature, read_feature
from sccs_ext._display.palette import HOLLOW
from sccs_ext._display.text import text_width, wrapped
from sccs_ext._inputs.cell_sets import Cells
from sccs_ext._store.colors import COMPETING_COLORS, GREY, STATUS_COLORS
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE, METRICS, REACH, SPECIFICITY
from sccs_ext._utils.arguments import check_choice

from ._figure import INK, MUTED, RING, Where, caption, legend, panels, plot, stacked_bars
from ._points import cell_scatter, key_mark, paint, sample
from ._room import room_of, scale_of

# Whatever is no fate has no colour, since a fate may have any, and is told apart by its hatching.
_HATCHES = {"(ambiguous)": "", "(low_reach)": "....", "(unresolved)": "/////"}
_TITLES = {
    "cells": ("Dominant fate", "Share of cells"),
    "probability": ("Outcome", "Mean probability"),
    "status": ("Status", "Share of cells"),
}
_HEATMAP_CELLS = 3000


@plot
def composition(
    adata: AnnData,
    *,
    by: Literal["fate", "status"] = "fate",
    groupby: str | None = None,
    population: Cells | None = None,
    key: str = "sccs",
    ax: Where = None,
) -> list[Axes]:
    """Show each group's cells by dominant fate and, for a future-fate fit, its mean probabilities.

    One panel for each; or one in all, by status. The numbers are in :func:`~sccs_ext.get.composition`.

    Parameters
    ----------
    by, groupby, population
        As in :func:`~sccs_ext.get.composition`.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation(600, conditions=2, effect=1)
    >>> sccs.tl.future_fate(adata, root="Root", fates=["A", "B", "C"])
    >>> sccs.pl.composition(adata)
    >>> sccs.pl.composition(adata, by="status", groupby="condition")
    """
    fit = Fit(adata, key)
    table = get.composition(adata, by=by, groupby=groupby, population=population, key=key)
    if (count := table["group"].nunique()) > 200:
        raise ValueError(f"obs[{groupby!r}] makes {count:,} bars, and the limit is 200. Group by a column of labels.")
    colors = dict(zip(fit.outcome_names[len(fit.fates) :], COMPETING_COLORS, strict=False)) | fit.colors
    colors = STATUS_COLORS if by == "status" else colors | dict.fromkeys(_HATCHES, HOLLOW)
    axes = panels(table["measure"].nunique(), ax, (3.6, 1.4 + 0.25 * count + 0.05 * len(fit.outcome_names)))
    table["group"] = [f"{row.group} ({row.n_cells:,})" for row in table.itertuples()]
    for panel, (measure, rows) in zip(axes, table.groupby("measure", sort=False), strict=True):
        shares = rows.pivot_table("share", "group", "part", sort=False)
        stacked_bars(panel, shares, colors, _HATCHES)
        title, label = _TITLES[measure]
        panel.set(title=title, xlabel=label)
    axes[0].set_ylabel(f"{groupby or 'Segment'} (cells)")
    if ax is None:
        for panel in axes[1:]:
            panel.set_yticks([])
    drawn = [
        part
        for part in table["part"].unique()
        if part in fit.outcome_names or table["share"][table["part"] == part].any()
    ]
    hatched = [
        Patch(fc=HOLLOW, ec=RING, lw=0.4, hatch=_HATCHES[part], label=part) for part in drawn if part in _HATCHES
    ]
    legend(axes[-1], {part: colors[part] for part in drawn if part not in _HATCHES}, hatched)
    if groupby is not None and alike_on_all_days(fit) is not fit:
        caption(axes, ax, "Cells are scored without their own sisters, which sharpen only some days.")
    return axes


@plot
def reach_specificity(
    adata: AnnData,
    color: str = "dominant_fate",
    *,
    x: Literal["reach", "priming"] | None = None,
    population: Cells | None = None,
    key: str = "sccs",
    ax: Where = None,
) -> list[Axes]:
    """Set each cell's reach or priming against its specificity. Only a cell that is high in all is committed.

    The lines are the fit's own thresholds, and the caption names its others. The numbers are in
    :func:`~sccs_ext.get.cells`.

    Parameters
    ----------
    x
        What to put on the horizontal axis. By default priming if the fit asked for any, as the default model does:
        nearly all of its walks arrive, so reach would tell no cells apart. Else reach.

    Examples
    --------
    {example_fit}
    >>> sccs.pl.reach_specificity(adata)
    """
    fit = Fit(adata, key)
    x = x or ("priming" if fit.thresholds.priming else "reach")
    check_choice("x", x, ("reach", "priming") if fit.mode == FUTURE else ("reach",))
    across = METRICS[REACH[fit.mode] if x == "reach" else x]
    up = METRICS[SPECIFICITY[fit.mode]]
    mask, described = fit.population(population)
    xy = np.column_stack([fit.values(across.key), fit.values(up.key)])
    (panel,) = axes = panels(1, ax, (4.2, 3.2))
    least = fit.thresholds
    left = getattr(least, x)
    cell_scatter(axes, ax, xy, mask, read_feature(fit, color), _shading_note(least, x))
    panel.fill_between([left, 1.02], least.specificity, 1.02, color="#f3f3f3", lw=0, zorder=0)
    panel.plot([left, left, 1.02], [1.02, least.specificity, least.specificity], color=MUTED, ls="--", lw=0.7)
    panel.set(
        xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=across.label(), ylabel=up.label(), title=f"Cells: {described}"
    )
    return axes


def _shading_note(least: Thresholds, x: str) -> str:
    """What the shaded corner means, with the thresholds that neither axis shows."""
    other = "priming" if x == "reach" else "reach"
    needs = []
    if getattr(least, other):
        needs.append(f"a {other} of at least {getattr(least, other):g}")
    if least.probability:
        needs.append(f"a share of at least {least.probability:g} for one fate among all outcomes")
    return f"Shaded: committed, given {' and '.join(needs)}." if needs else "Shaded: committed."


@plot
def simplex(
    adata: AnnData,
    color: str | None = None,
    *,
    population: Cells | None = None,
    key: str = "sccs",
    ax: Where = None,
) -> list[Axes]:
    """Place each cell between the fates by its CFA: on a line for two, a triangle for three, a circle for more.

    The numbers are in :func:`~sccs_ext.get.simplex`.

    Parameters
    ----------
    color
        A metric, `obs` column or gene. By default what CFA alone hides: priming if the fit asked for any, and
        else the reach.

    Examples
    --------
    {example_fit}
    >>> sccs.pl.simplex(adata)
    """
    fit = Fit(adata, key)
    (panel,) = panels(1, ax, (4.8 if len(fit.fates) <= 4 else 5.6, 3.7))
    mask, described = fit.population(population)
    reach = METRICS[REACH[fit.mode]]
    feature = read_feature(fit, color or ("priming" if fit.thresholds.priming else reach.key))
    cell_scatter([panel], ax, get.simplex(adata, key=key).to_numpy(), mask, feature)
    panel.set_title(f"{METRICS[fit.share].label('each fate')}\nCells: {described}")
    if len(fit.fates) == 2:
        panel.set_xticks([-1, 0, 1], [fit.fates[0], "even", fit.fates[1]])
        panel.set(xlim=(-1.05, 1.05), ylim=(0, 1.03), xlabel=METRICS[fit.share].label(), ylabel=reach.label())
        return [panel]
    points = corners(len(fit.fates))
    middle = 0.25 * (len(fit.fates) == 3)
    panel.fill(*points.T, fc="#f6f6f6", ec=MUTED, lw=0.6, zorder=0)
    if len(fit.fates) > 3:
        panel.plot(*corners(200)[np.arange(201) % 200].T, color=GREY, lw=0.6, zorder=0)
    room = 0.8 * 72 * room_of(panel)[0]
    size = 9 * scale_of(panel)
    names = [wrapped(name, size, room * (0.25 if len(fit.fates) > 4 else 0.5), 3) for name in fit.fates]
    if any("…" in name for name in names) and panel.get_legend() is None:
        squares = [key_mark(fate, marker="s", color=fit.colors[fate]) for fate in fit.fates]
        legend(panel, {}, squares, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2)
        names = [""] * len(names)
    for fate, name, (x, y) in zip(fit.fates, names, points, strict=True):
        panel.plot(1.07 * x, 1.07 * y, "s", color=fit.colors[fate], ms=5)
        side = 0 if abs(x) < 0.1 or len(fit.fates) <= 4 else int(np.sign(x))
        place = (1.07 * x, y - 0.12) if len(fit.fates) == 3 and y < 0 else (1.17 * x, 1.17 * y)
        style: Any = {"ha": ("center", "left", "right")[side], "va": "center" if side else "bottom" if y > 0 else "top"}
        if len(fit.fates) == 4 and abs(x) > 0.9:
            style = {"rotation": 90, "ha": "left" if x > 0 else "right", "va": "center"}
        panel.text(*place, name, color=INK, **style)
    beside = max(text_width(name, size) for name in names) / room if len(fit.fates) > 4 else 0.08
    wide = 1.2 / (1 - 2 * beside)
    high = 1.5 if any(names) else 1.15
    panel.set(xlim=(-wide, wide), ylim=(2 * middle - high, high), aspect="equal")
    panel.set_axis_off()
    return [panel]


@plot
def heatmap(
    adata: AnnData,
    metric: str | None = None,
    *,
    population: Cells = "selected",
    key: str = "sccs",
    ax: Where = None,
) -> list[Axes]:
    """Show cells by fates, the cells sorted by segment and then by the ordering. Undefined cells are grey.

    The numbers are in :func:`~sccs_ext.get.cells`.

    Parameters
    ----------
    adata
        Data with a fit. Of more than 3,000 cells, a sample is drawn that keeps small segments whole.
    metric
        ``"cfa"`` (the default), ``"probability"`` or ``"affinity"``; any other metric gives a single row.
    population
        The cells to show: ``"root"``, fates, labels, cell names, a mask, ``"selected"`` or ``"all"``.

    Examples
    --------
    {example_fit}
    >>> sccs.pl.heatmap(adata)
    """
    fit = Fit(adata, key)
    measures = fit.measures([metric or fit.share])
    mask = fit.population(population)[0]
    labels = fit.segment_labels
    cells = sample(mask, _HEATMAP_CELLS, fit.segment)
    cells = cells[np.lexsort((fit.values("ordering")[cells], labels.codes[cells]))]
    paints = [paint(metric_feature(fit, *measure), mask) for measure in measures]
    (panel,) = axes = panels(1, ax, (7, 1.5 + 0.3 * len(measures)))
    panel.imshow(np.array([row.rgba(cells) for row in paints]), aspect="auto", interpolation="nearest")
    codes, starts, sizes = np.unique(labels.codes[cells], return_index=True, return_counts=True)
    strip = to_rgba_array([fit.colors.get(name, GREY) for name in labels.categories])[labels.codes[cells]]
    top = len(measures) - 0.45
    panel.imshow(strip[None], aspect="auto", interpolation="nearest", extent=(-0.5, len(cells) - 0.5, top + 0.25, top))
    panel.vlines(starts[1:] - 0.5, -0.5, top + 0.25, color="white", lw=1.2)
    panel.set_xticks(starts + sizes / 2, labels.categories[codes], rotation=40, ha="right", rotation_mode="anchor")
    panel.set_yticks(range(len(measures)), [fate or "" for _, fate in measures])
    panel.set(ylim=(top + 0.25, -0.5), xlabel="Cells, by segment and ordering", title=measures[0][0].label())
    panel.spines[:].set_visible(False)
    panel.tick_params(length=0)
    paints[0].colorbar(panel, (1.02, 0.1, 0.015, 0.85))
    if len(cells) < mask.sum():
        caption(axes, ax, f"A sample of {len(cells):,} of {mask.sum():,} cells is drawn.")
    return axes
