"""The cells that each cell may move to: its neighbours, and theirs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numba import uint64
from scipy import sparse

from sccs_ext._utils.arguments import check_memory
from sccs_ext._utils.threads import equal_blocks, kernel, run_blocks

PATCH_CELLS = 256
_BLOCK_CELLS = 2048
_TIE_SHIFT = 1e-6  # scVelo adds this before it sorts, which decides between nearly equal distances
_BYTES_PER_EDGE = 16
_SAMPLED_CELLS = 64
# The 64 powers of two leave different remainders when divided by 67, so a remainder tells which bit is set.
_PRIME = np.uint64(67)
_BIT_OF_REMAINDER = np.zeros(_PRIME, np.int64)
_BIT_OF_REMAINDER[[2**bit % 67 for bit in range(64)]] = range(64)


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """Each cell's sorted targets, as the rows of a CSR matrix, and an `order` of the cells with neighbours close."""

    indptr: np.ndarray
    indices: np.ndarray
    order: np.ndarray


def nearest(distances: sparse.csr_matrix, n_neighbors: int | None) -> sparse.csr_matrix:
    """Keep equally many neighbours of every cell: `n_neighbors`, or as many as the cell with the fewest has."""
    degree = np.diff(distances.indptr)
    count = min(int(degree.min()), n_neighbors or distances.shape[0])
    shifted = distances.data + _TIE_SHIFT
    keep = np.ones(distances.nnz, bool)
    for length in np.unique(degree[degree > count]):
        entries = distances.indptr[:-1][degree == length, None] + np.arange(length)
        keep[np.take_along_axis(entries, shifted[entries].argsort(axis=1)[:, count:], axis=1)] = False
    indptr = count * np.arange(len(degree) + 1)
    return sparse.csr_matrix((shifted[keep] - _TIE_SHIFT, distances.indices[keep], indptr), shape=distances.shape)


def connected(neighbours: sparse.csr_matrix) -> sparse.csr_matrix:
    """UMAP's symmetric graph of the `nearest` neighbours. It lacks the edges whose weight rounds to zero."""
    from umap.umap_ import fuzzy_simplicial_set

    n_cells = neighbours.shape[0]
    indices = neighbours.indices.reshape(n_cells, -1)
    graph, *_ = fuzzy_simplicial_set(
        sparse.coo_matrix((n_cells, 1)),
        n_neighbors=indices.shape[1],
        random_state=None,
        metric=None,
        knn_indices=indices,
        knn_dists=neighbours.data.reshape(n_cells, -1),
    )
    return graph.tocsr()


def within_steps(neighbours: sparse.csr_matrix, n_steps: int) -> Candidates:
    """The other cells that each cell reaches in at most `n_steps` steps between neighbours."""
    n_cells = neighbours.shape[0]
    graph = (neighbours.indptr.astype(np.int64), neighbours.indices.astype(np.uint32))
    order = np.empty(n_cells, np.uint32)
    _grow_patches(*graph, np.zeros(n_cells, np.uint8), order)
    indptr = np.zeros(n_cells + 1, np.int64)

    def search(start: int, stop: int, cells: np.ndarray, indices: np.ndarray) -> None:
        found = np.empty(n_cells + 1, np.uint32)
        bits = np.zeros(n_cells // 64 + 1, np.uint64)
        words = np.zeros(n_cells // 4096 + 1, np.uint64)
        seen = np.zeros(n_cells, np.uint8)
        _search(cells[start:stop], *graph, n_steps, seen, found, bits, words, indptr, indices)

    # The first searches only count. A sample goes ahead, so that too large a graph is refused at once.
    nowhere = np.empty(0, np.int32)
    sample = order[:: n_cells // _SAMPLED_CELLS + 1].copy()
    search(0, len(sample), sample, nowhere)
    size = _BYTES_PER_EDGE * float(indptr.sum()) * n_cells / len(sample)
    check_memory("The velocity graph", size, "Lower `n_recurse_neighbors` or `n_neighbors`.")
    blocks = equal_blocks(n_cells, _BLOCK_CELLS)
    run_blocks(search, blocks, order, nowhere)
    np.cumsum(indptr, out=indptr)
    indices = np.empty(indptr[-1], np.int32)
    run_blocks(search, blocks, order, indices)
    return Candidates(indptr=indptr, indices=indices, order=order)


@kernel
def _grow_patches(indptr: np.ndarray, indices: np.ndarray, taken: np.ndarray, order: np.ndarray) -> None:
    """List the cells patch by patch, each grown breadth first. A patch's targets then fit in the cache."""
    filled = 0
    for seed in range(len(order)):
        if taken[seed]:
            continue
        taken[seed] = 1
        order[filled] = seed
        first = filled
        visited = filled
        filled += 1
        while visited < filled < first + PATCH_CELLS:
            cell = order[visited]
            visited += 1
            for edge in range(indptr[cell], indptr[cell + 1]):
                if not taken[indices[edge]]:
                    taken[indices[edge]] = 1
                    order[filled] = indices[edge]
                    filled += 1


@kernel
def _search(
    cells: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    n_steps: int,
    seen: np.ndarray,
    found: np.ndarray,
    bits: np.ndarray,
    words: np.ndarray,
    target_indptr: np.ndarray,
    targets: np.ndarray,
) -> None:
    """Search breadth first from each cell. Write its targets or, if there is no room for any, their number."""
    for cell in cells:
        found[0] = cell
        seen[cell] = 1
        count = uint64(1)
        visited = uint64(0)
        for _ in range(n_steps):
            frontier = count
            for place in range(visited, frontier):
                for edge in range(uint64(indptr[found[place]]), uint64(indptr[found[place] + 1])):
                    # No branch, as none could be predicted: a cell that was seen before is overwritten by the next.
                    other = indices[edge]
                    found[count] = other
                    count += uint64(1) - seen[other]
                    seen[other] = 1
            visited = frontier
        for place in range(count):
            seen[found[place]] = 0
        if len(targets):
            _write_sorted(found[1:count], bits, words, targets[target_indptr[cell] :])
        else:
            target_indptr[cell + 1] = count - uint64(1)


@kernel
def _write_sorted(cells: np.ndarray, bits: np.ndarray, words: np.ndarray, out: np.ndarray) -> None:
    """Sort distinct cells by setting a bit for each and reading the bits in turn. `words` marks the words in use."""
    one = uint64(1)
    for cell in cells:
        bits[cell >> 6] |= one << uint64(cell & 63)
        words[cell >> 12] |= one << uint64((cell >> 6) & 63)
    filled = 0
    for group in range(len(words)):
        while words[group]:
            word = 64 * group + _pop_lowest_bit(words, group)
            while bits[word]:
                out[filled] = 64 * word + _pop_lowest_bit(bits, word)
                filled += 1


@kernel
def _pop_lowest_bit(words: np.ndarray, place: int) -> int:
    word = words[place]
    rest = word & (word - uint64(1))
    words[place] = rest
    return _BIT_OF_REMAINDER[(word ^ rest) % _PRIME]
