import anndata as ad
import numpy as np
import pytest
from helpers import PANCREAS, SIMULATED, shuffled, swapped
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

import sccs_ext as sccs

GRAPHS = ("velocity_graph", "velocity_graph_neg")


def strip(adata, witnesses):
    """Leave only the best of these witnesses to the cells' order."""
    if witnesses != "column":
        del adata.obs["velocity_self_transition"]
    if witnesses == "labels":
        del adata.obsp["distances"], adata.obsp["connectivities"]
    return adata


def test_one_dropped_cell(sim, refused):
    refused(sim[1:].copy(), "graph_stale", "pp.transition_matrix.*before subsetting")


@pytest.mark.parametrize("witness", ["column", "neighbours", "labels"])
def test_shuffled(pancreas, refused, witness):
    assert sccs.pp.preflight(strip(pancreas, witness), **PANCREAS).ok
    refused(shuffled(pancreas), "graph_stale", "reordered", **PANCREAS)


@pytest.mark.parametrize("witness", ["column", "neighbours"])
def test_two_cells_swapped(pancreas, refused, witness):
    refused(swapped(strip(pancreas, witness), (0, 1)), "graph_stale", "2 cells", **PANCREAS)


def test_swap_of_cells_that_the_column_cannot_tell_apart(pancreas, refused):
    tied = np.flatnonzero(pancreas.obs["velocity_self_transition"] == 0)
    pair = tied[np.argsort(pancreas.obs["latent_time"].to_numpy()[tied])[[0, -1]]]
    refused(swapped(pancreas, pair), "graph_stale", "neighbours", **PANCREAS)


def test_a_tenth_moved_with_only_labels_to_tell(pancreas, refused):
    pairs = np.random.default_rng(0).permutation(pancreas.n_obs)[:370].reshape(-1, 2)
    refused(swapped(strip(pancreas, "labels"), *pairs), "graph_stale", "own label", **PANCREAS)


def test_an_unproved_graph_is_reported(sim):
    with pytest.warns(sccs.FindingWarning, match="graph_unverified"):
        sccs.tl.future_fate(strip(sim, "labels"), **SIMULATED)


@pytest.mark.parametrize("witness", ["column", "neighbours"])
@pytest.mark.parametrize(
    ("basis", "dims", "k"),
    [("X_pca", 10, 15), ("X_pca", 30, 200), ("X_pca", 3, 5), ("X_umap", 2, 15), ("X_umap", 2, 4)],
)
def test_neighbours_computed_again(pancreas, witness, basis, dims, k):
    pancreas.obsp["distances"] = kneighbors_graph(pancreas.obsm[basis][:, :dims], k, mode="distance")
    assert sccs.pp.preflight(strip(pancreas, witness), **PANCREAS).ok


@pytest.mark.parametrize("witness", ["column", "neighbours"])
def test_batch_balanced_neighbours(pancreas, witness):
    from scipy.spatial import KDTree

    # As BBKNN does it: three neighbours from each batch, even one that lacks the cell's type.
    x = pancreas.obsm["X_pca"]
    batch = np.where(pancreas.obs["latent_time"] < 0.3, 0, 1 + np.arange(pancreas.n_obs) % 2)
    near = np.hstack([np.flatnonzero(batch == b)[KDTree(x[batch == b]).query(x, 3)[1]] for b in range(3)])
    pancreas.obsp["distances"] = sparse.csr_matrix((np.ones(near.size), near.ravel(), np.arange(len(x) + 1) * 9))
    assert sccs.pp.preflight(strip(pancreas, witness), **PANCREAS).ok


def test_concatenated(sim, refused):
    joined = ad.concat([sim[:400], sim[400:]])
    refused(joined, "neighbors_invalid", "sc.pp.neighbors")
    refused(joined, "graph_missing", "whole graph.*scv.tl.velocity_graph", model="original")


def wide(matrix):
    matrix = sparse.csr_array(matrix)
    matrix.indices = matrix.indices.astype(np.int64)
    matrix.indptr = matrix.indptr.astype(np.int64)
    return matrix


def unsorted(matrix):
    order = np.lexsort((-matrix.indices, matrix.tocoo().row))
    return sparse.csr_matrix((matrix.data[order], matrix.indices[order], matrix.indptr), shape=matrix.shape)


def repeated(matrix):
    return sparse.csr_matrix(
        (np.repeat(matrix.data / 2, 2), np.repeat(matrix.indices, 2), 2 * matrix.indptr), matrix.shape
    )


def with_zeros(matrix):
    full = sparse.csr_matrix(np.ones(matrix.shape, np.float32))
    full.data[:] = matrix.toarray().ravel()
    return full


@pytest.mark.parametrize(
    "convert",
    [
        sparse.csc_matrix,
        sparse.coo_matrix,
        sparse.csr_array,
        lambda m: m.toarray(),
        wide,
        unsorted,
        repeated,
        with_zeros,
    ],
)
def test_formats(sim, fit, normal, convert):
    sim.uns.update({key: convert(sim.uns[key]) for key in GRAPHS})
    normal(sim)
    assert sim.uns["sccs"]["graph"]["fingerprint"] == fit.uns["sccs"]["graph"]["fingerprint"]


def test_in_obsp_under_another_vkey(sim, normal, refused):
    for key in GRAPHS:
        sim.obsp[key.replace("velocity", "dyn")] = sim.uns.pop(key)
    del sim.layers["velocity"]
    refused(sim, "graph_missing", "`vkey=` 'dyn'")
    refused(sim, "graph_invalid", "cosines", transition="dyn_graph")
    normal(sim, vkey="dyn")
    sim.obs["dyn_self_transition"] = sim.obs["velocity_self_transition"]
    assert "graph_subset" not in set(sccs.pp.preflight(shuffled(sim), **SIMULATED, vkey="dyn").table["code"])
    assert "graph_subset" in set(sccs.pp.preflight(sim[50:], **SIMULATED, vkey="dyn").table["code"])


def test_a_new_graph_in_uns_wins_over_an_old_one_in_obsp(sim, normal):
    for key in GRAPHS:
        sim.obsp[key] = sim.uns[key].T.tocsr()
    normal(sim)


def test_unnormalised_transition(sim, normal):
    matrix = sccs.pp.transition_matrix(sim, copy=True).obsp["sccs_transition"]
    normal(sim, transition=sparse.diags(np.arange(2.0, 902)) @ matrix)
    assert sccs.get.provenance(sim)["graph"]["rows_normalised"] == 900


@pytest.mark.parametrize("value", [np.nan, np.inf, -0.5])
def test_invalid_weights(sim, refused, value):
    sim.uns["velocity_graph"].data[7] = value
    refused(sim, "graph_invalid", "invalid weights")
    refused(sim, "graph_invalid", "invalid weights", transition=sim.uns["velocity_graph"])


def test_wrong_shape(sim, refused):
    refused(sim, "graph_invalid", "900 cells", transition=np.eye(5))
    refused(sim, "graph_invalid", "square", transition=np.ones((900, 3)))


def test_cells_that_reach_nothing_are_left_out_and_counted(sim):
    matrix = sccs.pp.transition_matrix(sim, copy=True).obsp["sccs_transition"].toarray()
    lost = np.flatnonzero(sim.obs["clusters"] == "Root")[:30]
    matrix[lost] = 0
    matrix[lost[10:], np.roll(lost[10:], 1)] = 1
    sccs.tl.future_fate(sim, **SIMULATED, transition=matrix)
    cells = sccs.get.cells(sim)
    root = sccs.get.summary(sim, full=True).query("segment == 'root'")
    assert (cells["dfr"].iloc[lost] == 0).all() and cells[["cfa_A", "ffs"]].iloc[lost].isna().all(axis=None)
    assert (cells["status"].iloc[lost] == "unresolved").all()
    assert list(root["n_undefined"]) == [30] * 3 and root["cfa"].sum() == pytest.approx(1)
    assert {"rows_empty", "cells_undefined"} <= set(sccs.get.findings(sim)["code"])
