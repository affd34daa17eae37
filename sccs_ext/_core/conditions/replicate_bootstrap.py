"""The hierarchical bootstrap of a contrast: replicates, then cells within each."""

from __future__ import annotations

import numpy as np

from sccs_ext._core.conditions.permutation import SampleLayout

_CELL_DRAWS = 200
_DRAWS = 2000


def cell_shifts(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How far one replicate's means move in each of many resamplings of its cells."""
    n = len(values)
    defined = ~np.isnan(values)
    filled = np.where(defined, values, 0)
    filled -= defined * (filled.sum(axis=0) / np.maximum(defined.sum(axis=0), 1))
    both = np.hstack([filled, defined])
    sums = np.array([np.bincount(rng.integers(n, size=n), minlength=n) @ both for _ in range(_CELL_DRAWS)])
    return sums[:, : values.shape[1]] / np.maximum(sums[:, values.shape[1] :], 1)


def bootstrap_error(
    layout: SampleLayout, values: np.ndarray, shifts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The contrast's standard error. `shifts` holds `cell_shifts` for each of the layout's samples.

    Replicates are drawn as residuals about the fitted means: within their condition if independent, and else from all,
    which keeps the blocks whole. They are first scaled up for the degrees of freedom that the fit took.
    """
    assert layout.weights is not None
    n = len(values)
    design = layout.centred(np.eye(len(layout.sizes))[layout.group])
    inverse = np.linalg.pinv(design, rtol=1e-10)
    residual = layout.centred(values) - design @ inverse @ values
    if layout.block is None:
        sizes = layout.sizes[layout.group]
        residual *= np.sqrt(sizes / (sizes - 1))[:, None]
        first = (np.cumsum(layout.sizes) - layout.sizes)[layout.group]
        drawn = np.argsort(layout.group, kind="stable")[first + rng.integers(sizes, size=(_DRAWS, n))]
    else:
        residual *= np.sqrt(n / layout.df)
        drawn = rng.integers(n, size=(_DRAWS, n))
    resampled = residual[drawn] + shifts[drawn, rng.integers(_CELL_DRAWS, size=drawn.shape)]
    return (layout.weights @ inverse @ resampled).std(axis=0)
