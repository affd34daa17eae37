"""Results saved in each format. Beside each file are its tables, as its own release read them."""

import gzip
import json
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import AWKWARD, refuses, reloaded, snapshot
from reports import report_without_images
from scipy import sparse

import sccs_ext as sccs
from sccs_ext._store.ledger import FORMAT_VERSION

HERE = Path(__file__).parent
VERSIONS = sorted(int(path.name.split(".")[0].removeprefix("format_")) for path in HERE.glob("format_*.h5ad.gz"))


def saved(version, folder):
    (folder / "old.h5ad").write_bytes(gzip.decompress((HERE / f"format_{version}.h5ad.gz").read_bytes()))
    return ad.read_h5ad(folder / "old.h5ad")


def assert_same_tables(adata, version, names=None):
    tables = json.loads(gzip.decompress((HERE / f"format_{version}.json.gz").read_bytes()))
    for name in names or tables:
        key, _, getter = name.rpartition(".")
        options = ({"key": key} if key else {}) | ({"full": True} if getter == "summary" else {})
        table = getattr(sccs.get, getter)(adata, **options)
        for column, expected in tables[name].items():
            values = [None if pd.isna(value) else value for value in table[column].tolist()]
            close = [pytest.approx(x, rel=1e-6, abs=1e-9) if isinstance(x, float) else x for x in expected]
            assert values == close, (name, column)


def usable(version, folder):
    """A saved study with its inputs. Formats 1 and 2 share a graph, and get expression that follows their scores."""
    adata = saved(version, folder)
    if version > 2:
        return adata
    cosines = sparse.load_npz(HERE / "format_1_graph.npz")
    adata.uns["velocity_graph"] = cosines.maximum(0)
    adata.uns["velocity_graph_neg"] = cosines.minimum(0)
    signal = adata.obs[["sccs_cfa_=1+1", "sccs_dfr"]].fillna(0).to_numpy().repeat(10, axis=1)
    adata.X = np.log1p(np.random.default_rng(0).poisson(1 + 20 * signal))
    adata.obsm["X_pca"] = adata.X[:, ::5]
    return adata


@pytest.fixture
def first(tmp_path):
    return usable(1, tmp_path)


@pytest.mark.parametrize("version", VERSIONS)
def test_opens_whole(version, tmp_path):
    adata = saved(version, tmp_path)
    before = snapshot(adata)
    assert_same_tables(adata, version)
    assert sccs.get.provenance(adata)["params"]["model"] == ("original" if version == 1 else "auto")
    assert snapshot(adata) == before


def test_todays_format_has_a_saved_study():
    assert list(range(1, FORMAT_VERSION + 1)) == VERSIONS


@pytest.mark.parametrize("version", VERSIONS)
def test_takes_every_later_result_beside_its_own(version, tmp_path):
    adata = usable(version, tmp_path)
    adata.obs["barcode"] = (np.arange(adata.n_obs) % 40).astype(str)
    sccs.tl.sensitivity(adata, horizons=[16, 64], anchor_quantiles=[0.8, 0.9], models=False, key_added="grid")
    sccs.tl.decisions(adata, n_draws=20, key_added="tree")
    sccs.tl.fate_genes(adata, key_added="genes")
    sccs.tl.fate_markers(adata, key_added="markers")
    sccs.tl.gene_trends(adata, key_added="curves")
    sccs.tl.enrichment(adata, {"set": adata.var_names[:8]}, key_added="sets")
    sccs.tl.compare_conditions(adata, "condition", "replicate", metrics="dfr", key_added="reach")
    sccs.tl.state_assignment(adata, key_added="now")
    sccs.tl.fate_uncertainty(adata, n_draws=4, key_added="draws")
    sccs.tl.calibration(adata, clones="barcode", key_added="again")
    again = reloaded(adata, tmp_path)
    assert again.uns["sccs"]["format_version"] == FORMAT_VERSION
    tables = json.loads(gzip.decompress((HERE / f"format_{version}.json.gz").read_bytes()))
    assert_same_tables(again, version, tables.keys() - {"findings"})
    # The saved fit is solved again on the walk that it had then.
    new = sccs.get.sensitivity(again, result="grid")["cfa"]
    old = sccs.get.sensitivity(again).query("anchor_rule != 'model'")["cfa"]
    assert new.to_numpy() == pytest.approx(old.to_numpy(), abs=1e-5)


def test_format_1_has_its_report(first, tmp_path):
    page = report_without_images(first, tmp_path / "report").read_text(encoding="utf-8")
    for heading in ("Sensitivity", "Genes", "Conditions", "State and uncertainty", "Instantaneous mode", "VeloViz"):
        assert f"<h2>{heading}</h2>" in page
    assert "Out of date" not in page and "is left out" not in page


def test_edits_to_format_1_are_noticed(first):
    first.rename_categories("clusters", [f"new {name}" for name in first.obs["clusters"].cat.categories])
    sccs.tl.fate_genes(first)
    first.obs["clusters"] = np.roll(first.obs["clusters"], 1)
    refuses(first, "'clusters'.*has changed", sccs.tl.fate_genes)
    first.rename_categories("condition", ["a", "b", "c"])
    refuses(first, "no longer holds", sccs.pl.condition_stars)
    first.rename_categories("sccs_dominant_fate", ["α", "β", "γ"])
    refuses(first, "which the fit did not write", sccs.get.summary)


@pytest.mark.parametrize("uns_merge", [None, "first"])
def test_a_refit_clears_what_format_1_left(first, uns_merge):
    sccs.pp.transition_matrix(first)
    joined = ad.concat([first[:200], first[200:]], pairwise=True, uns_merge=uns_merge)
    joined.obs["sccs_cfa_mine"] = 1.0
    sccs.tl.future_fate(joined, "Root", ["A", "B"], transition="sccs_transition")
    assert [name for name in joined.obs if "cfa" in name] == ["sccs_cfa_mine", "sccs_cfa_A", "sccs_cfa_B"]
    assert f"sccs_instant_affinity_{AWKWARD[1]}" in joined.obs
