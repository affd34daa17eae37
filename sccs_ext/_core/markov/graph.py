"""A graph as the user brings it: converted to rows, and read once to validate and fingerprint it."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import uint64
from scipy import sparse

from sccs_ext._core.markov import dynamo
from sccs_ext._core.markov.neighbours import edge_sources
from sccs_ext._core.markov.sparse_rows import check_structure, square_rows
from sccs_ext._utils.threads import kernel, row_blocks, run_blocks

_ROW_SLACK = 1e-5
_COSINE_LIMIT = 1.001  # float32 cosines overshoot 1 a little
_REMEDY = "Compute the matrix again, and check the velocities for NaN."
_SCVELO_REMEDY = "Check the velocities for NaN, and run `sccs.pp.velocity_graph(adata)`."
_FAINT = 0.01  # of the heaviest edge


@dataclass(frozen=True, kw_only=True)
class _Allowed:
    """The values that a kind of matrix may hold, and what to tell a user whose matrix has others."""

    low: float
    high: float
    words: str
    remedy: str
    if_signed: str | None = None


_POSITIVE = _Allowed(
    low=0.0,
    high=_COSINE_LIMIT,
    words="cosines from 0 to 1",
    remedy=_SCVELO_REMEDY,
    if_signed=f"{_SCVELO_REMEDY} Or put signed cosines in `obsp` under a key of their own, and pass that as `vkey`.",
)
_NEGATIVE = _Allowed(low=-_COSINE_LIMIT, high=0.0, words="cosines from -1 to 0", remedy=_SCVELO_REMEDY)
_SIGNED = _Allowed(
    low=-_COSINE_LIMIT,
    high=_COSINE_LIMIT,
    words="cosines from -1 to 1",
    remedy="Check the velocities for NaN. If the matrix holds weights, name it with `transition`, not with `vkey`.",
)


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
class Graph:
    """Edges between cells, whose values are transition weights."""

    edges: Edges

    def weighting(self, *, scale: float, self_transitions: bool) -> Weighting:
        """Keep the weights and their diagonal."""
        return Weighting()

    def count_rescaled(self, row_sums: np.ndarray) -> int:
        """Count the rows that are not empty and did not sum to 1."""
        return int(np.count_nonzero((row_sums > 0) & (np.abs(row_sums - 1) > _ROW_SLACK)))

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

    @property
    def strong_fingerprint(self) -> int:
        """The same without the faintest edges, which `sc.tl.umap` of scanpy 1.11 sets to zero in the user's matrix."""
        matrix = self.edges.matrix
        strong = matrix.data >= _FAINT * self.edges.largest.max()
        return zlib.crc32(matrix.data[strong].astype("<f4"), zlib.crc32(matrix.indices[strong].astype("<i4")))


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
        """Count none, since cosines are not meant to sum to 1."""
        return 0


def self_cosines(largest: np.ndarray) -> np.ndarray:
    """How far each cell's largest cosine falls short of the 98th percentile of all of them."""
    return np.clip(np.percentile(largest, 98) - largest, 0, 1)


def weight_graph(
    matrix: Any, name: str = "`transition`", *, remedy: str = _REMEDY, if_signed: str | None = None
) -> Graph:
    """Read non-negative weights, whose rows need not sum to 1. `if_signed` is the remedy if they could be cosines."""
    allowed = _Allowed(
        low=0.0, high=np.finfo(float).max, words="finite and not negative", remedy=remedy, if_signed=if_signed
    )
    return Graph(edges=_read(matrix, name, allowed))


def cosine_graph(positive: Any, negative: Any | None, name: str) -> CosineGraph:
    """Read scVelo's pair of cosine matrices."""
    edges = _read(positive, name, _POSITIVE)
    if negative is None:
        return CosineGraph(edges=edges)
    against = _read(negative, f"The negative part of {name}", _NEGATIVE)
    if against.matrix.shape != edges.matrix.shape:
        raise ValueError(
            f"{name} has shape {edges.matrix.shape} but its negative part has {against.matrix.shape}. "
            "Run `sccs.pp.velocity_graph(adata)`."
        )
    return CosineGraph(edges=edges, negative=against)


def signed_cosine_graph(matrix: Any, name: str) -> CosineGraph:
    """Read one matrix of cosines of either sign, as scVelo's pair. The diagonal is no step, and is ignored."""
    rows = _read(matrix, name, _SIGNED).matrix
    moves = rows.indices != edge_sources(rows)
    if dynamo.is_scaled(rows):
        return cosine_graph(dynamo.positive_cosines(_entries(rows, moves)), None, name)
    positive = _entries(rows, moves & (rows.data > 0))
    negative = _entries(rows, moves & (rows.data < 0))
    return cosine_graph(positive, negative if negative.nnz else None, name)


def split_by_sign(signed: sparse.csr_matrix) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """Part the positive cosines from the negative ones, as scVelo stores them."""
    return _entries(signed, signed.data > 0), _entries(signed, signed.data < 0)


def _entries(rows: sparse.csr_matrix, keep: np.ndarray) -> sparse.csr_matrix:
    places = np.flatnonzero(keep)
    indptr = np.searchsorted(places, rows.indptr)
    return sparse.csr_matrix((rows.data[places], rows.indices[places], indptr), shape=rows.shape)


def _read(matrix: Any, name: str, allowed: _Allowed) -> Edges:
    rows = square_rows(matrix, name, check_columns=False)  # the scan checks them
    low = allowed.low
    high = allowed.high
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
        signed = allowed.if_signed and (np.abs(rows.data) <= _COSINE_LIMIT).all()
        raise ValueError(
            f"{name} holds {faults[:, 0].sum():,} invalid weights, such as {example:g} in row {row}. "
            f"They must be {allowed.words}. {allowed.if_signed if signed else allowed.remedy}"
        )
    if faults[:, 1].any():
        check_structure(rows, name)
        # Repeated entries must be added before they are weighed. The user's matrix stays as it is.
        rows = rows.copy()
        rows.sum_duplicates()
        return _read(rows, name, allowed)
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
        if last > first:  # the ends of a sorted row bound all its columns
            unsorted += (indices[first] < 0) | (indices[last - uint64(1)] >= len(largest))
        largest[i] = 0.0
        for e in range(first, last):
            if bits[e] == top:
                largest[i] = data[e]
                break
        digest[i] = total
        faults[i, 0] = invalid
        faults[i, 1] = unsorted
