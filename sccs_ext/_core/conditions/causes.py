"""The causes of a change in fate affinity, each as one value a replicate that never sees the conditions."""

from __future__ import annotations

import numpy as np
from numba import uint64
from scipy import sparse

from sccs_ext._utils.threads import equal_blocks, kernel, run_blocks

_MIN_EDGES = 3
_BLOCK_CELLS = 2000
_FLAT = 1e-12  # a variance below this is round-off or the solver's error


def fate_counts(sample: np.ndarray, segment: np.ndarray, n_samples: int, n_fates: int) -> np.ndarray:
    """Samples by fates."""
    counted = (sample >= 0) & (segment > 0)
    cell = sample[counted] * n_fates + segment[counted] - 1
    return np.bincount(cell, minlength=n_samples * n_fates).reshape(n_samples, n_fates)


def abundance(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log-odds that a fate cell is of each fate, and their sampling variance. NaN without any fate cell."""
    total = np.where(counts.any(axis=1), counts.sum(axis=1), np.nan)[:, None]
    own = counts + 0.5
    others = total - counts + 0.5
    return np.log(own / others), 1 / own + 1 / others


def fewest_expected(counts: np.ndarray) -> np.ndarray:
    """For each fate, how many cells the smallest sample would have of it, or of the others, if all were alike."""
    total = counts.sum(axis=1)
    share = counts.sum(axis=0) / max(total.sum(), 1)
    return np.minimum(share, 1 - share) * total.min(where=total > 0, initial=total.max())


def steering(cosines: list[sparse.csr_matrix], cfa: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """How much more each of these cells' velocity points to each fate than that of the cells around it.

    A cell's aim is the correlation, over its edges, of the velocity's cosine with the neighbour's CFA. Much of that
    follows from where the cell lies, so the mean aim of its neighbours among `cells` is taken off.
    """
    rows = np.flatnonzero(cells)
    n_fates = cfa.shape[1]
    sums = _edge_sums(cosines, rows, np.hstack([cfa, cfa**2]))
    means = sums / np.where(sums[:, :1, :1] >= _MIN_EDGES, sums[:, :1, :1], np.nan)
    cosine = means[:, 1, :1]
    affinity = means[:, 0, 2 : 2 + n_fates]
    cosine_variance = means[:, 1, 1:2] - cosine**2
    affinity_variance = means[:, 0, 2 + n_fates :] - affinity**2
    varied = (cosine_variance > _FLAT) & (affinity_variance > _FLAT)
    covariance = means[:, 1, 2 : 2 + n_fates] - cosine * affinity
    aim = covariance / np.sqrt(np.where(varied, cosine_variance * affinity_variance, np.nan))
    return aim - neighbour_means(cosines, aim, cells)


def neighbour_means(edges: list[sparse.csr_matrix], values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """For each of these cells, the mean of the defined `values` of its neighbours among them."""
    defined = ~np.isnan(values)
    table = np.full((len(cells), 2 * values.shape[1]), np.nan)
    table[cells] = np.hstack([np.where(defined, values, 0), defined])
    total, count = np.hsplit(_edge_sums(edges, np.flatnonzero(cells), table)[:, 0, 2:], 2)
    return total / np.where(count > 0, count, np.nan)


def mixing(edges: list[sparse.csr_matrix], group: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """For each group, its cells' share of neighbours from other groups, over what perfect mixing would give."""
    cells = cells & (group >= 0)
    counts = np.zeros((len(group), 2))
    rows = np.flatnonzero(cells)
    counted_group = np.where(cells, group, -1)
    for matrix in edges:
        arguments = (rows, matrix.indptr, matrix.indices, counted_group, counts)
        run_blocks(_count_strangers, equal_blocks(len(rows), _BLOCK_CELLS), *arguments)
    neighbours, strangers = (np.bincount(group[cells], column[cells]) for column in counts.T)
    expected = neighbours * (1 - np.bincount(group[cells]) / cells.sum())
    return strangers / np.where(expected > 0, expected, np.inf)


def _edge_sums(matrices: list[sparse.csr_matrix], rows: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Sums over each row's edges of (1, c) times (1, c, the neighbour's row of `table`), with c the edge's value.

    Neighbours whose row is NaN are skipped.
    """
    sums = np.zeros((len(rows), 2, 2 + table.shape[1]))
    defined = ~np.isnan(table[:, 0])
    for matrix in matrices:
        arguments = (rows, matrix.indptr, matrix.indices, matrix.data, defined, np.ascontiguousarray(table), sums)
        run_blocks(_add_edges, equal_blocks(len(rows), _BLOCK_CELLS), *arguments)
    return sums


@kernel
def _add_edges(
    start: int,
    stop: int,
    rows: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    defined: np.ndarray,
    table: np.ndarray,
    sums: np.ndarray,
) -> None:
    for place in range(start, stop):
        i = rows[place]
        plain = sums[place, 0]
        weighted = sums[place, 1]
        for e in range(uint64(indptr[i]), uint64(indptr[i + 1])):
            j = uint64(indices[e])
            value = np.float64(data[e])
            if defined[j] and value != 0 and indices[e] != i:
                plain[0] += 1
                plain[1] += value
                weighted[0] += value
                weighted[1] += value * value
                for k in range(table.shape[1]):
                    plain[2 + k] += table[j, k]
                    weighted[2 + k] += value * table[j, k]


@kernel
def _count_strangers(
    start: int, stop: int, rows: np.ndarray, indptr: np.ndarray, indices: np.ndarray, group: np.ndarray, out: np.ndarray
) -> None:
    """Add each row's neighbours that have a group, and those of them whose group is another."""
    for i in rows[start:stop]:
        neighbours = 0
        own = 0
        for e in range(uint64(indptr[i]), uint64(indptr[i + 1])):
            other = group[uint64(indices[e])]
            neighbours += other >= 0
            own += other == group[i]
        out[i, 0] += neighbours
        out[i, 1] += neighbours - own
