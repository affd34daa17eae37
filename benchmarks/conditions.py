"""Calibration of `compare_conditions` on the default model: false positives, power, and which cause is blamed.

Usage: python benchmarks/conditions.py [null] [effects] [real] [peer] [--runs 200] [--first-seed 1000]

The tests were developed on seeds below 1000, and without the real data and the designs marked "held out".
"""

import argparse
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import combinations

import common
import known_fates
import numpy as np
import pandas as pd
import scanpy as sc
import scvelo as scv
from common import header, quiet, row

import sccs_ext as sccs

NAMES = {"root": "Root", "fates": ["A", "B", "C"]}
SHOWN = ["cfa", "steering", "abundance", "maturity"]


@dataclass(frozen=True, kw_only=True)
class Case:
    """A simulation, columns that give each of its samples a value, and the arguments of the comparison."""

    simulation: dict
    columns: dict = field(default_factory=dict)
    arguments: dict = field(default_factory=lambda: {"condition": "condition"})


def groups(simulation, *sizes):
    """The first samples, in groups of these sizes."""
    names = [f"g{code}" for code in range(len(sizes))]
    columns = {"group": list(np.repeat(names, sizes))}
    return Case(simulation=simulation, columns=columns, arguments={"condition": "group", "conditions": names})


def formula(simulation, design, columns, **arguments):
    return Case(simulation=simulation, columns=columns, arguments={"design": design, **arguments})


def paired(**simulation):
    return Case(simulation={"paired": True, **simulation}, arguments={"condition": "condition", "paired": True})


TWELVE = {"n_obs": 2400, "replicates": 6}
UNEVEN = {"n_obs": 2400, "replicates": 5, "size_sd": 0.5}
BATCHES = {"n_obs": 2000, "replicates": 5, "batch_sd": 1.0}
DONORS = {"n_obs": 2400, "replicates": 6, "paired": True}
COVARIATES = {
    "genotype": ["WT"] * 6 + ["KO"] * 6,
    "treatment": ["none", "drug"] * 6,
    "sex": list("FFMFMMMFFMMM"),
    "age": [8, 12, 9, 15, 20, 11, 14, 10, 22, 18, 9, 16],
}
NULLS = {
    "2 v 2": groups(TWELVE, 2, 2),
    "3 v 3": groups(TWELVE, 3, 3),
    "6 v 6": groups(TWELVE, 6, 6),
    "3 groups of 4 (held out)": groups(TWELVE, 4, 4, 4),
    "`~ genotype * treatment + sex + age`": formula(TWELVE, "~ genotype * treatment + sex + age", COVARIATES),
    "3 v 3, sizes vary about fourfold": groups(UNEVEN, 3, 3),
    "4 v 6, sizes vary about fourfold": groups(UNEVEN, 4, 6),
    "`~ dose`, sizes vary (held out)": formula(UNEVEN, "~ dose", {"dose": [0, 1, 3, 10, 30] * 2}),
    "5 large v 2 a quarter their size": Case(simulation={"n_obs": 1800, "replicates": (5, 2), "sizes": (4, 1)}),
    "3 v 3, strong batch effects": groups(BATCHES, 3, 3),
    "5 v 5, strong batch effects": groups(BATCHES, 5, 5),
    "Mutant in 10% of each of 6 donors": paired(n_obs=3000, replicates=6, sizes=(9, 1)),
    "Mutant in 10% of each of 8 donors": paired(n_obs=4000, replicates=8, sizes=(9, 1)),
    "3 v 3 patients, before and after": formula(DONORS, "~ arm * condition", {"arm": list("aaabbb") * 2}, paired=True),
    "3 conditions, 2 in each donor (held out)": Case(
        simulation=DONORS,
        columns={"group": list("aabbcc" + "bbccaa")},
        arguments={"condition": "group", "paired": True},
    ),
    "5 v 5, a graph for each replicate": Case(simulation={"n_obs": 2000, "replicates": 5, "graph_per": "replicate"}),
}
EFFECTS = {
    "Velocity, 5 v 5": {"effect": 1.0, "replicates": 5},
    "Velocity, 3 v 3": {"effect": 1.0, "replicates": 3},
    "Abundance, 5 v 5": {"effect": 1.0, "effect_on": "abundance", "replicates": 5},
    "Maturity, 5 v 5": {"effect": 0.5, "effect_on": "maturity", "replicates": 5},
    "An offset, 5 v 5": {"effect": 1.0, "effect_on": "offset", "replicates": 5},
}
RECOVERED = {
    "Velocity": {"effect": 3.0},
    "Abundance": {"effect": 1.0, "effect_on": "abundance"},
    "Lost fate": {"effect": -30, "effect_on": "abundance"},
}


@lru_cache(maxsize=1)
def experiment(seed, **simulation):
    adata = sccs.datasets.furcation(**{"n_obs": 3000, "conditions": 2, "n_vars": 0, "rng": seed} | simulation)
    sccs.tl.future_fate(adata, **NAMES)
    return adata


def compare(adata, **arguments):
    """The tests, with whether each curve has a significant bin, and whether the table tells one story."""
    sccs.tl.compare_conditions(adata, replicate="replicate", **arguments)
    table = sccs.get.comparison(adata).dropna(subset="pvalue")
    curves = sccs.get.divergence(adata).groupby(["metric", "fate", "contrast"], dropna=False)["padj"].min()
    table = table.merge(curves.rename("curve").reset_index(), how="left")
    table["fired"] = table["pvalue"] <= 0.05
    table["at_odds"] = table["effect"].notna() & (table["fired"] != table.eval("ci_low > 0 or ci_high < 0"))
    return table


def run_case(case, seed):
    adata = experiment(seed, **case.simulation)
    sample = adata.obs.groupby(["condition", "replicate"], observed=True).ngroup().to_numpy()
    for name, values in case.columns.items():
        adata.obs[name] = np.array(values + ["unused"] * (sample.max() + 1 - len(values)))[sample]
    return compare(adata, **case.arguments)


def run_cases(cases, seeds):
    """Seeds are the outer loop, so that cases with the same simulation share its fit."""
    with quiet():
        return pd.concat(run_case(case, seed).assign(case=name) for seed in seeds for name, case in cases.items())


def percent(value):
    return f"{value:.1%}" if np.isfinite(value) else ""


def show_null(title, table):
    header(title, "CFA", "Steering", "Abundance", "Maturity", "Others", "Worst metric and term", "Anywhere on a curve")
    for name, rows in table[table["metric"] != "coverage"].groupby("case", sort=False):
        by_metric = rows.groupby("metric")["fired"].mean().reindex(SHOWN)
        others = rows["fired"][~rows["metric"].isin(SHOWN)].mean()
        worst = rows.groupby(["metric", "contrast"])["fired"].mean()
        curve = (rows["curve"].dropna() <= 0.05).mean()
        row(name, *map(percent, [*by_metric, others]), f"{percent(worst.max())} ({worst.idxmax()[0]})", percent(curve))
    print(f"\nInterval and p-value at odds: {table['at_odds'].sum()} of {len(table):,} rows.")


def show_effects(title, table, fate):
    header(title, "CFA", "Steering", "Abundance", "Maturity", "Steering, on its curve")
    for name, rows in table[table["fate"].fillna(fate) == fate].groupby("case", sort=False):
        curve = (rows.query("metric == 'steering'")["curve"] <= 0.05).mean()
        row(name, *map(percent, [*rows.groupby("metric")["fired"].mean().reindex(SHOWN), curve]))


def null(seeds):
    show_null(f"No effect, {len(seeds)} runs", run_cases(NULLS, seeds))


def effects(seeds):
    arguments = {"condition": "condition", "metrics": SHOWN}
    cases = {name: Case(simulation=simulation, arguments=arguments) for name, simulation in EFFECTS.items()}
    show_effects(f"p <= 0.05 for fate A, {len(seeds)} runs", run_cases(cases, seeds), "A")
    seeds = seeds[:20]
    header(f"Effect on CFA, {len(seeds)} runs", "Each condition fitted alone", "Reported")
    for name, simulation in RECOVERED.items():
        with quiet():
            alone, reported = np.mean([recovered(simulation | {"replicates": 5}, seed) for seed in seeds], axis=0)
        row(name, f"{alone:+.3f}", f"{reported:+.3f} ({reported / alone:.0%})")


def recovered(simulation, seed):
    alone = sccs.get.summary(experiment(seed, graph_per="condition", **simulation), groupby="condition")
    reported = compare(experiment(seed, **simulation), condition="condition", metrics="cfa_A")["effect"][0]
    return np.diff(alone.query("segment == 'root' and fate == 'A'")["cfa"])[0], reported


@cache
def pancreas(beta_kept=1.0):
    """The fit, on graphs computed after half the samples have lost some of their Beta cells."""
    adata = known_fates.pancreas("dynamical" if beta_kept == 1 else "deterministic")
    if beta_kept < 1:
        lost = np.random.default_rng(0).random(adata.n_obs) < (1 - beta_kept) / 2
        adata = known_fates.with_neighbours(adata[~(lost & (adata.obs["clusters"] == "Beta"))].copy())
        sccs.pp.velocity_graph(adata)
    sccs.tl.future_fate(adata, **common.PANCREAS)
    return adata


def pancreas_run(seed, replicates, *, share=0.5, beta_kept=1.0, paired=False):
    adata = pancreas(beta_kept)
    rng = np.random.default_rng(seed)
    odds = share / (1 - share) * np.where(adata.obs["clusters"] == "Beta", beta_kept, 1)
    adata.obs["condition"] = np.where(rng.random(adata.n_obs) < odds / (1 + odds), "b", "a")
    adata.obs["replicate"] = rng.integers(replicates, size=adata.n_obs)
    return compare(adata, condition="condition", paired=paired)


def sergio_splits():
    """Every split of the eight runs into halves. They share their cells, so they are far from independent."""
    adata = known_fates.read("sergio_eight_runs")
    adata.X = adata.layers["spliced"].copy()
    scv.pp.filter_and_normalize(adata, min_shared_counts=20)
    sc.pp.log1p(adata)
    scv.pp.moments(known_fates.with_neighbours(adata), n_neighbors=None, n_pcs=None)
    scv.tl.velocity(adata, mode="deterministic")
    sccs.pp.velocity_graph(adata)
    sccs.tl.future_fate(adata, ["T1", "T2"], ["T3", "T4", "T5"], groupby="cell_type")
    adata.obs["replicate"] = adata.obs["run"]
    for half in combinations(adata.obs["run"].unique()[1:], 4):
        adata.obs["condition"] = adata.obs["run"].isin(half)
        yield compare(adata, condition="condition")


def real(seeds):
    designs = {
        "Pancreas, random labels, 3 v 3": {"replicates": 3},
        "Pancreas, random labels, 5 v 5": {"replicates": 5},
        "Pancreas, mutant in 10% of each of 6 donors": {"replicates": 6, "share": 0.1, "paired": True},
    }
    with quiet():
        tables = [pancreas_run(seed, **design).assign(case=name) for name, design in designs.items() for seed in seeds]
        tables += [table.assign(case="SERGIO, all 35 splits of 8 runs") for table in sergio_splits()]
        lost = pd.concat(pancreas_run(seed, 5, beta_kept=0.4) for seed in seeds)
    show_null(f"No effect, {len(seeds)} runs", pd.concat(tables))
    show_effects(f"p <= 0.05 for Beta, {len(seeds)} runs", lost.assign(case="60% of Beta cells lost, 5 v 5"), "Beta")


def peer_run(adata, scope):
    columns = {"condition_obs_key": "condition", "replicate_obs_key": "replicate"}
    model = common.peer_fit(
        adata.copy(), **NAMES, scorer="PairScorer", fit_options={"transition_scope": scope}, **columns
    )
    options = {"metric": "future_fate_affinity", "fate": "A", "n_bootstrap": 500, "verbose": False}
    return model.compare_conditions(model.score_all_conditions(verbose=False), **options)["pvalue"].iloc[0] <= 0.05


def peer(seeds):
    seeds = seeds[:60]
    header(f"scCS, p <= 0.05 for fate A, {len(seeds)} runs", "`pooled` scope", "`condition` scope")
    for name, simulation in ({"No effect, 5 v 5": {"replicates": 5}} | EFFECTS).items():
        with quiet():
            runs = [[peer_run(experiment(s, **simulation), scope) for scope in ("pooled", "condition")] for s in seeds]
        row(name, *map(percent, np.mean(runs, axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["null", "effects", "real", *["peer"] * common.HAS_SCCS])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    common.describe_machine()
    for part in options.parts:
        run = {"null": null, "effects": effects, "real": real, "peer": peer}[part]
        run(range(options.first_seed, options.first_seed + options.runs))
