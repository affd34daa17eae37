import numpy as np
import pandas as pd
import pytest
from helpers import PANCREAS, SIMULATED, refuses, shared, snapshot

import sccs_ext as sccs


def test_pancreas_matches_the_reference_and_leaves_the_fit(pancreas_fit):
    before = snapshot(pancreas_fit.uns["sccs"]), sccs.get.cells(pancreas_fit)
    sccs.tl.instantaneous(pancreas_fit, **PANCREAS)
    assert snapshot(pancreas_fit.uns["sccs"]) == before[0] and sccs.get.cells(pancreas_fit).equals(before[1])
    reference = pd.read_csv(shared("reference/pancreas_scores.csv"), index_col=0).filter(like="instantaneous_")
    reference.columns = reference.columns.str.removeprefix("instantaneous_")
    cells = sccs.get.cells(pancreas_fit, key="sccs_instant").loc[reference.index]
    moving = reference["magnitude"] > 1e-8
    assert cells.loc[moving, reference.columns].to_numpy() == pytest.approx(reference[moving].to_numpy(), abs=1e-5)
    assert cells.loc[~moving, ["affinity_Beta", "specificity"]].isna().all(axis=None)
    assert (cells.loc[~moving, "strength"] == 0).all()
    assert (
        sccs.pl.star(pancreas_fit, "affinity_Beta", key="sccs_instant", show=False)
        .texts[1]
        .get_text()
        .startswith("Beta\naffinity")
    )
    assert sccs.get.summary(pancreas_fit, key="sccs_instant")["affinity"][:4].sum() == pytest.approx(1)


def test_a_step_straight_at_one_fate(sim):
    matrix = np.eye(900)
    root = np.flatnonzero(sim.obs["clusters"] == "Root")
    first, second = root[np.argsort(sim.obs["latent_time"].to_numpy()[root])[:2]]
    matrix[first] = sim.obs["clusters"] == "B"
    matrix[second] = 1.0 * (sim.obs["clusters"] == "C") + 0.01 * (sim.obs["clusters"] == "A")
    sccs.tl.instantaneous(sim, "Root", ["A", "B"], transition=matrix, aligned_probability=0.8)
    cells = sccs.get.cells(sim, key="sccs_instant")
    assert list(cells.iloc[first][["affinity_B", "specificity", "progression", "strength"]]) == pytest.approx(
        [0.8, 1, 1, 0.5]
    )
    assert cells.iloc[second][["affinity_A", "progression", "strength"]].isna().all()  # coverage is 1%


def test_refusals(fit):
    refuses(fit, "holds something else", sccs.tl.instantaneous, **SIMULATED, key_added="sccs")
    refuses(fit, "aligned_probability", sccs.tl.instantaneous, **SIMULATED, aligned_probability=0.3)
    refuses(fit[1:].copy(), "no longer belongs", sccs.tl.instantaneous, **SIMULATED)
    sccs.tl.instantaneous(fit, **SIMULATED)
    refuses(fit, "sccs.tl.future_fate", sccs.tl.sensitivity, key="sccs_instant")
