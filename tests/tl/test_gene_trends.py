import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from conftest import copied
from helpers import SIMULATED, refuses, reloaded, shuffled

import sccs_ext as sccs


def with_known_trends():
    base = sccs.datasets.furcation(3000, conditions=2, n_vars=0, n_neighbors=10)
    time = base.obs["latent_time"].to_numpy()
    genes = {f"peak{at}": 2 * np.exp(-(((time - at) / 0.12) ** 2)) for at in (0.7, 0.3, 0.5)}
    genes["late_A"] = 8 * np.maximum(time - 0.7, 0) * (base.obs["clusters"] == "A").to_numpy()
    genes["treated"] = (time > 0.7) * (base.obs["condition"] == "treated").to_numpy()
    rng = np.random.default_rng(0)
    samples = base.obs["replicate"].cat.codes
    genes |= {f"flat{i}": 0.1 * rng.normal(size=samples.max() + 1)[samples] for i in range(100)}
    values = 1 + np.column_stack(list(genes.values())) + 0.3 * rng.normal(size=(3000, len(genes)))
    adata = ad.AnnData(values, base.obs, pd.DataFrame(index=list(genes)), uns=base.uns)
    sccs.tl.future_fate(adata, **SIMULATED, model="original")
    sccs.tl.gene_trends(adata, x="ordering", condition="condition", replicate="replicate", n_clusters=4)
    return adata


known = copied("known", with_known_trends)


def test_peaks_clusters_and_partings(known, tmp_path):
    adata = reloaded(known, tmp_path)
    table = sccs.get.gene_trends(adata, "A").set_index("gene").loc[["peak0.3", "peak0.5", "peak0.7"]]
    assert list(table["peak"]) == pytest.approx([0.3, 0.5, 0.7], abs=0.03)
    assert list(table["cluster"]) == [1, 2, 3]
    parted = sccs.get.trend_partings(adata, ["A", "B"]).set_index("gene")
    assert parted.loc["late_A", "parting"] == pytest.approx(0.7, abs=0.05)
    assert not parted.index.str.startswith("flat").any()


def test_conditions_are_judged_by_replicate(known):
    found = sccs.get.trend_differences(known).query("padj < 0.01")
    assert set(found["gene"]) == {"treated"} and set(found["contrast"]) == {"treated - control"}
    assert (found["effect"] > 0).all()
    refuses(known, "replicate", sccs.tl.gene_trends, condition="condition")


def test_the_default_axis_is_the_rank_and_changes_no_test(known):
    by_value = sccs.get.trend_differences(known)
    sccs.tl.gene_trends(known, condition="condition", replicate="replicate")
    pd.testing.assert_frame_equal(sccs.get.trend_differences(known), by_value)
    assert sccs.pl.cascade(known, "A", show=False).get_xlim() == pytest.approx((-1, 1), abs=0.05)
    assert sccs.pl.trends(known, "late_A", show=False).get_xlabel() == "Rank in latent_time"


def test_curves_are_the_same_stored_or_not(known):
    stored = sccs.get.trend_curves(known, "late_A")
    pd.testing.assert_frame_equal(sccs.get.trend_curves(known, "late_A", use_raw=False), stored, atol=1e-5)
    known.X = None
    line = sccs.pl.trends(known, "late_A", show=False).lines[0]
    assert line.get_xydata() == pytest.approx(stored.query("fate == 'A'")[["ordering", "mean"]].to_numpy())


def test_plots_and_report(known, tmp_path):
    ax = sccs.pl.cascade(known, "B", ["peak0.7", "peak0.3", "peak0.5"], show=False)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["peak0.3", "peak0.5", "peak0.7"]
    assert len(sccs.pl.trend_clusters(known, "A", show=False)) == 4
    control, treated = sccs.pl.trends(known, "treated", fate="A", groupby="condition", show=False).lines
    assert treated.get_ydata()[-5] - control.get_ydata()[-5] == pytest.approx(1, abs=0.25)
    dots = sccs.pl.trends(known, "late_A", n_bins=2, show=False).collections[-1].get_offsets()
    assert np.asarray(dots) == pytest.approx(
        sccs.get.trends(known, "late_A", n_bins=2)[["ordering", "mean"]].to_numpy()
    )
    assert "penalised cubic splines" in sccs.report(known, tmp_path / "report").read_text(encoding="utf-8")


def test_a_gene_that_only_one_path_has(known):
    known.X[:, 0] *= (known.obs["clusters"] == "A").to_numpy()
    sccs.tl.gene_trends(known, known.var_names[0], condition="condition", replicate="replicate")
    assert sccs.get.trend_differences(known)["fate"].tolist() == ["A"]


def test_an_ordering_of_a_few_days(sim):
    sim.obs["day"] = np.ceil(3 * sim.obs["latent_time"])
    sccs.tl.future_fate(sim, **SIMULATED, ordering="day", model="ordering")
    for axis in ("ordering", "rank"):
        sccs.tl.gene_trends(sim, ["marker_A"], x=axis)
        change = sccs.get.gene_trends(sim).set_index("fate")["change"]
        assert change["A"] > 0 > change["B"]
    refuses(sim, "Did you mean 'marker_A'", sccs.tl.gene_trends, "Marker_A")


def counted(fit, *, depth=1.0, fold=1.0, shift=0.0, n_changed=20):
    """Counts of 300 genes in 3 v 3 mice. The first ones change by `fold`, and treated cells' ordering by `shift`."""
    rng = np.random.default_rng(0)
    mouse = rng.integers(6, size=fit.n_obs)
    treated = mouse >= 3
    time = fit.obs["latent_time"].to_numpy()[:, None]
    level = np.exp(rng.normal(0, 1, 300) + rng.normal(0, 1.5, 300) * time + 0.05 * rng.normal(size=(6, 300))[mouse])
    level[treated, :n_changed] *= fold
    level[treated] *= depth
    adata = ad.AnnData(rng.poisson(level).astype(float), fit.obs[["clusters"]], obsp=dict(fit.obsp), uns={})
    adata.obs = adata.obs.assign(
        mouse=mouse.astype(str), arm=np.where(treated, "b", "a"), t=time[:, 0] + shift * treated
    )
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sccs.tl.future_fate(adata, **SIMULATED, model="ordering", ordering="t")
    return adata


def differences(adata, **options):
    sccs.tl.gene_trends(adata, condition="arm", replicate="mouse", n_clusters=1, **options)
    return sccs.get.trend_differences(adata, "A").set_index("gene")


@pytest.mark.parametrize("nuisance", [{"depth": 0.25}, {"shift": 0.1}])
def test_depth_and_a_shifted_ordering_change_no_gene(sim, nuisance):
    table = differences(counted(sim, **nuisance))
    assert table[["padj", "padj_whole"]].min(axis=None) > 0.05
    assert abs(table["log2fc_whole"].median()) < 0.05


def test_a_fold_change_along_the_whole_path_in_any_scale(sim):
    adata = counted(sim, depth=0.5, fold=2)
    table = differences(adata)
    changed = table.index.astype(int) < 20
    assert (table["padj_whole"][changed] < 0.05).mean() > 0.8 and (table["padj_whole"][~changed] < 0.05).sum() <= 2
    assert table["log2fc_whole"][changed].median() == pytest.approx(1, abs=0.1)
    adata.layers["plain"] = np.expm1(adata.X)
    adata.layers["scaled"] = sc.pp.scale(adata.X, copy=True)
    pd.testing.assert_frame_equal(differences(adata, layer="plain"), table)
    refuses(adata, "scaled or centred", sccs.tl.gene_trends, condition="arm", replicate="mouse", layer="scaled")


def test_many_genes_that_rise_do_not_make_the_others_fall(sim):
    table = differences(counted(sim, fold=3, n_changed=75))
    others = table[table.index.astype(int) >= 75]
    assert abs(others["log2fc_whole"].median()) < 0.04 and (others["padj_whole"] < 0.05).mean() < 0.04


def test_names_and_the_order_of_cells_and_genes_change_no_difference(sim):
    adata = counted(sim, depth=0.5, fold=2)
    table = differences(adata)
    other = shuffled(adata)[:, ::-1].copy()
    other.obs["arm"] = other.obs["arm"].map({"a": "z", "b": "y"}).astype(str)
    found = differences(other).loc[table.index]
    assert np.log(found["pvalue_whole"]).to_numpy() == pytest.approx(np.log(table["pvalue_whole"]), abs=1e-3)
    assert found["log2fc_whole"].abs().to_numpy() == pytest.approx(table["log2fc_whole"].abs(), abs=1e-4)
