"""What the benchmarks share: data, clocks, and tables in the form that the docs use."""

import contextlib
import gc
import io
import os
import platform
import threading
import time
import tracemalloc
import warnings
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

os.environ["TQDM_DISABLE"] = "1"

import anndata as ad
import numpy as np
import pandas as pd
import psutil

import sccs_ext as sccs

DATA = Path(os.environ.get("SCCS_TEST_DATA", Path(__file__).parents[2] / "shared")) / "data"
PANCREAS = {"root": ["Ngn3 high EP", "Pre-endocrine"], "fates": ["Alpha", "Beta", "Delta", "Epsilon"]}
SIMULATED = {"root": "Root", "fates": ["A", "B", "C", "D"]}
HAS_SCCS, HAS_CELLRANK = (find_spec(name) is not None for name in ("scCS", "cellrank"))
warnings.simplefilter("ignore")


def pancreas():
    return ad.read_h5ad(DATA / "pancreas_velocity.h5ad")


def simulated(n_obs, **options):
    """A furcation with 4 fates. Set SCCS_BENCHMARK_CACHE to a folder to keep it, as a million cells take minutes."""
    folder = os.environ.get("SCCS_BENCHMARK_CACHE")
    path = Path(folder or ".") / ("-".join(map(str, ["furcation", n_obs, *options.values()])) + ".h5ad")
    if folder and path.exists():
        return ad.read_h5ad(path)
    adata = sccs.datasets.furcation(n_obs, fates=4, n_vars=4, **options)
    if folder:
        adata.write_h5ad(path)
    return adata


def add_days_and_clones(adata):
    """Give a simulated furcation three sampling days, and clones of 20 cells that lean to one side of the fork."""
    rng = np.random.default_rng(0)
    adata.obs["day"] = pd.qcut(adata.obs["latent_time"] + rng.normal(0, 0.05, adata.n_obs), 3, labels=False)
    sideways = adata.obsm["X_pca"][:, 1:3]
    angle = np.arctan2(sideways[:, 1], sideways[:, 0]) + rng.normal(0, 0.3, adata.n_obs)
    adata.obs["clone"] = pd.Categorical(angle.argsort().argsort() // 20).rename_categories("clone{}".format)


@contextlib.contextmanager
def quiet():
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        warnings.simplefilter("ignore", sccs.FindingWarning)
        yield


def seconds(work, repeats=1):
    """The best of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        with quiet():
            work()
        times.append(time.perf_counter() - start)
    return min(times)


def allocated(work):
    """Peak bytes that Python and NumPy allocate during the work."""
    tracemalloc.start()
    with quiet():
        work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def seconds_and_resident(work):
    """Time, and growth of the resident memory, for peers whose libraries allocate on their own."""
    gc.collect()  # garbage that is freed during the work would hide its growth
    process = psutil.Process()
    done = threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.1):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    elapsed = seconds(work)
    done.set()
    return elapsed, max(sizes) - sizes[0]


def peer_fit(adata, root, fates, scorer="SingleScorer", fit_options=None, **options):
    """Fit with scCS at its defaults."""
    import scCS

    model = getattr(scCS, scorer)(adata, root=root, branches=fates, obs_key="clusters", **options)
    model.build_embedding(ordering_metric="latent_time", verbose=False)
    return model.fit(scoring_mode="future_fate", verbose=False, **fit_options or {})


def header(*columns):
    print("\n| " + " | ".join(columns) + " |\n|" + "---|" * len(columns), flush=True)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def describe_machine():
    names = ["numba", "numpy", "scipy", *["sccs-py"] * HAS_SCCS, *["cellrank"] * HAS_CELLRANK]
    packages = ", ".join(f"{name} {version(name)}" for name in names)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {packages}")
