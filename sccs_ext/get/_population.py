"""The numbers behind the plots of a population."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._analysis.course.observed import alike_on_all_days
from sccs_ext._core.fate.scores import STATUSES
from sccs_ext._core.fate.star import corners
from sccs_ext._inputs.cell_sets import Cells
from sccs_ext._inputs.columns import groups
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FLUX, FUTURE, REACH
from sccs_ext._utils.arguments import check_choice


def ordering(adata: AnnData, *, key: str = "sccs") -> pd.DataFrame:
    """Get the evidence that the ordering runs from the root to the fates, and with the velocity.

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
    adata: AnnData,
    *,
    by: Literal["fate", "status"] = "fate",
    groupby: str | None = None,
    population: Cells | None = None,
    key: str = "sccs",
) -> pd.DataFrame:
    """Get how groups of cells divide among the fates, or among the statuses.

    Parameters
    ----------
    by
        Divide cells by their dominant ``"fate"``, or by their ``"status"``.
    groupby
        An `obs` column. By default the groups are the root and the fates' own cells. On a time course with clones, its
        groups are scored without the cells' own sisters, which sharpen only some days.
    population
        The cells to count: fates, labels, cell names, a mask, ``"selected"`` or ``"all"``. By default the root if
        there is a `groupby`, and else all selected cells.

    Returns
    -------
    pandas.DataFrame
        The ``share`` of each ``part`` of each ``group`` of ``n_cells``, which sums to 1 for either ``measure``:
        ``"cells"`` by dominant fate or else status, and for a future-fate fit the mean ``"probability"`` of each
        outcome and of staying unresolved. Parts that are no outcome have their name in brackets. By status, the one
        ``measure`` is ``"status"``.
    """
    check_choice("by", by, ("fate", "status"))
    fit = Fit(adata, key) if groupby is None else alike_on_all_days(Fit(adata, key))
    mask = fit.population("selected" if population is None and groupby is None else population)[0]
    labels = fit.segment_labels if groupby is None else groups(adata, groupby, "groupby")
    status = fit.codes("status", list(STATUSES))
    dominant = fit.codes("dominant_fate", fit.fates)
    part = np.where(dominant >= 0, dominant, len(fit.fates) - 1 + status % len(STATUSES))
    names = [*fit.fates, *(f"({name})" for name in STATUSES[1:])]
    measures = {"cells": (part[mask, None] == np.arange(len(names)), names)}
    if by == "status":
        measures = {"status": (status[mask, None] % len(STATUSES) == np.arange(len(STATUSES)), list(STATUSES))}
    elif fit.mode == FUTURE:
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
