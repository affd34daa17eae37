"""Corrections for multiple tests. NaN is no test, and stays NaN."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import false_discovery_control


def benjamini_hochberg(pvalues: ArrayLike) -> np.ndarray:
    """Adjust for the false discovery rate."""
    adjusted = np.array(pvalues, dtype=float)
    tested = ~np.isnan(adjusted)
    adjusted[tested] = false_discovery_control(adjusted[tested])
    return adjusted


def holm(pvalues: ArrayLike) -> np.ndarray:
    """Adjust for the family-wise error rate."""
    adjusted = np.array(pvalues, dtype=float)
    order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))]
    adjusted[order] = np.minimum(np.maximum.accumulate(adjusted[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
