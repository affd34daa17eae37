"""scanpy's diffusion map, on a bare graph."""

from __future__ import annotations

import numpy as np
from scipy import sparse


def diffusion_map(graph: sparse.csr_matrix, n_components: int) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues, the largest first, and eigenvectors. The user's AnnData is not touched."""
    import scanpy as sc

    neighbours = {"connectivities_key": "connectivities", "distances_key": "distances", "params": {"n_neighbors": 2}}
    scratch = sc.AnnData(shape=(graph.shape[0], 0), obsp={"connectivities": graph}, uns={"neighbors": neighbours})
    sc.tl.diffmap(scratch, n_comps=n_components)
    return scratch.uns["diffmap_evals"].astype(float), scratch.obsm["X_diffmap"].astype(float)
