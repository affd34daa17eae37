"""Fits that figures and the report must be honest about."""

import numpy as np

import sccs_ext as sccs


def without_velocity(adata):
    adata = adata.copy()
    del adata.layers["velocity"], adata.uns["velocity_graph"], adata.uns["velocity_graph_neg"]
    return adata


def with_a_false_fate(adata):
    """A fit in which "D" is a random third of the cells of "C", and so no branch of its own."""
    labels = adata.obs["clusters"].astype(str)
    drawn = np.random.default_rng(0).random(adata.n_obs) < 1 / 3
    adata = adata.copy()
    adata.obs["clusters"] = labels.mask((labels == "C") & drawn, "D").astype("category")
    sccs.tl.future_fate(adata, "Root", ["A", "B", "C", "D"])
    return adata
