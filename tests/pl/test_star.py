from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import AWKWARD, SIMULATED, refuses, snapshot, texts
from matplotlib.colors import to_hex, to_rgb
from scipy.stats import spearmanr

import sccs_ext as sccs


def drawn(ax, adata):
    """The colour of each drawn cell, by its row."""
    row = {tuple(xy): i for i, xy in enumerate(adata.obsm["X_sccs_star"])}
    points = ax.collections[0]
    return {row[tuple(xy)]: to_hex(c) for xy, c in zip(points.get_offsets().data, points.get_facecolors(), strict=True)}


def tips(ax):
    return [text for text in ax.texts if text.get_gid() == "tip"]


def test_pancreas(pancreas_fit):
    before = snapshot(pancreas_fit)
    ax = sccs.pl.star(pancreas_fit, show=False)
    assert snapshot(pancreas_fit) == before and not ax.axison
    assert [t.get_text() for t in tips(ax)] == [
        "Alpha\nchance 0.15",
        "Beta\nchance 0.82",
        "Delta\nchance <0.01",
        "Epsilon\nchance 0.03",
    ]
    assert [len(c.get_offsets()) for c in ax.collections] == [2518, 134]
    sc.pl.umap(pancreas_fit, color="clusters", show=False)
    palette = dict(zip(pancreas_fit.obs["clusters"].cat.categories, pancreas_fit.uns["clusters_colors"], strict=True))
    assert palette["Epsilon"] == "#7f7f7f"
    palette["Epsilon"] = "#17becf"  # grey would pass for undecided
    fate = pancreas_fit.obs["sccs_dominant_fate"].to_numpy()
    assert all(color == palette.get(fate[i], "#ffffff") for i, color in drawn(ax, pancreas_fit).items())


def test_layout(fit):
    xy = fit.obsm["X_sccs_star"]
    heights = []
    for name in ("Root", "A", "B", "C"):
        cells = (fit.obs["clusters"] == name).to_numpy()
        along = xy[cells, 0] if name == "Root" else np.hypot(*xy[cells].T)
        assert spearmanr(along, fit.obs["latent_time"][cells])[0] > 0.999
        assert ((xy[cells, 0] < 0) == (name == "Root")).all()
        heights.append(xy[cells, 1].mean())
    assert heights[1] > heights[2] > heights[3]


def test_arms_in_another_order(fit):
    usual = sccs.pl.star(fit, "segment", show=False)
    turned = sccs.pl.star(fit, "segment", order=["C", "A", "B"], show=False)
    assert [tip.get_text() for tip in tips(turned)] == ["C", "A", "B"]
    before, after = (ax.collections[0].get_offsets().data @ [1, 1j] for ax in (usual, turned))
    assert np.abs(after) == pytest.approx(np.abs(before))
    colors = np.array([to_hex(color) for color in turned.collections[0].get_facecolors()])
    root, a, b, c = (colors == color for color in fit.uns["sccs_segment_colors"])
    assert after[root] == pytest.approx(before[root])
    assert [np.angle(after[arm], deg=True).mean() for arm in (c, a, b)] == pytest.approx([48, 0, -48], abs=2)
    refuses(fit, "each of 'A', 'B', 'C' once", sccs.pl.star, order=["A", "A", "B"])
    refuses(fit, "sccs.tl.decisions", sccs.pl.star, order="decisions")


def test_arms_follow_the_tree(fit):
    sccs.tl.decisions(fit, [["A", "C"], "B"], n_draws=20)
    in_tree = [tip.get_text()[0] for tip in tips(sccs.pl.decisions(fit, show=False))]
    in_star = tips(sccs.pl.star(fit, order="decisions", show=False))
    usual = {tip.get_text()[0]: tip.get_text() for tip in tips(sccs.pl.star(fit, show=False))}
    assert in_tree[1] != "B"
    assert [tip.get_text() for tip in in_star] == [usual[fate] for fate in in_tree]


def test_colours_set_after_the_fit(fit):
    fit.uns["clusters_colors"] = ["black", "red", "#00ff00", "blue"]
    assert set(drawn(sccs.pl.star(fit, "segment", show=False), fit).values()) == {
        "#000000",
        "#ff0000",
        "#00ff00",
        "#0000ff",
    }


@pytest.mark.parametrize("count", [2, 3, 5, 6, 10])
@pytest.mark.parametrize("stem", ["", "A rather long name of a progenitor "])
def test_labels_neither_touch_nor_leave_the_figure(count, stem):
    adata = sccs.datasets.furcation(400, fates=count, n_vars=0, n_neighbors=8)
    sccs.tl.future_fate(adata, "Root", {stem + name: name for name in "ABCDEFGHIJ"[:count]}, model="original")
    for figure in (
        sccs.pl.star(adata, ["status", "sof"], return_fig=True),
        sccs.pl.star(adata, ax=plt.subplots(figsize=(3, 3))[1]).figure,
    ):
        figure.canvas.draw()
        boxes = [text.get_window_extent() for ax in figure.axes for text in (*ax.texts, ax.title)]
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_panels_and_scales(fit):
    fit.obs["holes"] = np.where(np.arange(900) < 50, np.nan, 1.0)
    axes = sccs.pl.star(fit, ["signed_progression", "marker_A", "holes", "cfa"], show=False)
    assert [ax.get_title() for ax in axes] == [
        "Forward movement (SOF)",
        "marker_A",
        "holes",
        "Chance of A (CFA)",
        "Chance of B (CFA)",
        "Chance of C (CFA)",
    ]
    low, high = axes[0].child_axes[0].get_xlim()
    assert low == -high
    assert {i for i, color in drawn(axes[2], fit).items() if color == "#cfcfcf"} == set(range(50))
    assert drawn(axes[3], fit)[5] == to_hex(plt.get_cmap("viridis")(fit.obs["sccs_cfa_A"].iloc[5]))


def test_split(fit):
    fit.obs["side"] = np.where(fit.obsm["X_pca"][:, 1] > 0, "near", "far")
    far, near = sccs.pl.star(fit, split_by="side", show=False)
    assert set(drawn(near, fit)) == set(np.flatnonzero(fit.obs["side"] == "near"))
    mean = fit.obs.query("clusters == 'Root' and side == 'far'")["sccs_cfa_A"].mean()
    assert tips(far)[0].get_text() == f"A\nchance {mean:.2f}"


def test_sampling_keeps_the_numbers(fit):
    whole = sccs.pl.star(fit, show=False)
    part = sccs.pl.star(fit, max_cells=200, show=False)
    assert len(drawn(part, fit)) == 200 and "sample of 200" in " ".join(texts(part.figure))
    assert [t.get_text() for t in tips(part)] == [t.get_text() for t in tips(whole)]


def test_after_subsetting(fit):
    part = fit[fit.obs["clusters"].isin(["B", "C"])]
    ax = sccs.pl.star(part, show=False)
    assert len(drawn(ax, part)) == part.n_obs and tips(ax)[0].get_text() == "A\nchance n/a"


def test_labels_stay_text(sim):
    sccs.tl.future_fate(sim, "Root", dict(zip(AWKWARD, SIMULATED["fates"], strict=True)))
    assert f"Chance of {AWKWARD[2]} (CFA)" in texts(sccs.pl.star(sim, "cfa", return_fig=True))


def test_show_and_return(fit, monkeypatch):
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(1))
    ax = plt.subplots()[1]
    assert sccs.pl.star(fit, ax=ax) is ax and not shown
    assert sccs.pl.star(fit) is None and shown == [1]
    refuses(fit, "2 panels", sccs.pl.star, ["dfr", "rc"], ax=ax)
    refuses(fit, "Did you mean 'marker_A'", sccs.pl.star, "Marker_a")
    refuses(fit, "limit is 64", sccs.pl.star, split_by="latent_time")


def legend(ax):
    return {
        text.get_text(): mark for text, mark in zip(ax.get_legend().texts, ax.get_legend().legend_handles, strict=True)
    }


def test_not_committed_is_hollow_whatever_the_colours_of_the_fates(fit):
    ax = sccs.pl.star(fit, palette={"C": "#cfcfcf"}, show=False)
    marks = legend(ax)
    assert list(marks)[:4] == ["A", "B", "C", "not committed"]
    assert marks["C"].get_markerfacecolor() == "#cfcfcf" and marks["not committed"].get_markeredgewidth() > 0
    hollow = {cell for cell, color in drawn(ax, fit).items() if color == "#ffffff"}
    assert hollow == set(np.flatnonzero(fit.obs["sccs_status"] != "committed")) != set()


@pytest.mark.parametrize("before_the_fit", [True, False])
def test_a_grey_fate_gets_a_colour_that_undecided_cells_lack(sim, before_the_fit):
    colors = ["#7f7f7f", "#1f77b4", "#c7c7c7", "#000000"]
    sim.uns["clusters_colors"] = colors if before_the_fit else ["red", "green", "blue", "cyan"]
    sccs.tl.future_fate(sim, "Root", ["A", "B", "C"])
    sim.uns["clusters_colors"] = colors
    marks = legend(sccs.pl.star(sim, show=False))
    assert list(marks) == ["A", "B", "C", "not committed"]
    shown = [marks[fate].get_markerfacecolor() for fate in "ABC"]
    assert shown[0] == "#1f77b4" and len(set(shown)) == 3 and min(np.ptp(to_rgb(color)) for color in shown) > 0.2
    assert list(sim.uns["sccs_dominant_fate_colors"]) == shown or not before_the_fit


def test_only_panels_of_cfa_have_it_at_their_tips(fit):
    axes = sccs.pl.star(fit, ["cfa_A", "dominant_fate", "dfr", "marker_A", "status"], show=False)
    assert ["chance" in tips(ax)[0].get_text() for ax in axes] == [True, True, False, False, False]


def test_palette(fit):
    before = snapshot(fit)
    assert set(drawn(sccs.pl.star(fit, "clusters", palette="Set2", show=False), fit).values()) == set(
        map(to_hex, plt.get_cmap("Set2").colors[:4])
    )
    colors = drawn(sccs.pl.star(fit, "segment", palette={"B": "red"}, show=False), fit)
    assert {cell for cell, color in colors.items() if color == "#ff0000"} == set(
        np.flatnonzero(fit.obs["clusters"] == "B")
    )
    assert snapshot(fit) == before
    refuses(fit, "Did you mean 'B'", sccs.pl.star, palette={"b": "red"})
    refuses(fit, "2 colours for the 3", sccs.pl.star, palette=["red", "blue"])
    refuses(fit, "is no colour", sccs.pl.star, palette={"A": "reddish"})
    refuses(fit, "no colour map", sccs.pl.star, palette="red")


def test_a_table_in_obsm_and_percentiles(fit):
    fit.obsm["score_ulm"] = pd.DataFrame({"marker_A": np.arange(900.0), "TNFa": 1.0}, index=fit.obs_names)
    ax = sccs.pl.star(fit, "marker_A", obsm="score_ulm", vmin="p10", vmax="p99.5", show=False)
    assert ax.child_axes[0].get_xlim() == pytest.approx((0.1 * 899, 0.995 * 899))
    refuses(fit, "column of obsm.'score_ulm'", sccs.pl.star, "TNFa")
    refuses(fit, "no table with named columns", sccs.pl.star, "TNFa", obsm="X_pca")
    refuses(fit, "percentile such as", sccs.pl.star, "dfr", vmax="p101")
    refuses(fit, "lies above", sccs.pl.star, "dfr", vmin="p90", vmax="p10")


def test_the_table_redraws_the_star(pancreas_fit):
    table = sccs.get.cells(pancreas_fit).dropna(subset="star_x")
    for name in ("segment", "dominant_fate"):
        points = sccs.pl.star(pancreas_fit, name, show=False).collections[0]
        shown = dict(zip(map(tuple, points.get_offsets().data), map(to_hex, points.get_facecolors()), strict=True))
        colors = table[f"{name}_color"].astype(object).fillna("#ffffff")
        assert shown == dict(zip(zip(table["star_x"], table["star_y"], strict=True), colors, strict=True))
