"""From the replicates' values to one hypothesis's row of results for each measure."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from sccs_ext._core.conditions.permutation import SampleLayout, estimate, interval, permutation_test
from sccs_ext._core.conditions.replicate_bootstrap import bootstrap_error

_NUMBERS = ("effect", "ci_low", "ci_high", "pvalue", "standardized", "min_pvalue")


def answer(
    layout_of: Callable[[np.ndarray], SampleLayout | None],
    values: np.ndarray,
    tested: np.ndarray,
    shifts: np.ndarray | None,
    n_permutations: int,
    confidence: float,
    seed: int,
) -> pd.DataFrame:
    """Estimate from `values` and permute `tested`, each column on the replicates where both are defined.

    A column with too few gets NaN. With `shifts` from the cells, the standard error is the hierarchical bootstrap's.
    """
    parts = []
    patterns, pattern = np.unique(~np.isnan(values + tested), axis=1, return_inverse=True)
    for code, usable in enumerate(patterns.T):
        columns = np.flatnonzero(pattern.ravel() == code)
        result: dict[str, Any] = dict.fromkeys(_NUMBERS, np.nan) | {
            "n_replicates": 0,
            "n_permutations": 0,
            "exact": False,
        }
        if (layout := layout_of(usable)) is not None:
            block = values[layout.rows][:, columns]
            rng = np.random.default_rng(seed)
            result |= {
                "n_replicates": len(block),
                **permutation_test(layout, tested[layout.rows][:, columns], n_permutations, rng),
            }
            if layout.weights is not None:
                effect, error, df, spread = estimate(layout, block)
                # Two estimates of one error from a few skewed values: the smaller is too often a fluke.
                error = np.maximum(error, estimate(layout, tested[layout.rows][:, columns])[1])
                if shifts is not None:
                    error = np.maximum(error, bootstrap_error(layout, block, shifts[layout.rows][:, :, columns], rng))
                result |= {"effect": effect, "standardized": effect / np.where(spread > 1e-9, spread, np.nan)}
                result |= interval(effect, error, df, confidence)
        parts.append(pd.DataFrame(result, index=columns))
    return pd.concat(parts).sort_index()
