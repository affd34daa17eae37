"""Those of scanpy's usual steps that a file lacks. Each gives its sentence for the methods."""

import re

import numpy as np
import scanpy as sc
from anndata import AnnData

from sccs_ext._display.embedding import usual_basis
from sccs_ext._inputs.expression import PCA_KEYS, read_expression
from sccs_ext._inputs.graphs.graph import has_velocity_graph
from sccs_ext._inputs.graphs.neighbours import find_neighbours, is_thinned, other_graphs

_LAYER = "sccs_expression"
_USUAL_LAYERS = ("logcounts", "data", "counts", "spliced")
_N_GENES = 2000
_N_COMPONENTS = 30
_N_NEIGHBOURS = 30
_EXACT_CELLS = 100_000  # up to here an exact search is done before the approximate one has been compiled
_INTEGRATED = re.compile("harmony|scvi|scanvi|scanorama|mnn", re.IGNORECASE)


def prepare(adata: AnnData, layer: str | None, neighbors_key: str | None) -> tuple[str | None, list[str]]:
    """Add log-normalised values, a PCA and neighbours where they are missing. Give the layer to read, and the steps."""
    if layer is None and adata.X is None:  # as in exports from R
        layer = next((name for name in _USUAL_LAYERS if name in adata.layers), None)
    has_genes = layer is not None or (adata.n_vars > 0 and adata.X is not None)
    steps = _normalise(adata, layer) if has_genes else []
    layer = _LAYER if steps else layer
    has_graph = find_neighbours(adata).connectivities and not is_thinned(adata)
    spaces = [key for key in adata.obsm if _INTEGRATED.search(key) and adata.obsm[key].shape[1] > 3]
    spaces += [key for key in PCA_KEYS if key in adata.obsm]
    if has_graph or neighbors_key or other_graphs(adata) or not (spaces or has_genes):
        return layer, steps
    if not spaces:
        steps.append(_add_pca(adata, layer))
    space = next(iter(spaces), "X_pca")
    transformer = "sklearn" if adata.n_obs <= _EXACT_CELLS else None
    sc.pp.neighbors(adata, n_neighbors=_N_NEIGHBOURS, use_rep=space, transformer=transformer)
    where = f"the embedding {space}" if spaces else "these components, with no correction for batches"
    return layer, [*steps, f"Each cell's {_N_NEIGHBOURS} nearest neighbours were found by scanpy in {where}."]


def _normalise(adata: AnnData, layer: str | None) -> list[str]:
    """Put the logarithms of counts or unlogged values in a layer of their own, so that a saved file loses nothing."""
    expression = read_expression(adata, layer, use_raw=False)
    if not (expression.holds_counts or expression.is_unlogged):
        return []
    values = AnnData(expression.matrix.astype(np.float32))
    steps = []
    if expression.holds_counts:
        sc.pp.normalize_total(values)
        steps.append("Each cell's counts were scaled to the median total with scanpy (Wolf et al. 2018).")
    adata.layers[_LAYER] = sc.pp.log1p(values.X)
    return [*steps, "Expression was transformed by log(1 + x)."]


def _add_pca(adata: AnnData, layer: str | None) -> str:
    values = AnnData(read_expression(adata, layer, use_raw=False).matrix)
    genes = f"all {values.n_vars:,} genes"
    if values.n_vars > _N_GENES and values.X.min() >= 0:
        chosen = sc.pp.highly_variable_genes(values, n_top_genes=_N_GENES, inplace=False)["highly_variable"]
        values = values[:, chosen.to_numpy()]
        genes = f"the {values.n_vars:,} most variable genes (by Seurat's dispersion)"
    count = min(_N_COMPONENTS, min(values.shape) - 1)
    adata.obsm["X_pca"] = sc.pp.pca(values.X, count)
    return f"The first {count} principal components were computed from {genes}."


def add_map(adata: AnnData, neighbors_key: str | None) -> list[str]:
    """Add a UMAP, if the cells have no map but their PCA and scanpy has found their neighbours."""
    if usual_basis(adata) != "pca" or "params" not in adata.uns.get(neighbors_key or "neighbors", {}):
        return []
    sc.tl.umap(adata, neighbors_key=neighbors_key or "neighbors")
    return ["The cells were drawn on a UMAP (McInnes et al. 2018), on which no score depends."]


def velocity_key(adata: AnnData) -> str | None:
    """Name the velocities that scVelo or dynamo has left in the file."""
    return next(
        (key for key in ("velocity", "velocity_S") if key in adata.layers or has_velocity_graph(adata, key)), None
    )
