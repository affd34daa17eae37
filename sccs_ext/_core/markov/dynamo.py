"""The cosines behind dynamo's signed transition matrices (Qiu et al. 2022).

dynamo stores ``sign(c) * expm1(10 |c|)`` for each cosine c. It gives each cell scVelo's self-cosine, divides each row
by the sum of its absolute values, and then drops the diagonal. Read as they are, they would hardly steer a walk.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

_SCALE = 10.0
# The 98th percentile of the cells' largest cosines is lost. At dynamo's scale, any value gives the same walk.
_TOP_COSINE = 0.7
_MIN_CELLS = 50
_MIN_DEGREE = 5


def is_scaled(rows: sparse.csr_matrix) -> bool:
    """Whether a signed matrix has rows whose absolute values sum to at most 1, and in some cell to nearly that."""
    n = rows.shape[0]
    if n < _MIN_CELLS or rows.nnz < _MIN_DEGREE * n or rows.data.min() >= 0:
        return False
    return bool(0.9 < _absolute_sums(rows).max() < 1.001)


def positive_cosines(rows: sparse.csr_matrix) -> sparse.csr_matrix:
    """Cosines whose weights, self-transitions included, are in proportion to dynamo's positive ones."""
    positive = rows.maximum(0).astype(np.float64)
    top = positive.max(axis=1).toarray().ravel()
    stay = np.clip(1 - _absolute_sums(rows), 0, None)
    # A row's largest cosine and its self-cosine add up to the percentile, so the divisor z of the row solves
    # (1 + top * z) * (1 + stay * z) = exp(scale * percentile).
    goal = np.expm1(_SCALE * _TOP_COSINE)
    both = top + stay
    divisor = 2 * goal / np.where(both > 0, both + np.sqrt(both**2 + 4 * top * stay * goal), 1)
    positive.data = np.log1p(positive.data * np.repeat(divisor, np.diff(positive.indptr))) / _SCALE
    return positive


def _absolute_sums(rows: sparse.csr_matrix) -> np.ndarray:
    return abs(rows) @ np.ones(rows.shape[1])
