"""Choosing each cell's neighbours again, by the parts of its expression that are not noise.

In a plain PCA the first components, mostly maturity, drown the small ones that tell fates apart, and the many last ones
add noise to every distance. So each component is scaled to unit variance, and then weighted by how well a cell's
neighbours predict it. Labels play no part.
"""

from __future__ import annotations

import numpy as np
from numba import uint64
from scipy import sparse

from sccs_ext._core.markov.neighbours import neighbour_mean, patches, undirected
from sccs_ext._utils.summing import summing
from sccs_ext._utils.threads import equal_blocks, kernel, run_blocks

N_NEIGHBOURS = 29  # scVelo's 30, which count the cell itself
_PATCH_CELLS = 100
_WIDTH = 8  # float32 values in one vector instruction


def reliable_components(graph: sparse.csr_matrix, embedding: np.ndarray) -> np.ndarray:
    """Standardised components, each times the square of its autocorrelation on the graph (Moran's I)."""
    spread = embedding.std(axis=0)
    scaled = ((embedding - embedding.mean(axis=0)) / np.where(spread > 0, spread, np.inf)).astype(np.float32)
    autocorrelation = np.mean(scaled * neighbour_mean(graph, scaled), axis=0, dtype=float)
    return scaled * (np.maximum(autocorrelation, 0) ** 2).astype(np.float32)


def denoised_neighbours(graph: sparse.csr_matrix, embedding: np.ndarray, *, two_steps: bool) -> sparse.csr_matrix:
    """Each cell's nearest in the reliable components, among its neighbours and, with `two_steps`, theirs.

    Searching no further is as accurate as searching all cells, and joins nothing that the user's graph keeps apart.
    """
    n = graph.shape[0]
    position = reliable_components(graph, embedding)
    position = np.pad(position, ((0, 0), (0, -position.shape[1] % _WIDTH)))
    count = int(np.clip(np.median(np.diff(graph.indptr)), 1, N_NEIGHBOURS))
    nearest = np.repeat(np.arange(n, dtype=np.int32)[:, None], count, axis=1)  # a place left unfilled is a self-loop
    blocks = equal_blocks(n, n // 16 + 1)
    # Cells of one patch have much the same candidates, which then stay in the cache.
    visits = np.argsort(patches(graph, n // _PATCH_CELLS + 1), kind="stable")
    run_blocks(_search, blocks, visits, graph.indptr, graph.indices, position, two_steps, nearest)
    chosen = sparse.csr_matrix((np.ones(nearest.size, np.float32), nearest.ravel(), np.arange(n + 1) * count), (n, n))
    return undirected(chosen)


@kernel
def _search(
    start: int,
    stop: int,
    visits: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    position: np.ndarray,
    two_steps: bool,
    out: np.ndarray,
) -> None:
    last_seen_from = np.full(len(position), -1, np.int32)
    candidates = np.empty(len(position) + 1, np.int32)
    distances = np.empty(out.shape[1], np.float32)
    for i in visits[start:stop]:
        last_seen_from[i] = i
        count = _collect(i, i, indptr, indices, last_seen_from, candidates, 0)
        for place in range(count if two_steps else 0):
            count = _collect(i, candidates[place], indptr, indices, last_seen_from, candidates, count)
        distances[:] = np.inf
        for place in range(count):
            distance = _squared_distance(position, i, candidates[place])
            slot = len(distances) - 1
            if distance < distances[slot]:
                while slot > 0 and distance < distances[slot - 1]:
                    distances[slot] = distances[slot - 1]
                    out[i, slot] = out[i, slot - 1]
                    slot -= 1
                distances[slot] = distance
                out[i, slot] = candidates[place]


@kernel
def _collect(
    i: int, via: int, indptr: np.ndarray, indices: np.ndarray, last_seen_from: np.ndarray, found: np.ndarray, count: int
) -> int:
    """Append the neighbours of `via` that cell `i` has not met yet."""
    for e in range(uint64(indptr[via]), uint64(indptr[via + 1])):
        j = uint64(indices[e])
        # Writing first and then deciding whether to move on avoids a branch that cannot be predicted.
        found[uint64(count)] = j
        count += last_seen_from[j] != i
        last_seen_from[j] = i
    return count


@summing
def _squared_distance(position: np.ndarray, i: int, j: int) -> np.float32:
    total = np.float32(0)
    for k in range(uint64(position.shape[1])):
        total += (position[uint64(i), k] - position[uint64(j), k]) ** 2
    return total
