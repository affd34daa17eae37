import numpy as np
import pandas as pd
import pytest
from helpers import ORIGINAL, SIMULATED, refuses, reloaded, shuffled

import sccs_ext as sccs

METRICS = ["cfa", "probability", "dfr", "ffs", "rc", "ufp", "sof", "coverage"]


@pytest.mark.parametrize("options", [{}, {"anchors": {"B": "B"}}, {"fates": ["A", "B"], "competing": "C"}])
def test_every_setting_equals_a_fresh_fit(sim, options):
    names = ORIGINAL | options
    sccs.tl.future_fate(sim, **names)
    sccs.tl.sensitivity(
        sim, horizons=[0.5, 3, 8, 64, 5000], anchor_quantiles=[0.5, 0.9], equal_anchors=[4], models=False
    )
    table = sccs.get.sensitivity(sim)
    root = sim.obs["clusters"] == "Root"
    assert len(table) == 11 * len(names["fates"])
    for (h, q), rows in table.groupby(["effective_horizon", "anchor_quantile"], dropna=False):
        rule = {"anchor_quantile": 1, "min_anchor_cells": 4} if np.isnan(q) else {"anchor_quantile": q}
        fresh = sccs.tl.future_fate(sim, **names, effective_horizon=h, **rule, copy=True)
        expected = sccs.get.summary(fresh, full=True).query("segment == 'root'")
        assert rows[METRICS].to_numpy() == pytest.approx(expected[METRICS].to_numpy(), abs=1e-5)
        assert list(rows["n_anchors"]) == list(sccs.get.anchors(fresh).query("kind == 'fate'")["n_anchors"])
        ours, theirs = (data.obsm["sccs_cfa"][root] for data in (fresh, sim))
        assert list(rows["cfa_correlation"]) == pytest.approx(list(ours.corrwith(theirs)), abs=1e-4)
        assert rows["status_agreement"].iloc[0] == pytest.approx(
            (fresh.obs["sccs_status"] == sim.obs["sccs_status"])[root].mean()
        )


def test_pancreas_after_a_reload(pancreas_fit, tmp_path):
    adata = reloaded(pancreas_fit, tmp_path)
    sccs.tl.sensitivity(adata, models=False)
    table = sccs.get.sensitivity(adata)
    assert len(table) == 25 * 4 and list(table.query("anchor_rule == 'equal'")["n_anchors"]) == [10] * 4
    verdicts = sccs.get.conclusions(adata).set_index("topic")
    assert verdicts.loc["leading fate"].tolist() == [True, "Beta has the highest root CFA in all 25 settings."]
    assert not verdicts.loc["size", "holds"]


def test_a_conclusion_that_flips_is_named(original_fit):
    sccs.tl.sensitivity(original_fit, horizons=[32, 64], anchor_quantiles=[0.9], equal_anchors=False, models=False)
    assert sccs.get.conclusions(original_fit)["holds"].all()
    table = original_fit.uns["sccs"]["results"]["sensitivity"]["table"]
    table.loc[:2, "cfa"] = 0.7 - table.loc[:2, "cfa"]
    verdicts = sccs.get.conclusions(original_fit).set_index("topic")
    assert (
        "only 1 of 2" in verdicts.loc["leading fate", "statement"]
        and "Unsettled" in verdicts.loc["ranking", "statement"]
    )


def test_an_array_ordering_and_a_matrix_are_remembered(original_fit, tmp_path):
    matrix = sccs.pp.transition_matrix(original_fit, copy=True).obsp["sccs_transition"]
    other = sccs.tl.future_fate(
        original_fit, **ORIGINAL, ordering=original_fit.obs["latent_time"].sort_values(), transition=matrix, copy=True
    )
    del other.obs["latent_time"], other.uns["velocity_graph"]
    tables = [
        sccs.get.sensitivity(sccs.tl.sensitivity(data, models=False, copy=True))
        for data in (original_fit, reloaded(other, tmp_path))
    ]
    pd.testing.assert_frame_equal(*tables, atol=1e-5)


@pytest.mark.parametrize("tool", [sccs.tl.sensitivity, sccs.tl.fate_uncertainty])
def test_tools_that_need_the_graph_refuse_other_cells(fit, tool):
    refuses(fit[1:].copy(), "subset or reordered", tool)
    refuses(shuffled(fit), "subset or reordered", tool)
    fit.uns["velocity_graph_neg"].data[0] /= 2
    refuses(fit, "graph has changed", tool)


def test_renamed_cells_are_the_same_cells_and_a_new_fit_clears_the_result(fit):
    fit.obs_names = "sample_" + fit.obs_names
    sccs.tl.sensitivity(fit, horizons=8, anchor_quantiles=0.8)
    sccs.tl.future_fate(fit, **SIMULATED, effective_horizon=9)
    refuses(fit, "Run `sccs.tl.sensitivity`", sccs.get.sensitivity)


def test_bad_grids(fit):
    refuses(fit, "above 0", sccs.tl.sensitivity, horizons=[0])
    refuses(fit, "at most 1", sccs.tl.sensitivity, anchor_quantiles=[90])
    refuses(fit, "400 settings", sccs.tl.sensitivity, horizons=range(1, 200))
    refuses(fit, "at least one", sccs.tl.sensitivity, horizons=[])
