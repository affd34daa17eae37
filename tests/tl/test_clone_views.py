"""`get.clones`, `pl.clones`, and genes against what clones became."""

from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from courses import COURSE, course
from helpers import refuses, reloaded, shuffled, texts
from reports import report_without_images

import sccs_ext as sccs


@cache
def _fitted():
    return sccs.tl.future_fate(course(1800, days=(2, 4, 6), n_clones=150), **COURSE, clones="clone", copy=True)


@pytest.fixture
def cloned():
    return _fitted().copy()


def mixed_up(adata, seed=0):
    return adata.obs["clone"].astype(str).groupby(adata.obs["day"]).transform(np.random.default_rng(seed).permutation)


def test_the_table_counts_each_clones_cells(cloned, tmp_path):
    table = sccs.get.clones(reloaded(cloned, tmp_path)).set_index("clone")
    obs = cloned.obs
    counts = pd.crosstab(obs["clone"], [obs["clusters"], obs["day"]]).loc[table.index]
    assert table["n_A_on_6"].tolist() == counts["A", 6].tolist()
    assert table["n_B"].tolist() == counts["B"].sum(axis=1).tolist()
    assert table["size"].tolist() == counts.sum(axis=1).tolist()
    fates = table[["n_A", "n_B", "n_C"]]
    tied = fates.eq(fates.max(axis=1), axis=0).sum(axis=1) > 1
    assert table["leading_fate"].isna().tolist() == tied.tolist()
    assert table["leading_fate"][~tied].tolist() == fates[~tied].idxmax(axis=1).str[2:].tolist()
    assert table["biased_to"].count() > 20
    assert sccs.get.clones(cloned, mixed_up(cloned))["biased_to"].count() == 0
    reordered = sccs.get.clones(shuffled(cloned), "clone").set_index("clone")
    pd.testing.assert_frame_equal(reordered.loc[table.index], table)


def test_barcodes_that_changed_after_the_fit_name_no_clone(cloned):
    adata = cloned.copy()
    adata.obs["clone"] = adata.obs["clone"].to_numpy()[::-1]
    assert sccs.get.clones(adata)["clone"].isin(adata.obs_names).all()


def test_the_plot_the_tree_and_the_report(tmp_path):
    adata = sccs.datasets.furcation(800, fates=4)
    labels = adata.obs["clusters"]
    rng = np.random.default_rng(0)
    adata.obs["clone"] = np.where(labels.isin(["A", "B"]), 0, 50) + rng.integers(50, size=800)
    sccs.tl.future_fate(adata, "Root", list("ABCD"))
    refuses(adata, "Pass barcodes", sccs.get.clones)
    sccs.tl.decisions(adata, [["A", "C"], ["B", "D"]], n_draws=20)
    assert "do not support the sisters A | C" in sccs.get.clones(adata, "clone").attrs["verdict"][1]
    sccs.tl.future_fate(adata, "Root", list("ABCD"), clones="clone")
    sccs.tl.decisions(adata, [["A", "B"], ["C", "D"]], n_draws=20)
    table = sccs.get.clones(adata)
    assert table.attrs["verdict"][1].startswith("The clones support the sisters")
    left, right = sccs.pl.clones(adata, show=False)
    counts = table.dropna(subset="pvalue")[["n_A", "n_B", "n_C", "n_D"]].to_numpy()
    shares = counts / counts.sum(axis=1, keepdims=True)
    assert sorted(left.images[0].get_array().tolist()) == sorted(shares.tolist())
    assert right.images[0].get_array()[0, 1:3].tolist() == pytest.approx(
        [np.log2(table.attrs["coupling"]["A"]["B"]), -3]
    )
    report_without_images(adata, tmp_path)
    assert "The clones support the sisters" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(pd.read_csv(tmp_path / "tables/clone_fates.csv")) == adata.obs["clone"].nunique()


def test_genes_against_clones_use_no_prediction(cloned):
    sccs.tl.fate_genes(cloned, clones="clone")
    table = sccs.get.genes(cloned)
    assert (table["padj"] < 0.05).groupby(table["fate"]).sum().min() >= 3
    assert set(table["inference"]) == {"clones"} and table["n"].iloc[0] <= 150
    for name in ("sccs_cfa", "sccs_probability", "sccs_without_sisters"):
        cloned.obsm[name].iloc[:] = 0.0
    sccs.tl.fate_genes(cloned, clones=cloned.obs["clone"].cat.rename_categories(lambda name: name[::-1]))
    pd.testing.assert_frame_equal(sccs.get.genes(cloned), table)
    sccs.tl.fate_genes(cloned, clones="clone", contrast=["A", "B"])
    assert "Partial correlation with\nits sisters' fates" in texts(sccs.pl.genes(cloned, return_fig=True))
    refuses(cloned, "takes no `metric`", sccs.tl.fate_genes, clones="clone", metric="dfr")
    refuses(cloned, "later day", sccs.tl.fate_genes, clones="clone", population=cloned.obs["day"] == 6)


def test_the_effect_is_a_partial_correlation_between_clones(cloned):
    obs = cloned.obs
    early = (obs["day"] == 2) & (obs["clusters"] == "Root") & (obs["clone"].cat.codes < 60)
    sccs.tl.fate_genes(cloned, clones="clone", population=early)
    top = sccs.get.genes(cloned, "A").iloc[0]
    later = obs[(obs["day"] > 2) & (obs["clusters"] != "Root")]
    cells = pd.DataFrame({"gene": cloned[:, top["gene"]].X.toarray().ravel(), "ordering": obs["sccs_ordering"]})
    means = cells[early].groupby(obs["clone"], observed=True).mean().assign(size=obs["clone"][early].value_counts())
    means = means.assign(share=(later["clusters"] == "A").groupby(later["clone"], observed=True).mean()).dropna()
    design = np.column_stack([np.ones(len(means)), means[["ordering", "size"]].rank()])
    pair = np.column_stack([means["gene"].rank(), means["share"]])
    residuals = pair - design @ np.linalg.lstsq(design, pair, rcond=None)[0]
    assert (top["effect"], top["n"]) == pytest.approx((np.corrcoef(residuals.T)[0, 1], len(means)))


def test_shuffled_clones_give_no_genes_even_if_genes_and_a_fate_are_rare():
    adata = course(1800, days=(2, 4, 6), shares=(12, 12, 1))
    adata = ad.AnnData(obs=adata.obs, obsm=adata.obsm, obsp=adata.obsp, uns=adata.uns, X=np.zeros((1800, 1000)))
    sccs.tl.future_fate(adata, **COURSE)
    rng = np.random.default_rng(0)
    adata.X = 0.7 * (rng.random(adata.shape) < np.geomspace(0.01, 0.2, 1000))
    sizes = rng.lognormal(0, 0.7, 600)
    lists = []
    for _ in range(8):
        sccs.tl.fate_genes(adata, clones=rng.choice(600, adata.n_obs, p=sizes / sizes.sum()), n_draws=30)
        table = sccs.get.genes(adata)
        lists += (table["padj"] < 0.05).groupby(table["fate"]).any().tolist()
    assert len(lists) == 24 and sum(lists) <= 1


def test_without_skill_the_genes_describe_only_the_model(cloned):
    sccs.tl.fate_genes(cloned, n_draws=10)
    assert set(sccs.get.genes(cloned)["inference"]) == {"bootstrap"}
    sccs.tl.future_fate(cloned, **COURSE, clones=mixed_up(cloned))
    with pytest.warns(sccs.FindingWarning, match="describe only the model"):
        sccs.tl.fate_genes(cloned, n_draws=10)
    assert sccs.get.genes(cloned)["inference"].str.endswith("describes only the model").all()
    assert "describes only the model" in " ".join(texts(sccs.pl.genes(cloned, return_fig=True))).replace("\n", " ")
    sccs.tl.fate_genes(cloned, clones="clone")
    assert set(sccs.get.genes(cloned)["inference"]) == {"clones"}
