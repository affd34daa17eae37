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
    # statsmodels' version collects the garbage on each call, which takes longer than all the tests of a comparison.
    adjusted = np.array(pvalues, dtype=float)
    n_tests = np.count_nonzero(~np.isnan(adjusted))
    rising = np.argsort(adjusted)[:n_tests]
    adjusted[rising] = np.minimum(np.maximum.accumulate(adjusted[rising] * np.arange(n_tests, 0, -1)), 1)
    return adjusted
