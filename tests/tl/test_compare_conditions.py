import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import PANCREAS, SIMULATED, dense_solve, refuses, reloaded, shuffled

import sccs_ext as sccs

COLUMNS = {"condition": "condition", "replicate": "replicate"}


def experiment(n_obs=1500, **options):
    adata = sccs.datasets.furcation(n_obs, **{"conditions": 2, "n_vars": 0, "n_neighbors": 20} | options)
    sccs.tl.future_fate(adata, **SIMULATED)
    return adata


def compare(adata, **options):
    sccs.tl.compare_conditions(adata, **COLUMNS | options)
    return sccs.get.comparison(adata)


def messages(adata):
    return sccs.get.findings(adata).groupby("code")["message"].agg(" ".join)


def refused(adata, code, match, **options):
    error = refuses(adata, match, sccs.tl.compare_conditions, **COLUMNS | options)
    table = sccs.pp.preflight(adata, **SIMULATED, **COLUMNS | options).table
    assert [code, "error", str(error)] in table.to_numpy().tolist()


def test_values_against_dense_refits():
    adata = experiment(600, replicates=3)
    compare(adata, metrics="dfr")
    matrix = sccs.pp.transition_matrix(adata, copy=True).obsp["sccs_transition"].toarray()
    outcome = adata.obs["sccs_anchor"].cat.codes.to_numpy()
    root = (adata.obs["clusters"] == "Root").to_numpy()
    stay = np.diag(matrix)
    own = (adata.obs["replicate"] == "treated_2").to_numpy()

    def reach(cells):
        moves = (matrix - np.diag(stay)) * cells
        return dense_solve(moves * ((1 - stay) / moves.sum(axis=1))[:, None] + np.diag(stay), outcome, 64).sum(axis=1)

    row = sccs.get.replicates(adata).set_index("replicate").loc["treated_2"]
    for column, scope in (("tested", np.ones(600, bool)), ("value", (adata.obs["condition"] == "treated").to_numpy())):
        whole = reach(scope)
        rest = scope & ~own
        share = own.sum() / scope.sum()
        expected = whole[own & root].mean() + (whole - reach(rest))[rest & root].mean() * (1 - share) / share
        assert row[column] == pytest.approx(expected, abs=1e-4)
    assert row["pooled"] == pytest.approx(adata.obs["sccs_dfr"][own & root].mean())


@pytest.mark.parametrize(("kind", "size"), [("velocity", 2), ("abundance", 1.5), ("abundance", -30)])
def test_the_effect_is_kept(kind, size):
    options = {"effect": size, "effect_on": kind, "replicates": 5, "n_neighbors": 30}
    adata = experiment(4000, **options)
    alone = experiment(4000, graph_per="condition", **options)
    truth = np.diff(sccs.get.summary(alone, groupby="condition").query("segment == 'root' and fate == 'A'")["cfa"])[0]
    row = compare(adata, metrics="cfa_A").iloc[0]
    assert row["contrast"] == "treated - control" and row["pvalue"] < 0.02
    assert 0.75 < row["effect"] / truth < 1.3 and row["ci_low"] < truth < row["ci_high"]
    if size < 0:
        assert (sccs.get.replicates(adata).query("condition == 'treated'")["value"] == 0).all()
        assert "'treated' has no cells of 'A'" in messages(adata)["fate_absent"]
    assert compare(adata, metrics="cfa_A", estimator="pooled")["effect"][0] / truth < 0.45


def test_tested_values_never_see_the_conditions():
    adata = experiment(effect=2)
    tested = []
    for labels in (adata.obs["condition"], adata.obs["replicate"].cat.codes % 2):
        adata.obs["condition"] = labels
        compare(adata)
        tested.append(sccs.get.replicates(adata).sort_values(["replicate", "metric", "fate"])["tested"].to_numpy())
    assert np.array_equal(*tested)


def test_pancreas_with_random_labels(pancreas, tmp_path):
    sccs.tl.future_fate(pancreas, **PANCREAS)
    adata = reloaded(pancreas, tmp_path)
    rows = []
    for seed in range(20):
        sample = np.random.default_rng(seed).integers(8, size=adata.n_obs)
        adata.obs["replicate"] = sample
        adata.obs["condition"] = sample // 4
        rows.append(compare(adata, metrics="cfa_Beta"))
    table = pd.concat(rows)
    assert (table["pvalue"] <= 0.05).sum() <= 3 and table.eval("ci_low < 0 < ci_high").sum() >= 17
    pd.testing.assert_frame_equal(sccs.get.comparison(reloaded(adata, tmp_path)), rows[-1])


def test_three_conditions():
    adata = experiment(2400, conditions=["ctrl", "low", "high"], effect=[0, 1, 3])
    table = compare(
        adata, contrasts={"dosed": {"ctrl": -1, "low": 0.5, "high": 0.5}}, metrics=["cfa", "signed_progression"]
    )
    rows = table.query("fate == 'A'").set_index("contrast")
    assert list(rows.index) == ["omnibus", "low - ctrl", "high - ctrl", "high - low", "dosed"]
    assert rows.loc["omnibus", "pvalue"] < 0.01 and np.isnan(rows.loc["omnibus", "effect"])
    assert rows.loc["dosed", "effect"] == pytest.approx(rows["effect"].iloc[1:3].mean())
    pairs = table.query("metric == 'cfa' and test == 'pair'")
    assert pairs["padj"].min() == pytest.approx(9 * pairs["pvalue"].min())
    assert compare(adata, conditions=["high", "ctrl"], metrics="cfa_A")["effect"][0] == pytest.approx(
        -rows.loc["high - ctrl", "effect"], abs=1e-3
    )
    refuses(adata, "sum to 1", sccs.tl.compare_conditions, **COLUMNS, contrasts={"x": {"low": 1}})
    refuses(adata, "Did you mean 'low'", sccs.tl.compare_conditions, **COLUMNS, contrasts={"x": {"Low": 1, "ctrl": -1}})


def test_pairing_is_never_assumed():
    adata = experiment(4000, replicates=6, paired=True, donor_sd=1.0, effect=1.5)
    refused(adata, "pairing_unstated", "paired=True.*paired=False")
    paired, apart = (compare(adata, paired=choice, metrics="cfa_A").iloc[0] for choice in (True, False))
    assert (paired["n_permutations"], apart["n_permutations"]) == (64, 924)
    assert paired["effect"] == pytest.approx(apart["effect"]) and paired["ci_low"] > apart["ci_low"]
    adata.obs["sample"] = adata.obs["replicate"].astype(str) + adata.obs["condition"].astype(str)
    assert compare(adata, replicate="sample", block="replicate", metrics="cfa_A").iloc[0].equals(paired)
    refused(adata, "design_invalid", "occurs in two", replicate="sample", paired=True)
    adata.obs["batch"] = adata.obs["replicate"].cat.codes // 3
    assert compare(adata, replicate="sample", block="batch", metrics="dfr")["n_permutations"][0] == 20 * 20
    refused(adata, "design_confounded", "coincide", replicate="sample", block="condition")


def test_small_designs_are_explained():
    adata = experiment(replicates=3, effect=3)
    with pytest.warns(sccs.FindingWarning, match=r"\(3 v 3\) cannot give p < 0.1"):
        row = compare(adata).iloc[0]
    assert row["pvalue"] == row["min_pvalue"] == 0.1
    assert "design_too_small" in set(sccs.pp.preflight(adata, **SIMULATED, **COLUMNS).table["code"])
    wide = compare(adata, interval="bootstrap").iloc[0]
    assert wide["ci_low"] < row["ci_low"] < row["effect"] == wide["effect"]


def test_missing_replicates_and_labels():
    adata = experiment()
    refused(adata, "replicates_missing", "get.summary", replicate=None)
    refused(adata, "replicates_missing", "fewer than two", replicate="condition")
    refused(adata, "column_missing", "Did you mean 'condition'", condition="Condition")
    refuses(shuffled(adata), "subset or reordered", sccs.tl.compare_conditions, **COLUMNS)
    adata.obs["holes"] = adata.obs["replicate"].where(np.arange(1500) > 6)
    adata.obs["one"] = "x"
    refused(adata, "labels_missing", "for 7 of", replicate="holes")
    adata.obs["holes"] = adata.obs["holes"].astype(object).fillna("nan")
    refused(adata, "labels_missing", "for 7 of", replicate="holes")
    refused(adata, "design_invalid", "from 2 to", condition="one")
    adata.obs["cell"] = adata.obs_names
    refused(adata, "too_large", "1,500 samples", replicate="cell")

    adata.obs.loc[(adata.obs["replicate"] == "control_1") & (adata.obs["clusters"] == "Root"), "replicate"] = (
        "control_2"
    )
    assert compare(adata)["n_replicates"][0] == 7
    assert "control_1 in control (0)" in messages(adata)["replicate_small"]


def test_another_population_and_the_other_mode():
    adata = experiment(3000, effect=3)
    compare(adata, population="A", metrics="sof", estimator="pooled")
    expected = adata.obs.query("clusters == 'A'").groupby("replicate", observed=True)["sccs_sof"].mean()
    assert list(sccs.get.replicates(adata)["value"]) == pytest.approx(list(expected))
    sccs.tl.instantaneous(adata, **SIMULATED)
    sccs.tl.compare_conditions(adata, **COLUMNS, key="sccs_instant")
    table = sccs.get.comparison(adata, key="sccs_instant")
    assert set(table["metric"]) == {"affinity", "strength", "specificity", "progression", "coverage"}
    assert table["effect"][0] > 0.05 and table["effect"][:3].sum() == pytest.approx(0) and table["pvalue"].notna().all()


def test_samples_with_their_own_graphs():
    samples = {}
    for seed in range(8):
        sample = sccs.datasets.furcation(400, n_vars=0, n_neighbors=15, rng=seed)
        sccs.tl.future_fate(sample, **SIMULATED)
        sccs.pp.transition_matrix(sample)
        sample.obs["condition"], sample.obs["late"] = seed // 4, sample.obs["sccs_anchor"]
        samples[f"s{seed}"] = sample
    adata = ad.concat(samples, label="replicate", index_unique="-", pairwise=True)
    options = {"groupby": "clusters", "transition": "sccs_transition"}
    sccs.tl.future_fate(adata, **SIMULATED, **options, anchors={fate: adata.obs["late"] == fate for fate in "ABC"})
    compare(adata, metrics="cfa_A")
    expected = [sccs.get.summary(sample)["cfa"][0] for sample in samples.values()]
    assert list(sccs.get.replicates(adata)["value"]) == pytest.approx(expected, abs=1e-4)
    assert "graphs_separate" in messages(adata)

    sccs.tl.future_fate(
        adata,
        **SIMULATED,
        **options,
        ordering=adata.obs["latent_time"] * np.where(adata.obs["replicate"] == "s0", 0.8, 1),
    )
    refuses(adata, "s0 in 0.*false 0", sccs.tl.compare_conditions, **COLUMNS)


def test_no_test_is_offered_on_a_graph_for_each_condition():
    refused(experiment(graph_per="condition"), "graph_per_condition", "one for each replicate")
