"""The velocity graph beside scVelo's: time, agreement and extra memory.

python benchmarks/velocity_graph.py [PART ...] [--cells N ...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
from common import allocated, describe_machine, header, row, seconds

import sccs_ext as sccs

N_GENES = 1000
LARGE = 500_000
PEERS = {"defaults": {}, "sqrt": {"sqrt_transform": True}, "jobs": {"n_jobs": 2}}
FIRST_CALL = """
import time, scanpy, sccs_ext as sccs
adata = sccs.datasets.furcation(500)
start = time.perf_counter()
sccs.pp.velocity_graph(adata)
print(f"{time.perf_counter() - start:.2f} s")
"""


def velocities(n_obs, n_vars=N_GENES):
    """A furcation (Root, A to D) in random order, with 30 neighbours, `Ms` and a noisy `velocity`, but no graph.

    Set SCCS_BENCHMARK_CACHE to a folder to keep the cells and their neighbours. The genes are quick to draw again.
    """
    folder = os.environ.get("SCCS_BENCHMARK_CACHE")
    path = Path(folder or ".") / f"neighbours-{n_obs}.h5ad"
    if folder and path.exists():
        cells = ad.read_h5ad(path)
    else:
        cells = sccs.datasets.furcation(n_obs, fates=4, n_vars=0)
        del cells.uns["velocity_graph"], cells.uns["velocity_graph_neg"], cells.obs["velocity_self_transition"]
        if folder:
            cells.write_h5ad(path)
    rng = np.random.default_rng(0)
    loadings = rng.standard_normal((cells.obsm["X_pca"].shape[1], n_vars), dtype=np.float32)
    level = np.empty((n_obs, n_vars), np.float32)
    velocity = np.empty_like(level)
    for start in range(0, n_obs, 10_000):
        rows = slice(start, start + 10_000)
        noise = rng.standard_normal((2, *level[rows].shape), dtype=np.float32)
        level[rows] = np.maximum(2 + cells.obsm["X_pca"][rows] @ loadings + 0.05 * noise[0], 0)
        velocity[rows] = 0.2 * cells.obsm["velocity_pca"][rows] @ loadings + 0.3 * noise[1]
    return ad.AnnData(
        X=level,
        obs=cells.obs,
        obsm=dict(cells.obsm),
        obsp=dict(cells.obsp),
        layers={"Ms": level, "velocity": velocity},
        uns={"neighbors": cells.uns["neighbors"], "velocity_params": {"mode": "deterministic"}},
    )


def signed(adata):
    return adata.uns["velocity_graph"] + adata.uns["velocity_graph_neg"]


def beside_scvelo(sizes, peers):
    import scvelo as scv

    header("Cells", "scVelo's options", "Edges", "Ours", "scVelo", "Ratio", "Edges that differ", "Largest difference")
    for n_obs in sizes:
        adata = velocities(n_obs)
        for options in (PEERS[name] for name in peers):
            sqrt = options.get("sqrt_transform")
            ours = seconds(lambda a=adata, s=sqrt: sccs.pp.velocity_graph(a, sqrt_transform=s), repeats=3)
            graph = signed(adata)
            theirs = seconds(lambda a=adata, o=options: scv.tl.velocity_graph(a, show_progress_bar=False, **o))
            reference = signed(adata)
            times = (f"{ours:.2f} s", f"{theirs:.1f} s", f"{theirs / ours:.0f}x")
            agreement = (((graph != 0) != (reference != 0)).nnz, f"{abs(graph - reference).max():.0e}")
            row(f"{n_obs:,}", options or "defaults", f"{graph.nnz:,}", *times, *agreement)


def alone(sizes):
    header("Cells", "Time", "With square roots", "Extra memory", "Twice the output and one copy of the genes")
    for n_obs in sizes:
        adata = velocities(n_obs)
        repeats = 1 if n_obs >= LARGE else 3
        times = []
        for sqrt in (False, True):
            times.append(seconds(lambda a=adata, s=sqrt: sccs.pp.velocity_graph(a, sqrt_transform=s), repeats))
            parts = (adata.uns.pop(key) for key in ("velocity_graph", "velocity_graph_neg"))
            output = sum(part.data.nbytes + part.indices.nbytes + part.indptr.nbytes for part in parts)
        peak = allocated(lambda a=adata: sccs.pp.velocity_graph(a))
        budget = 2 * output + adata.layers["Ms"].nbytes
        row(f"{n_obs:,}", *(f"{time:.2f} s" for time in times), f"{peak / 1e6:,.0f} MB", f"{budget / 1e6:,.0f} MB")


def first_call():
    header("500 cells in a new process", "Time")
    with tempfile.TemporaryDirectory() as cache:
        for name in ("After installing", "Later"):
            environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
            row(name, subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment, text=True).strip())


if __name__ == "__main__":
    parts = [*PEERS, "memory", "first", "large"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--cells", nargs="+", type=int, default=[20_000, 100_000])
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    describe_machine()
    sccs.pp.velocity_graph(sccs.datasets.furcation(500))
    if peers := [name for name in PEERS if name in arguments.parts]:
        beside_scvelo(arguments.cells, peers)
    if sizes := arguments.cells * ("memory" in arguments.parts) + [LARGE] * ("large" in arguments.parts):
        alone(sizes)
    if "first" in arguments.parts:
        first_call()
