"""A graph as the user brings it: converted to rows, and read once to validate and fingerprint it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import uint64
from scipy import sparse

from sccs_ext._utils.threads import kernel, row_blocks, run_blocks

_COSINE_LIMIT = 1.001  # float32 cosines overshoot 1 a little


@dataclass(frozen=True)
class Edges:
    """A valid matrix in canonical CSR form, with each row's largest value and a hash of its non-zero entries."""

    matrix: sparse.csr_matrix
    largest: np.ndarray
    digest: int


@dataclass(frozen=True)
class Graph:
    """scVelo's cosines, with or without the negative ones, or else plain weights."""

    edges: Edges
    negative: Edges | None = None
    cosines: bool = False

    @property
    def n_states(self) -> int:
        """Number of rows."""
        return self.edges.matrix.shape[0]

    @property
    def matrices(self) -> list[sparse.csr_matrix]:
        """The one or two matrices that hold the edges."""
        return [part.matrix for part in (self.edges, self.negative) if part is not None]

    @property
    def n_edges(self) -> int:
        """Number of stored entries."""
        return sum(matrix.nnz for matrix in self.matrices)

    @property
    def fingerprint(self) -> str:
        """The same for equal graphs, whatever their sparse format or index type."""
        return "-".join(f"{part.digest:016x}" for part in (self.edges, self.negative) if part is not None)


def weight_graph(matrix: Any, name: str = "`transition`") -> Graph:
    """Read non-negative weights, whose rows need not sum to 1."""
    return Graph(_read(matrix, name, 0.0, np.finfo(float).max, "finite and not negative"))


def cosine_graph(positive: Any, negative: Any | None, name: str) -> Graph:
    """Read scVelo's pair of cosine matrices."""
    edges = _read(positive, name, 0.0, _COSINE_LIMIT, "cosines from 0 to 1")
    if negative is None:
        return Graph(edges, cosines=True)
    against = _read(negative, f"The negative part of {name}", -_COSINE_LIMIT, 0.0, "cosines from -1 to 0")
    if against.matrix.shape != edges.matrix.shape:
        raise ValueError(
            f"{name} has shape {edges.matrix.shape} but its negative part has {against.matrix.shape}. "
            "Compute the graph again."
        )
    return Graph(edges, against, cosines=True)


def _read(matrix: Any, name: str, low: float, high: float, expected: str) -> Edges:
    if not sparse.issparse(matrix):
        matrix = np.asarray(matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0] or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be a square matrix of numbers, one row and one column for each cell, "
            f"but it has shape {matrix.shape} and type {matrix.dtype}."
        )
    if matrix.dtype not in (np.float32, np.float64):
        matrix = matrix.astype(np.float64)
    rows = sparse.csr_matrix(matrix)
    n = rows.shape[0]
    largest, digest, faults = np.empty(n), np.empty(n, np.uint64), np.empty((n, 2), np.int64)
    bits = rows.data.view(f"u{rows.dtype.itemsize}")
    arrays = (rows.indptr, rows.indices, rows.data, bits)
    run_blocks(_scan, row_blocks(rows.indptr), *arrays, low, high, largest, digest, faults)
    if faults[:, 0].any():
        row = int(faults[:, 0].argmax())
        values = rows.data[rows.indptr[row] : rows.indptr[row + 1]].astype(float)
        example = values[~((values >= low) & (values <= high))][0]
        raise ValueError(
            f"{name} holds {faults[:, 0].sum():,} invalid weights, such as {example:g} in row {row}. "
            f"They must be {expected}. Compute the graph again, and check the velocities for NaN."
        )
    if faults[:, 1].any():
        # Repeated entries must be added before they are weighed. The user's matrix stays as it is.
        rows = rows.copy()
        rows.sum_duplicates()
        return _read(rows, name, low, high, expected)
    return Edges(rows, largest, int(digest.sum()))


@kernel
def _scan(
    start: int,
    stop: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    bits: np.ndarray,
    low: float,
    high: float,
    largest: np.ndarray,
    digest: np.ndarray,
    faults: np.ndarray,
) -> None:
    for i in range(start, stop):
        first, last = uint64(indptr[i]), uint64(indptr[i + 1])
        invalid, unsorted, top, total = 0, 0, uint64(0), uint64(0)
        salt = uint64(i) << uint64(32)
        for e in range(first, last):
            invalid += not ((data[e] >= low) & (data[e] <= high))
            # Positive floats sort as their bits do, and an integer maximum vectorises.
            top = max(top, uint64(bits[e]) if data[e] > 0 else uint64(0))
            mixed = (salt + uint64(indices[e])) * uint64(0x9E3779B97F4A7C15) ^ uint64(bits[e])
            total += (mixed ^ (mixed >> uint64(29))) * uint64(0xBF58476D1CE4E5B9) if data[e] != 0 else uint64(0)
        for e in range(first + uint64(1), last):
            unsorted += indices[e] <= indices[e - uint64(1)]
        largest[i] = 0.0
        for e in range(first, last):
            if bits[e] == top:
                largest[i] = data[e]
                break
        digest[i], faults[i, 0], faults[i, 1] = total, invalid, unsorted
