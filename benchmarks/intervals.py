"""Coverage and width of the intervals of `fate_uncertainty`, over repeated simulated experiments.

Each experiment draws new cells, and shares 40 probe cells of the root with all the others. The true value is the mean
estimate over the experiments, and the width needed is the central 95% of those estimates.

Usage: python benchmarks/intervals.py
"""

import anndata as ad
import common
import numpy as np
from common import header, quiet, row
from joblib import Parallel, delayed

import sccs_ext as sccs
from sccs_ext.datasets._graph import cosine_graphs, neighbour_graph

FATES = ["A", "B", "C"]
PROBES = 40


def experiment(n_obs, seed):
    probes, cells = (
        sccs.datasets.furcation(n, n_vars=0, n_neighbors=2, rng=s) for n, s in ((400, 10**6), (n_obs, seed))
    )
    adata = ad.concat([probes[probes.obs["clusters"] == "Root"][:PROBES], cells], index_unique="-")
    x = adata.obsm["X_pca"]
    graphs = cosine_graphs(x, adata.obsm["velocity_pca"], neighbour_graph(x, 30, np.zeros(len(x))))
    adata.obsp["velocity_graph"], adata.obsp["velocity_graph_neg"] = graphs
    with quiet():
        sccs.tl.future_fate(adata, "Root", FATES)
        sccs.tl.fate_uncertainty(adata, n_draws=100, rng=seed)
    cell = sccs.get.cells(adata)[:PROBES]
    root = sccs.get.uncertainty(adata).set_index("metric")
    return {
        "A cell's CFA": [
            cell[[f"cfa{end}_{fate}" for fate in FATES]].to_numpy().ravel() for end in ("", "_low", "_high")
        ],
        "A cell's DFR": cell[["dfr", "dfr_low", "dfr_high"]].to_numpy().T,
        **{
            f"Root mean {m.upper()}": root.loc[[m], ["estimate", "ci_low", "ci_high"]].to_numpy().T
            for m in ("cfa", "dfr", "ffs", "rc")
        },
    }


if __name__ == "__main__":
    common.describe_machine()
    sizes = {1_500: 150, 6_000: 60}
    runs = [Parallel(-1)(delayed(experiment)(n, seed) for seed in range(count)) for n, count in sizes.items()]
    header("Coverage, width over that needed", *(f"{n:,} cells, {count} experiments" for n, count in sizes.items()))
    for name in runs[0][0]:
        cells = []
        for results in runs:
            estimate, low, high = np.array([result[name] for result in results]).transpose(1, 0, 2)
            truth = estimate.mean(axis=0)
            needed = np.ptp(np.quantile(estimate, [0.025, 0.975], axis=0), axis=0)
            cells.append(f"{np.mean((low <= truth) & (truth <= high)):.0%}, {(high - low).mean() / needed.mean():.2f}")
        row(name, *cells)
