"""Undirected graphs of neighbouring cells: averaging over them, and cutting them into patches."""

from __future__ import annotations

import numpy as np
from numba import uint64
from scipy import sparse

from sccs_ext._utils.threads import kernel, row_blocks, run_blocks


def undirected(matrix: sparse.csr_matrix) -> sparse.csr_matrix:
    """The mean of a matrix and its transpose, without the diagonal and without stored zeros."""
    both = (matrix + matrix.T).tocsr().astype(np.float32, copy=False)
    both.data /= 2
    both.data[both.indices == edge_sources(both)] = 0
    both.eliminate_zeros()
    both.sort_indices()
    return both


def edge_sources(matrix: sparse.csr_matrix) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def neighbour_mean(graph: sparse.csr_matrix, values: np.ndarray) -> np.ndarray:
    """The plain mean of each cell's neighbours, by columns. A cell without any keeps its own value."""
    columns = np.ascontiguousarray(values).reshape(len(values), -1)
    means = columns.copy()
    run_blocks(_mean, row_blocks(graph.indptr), graph.indptr, graph.indices, columns, means)
    return means.reshape(values.shape)


def agreement(graph: sparse.csr_matrix, labels: np.ndarray) -> np.ndarray:
    """The share of each cell's neighbours that have its label."""
    degree = np.diff(graph.indptr)
    same = np.r_[0, np.cumsum(labels[graph.indices] == np.repeat(labels, degree))]
    return np.diff(same[graph.indptr]) / np.maximum(degree, 1)


def patches(graph: sparse.csr_matrix, count: int) -> np.ndarray:
    """Each cell's patch, grown from `count` scattered cells whatever the order of the rows; -1 where none reaches."""
    # A number that depends on a cell's surroundings and not on its row, scrambled so that it favours no region.
    signature = np.diff(graph.indptr).astype(float)
    for _ in range(2):
        signature = neighbour_mean(graph, signature) + signature
    seeds = np.argsort(np.sin(1e3 * signature).round(6), kind="stable")[:count]
    patch = np.full(graph.shape[0], -1, np.int32)
    _grow(graph.indptr, graph.indices, seeds, patch)
    return patch


def merged(graph: sparse.csr_matrix, patch: np.ndarray) -> sparse.csr_matrix:
    """The graph between patches: the summed weights of their cells' edges."""
    count = int(patch.max()) + 1
    pair = np.repeat(patch, np.diff(graph.indptr)) * count + patch[graph.indices]
    return sparse.csr_matrix(np.bincount(pair, graph.data, minlength=count**2).reshape(count, count))


@kernel
def _mean(start: int, stop: int, indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    total = np.empty(values.shape[1])
    for i in range(start, stop):
        degree = indptr[i + 1] - indptr[i]
        if degree:
            total[:] = 0
            for e in range(uint64(indptr[i]), uint64(indptr[i + 1])):
                j = uint64(indices[e])
                for k in range(uint64(len(total))):
                    total[k] += values[j, k]
            for k in range(len(total)):
                out[i, k] = total[k] / degree


@kernel
def _grow(indptr: np.ndarray, indices: np.ndarray, seeds: np.ndarray, patch: np.ndarray) -> None:
    """A breadth-first search from all seeds at once. A tie goes to the earlier seed."""
    queue = np.empty(len(patch), np.int32)
    for number, seed in enumerate(seeds):
        queue[number] = seed
        patch[seed] = number
    size = len(seeds)
    done = 0
    while done < size:
        i = queue[done]
        done += 1
        for e in range(indptr[i], indptr[i + 1]):
            if patch[indices[e]] < 0:
                patch[indices[e]] = patch[i]
                queue[size] = indices[e]
                size += 1
