from importlib import import_module

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from conftest import copied
from fits import with_a_false_fate
from helpers import AWKWARD, SIMULATED, refuses, reloaded, shared, shuffled, texts
from reports import report_without_images

import sccs_ext as sccs
from sccs_ext._display.decisions import tree_sentence
from sccs_ext._store.fit import Fit

TREE = [[["A", "B"], "C"], "D"]
SPLITS = ["A, B, C | D", "A, B | C", "A | B"]


def from_counts(adata):
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.pca(adata, 15)
    sc.pp.neighbors(adata, 20, transformer="sklearn")
    return adata


def decided(adata, root="Root", fates=("A", "B", "C", "D"), groupby="clusters"):
    sccs.tl.future_fate(adata, root, fates, groupby=groupby, model="ordering")
    sccs.tl.decisions(adata, n_draws=32)
    return adata


comb = copied("comb", lambda: decided(from_counts(sccs.datasets.switches(1600, tree=TREE, n_vars=200, rng=3))))


def test_a_comb_is_found_in_its_order(comb, tmp_path):
    table = sccs.get.decisions(reloaded(comb, tmp_path))
    assert table["split"].tolist() == SPLITS
    assert table.loc[1, ["left", "right"]].tolist() == ["A, B", "C"]
    assert table["precedes"].tolist() == ["A, B | C; A | B", "A | B", ""]
    assert table["share"].iloc[0] == pytest.approx(1) and (table["support"] >= 0.95).all()
    assert table.eval("start < middle < end and middle_low <= middle <= middle_high and middle_low < middle_high").all()
    # The simulated switches tip 0.5 apart in the cells' true age.
    ordering = sccs.get.cells(comb)["ordering"]
    ages = []
    for middle, last in zip(table["middle"], "DCB", strict=True):
        facing = comb.obsm["true_probability"].loc[:, :last].sum(axis=1) > 0.9
        nearest = (ordering[facing] - middle).abs().nsmallest(50).index
        ages.append(comb.obs["true_maturity"][nearest].median())
    assert np.diff(ages) == pytest.approx([0.5, 0.5], abs=0.25)


def test_chances_agree_with_the_fit_and_the_truth(comb):
    chance = comb.obsm["sccs_decisions"]
    assert list(chance) == ["A, B, C", "D", "A, B", "C", "A", "B"]
    product = (chance["A, B, C"] * chance["A, B"] * chance["A"]).dropna()
    assert product.to_numpy() == pytest.approx(comb.obsm["sccs_cfa"]["A"][product.index].to_numpy())
    assert chance["A"][comb.obs["clusters"] == "D"].isna().mean() > 0.95
    truth = comb.obsm["true_probability"][comb.obs["states"] == "A+B"]
    assert chance["A"].corr(truth["A"] / (truth["A"] + truth["B"])) > 0.6
    assert sccs.get.cells(comb)["decisions_A, B"].equals(chance["A, B"])


def test_names_orders_and_unnamed_intermediates_change_no_tree(comb, tmp_path):
    expected = sccs.get.decisions(comb)
    renamed = decided(shuffled(comb), fates=dict(zip([*AWKWARD, "x, y"], "DBCA", strict=True)))
    renamed = reloaded(renamed, tmp_path)
    table = sccs.get.decisions(renamed)
    chance = sccs.get.cells(renamed)["decisions_x, y"][comb.obs_names]
    assert chance.corr(comb.obsm["sccs_decisions"]["A"]) > 0.999
    assert "x, y" in " ".join(texts(sccs.pl.decisions(renamed, show=False).figure))
    assert table["split"].tolist()[1:] == ["=1+1, x, y | $a_$ é/1", "=1+1 | x, y"]
    assert table["middle"].to_numpy() == pytest.approx(expected["middle"].to_numpy(), abs=0.02)


def test_unnamed_intermediates_are_in_the_tree_the_plot_and_the_genes(comb):
    assert sccs.get.decisions(decided(comb, groupby="states"))["split"].tolist() == SPLITS
    assert len(sccs.pl.decisions(comb, show=False).collections[-1].get_offsets()) > 0.95 * comb.n_obs
    sccs.tl.fate_genes(comb, split="A | B", n_draws=10)
    states = comb.obs["states"].value_counts()
    assert sccs.get.genes(comb)["n"][0] > 0.8 * states["A+B"] + (states["A"] + states["B"]) / 3


def test_the_seed_alone_decides_the_draws(comb):
    expected = sccs.get.decisions(comb)
    pd.testing.assert_frame_equal(sccs.get.decisions(sccs.tl.decisions(comb, n_draws=32, copy=True)), expected)
    other = sccs.get.decisions(sccs.tl.decisions(comb, n_draws=32, confidence=0.5, rng=1, copy=True))
    assert other["middle"].equals(expected["middle"])
    assert other.eval("middle_high - middle_low").sum() < expected.eval("middle_high - middle_low").sum()


def test_a_new_fit_drops_the_tree(comb):
    with pytest.warns(sccs.FindingWarning, match="decisions"):
        sccs.tl.future_fate(comb, "Root", ["A", "B", "C"], groupby="clusters", model="ordering")
    assert "sccs_decisions" not in comb.obsm
    refuses(comb, "Run `sccs.tl.decisions` first", sccs.tl.fate_genes, split="A | B")


def test_the_worm_has_its_known_sisters():
    adata = ad.read_h5ad(shared("data/worm_neurons.h5ad"))
    sccs.tl.future_fate(adata, list(adata.uns["root"]), list(adata.uns["fates"]), groupby="clusters", model="ordering")
    sccs.tl.decisions(adata)
    assert set(sccs.get.decisions(adata)["split"][1:]) == {"ASG | AWA", "ADF | AWB"}


def test_a_doubted_fate_is_named(sim):
    with pytest.warns(sccs.FindingWarning, match="did not pass for .*'D'"):
        sccs.tl.decisions(with_a_false_fate(sim), n_draws=20)


def test_fates_that_part_at_one_point_stay_one_fork():
    adata = decided(from_counts(sccs.datasets.lineages(1200, shares=[1] * 4, n_vars=150, n_paths=1)))
    row = sccs.get.decisions(adata).squeeze()
    assert (row["left"], row["right"], row["n_branches"]) == ("A", "B | C | D", 4) and np.isnan(row["support"])
    assert adata.obsm["sccs_decisions"].to_numpy() == pytest.approx(adata.obsm["sccs_cfa"].to_numpy())


def test_a_time_course_has_windows_in_its_own_units():
    adata = from_counts(sccs.datasets.time_course(900, days=(1, 3, 4, 6), shares=(1, 1), n_vars=150, n_paths=1))
    adata.obs["hour"] = 24 * adata.obs["day"] + 100
    tables = {}
    for unit in ("day", "hour"):
        sccs.tl.future_fate(adata, "Root", ["A", "B"], groupby="clusters", time=unit)
        sccs.tl.decisions(adata, n_draws=20)
        tables[unit] = sccs.get.decisions(adata).filter(like="time_").squeeze()
    days = tables["day"]
    assert tables["hour"].to_numpy() == pytest.approx(24 * days.to_numpy() + 100, rel=0.01)
    # Cells choose between days 2 and 4, and are labelled as a fate about a day later.
    assert 1 < days["time_start"] < days["time_middle"] < days["time_end"] < 6 and 2 < days["time_middle"] < 4
    assert days[["time_start_low", "time_end_high"]].tolist() == [1, 6]


def test_a_given_tree_is_kept_and_judged(comb):
    with pytest.warns(sccs.FindingWarning, match=r"C, D \(0%\)"):
        sccs.tl.decisions(comb, [["C", "D"], ["B", "A"]], n_draws=20, key_added="mine")
    support = sccs.get.decisions(comb, result="mine").set_index("split")["support"]
    assert support.to_dict() == {"C, D | A, B": 0, "C | D": 0, "B | A": 1}
    assert sccs.get.decisions(comb)["split"].tolist() == SPLITS and "sccs_mine_decisions" in comb.obsm


def test_a_fork_of_three_is_put_in_words(comb):
    sccs.tl.decisions(comb, [["A", "B"], "C", "D"], n_draws=20)
    assert tree_sentence(Fit(comb, "sccs")) == (
        "In the given tree, cells first choose among C, D and a shared path to A or B. "
        "Later they choose between A and B. This grouping of the fates held in all repeats with resampled cells."
    )
    comb.uns["sccs"]["results"]["decisions"]["params"]["tree"] = "found"
    assert "these data cannot tell whether one leaves sooner" in tree_sentence(Fit(comb, "sccs"))


def test_refusals(comb):
    refuses(comb, "lacks 'D'", sccs.tl.decisions, [["A", "B"], "C"])
    refuses(comb, "repeats 'A'", sccs.tl.decisions, [["A", "B"], ["A", "C", "D"]])
    refuses(comb, "nested lists", sccs.tl.decisions, "((A,B),(C,D))")
    refuses(comb, "Did you mean 'D'", sccs.tl.decisions, [["A", "B"], ["C", "d"]])
    refuses(comb, "nested lists", sccs.tl.decisions, {"AB": ["A", "B"], "CD": ["C", "D"]})
    refuses(comb, "nested lists", sccs.tl.decisions, [])
    refuses(comb, "None", sccs.tl.decisions, [["A", "B"], ["C", "D", None]])
    refuses(comb, "n_draws", sccs.tl.decisions, n_draws=5)
    refuses(comb, "confidence", sccs.tl.decisions, confidence=95)
    refuses(comb, "two or more branches", sccs.tl.fate_genes, split=[["A", "B"]])
    refuses(comb, "two or more branches", sccs.tl.fate_genes, split=True)
    refuses(comb[:900].copy(), "subset", sccs.tl.decisions)
    refuses(comb, "Did you mean 'A . B'", sccs.tl.fate_genes, split="A|B")
    refuses(comb, "from 0 to 2", sccs.tl.fate_genes, split=3)
    refuses(comb, "share no fate", sccs.tl.fate_genes, split=[["A", "B"], "A"])
    refuses(comb, "no `metric`", sccs.tl.fate_genes, split=0, metric="dfr")


def test_two_fates_and_the_original_model(sim):
    sccs.tl.future_fate(sim, **SIMULATED | {"fates": ["A", "B"]}, model="original")
    sccs.tl.decisions(sim, n_draws=20)
    assert sccs.get.decisions(sim).loc[0, ["split", "support"]].tolist() == ["A | B", 1]


def test_a_split_has_its_own_genes(comb):
    sccs.tl.fate_genes(comb, split="A, B | C", n_draws=20)
    top = sccs.get.genes(comb, "A, B", n=5)
    assert set(top["versus"]) == {"C"} and (top["padj"] < 0.01).all()
    assert set(comb.var["branch"][top["gene"]]) == {"A+B"}
    assert [ax.get_title() for ax in sccs.pl.genes(comb, show=False)] == ["A, B vs C", "C vs A, B"]
    sets = {name: genes.index for name, genes in comb.var.groupby("branch", observed=True)}
    sccs.tl.enrichment(comb, sets, method="ranking")
    assert sccs.get.enrichment(comb, n=1)["term"].tolist() == ["A+B", "C"]
    sccs.tl.fate_genes(comb, split=2, n_draws=20)
    table = sccs.get.genes(comb)
    branch = comb.var["branch"][table.query("fate == 'A' and padj < 0.05")["gene"]]
    assert branch.isin(["A", "B"]).sum() >= 8 and branch.isin(["A", "B"]).mean() > 0.7
    sccs.tl.fate_genes(comb, split=["A", "B"], n_draws=20)
    pd.testing.assert_frame_equal(sccs.get.genes(comb), table)


def test_the_plot_in_two_inches(comb):
    figure = plt.figure(figsize=(3, 3))
    ax = sccs.pl.decisions(comb, x="ordering", ax=figure.add_axes((0.2, 0.2, 2 / 3, 2 / 3)))
    figure.canvas.draw()
    table = sccs.get.decisions(comb)
    assert [line.get_xdata()[0] for line in ax.lines if line.get_gid() == "fork"] == table["middle"].tolist()
    tips = [text for text in ax.texts if text.get_gid() == "tip"]
    share = comb.obsm["sccs_cfa"][comb.obs["clusters"] == "Root"].mean()
    assert [text.get_text() for text in tips] == [f"{fate}  {share[fate]:.2f}" for fate in "ABCD"]
    assert all(ax.bbox.contains(*corner) for text in tips for corner in text.get_window_extent().corners())
    outlines = [part.get_paths()[0].vertices for part in ax.collections if part.get_gid() == "branch"]
    widths = np.array([np.ptp(xy[xy[:, 0] == xy[:, 0].max(), 1]) for xy in outlines])
    assert widths / widths.sum() == pytest.approx(share.to_numpy())
    assert len(ax.collections[-1].get_offsets()) == comb.n_obs
    assert len(sccs.pl.decisions(comb[::3], "decisions_A", show=False).collections[-1].get_offsets()) == 534


def test_the_plot_is_by_rank(comb):
    ax = sccs.pl.decisions(comb, show=False)
    ordering = comb.obs["sccs_ordering"]
    before = [(ordering < middle).mean() for middle in sccs.get.decisions(comb)["middle"]]
    assert [line.get_xdata()[0] for line in ax.lines if line.get_gid() == "fork"] == pytest.approx(before, abs=1e-3)
    places = np.asarray(ax.collections[-1].get_offsets())[:, 0]
    assert np.sort(places) == pytest.approx(np.linspace(0, 1, comb.n_obs), abs=3e-3)


def test_the_report(comb, tmp_path, monkeypatch):
    monkeypatch.setattr(import_module("sccs_ext.report._page"), "_OF_THE_FIT", {})  # the fit's own figures are slow
    sccs.tl.fate_genes(comb, split=1, n_draws=10)
    page = report_without_images(comb, tmp_path / "report").read_text(encoding="utf-8")
    assert (
        "Cells first choose between D and a shared path to A, B or C. Later they choose between C and" in page
        and "figures/decisions" in page
    )
    assert "each branch of the split A, B | C" in page
