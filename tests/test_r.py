"""The code of docs/r.md, run by R on real objects."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import shared
from scipy import io, sparse

import sccs_ext as sccs

SCRIPT = """
suppressMessages({{library(SingleCellExperiment); library(Seurat)}})
labels <- read.csv("labels.csv", row.names = 1)
counts <- as(Matrix::readMM("counts.mtx"), "CsparseMatrix")
dimnames(counts) <- list(readLines("genes.txt"), rownames(labels))
labels$status <- c("mine", NA)
cells <- CreateSeuratObject(counts, meta.data = labels) |> NormalizeData() |> FindVariableFeatures() |> ScaleData()
cells <- cells |> RunPCA(verbose = FALSE) |> RunUMAP(dims = 1:30, n.epochs = 30)
experiment <- as.SingleCellExperiment(cells)
write.csv(Embeddings(cells, "pca"), "pca.csv")
{}
stopifnot(inherits(FeaturePlot(cells, "sccs_cfa_Beta"), "ggplot"))
write.csv(cbind(cells[[]], Embeddings(cells, "umap")), "seurat.csv")
cells <- experiment
{}
write.csv(as.data.frame(colData(cells)), "experiment.csv")
"""


def has_r_with_its_packages():
    probe = 'stopifnot(length(find.package(c("Seurat", "SingleCellExperiment", "reticulate"), quiet = TRUE)) == 3)'
    return shutil.which("Rscript") and subprocess.run(["Rscript", "-e", probe], capture_output=True).returncode == 0


@pytest.mark.peers
def test_the_page_gives_the_scores_that_python_gives(tmp_path):
    pancreas = ad.read_h5ad(shared("data/pancreas_counts.h5ad"))
    if not has_r_with_its_packages():
        (pytest.fail if os.environ.get("SCCS_REQUIRE_TOOLS") else pytest.skip)(
            "needs R with Seurat, SingleCellExperiment and reticulate"
        )
    io.mmwrite(tmp_path / "counts.mtx", sparse.coo_matrix(pancreas.X.T))
    (tmp_path / "genes.txt").write_text("\n".join(pancreas.var_names) + "\n")
    pancreas.obs.to_csv(tmp_path / "labels.csv")
    page = (Path(__file__).parents[1] / "docs/r.md").read_text(encoding="utf-8")
    (tmp_path / "page.R").write_text(SCRIPT.format(*re.findall(r"```r\n(.*?)```", page, re.DOTALL)))
    environment = os.environ | {"RETICULATE_PYTHON": sys.executable}
    run = subprocess.run(["Rscript", "page.R"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr

    pancreas.obsm["X_pca"] = pd.read_csv(tmp_path / "pca.csv", index_col=0).to_numpy()
    sc.pp.neighbors(pancreas, n_neighbors=30, use_rep="X_pca")
    fates = ["Alpha", "Beta", "Delta", "Epsilon"]
    sccs.tl.future_fate(pancreas, ["Ngn3 high EP", "Pre-endocrine"], fates, model="ordering")
    for name in ("experiment", "seurat"):
        metadata = pd.read_csv(tmp_path / f"{name}.csv", index_col=0)
        assert list(metadata.index) == list(pancreas.obs_names)
        assert set(metadata["status"].dropna()) == {"mine"}
        np.testing.assert_allclose(metadata.filter(like="sccs_cfa_"), pancreas.obsm["sccs_cfa"], atol=1e-4)
        assert list(metadata["sccs_status"]) == list(pancreas.obs["sccs_status"])
    table = pd.read_csv(tmp_path / "report/tables/cells.csv")
    np.testing.assert_allclose(table[["umap_1", "umap_2"]], metadata[["umap_1", "umap_2"]], atol=1e-6)
