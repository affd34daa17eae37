import joblib
import pytest
from helpers import SIMULATED, snapshot

import sccs_ext as sccs


def everything(n_jobs):
    adata = sccs.datasets.furcation(700, conditions=2, n_vars=0, n_neighbors=15)
    sccs.tl.future_fate(adata, **SIMULATED)
    sccs.tl.sensitivity(adata, horizons=[8, 64], anchor_quantiles=[0.8, 0.9], n_jobs=n_jobs)
    sccs.tl.compare_conditions(adata, "condition", "replicate", interval="bootstrap", n_jobs=n_jobs)
    sccs.tl.fate_uncertainty(adata, n_draws=6, n_jobs=n_jobs)
    return snapshot(adata)


@pytest.fixture(autouse=True)
def several_sweep_blocks(monkeypatch):
    monkeypatch.setattr("sccs_ext._core.markov.walk._SWEEP_BLOCK_EDGES", 1000)


def test_threads():
    assert everything(3) == everything(None)


def test_processes_with_shared_memory():
    with joblib.parallel_config("loky", max_nbytes=100):
        result = everything(2)
    assert result == everything(None)


def test_dask_cluster():
    from distributed import Client, get_task_stream

    with (
        Client(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None),
        joblib.parallel_config("dask"),
        get_task_stream() as stream,
    ):
        result = everything(None)
    assert len(stream.data) >= 3
    assert result == everything(None)
