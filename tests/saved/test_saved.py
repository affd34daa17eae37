"""Results saved in each format. Beside each file are its tables, as its own release read them."""

import gzip
import json
from pathlib import Path

import anndata as ad
import pandas as pd
import pytest

import sccs_ext as sccs
from sccs_ext._data.results.store import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_opens_whole(version, tmp_path):
    stem = Path(__file__).parent / f"format_{version}"
    (tmp_path / "saved.h5ad").write_bytes(gzip.decompress(stem.with_suffix(".h5ad.gz").read_bytes()))
    adata = ad.read_h5ad(tmp_path / "saved.h5ad")
    tables = json.loads(gzip.decompress(stem.with_suffix(".json.gz").read_bytes()))
    for name, columns in tables.items():
        table = getattr(sccs.get, name)(adata)
        for column, expected in columns.items():
            values = [None if pd.isna(value) else value for value in table[column].tolist()]
            close = [pytest.approx(x, rel=1e-6, abs=1e-9) if isinstance(x, float) else x for x in expected]
            assert values == close, (name, column)
    assert sccs.get.provenance(adata)["params"]["effective_horizon"] == 64
