"""The transition matrix P, laid out for fast products."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numba import uint64
from scipy import sparse

from .lanes import LANES, row_product
from .threads import Block, kernel, row_blocks, run_blocks


@dataclass(frozen=True)
class Walk:
    """A row-stochastic matrix whose states are renumbered, with the diagonal held apart.

    Row ``r`` is the user's state ``order[r]``, and ``place`` is the inverse. ``stay`` and ``leave`` are each row's
    diagonal and off-diagonal mass; both are kept, since ``1 - stay`` loses all digits in a near-absorbing state.
    ``total`` is each row's sum before it was normalised. ``slabs`` are the rows that threads sweep side by side;
    they travel with the walk, so every worker rounds alike. Methods take and give arrays in the user's order.
    """

    order: np.ndarray
    place: np.ndarray
    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    stay: np.ndarray
    leave: np.ndarray
    total: np.ndarray
    slabs: list[Block]

    @property
    def n_states(self) -> int:
        """Number of states."""
        return len(self.order)

    def moves(self) -> sparse.csr_matrix:
        """The off-diagonal part, in the walk's own numbering."""
        return sparse.csr_matrix((self.weights, self.indices, self.indptr), shape=(self.n_states,) * 2)

    def arrange(self, values: np.ndarray) -> np.ndarray:
        """Bring columns of values into the walk's numbering, padded to whole groups of lanes."""
        arranged = np.zeros((self.n_states, -(-values.shape[1] // LANES) * LANES))
        arranged[:, : values.shape[1]] = values.take(self.order, axis=0)
        return arranged

    def step(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """``(P @ values)[rows]``, for a Boolean mask `rows`."""
        arranged = self.arrange(values)
        result = arranged.copy()
        arrays = (self.indptr, self.indices, self.weights, rows[self.order].astype(float), arranged, result)
        run_blocks(multiply, row_blocks(self.indptr), np.arange(self.n_states), *arrays)
        picked = self.place[rows]
        return result.take(picked, axis=0)[:, : values.shape[1]] + self.stay[picked, None] * values[rows]

    def reweighted(self, weight: np.ndarray) -> Walk:
        """The walk with P_ij proportional to ``weight[j] * P_ij``."""
        weight = weight[self.order]
        walk = replace(
            self,
            weights=np.empty_like(self.weights),
            stay=self.stay * weight,
            leave=np.empty_like(self.leave),
            total=np.empty_like(self.total),
        )

        def fill(start: int, stop: int) -> None:
            _scale_columns(start, stop, self.indptr, self.indices, self.weights, weight, walk.weights)
            walk.normalise(start, stop)

        run_blocks(fill, row_blocks(self.indptr))
        return walk

    def normalise(self, start: int, stop: int) -> None:
        """Turn raw weights in these rows into probabilities. An empty row becomes a self-loop."""
        _normalise(start, stop, self.indptr, self.indices, self.weights, self.stay, self.leave, self.total)


@kernel
def multiply(
    start: int,
    stop: int,
    rows: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    gain: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set ``out[i] = gain[i] * sum(weights * values[neighbours])`` for those of ``rows[start:stop]`` that have a gain.

    With `out` the same as `values`, this is a Gauss-Seidel sweep.
    """
    for position in range(start, stop):
        i = rows[position]
        if gain[i] != 0:
            for lane in range(0, values.shape[1], LANES):
                sums = row_product(indices, weights, values, indptr[i], indptr[i + 1], lane)
                for k in range(LANES):
                    out[i, lane + k] = gain[i] * sums[k]


@kernel
def _normalise(
    start: int,
    stop: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    stay: np.ndarray,
    leave: np.ndarray,
    total: np.ndarray,
) -> None:
    for i in range(start, stop):
        away = 0.0
        for e in range(uint64(indptr[i]), uint64(indptr[i + 1])):
            if indices[e] == i:
                stay[i] += weights[e]
                weights[e] = 0.0
            away += weights[e]
        total[i] = whole = away + stay[i]
        if whole == 0:
            stay[i], leave[i] = 1.0, 0.0
            continue
        for e in range(uint64(indptr[i]), uint64(indptr[i + 1])):
            weights[e] /= whole
        stay[i], leave[i] = stay[i] / whole, away / whole


@kernel
def _scale_columns(
    start: int,
    stop: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    scale: np.ndarray,
    out: np.ndarray,
) -> None:
    for e in range(uint64(indptr[start]), uint64(indptr[stop])):
        out[e] = weights[e] * scale[uint64(indices[e])]
