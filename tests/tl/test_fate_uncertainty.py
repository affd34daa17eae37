import weakref

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import SIMULATED, dense_solve, refuses, reloaded
from scipy import stats

import sccs_ext as sccs
from sccs_ext._analysis.fit.refit import fitted_model
from sccs_ext._analysis.uncertainty import bootstrap
from sccs_ext._core.uncertainty import intervals
from sccs_ext._store.fit import Fit

pytestmark = pytest.mark.filterwarnings("ignore:.*too few to measure")


def angle(share):
    return np.arcsin(np.sqrt(share))


def root_table(adata, **options):
    return sccs.get.uncertainty(sccs.tl.fate_uncertainty(adata, copy=True, **{"n_draws": 20} | options))


def noisy(adata, count, scale=1.0):
    rng = np.random.default_rng(0)
    velocity = np.asarray(adata.layers["velocity"])
    return [velocity + scale * velocity.std() * rng.normal(size=adata.shape) for _ in range(count)]


@pytest.fixture
def from_layer(sim):
    sccs.pp.velocity_graph(sim)
    sccs.tl.future_fate(sim, **SIMULATED, velocity_weight=2)
    return sim


def test_bootstrap_of_one_fork_is_a_beta_distribution(monkeypatch):
    # One cell steps evenly to 6 anchors of A and 3 of B, so under exponential weights its CFA is Beta(6, 3).
    obs = pd.DataFrame({"c": ["Root"] + ["A"] * 6 + ["B"] * 3, "latent_time": [0] + [1] * 9}, index=list("abcdefghij"))
    adata = ad.AnnData(obs=obs)
    matrix = np.eye(10)
    matrix[0] = 1 / 18
    matrix[0, 0] = 1 / 2
    sccs.tl.future_fate(adata, "Root", ["A", "B"], model="original", transition=matrix, anchors={"A": "A", "B": "B"})
    widened = root_table(adata, n_draws=200, confidence=0.9).loc[0]
    monkeypatch.setattr(intervals, "_UNGUIDED_SPREAD", 1)  # leaves the bootstrap's own interval
    sccs.tl.fate_uncertainty(adata, n_draws=1500, confidence=0.9)
    cell = sccs.get.cells(adata).iloc[0]
    root = sccs.get.uncertainty(adata)
    beta = stats.beta(6, 3)
    expected = beta.interval(0.9)
    assert 0.95 < beta.cdf(widened["ci_high"]) - beta.cdf(widened["ci_low"]) < 0.999
    assert [cell["cfa_low_A"], cell["cfa_high_A"]] == pytest.approx(expected, abs=0.02)
    assert list(root.loc[0, ["ci_low", "ci_high"]]) == pytest.approx(expected, abs=0.02)
    assert cell["outcome_entropy"] == pytest.approx(beta.expect(lambda p: stats.entropy([p, 1 - p], base=2)), abs=0.01)
    assert root["leads"][0] == pytest.approx(beta.sf(0.5), abs=0.03)
    # The cell stays put half of the time in every draw, so its reach is always that of the fit.
    assert root.set_index("metric").loc["dfr", "mean"] == pytest.approx(32 / 33, abs=1e-5)


@pytest.mark.parametrize("model", ["auto", "ordering", "original", "matrix"])
def test_intervals_hold_their_estimate_or_are_withheld(sim, model, tmp_path):
    sccs.pp.transition_matrix(sim)
    sccs.tl.future_fate(
        sim, **SIMULATED, **{"transition": "sccs_transition"} if model == "matrix" else {"model": model}
    )
    sccs.tl.fate_uncertainty(sim, n_draws=20)
    adata = reloaded(sim, tmp_path)
    guided = model in ("auto", "ordering")
    root = sccs.get.uncertainty(adata).dropna(subset="ci_low")
    assert set(root["metric"]) == {"cfa", "ffs", *["probability", "dfr", "rc", "ufp"] * guided}
    assert root.eval("ci_low < estimate < ci_high").all()
    assert root.eval("from_cells + from_models").to_numpy() == pytest.approx(1)
    cells = sccs.get.cells(adata)
    in_root = cells[cells["segment"] == "root"]
    assert in_root.eval("cfa_low_A <= cfa_A <= cfa_high_A").all()
    assert in_root.eval("dfr_low <= dfr <= dfr_high").all() if guided else cells["dfr_low"].isna().all()
    assert cells.loc[cells["anchor"].notna(), ["cfa_low_A", "cfa_high_A", "dfr_low"]].isna().all(axis=None)
    means, single_cells, _ = sccs.pl.intervals(adata, "B", show=False)
    assert means.collections[0].get_segments()[1][:, 0] == pytest.approx(list(root.loc[1, ["ci_low", "ci_high"]]))
    assert ("no interval" in means.get_yticklabels()[-1].get_text()) != guided
    assert single_cells.get_ylabel() == "Chance of B (CFA)"


def test_original_pancreas_carries_the_models_that_disagree(pancreas_fit):
    beta = root_table(pancreas_fit, n_draws=16).set_index(["metric", "fate"]).loc["cfa", "Beta"]
    sccs.tl.future_fate(pancreas_fit, ["Ngn3 high EP", "Pre-endocrine"], ["Alpha", "Beta", "Delta", "Epsilon"])
    by_default = pancreas_fit.obs["sccs_cfa_Beta"][pancreas_fit.obs["sccs_segment"] == "root"].mean()
    assert beta["ci_low"] < by_default < beta["estimate"] - 0.2
    assert beta["from_models"] > 0.5


def test_supplied_weights_are_kept_and_match_dense_solves(fit):
    rng = np.random.default_rng(0)
    before = sccs.get.cells(fit)
    alone = root_table(fit)
    matrix = sccs.pp.transition_matrix(fit, copy=True).obsp["sccs_transition"].toarray()
    graphs = [matrix * rng.lognormal(0, 1.5, 900) for _ in range(4)]
    fit.obsp["first"] = graphs[0]
    with pytest.warns(sccs.FindingWarning, match="4 draws are too few"):
        sccs.tl.fate_uncertainty(fit, graphs=iter(["first", *graphs[1:]]), n_draws=20)
    horizon = fit.uns["sccs"]["params"]["effective_horizon"]
    draws = np.array([dense_solve(graph, fit.obs["sccs_anchor"].cat.codes.to_numpy(), horizon) for graph in graphs])
    draws = np.array([fitted_model(Fit(fit, "sccs")).factors.apply(draw) for draw in draws])
    cells = sccs.get.cells(fit)
    dfr = draws.sum(axis=2)
    cfa = draws / dfr[:, :, None]
    dominant = fit.obs["sccs_dominant_fate"].cat.codes.to_numpy()
    total = stats.entropy(draws.mean(axis=0), axis=1, base=3)
    open_outcome = np.average(stats.entropy(cfa, axis=2, base=3), axis=0, weights=dfr)
    expected = {
        "predictive_probability_B": draws[:, :, 1].mean(axis=0),
        "fate_entropy": total,
        "model_entropy": total - open_outcome,
        "dominant_stability": np.where(dominant >= 0, (cfa.argmax(axis=2) == dominant).mean(axis=0), np.nan),
    }
    for name, values in expected.items():
        assert cells[name].to_numpy() == pytest.approx(values, abs=1e-5, nan_ok=True), name
    assert cells[before.columns].equals(before)

    centre = angle(alone["estimate"][0])
    means = angle(cfa[:, fit.obs["clusters"] == "Root", 0].mean(axis=1))
    added = stats.t.ppf(0.975, 4) ** 2 * np.mean((means - centre) ** 2)
    half_width = np.sqrt((angle(alone["ci_high"][0] - 0.001) - centre) ** 2 + added)
    assert sccs.get.uncertainty(fit)["ci_high"][0] == pytest.approx(np.sin(centre + half_width) ** 2 + 0.001, abs=1e-5)


def test_the_fits_own_cosines_give_the_fit_again(from_layer):
    from_layer.obsp["ready"] = from_layer.uns["velocity_graph"] + from_layer.uns["velocity_graph_neg"]
    for options in ({"graphs": ["velocity", "ready"]}, {"velocities": ["velocity", from_layer.layers["velocity"]]}):
        table = root_table(from_layer, **options)
        assert table["mean"].to_numpy() == pytest.approx(table["estimate"].to_numpy(), abs=1e-6)
        assert table["from_velocity"].max() < 1e-6


def test_velocity_samples_equal_their_graphs(from_layer):
    samples = noisy(from_layer, 3)
    for name, sample in zip("abc", samples, strict=True):
        from_layer.layers[name] = sample
        sccs.pp.velocity_graph(from_layer, vkey=name)
    expected = root_table(from_layer, graphs=list("abc"))
    assert expected["from_velocity"].max() > 0.01
    for velocities in (list("abc"), np.array(samples), iter(samples)):
        pd.testing.assert_frame_equal(root_table(from_layer, velocities=velocities), expected, atol=1e-6)


def test_samples_are_let_go_one_by_one(from_layer):
    given = []

    def samples():
        for _ in range(5):
            assert sum(earlier() is not None for earlier in given) <= 1
            sample = noisy(from_layer, 1)[0]
            given.append(weakref.ref(sample))
            yield sample

    root_table(from_layer, velocities=samples())
    assert len(given) == 5


def test_samples_need_the_options_of_the_fits_graph(sim):
    options = {"gene_subset": list(sim.var_names[:12])}
    sccs.pp.velocity_graph(sim, **options)
    sccs.tl.future_fate(sim, **SIMULATED, velocity_weight=2)
    assert root_table(sim, velocities=["velocity"] * 2)["from_velocity"].max() < 1e-6
    del sim.uns["velocity_graph_options"]  # scVelo's own function leaves no such note
    refuses(sim, "does not give the fit's graph again", sccs.tl.fate_uncertainty, velocities=["velocity"] * 2)
    assert root_table(sim, velocities=["velocity"] * 2, graph_options=options)["from_velocity"].max() < 1e-6


def test_samples_that_the_model_ignores_are_pointed_out(from_layer):
    sccs.tl.future_fate(from_layer, **SIMULATED, velocity_weight=0)
    with pytest.warns(sccs.FindingWarning) as caught:
        root_table(from_layer, velocities=noisy(from_layer, 2))
    assert any("no weight" in str(warning.message) for warning in caught)


def test_supplied_graphs_are_checked_unless_the_fit_was_trusted(fit):
    order = np.random.default_rng(0).permutation(900)
    matrix = sccs.pp.transition_matrix(fit, copy=True).obsp["sccs_transition"]
    graphs = [matrix, matrix[order][:, order]]
    with pytest.raises(sccs.Refusal, match="trust_graph"):
        root_table(fit, graphs=graphs)
    sccs.tl.future_fate(fit, **SIMULATED, trust_graph=True)
    assert root_table(fit, graphs=graphs)["from_velocity"].max() > 0.5


def test_nothing_depends_on_threads_or_workers(fit, monkeypatch):
    results = []
    for threads, n_jobs in ((1, 1), (2, 1), (1, 2)):
        monkeypatch.setattr(bootstrap, "thread_count", lambda count=threads: count)
        results.append(sccs.get.cells(sccs.tl.fate_uncertainty(fit, n_draws=70, n_jobs=n_jobs, copy=True)))
    assert results[0].equals(results[1]) and results[0].equals(results[2])


def test_refusals_of_samples(from_layer):
    tool = sccs.tl.fate_uncertainty
    refuses(from_layer, "not both", tool, velocities=["velocity"] * 2, graphs=["velocity"] * 2)
    refuses(from_layer, "list of 2", tool, velocities=from_layer.layers["velocity"])
    refuses(from_layer, "list of 2", tool, velocities=iter(["velocity"]))
    refuses(from_layer, "a column for each gene", tool, velocities=["velocity", np.ones((900, 3))])
    refuses(from_layer, "no layer 'absent'", tool, velocities=["velocity", "absent"])
    refuses(from_layer, "but not 'approx'", tool, velocities=["velocity"] * 2, graph_options={"approx": True})
    refuses(from_layer, "Leave it out", tool, graph_options={"xkey": "X"})
    refuses(from_layer, "pass its key", tool, graphs=[from_layer.uns["velocity_graph_neg"]] * 2)
    sccs.pp.transition_matrix(from_layer)
    sccs.tl.future_fate(from_layer, **SIMULATED, transition="sccs_transition")
    refuses(from_layer, "pass them as `graphs`", tool, velocities=["velocity"] * 2)
