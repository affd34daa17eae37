import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import PANCREAS, refuses, snapshot, texts
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import sccs_ext as sccs
from sccs_ext._core.fate.field import grid_means, projected_steps, transition_rows
from sccs_ext._store.fit import Fit
from sccs_ext._warnings import import_scvelo


def rows(points, xy):
    row = {tuple(place): cell for cell, place in enumerate(xy[:, :2].astype(float))}
    return np.array([row[tuple(place)] for place in points.get_offsets().data])


def test_the_anchors_of_the_pancreas_are_where_they_lie(pancreas_fit):
    before = snapshot(pancreas_fit)
    _, ax = sccs.pl.fate_map(pancreas_fit, show=False)
    (rings,) = (points for points in ax.collections if points.get_gid() == "anchor")
    assert set(rows(rings, pancreas_fit.obsm["X_umap"])) == set(np.flatnonzero(pancreas_fit.obs["sccs_anchor"].notna()))
    assert snapshot(pancreas_fit) == before


def test_colour_is_the_leading_fate_and_depth_its_priming(fit):
    ax = sccs.pl.fate_map(fit, basis="X_pca", palette=["red", "lime", "blue"], anchors=False, show=False)
    cells = fit[rows(ax.collections[0], fit.obsm["X_pca"])]
    priming = cells.obs["sccs_priming"].to_numpy()
    depth = np.where(priming < 0.25, 0, priming)
    full = np.eye(3)[cells.obsm["sccs_cfa"].to_numpy().argmax(axis=1)]
    assert ax.collections[0].get_facecolors()[:, :3] == pytest.approx(1 - depth[:, None] * (1 - full))


def test_the_ductal_cells_of_the_pancreas_have_no_tint(pancreas):
    sccs.tl.future_fate(pancreas, **PANCREAS)
    points = sccs.pl.fate_map(pancreas, anchors=False, show=False).collections[0]
    labels = pancreas.obs["clusters"].to_numpy()[rows(points, pancreas.obsm["X_umap"])]
    hollow = (points.get_facecolors() == 1).all(axis=1)
    assert hollow[labels == "Ductal"].mean() > 0.99 and hollow[labels == "Beta"].mean() < 0.01


def test_other_colours_and_cells_without_a_place(fit):
    fit.obsm["X_umap"] = fit.obsm["X_pca"][:, :2].copy()
    fit.obsm["X_umap"][:100] = np.nan
    axes = sccs.pl.fate_map(fit, "cfa", velocity=True, show=False)
    assert [ax.get_title() for ax in axes] == ["Chance of A (CFA)", "Chance of B (CFA)", "Chance of C (CFA)"]
    assert "800 of 900 cells" in " ".join(texts(axes[0].figure))
    assert np.array_equal(axes[-1].collections[-1].U, sccs.get.velocity_field(fit)["dx"])


def test_the_anchors_get_a_panel_only_where_they_say_more(fit, original_fit):
    assert sccs.pl.fate_map(fit, basis="pca", show=False).get_title() == "Leading fate"
    assert len(sccs.pl.fate_map(original_fit, basis="pca", show=False)) == 2
    for adata in (fit, original_fit):
        _, axes = plt.subplots(1, 3)
        assert sccs.pl.fate_map(adata, "cfa_B", basis="pca", ax=axes[0]).get_title() == "Chance of B (CFA)"
        assert "anchors" in sccs.pl.fate_map(adata, basis="pca", ax=axes[1:])[1].get_title()
    sccs.tl.future_fate(fit, "Root", ["A", "B"], competing=["C"])
    assert len(sccs.pl.fate_map(fit, basis="pca", show=False)) == 2


def test_refusals(fit):
    refuses(fit, "sc.tl.umap.*'pca'", sccs.pl.fate_map)
    fit.obsm["line"] = np.ones((900, 1))
    refuses(fit, "no two columns", sccs.pl.fate_map, basis="line")
    refuses(fit[:500].copy(), "subset", sccs.pl.fate_map, basis="pca", velocity=True)


def test_the_projection_is_that_of_scvelo(fit):
    scv = import_scvelo()
    xy = fit.obsm["X_umap"] = fit.obsm["X_pca"][:, :2].astype(float)
    matrix = sccs.pp.transition_matrix(fit, copy=True).obsp["sccs_transition"]
    scv.tl.velocity_embedding(fit, basis="umap", T=matrix.copy(), autoscale=False)
    assert projected_steps(matrix, np.arange(900), xy) == pytest.approx(fit.obsm["velocity_umap"], abs=1e-6)
    some = np.array([700, 3, 41])
    assert transition_rows(Fit(fit, "sccs").graph(), some).toarray() == pytest.approx(matrix[some].toarray())
    expected = grid_means(xy, fit.obsm["velocity_umap"], 10)
    assert sccs.get.velocity_field(fit, n_bins=10).to_numpy() == pytest.approx(expected, abs=1e-6)


@given(st.integers(0, 1000))
def test_an_even_walk_has_no_arrows_and_a_grid_keeps_an_even_field(seed):
    rng = np.random.default_rng(seed)
    xy = rng.normal(size=(40, 2))
    linked = rng.random((40, 40)) < 0.3
    even = sparse.csr_matrix(linked / np.maximum(linked.sum(axis=1, keepdims=True), 1))
    assert projected_steps(even, np.arange(40), xy) == pytest.approx(0, abs=1e-12)
    grid = grid_means(xy, np.tile([2.0, -1.0], (40, 1)), 2)
    assert len(grid) and (grid[:, 2:4] == [2, -1]).all()
