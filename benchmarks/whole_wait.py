"""From velocities to fate scores: the velocity graph and the default model, beside scVelo with scCS, and CellRank.

Usage: python benchmarks/whole_wait.py [CELLS ...]
"""

import sys
from functools import partial

import common
from common import SIMULATED, header, row, seconds
from velocity_graph import velocities

import sccs_ext as sccs


def cellrank(adata):
    import cellrank as cr

    cr.settings.verbosity = 0
    kernel = cr.kernels.VelocityKernel(adata).compute_transition_matrix(show_progress_bar=False)
    late = adata.obs.groupby("clusters", observed=True)["latent_time"].rank(pct=True) > 0.9
    model = cr.estimators.GPCCA(kernel)
    model.set_terminal_states(adata.obs["clusters"].cat.set_categories(SIMULATED["fates"]).where(late))
    model.compute_fate_probabilities(tol=1e-8, use_petsc=False, show_progress_bar=False)


def measure(n_obs):
    import scvelo as scv

    adata = velocities(n_obs)
    bare = adata.copy()
    graph = seconds(partial(sccs.pp.velocity_graph, adata), 2)
    fit = seconds(partial(sccs.tl.future_fate, adata, **SIMULATED), 2)
    ours = graph + fit
    header(f"{n_obs:,} cells x 1,000 genes", "Graph", "Scores", "In all", "Times ours")
    row("sccs-ext, default model", f"{graph:.1f} s", f"{fit:.1f} s", f"{ours:.1f} s", "")
    if common.HAS_CELLRANK:
        theirs = seconds(partial(cellrank, bare.copy()))
        row("CellRank's kernel and probabilities", "", "", f"{theirs:.0f} s", f"{theirs / ours:.0f}x")
    if common.HAS_SCCS:
        first = seconds(partial(scv.tl.velocity_graph, bare, show_progress_bar=False))
        second = seconds(lambda: common.peer_fit(bare, **SIMULATED).score(verbose=False))
        times = (f"{first:.0f} s ({first / graph:.0f}x)", f"{second:.0f} s", f"{first + second:.0f} s")
        row("scVelo and scCS", *times, f"{(first + second) / ours:.0f}x")


if __name__ == "__main__":
    common.describe_machine()
    for size in sys.argv[1:] or ["20000", "100000"]:
        measure(int(size))
