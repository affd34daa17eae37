"""How many of the root's cells go to each fate: the factors, `fate_shares`, and the range that is shown."""

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import PANCREAS, SIMULATED
from lines import DOWN, TRUNK, UP, along
from reports import report_without_images

import sccs_ext as sccs
from sccs_ext._analysis.fit.refit import fitted_model
from sccs_ext._store.fit import Fit


def root_rows(adata):
    return sccs.get.summary(adata, full=True).query("segment == 'root'").set_index("fate")


def enriched(adata):
    """Most mature cells of B and C are lost, so A looks far commoner than it is."""
    late = adata.obs["latent_time"] > adata.obs["latent_time"][adata.obs["clusters"] != "Root"].quantile(0.15)
    lost = adata.obs["clusters"].isin(["B", "C"]) & late & (np.random.default_rng(0).random(adata.n_obs) > 0.05)
    adata = adata[~lost].copy()
    del adata.uns["velocity_graph"], adata.uns["velocity_graph_neg"]
    sc.pp.neighbors(adata, transformer="sklearn")
    return adata


def test_where_a_label_begins_matters_less_than_it_does_to_the_walks(pancreas):
    labels = pancreas.obs["clusters"].astype(str)
    early = pancreas.obs["dpt_pseudotime"].groupby(labels).rank(pct=True) <= 0.5
    rows = []
    for fate in ("Beta", "Alpha"):
        pancreas.obs["clusters"] = pd.Categorical(labels.mask(early & (labels == fate), "early"))
        sccs.tl.future_fate(pancreas, **PANCREAS)
        rows.append(root_rows(pancreas).loc["Beta", ["cfa", "walks_alone"]])
    spread = rows[1] - rows[0]
    assert 0 < spread["cfa"] < 0.8 * spread["walks_alone"] < 0.35


def test_ignoring_the_numbers_of_an_enriched_fate(sim):
    adata = enriched(sim)
    counted = root_rows(sccs.tl.future_fate(adata, **SIMULATED, copy=True)).loc["A"]
    ignored = root_rows(sccs.tl.future_fate(adata, **SIMULATED, fate_shares="ignore", copy=True)).loc["A"]
    assert counted["walks_alone"] + 0.03 < counted["cfa"] < counted["numbers_alone"] - 0.03
    assert ignored["cfa"] == pytest.approx(counted["walks_alone"], abs=0.02) and np.isnan(ignored["numbers_alone"])


@pytest.mark.parametrize("fates", [["A", "B", "C"], ["A", "B"]])
def test_the_root_meets_known_shares_in_the_fit_and_in_every_draw(sim, fates):
    known = dict(zip(fates, [70, 20, 10], strict=False))
    wanted = np.array(list(known.values())) / sum(known.values())
    free = sccs.tl.future_fate(sim, "Root", fates, fate_shares="ignore", copy=True)
    sccs.tl.future_fate(sim, "Root", fates, fate_shares=known)
    assert root_rows(sim)["cfa"].to_numpy() == pytest.approx(wanted, abs=1e-5)
    assert sim.obs["sccs_dfr"].to_numpy() == pytest.approx(free.obs["sccs_dfr"].to_numpy(), abs=1e-6)
    sccs.tl.fate_uncertainty(sim, n_draws=4)
    assert sccs.get.uncertainty(sim).query("metric == 'cfa'")["mean"].to_numpy() == pytest.approx(wanted, abs=1e-4)


def test_shares_that_cannot_be_used_are_refused(sim, refused):
    refused(sim, "argument_invalid", "none for 'C'", fate_shares={"A": 1, "B": 1})
    refused(sim, "argument_invalid", "Did you mean 'C'", fate_shares={"A": 1, "B": 1, "c": 1})
    refused(sim, "argument_invalid", "fate_shares", fate_shares={"A": 1, "B": 1, "C": 0})
    refused(sim, "argument_invalid", "must be 'ignore'", fate_shares="none")
    refused(sim, "argument_invalid", "no factors", fate_shares={"A": 1, "B": 1, "C": 1}, model="original")


def test_a_fate_that_lies_apart_gains_nothing_and_cannot_be_given_a_share(refused):
    adata = along(TRUNK, UP, DOWN, ("C", (-4, 0, 40), (-4, 0, 43), 600))
    refused(adata, "fate_unreachable", "way to 'C'", model="ordering", fate_shares=dict.fromkeys("ABC", 1))
    trail = ("C", (-4, 0, 0), (-4, 0, 8), 25)  # as doublets leave
    adata = along(TRUNK, UP, DOWN, trail, ("C", (-4, 0, 8), (-4, 0, 11), 2500))
    counted, ignored = (
        root_rows(sccs.tl.future_fate(adata, **SIMULATED, model="ordering", fate_shares=shares, copy=True))["cfa"]["C"]
        for shares in (None, "ignore")
    )
    assert ignored > 0.01 and counted == pytest.approx(ignored, rel=0.1)


def test_the_published_model_has_no_factors(original_fit):
    assert fitted_model(Fit(original_fit, "sccs")).factors.names == []
    assert "cfa_from" not in sccs.get.summary(original_fit)


def test_the_report_opens_with_ranges_and_asks_about_a_fate_that_is_open(pancreas, tmp_path):
    sccs.tl.future_fate(pancreas, **PANCREAS)
    rows = root_rows(pancreas)
    assert rows.eval("cfa_from <= cfa <= cfa_to and cfa_from <= walks_alone <= cfa_to").all()
    assert rows.loc["Delta", "cfa_to"] > 2 * rows.loc["Delta", "cfa_from"]
    opening = report_without_images(pancreas, tmp_path / "report").read_text().split("How far it can be trusted")[0]
    beta = rows.loc["Beta"]
    assert f"Beta ({beta['cfa']:.0%}, range {beta['cfa_from']:.0%} to {beta['cfa_to']:.0%})" in opening
    assert "share of Delta" in opening and "sorted or enriched" in opening
