"""The correlation, over genes, of each cell's velocity with its steps to other cells (Bergen et al. 2020).

Every step is formed as a difference. Expanding it into matrix products would cancel the digits of cells that are
nearly alike, and would compute several pairs for each one that is an edge.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from scipy import sparse

from sccs_ext._core.velocity.candidates import PATCH_CELLS, Candidates
from sccs_ext._utils.threads import equal_blocks, kernel, run_blocks

# For sums whose terms may be added in any order, which lets them use vector instructions.
_summing = numba.njit(nogil=True, fastmath={"contract", "reassoc"}, error_model="numpy", no_cpython_wrapper=True)

_LINE = 16  # float32 values in a cache line
_GROUP = 4  # steps that share one pass over the cell's own values
# Single precision is trusted unless centring cancels most of a step, its squares leave the range, or the sign is close.
_LEAST_VARIANCE = 0.2
_LEAST_SQUARES = 1e-25
_LEAST_COSINE = 1e-6


@dataclass(frozen=True, kw_only=True)
class States:
    """Expression of some `genes`, with cell ``i`` in row ``row[i]`` of `values`, and zeros up to whole cache lines."""

    values: np.ndarray
    row: np.ndarray
    genes: np.ndarray
    finite: bool


def gather_states(expression: Any, genes: np.ndarray, order: np.ndarray) -> States:
    """Copy these columns of an array or a CSR matrix, with the cells in this order."""
    width = -(-len(genes) // _LINE) * _LINE
    space = np.zeros(len(order) * width + _LINE, np.float32)
    values = space[-space.ctypes.data // 4 % _LINE :][: len(order) * width].reshape(-1, width)
    finite = np.empty(len(order), bool)

    def copy(start: int, stop: int) -> None:
        block = _read_rows(expression, order[start:stop], genes)
        values[start:stop, : len(genes)] = block
        finite[start:stop] = np.isfinite(block).all()

    run_blocks(copy, equal_blocks(len(order), PATCH_CELLS // 4))
    row = np.empty_like(order)
    row[order] = np.arange(len(order))
    return States(values=values, row=row, genes=genes, finite=bool(finite.all()))


def edge_cosines(states: States, velocity: Any, candidates: Candidates, *, sqrt_transform: bool) -> np.ndarray:
    """One cosine for each candidate edge. It is 0 where the step or the velocity is the same in all genes."""
    cosines = np.empty(len(candidates.indices), np.float32)
    edges = (candidates.indptr, candidates.indices)

    def fill(start: int, stop: int) -> None:
        cells = candidates.order[start:stop]
        velocities = _read_rows(velocity, cells, states.genes)
        heading = np.zeros(states.values.shape[1], np.float32)
        sums = np.empty((_GROUP, 3), np.float32)
        _cosines(cells, velocities, states.values, states.row, *edges, sqrt_transform, heading, sums, cosines)

    run_blocks(fill, equal_blocks(len(candidates.order), PATCH_CELLS), name="velocity graph")
    return cosines


def split_by_sign(candidates: Candidates, cosines: np.ndarray) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """The positive cosines and the negative ones, as scVelo stores them."""
    n_cells = len(candidates.order)
    blocks = equal_blocks(n_cells, 8 * PATCH_CELLS)
    parts = []
    for sign in np.float32([1, -1]):
        indptr = np.zeros(n_cells + 1, np.int64)
        run_blocks(_count_sign, blocks, candidates.indptr, cosines, sign, indptr)
        np.cumsum(indptr, out=indptr)
        indices = np.empty(indptr[-1], np.int32)
        data = np.empty(indptr[-1], np.float32)
        run_blocks(_keep_sign, blocks, candidates.indptr, candidates.indices, cosines, sign, indptr, indices, data)
        parts.append(sparse.csr_matrix((data, indices, indptr), shape=(n_cells, n_cells)))
    return parts[0], parts[1]


def _read_rows(matrix: Any, cells: np.ndarray, genes: np.ndarray) -> np.ndarray:
    block = matrix[cells]
    if sparse.issparse(block):
        block = block[:, genes].toarray()
    elif len(genes) < block.shape[1]:
        block = block.take(genes, axis=1)
    return np.ascontiguousarray(block, dtype=np.float32)


@kernel
def _cosines(
    cells: np.ndarray,
    velocities: np.ndarray,
    states: np.ndarray,
    row: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    sqrt_transform: bool,
    heading: np.ndarray,
    sums: np.ndarray,
    cosines: np.ndarray,
) -> None:
    n_genes = velocities.shape[1]
    for place in range(len(cells)):
        cell = cells[place]
        here = row[cell]
        moves = _set_heading(velocities[place], sqrt_transform, heading)
        last = indptr[cell + 1] - 1
        for first in range(indptr[cell], last + 1, _GROUP):
            # A short last group repeats its last edge.
            targets = (
                row[indices[first]],
                row[indices[min(first + 1, last)]],
                row[indices[min(first + 2, last)]],
                row[indices[min(first + 3, last)]],
            )
            _sum_steps(states, here, targets, heading, sqrt_transform, sums)
            for k in range(min(_GROUP, last + 1 - first)):
                squares = np.float64(sums[k, 1])
                variance = squares - np.float64(sums[k, 0]) ** 2 / n_genes
                cosine = sums[k, 2] / np.sqrt(variance)
                trusted = variance > _LEAST_VARIANCE * squares and squares > _LEAST_SQUARES
                if not moves:
                    cosine = 0.0
                elif not (trusted and abs(cosine) > _LEAST_COSINE):
                    cosine = _careful_cosine(states[here], states[targets[k]], heading, n_genes, sqrt_transform)
                cosines[first + k] = min(max(cosine, -1.0), 1.0)


@_summing
def _transformed(value: Any, sqrt_transform: bool) -> Any:
    return np.copysign(np.sqrt(abs(value)), value) if sqrt_transform else value


@_summing
def _set_heading(velocity: np.ndarray, sqrt_transform: bool, heading: np.ndarray) -> bool:
    """Centre the velocity and scale it to length 1. Tell whether anything was left of it."""
    total = 0.0
    for gene in range(len(velocity)):
        heading[gene] = _transformed(velocity[gene], sqrt_transform)
        total += heading[gene]
    mean = total / len(velocity)
    squares = 0.0
    for gene in range(len(velocity)):
        squares += (heading[gene] - mean) * (heading[gene] - mean)
    scale = 1 / np.sqrt(squares) if squares else 0.0
    for gene in range(len(velocity)):
        heading[gene] = (heading[gene] - mean) * scale
    return squares > 0


@_summing
def _add_step(sums: tuple, step: Any, heading: Any) -> tuple:
    return sums[0] + step, sums[1] + step * step, sums[2] + step * heading


@_summing
def _sum_steps(
    states: np.ndarray, here: int, targets: tuple, heading: np.ndarray, sqrt_transform: bool, sums: np.ndarray
) -> None:
    """For the steps to four targets: their sums over genes, their sums of squares and their products with `heading`."""
    zero = np.float32(0)
    a = b = c = d = (zero, zero, zero)
    for gene in range(len(heading)):
        origin = states[here, gene]
        a = _add_step(a, _transformed(states[targets[0], gene] - origin, sqrt_transform), heading[gene])
        b = _add_step(b, _transformed(states[targets[1], gene] - origin, sqrt_transform), heading[gene])
        c = _add_step(c, _transformed(states[targets[2], gene] - origin, sqrt_transform), heading[gene])
        d = _add_step(d, _transformed(states[targets[3], gene] - origin, sqrt_transform), heading[gene])
    for k, totals in enumerate((a, b, c, d)):
        sums[k, 0], sums[k, 1], sums[k, 2] = totals


@_summing
def _careful_cosine(
    origin: np.ndarray, target: np.ndarray, heading: np.ndarray, n_genes: int, sqrt_transform: bool
) -> float:
    """The same cosine in double precision, with the step centred first."""
    total = 0.0
    for gene in range(n_genes):
        total += _transformed(target[gene] - origin[gene], sqrt_transform)
    mean = total / n_genes
    squares = 0.0
    product = 0.0
    for gene in range(n_genes):
        step = _transformed(target[gene] - origin[gene], sqrt_transform) - mean
        squares += step * step
        product += step * heading[gene]
    return product / np.sqrt(squares) if squares > 0 else 0.0


@kernel
def _count_sign(start: int, stop: int, indptr: np.ndarray, cosines: np.ndarray, sign: float, out: np.ndarray) -> None:
    for cell in range(start, stop):
        count = 0
        for edge in range(numba.uint64(indptr[cell]), numba.uint64(indptr[cell + 1])):
            count += sign * cosines[edge] > 0
        out[cell + 1] = count


@kernel
def _keep_sign(
    start: int,
    stop: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    cosines: np.ndarray,
    sign: float,
    kept_indptr: np.ndarray,
    kept_indices: np.ndarray,
    kept: np.ndarray,
) -> None:
    edge = indptr[start]
    place = kept_indptr[start]
    while place < kept_indptr[stop]:
        # No branch: an edge of the other sign is overwritten by the next.
        kept_indices[place] = indices[edge]
        kept[place] = cosines[edge]
        place += sign * cosines[edge] > 0
        edge += 1
