"""Save a study in today's format, and beside it the tables that today's code reads from it.

Usage: PYTHONPATH=tests python tests/saved/save_study.py
"""

import gzip
import json
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from helpers import AWKWARD, whole_study

import sccs_ext as sccs
from sccs_ext._store.ledger import FORMAT_VERSION

HERE = Path(__file__).parent
# Tables of the second fit are named "course.flow" and so on.
OF_THE_COURSE = ("cells", "summary", "anchors", "validation", "findings", "flow", "clones")


def study():
    """Every tool's result, and a second fit with days, clones and a competing outcome."""
    adata = whole_study(400)
    sccs.tl.gene_trends(adata, condition="condition", replicate="replicate")
    sccs.tl.decisions(adata, [AWKWARD[:2], AWKWARD[2]], n_draws=20)
    adata.obs["day"] = pd.qcut(adata.obs["latent_time"], 3, labels=False)
    side = np.arctan2(*adata.obsm["X_pca"][:, 1:3].T)
    adata.obs["clone"] = (side.argsort().argsort() // 8).astype(str)
    sccs.tl.future_fate(adata, "Root", ["A", "B"], competing="C", time="day", clones="clone", key_added="course")
    sccs.tl.calibration(adata, clones="clone", key_added="by_clones")
    sccs.tl.screen(adata, "condition", control=adata.obs["condition"].cat.categories[0], guide="replicate")
    sccs.tl.trace(adata, "A", key="course")
    sccs.tl.transfer(adata, adata.copy(), key="course", key_added="placed")
    adata.layers.pop("Ms")
    adata.layers.pop("velocity")
    return adata


def tables(adata):
    names = [name for name in sccs.get.__all__ if name not in ("provenance", "velocity_field", "flow", "clones")]
    found = {name: getattr(sccs.get, name)(adata) for name in names}
    found |= {f"course.{name}": getattr(sccs.get, name)(adata, key="course") for name in OF_THE_COURSE}
    found |= {f"placed.{name}": getattr(sccs.get, name)(adata, key="placed") for name in ("cells", "summary")}
    found["summary"] = sccs.get.summary(adata, full=True)
    found["by_clones.calibration"] = sccs.get.calibration(adata, key="by_clones")
    return {name: {column: as_list(values) for column, values in table.items()} for name, table in found.items()}


def as_list(values):
    rounded = [float(f"{value:.8g}") if isinstance(value, float) else value for value in values.tolist()]
    return [None if pd.isna(value) else value for value in rounded]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "study.h5ad")
        study().write_h5ad(path)
        text = json.dumps(tables(ad.read_h5ad(path)))
        (HERE / f"format_{FORMAT_VERSION}.h5ad.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
    (HERE / f"format_{FORMAT_VERSION}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
