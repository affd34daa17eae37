"""`tl.trace`, and its tables, plots and genes."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from courses import COURSE, days_that_overlap
from helpers import AWKWARD, PANCREAS, refuses, reloaded, shuffled, snapshot, texts
from reports import report_without_images
from scipy import sparse

import sccs_ext as sccs

FATES = ["A", "B", "C"]


@cache
def _fitted(**options):
    return sccs.tl.future_fate(days_that_overlap(), **COURSE, **options, copy=True)


def fitted(**options):
    return _fitted(**options).copy()


def last(adata, label):
    return (adata.obs["clusters"] == label) & (adata.obs["day"] == 5)


@pytest.mark.parametrize("kind", ["snapshot", "original", "course", "clones", "known shares"])
def test_a_whole_fates_ancestors_are_its_probability(kind):
    if kind in ("snapshot", "original"):
        adata = sccs.datasets.furcation(500)
        sccs.tl.future_fate(adata, "Root", FATES, **{"model": "original"} if kind == "original" else {})
    elif kind == "known shares":
        shares = {"A": 0.6, "B": 0.2, "C": 0.2}
        adata = sccs.tl.future_fate(days_that_overlap(), **COURSE, clones="clone", fate_shares=shares, copy=True)
    else:
        adata = fitted(clones="clone") if kind == "clones" else fitted()
    sccs.tl.trace(adata, "B")
    assert adata.obs["sccs_ancestors"].to_numpy() == pytest.approx(adata.obsm["sccs_probability"]["B"], abs=1e-4)


def test_part_of_a_fate_is_traced_both_ways():
    adata = days_that_overlap()
    first = adata.obs["day"] == 1.5
    truth = adata.obsm["true_probability"]
    sccs.tl.future_fate(adata, "Root", {"AB": ["A", "B"], "C": "C"}, time="day")
    sccs.tl.trace(adata, last(adata, "A"))
    chance = adata.obs["sccs_ancestors"]
    assert chance[first].corr(truth["A"]) > 0.2 > chance[first].corr(truth["B"])
    middle = (adata.obs["day"] == 2.5) & (adata.obs["clusters"] == "Root")
    likely = middle & (chance > chance[middle].quantile(0.8))
    sccs.tl.trace(adata, likely, direction="descendants")
    weights = adata.obs["sccs_descendants"]
    assert weights.groupby(adata.obs["day"]).sum(min_count=1).tolist() == pytest.approx(
        [np.nan] * 2 + [1, 1], nan_ok=True
    )
    assert weights[last(adata, "A")].mean() > 1.5 * weights[last(adata, "B")].mean()
    assert "sccs_ancestors" in adata.obs


def test_later_cells_are_no_ancestors_and_cells_without_a_day_no_descendants():
    adata = days_that_overlap()
    adata.obs.loc[adata.obs_names[:8], "day"] = np.nan
    sccs.tl.future_fate(adata, **COURSE)
    day = adata.obs["day"]
    cells = (day == 2.5) & (adata.obs["clusters"] == "Root")
    sccs.tl.trace(adata, cells)
    sccs.tl.trace(adata, cells, direction="descendants")
    assert adata.obs["sccs_ancestors"][cells].to_numpy() == pytest.approx(1)
    assert (adata.obs["sccs_ancestors"][day > 2.5] == 0).all()
    assert (adata.obs["sccs_descendants"].notna() == (day > 2.5)).all()
    assert set(sccs.get.flow(adata, "ancestors")["day"]) == {"1.5"}
    refuses(adata, "have no day", sccs.tl.trace, day.isna())


def test_refusals():
    adata = fitted()
    day = adata.obs["day"]
    refuses(adata, "selects no cells", sccs.tl.trace, day > 9)
    refuses(adata, "selects no cells", sccs.tl.trace, None)
    refuses(adata, "first day", sccs.tl.trace, day == 1.5)
    refuses(adata, "last day", sccs.tl.trace, day == 5, direction="descendants")
    refuses(adata, "direction", sccs.tl.trace, "A", direction="back")
    refuses(adata, "Choose another `key_added`", sccs.tl.trace, "A", key_added="descendants")
    refuses(adata, "no trace", sccs.get.flow, "ancestors")
    refuses(shuffled(adata), "subset or reordered", sccs.tl.trace, "A")


@pytest.mark.parametrize("direction", ["ancestors", "descendants"])
def test_cells_that_are_cut_off_are_refused(direction):
    adata = sccs.datasets.furcation(300)
    apart = (adata.obs["clusters"] == "Root").to_numpy() & (np.arange(300) % 40 == 0)
    sccs.pp.transition_matrix(adata, key_added="steps")
    kept = sparse.diags(1.0 * ~apart)
    adata.obsp["cut"] = kept @ adata.obsp["steps"] @ kept
    sccs.tl.future_fate(adata, "Root", FATES, transition="cut", model="original")
    refuses(adata, "No walk", sccs.tl.trace, apart, direction=direction)


def test_names_masks_and_a_reload_give_the_same(tmp_path):
    adata = fitted()
    cells = last(adata, "A")
    again = reloaded(adata, tmp_path)
    sccs.tl.trace(adata, cells)
    sccs.tl.trace(again, again.obs_names[cells][::-1], key_added="late")
    assert again.obs["sccs_late_ancestors"].to_numpy() == pytest.approx(adata.obs["sccs_ancestors"], abs=1e-9)
    assert "sccs_ancestors" not in again.obs


def test_the_flow_and_the_map_of_a_trace(tmp_path):
    adata = days_that_overlap()
    cells = last(adata, "A")
    adata.obs["clusters"] = adata.obs["clusters"].cat.rename_categories(dict(zip("ABC", AWKWARD, strict=True)))
    sccs.tl.future_fate(adata, **COURSE | {"fates": AWKWARD})
    sccs.tl.trace(adata, cells, key_added="late")
    adata = reloaded(adata, tmp_path, "zarr")
    obs = adata.obs
    table = sccs.get.flow(adata, "late")
    row = table.set_index(["day", "label"]).loc["3.5", AWKWARD[0]]
    chance = obs["sccs_late_ancestors"][obs["day"] == 3.5]
    own = chance[obs["clusters"] == AWKWARD[0]]
    assert row.tolist() == pytest.approx([len(own), own.sum() / chance.sum(), own.mean() / chance.mean()])
    pd.testing.assert_frame_equal(sccs.get.flow(shuffled(adata), "sccs_late_ancestors"), table)

    before = snapshot(adata)
    ax = sccs.pl.flow(adata, "late", show=False)
    assert sorted(bar.get_width() for bar in ax.patches if bar.get_width()) == pytest.approx(sorted(table["share"]))
    assert {AWKWARD[0], f"{row['enrichment']:.1f}x"} <= set(texts(ax.figure))
    axes = sccs.pl.fate_map(adata, "late", basis="pca", show=False)
    for panel, day in zip(axes, (1.5, 2.5, 3.5, 5), strict=True):
        drawn = np.asarray(panel.collections[-1].get_offsets())[:, 0]
        assert np.sort(drawn) == pytest.approx(np.sort(adata.obsm["X_pca"][obs["day"] == day, 0]))
        assert panel.get_title().startswith(f"Time {day:g}\n")
    assert snapshot(adata) == before
    sccs.tl.trace(adata, obs["day"] == 2.5, direction="descendants")
    titles = [ax.get_title() for ax in sccs.pl.fate_map(adata, "descendants", basis="pca", show=False)]
    assert titles == [f"Time {day}\nEnrichment of descendants" for day in (3.5, 5)]
    refuses(adata, "apart from other colours", sccs.pl.fate_map, ["late", "dfr"], basis="pca")


def test_the_map_is_split_as_the_star_is():
    adata = fitted()
    adata.obs["side"] = np.where(adata.obsm["X_pca"][:, 0] > 0, "right", None)
    axes = sccs.pl.fate_map(adata, ["dfr", "cfa_A"], basis="pca", split_by="side", show=False)
    assert [ax.get_title().split("\n")[0] for ax in axes] == ["right", "(missing)"] * 2
    assert np.asarray(axes[2].collections[-1].get_offsets())[:, 0].min() > 0


def test_genes_of_a_trace_and_the_report(tmp_path):
    adata = sccs.datasets.furcation(500, n_vars=12)
    sccs.tl.future_fate(adata, "Root", FATES)
    sccs.tl.trace(adata, (adata.obs["clusters"] == "B") & (adata.obs["latent_time"] > 0.8))
    sccs.tl.trace(adata, adata.obsm["sccs_cfa"]["C"].between(0.6, 0.9), direction="descendants")
    for trace, gene in [("descendants", "marker_C"), ("ancestors", "marker_B")]:
        sccs.tl.fate_genes(adata, metric=trace, n_draws=10)
        top = sccs.get.genes(adata).iloc[0]
        assert (top["gene"], top["inference"]) == (gene, "bootstrap") and top["padj"] < 0.05
    assert "Partial correlation with\nancestors" in texts(sccs.pl.genes(adata, return_fig=True))
    report_without_images(adata, tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Ancestors and descendants" in page and "the traced ancestors" in page
    assert pd.read_csv(tmp_path / "tables/descendants.csv")["share"].sum() == pytest.approx(1)
    with pytest.warns(sccs.FindingWarning, match="results_removed"):
        sccs.tl.trace(adata, "A")
    refuses(adata, "no such result", sccs.get.genes)


def test_on_the_pancreas_a_whole_fates_ancestors_are_its_probability(pancreas):
    sccs.tl.future_fate(pancreas, **PANCREAS)
    sccs.tl.trace(pancreas, "Beta")
    root = pancreas.obs["clusters"].isin(PANCREAS["root"])
    gap = pancreas.obs["sccs_ancestors"] - pancreas.obsm["sccs_probability"]["Beta"]
    assert gap[root].abs().max(skipna=False) < 1e-3
