"""The significance level, and corrections for multiple tests. NaN is no test, and stays NaN."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import false_discovery_control

ALPHA = 0.05


def benjamini_hochberg(pvalues: ArrayLike) -> np.ndarray:
    """Adjust for the false discovery rate."""
    adjusted = np.array(pvalues, dtype=float)
    tested = ~np.isnan(adjusted)
    adjusted[tested] = false_discovery_control(adjusted[tested])
    return adjusted


def holm(pvalues: ArrayLike) -> np.ndarray:
    """Adjust for the family-wise error rate."""
    from statsmodels.stats.multitest import multipletests

    adjusted = np.array(pvalues, dtype=float)
    tested = ~np.isnan(adjusted)
    if tested.any():
        adjusted[tested] = multipletests(adjusted[tested], method="holm")[1]
    return adjusted
