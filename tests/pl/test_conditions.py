"""The plots of a comparison draw the numbers of its tables."""

import gzip
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import SIMULATED, refuses, reloaded, texts
from reports import report_without_images

import sccs_ext as sccs

PLOTS = ["replicates", "effects", "causes", "divergence", "condition_trends", "condition_heatmap", "condition_stars"]


@pytest.fixture(scope="module")
def compared():
    adata = sccs.datasets.furcation(1500, conditions=["$x$", "WT", "_y"], replicates=3, effect=[2, 0, 4], n_vars=0)
    adata.obs["age"] = adata.obs["replicate"].cat.codes.astype(int) % 3 * 100
    adata.obs["sex"] = adata.obs["replicate"].cat.codes % 2 == 0
    sccs.tl.future_fate(adata, **SIMULATED)
    sccs.tl.compare_conditions(adata, "condition", "replicate", reference="WT", all_pairs=True)
    for name, design in (("two", "~ condition * sex"), ("trend", "~ age")):
        sccs.tl.compare_conditions(adata, replicate="replicate", design=design, key_added=name, log_ratio=("A", "B"))
    return adata


def points(ax):
    return np.asarray(ax.collections[-1].get_offsets())


def test_replicates_are_the_tested_values_and_bars_differ_by_the_effect(compared):
    ax = sccs.pl.replicates(compared, "cfa_A", show=False)
    assert list(points(ax)[:, 1]) == list(sccs.get.replicates(compared, "cfa_A")["value"])
    bars = [segment[0, 1] for segment in ax.collections[0].get_segments()]
    effects = sccs.get.comparison(compared, "cfa_A").query("earlier == 'WT'")["effect"]
    assert np.subtract(bars[1:], bars[0]) == pytest.approx(list(effects))
    assert ax.get_ylabel() == "Chance of A (CFA)"


def test_by_default_replicates_are_shares_of_the_fate_cells(compared):
    obs = compared.obs.query("clusters != 'Root'")
    shares = pd.crosstab(obs["replicate"], obs["clusters"], normalize="index")
    order = sccs.get.replicates(compared)["replicate"].unique()
    for fate, ax in zip("ABC", sccs.pl.replicates(compared, show=False), strict=True):
        assert list(points(ax)[:, 1]) == pytest.approx(list(shares.loc[order, fate]))
        assert ax.get_ylabel() == "Share of the fate cells" and ax.get_ylim()[0] < 0


def test_an_untested_cause_has_no_panel(compared):
    adata = compared.copy()
    sccs.tl.compare_conditions(adata, "condition", "replicate", conditions=["WT", "_y"], population="selected")
    titles = [ax.get_title().split()[0] for ax in sccs.pl.causes(adata, show=False)]
    assert "Lean" not in titles and "Abundance" in titles


def test_noise_is_not_magnified(compared):
    ax = sccs.pl.replicates(compared, "dfr", show=False)
    assert np.ptp(points(ax)[:, 1]) < 0.05 and np.ptp(ax.get_ylim()) > 0.2 and ax.get_ylim()[1] <= 1.02


def test_effects_show_abundance_against_the_reference(compared):
    axes = sccs.pl.effects(compared, show=False)
    assert [ax.get_title() for ax in axes] == ["$x$ - WT", "_y - WT"]
    rows = sccs.get.comparison(compared, "abundance").query("contrast == '_y - WT'")
    assert list(points(axes[1])[:, 0]) == list(rows["effect"])
    assert [list(line[:, 0]) for line in axes[1].collections[0].get_segments()] == rows[
        ["ci_low", "ci_high"]
    ].values.tolist()
    assert len(points(sccs.pl.effects(compared, ["cfa", "dfr"], contrasts="_y - $x$", show=False))) == 4
    refuses(compared, "Did you mean", sccs.pl.effects, contrasts="_y - wt")


def test_causes_stand_side_by_side(compared):
    axes = sccs.pl.causes(compared, contrasts="_y - WT", show=False)
    for ax, metric in zip(axes, ("lean", "steering", "abundance", "maturity"), strict=True):
        assert list(points(ax)[:, 0]) == list(
            sccs.get.comparison(compared, metric).query("later == '_y' and earlier == 'WT'")["effect"]
        )


def test_curves(compared):
    ax = sccs.pl.divergence(compared, contrasts="_y - WT", show=False)[0]
    curve = sccs.get.divergence(compared, "steering_A").query("contrast == '_y - WT'")
    assert points(ax).tolist() == curve[["ordering", "effect"]].to_numpy().tolist()
    curve = sccs.get.condition_trends(compared, "cfa_A").query("condition == '$x$'")
    assert list(sccs.pl.condition_trends(compared, "cfa_A", show=False).lines[0].get_ydata()) == list(curve["mean"])


def test_heatmaps(compared):
    ax = sccs.pl.condition_heatmap(compared, "steering", by="replicate", show=False)
    values = sccs.get.replicates(compared, "steering")
    assert list(ax.collections[0].get_array().ravel()) == list(values["value"])
    assert ax.get_yticklabels()[0].get_text() == "WT (ref.): WT_1"
    means = values.groupby(["condition", "fate"], sort=False)["value"].mean()
    ax = sccs.pl.condition_heatmap(compared, "steering", show=False)
    assert list(ax.collections[0].get_array().ravel()) == pytest.approx(list(means))
    pairs = sccs.get.comparison(compared, "cfa_A").query("test == 'pair'")
    drawn = sccs.pl.posthoc(compared, "cfa_A", show=False).collections[0].get_array()
    assert list(drawn.compressed()) == list(pairs["effect"])
    refuses(compared, "each fate", sccs.pl.condition_heatmap, "dfr")
    refuses(compared, "terms, not pairs", sccs.pl.posthoc, result="two")


def test_stars_and_heatmaps_mark_what_is_not_significant(compared):
    tests = sccs.get.comparison(compared, "cfa").query("earlier == 'WT'").set_index(["later", "fate"])
    means = sccs.get.replicates(compared, "cfa").groupby(["condition", "fate"])["value"].mean()
    cells = iter(sccs.pl.condition_heatmap(compared, show=False).texts)
    marked = []
    for condition, ax in zip(["WT", "$x$", "_y"], sccs.pl.condition_stars(compared, show=False), strict=True):
        for fate, tip in zip("ABC", (text for text in ax.texts if text.get_gid() == "tip"), strict=True):
            marked.append(condition != "WT" and tests.loc[(condition, fate), "padj"] > 0.05)
            for text in (tip.get_text(), next(cells).get_text()):
                assert f"{means[condition, fate]:.2f}" in text and text.endswith("n.s.") == marked[-1]
    assert any(marked)


@pytest.mark.parametrize("name", PLOTS)
def test_the_reference_shows_without_a_caption(compared, name):
    shown = " ".join(texts(getattr(sccs.pl, name)(compared, return_fig=True, caption=False))).replace("\n", " ")
    assert "WT (ref.)" in shown or "- WT" in shown


def test_formulas_in_the_report(compared, tmp_path):
    page = report_without_images(compared, tmp_path / "report").read_text(encoding="utf-8")
    assert "points more towards A" in page and "the linear model ~ condition * sex" in page
    assert "Out of date" not in page
    ax = sccs.pl.replicates(compared, "log_ratio", result="trend", show=False)
    assert set(points(ax)[:, 0]) == {0, 100, 200}


def test_a_comparison_of_format_1_is_drawn_as_it_was_saved(tmp_path):
    saved = Path(__file__).parents[1] / "saved" / "format_1.h5ad.gz"
    (tmp_path / "old.h5ad").write_bytes(gzip.decompress(saved.read_bytes()))
    adata = ad.read_h5ad(tmp_path / "old.h5ad")
    stored = adata.uns["sccs"]["results"]["compare_conditions"]["replicates"].query(
        "metric == 'cfa' and fate == '=1+1'"
    )
    ax = sccs.pl.replicates(adata, "cfa_=1+1", show=False)
    assert list(points(ax)[:, 1]) == list(stored["value"])
    assert ax.get_ylim()[0] < stored["value"].min() < stored["value"].max() < ax.get_ylim()[1]
    assert set(sccs.get.comparison(adata)["method"]) == {"permutation"}
    refuses(adata, "Compare again", sccs.pl.causes)
    refuses(adata, "compare_conditions` again", sccs.pl.divergence)


def test_a_comparison_without_curves_is_saved_and_reported(tmp_path):
    adata = sccs.datasets.furcation(500, conditions=2, replicates=2, n_vars=0, n_neighbors=10)
    sccs.tl.future_fate(adata, **SIMULATED, model="original")
    sccs.tl.compare_conditions(adata, "condition", "replicate", metrics=["abundance_A", "maturity"])
    adata = reloaded(adata, tmp_path)
    assert list(sccs.get.causes(adata)[["fate", "steering"]].iloc[0]) == ["A", "unknown"]
    assert "the share of A cells" in report_without_images(adata, tmp_path / "report").read_text(encoding="utf-8")
    refuses(adata, "has a curve", sccs.pl.divergence)
    refuses(adata, "no values of", sccs.pl.condition_trends)
