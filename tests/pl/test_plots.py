import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import AWKWARD, reloaded, shuffled, snapshot, texts
from matplotlib.colors import to_hex

import sccs_ext as sccs

FATE = AWKWARD[2]
# These plots name no fate unless asked to.
BY_SEGMENT = {name: {"color": "segment"} for name in ("uncertainty", "veloviz", "veloviz_sweep")}


def points(ax, index=-1):
    return np.asarray(ax.collections[index].get_offsets())


def widths(ax):
    return [bar.get_width() for bar in ax.patches]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    from helpers import whole_study

    adata = reloaded(whole_study(), tmp_path_factory.mktemp("study"), "zarr")
    return adata, shuffled(adata[adata.obs["clusters"] != "B"])


@pytest.mark.parametrize("name", sccs.pl.__all__)
def test_after_a_reload_and_a_subset_with_labels_as_typed(saved, name):
    for adata in saved:
        before = snapshot(adata)
        style = dict(plt.rcParams)
        shown = "\n".join(texts(getattr(sccs.pl, name)(adata, **BY_SEGMENT.get(name, {}), return_fig=True)))
        assert FATE in shown
        assert snapshot(adata) == before and dict(plt.rcParams) == style


@pytest.mark.parametrize(
    "name",
    [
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
    shown = "\n".join(texts(getattr(sccs.pl, name)(study, key="sccs_instant", return_fig=True)))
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
    assert sorted(map(tuple, points(sccs.pl.reach_specificity(fit, show=False)))) == sorted(
        zip(root["dfr"], root["ffs"], strict=True)
    )
    assert np.sort(points(sccs.pl.simplex(fit, show=False))[:, 1]) == pytest.approx(np.sort(1.5 * root["cfa_A"] - 0.5))
    image = sccs.pl.heatmap(fit, population="root", show=False).images[0].get_array()
    assert np.asarray(image[1]) == pytest.approx(plt.get_cmap("viridis")(root.sort_values("ordering")["cfa_B"]))


def test_trends(fit):
    root = fit[fit.obs["clusters"] == "Root"]
    late = root[root.obs["latent_time"] > root.obs["latent_time"].median()]
    table = sccs.get.trends(fit, ["marker_A", "dfr"], n_bins=2).query("segment == 'root'")
    expected = np.average(late.X[:, 0], weights=late.obs["sccs_cfa_A"])
    assert table["mean"].iloc[1] == pytest.approx(expected)
    assert list(table[["mean", "sem"]].iloc[-1]) == pytest.approx(list(late.obs["sccs_dfr"].agg(["mean", "sem"])))
    line = sccs.pl.trends(fit, "marker_A", n_bins=2, x="ordering", show=False).lines[0]
    assert list(line.get_xydata()[1]) == pytest.approx([late.obs["latent_time"].mean(), expected])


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


def test_sensitivity_and_genes(study):
    axes = sccs.pl.sensitivity(study, show=False)
    line = sccs.get.sensitivity(study).query("fate == @FATE and anchor_quantile == 0.9")
    assert np.array_equal(axes[0].lines[2].get_xydata(), line[["effective_horizon", "cfa"]])
    assert sccs.get.conclusions(study)["statement"][0] in " ".join(texts(axes[0].figure)).replace("\n", " ")
    for name, column in (("genes", "effect"), ("markers", "log2fc")):
        ax = getattr(sccs.pl, name)(study, FATE, n=4, show=False)
        rows = getattr(sccs.get, name)(study, FATE, n=4)
        assert list(points(ax)[:, 0]) == list(rows[column]) and [t.get_text() for t in ax.get_yticklabels()] == list(
            rows["gene"]
        )
    assert points(sccs.pl.enrichment(study, FATE, show=False))[:, 0] == pytest.approx(
        -np.log10(sccs.get.enrichment(study, FATE)["pvalue"])
    )


def test_conditions(study):
    name = f"cfa_{FATE}"
    values = sccs.get.replicates(study, name)
    tests = sccs.get.comparison(study, name).query("test == 'pair'")
    assert list(points(sccs.pl.replicates(study, name, show=False), 0)[:, 1]) == list(values["value"])
    ax = sccs.pl.effects(study, name, show=False)[0]
    assert list(ax.collections[0].get_segments()[0][:, 0]) == list(tests[["ci_low", "ci_high"]].iloc[0])
    assert list(sccs.pl.posthoc(study, name, show=False).collections[0].get_array().compressed()) == list(
        tests["effect"]
    )
    curve = sccs.get.condition_trends(study, name).query("condition == '$x$'")
    assert list(sccs.pl.condition_trends(study, name, show=False).lines[0].get_ydata()) == list(curve["mean"])
    tip = sccs.pl.condition_stars(study, show=False)[0].texts[2].get_text()
    assert tip == f"{FATE}\nCFA {values['value'][:3].mean():.2f}"


def test_uncertainty_and_observations(study):
    ax = sccs.pl.uncertainty(study, show=False)
    table = sccs.get.ambiguity(study)
    assert sorted(map(tuple, points(ax))) == sorted(zip(table["state_entropy"], table["fate_entropy"], strict=True))
    means = sccs.pl.intervals(study, show=False)[0]
    assert list(means.collections[0].get_segments()[1][:, 0]) == list(
        sccs.get.uncertainty(study).loc[1, ["ci_low", "ci_high"]]
    )
    assert list(points(sccs.pl.rates(study, show=False)[0])[:, 0]) == list(sccs.get.rates(study)["rate"])
    curve = sccs.get.reliability(study).query("fate == @FATE")
    assert np.array_equal(
        sccs.pl.calibration(study, show=False)[2].lines[-1].get_xydata(), curve[["predicted", "observed"]]
    )
    for plot in (sccs.pl.uncertainty, sccs.pl.state_assignment, sccs.pl.intervals, sccs.pl.rates, sccs.pl.calibration):
        assert "Random: " in " ".join(texts(plot(study, return_fig=True)))
