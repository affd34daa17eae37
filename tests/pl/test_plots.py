from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from fits import with_a_false_fate, without_velocity
from helpers import AWKWARD, SIMULATED, refuses, reloaded, shuffled, snapshot, texts, whole_study
from matplotlib.colors import to_hex

import sccs_ext as sccs

FATE = AWKWARD[2]
# These plots name no fate unless asked to.
BY_SEGMENT = {name: {"color": "segment"} for name in ("uncertainty", "veloviz", "veloviz_sweep")}
OPTIONS = BY_SEGMENT | {"fate_map": {"basis": "pca"}, "trend_clusters": {"fate": FATE}}
OPTIONS["clones"] = {"clones": "replicate"}


def points(ax, index=-1):
    return np.asarray(ax.collections[index].get_offsets())


def widths(ax):
    return [bar.get_width() for bar in ax.patches]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    adata = whole_study()
    sccs.tl.gene_trends(adata)
    sccs.tl.decisions(adata, n_draws=20)
    sccs.tl.screen(adata, "condition", control="$x$", guide="replicate")
    adata = reloaded(adata, tmp_path_factory.mktemp("study"), "zarr")
    return adata, shuffled(adata[adata.obs["clusters"] != "B"])


# The flow needs days, and has the same test in test_flow.py.
@pytest.mark.parametrize("name", [name for name in sccs.pl.__all__ if name != "flow"])
def test_after_a_reload_and_a_subset_with_labels_as_typed(saved, name):
    for adata in saved:
        before = snapshot(adata)
        style = dict(plt.rcParams)
        shown = "\n".join(texts(getattr(sccs.pl, name)(adata, **OPTIONS.get(name, {}), return_fig=True)))
        assert FATE in shown
        assert snapshot(adata) == before and dict(plt.rcParams) == style


@pytest.mark.parametrize(
    "name",
    [
        "fate_map",
        "star",
        "ordering",
        "composition",
        "reach_specificity",
        "simplex",
        "heatmap",
        "trends",
        "velocity_grid",
        "rose",
        "branch_velocity",
    ],
)
def test_in_the_instantaneous_mode(study, name):
    shown = "\n".join(
        texts(getattr(sccs.pl, name)(study, **OPTIONS.get(name, {}), key="sccs_instant", return_fig=True))
    )
    assert FATE in shown and "CFA" not in shown


def test_ordering_and_anchors(pancreas_fit):
    table = sccs.get.ordering(pancreas_fit).set_index("segment")
    obs = pancreas_fit.obs
    assert table.loc["Delta", "median"] == pytest.approx(obs.query("clusters == 'Delta'")["latent_time"].median())
    assert table.loc["root", "backward"] == pytest.approx((obs.query("sccs_segment == 'root'")["sccs_sof"] < 0).mean())
    assert widths(sccs.pl.ordering(pancreas_fit, show=False)[1]) == pytest.approx(
        [*table["forward"], *table["backward"]]
    )
    mass, flux, _ = sccs.pl.anchors(pancreas_fit, show=False)
    anchors = sccs.get.anchors(pancreas_fit)
    assert widths(mass)[:4] == pytest.approx(list(anchors["to_own"])) and widths(flux) == pytest.approx(
        list(anchors["sof"])
    )
    assert to_hex(flux.patches[1].get_facecolor()) == pancreas_fit.uns["sccs_dominant_fate_colors"][1]


def test_population(fit):
    root = sccs.get.cells(fit).query("segment == 'root'")
    table = sccs.get.composition(fit)
    assert list(table.groupby(["group", "measure"])["share"].sum()) == pytest.approx([1] * 8)
    by_cells, by_mass = sccs.pl.composition(fit, show=False)
    assert widths(by_cells)[0] == pytest.approx((root["dominant_fate"] == "A").mean())
    assert widths(by_cells)[12] == pytest.approx((root["status"] == "ambiguous").mean())
    assert widths(by_mass)[12] == pytest.approx(root["ufp"].mean())
    assert sorted(map(tuple, points(sccs.pl.reach_specificity(fit, x="reach", show=False), 0))) == sorted(
        zip(root["dfr"], root["ffs"], strict=True)
    )
    assert np.sort(points(sccs.pl.simplex(fit, show=False))[:, 1]) == pytest.approx(np.sort(1.5 * root["cfa_A"] - 0.5))
    image = sccs.pl.heatmap(fit, population="root", show=False).images[0].get_array()
    assert np.asarray(image[1]) == pytest.approx(plt.get_cmap("viridis")(root.sort_values("ordering")["cfa_B"]))


def test_display_diagnostics_point_the_right_way_and_say_what_they_are():
    adata = sccs.datasets.furcation(1500, courses={"C": "retrograde"}, n_vars=0)
    sccs.tl.future_fate(adata, "Root", ["A", "B", "C"])
    along = sccs.get.branch_velocity(adata).query("component == 'along'").groupby("segment")["mean"].median()
    assert along["C"] < 0 < min(along["A"], along["root"])
    rose = sccs.get.rose(adata)
    grid = sccs.get.velocity_grid(adata)
    assert rose.query("abs(angle) < 90")["share"].sum() > 0.9 and rose["share"].sum() == pytest.approx(1)
    assert (grid.query("x < -0.2")["dx"] > 0).all()
    assert np.array_equal(points(sccs.pl.velocity_grid(adata, show=False)), grid[["x", "y"]])
    for plot in (sccs.pl.velocity_grid, sccs.pl.rose, sccs.pl.branch_velocity):
        assert any(text.startswith("Display diagnostic") for text in texts(plot(adata, return_fig=True)))


def test_sensitivity(study):
    axes = sccs.pl.sensitivity(study, show=False)
    table = sccs.get.sensitivity(study).query("fate == @FATE")
    line = table.query("anchor_quantile == 0.8")
    assert np.array_equal(axes[0].lines[2].get_xydata(), line[["effective_horizon", "cfa"]])
    assert all(ax.get_xlabel() for ax in axes) and all(ax.get_ylabel() for ax in axes[:4])
    assert sccs.get.conclusions(study)["statement"][0] not in " ".join(texts(axes[0].figure)).replace("\n", " ")

    models = table.query("anchor_rule == 'model'")
    fitted = sccs.get.summary(study, full=True).query("segment == 'root' and fate == @FATE")
    assert not models.empty
    assert [bar.get_width() for bar in axes[4].containers[2]] == pytest.approx([*fitted["cfa"], *models["cfa"]])
    assert [text.get_text().replace("\n", " ") for text in axes[4].get_yticklabels()] == ["the fit", *models["model"]]
    sccs.tl.sensitivity(study, horizons=16, models=False)
    assert len(sccs.pl.sensitivity(study, show=False)) == 4


def test_composition_by_status(fit):
    fit.obs["late"] = fit.obs["latent_time"] > 0.3
    root = fit.obs.query("clusters == 'Root'")
    expected = pd.crosstab(root["late"], root["sccs_status"], normalize="index")
    ax = sccs.pl.composition(fit, by="status", groupby="late", show=False)
    assert widths(ax)[:4] == pytest.approx([*expected["committed"], *expected["ambiguous"]])
    refuses(fit, "by", sccs.pl.composition, by="state")


def test_reach_and_specificity_show_the_thresholds_of_the_fit(sim):
    sccs.tl.future_fate(sim, **SIMULATED, reach_threshold=0.4, specificity_threshold=0.1, priming_threshold=0.7)
    ax = sccs.pl.reach_specificity(sim, x="reach", show=False)
    assert tuple(ax.lines[0].get_xydata()[1]) == (0.4, 0.1)
    assert "priming of at least 0.7 and a share of at least 0.8" in " ".join(" ".join(texts(ax.figure)).split())
    sccs.tl.future_fate(sim, **SIMULATED, specificity_threshold=0.1, priming_threshold=0.7, probability_threshold=0)
    ax = sccs.pl.reach_specificity(sim, show=False)
    inside = (points(ax, 0) >= ax.lines[0].get_xydata()[1]).all(axis=1)
    assert inside.sum() == len(sim.obs.query("clusters == 'Root' and sccs_status == 'committed'")) > 0


def test_a_caption_can_be_left_out(fit):
    with_note = set(texts(sccs.pl.rose(fit, return_fig=True)))
    without = set(texts(sccs.pl.rose(fit, caption=False, return_fig=True)))
    (note,) = with_note - without
    assert note.startswith("Display diagnostic")
    refuses(fit, "n_bins", sccs.pl.rose, n_bins=0, caption=False)
    assert note in texts(sccs.pl.rose(fit, return_fig=True))


def test_without_a_velocity(sim):
    sim = without_velocity(sim)
    sccs.tl.future_fate(sim, **SIMULATED, model="ordering")
    for view in (sccs.pl.velocity_grid, sccs.pl.rose, sccs.pl.branch_velocity, sccs.get.velocity_field):
        refuses(sim, "had no velocity", view)
    assert sccs.pl.ordering(sim, show=False).get_title() == "Position"
    assert [ax.get_title() for ax in sccs.pl.anchors(sim, show=False)] == ["Where anchors step", "Coverage"]
    flux = sccs.pl.star(sim, "sof", show=False)
    assert "no velocity" in texts(flux.figure) and not flux.child_axes
    assert "No velocity was used" in sccs.pl.validation(sim, return_fig=True).get_suptitle()


def test_validation_names_the_fates_that_failed(sim):
    passed = sccs.pl.validation(sccs.tl.future_fate(sim, **SIMULATED, copy=True), show=False)
    assert "Every fate passed" in passed[0].figure.get_suptitle()
    adata = with_a_false_fate(sim)
    table = sccs.get.validation(adata)
    failed = list(table.query("used and not trusted")["fate"])
    placed, shares = sccs.pl.validation(adata, caption=False, show=False)
    assert "D" in failed and f"Not trustworthy: {', '.join(failed)}." in placed.figure.get_suptitle()
    assert list(points(placed, 3)[:, 0]) == list(table.query("fate == 'D'")["placed"])
    assert widths(shares)[0] == pytest.approx(adata.obs.query("clusters == 'Root'")["sccs_cfa_A"].mean())
    for plot in (sccs.pl.star, partial(sccs.pl.fate_map, basis="pca")):
        shown = "\n".join(texts(plot(adata, return_fig=True)))
        assert "D (!)" in shown and "A (!)" not in shown and "failed validation" in shown


def test_observations(study):
    assert list(points(sccs.pl.rates(study, show=False)[0])[:, 0]) == list(sccs.get.rates(study)["rate"])
    curve = sccs.get.reliability(study).query("fate == @FATE")
    drawn = sccs.pl.calibration(study, show=False)[2].lines[-1].get_xydata()
    assert np.array_equal(drawn, curve[["predicted", "observed"]])
    for plot in (sccs.pl.rates, sccs.pl.calibration):
        assert "Random: " in " ".join(texts(plot(study, return_fig=True)))
