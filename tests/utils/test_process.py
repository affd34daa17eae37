"""The process around a fit: forks, read-only installs, settings for workers and caps on memory."""

import os
import subprocess
import sys
import threading
from functools import partial

import joblib
import numpy as np
import pytest
import scanpy as sc

import sccs_ext as sccs
from sccs_ext._utils import memory
from sccs_ext._utils.arguments import check_memory
from sccs_ext._utils.parallel import run_tasks, worker_count

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
FIT = """
import sccs_ext as sccs
adata = sccs.datasets.furcation(200, n_vars=0, n_neighbors=10)
sccs.tl.future_fate(adata, "Root", ["A", "B", "C"])
"""


def python(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


@linux
def test_a_forked_child_can_use_parallel_numba():
    child = """
import multiprocessing, numba, numpy as np

@numba.njit(parallel=True)
def total(values):
    return values.sum()

child = multiprocessing.get_context("fork").Process(target=lambda: total(np.ones(1000)))
child.start()
child.join()
print(child.exitcode)
"""
    assert python(FIT + child) == "0\n"


def test_without_the_compiler():
    printed = python(FIT + "print(*adata.obs['sccs_dfr'])", NUMBA_DISABLE_JIT="1")
    adata = sccs.datasets.furcation(200, n_vars=0, n_neighbors=10)
    sccs.tl.future_fate(adata, "Root", ["A", "B", "C"])
    assert np.array(printed.split(), float) == pytest.approx(adata.obs["sccs_dfr"].to_numpy(), abs=1e-6)


def test_with_nowhere_to_cache():
    code = "from sccs_ext._core.markov.graph import weight_graph; print(*weight_graph([[1, 2], [4, 3]]).edges.largest)"
    # This leaves numba no place for its cache, as a read-only install and home do.
    assert python(code, NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator", NUMBA_CACHE_DIR="") == "2.0 4.0\n"


def meet(barrier):
    barrier.wait(timeout=20)
    return threading.get_ident()


def test_settings_for_workers(request):
    tasks = [(threading.Barrier(2),)] * 2
    request.addfinalizer(partial(setattr, sc.settings, "n_jobs", sc.settings.n_jobs))
    sc.settings.n_jobs = 1
    with joblib.parallel_config(n_jobs=2):
        assert len(set(run_tasks(meet, tasks, None, ""))) == 2
    sc.settings.n_jobs = 2
    assert len(set(run_tasks(meet, tasks, None, ""))) == 2
    with joblib.parallel_config(n_jobs=3):
        assert (worker_count(None), worker_count(1)) == (3, 1)


def test_the_multiprocessing_backend():
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        assert list(run_tasks(pow, [(n, 2) for n in range(20)], None, "")) == [n * n for n in range(20)]
        assert os.getpid() not in run_tasks(os.getpid, [()] * 2, None, "")


@linux
@pytest.mark.parametrize(
    ("membership", "file"), [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/memory.limit_in_bytes")]
)
def test_a_control_groups_cap(tmp_path, monkeypatch, membership, file):
    (tmp_path / "cgroup").write_text(f"1:cpu:/\n{membership}\n")
    (tmp_path / file).parent.mkdir()
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    (tmp_path / file).write_text("max\n")
    check_memory("This", 1e9, "")
    (tmp_path / file).write_text("1000000000\n")
    with pytest.raises(ValueError, match="1.0 GB, and this job's memory limit"):
        check_memory("This", 1e9, "")


@linux
@pytest.mark.parametrize("cap", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_a_resource_limit(cap):
    code = f"""
import resource
from sccs_ext._utils.memory import memory_limit
resource.setrlimit(resource.{cap}, (10**9, 10**9))
print(memory_limit()[0])
"""
    assert 0 < int(python(code, OPENBLAS_NUM_THREADS="1")) < 10**9
