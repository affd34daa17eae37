"""Edits after a fit: those that change nothing give the same numbers, and the others are noticed."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import PANCREAS, SIMULATED, refuses, reloaded, shuffled
from hypothesis import given
from hypothesis import strategies as st
from reports import report_without_images

import sccs_ext as sccs
from sccs_ext._store.fit import Fit
from sccs_ext._store.staleness import _regrouped, changes
from sccs_ext.report._methods import fit_methods


def first_cell(adata, label):
    return adata.obs_names[adata.obs["clusters"] == label][0]


def move_a_cell(adata):
    adata.obs.loc[first_cell(adata, "A"), "clusters"] = "B"


def split_a_fate(adata):
    adata.obs["clusters"] = adata.obs["clusters"].cat.add_categories("doublet")
    adata.obs.loc[first_cell(adata, "A"), "clusters"] = "doublet"


def swap_two_names(adata):
    adata.obs["clusters"] = adata.obs["clusters"].cat.rename_categories({"A": "B", "B": "A"})


def change_the_ordering(adata):
    adata.obs["latent_time"] = np.roll(adata.obs["latent_time"], 1)


def change_the_graph(adata):
    adata.uns["velocity_graph"] = adata.uns["velocity_graph"] * 0.5


EDITS = [move_a_cell, split_a_fate, swap_two_names, change_the_ordering, change_the_graph]


@pytest.mark.parametrize("subset", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_a_changed_input_is_refused(fit, edit, subset):
    adata = shuffled(fit[::2]) if subset else fit
    sccs.tl.fate_genes(adata)
    edit(adata)
    assert refuses(adata, "has changed", sccs.tl.fate_genes).code == "result_stale"


def test_every_tool_asks(fit):
    fit.obs["seen"] = fit.obs["clusters"]
    move_a_cell(fit)
    for tool in ("sensitivity", "fate_genes", "fate_markers", "state_assignment", "fate_uncertainty"):
        refuses(fit, "out of date", getattr(sccs.tl, tool))
    refuses(fit, "out of date", sccs.tl.enrichment, {"set": ["a"]})
    refuses(fit, "out of date", sccs.tl.compare_conditions, "condition", "replicate")
    refuses(fit, "out of date", sccs.tl.calibration, "seen")
    refuses(fit, "out of date", sccs.tl.calibration, "seen", "sccs_cfa_A", fate="A")


@pytest.mark.parametrize("form", ["h5ad", "zarr"])
def test_edits_for_a_figure_give_the_same_numbers(fit, tmp_path, form):
    getters = (sccs.get.cells, sccs.get.summary, sccs.get.composition)
    before = [getter(fit) for getter in getters]
    genes = sccs.get.genes(sccs.tl.fate_genes(fit, copy=True))
    fit.rename_categories("sccs_dominant_fate", ["B", "C", "A"])
    for name in ("sccs_status", "sccs_segment", "sccs_anchor", "clusters"):
        fit.rename_categories(name, [f"{label}!" for label in fit.obs[name].cat.categories])
    fit.obs["clusters"] = fit.obs["clusters"].astype(str)
    fit.obs.loc[fit.obs_names[:50], "sccs_cfa_A"] = 0.0
    fit.obs["sccs_dfr"] *= 100
    fit.obs["latent_time"] *= 4
    del fit.obs["sccs_rc"]
    again = reloaded(fit, tmp_path, form)
    for getter, expected in zip(getters, before, strict=True):
        pd.testing.assert_frame_equal(getter(again), expected, check_index_type=False, check_categorical=False)
    sccs.tl.fate_genes(again)
    pd.testing.assert_frame_equal(sccs.get.genes(again), genes)


def test_a_umap_may_follow_a_fit_on_the_neighbours(sim):
    cells = ad.AnnData(obs=sim.obs[["clusters"]], obsm={"X_pca": sim.obsm["X_pca"]})
    sc.pp.neighbors(cells, n_neighbors=30, use_rep="X_pca")
    sccs.tl.future_fate(cells, **SIMULATED, model="ordering")
    weights = cells.obsp["connectivities"].data
    assert (weights < 1 / 200).any()
    weights[weights < 1 / 200] = 0  # as `sc.tl.umap` does in scanpy 1.11
    assert not Fit(cells, "sccs").changes
    weights[weights.argmax()] = 0.5
    assert Fit(cells, "sccs").changes == ["the graph has changed"]


def test_labels_that_played_no_part_may_change(sim):
    sccs.tl.future_fate(sim, "Root", ["A", "B"], competing=[])
    sccs.tl.future_fate(sim, "Root", ["A", "B"], key_added="walks_end_at_c")
    sim.obs["clusters"] = np.where(sim.obs["clusters"] == "C", np.arange(900) % 2, sim.obs["clusters"].astype(object))
    sim.obs["clusters"] = sim.obs["clusters"].astype(str)
    assert Fit(sim, "sccs").changes == []
    assert Fit(sim, "walks_end_at_c").changes == ["obs['clusters'] (the labels) has changed"]


@pytest.mark.parametrize("kind", ["integers", "stages", "dates"])
def test_orderings_of_other_types(sim, tmp_path, kind):
    day = (sim.obs["latent_time"] * 20).astype(int)
    stages = pd.Categorical(day.map("day {}".format), [f"day {n}" for n in range(21)], ordered=True)
    sim.obs["day"] = {"integers": day, "stages": stages, "dates": pd.to_datetime(day, unit="D")}[kind]
    sccs.tl.future_fate(sim, **SIMULATED, ordering="day", ordering_scale="none")
    if kind == "integers":
        sim.obs["day"] = day.astype(str).astype("category")  # as a plot of scVelo's leaves it
    part = sim[day != 3].copy()
    assert Fit(part, "sccs").changes == []
    part.obs["day"] = part.obs["day"].array[::-1]
    assert Fit(part, "sccs").changes == ["obs['day'] (the ordering) has changed"]


def test_further_inputs(fit, tmp_path):
    output = Fit(fit, "sccs").output("sensitivity", None)
    output.depends_on(fit, role="embedding", slot="obsm", key="X_pca")
    output.commit(fit, {})
    adata = reloaded(fit, tmp_path)
    adata.obsm["X_pca"] = adata.obsm["X_pca"].astype(float)
    for same in (adata, shuffled(adata[100:])):
        assert changes(Fit(same, "sccs"), "sensitivity") == []
    adata.obsm["X_pca"][5, :2] *= -1
    assert changes(Fit(adata, "sccs"), "sensitivity") == ["obsm['X_pca'] (the embedding) has changed"]


@given(st.lists(st.tuples(st.integers(-1, 2), st.integers(0, 3)), min_size=1, max_size=6))
def test_regrouping_means_other_companions(cells):
    old, new = np.array(cells).T
    played = old >= 0
    same = np.array_equal(old[played, None] == old, new[played, None] == new)
    assert _regrouped(old, {name: [name] for name in "abc"}, pd.Categorical.from_codes(new, list("wxyz"))) != same


@pytest.mark.parametrize("join", ["inner", "outer"])
@pytest.mark.parametrize("uns_merge", [None, "first", "same", "unique"])
@pytest.mark.parametrize("fates", [["A", "B"], ["A", "B", "C"]])
def test_concatenated_fits(fit, join, uns_merge, fates):
    sccs.pp.transition_matrix(fit)
    sccs.tl.state_assignment(fit, key_added="now")
    other = sccs.tl.future_fate(fit, "Root", fates, effective_horizon=8, copy=True)
    joined = ad.concat([fit[:450], other[450:]], join=join, uns_merge=uns_merge, pairwise=True)
    refuses(joined, "one run" if uns_merge else "no result", sccs.get.summary)
    joined.obs["sccs_cfa_mine"] = 1.0
    sccs.tl.future_fate(joined, "Root", ["B", "C"], transition="sccs_transition")
    left = [name for name in joined.obs if "cfa" in name or "state" in name]
    assert left == ["sccs_cfa_mine", "sccs_cfa_B", "sccs_cfa_C"]


def test_parts_of_one_fit_can_be_joined_again(fit):
    joined = ad.concat([fit[450:], fit[:450]], uns_merge="first")
    pd.testing.assert_frame_equal(sccs.get.summary(joined), sccs.get.summary(fit))


def test_the_report_says_what_is_out_of_date(tmp_path):
    adata = sccs.datasets.furcation(600, conditions=2, n_vars=0, n_neighbors=15)
    sccs.tl.future_fate(adata, "Root", ["A", "B"])
    sccs.tl.compare_conditions(adata, "condition", "replicate", metrics="dfr")

    def drawn():
        return [[len(c.get_offsets()) for c in ax.collections] for ax in sccs.pl.condition_stars(adata, show=False)]

    before = drawn()
    adata.rename_categories("condition", ["one", "two"])
    assert drawn() == before

    adata.obs["replicate"] = np.roll(adata.obs["replicate"], 1)
    change_the_graph(adata)
    top = report_without_images(adata, tmp_path).read_text(encoding="utf-8").split("<h2>Scores")[0]
    assert "the graph has changed" in top and "(the replicate) has changed" in top and "(the condition)" not in top


def test_no_model_is_claimed_for_a_graph_that_may_be_older(pancreas):
    sccs.tl.future_fate(pancreas, **PANCREAS)
    text = " ".join(fit_methods(Fit(pancreas, "sccs")))
    assert "dynamical" in text and "scVelo" not in text
    pancreas.uns["velocity_params"] = {"mode": "deterministic", "fit_offset": False, "perc": [5, 95]}
    sccs.tl.future_fate(pancreas, **PANCREAS, trust_graph=True)
    assert "velocity model" not in " ".join(fit_methods(Fit(pancreas, "sccs")))
