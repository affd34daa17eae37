"""The numbers behind the plots of a population."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sccs_ext._core.fate.scores import STATUSES
from sccs_ext._core.fate.star import arm_position, corners
from sccs_ext._core.statistics.bins import quantile_bins, weighted_means
from sccs_ext._data.inputs.cell_sets import Cells
from sccs_ext._data.inputs.columns import groups
from sccs_ext._data.results.features import read_features
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import FLUX, FUTURE, REACH
from sccs_ext._exceptions import Refusal
from sccs_ext._utils.arguments import check_count

if TYPE_CHECKING:
    from anndata import AnnData


def ordering(adata: AnnData, *, key: str = "sccs") -> pd.DataFrame:
    """Get the evidence that the ordering runs from the root to the fates, and with the velocity.

    Parameters
    ----------
    adata
        Data with a fit.
    key
        The fit's ``key_added``.

    Returns
    -------
    pandas.DataFrame
        One row for each ``segment``: ``n_cells``, ``n_distinct`` values, the quantiles ``q05``, ``median`` and ``q95``,
        the share ``after_root`` (its median), where the anchors start, and the shares of cells, other than each
        fate's latest, whose next step goes ``forward`` and ``backward``.
    """
    fit = Fit(adata, key)
    values = pd.Series(fit.values("ordering"))
    flux = pd.Series(fit.values(FLUX[fit.mode]))
    late = fit.late
    rows = []
    middle = values[fit.segment == 0].median()
    for code, name in enumerate(fit.segments):
        own = values[fit.segment == code]
        moving = flux[(fit.segment == code) & ~late].dropna()
        start = values[fit.anchor_codes == code - 1].min() if code else np.nan
        after = (own > middle).mean() if np.isfinite(middle) else np.nan
        spread = own.quantile([0.05, 0.5, 0.95])
        rows.append((name, len(own), own.nunique(), *spread, after, start, (moving > 0).mean(), (moving < 0).mean()))
    columns = "segment n_cells n_distinct q05 median q95 after_root anchors_from forward backward"
    return pd.DataFrame(rows, columns=columns.split())


def composition(
    adata: AnnData, *, groupby: str | None = None, population: Cells | None = None, key: str = "sccs"
) -> pd.DataFrame:
    """Get how groups of cells divide among the fates.

    Parameters
    ----------
    adata
        Data with a fit.
    groupby
        An `obs` column. By default the groups are the root and the fates' own cells.
    population
        The cells to count: fates, labels, cell names, a mask, ``"selected"`` or ``"all"``. By default the root if
        there is a `groupby`, and else all selected cells.
    key
        The fit's ``key_added``.

    Returns
    -------
    pandas.DataFrame
        The ``share`` of each ``part`` of each ``group`` of ``n_cells``, which sums to 1 for either ``measure``:
        ``"cells"`` by dominant fate or else status, and for a future-fate fit the mean ``"probability"`` of each
        outcome and of staying unresolved. Parts that are no outcome have their name in brackets.
    """
    fit = Fit(adata, key)
    mask = fit.population("selected" if population is None and groupby is None else population)[0]
    labels = fit.segment_labels if groupby is None else groups(adata, groupby, "groupby")
    status = fit.codes("status", list(STATUSES))
    dominant = fit.codes("dominant_fate", fit.fates)
    part = np.where(dominant >= 0, dominant, len(fit.fates) - 1 + status % len(STATUSES))
    names = [*fit.fates, *(f"({name})" for name in STATUSES[1:])]
    measures = {"cells": (part[mask, None] == np.arange(len(names)), names)}
    if fit.mode == FUTURE:
        mass = np.column_stack([fit.matrix("probability", fit.outcome_names), fit.values("ufp")])
        measures["probability"] = (mass[mask], [*fit.outcome_names, "(unresolved)"])
    rows = []
    for measure, (values, names) in measures.items():
        for code, block in pd.DataFrame(values).groupby(labels.codes[mask]):
            group = labels.categories[code]
            rows += [(group, len(block), measure, *pair) for pair in zip(names, block.mean(), strict=True)]
    return pd.DataFrame(rows, columns=["group", "n_cells", "measure", "part", "share"])


def simplex(adata: AnnData, *, key: str = "sccs") -> pd.DataFrame:
    """Get each cell's place between the fates: the mean of their corners on a circle, weighted by its CFA.

    With more than three fates, different CFA can give the same place. With two, ``y`` is the cell's reach.

    Parameters
    ----------
    adata
        Data with a fit.
    key
        The fit's ``key_added``.

    Returns
    -------
    pandas.DataFrame
        ``x`` and ``y`` of each cell, NaN where CFA is.
    """
    fit = Fit(adata, key)
    xy = fit.matrix(fit.share) @ corners(len(fit.fates))
    if len(fit.fates) == 2:
        xy[:, 1] = 0 * xy[:, 1] + fit.values(REACH[fit.mode])
    return pd.DataFrame(xy, index=adata.obs_names, columns=["x", "y"])


def trends(
    adata: AnnData,
    features: str | Sequence[str] | None = None,
    *,
    n_bins: int = 12,
    layer: str | None = None,
    use_raw: bool | None = None,
    key: str = "sccs",
) -> pd.DataFrame:
    """Get metrics or genes along the ordering, for each fate.

    A fate's trend runs through the root and then through its own cells, in bins of equal size. For a metric that has
    a value for each fate, it is that fate's value. For a gene or `obs` column, root cells are weighted by their CFA
    to the fate. Other metrics have a single trend in the root, with no fate.

    Parameters
    ----------
    adata
        Data with a fit.
    features
        Metrics, numeric `obs` columns or genes. By default CFA (or affinity).
    n_bins
        Bins in the root and in each fate; fewer if a bin would have under 10 cells.
    layer, use_raw
        Where to read genes, as in scanpy.
    key
        The fit's ``key_added``.

    Returns
    -------
    pandas.DataFrame
        With ``feature``, ``fate``, ``segment``, the bin's mean ``ordering`` and ``rank`` (-1 to 0 in the root, 0 to 1
        in a fate), ``mean``, ``n_cells``, and ``sem``: the standard error between cells, which is no test.
    """
    fit = Fit(adata, key)
    parts = []
    n_bins = check_count("n_bins", n_bins)
    position = fit.values("ordering")
    shares = fit.matrix(fit.share)
    cells = [np.flatnonzero(fit.segment == code) for code in range(len(fit.segments))]
    rank = arm_position(fit.segment, position) - (fit.segment == 0)
    bins = [quantile_bins(position[own], n_bins) for own in cells]
    for feature in read_features(fit, fit.share if features is None else features, layer, use_raw):
        if feature.colors is not None:
            raise Refusal("values_not_numeric", f"{feature.name!r} holds labels, and a trend needs numbers.")
        # Each curve: its fate, the segment that it runs through, and the weights.
        curves: list[tuple[str | None, int, Any]] = [(f, code + 1, None) for code, f in enumerate(fit.fates)]
        name = feature.name if feature.metric is None else feature.metric.key
        if feature.fate is not None:
            curves = [(feature.fate, code, None) for code in (0, fit.segments.index(feature.fate))]
        elif feature.metric is not None:
            curves.insert(0, (None, 0, None))
        else:
            curves[:0] = [(fate, 0, shares[cells[0], code]) for code, fate in enumerate(fit.fates)]
        for fate, code, weight in curves:
            own = cells[code]
            means = weighted_means(bins[code], feature.values[own], weight, ordering=position[own], rank=rank[own])
            parts.append(pd.DataFrame({"feature": name, "fate": fate, "segment": fit.segments[code], **means}))
    return pd.concat([part.astype({"fate": object}) for part in parts if len(part)] or parts[:1], ignore_index=True)
