"""Expression values, wherever they are kept, read a few rows or one gene at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from sccs_ext._data.findings import Findings, suggestion
from sccs_ext._exceptions import Missing, Refusal

if TYPE_CHECKING:
    from anndata import AnnData

_BLOCK_VALUES = 10_000_000


@dataclass(frozen=True, kw_only=True)
class Expression:
    """A cells-by-genes matrix, which may be on disk, with its gene names and where it came from."""

    matrix: Any
    genes: pd.Index
    source: str

    def blocks(self, cells: np.ndarray, only: np.ndarray | None = None) -> Iterator[sparse.csc_matrix]:
        """The values in these cells and perhaps `only` some genes (masks), in blocks of genes, with no zeros stored."""
        matrix = self.matrix
        rows = np.flatnonzero(cells)
        size = matrix.nnz if sparse.issparse(matrix) else 2 * matrix.shape[1] * len(rows)
        step = max(int(matrix.shape[1] * _BLOCK_VALUES / max(size, 1)), 1)
        for start in range(0, matrix.shape[1], step):
            genes = slice(start, start + step)
            if isinstance(matrix, np.ndarray):
                part = matrix[rows, genes]
            elif getattr(matrix, "format", None) == "csr" and not sparse.issparse(matrix):
                # On disk, only whole rows can be read.
                pieces = np.array_split(rows, size // _BLOCK_VALUES + 1)
                part = sparse.vstack([matrix[piece][:, genes] for piece in pieces if len(piece)])
            else:
                part = matrix[:, genes][rows]
            if only is not None:
                part = part[:, only[genes]]
            if part.dtype not in (np.float32, np.float64):
                part = part.astype(np.float64)
            block = sparse.csc_matrix(part)
            block.sum_duplicates()
            block.eliminate_zeros()
            if not np.isfinite(block.data).all():
                raise Refusal(
                    "expression_invalid",
                    f"{self.source} holds NaN or infinite values. Remove those genes, or name a `layer`.",
                )
            yield block

    def warn_if_counts(self, findings: Findings) -> None:
        """Raw counts mostly measure library size."""
        first = dense(self.matrix[:50])
        if first.size and first.max() > 20 and (first % 1 == 0).all():
            findings.add(
                "expression_counts",
                "warning",
                f"{self.source} looks like raw counts, which mostly measure library size. Run `sc.pp.normalize_total` "
                "and `sc.pp.log1p`, or choose normalised values with `layer` or `use_raw`.",
            )

    def gene(self, name: str) -> np.ndarray:
        """One gene's value in every cell."""
        places = np.flatnonzero(self.genes == name)
        if not len(places):
            raise Missing("gene_unknown", f"There is no gene {name!r} in {self.source}. {suggestion(name, self.genes)}")
        if len(places) > 1:
            raise Refusal("gene_unknown", f"Several genes are called {name!r}. Run `adata.var_names_make_unique()`.")
        return dense(self.matrix[:, places[0] : places[0] + 1]).ravel().astype(float)


def dense(matrix: Any) -> np.ndarray:
    """A small matrix as an array."""
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def read_expression(adata: AnnData, layer: str | None, use_raw: bool | None) -> Expression:
    """Choose as scanpy does: the layer if one is named, else `raw` if there is one, else `X`."""
    if use_raw and (layer is not None or adata.raw is None):
        raise Refusal("expression_missing", "`use_raw=True` needs `adata.raw`, and no `layer`. Leave one out.")
    if layer is not None:
        if layer not in adata.layers:
            known = [name for name in adata.layers if name is not None]
            raise Missing("expression_missing", f"There is no layer {layer!r}. {suggestion(layer, known)}")
        return Expression(matrix=adata.layers[layer], genes=adata.var_names, source=f"layers[{layer!r}]")
    if _reads_raw(adata, layer, use_raw):
        return Expression(matrix=adata.raw.X, genes=adata.raw.var_names, source="raw")
    if not adata.n_vars or adata.X is None:
        raise Missing("expression_missing", "This AnnData has no expression in `X`. Name a `layer`, or load it whole.")
    return Expression(matrix=adata.X, genes=adata.var_names, source="X")


def gene_names(adata: AnnData, layer: str | None, use_raw: bool | None) -> pd.Index:
    """The genes that `read_expression` would offer."""
    return adata.raw.var_names if _reads_raw(adata, layer, use_raw) else adata.var_names


def _reads_raw(adata: AnnData, layer: str | None, use_raw: bool | None) -> bool:
    return adata.raw is not None and layer is None and use_raw is not False


def read_embedding(adata: AnnData, name: str, role: str, cells: np.ndarray | slice = slice(None)) -> np.ndarray:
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
