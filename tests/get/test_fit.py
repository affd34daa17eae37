import pandas as pd
import pytest
from helpers import refuses, shuffled, snapshot
from scipy.stats import entropy

import sccs_ext as sccs

NAMES = {
    "dfr": ["future_fate_reach", "discounted_fate_reach", "Discounted Fate Reach", "DFR", "sccs_dfr"],
    "cfa": ["future_fate_affinity", "conditional_fate_affinity"],
    "cfa_B": ["future_fate_affinity_B", "sccs_cfa_B"],
    "ffs": ["future_fate_specificity", "Future-Fate Specificity"],
    "rc": ["reach_supported_specificity", "resolved_commitment"],
    "ufp": ["unresolved_probability", "unresolved_future_probability"],
    "sof": ["signed_progression", "signed_ordering_flux"],
}


@pytest.mark.parametrize("key", NAMES)
def test_long_names(fit, key):
    for name in NAMES[key]:
        pd.testing.assert_frame_equal(sccs.get.cells(fit, name), sccs.get.cells(fit).filter(regex=f"^{key}"))


def test_after_subsetting(fit):
    part = shuffled(fit[fit.obs["clusters"] != "A"])
    assert sccs.get.cells(part)["probability_A"].equals(sccs.get.cells(fit).loc[part.obs_names, "probability_A"])
    summary = sccs.get.summary(part, full=True)
    assert list(summary["segment"].unique()) == ["root", "B", "C"]
    assert summary["cfa"].iloc[0] == pytest.approx(fit.obs.query("clusters == 'Root'")["sccs_cfa_A"].mean())


def test_summary_by_group(fit):
    fit.obs["late"] = fit.obs["latent_time"] > 0.25
    row = (
        sccs.get.summary(fit, groupby="late", full=True)
        .query("segment == 'root' and group == 'True' and fate == 'B'")
        .iloc[0]
    )
    cells = fit.obs.query("clusters == 'Root' and late")
    assert (row["cfa"], row["sof"], row["n_cells"]) == pytest.approx(
        (cells["sccs_cfa_B"].mean(), cells["sccs_sof"].mean(), len(cells))
    )


def test_tables_are_copies(fit):
    before = snapshot(fit)
    for table, column in ((sccs.get.cells(fit), "dfr"), (sccs.get.anchors(fit), "sof")):
        table.loc[:, column] = 0.0
    assert snapshot(fit) == before


def test_refusals(fit):
    refuses(fit, "or pass `key=` 'sccs'", sccs.get.cells, key="other")
    refuses(fit, "Did you mean 'dfr'", sccs.get.cells, "dfrr")
    del fit.obsm["sccs_probability"]
    refuses(fit, "was removed", sccs.get.cells)
    fit.uns["sccs"]["format_version"] = 99
    refuses(fit, "Upgrade", sccs.get.cells)


def test_commitment_and_balance(fit):
    sccs.tl.instantaneous(fit, "Root", ["A", "B", "C"])
    root = fit[fit.obs["clusters"] == "Root"]
    next_step = root.obsm["sccs_instant_affinity"].fillna(0).mul(root.obs["sccs_instant_strength"], axis=0)
    for key, each in (("sccs", root.obsm["sccs_probability"]), ("sccs_instant", next_step)):
        table = sccs.get.summary(fit, key=key, full=True).query("segment == 'root'")
        assert list(table["commitment"]) == pytest.approx(list(each.mean()))
        assert list(table["commitment_share"]) == pytest.approx(list(each.sum() / each.sum().sum()))
        assert list(table["balance"]) == pytest.approx([entropy(each.sum(), base=3)] * 3)
        assert list(table["committed"]) == pytest.approx([(root.obs[f"{key}_status"] == "committed").mean()] * 3)


def test_the_summary_opens_with_one_row_for_each_fate(fit):
    root = fit.obs["clusters"] == "Root"
    table = sccs.get.summary(fit)
    assert list(table) == ["fate", "cfa", "cfa_from", "cfa_to", "dominant", "n_cells", "n_undefined"]
    assert table.set_index("fate")["cfa"].to_dict() == pytest.approx(fit.obsm["sccs_cfa"][root].mean().to_dict())
    fit.obs["late"] = fit.obs["latent_time"] > 0.3
    by_group = sccs.get.summary(fit, groupby="late")
    means = fit.obsm["sccs_cfa"][root].groupby(fit.obs["late"]).mean()
    assert by_group.pivot(index="group", columns="fate", values="cfa").to_numpy() == pytest.approx(means.to_numpy())
