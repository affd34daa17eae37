"""A graph as the user brings it: converted to rows, and read once to validate and fingerprint it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import uint64
from scipy import sparse

from sccs_ext._utils.threads import kernel, row_blocks, run_blocks

_ROW_SLACK = 1e-5
_COSINE_LIMIT = 1.001  # float32 cosines overshoot 1 a little


@dataclass(frozen=True, kw_only=True)
class Edges:
    """A valid matrix in canonical CSR form, with each row's largest value and a hash of its non-zero entries."""

    matrix: sparse.csr_matrix
    largest: np.ndarray
    digest: int


@dataclass(frozen=True, kw_only=True)
class Weighting:
    """How stored values become weights: ``transform(factor * value)``, with `absent` standing in for no edge.

    If `stay` is given, it holds each state's raw weight of staying put, and the stored diagonal is ignored.
    """

    factor: float = 1.0
    absent: float = 0.0
    transform: np.ufunc | None = None
    stay: np.ndarray | None = None


@dataclass(frozen=True, kw_only=True)
class Graph(ABC):
    """Edges between cells, and the rule that turns them into transition weights."""

    edges: Edges

    @abstractmethod
    def weighting(self, *, scale: float, self_transitions: bool) -> Weighting:
        """The rule for this kind of graph."""

    @abstractmethod
    def count_rescaled(self, row_sums: np.ndarray) -> int:
        """How many rows should have summed to 1, and did not."""

    @property
    def parts(self) -> list[Edges]:
        """The one or two sets of edges."""
        return [self.edges]

    @property
    def n_states(self) -> int:
        """Number of rows."""
        return self.edges.matrix.shape[0]

    @property
    def matrices(self) -> list[sparse.csr_matrix]:
        """The one or two matrices that hold the edges."""
        return [part.matrix for part in self.parts]

    @property
    def n_edges(self) -> int:
        """Number of stored entries."""
        return sum(matrix.nnz for matrix in self.matrices)

    @property
    def fingerprint(self) -> str:
        """The same for equal graphs, whatever their sparse format or index type."""
        return "-".join(f"{part.digest:016x}" for part in self.parts)


@dataclass(frozen=True, kw_only=True)
class WeightGraph(Graph):
    """Transition weights, used as they are."""

    def weighting(self, *, scale: float, self_transitions: bool) -> Weighting:
        """Keep the weights and their diagonal."""
        return Weighting()

    def count_rescaled(self, row_sums: np.ndarray) -> int:
        """How many rows that are not empty did not sum to 1."""
        return int(np.count_nonzero((row_sums > 0) & (np.abs(row_sums - 1) > _ROW_SLACK)))


@dataclass(frozen=True, kw_only=True)
class CosineGraph(Graph):
    """Cosines between each cell's velocity and its steps to other cells: the positive ones, and perhaps the rest."""

    negative: Edges | None = None

    @property
    def parts(self) -> list[Edges]:
        """The positive cosines, and the negative ones if they were stored."""
        return [self.edges] if self.negative is None else [self.edges, self.negative]

    def weighting(self, *, scale: float, self_transitions: bool) -> Weighting:
        """Weigh as scVelo does. A cosine of zero is no edge, so it must weigh nothing under either formula."""
        transform = np.expm1 if self.negative is None else np.exp
        absent = 0.0 if self.negative is None else -np.inf
        stay = None
        if self_transitions:
            cosine = self_cosines(self.edges.largest)
            stay = transform(np.where(cosine > 0, scale * cosine, absent))
        return Weighting(factor=scale, absent=absent, transform=transform, stay=stay)

    def count_rescaled(self, row_sums: np.ndarray) -> int:
        """None: cosines are not meant to sum to 1."""
        return 0


def self_cosines(largest: np.ndarray) -> np.ndarray:
    """How far each cell's largest cosine falls short of the 98th percentile of all of them."""
    return np.clip(np.percentile(largest, 98) - largest, 0, 1)


def weight_graph(matrix: Any, name: str = "`transition`") -> WeightGraph:
    """Read non-negative weights, whose rows need not sum to 1."""
    return WeightGraph(edges=_read(matrix, name, 0.0, np.finfo(float).max, "finite and not negative"))


def cosine_graph(positive: Any, negative: Any | None, name: str) -> CosineGraph:
    """Read scVelo's pair of cosine matrices."""
    edges = _read(positive, name, 0.0, _COSINE_LIMIT, "cosines from 0 to 1")
    if negative is None:
        return CosineGraph(edges=edges)
    against = _read(negative, f"The negative part of {name}", -_COSINE_LIMIT, 0.0, "cosines from -1 to 0")
    if against.matrix.shape != edges.matrix.shape:
        raise ValueError(
            f"{name} has shape {edges.matrix.shape} but its negative part has {against.matrix.shape}. "
            "Compute the graph again."
        )
    return CosineGraph(edges=edges, negative=against)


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
    largest = np.empty(n)
    digest = np.empty(n, np.uint64)
    faults = np.empty((n, 2), np.int64)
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
    return Edges(matrix=rows, largest=largest, digest=int(digest.sum()))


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
        first = uint64(indptr[i])
        last = uint64(indptr[i + 1])
        invalid = 0
        unsorted = 0
        top = uint64(0)
        total = uint64(0)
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
        digest[i] = total
        faults[i, 0] = invalid
        faults[i, 1] = unsorted
