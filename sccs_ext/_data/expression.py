"""Expression values, wherever they are kept, read a few rows or one gene at a time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from .findings import Missing, Refusal, suggestion

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class Expression:
    """A cells-by-genes matrix, which may be on disk, with its gene names and where it came from."""

    matrix: Any
    genes: pd.Index
    source: str

    def block(self, rows: np.ndarray, columns: slice = slice(None)) -> Any:
        """These rows, which must be in increasing order, as a dense or sparse matrix in memory."""
        if not sparse.issparse(self.matrix) and getattr(self.matrix, "format", None) == "csr":
            return self.matrix[rows][:, columns]  # on disk, only rows can be read cheaply
        if sparse.issparse(self.matrix) and self.matrix.format == "csr":
            return self.matrix[rows] if columns == slice(None) else self.matrix[:, columns][rows]
        if isinstance(self.matrix, np.ndarray):
            return np.asarray(self.matrix[rows, columns])
        part = self.matrix[:, columns][rows]
        return part if sparse.issparse(part) else np.asarray(part)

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
        return Expression(adata.layers[layer], adata.var_names, f"layers[{layer!r}]")
    if adata.raw is not None and use_raw is not False:
        return Expression(adata.raw.X, adata.raw.var_names, "raw")
    if not adata.n_vars or adata.X is None:
        raise Missing("expression_missing", "This AnnData has no expression in `X`. Name a `layer`, or load it whole.")
    return Expression(adata.X, adata.var_names, "X")


def gene_names(adata: AnnData, layer: str | None, use_raw: bool | None) -> pd.Index:
    """The genes that `read_expression` would offer."""
    return adata.raw.var_names if adata.raw is not None and layer is None and use_raw is not False else adata.var_names
