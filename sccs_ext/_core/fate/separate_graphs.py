"""Telling apart the graphs of samples that were processed one by one and then concatenated."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from sccs_ext._core.markov.graph import Graph

_SAMPLED_EDGES = 3
_MIN_ROOT_CELLS = 10  # a part with fewer is a splinter, not a sample


def separate_graphs(graph: Graph, root: np.ndarray) -> np.ndarray:
    """The number of each cell's graph. Splinters count towards the graph with the most root cells, which is 0."""
    # A few edges of each cell nearly always show that there is only one, at a hundredth of the cost.
    number = _numbered(_sampled(graph.matrices[0]), root)
    return _numbered(sum(abs(matrix) for matrix in graph.matrices), root) if number.any() else number


def _sampled(matrix: sparse.csr_matrix) -> sparse.csr_matrix:
    degree = np.diff(matrix.indptr)
    rows = np.flatnonzero(degree)
    # Rows are sorted, so the same places in each would pick the same few targets.
    places = (rows[:, None] + degree[rows, None] * np.arange(_SAMPLED_EDGES) // _SAMPLED_EDGES) % degree[rows, None]
    targets = matrix.indices[(matrix.indptr[rows, None] + places).ravel()]
    indptr = np.r_[0, np.cumsum(degree > 0) * _SAMPLED_EDGES]
    return sparse.csr_matrix((np.ones(len(targets)), targets, indptr), shape=matrix.shape)


def _numbered(matrix: sparse.csr_matrix, root: np.ndarray) -> np.ndarray:
    count, part = csgraph.connected_components(matrix, directed=False)
    sizes = np.bincount(part[root], minlength=count)
    number = np.empty(count, np.int32)
    number[np.argsort(-sizes, kind="stable")] = np.arange(count)
    return np.where(sizes >= _MIN_ROOT_CELLS, number, 0)[part]
