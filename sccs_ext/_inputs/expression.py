"""Expression values, wherever they are kept, read a block of genes at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from sccs_ext._core.markov.sparse_rows import check_structure
from sccs_ext._exceptions import Missing, Refusal
from sccs_ext._inputs.columns import unlabelled
from sccs_ext._utils.findings import Findings, suggestion

PCA_KEYS = ("X_pca", "pca", "X_PCA", "PCA")  # as scanpy, Seurat and SingleCellExperiment name it
_BLOCK_VALUES = 10_000_000
# A matrix that is stored by rows is read whole to get any gene, so each pass keeps many blocks.
_BLOCKS_IN_A_PASS = 6
_SAMPLE_ROWS = 200
# Even counts per million stay below this on a log2 scale.
_LARGEST_LOG = 20
_COUNTS_IN_A_CELL = 10_000
_ROUNDING = 0.005
_FEWEST_MULTIPLES = 20


@dataclass(frozen=True, kw_only=True)
class Expression:
    """A cells-by-genes matrix, which may be on disk or in Dask, with its gene names and where it came from.

    With a `cell_factor`, each cell's values are multiplied by it and logged as they are read.
    """

    matrix: Any
    genes: pd.Index
    source: str
    cell_factor: np.ndarray | None = None

    def blocks(self, cells: np.ndarray, only: np.ndarray | None = None) -> Iterator[sparse.csc_matrix]:
        """The values in these cells and perhaps `only` some genes (masks), in blocks of genes, with no zeros stored."""
        for block in self._blocks(cells, np.arange(len(self.genes)) if only is None else np.flatnonzero(only)):
            if not np.isfinite(block.data).all():
                raise Refusal(
                    "expression_invalid",
                    f"{self.source} holds NaN or infinite values. Remove those genes, or name a `layer`.",
                )
            yield block

    def gene(self, name: str) -> np.ndarray:
        """One gene's value in every cell."""
        (block,) = self._blocks(np.ones(self.matrix.shape[0], bool), np.array([self.place(name)]))
        return block.toarray().ravel().astype(float)

    def place(self, name: str) -> int:
        """The column of the one gene of that name."""
        places = np.flatnonzero(self.genes == name)
        if not len(places):
            raise Missing(
                "feature_unknown", f"There is no gene {name!r} in {self.source}. {suggestion(name, self.genes)}"
            )
        if len(places) > 1:
            raise Refusal("feature_unknown", f"Several genes are called {name!r}. Run `adata.var_names_make_unique()`.")
        return int(places[0])

    @property
    def holds_counts(self) -> bool:
        """Whether the values are whole numbers, and none is negative."""
        values = self._sample.data
        return not ((values % 1 != 0) | (values < 0)).any()

    @property
    def is_unlogged(self) -> bool:
        """Whether the values are too large for logarithms, or add up to the same total in every cell."""
        values = self._sample.data
        if self.cell_factor is not None or not len(values) or values.min() < 0:
            return False
        return bool(values.max() > _LARGEST_LOG) or _have_one_total(self._sample)

    def is_log1p(self, base: float) -> bool:
        """Whether undoing `log1p` in this base gives normalised counts: one total in all cells, or whole multiples."""
        counts = _tidy(self._sample).tocsr().astype(float)
        if not counts.nnz or counts.data.min() < 0:
            return False
        counts.data = np.expm1(counts.data * np.log(base))
        # A cell's smallest value stands for one count, whatever its size factor.
        cells = np.split(counts.data, counts.indptr[1:-1])
        multiples = np.concatenate([cell / cell.min(initial=np.inf) for cell in cells])
        whole = np.abs(multiples - multiples.round())[multiples > 1.5] < _ROUNDING
        return _have_one_total(counts) or 2 * whole.sum() > max(len(whole), _FEWEST_MULTIPLES)

    def normalised_if_counts(self, findings: Findings) -> Self:
        """Raw counts mostly measure library size, so they are normalised as they are read."""
        if not self.holds_counts or self._sample.data.max(initial=0) <= _LARGEST_LOG:
            return self
        findings.add(
            "expression_counts",
            "warning",
            f"{self.source} holds raw counts, so they were read as log1p of counts per {_COUNTS_IN_A_CELL:,}. To use "
            "your own normalisation, choose it with `layer` or `use_raw`.",
        )
        return self.normalised()

    def normalised(self) -> Self:
        """These counts as `sc.pp.normalize_total` with a fixed total and `sc.pp.log1p` would leave them."""
        totals = np.zeros(self.matrix.shape[0])
        for block in self.blocks(np.ones(len(totals), bool)):
            totals += np.bincount(block.indices, block.data, len(totals))
        return replace(self, cell_factor=_COUNTS_IN_A_CELL / np.maximum(totals, 1))

    def _blocks(self, cells: np.ndarray, genes: np.ndarray) -> Iterator[sparse.csc_matrix]:
        for block in self._stored_blocks(cells, genes):
            if self.cell_factor is not None:
                block.data = np.log1p(block.data * self.cell_factor[cells][block.indices])
            yield block

    def _stored_blocks(self, cells: np.ndarray, genes: np.ndarray) -> Iterator[sparse.csc_matrix]:
        matrix = self._checked
        if isinstance(matrix, np.ndarray):
            for part in _split(genes, 2 * cells.sum() * len(genes) / _BLOCK_VALUES):
                yield _tidy(matrix[np.ix_(cells, part)])
        elif _stored_by_columns(matrix):
            n_blocks = self._density * np.prod(matrix.shape, dtype=float) / _BLOCK_VALUES
            for span in _split(np.arange(matrix.shape[1]), n_blocks):
                if len(part := genes[(genes >= span[0]) & (genes <= span[-1])]):
                    yield _tidy(self._load(matrix[:, int(part[0]) : int(part[-1]) + 1])[:, part - part[0]][cells])
        else:
            yield from self._blocks_from_rows(cells, genes)

    def _blocks_from_rows(self, cells: np.ndarray, genes: np.ndarray) -> Iterator[sparse.csc_matrix]:
        n_blocks = self._density * cells.sum() * len(genes) / _BLOCK_VALUES
        for in_pass in _split(genes, n_blocks / _BLOCKS_IN_A_PASS):
            pieces = [piece[:, in_pass] for piece in self._rows(cells)]
            for part in _split(np.arange(len(in_pass)), n_blocks * len(in_pass) / len(genes)):
                yield _tidy(sparse.vstack([piece[:, part[0] : part[-1] + 1] for piece in pieces], format="csr"))
            del pieces

    def _rows(self, cells: np.ndarray) -> Iterator[sparse.csr_matrix]:
        """These cells' rows, in pieces. Whole runs of rows are read, which a disk does far faster than single ones."""
        matrix = self._checked
        stored_share = self._density if _is_sparse(matrix) else 1
        for run in _split(np.arange(len(cells)), stored_share * np.prod(matrix.shape, dtype=float) / _BLOCK_VALUES):
            rows = slice(int(run[0]), int(run[-1]) + 1)
            if cells[rows].any():
                yield self._load(matrix[rows]).tocsr()[cells[rows]]

    def _load(self, part: Any) -> Any:
        """A slice of the matrix, as a sparse matrix in memory that is safe to index."""
        part = part.compute() if hasattr(part, "compute") else part
        if sparse.issparse(part):
            return _undamaged(part, self.source)
        return sparse.csr_matrix(_floats(np.asarray(part)))

    @cached_property
    def _checked(self) -> Any:
        """The matrix, once it is known that compiled code may index it. One on disk is checked as it is read."""
        if sparse.issparse(self.matrix):
            return _undamaged(self.matrix, self.source)
        if hasattr(self.matrix, "map_blocks") and _is_sparse(self.matrix):
            return self.matrix.map_blocks(_undamaged, self.source, meta=self.matrix._meta)
        return self.matrix

    @cached_property
    def _sample(self) -> sparse.csr_matrix:
        """A few runs of rows from all over the matrix; or its first genes, if it can only be read by columns."""
        matrix = self._checked
        if _stored_by_columns(matrix) and not sparse.issparse(matrix):
            return self._load(matrix[:, :_SAMPLE_ROWS]).tocsr()
        run = _SAMPLE_ROWS // 4
        starts = range(0, matrix.shape[0], max(run, math.ceil(matrix.shape[0] / 4)))
        return sparse.vstack([self._load(matrix[start : start + run]) for start in starts], format="csr")

    @property
    def _density(self) -> float:
        known = self._checked if sparse.issparse(self.matrix) else self._sample
        # A floor, in case the sample is emptier than the rest.
        return max(known.nnz / max(np.prod(known.shape, dtype=float), 1), 0.01)


def _have_one_total(cells: sparse.csr_matrix) -> bool:
    totals = np.asarray(cells.sum(axis=1)).ravel()
    totals = totals[totals > 0]
    return bool(len(totals) > 5 and np.ptp(totals) < 1e-4 * totals.mean())


def _split(items: np.ndarray, count: float) -> list[np.ndarray]:
    """At least `count` runs of about equal length, none of them empty."""
    return np.array_split(items, min(int(count) + 1, len(items))) if len(items) else []


def _is_sparse(matrix: Any) -> bool:
    return hasattr(getattr(matrix, "_meta", matrix), "format")


def _stored_by_columns(matrix: Any) -> bool:
    if hasattr(matrix, "numblocks"):
        return matrix.numblocks[0] == 1 < matrix.numblocks[1]
    return getattr(matrix, "format", None) == "csc"


def _undamaged(matrix: Any, source: str) -> Any:
    try:
        check_structure(matrix, source)
    except Refusal as refusal:
        raise Refusal("expression_invalid", str(refusal)) from None
    return matrix


def _floats(part: Any) -> Any:
    return part if part.dtype in (np.float32, np.float64) else part.astype(np.float64)


def _tidy(part: Any) -> sparse.csc_matrix:
    block = sparse.csc_matrix(_floats(part))
    block.sum_duplicates()
    block.eliminate_zeros()
    return block


def dense(matrix: Any) -> np.ndarray:
    """A small matrix as an array."""
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def read_expression(
    adata: AnnData, layer: str | None, use_raw: bool | None, gene_symbols: str | None = None
) -> Expression:
    """Choose as scanpy does: the layer if one is named, else `raw` if there is one, else `X`."""
    expression = _choose(adata, layer, use_raw)
    if gene_symbols is None:
        return expression
    var = adata.raw.var if _reads_raw(adata, layer, use_raw) else adata.var
    return replace(expression, genes=_symbols(var, gene_symbols))


def _symbols(var: pd.DataFrame, name: str) -> pd.Index:
    """The names in a column of `var`. A gene without one keeps its identifier."""
    if name not in var:
        raise Missing(
            "column_missing", f"`gene_symbols`: there is no column {name!r} in `var`. {suggestion(name, var)}"
        )
    return pd.Index(np.where(unlabelled(var[name]), var.index, var[name].astype(str)), dtype=object)


def _choose(adata: AnnData, layer: str | None, use_raw: bool | None) -> Expression:
    if use_raw and (layer is not None or adata.raw is None):
        raise Refusal("expression_invalid", "`use_raw=True` needs `adata.raw`, and no `layer`. Leave one out.")
    if layer is not None:
        if layer not in adata.layers:
            known = [name for name in adata.layers if name is not None]
            raise Missing("expression_invalid", f"There is no layer {layer!r}. {suggestion(layer, known)}")
        return Expression(matrix=adata.layers[layer], genes=adata.var_names, source=f"layers[{layer!r}]")
    if _reads_raw(adata, layer, use_raw):
        return Expression(matrix=adata.raw.X, genes=adata.raw.var_names, source="raw")
    if not adata.n_vars or adata.X is None:
        raise Missing("expression_invalid", "This AnnData has no expression in `X`. Name a `layer`, or load it whole.")
    return Expression(matrix=adata.X, genes=adata.var_names, source="X")


def gene_names(adata: AnnData, layer: str | None, use_raw: bool | None) -> pd.Index:
    """The genes that `read_expression` would offer."""
    return adata.raw.var_names if _reads_raw(adata, layer, use_raw) else adata.var_names


def _reads_raw(adata: AnnData, layer: str | None, use_raw: bool | None) -> bool:
    return adata.raw is not None and layer is None and use_raw is not False


def read_representation(adata: AnnData, name: str, role: str, cells: np.ndarray | slice = slice(None)) -> np.ndarray:
    """An `obsm` entry, which must be finite in these cells."""
    if not isinstance(name, str) or name not in adata.obsm:
        advice = "Run `sc.pp.pca`." if name == "X_pca" else suggestion(name, adata.obsm)
        raise Missing("embedding_invalid", f"`{role}` must name an entry of `obsm`, and there is no {name!r}. {advice}")
    values = np.asarray(dense(adata.obsm[name])[cells], dtype=float)
    if values.ndim != 2 or not values.shape[1] or not np.isfinite(values).all():
        raise Refusal(
            "embedding_invalid", f"obsm[{name!r}] must be a matrix without NaN or infinity. Compute it again."
        )
    return values
