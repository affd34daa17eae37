"""Time courses as they are really sampled."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from courses import COURSE, course, days_that_overlap
from helpers import shared, texts
from scipy import sparse

import sccs_ext as sccs

NOT_SAMPLED = "(not sampled)"


def root_cfa(adata, **options):
    sccs.tl.future_fate(adata, **COURSE | options)
    return adata.obsm["sccs_cfa"][adata.obs["clusters"] == "Root"].mean().to_numpy()


def truth(adata):
    return adata.obsm["true_probability"][adata.obs["clusters"] == "Root"].mean().to_numpy()


def kept(adata, cells):
    adata = adata[cells].copy()
    sc.pp.neighbors(adata, 20, transformer="sklearn")
    return adata


def four_days():
    return course(2000, days=(2, 3, 5, 7), batch=0.2)


@pytest.mark.parametrize("new_day", [4, 6, 8])
def test_twelve_cells_on_a_day_of_their_own_change_little(new_day):
    adata = four_days()
    day = adata.obs["day"].to_numpy(copy=True)
    day[np.flatnonzero((day == 7) & (adata.obs["clusters"] == "B"))[:12]] = new_day
    assert root_cfa(adata, time=day) == pytest.approx(root_cfa(adata), abs=0.03)


@pytest.mark.parametrize(("day", "labels"), [(5, ["B", "C"]), (5, ["A"]), (7, ["Root", "B", "C"])])
def test_a_sorted_day_says_nothing_about_the_fates_that_it_lacks(day, labels):
    adata = four_days()
    adata = kept(adata, (adata.obs["day"] != day) | adata.obs["clusters"].isin(labels))
    assert root_cfa(adata) == pytest.approx(truth(adata), abs=0.08)
    assert f"The samples of '{day}' are small or lack cells" in " ".join(sccs.get.findings(adata)["message"])


def test_cells_that_were_not_sampled_have_a_sink_and_a_source_which_are_drawn():
    adata = four_days()
    adata = kept(adata, (adata.obs["day"] != 5) | adata.obs["clusters"].isin(["B", "C"]))
    root_cfa(adata)
    flow = sccs.get.flow(adata).set_index(["day", "source", "target"])
    assert flow.loc[("3", "A", NOT_SAMPLED), "forward"] == 1 and flow.loc[("5", NOT_SAMPLED, "A"), "backward"] == 1
    assert flow["forward"].dropna().groupby(["day", "source"]).sum().to_numpy() == pytest.approx(1)
    ax = sccs.pl.flow(adata, show=False)
    hatched = [bar for bar in ax.patches if bar.get_hatch()]
    assert 2 in [round(bar.get_center()[0]) for bar in hatched] and "not sampled" in texts(ax.figure)


def test_no_neuron_of_the_worm_leaves_its_fate():
    adata = ad.read_h5ad(shared("data/worm_neurons.h5ad"))
    fates = list(adata.uns["fates"])
    sccs.tl.future_fate(adata, list(adata.uns["root"]), fates, groupby="clusters", time="day")
    leaving = sccs.get.flow(adata).query("source in @fates and source != target")
    assert set(leaving["target"]) == {NOT_SAMPLED}


def test_unrelated_cells_get_no_ancestors():
    rng = np.random.default_rng(0)
    adata = sccs.datasets.time_course(1200, days=(2, 4, 6), n_vars=150, n_paths=1)
    counts = adata.X.toarray()
    other = (adata.obs["day"] == 6).to_numpy() & (rng.random(adata.n_obs) < 0.25)
    counts[other] = rng.poisson(rng.permutation(counts.mean(axis=0)), (other.sum(), adata.n_vars))
    adata.X = sparse.csr_matrix(counts)
    adata.obs["clusters"] = pd.Categorical(adata.obs["clusters"].astype(str).mask(other, "Other"))
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.pca(adata, 15)
    sc.pp.neighbors(adata, 20, transformer="sklearn")
    root_cfa(adata)
    assert list(sccs.get.flow(adata).query("target == 'Other'")["source"]) == [NOT_SAMPLED]
    assert list(adata.obsm["sccs_probability"]) == ["A", "B", "C"] and adata.obs["sccs_cfa_A"][other].isna().all()


@pytest.mark.parametrize("name", ["boolode_gonad", "bargaje_qpcr"])
def test_days_do_not_blur_decided_cells(name):
    adata = ad.read_h5ad(shared(f"data/{name}.h5ad"))
    errors = []
    for options in {"model": "ordering"}, {"time": "day"}:
        sccs.tl.future_fate(adata, list(adata.uns["root"]), list(adata.uns["fates"]), **options)
        errors.append(np.nanmean((adata.obsm["sccs_cfa"].to_numpy() - np.asarray(adata.obsm["truth"])) ** 2))
    assert errors[1] < 1.1 * errors[0]


@pytest.mark.parametrize("missing", [np.nan, -(2**31), "NA"])
@pytest.mark.parametrize("make", [four_days, days_that_overlap])
def test_cells_without_a_day_take_part_through_their_neighbours(make, missing):
    adata = make()
    dated = root_cfa(adata)
    cfa = adata.obsm["sccs_cfa"]
    undated = np.arange(adata.n_obs) % 19 == 0
    day = adata.obs["day"].astype(str if missing == "NA" else float).mask(undated, missing)
    assert root_cfa(adata, time=day, clones="clone" if "clone" in adata.obs else None) == pytest.approx(dated, abs=0.04)
    assert adata.obs["sccs_day"].isna().to_numpy().tolist() == undated.tolist()
    assert (adata.obsm["sccs_cfa"] - cfa)[undated].abs().mean().max() < 0.1
    sccs.tl.decisions(adata, n_draws=20)
    assert sccs.get.summary(adata, groupby="sccs_day", full=True)["n_cells"].sum() >= 3 * (~undated).sum()


@pytest.mark.parametrize(
    ("spelt", "suggested"),
    [
        ([0, 2, 3, 1], "'0', '2', '3', '1'"),
        (["E9", "E95", "E10", "E105"], "'E9', 'E95', 'E10', 'E105'"),
        (pd.Categorical(["early", "mid", "late", "late"], ["early", "late", "mid"], True), "'early', 'mid', 'late'"),
    ],
)
def test_times_that_the_cells_contradict_are_refused(refused, spelt, suggested):
    adata = four_days()
    time = pd.Series(spelt).iloc[np.unique(adata.obs["day"], return_inverse=True)[1]].set_axis(adata.obs_names)
    refused(adata, "time_backward", f"suggests the order {suggested}", time=time)


def test_a_large_day_that_was_sorted_for_the_fates_is_let_through():
    adata = course(3000, days=(2, 3.5, 4.5))
    adata = kept(adata, (adata.obs["day"] != 3.5) | (adata.obs["clusters"] != "Root"))
    assert root_cfa(adata) == pytest.approx(truth(adata), abs=0.08)


def test_one_dying_cell_does_not_decide():
    adata = course(days=(1.5, 6), growth=0.5)
    rate = adata.obs["true_growth"].to_numpy(copy=True)
    before = root_cfa(adata, growth=rate)
    rate[np.flatnonzero((adata.obs["day"] == 6) & (adata.obs["clusters"] == "B"))[0]] = -3
    assert root_cfa(adata, growth=rate) == pytest.approx(before, abs=0.02)
