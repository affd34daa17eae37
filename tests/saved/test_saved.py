"""Results saved in each format. Beside each file are its tables' rows and sums, as its own release read them."""

import gzip
import json
from pathlib import Path

import anndata as ad
import pytest

import sccs_ext as sccs
from sccs_ext._data.results.store import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_opens_whole(version, tmp_path):
    stem = Path(__file__).parent / f"format_{version}"
    (tmp_path / "saved.h5ad").write_bytes(gzip.decompress(stem.with_suffix(".h5ad.gz").read_bytes()))
    adata = ad.read_h5ad(tmp_path / "saved.h5ad")
    for name, expected in json.loads(stem.with_suffix(".json").read_text()).items():
        table = getattr(sccs.get, name)(adata)
        assert [len(table), table.select_dtypes("number").abs().sum().sum()] == pytest.approx(expected), name
    assert sccs.get.provenance(adata)["params"]["effective_horizon"] == 64
