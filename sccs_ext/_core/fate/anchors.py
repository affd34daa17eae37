"""Choosing the late cells of each fate. Segments are coded 0 for the root, 1 to K for the fates and -1 otherwise."""

from __future__ import annotations

import numpy as np


def late_cells(ordering: np.ndarray, quantile: float, min_cells: int, weight: np.ndarray | None = None) -> np.ndarray:
    """Mask of the cells at or above the quantile, widened to `min_cells`. Ties at the cut are all in."""
    if weight is None:
        cut = np.quantile(ordering, quantile)
        floor = np.sort(ordering)[-min(min_cells, len(ordering))]
    else:
        # A cell of weight w stands for w cells, in the quantile and in the count.
        late_first = np.argsort(-ordering, kind="stable")
        seen = np.cumsum(weight[late_first])
        wanted = [(1 - quantile) * seen[-1], min_cells]
        cut, floor = ordering[late_first[np.minimum(np.searchsorted(seen, wanted), len(seen) - 1)]]
    return ordering >= min(cut, floor)


def choose_anchors(
    segment: np.ndarray,
    ordering: np.ndarray,
    given: np.ndarray,
    quantile: float,
    min_cells: int,
    weight: np.ndarray | None = None,
) -> np.ndarray:
    """The outcome that each cell anchors, or -1.

    Outcomes that have cells in `given` keep exactly those. Every other fate gets its late cells, of those not given.
    """
    anchor_codes = given.copy()
    for fate in np.setdiff1d(np.arange(segment.max()), np.unique(given[given >= 0])):
        cells = np.flatnonzero((segment == fate + 1) & (given < 0))
        late = late_cells(ordering[cells], quantile, min_cells, None if weight is None else weight[cells])
        anchor_codes[cells[late]] = fate
    return anchor_codes
