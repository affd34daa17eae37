import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import SIMULATED, dense_solve, refuses, reloaded
from scipy import stats

import sccs_ext as sccs


def test_bootstrap_of_one_fork_is_a_beta_distribution():
    # One cell steps evenly to 6 anchors of A and 3 of B, so under exponential weights its CFA is Beta(6, 3).
    obs = pd.DataFrame({"c": ["Root"] + ["A"] * 6 + ["B"] * 3, "latent_time": [0] + [1] * 9}, index=list("abcdefghij"))
    adata = ad.AnnData(obs=obs)
    matrix = np.eye(10)
    matrix[0] = 1 - matrix[0]
    sccs.tl.future_fate(adata, "Root", ["A", "B"], transition=matrix, anchors={"A": "A", "B": "B"})
    sccs.tl.fate_uncertainty(adata, n_draws=1500, confidence=0.9)
    widened = stats.norm.cdf(stats.t.ppf(0.05, 8) * np.sqrt(9 / 8))
    cell = sccs.get.cells(adata).iloc[0]
    beta = stats.beta(6, 3)
    assert [cell["cfa_low_A"], cell["cfa_high_A"]] == pytest.approx(beta.interval(1 - 2 * widened), abs=0.02)
    assert list(sccs.get.uncertainty(adata).loc[0, ["ci_low", "ci_high"]]) == pytest.approx(
        beta.interval(0.9), abs=0.02
    )
    assert cell["predictive_probability_A"] == pytest.approx(2 / 3 * 64 / 65, abs=0.01)
    assert cell["outcome_entropy"] == pytest.approx(beta.expect(lambda p: stats.entropy([p, 1 - p], base=2)), abs=0.01)
    assert cell["dfr_low"] == pytest.approx(64 / 65) and np.isnan(cell["dominant_stability"])
    assert sccs.get.uncertainty(adata)["leads"][0] == pytest.approx(beta.sf(0.5), abs=0.03)


def test_supplied_graphs_against_dense_solves(fit):
    rng = np.random.default_rng(0)
    before = sccs.get.cells(fit)
    matrix = sccs.pp.transition_matrix(fit, copy=True).obsp["sccs_transition"].toarray()
    graphs = [matrix, *(matrix * rng.lognormal(0, 1.5, 900) for _ in range(4))]
    fit.obsp["second"] = graphs[1]
    with pytest.warns(sccs.FindingWarning, match="too few"):
        sccs.tl.fate_uncertainty(fit, graphs=["velocity", "second", *graphs[2:]])
    draws = np.array([dense_solve(graph, fit.obs["sccs_anchor"].cat.codes.to_numpy(), 64) for graph in graphs])
    cells = sccs.get.cells(fit)
    dfr = draws.sum(axis=2)
    cfa = draws / dfr[:, :, None]
    dominant = fit.obs["sccs_dominant_fate"].cat.codes.to_numpy()
    total = stats.entropy(draws.mean(axis=0), axis=1, base=3)
    open_outcome = np.average(stats.entropy(cfa, axis=2, base=3), axis=0, weights=dfr)
    expected = {
        "predictive_probability_B": draws[:, :, 1].mean(axis=0),
        "cfa_low_C": np.quantile(cfa[:, :, 2], 0.025, axis=0),
        "dfr_high": np.quantile(dfr, 0.975, axis=0),
        "fate_entropy": total,
        "model_entropy": total - open_outcome,
        "dominant_stability": np.where(dominant >= 0, (cfa.argmax(axis=2) == dominant).mean(axis=0), np.nan),
    }
    for name, values in expected.items():
        assert cells[name].to_numpy() == pytest.approx(values, abs=1e-5, nan_ok=True), name
    means = cfa[:, fit.obs["clusters"] == "Root", 0].mean(axis=1)
    assert list(sccs.get.uncertainty(fit).loc[0, ["ci_low", "ci_high"]]) == pytest.approx(
        np.quantile(means, [0.025, 0.975])
    )
    assert cells[before.columns].equals(before)


def test_pancreas(pancreas_fit, tmp_path):
    before = sccs.get.cells(pancreas_fit)
    sccs.tl.state_assignment(pancreas_fit)
    sccs.tl.fate_uncertainty(pancreas_fit, n_draws=40)
    adata = reloaded(pancreas_fit, tmp_path)
    cells = sccs.get.cells(adata)
    root = sccs.get.uncertainty(adata)
    assert np.array_equal(cells["cfa_Beta"], before["cfa_Beta"])
    assert root.eval("ci_low < estimate < ci_high").all() and (cells["model_entropy"] >= 0).all()
    posterior = cells[[f"state_{name}" for name in ("root", "Alpha", "Beta", "Delta", "Epsilon")]]
    assert posterior.notna().all(axis=1).equals(cells["segment"].notna())
    assert cells["state_entropy"].to_numpy() == pytest.approx(stats.entropy(posterior, axis=1, base=5), nan_ok=True)
    assert sccs.get.state_assignment(adata)["accuracy"][0] > 0.9
    results = sccs.get.provenance(adata)["results"]
    assert results["state_assignment"]["meaning"]["conditioned_on"] == "its expression"
    assert results["fate_uncertainty"]["meaning"]["random"] == "the fate probability itself"


def test_state_is_the_closed_form_for_gaussians(fit):
    rng = np.random.default_rng(0)
    code = fit.obs["clusters"].cat.codes.to_numpy()
    fit.obsm["x"] = x = 1.5 * np.eye(4)[code] + rng.normal(size=(900, 4))
    sccs.tl.state_assignment(fit, use_rep="x")
    odds = np.exp(1.5 * x) * np.bincount(code)
    assert np.abs(sccs.get.cells(fit)["state_root"] - odds[:, 0] / odds.sum(axis=1)).mean() < 0.03


def test_noise_is_not_learnt_by_heart(fit):
    fit.obsm["noise"] = np.random.default_rng(0).normal(size=(900, 200))
    with pytest.warns(sccs.FindingWarning) as caught:
        sccs.tl.state_assignment(fit, use_rep="noise")
    assert any("state_model_poor" in str(w.message) for w in caught)
    assert sccs.get.state_assignment(fit)["accuracy"][0] < 0.4


def test_the_two_kinds_of_doubt_are_told_apart(fit):
    sccs.tl.state_assignment(fit)
    kinds = sccs.get.ambiguity(fit)["kind"]
    time = fit.obs["latent_time"]
    assert (kinds[time < 0.15] == "placed, undecided").mean() > 0.9
    assert (kinds[time > 0.85] == "placed, decided").all()
    assert time[kinds.str.startswith("hard")].between(0.35, 0.7).mean() > 0.9


def test_refusals(fit):
    small = fit[(fit.obs["clusters"] != "B") | (np.cumsum(fit.obs["clusters"] == "B") < 4)].copy()
    refuses(small, "'B' has 3 cells, too few to cross-validate", sccs.tl.state_assignment)
    refuses(fit, "Leave out `n_draws`", sccs.tl.fate_uncertainty, graphs=["velocity"] * 2, n_draws=5)
    refuses(fit, "list of 2", sccs.tl.fate_uncertainty, graphs=np.eye(900))
    refuses(fit, "900 cells", sccs.tl.fate_uncertainty, graphs=["velocity", np.eye(5)])
    refuses(fit, "at most 10,000", sccs.tl.fate_uncertainty, n_draws=10**6)
    sccs.tl.future_fate(fit, "Root", {"A": "A", "low_A": "B"})
    refuses(fit, "both be called 'cfa_low_A'", sccs.tl.fate_uncertainty, n_draws=2)
    del fit.obsm["X_pca"]
    refuses(fit, "sc.pp.pca", sccs.tl.state_assignment)
    sccs.tl.future_fate(fit, **SIMULATED)
    refuses(fit, "state_assignment", sccs.get.ambiguity)
