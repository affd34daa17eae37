"""What the candidate models are made from: the neighbour graph, the space that it was found in, and pseudotime."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from sccs_ext._core.fate.anchors import AnchorRule
from sccs_ext._core.fate.candidates import DIFFUSION, Family
from sccs_ext._core.fate.denoising import denoised_neighbours
from sccs_ext._core.fate.pseudotime import connected_parts, diffusion_pseudotime
from sccs_ext._core.markov.graph import CosineGraph, Graph
from sccs_ext._core.markov.neighbours import undirected
from sccs_ext._core.markov.walk import Walk
from sccs_ext._data.inputs.connectivities import nearest_neighbours, neighbours_key, read_connectivities
from sccs_ext._data.inputs.expression import read_embedding

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_COMPONENTS = 100  # a wider representation is expression itself, whose single genes are nearly all noise


def read_neighbours(
    adata: AnnData, fallback: Graph | None, *, denoised: sparse.csr_matrix | None = None
) -> dict[str, sparse.csr_matrix]:
    """Undirected graphs, the best first: "denoised" if the cells have an embedding, and "neighbours".

    Without a neighbour graph, the edges of the `fallback` serve. A `denoised` graph that is at hand is taken as it is.
    """
    own = fallback is None or _has_neighbours(adata)
    if fallback is None or (own and neighbours_key(adata, "connectivities")):
        plain = undirected(read_connectivities(adata))
    else:
        edges = nearest_neighbours(adata) if own else sum(abs(matrix) for matrix in fallback.matrices)
        plain = undirected(sparse.csr_matrix(edges != 0, dtype=np.float32))
    name = embedding_name(adata)
    if denoised is None and name is not None:
        denoised = denoised_neighbours(plain, read_embedding(adata, name, "use_rep"), two_steps=own)
    return {"neighbours": plain} if denoised is None else {"denoised": denoised, "neighbours": plain}


def embedding_name(adata: AnnData) -> str | None:
    """The `obsm` entry in which the neighbours were found, or else the PCA."""
    used = adata.uns.get("neighbors", {}).get("params", {}).get("use_rep")
    name = str(np.ravel(used)[0]) if used is not None and np.size(used) else "X_pca"  # old files hold an array
    # Another space, such as the PCA from before an integration, would bring back what the user's has removed.
    return name if name in adata.obsm and adata.obsm[name].shape[1] <= _MAX_COMPONENTS else None


def read_family(
    neighbours: dict[str, sparse.csr_matrix],
    *,
    graph: Graph | None,
    walk: Walk | None,
    orderings: dict[str, np.ndarray],
    rule: AnchorRule,
    n_outcomes: int,
    lead: str = DIFFUSION,
) -> Family:
    """The family on these neighbours. `graph` and its `walk` are None if the models are to use no velocity."""
    return Family(
        neighbours=neighbours,
        orderings=orderings,
        pseudotime=partial(_pseudotime_for_all, next(iter(neighbours.values())), rule.segment),
        lead=lead,
        rule=rule,
        n_outcomes=n_outcomes,
        transition=walk,
        velocity=graph if isinstance(graph, CosineGraph) else None,
    )


def pseudotime(graph: sparse.csr_matrix, segment: np.ndarray) -> np.ndarray:
    """Diffusion pseudotime from the root; NaN for cells that no path joins to it."""
    return diffusion_pseudotime(graph, segment, _diffusion_map, part=connected_parts(graph))


def _pseudotime_for_all(graph: sparse.csr_matrix, segment: np.ndarray) -> np.ndarray:
    """Every selected cell needs a place, so one that is cut off goes first if it is of the root, and else last."""
    time = pseudotime(graph, segment)
    return np.where(np.isnan(time) & (segment >= 0), segment > 0, time)


def _has_neighbours(adata: AnnData) -> bool:
    """After subsetting to a small share of the cells, too few edges are left to walk on."""
    key = neighbours_key(adata, "connectivities") or neighbours_key(adata, "distances")
    return key is not None and np.median(np.diff(nearest_neighbours(adata).indptr)) >= 2


def _diffusion_map(graph: sparse.csr_matrix, n_components: int) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues, the largest first, and eigenvectors. The user's AnnData is not touched."""
    import scanpy as sc

    record = {"connectivities_key": "connectivities", "distances_key": "distances", "params": {"n_neighbors": 2}}
    cells = pd.DataFrame(index=np.arange(graph.shape[0]).astype(str))
    scratch = sc.AnnData(obs=cells, obsp={"connectivities": graph}, uns={"neighbors": record})
    sc.tl.diffmap(scratch, n_comps=n_components)
    return scratch.uns["diffmap_evals"].astype(float), scratch.obsm["X_diffmap"].astype(float)
