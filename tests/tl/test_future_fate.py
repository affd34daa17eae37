import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import ORIGINAL, PANCREAS, SIMULATED, dense_solve, refuses, reloaded, shared, snapshot
from scipy.stats import rankdata

import sccs_ext as sccs


def test_pancreas_matches_the_reference(pancreas_fit):
    reference = pd.read_csv(shared("reference/pancreas_scores.csv"), index_col=0)
    cells = sccs.get.cells(pancreas_fit).loc[reference.index]
    assert list(cells["anchor"].astype(object).fillna("")) == list(reference["anchor"].fillna(""))
    tolerances = {"dfr": 1e-6, "ufp": 1e-6, "coverage": 1e-6, "ffs": 1e-5, "rc": 1e-5, "sof": 5e-4}
    for name, tolerance in (tolerances | {f"probability_{fate}": 1e-6 for fate in PANCREAS["fates"]}).items():
        assert cells[name].to_numpy() == pytest.approx(reference[name].to_numpy(), abs=tolerance), name
    root = sccs.get.summary(pancreas_fit, full=True).query("segment == 'root'")
    assert list(root["cfa"]) == pytest.approx([0.1525, 0.8196, 0.00005, 0.0278], abs=5e-5)
    assert list(root.iloc[0][["dfr", "ffs", "rc", "sof"]]) == pytest.approx([0.789, 0.656, 0.519, 0.040], abs=5e-4)
    assert list(sccs.get.anchors(pancreas_fit)["n_anchors"]) == [49, 60, 10, 15]
    record = sccs.get.provenance(pancreas_fit)
    assert record["solver"]["error_bound"] <= 1e-10 and "BiCGSTAB" in record["solver"]["method"]
    assert (record["params"]["ordering"], record["params"]["groupby"]) == ("latent_time", "clusters")
    assert record["velocity_model"] == "dynamical"


def test_says_when_a_fate_leans_elsewhere(pancreas):
    with pytest.warns(sccs.FindingWarning) as caught:
        sccs.tl.future_fate(pancreas, **PANCREAS, model="original")
    assert any("90% of the cells of 'Alpha' lean to another fate, mostly 'Beta'" in str(w.message) for w in caught)
    assert {w.filename for w in caught if w.category is sccs.FindingWarning} == {__file__}


@pytest.mark.parametrize("scale", ["rank", "minmax", "none"])
def test_against_the_dense_definition(sim, scale):
    sccs.pp.transition_matrix(sim)
    matrix = sim.obsp["sccs_transition"].toarray()
    time = sim.obs["latent_time"].to_numpy() * 7
    side = (sim.obs["clusters"] == "C") & (time > 6)
    options = {"ordering": time, "ordering_scale": scale, "effective_horizon": 9, "competing": {"side": side}}
    sccs.tl.future_fate(sim, "Root", ["A", "B"], model="original", **options)
    cells = sccs.get.cells(sim)
    outcome = cells["anchor"].cat.codes.to_numpy()
    expected = dense_solve(matrix, outcome, 9)
    assert sim.obsm["sccs_probability"][["A", "B", "side"]].to_numpy() == pytest.approx(expected, abs=1e-10)
    assert cells["dfr"].to_numpy() == pytest.approx(expected[:, :2].sum(axis=1), abs=1e-10)
    assert cells["ufp"].to_numpy() == pytest.approx(1 - expected.sum(axis=1), abs=1e-10)
    assert cells.loc[side, "cfa_A"].isna().all()

    selected = (sim.obs["clusters"] != "C").to_numpy()
    s = time[selected]
    inside = matrix[selected][:, selected]
    s = {"rank": (rankdata(s) - 1) / (len(s) - 1), "minmax": s / np.ptp(s), "none": s}[scale]
    assert cells["coverage"][selected].to_numpy() == pytest.approx(inside.sum(axis=1))
    assert cells["sof"][selected].to_numpy() == pytest.approx(inside @ s / inside.sum(axis=1) - s, abs=1e-11)
    assert cells["sof"][~selected].isna().all()
    quality = sccs.get.anchors(sim).iloc[0]
    assert quality["to_own"] == pytest.approx(matrix[outcome == 0][:, sim.obs["clusters"] == "A"].sum(axis=1).mean())


def test_own_anchors_by_mask_name_or_label(sim):
    tip = (sim.obs["clusters"] == "A") & (sim.obs["latent_time"] > 0.9)
    results = []
    for spec in (tip, tip.to_numpy(), tip.iloc[::-1], list(sim.obs_names[tip])):
        sccs.tl.future_fate(sim, **SIMULATED, anchors={"A": spec, "B": "B"}, anchor_quantile=0.9)
        results.append(sccs.get.cells(sim))
        pd.testing.assert_frame_equal(results[0], results[-1])
    assert (results[0]["anchor"] == "A").equals(tip)
    assert (results[0]["anchor"] == "B").equals(sim.obs["clusters"] == "B")
    assert list(sccs.get.anchors(sim)["chosen_by"]) == ["user", "user", "ordering"]


def test_kernel(original_fit):
    class Kernel:
        adata = original_fit.copy()
        transition_matrix = sccs.pp.transition_matrix(original_fit, copy=True).obsp["sccs_transition"]

    sccs.tl.future_fate(original_fit, **ORIGINAL, transition=Kernel(), key_added="k")
    assert original_fit.obsm["k_cfa"].to_numpy() == pytest.approx(original_fit.obsm["sccs_cfa"].to_numpy(), abs=1e-9)
    backwards = sccs.tl.future_fate(original_fit[::-1], **ORIGINAL, transition=Kernel(), key_added="k", copy=True)
    assert backwards.obsm["k_cfa"][::-1].to_numpy() == pytest.approx(original_fit.obsm["k_cfa"].to_numpy(), abs=1e-9)
    Kernel.transition_matrix = None
    refuses(original_fit, "compute_transition_matrix", sccs.tl.future_fate, **ORIGINAL, transition=Kernel())


@pytest.mark.parametrize("form", ["h5ad", "zarr"])
def test_survives_saving_and_scanpy_reads_it(fit, tmp_path, form):
    again = reloaded(fit, tmp_path, form)
    for getter in (sccs.get.cells, sccs.get.summary, sccs.get.anchors, sccs.get.findings):
        pd.testing.assert_frame_equal(getter(again), getter(fit), check_index_type=False, check_categorical=False)
    assert sccs.get.provenance(again) == sccs.get.provenance(fit)
    table = sc.get.obs_df(again, ["sccs_cfa_B"], obsm_keys=[("sccs_cfa", "B")])
    assert table.iloc[:, 0].equals(table.iloc[:, 1])
    ax = sc.pl.embedding(again, "sccs_star", color="sccs_dominant_fate", show=False)
    assert len(ax.collections[0].get_offsets()) == 900


def test_a_second_run_leaves_nothing_stale_and_touches_nothing_else(sim):
    sim.obs["sccs_notes"] = 1
    sccs.tl.future_fate(sim, **SIMULATED, key_added="sccs_other")
    fresh = sccs.tl.future_fate(sim, "Root", ["A", "B"], copy=True)
    matrix = sccs.pp.transition_matrix(sim, copy=True).obsp["sccs_transition"]
    sccs.tl.future_fate(sim, **SIMULATED, transition=matrix)
    sim.obsm["velocity_sccs_star"] = np.zeros((900, 2))
    sccs.tl.future_fate(sim, "Root", ["A", "B"])
    assert snapshot(sim) == snapshot(fresh)


def test_keys_that_would_overwrite_are_refused(fit):
    refuses(fit, "holds something else", sccs.tl.future_fate, **SIMULATED, key_added="neighbors")
    refuses(fit, "plain name", sccs.tl.future_fate, **SIMULATED, key_added="a/b")
    sccs.tl.future_fate(fit, "Root", {"dfr": "A", "B": "B"})
    refuses(fit, "belongs to the fit 'sccs'", sccs.tl.future_fate, **SIMULATED, key_added="sccs_cfa")


def test_copy_leaves_the_original(sim):
    before = snapshot(sim)
    assert "sccs" in sccs.tl.future_fate(sim, **SIMULATED, copy=True).uns
    assert snapshot(sim) == before


@pytest.mark.parametrize("name", ["dentate_2020_graph_in_uns", "dentate_2021_graph_in_obsp"])
def test_old_files(name):
    adata = ad.read_h5ad(shared(f"data/{name}.h5ad"))
    sccs.tl.future_fate(adata, "Neuroblast", ["Granule immature", "Granule mature"], model="original")
    sccs.pp.transition_matrix(adata)
    expected = dense_solve(adata.obsp["sccs_transition"], adata.obs["sccs_anchor"].cat.codes.to_numpy(), 64)
    assert adata.obsm["sccs_probability"].to_numpy() == pytest.approx(expected, abs=1e-10)
