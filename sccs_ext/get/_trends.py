"""Metrics and genes along the ordering."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._analysis.course.observed import alike_on_all_days
from sccs_ext._core.fate.star import arm_position
from sccs_ext._core.statistics.bins import quantile_bins, weighted_means
from sccs_ext._display.features import read_features
from sccs_ext._exceptions import Refusal
from sccs_ext._store.fit import Fit
from sccs_ext._utils.arguments import check_count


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
    to the fate. Other metrics have a single trend in the root, with no fate. On a time course with clones, cells
    are scored without their own sisters.

    Parameters
    ----------
    n_bins
        Bins in the root and in each fate; fewer if a bin would have under 10 cells.

    Returns
    -------
    pandas.DataFrame
        With ``feature``, ``fate``, ``segment``, the bin's mean ``ordering`` and ``rank`` (-1 to 0 in the root, 0 to 1
        in a fate), ``mean``, ``n_cells``, and ``sem``: the standard error between cells, which is no test.
    """
    fit = alike_on_all_days(Fit(adata, key))
    parts = []
    n_bins = check_count("n_bins", n_bins)
    position = fit.values("ordering")
    shares = fit.matrix(fit.share)
    cells = [np.flatnonzero(fit.segment == code) for code in range(len(fit.segments))]
    rank = arm_position(fit.segment, position) - (fit.segment == 0)
    bins = [quantile_bins(position[own], n_bins) for own in cells]
    for feature in read_features(fit, fit.share if features is None else features, layer, use_raw):
        if feature.colors is not None:
            raise Refusal("values_invalid", f"{feature.name!r} holds labels, and a trend needs numbers.")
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
