"""The command `sccs-ext`."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import shared

import sccs_ext as sccs
from sccs_ext._command import main
from sccs_ext._command.files import write
from sccs_ext.report._files import Files

LABELS = "--root Root --fates A B C"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command on these cells, which it must leave as they are. Gives its status and what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TQDM_DISABLE", "1")
    monkeypatch.setattr(Files, "make", lambda files: {})  # the figures have their own tests

    def run_on(adata, words):
        adata.write_h5ad("study.h5ad")
        before = Path("study.h5ad").read_bytes()
        capsys.readouterr()
        status = main(["study.h5ad", *shlex.split(words)])
        assert Path("study.h5ad").read_bytes() == before
        return status, *capsys.readouterr()

    return run_on


@pytest.fixture
def cells():
    return sccs.datasets.furcation(900, conditions=["WT", "KO"], replicates=3, effect=3, n_vars=10, n_neighbors=15)


def page():
    return Path("sccs_report/report.html").read_text(encoding="utf-8")


def test_it_gives_what_the_functions_give(cells, run):
    words = f"{LABELS} --condition condition --replicate replicate --reference KO --save new/fitted.h5ad"
    status, printed, _ = run(cells, words)
    fitted = ad.read_h5ad("new/fitted.h5ad")
    sccs.tl.future_fate(cells, "Root", ["A", "B", "C"])
    sccs.tl.compare_conditions(cells, "condition", "replicate", reference="KO")
    assert status == 0 and "Root cells lean to" in printed and "along the RNA velocity" in page()
    pd.testing.assert_frame_equal(sccs.get.summary(fitted), sccs.get.summary(cells))
    pd.testing.assert_frame_equal(sccs.get.comparison(fitted), sccs.get.comparison(cells))
    assert len(sccs.get.genes(fitted)) and len(sccs.get.decisions(fitted)) and "nearest neighbours were" not in page()


def test_raw_counts_go_through_scanpy_and_the_methods_say_so(run):
    counts = ad.read_h5ad(shared("data/paul15_counts.h5ad"))[::2].copy()
    fates = {"Erythrocyte": ["Erythrocyte"], "Monocytes+Neutrophils": ["Monocytes", "Neutrophils"]}
    exported = ad.AnnData(obs=counts.obs, var=counts.var, layers={"counts": counts.X.copy()})
    words = f"--root 'Multipotent progenitors' GMP --fates {' '.join(fates)} --save fitted.h5ad --genes Klf1"
    status, _, errors = run(exported, words)
    assert status == 0, errors
    fitted = ad.read_h5ad("fitted.h5ad")
    assert (fitted.layers["counts"] != counts.X).sum() == 0 and "X_umap" in fitted.obsm
    for step in ("median total", "log(1 + x)", "2,000 most variable genes", "30 nearest neighbours", "UMAP"):
        assert step in page()
    assert "used no RNA velocity" in page() and "Out of date" not in page()

    sc.pp.normalize_total(counts)
    sc.pp.log1p(counts)
    sc.pp.highly_variable_genes(counts, n_top_genes=2000)
    sc.pp.pca(counts, 30)
    sc.pp.neighbors(counts, n_neighbors=30)
    sccs.tl.future_fate(counts, ["Multipotent progenitors", "GMP"], fates, model="ordering")
    np.testing.assert_allclose(fitted.obsm["sccs_cfa"], counts.obsm["sccs_cfa"], atol=0.01)


def test_a_file_with_only_a_velocity_graph_is_fitted(run):
    cells = ad.read_h5ad(shared("data/pancreas_739_bad_pseudotime.h5ad"))
    status, printed, errors = run(cells, "--root 'Ngn3 high EP' Pre-endocrine --fates Alpha Beta Delta Epsilon")
    assert status == 0 and "lean to" in printed, errors


def test_an_integrated_embedding_gives_the_missing_neighbours(cells, run):
    bare = ad.AnnData(obs=cells.obs, obsm={"X_pca": cells.obsm["X_pca"][::-1], "X_umap": cells.obsm["X_pca"][:, :2]})
    bare.obsm["X_pca_harmony"] = cells.obsm["X_pca"]
    status, printed, _ = run(bare, f"{LABELS} --fate-shares 20 30 50")
    assert status == 0 and "X_pca_harmony" in page() and "C (50%), B (30%) and A (20%)" in printed


def test_without_a_root_it_lists_the_labels(cells, run):
    cells.obs["clusters"] = cells.obs["clusters"].cat.rename_categories({"A": "[b]T cell"})
    status, printed, _ = run(cells, "")
    assert status == 0 and f"{(cells.obs['clusters'] == '[b]T cell').sum()}  '[b]T cell'" in printed
    assert "latent_time" not in printed and not Path("sccs_report").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--root Root --fates A b", "Did you mean 'B'?"),
        ("--root Root", "At least two fates"),
        (f"{LABELS} --save study.h5ad", "would be lost"),
        (f"{LABELS} --out study.h5ad", "is a file"),
        (f"{LABELS} --time hour", "--time: there is no column 'hour'"),
        (f"{LABELS} --condition condition", "--replicate"),
        (f"{LABELS} --condition condition --replicate number", "--no-paired if"),
        (f"{LABELS} --fate-shares 1 2", "one number for each fate"),
        (f"{LABELS} --genes marker_a", "Did you mean 'marker_A'?"),
        (f"{LABELS} --fate A", "--fate"),
    ],
)
def test_a_refusal_is_one_plain_message(cells, run, words, message):
    cells.obs["number"] = cells.obs["replicate"].cat.codes % 3
    status, printed, errors = run(cells, words)
    assert status and not printed and message in errors and errors.count("\n") == 1
    assert [path.name for path in Path().iterdir()] == ["study.h5ad"]


def test_a_tool_that_was_not_asked_for_cannot_cost_the_fit(cells, run):
    cells.X[:, 0] = np.nan
    status, _, errors = run(cells, LABELS)
    assert status == 0 and "The list of genes is left out" in errors and "lean to" in page()


def test_a_failed_save_leaves_no_file(cells, tmp_path):
    def half_written(adata, path):
        path.write_text("half")
        raise OSError("No space left on device")

    with mock.patch.object(ad.AnnData, "write_h5ad", half_written), pytest.raises(OSError, match="No space"):
        write(cells, tmp_path / "fitted.h5ad")
    assert not list(tmp_path.iterdir())


def test_the_installed_program_refuses_a_foreign_file(tmp_path):
    program = shutil.which("sccs-ext", path=Path(sys.executable).parent)
    (tmp_path / "cells.rds").write_bytes(b"\x1f\x8b not HDF5")
    done = subprocess.run([program, "cells.rds"], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 1 and "cannot be read as an h5ad file" in done.stderr and "Traceback" not in done.stderr
