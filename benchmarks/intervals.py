"""Coverage and width of the intervals of `fate_uncertainty`, when the whole analysis is run again on other cells.

The cells are split into random thirds. Each third goes alone from counts through PCA, neighbours and scVelo to a fit.
An interval is held against the mean estimate over all thirds, and against the estimate from all cells.

Usage: python benchmarks/intervals.py [data set ...]
"""

import sys
from collections import defaultdict

import common
import known_fates
import numpy as np
import pandas as pd
import scanpy as sc
import scvelo as scv
from common import header, quiet, row

import sccs_ext as sccs


def simulation(n_obs, rng, **options):
    return lambda: sccs.datasets.lineages(n_obs, n_paths=1, rng=rng, **options)


# Counts, and how often they are split. The intervals were developed on the first two.
DATA = {
    "pancreas": (lambda: known_fates.read("pancreas_counts"), 8),
    "simulation": (simulation(4500, 101, shares=(3, 2, 1)), 5),
    "held-out": (simulation(7500, 202, shares=(4, 3, 2, 1), cycle=0.7, depth=900, stagger=0.2), 5),
}
MODELS = {
    "default": {},
    "original": {"model": "original"},
    "ordering": {"model": "ordering"},
    "own matrix": {"transition": "sccs_transition"},
}


@known_fates.cached
def third(name, number):
    """One third, or with None all cells, taken through scVelo."""
    adata = DATA[name][0]()
    if number is not None:
        adata = adata[np.random.default_rng(number // 3).permutation(adata.n_obs) % 3 == number % 3].copy()
    if adata.X is None:
        adata.X = adata.layers["spliced"].copy()
    scv.pp.filter_and_normalize(adata, min_shared_counts=20)
    sc.pp.log1p(adata)
    known_fates.with_neighbours(adata)
    scv.pp.moments(adata, n_neighbors=None, n_pcs=None)
    scv.tl.velocity(adata, mode="deterministic")
    sccs.pp.velocity_graph(adata)
    scv.tl.velocity_pseudotime(adata)
    return adata[:, adata.var["velocity_genes"]].copy()


def analyse(name, number, model):
    """For each kind of interval, a table of `estimate`, `ci_low` and `ci_high`."""
    adata = third(name, number)
    fates = sorted(set(adata.obs["clusters"]) & set("ABCD"))
    furcation = common.PANCREAS if name == "pancreas" else {"root": "Root", "fates": fates}
    with quiet():
        if model == "original":
            sccs.pp.ordering(adata, furcation["root"])  # velocity pseudotime often fails on a third of the pancreas
        if model == "own matrix":
            sccs.pp.transition_matrix(adata)
        sccs.tl.future_fate(adata, **furcation, **MODELS[model])
        sccs.tl.fate_uncertainty(adata, n_draws=48, rng=number or 0)
    root = sccs.get.uncertainty(adata).fillna({"fate": ""}).set_index("fate")
    tables = {f"Root mean: {metric}": table for metric, table in root.groupby("metric", sort=False)}
    cells = sccs.get.cells(adata)
    in_root = cells["segment"] == "root"
    for group, members in {"Root cell": cells[in_root], "Other cell": cells[~in_root]}.items():
        cfa = {fate: ends(members, "cfa", f"_{fate}") for fate in furcation["fates"]}
        tables[f"{group}: cfa"] = pd.concat(cfa)
        tables[f"{group}: dfr"] = ends(members, "dfr", "")
    return tables


def ends(cells, metric, suffix):
    columns = [f"{metric}{end}{suffix}" for end in ("", "_low", "_high")]
    return cells[columns].set_axis(["estimate", "ci_low", "ci_high"], axis=1)


def judge(tables, whole):
    """Coverage of the thirds' mean and of the whole data's estimate, the mean width, and the width needed."""
    every = pd.concat(tables)
    estimates = every["estimate"].groupby(every.index.to_flat_index())
    shown = every["ci_low"].notna().to_numpy()
    if not shown.any():
        return "none shown"
    targets = (estimates.transform("mean"), whole["estimate"].reindex(every.index))
    covered = [((every["ci_low"] <= target) & (target <= every["ci_high"]))[shown].mean() for target in targets]
    needed = 3.92 * estimates.transform("std")[shown].mean()
    return f"{covered[0]:.0%}, {covered[1]:.0%}; {(every['ci_high'] - every['ci_low']).mean():.2f} ({needed:.2f})"


if __name__ == "__main__":
    common.describe_machine()
    print("Coverage of the thirds' mean, and of the estimate from all cells; width (3.92 SD between thirds)")
    for name in sys.argv[1:] or DATA:
        verdicts = defaultdict(list)
        for model in MODELS:
            runs = [analyse(name, number, model) for number in range(3 * DATA[name][1])]
            for kind, whole in analyse(name, None, model).items():
                verdicts[kind].append(judge([run[kind] for run in runs], whole))
        header(name, *MODELS)
        for kind, cells in verdicts.items():
            row(kind, *cells)
