"""Partial Spearman correlation of many sparse genes with a few scores.

All zeros of a gene share one rank. Subtracting it changes no correlation, as the design has an intercept, and leaves
the ranks as sparse as the gene. The residuals are then never formed: their sums follow from dot products.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse, stats
from scipy.special import gammaln

from sccs_ext._utils.threads import kernel, row_blocks, run_blocks


@dataclass(frozen=True, kw_only=True)
class Model:
    """An orthonormal basis of the design, followed by each ranked score's residual at unit length (NaN if none)."""

    columns: np.ndarray
    rank: int

    @property
    def df(self) -> int:
        """Degrees of freedom of the t test."""
        return len(self.columns) - self.rank - 1


def build_model(scores: np.ndarray, numeric: np.ndarray, indicators: np.ndarray) -> Model:
    """Rank the scores and the `numeric` covariates, and regress the former on the latter and the `indicators`."""
    design = np.column_stack([np.ones(len(scores)), stats.rankdata(numeric, axis=0) / len(scores), indicators])
    basis = linalg.orth(design)
    ranks = stats.rankdata(scores, axis=0)
    residual = ranks - basis @ (basis.T @ ranks)
    length = np.linalg.norm(residual, axis=0)
    # Ranks would turn the round-off in a constant score into a signal.
    varies = (length > 1e-9 * np.linalg.norm(ranks, axis=0)) & (np.ptp(scores, axis=0) > 1e-9)
    residual /= np.where(varies, length, np.nan)
    return Model(columns=np.ascontiguousarray(np.hstack([basis, residual])), rank=basis.shape[1])


def partial_spearman(genes: sparse.csc_matrix, model: Model) -> np.ndarray:
    """Correlations, genes by scores; NaN where the design explains all of a gene. `genes` stores no zeros."""
    products = np.zeros((genes.shape[1], model.columns.shape[1]))
    squares = np.zeros(genes.shape[1])

    def fill(start: int, stop: int) -> None:
        for gene in range(start, stop):
            entries = slice(genes.indptr[gene], genes.indptr[gene + 1])
            values = genes.data[entries]
            squares[gene] = _project(values, genes.indices[entries], values.argsort(), model.columns, products[gene])

    run_blocks(fill, row_blocks(genes.indptr))
    left = squares - (products[:, : model.rank] ** 2).sum(axis=1)
    return np.clip(products[:, model.rank :] / np.sqrt(np.where(left > 1e-11 * squares, left, np.nan))[:, None], -1, 1)


def infer(effect: np.ndarray, model: Model, confidence: float) -> dict[str, np.ndarray]:
    """P-values by the t test, and intervals by Fisher's z with the variance of Bonett and Wright (2000)."""
    near = np.clip(effect, -1 + 1e-15, 1 - 1e-15)
    pvalue = 2 * stats.t.sf(np.abs(near) * np.sqrt(model.df / (1 - near**2)), model.df)
    # Among few replicates a perfect match of ranks is no miracle, whatever the t test says.
    floor = min(2 * np.exp(-gammaln(model.df + 3)), 1)
    spread = np.sqrt((1 + near**2 / 2) / (model.df - 1)) if model.df > 1 else np.nan
    margin = np.where(np.abs(effect) < 1 - 1e-9, stats.norm.isf((1 - confidence) / 2) * spread, np.nan)
    centre = np.arctanh(near)
    return {
        "ci_low": np.tanh(centre - margin),
        "ci_high": np.tanh(centre + margin),
        "pvalue": np.maximum(pvalue, floor),
    }


@kernel
def _project(values: np.ndarray, cells: np.ndarray, order: np.ndarray, columns: np.ndarray, out: np.ndarray) -> float:
    """Add the product of one gene's shifted ranks with each column to `out`, and return their sum of squares."""
    zeros = len(columns) - len(values)
    negative = 0
    for value in values:
        negative += value < 0
    squares = 0.0
    first = 0
    while first < len(order):
        last = first + 1
        while last < len(order) and values[order[last]] == values[order[first]]:
            last += 1
        rank = (first + last + 1) / 2 + (zeros if first >= negative else 0) - (negative + (zeros + 1) / 2)
        squares += (last - first) * rank * rank
        for position in range(first, last):
            cell = cells[order[position]]
            for k in range(len(out)):
                out[k] += rank * columns[cell, k]
        first = last
    return squares
