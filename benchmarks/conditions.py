"""Calibration of `compare_conditions`: false positives, coverage, recovered effect and power, beside other methods.

Usage: python benchmarks/conditions.py [null] [effects] [peer]
"""

import sys
from itertools import combinations

import common
import numpy as np
import pandas as pd
from common import header, quiet, row
from joblib import Parallel, delayed
from scipy import sparse, stats
from scipy.spatial import KDTree

import sccs_ext as sccs
from sccs_ext._core.fate.scores import fate_scores
from sccs_ext._core.markov.graph import weight_graph
from sccs_ext._core.markov.solver.absorption import solve
from sccs_ext._core.markov.transition import build_walk

NAMES = {"root": "Root", "fates": ["A", "B", "C"]}
NULL_RUNS = 500
EFFECT_RUNS = 100
SLOW_RUNS = 30
PANCREAS_FIT = []
NULLS = {
    "Simulated, 5 v 5": {"replicates": 5},
    "Simulated, 3 v 3": {"replicates": 3},
    "Simulated, 4 v 6, sizes vary about fourfold": {"replicates": [4, 6], "size_sd": 0.5},
    "Simulated, 6 pairs": {"replicates": 6, "paired": True},
    "Simulated, 5 v 5, a graph for each replicate": {"replicates": 5, "graph_per": "replicate"},
    "Simulated, 3 conditions of 3, omnibus": {"conditions": 3, "replicates": 3},
    "Pancreas, random labels, 5 v 5": [1] * 10,
    "Pancreas, random labels, 3 v 3": [1] * 6,
    "Pancreas, 5 v 5, one condition's samples 3 times larger": [3] * 5 + [1] * 5,
}
EFFECTS = {
    "velocity": {"effect": 1.0},
    "abundance": {"effect": 1.0, "effect_on": "abundance"},
    "lost fate": {"effect": -30, "effect_on": "abundance"},
}


def fitted(adata, names=NAMES, **options):
    """Fit; if samples have separate graphs, with the late cells of each as anchors."""
    if per := options.get("graph_per"):
        late = adata.obs.groupby([per, "clusters"], observed=True)["latent_time"].rank(pct=True) > 0.9
        names = names | {"anchors": {fate: late & (adata.obs["clusters"] == fate) for fate in names["fates"]}}
    sccs.tl.future_fate(adata, **names)
    return adata


def experiment(design, seed, n_obs=1500):
    if isinstance(design, dict):
        return fitted(sccs.datasets.furcation(n_obs, n_vars=0, rng=seed, **{"conditions": 2} | design), **design)
    if not PANCREAS_FIT:
        PANCREAS_FIT.append(fitted(common.pancreas(), common.PANCREAS))
    adata = PANCREAS_FIT[0]
    sample = np.random.default_rng(seed).choice(len(design), adata.n_obs, p=np.divide(design, sum(design)))
    adata.obs["replicate"] = sample.astype(str)
    adata.obs["condition"] = np.where(2 * sample < len(design), "a", "b")
    return adata


def compare(adata, paired=None, **options):
    sccs.tl.compare_conditions(adata, "condition", "replicate", paired=paired, **options)
    return sccs.get.comparison(adata)


def null_run(name, seed):
    adata = experiment(NULLS[name], seed)
    table = compare(adata, "pairs" in name or None, metrics=["cfa", "dfr", "ffs", "rc", "sof"])
    tests = table[table["test"] == table["test"][0]]["pvalue"] <= 0.05
    covered = table.query("test == 'pair'").eval("ci_low <= 0 <= ci_high")
    wide = (
        compare(adata, metrics="cfa", interval="bootstrap").eval("ci_low <= 0 <= ci_high")[0]
        if "3 v 3" in name
        else np.nan
    )
    return tests.iloc[0], tests.mean(), covered.iloc[0], covered.mean(), wide


def own_walks(adata):
    """The effect and p-value of two other estimators: hand steps to a replicate's own cells, or refit each split."""
    sccs.pp.transition_matrix(adata)
    matrix = adata.obsp["sccs_transition"]
    x = adata.obsm["X_pca"]
    outcome, sample = (adata.obs[name].cat.codes.to_numpy() for name in ("sccs_anchor", "replicate"))
    root = (adata.obs["clusters"] == "Root").to_numpy()
    whole = build_walk(weight_graph(matrix), outcome >= 0)

    def lean(walk, anchors, cells):
        return np.nanmean(fate_scores(solve(walk, anchors, 3, 64, tolerance=1e-6), 3, 1e-5)["cfa"][cells, 0])

    values = []
    for own in (sample == code for code in range(10)):
        kept = own | (outcome >= 0)
        near = np.flatnonzero(own)[KDTree(x[own]).query(x[~kept], 3)[1]]
        handed = sparse.csr_matrix(
            (np.full(near.size, 1 / 3), (np.repeat(np.flatnonzero(~kept), 3), near.ravel())), matrix.shape
        )
        steps = sparse.diags(own * 1.0) @ matrix @ (handed + sparse.diags(kept * 1.0))
        values.append(lean(build_walk(weight_graph(steps), outcome >= 0), outcome, own & root))
    test = stats.permutation_test((values[5:], values[:5]), lambda a, b, axis: a.mean(axis) - b.mean(axis))
    halves = [np.isin(sample, half) for half in combinations(range(10), 5)]
    refits = np.array([lean(whole.restricted(cells), outcome[cells], root[cells]) for cells in halves])
    differences = refits[::-1] - refits  # the list of halves, reversed, is that of their complements
    return {
        "Hand steps to the 3 nearest own cells": (test.statistic, test.pvalue),
        "Refit inside every permutation": (differences[0], np.mean(np.abs(differences) >= abs(differences[0]))),
    }


def peer(adata, scope):
    params = sccs.get.provenance(adata)["params"]
    columns = {"condition_obs_key": "condition", "replicate_obs_key": "replicate"}
    model = common.peer_fit(
        adata.copy(), params["root"], params["fates"], "PairScorer", {"transition_scope": scope}, **columns
    )
    options = {"metric": "future_fate_affinity", "fate": params["fates"][0], "n_bootstrap": 500, "verbose": False}
    return model.compare_conditions(model.score_all_conditions(verbose=False), **options).iloc[0]


def effect_run(kind, seed):
    design = EFFECTS[kind] | {"replicates": 5}
    adata, alone = (experiment(design | more, seed, 3000) for more in ({}, {"graph_per": "condition"}))
    truth = np.diff(sccs.get.summary(alone, groupby="condition").query("segment == 'root' and fate == 'A'")["cfa"])[0]
    results = {}
    for label, estimator in (("`refit` (default)", "refit"), ("`pooled`", "pooled")):
        results[label] = tuple(compare(adata, metrics="cfa_A", estimator=estimator).loc[0, ["effect", "pvalue"]])
    if seed < SLOW_RUNS:
        results |= own_walks(adata)
        for scope in ("pooled", "condition") * common.HAS_SCCS:
            results[f"scCS, `{scope}` scope"] = tuple(peer(adata, scope)[["effect_b_minus_a", "pvalue"]])
    return [(method, kind, truth, effect, pvalue <= 0.05) for method, (effect, pvalue) in results.items()]


def peer_run(name, seed):
    adata = experiment(NULLS[name], seed)
    results = [peer(adata, scope) for scope in ("pooled", "condition")]
    return [value for r in results for value in (r["pvalue"] <= 0.05, r["ci_lower"] <= 0 <= r["ci_upper"])]


def batch(work, name, seeds):
    with quiet():
        return [work(name, seed) for seed in seeds]


def repeat(work, name, runs):
    return sum(Parallel(-1)(delayed(batch)(work, name, range(start, runs, 4)) for start in range(4)), [])


def percent(values):
    return [f"{value:.1%}" if np.isfinite(value) else "" for value in values]


if __name__ == "__main__":
    common.describe_machine()
    parts = sys.argv[1:] or ["null", "effects", "peer"]
    if "null" in parts:
        header(
            f"No effect, {NULL_RUNS} runs each",
            "False positives",
            "all metrics",
            "Coverage",
            "all metrics",
            "with the bootstrap",
        )
        for name in NULLS:
            row(name, *percent(np.mean(repeat(null_run, name, NULL_RUNS), axis=0)))
    if "effects" in parts:
        runs = [
            r
            for kind in EFFECTS
            for run in repeat(effect_run, kind, EFFECT_RUNS if "lost" not in kind else 20)
            for r in run
        ]
        means = (
            pd.DataFrame(runs, columns=["method", "kind", "truth", "effect", "power"])
            .groupby(["method", "kind"], sort=False)
            .mean()
        )
        header(
            "Recovered, power",
            *(f"{kind} (true effect {means['truth'].xs(kind, level=1).iloc[0]:+.2f})" for kind in EFFECTS),
        )
        for method, rows in means.groupby("method", sort=False):
            row(method, *(f"{r.effect / r.truth:.0%}, {r.power:.0%}" for r in rows.itertuples()))
    if "peer" in parts and common.HAS_SCCS:
        header(
            "scCS, no effect, 60 runs each",
            "`pooled` scope: false positives",
            "coverage",
            "`condition` scope: false positives",
            "coverage",
        )
        for name in ("Simulated, 5 v 5", "Simulated, 3 v 3", "Pancreas, random labels, 5 v 5"):
            row(name, *percent(np.mean(repeat(peer_run, name, 60), axis=0)))
