"""Walks on a neighbour graph that an ordering, and perhaps the velocity, push forward.

With neighbour weight a, velocity cosine c and ranked ordering t, a step from i to j weighs
``a * exp(velocity_weight * c) * logistic(STEEPNESS * (t_j - t_i) / d_i)``, where d_i is the root mean square of
``t_j - t_i`` over i's edges. Steps back stay possible, so a flaw in the ordering slows a walk but does not trap it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numba import uint64
from scipy import sparse

from sccs_ext._core.markov.graph import Graph, weight_graph
from sccs_ext._core.markov.transition import build_walk
from sccs_ext._core.markov.walk import Walk
from sccs_ext._utils.threads import kernel, row_blocks, run_blocks

STEEPNESS = 4.0


@dataclass(frozen=True, kw_only=True)
class GuidedGraph:
    """An unguided walk on a neighbour graph, and the velocity's cosine on each of its edges if there is a velocity."""

    unguided: Walk
    cosines: np.ndarray | None

    @classmethod
    def build(cls, neighbours: sparse.csr_matrix, velocity: Graph | None, absorbing: np.ndarray) -> GuidedGraph:
        """Lay the graph out once, for all the walks that will be made from it."""
        unguided = build_walk(weight_graph(neighbours, "The neighbour graph"), absorbing)
        return cls(unguided=unguided, cosines=None).with_velocity(velocity)

    def with_velocity(self, velocity: Graph | None) -> GuidedGraph:
        """The same graph with these cosines. An edge for which none is stored gets 0."""
        if velocity is None:
            return self
        walk = self.unguided
        cosines = np.zeros(len(walk.indices), np.float32)
        blocks = row_blocks(walk.indptr, walk.n_states // 10_000 + 2)
        for matrix in velocity.matrices:
            stored = (matrix.indptr, matrix.indices, matrix.data)
            run_blocks(_look_up, blocks, walk.order, walk.indptr, walk.indices, *stored, cosines)
        return GuidedGraph(unguided=walk, cosines=cosines)

    def alignment(self, guide: np.ndarray, cells: np.ndarray) -> float:
        """The sum, over the edges of these cells, of the cosine times the rise in the guide."""
        assert self.cosines is not None
        base = self.unguided
        ranks = guide[base.order].astype(np.float32)
        degree = np.diff(base.indptr)
        rise = ranks[base.indices] - np.repeat(np.where(cells[base.order], ranks, np.nan), degree)
        return float(np.nansum(rise * self.cosines))

    def walk(self, guide: np.ndarray, velocity_weight: float) -> Walk:
        """The guided walk. `guide` holds the ranks; steps to and from a cell with NaN count as level."""
        base = self.unguided
        ranks = guide[base.order]
        weights = np.empty(len(base.weights))
        walk = Walk.unfilled(base.order, base.indptr, base.indices, weights, np.zeros(base.n_states))

        def fill(start: int, stop: int) -> None:
            _backwardness(start, stop, base.indptr, base.indices, ranks, weights)
            edges = slice(base.indptr[start], base.indptr[stop])
            weights[edges] = base.weights[edges] / (1 + np.exp(weights[edges]))
            if velocity_weight and self.cosines is not None:
                weights[edges] *= np.exp(velocity_weight * self.cosines[edges])
            walk.normalise(start, stop)

        run_blocks(fill, row_blocks(base.indptr))
        return walk


@kernel
def _backwardness(
    start: int, stop: int, indptr: np.ndarray, indices: np.ndarray, ranks: np.ndarray, out: np.ndarray
) -> None:
    """Minus the argument of the logistic function, for each edge."""
    for i in range(start, stop):
        first = uint64(indptr[i])
        last = uint64(indptr[i + 1])
        squares = 0.0
        for e in range(first, last):
            fall = ranks[i] - ranks[uint64(indices[e])]
            out[e] = 0.0 if np.isnan(fall) else fall
            squares += out[e] ** 2
        scale = STEEPNESS * np.sqrt((last - first) / squares) if squares else 0.0
        for e in range(first, last):
            out[e] = min(scale * out[e], 500.0)  # the exponential must not overflow


@kernel
def _look_up(
    start: int,
    stop: int,
    order: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    stored_indptr: np.ndarray,
    stored_indices: np.ndarray,
    stored: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add a matrix's values, in the user's numbering, to the edges of a walk."""
    row = np.zeros(len(order), np.float32)
    for i in range(start, stop):
        first = uint64(stored_indptr[order[i]])
        last = uint64(stored_indptr[order[i] + 1])
        for e in range(first, last):
            row[uint64(stored_indices[e])] = stored[e]
        for e in range(uint64(indptr[i]), uint64(indptr[i + 1])):
            out[e] += row[uint64(order[uint64(indices[e])])]
        for e in range(first, last):
            row[uint64(stored_indices[e])] = 0
