"""scVelo's stochastic and dynamical models, from counts to scores, on the versions that the extra `velocity` pins."""

import os

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import SIMULATED
from packaging.version import Version

import sccs_ext as sccs
from sccs_ext._warnings import import_scvelo

PINNED = Version(np.__version__) < Version("2.4") and Version(pd.__version__) < Version("3")


@pytest.mark.skipif(not PINNED and "SCCS_REQUIRE_EXTRA" not in os.environ, reason="needs the extra `velocity`")
@pytest.mark.parametrize("mode", ["stochastic", "dynamical"])
def test_from_counts_to_scores(mode):
    scv = import_scvelo()
    adata = sccs.datasets.lineages(700, n_vars=70, depth=1500, n_paths=20)
    scv.pp.filter_and_normalize(adata)
    sc.pp.log1p(adata)
    sc.pp.pca(adata, n_comps=15)
    sc.pp.neighbors(adata, n_neighbors=30, transformer="sklearn", method="gauss")
    scv.pp.moments(adata, n_neighbors=None, n_pcs=None)
    if mode == "dynamical":
        scv.tl.recover_dynamics(adata, max_iter=3, n_jobs=1, show_progress_bar=False)
    scv.tl.velocity(adata, mode=mode)
    sccs.pp.velocity_graph(adata)
    (scv.tl.latent_time if mode == "dynamical" else scv.tl.velocity_pseudotime)(adata)
    sccs.tl.future_fate(adata, **SIMULATED)

    assert sccs.get.provenance(adata)["velocity_model"] == mode
    root = adata.obs["clusters"] == "Root"
    assert adata.obsm["sccs_cfa"][root].corrwith(adata.obsm["true_probability"][root]).min() > 0.4
