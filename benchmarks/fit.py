"""Time of the whole `future_fate` call; and the original model beside scCS, CellRank and SciPy's product.

Usage: python benchmarks/fit.py [--no-peers] [pancreas 20000 100000 1000000]
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

import common
import numpy as np
from common import header, row, seconds

import sccs_ext as sccs

FIRST_CALL = """
import time, scanpy, sccs_ext as sccs
adata = sccs.datasets.furcation()
start = time.perf_counter()
sccs.tl.future_fate(adata, "Root", ["A", "B", "C"])
print(f"{time.perf_counter() - start:.1f} s")
"""


def cellrank_fit(adata):
    import cellrank as cr
    import scvelo as scv

    cr.settings.verbosity = 0
    matrix = scv.utils.get_transition_matrix(adata).astype(float)
    matrix = matrix.multiply(1 / matrix.sum(axis=1)).tocsr()
    model = cr.estimators.GPCCA(cr.kernels.PrecomputedKernel(matrix, adata=adata))
    model.set_terminal_states(adata.obs["sccs_anchor"])
    model.compute_fate_probabilities(tol=1e-8, use_petsc=False, show_progress_bar=False)


def beside(ours, peer, repeats=1):
    elapsed, memory = min(common.seconds_and_resident(peer) for _ in range(repeats))
    return f"{elapsed:.3g} s ({elapsed / ours:.0f}x)" + (f", +{memory / 1e9:.1f} GB" if memory > 3e8 else "")


def measure(size, peers):
    adata, names = (
        (common.pancreas(), common.PANCREAS) if size == "pancreas" else (common.simulated(int(size)), common.SIMULATED)
    )
    fit = partial(sccs.tl.future_fate, adata, **names, model="original")
    graphs = [adata.uns[f"velocity_graph{end}"] for end in ("", "_neg")]
    default = seconds(partial(fit, model="auto"), 1 if adata.n_obs > 100_000 else 4)
    ours = seconds(fit, 3 if adata.n_obs > 100_000 else 7)
    small = adata.n_obs <= 100_000
    memory = common.allocated(fit) / sum(g.data.nbytes + g.indices.nbytes + g.indptr.nbytes for g in graphs)
    products = scCS = cellrank = ""
    if small:
        matrix = sccs.pp.transition_matrix(adata, copy=True).obsp["sccs_transition"]
        products = f"{ours / seconds(partial(matrix.dot, np.ones((adata.n_obs, 4))), 7):.0f}"
        del matrix
    repeats = 3 if size == "pancreas" else 1
    if peers and small and common.HAS_CELLRANK:
        cellrank = beside(ours, partial(cellrank_fit, adata.copy()), repeats)
    if peers and small and common.HAS_SCCS:
        scCS = beside(ours, lambda: common.peer_fit(adata, **names).score(verbose=False), repeats)
    edges = sum(g.nnz for g in graphs) / adata.n_obs
    passes = adata.uns["sccs"]["solver"]["passes"]
    name = f"{adata.n_obs:,}" + " (pancreas)" * (size == "pancreas")
    row(
        name,
        f"{edges:.0f}",
        f"{default:.3g} s ({default / ours:.1f}x)",
        f"{ours:.3g} s",
        passes,
        f"{memory:.2f}x",
        products,
        scCS,
        cellrank,
    )
    return ours


if __name__ == "__main__":
    common.describe_machine()
    sizes = [word for word in sys.argv[1:] if word != "--no-peers"] or ["pancreas", "20000", "100000", "1000000"]
    header(
        "Cells",
        "Edges a cell",
        "Default model",
        "Original model",
        "Passes",
        "Extra memory / graph",
        "In SciPy products",
        "scCS",
        "CellRank",
    )
    times = {size: measure(size, "--no-peers" not in sys.argv) for size in sizes}
    if {"100000", "1000000"} <= set(times):
        print(f"\n1,000,000 cells take {times['1000000'] / times['100000']:.1f} times as long as 100,000.")
    with tempfile.TemporaryDirectory() as cache:
        for label in ("First call after install", "First call of a later process"):
            print(f"{label}: ", end="", flush=True)
            subprocess.run([sys.executable, "-c", FIRST_CALL], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
