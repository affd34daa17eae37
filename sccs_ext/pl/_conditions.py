"""Comparisons of conditions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from sccs_ext import get
from sccs_ext._core.statistics.multiple_testing import ALPHA
from sccs_ext._data.findings import listed
from sccs_ext._data.inputs.columns import categories, column
from sccs_ext._data.results.features import read_feature
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import METRICS
from sccs_ext._data.results.palette import label_colors
from sccs_ext._data.results.store import input_column
from sccs_ext._exceptions import Refusal

from ._figure import INK, MUTED, Where, band, caption, label_ticks, legend, panels, plot
from ._points import paint, point_size
from ._star import draw_star, star_panels

if TYPE_CHECKING:
    from anndata import AnnData

Metrics = str | Sequence[str] | None
_TOOL = "compare_conditions"
# Kept apart from the clusters' palette, so that a condition is not read as a fate.
_CONDITION_COLORS = ("#4d4d4d", "#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a3e9d") * 3


@plot
def replicates(
    adata: AnnData,
    metrics: Metrics = None,
    *,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> list[Axes]:
    """Show each replicate's value by condition, with pairs joined. The numbers are in :func:`~sccs_ext.get.replicates`.

    Parameters
    ----------
    adata
        Data after :func:`~sccs_ext.tl.compare_conditions`.
    metrics
        Metrics by any of their names, one panel for each and each fate. By default the first compared, normally CFA.
    """
    fit = Fit(adata, key, result=result)
    table, tests = (
        getter(adata, _first(fit, metrics), key=key, result=result) for getter in (get.replicates, get.comparison)
    )
    params = fit.result(_TOOL)["params"]
    colors = _colors(fit)
    axes = []
    for panel, rows, name in _by_measure(table, ax, (1.3 + 0.55 * len(colors), 2.9)):
        place = pd.Index(colors).get_indexer(rows["condition"])
        unit = pd.factorize(rows["block"])[0] if params["design"] == "paired" else rows.groupby("condition").cumcount()
        x = place + 0.36 * ((unit + 0.5) / (unit.max() + 1) - 0.5)
        if params["design"] == "paired":
            for _, pair in rows.assign(x=x).groupby("block"):
                panel.plot(pair["x"], pair["value"], color="#bbbbbb", lw=0.6, zorder=1)
        panel.scatter(x, rows["value"], 20, [colors[c] for c in rows["condition"]], linewidths=0, zorder=3)
        means = rows["value"].groupby(place).mean()
        panel.hlines(means, means.index - 0.3, means.index + 0.3, color=INK, lw=1.2)
        label_ticks(panel, list(colors))
        test = tests[(tests["metric"] == name[0]) & (tests["fate"].fillna("") == name[1])].iloc[0]
        panel.set_title(
            f"{panel.get_title()}\n{'omnibus ' * (len(colors) > 2)}p = {_p(test['pvalue'])}, Holm {_p(test['padj'])}",
            fontsize=9,
        )
        axes.append(panel)
    caption(
        axes,
        ax,
        f"One point for each replicate ({params['estimator']} values; cells: {params['population']}). Bars: means.",
    )
    return axes


@plot
def effects(
    adata: AnnData,
    metrics: Metrics = None,
    *,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> list[Axes]:
    """Show effects with their intervals, one panel a contrast. The numbers are in :func:`~sccs_ext.get.comparison`.

    Parameters
    ----------
    adata
        Data after :func:`~sccs_ext.tl.compare_conditions`.
    metrics
        Metrics by any of their names. By default all that were compared.
    """
    fit = Fit(adata, key, result=result)
    table = get.comparison(adata, metrics, key=key, result=result).query("test != 'omnibus'")
    parts = list(table.groupby("contrast", sort=False))
    labels = [
        METRICS[r.metric].short if pd.isna(r.fate) else METRICS[r.metric].label(r.fate)
        for r in parts[0][1].itertuples()
    ]
    axes = panels(len(parts), ax, (2.7 + 0.065 * max(map(len, labels)), 1.2 + 0.2 * len(labels)), 3, sharex=True)
    for panel, (contrast, rows) in zip(axes, parts, strict=True):
        y = np.arange(len(rows))
        colors = [fit.colors.get(fate, INK) for fate in rows["fate"]]
        panel.hlines(y, rows["ci_low"], rows["ci_high"], colors, lw=1.3)
        panel.scatter(
            rows["effect"], y, 22, np.where(rows["padj"] <= ALPHA, colors, "#ffffff"), edgecolors=colors, zorder=3
        )
        for place, padj in enumerate(rows["padj"]):
            panel.text(
                1.02, place, _p(padj), transform=panel.get_yaxis_transform(), va="center", fontsize=7, color=MUTED
            )
        panel.axvline(0, color=MUTED, lw=0.7, zorder=0)
        panel.set_yticks(y, labels)
        panel.set(ylim=(len(y) - 0.4, -0.6), title=contrast, xlabel="Effect")
        panel.tick_params(labelbottom=True)
    level = fit.result(_TOOL)["params"]["confidence"]
    caption(axes, ax, f"Lines: {level:.0%} intervals. On the right: Holm-adjusted p, filled if at most {ALPHA}.")
    return axes


@plot
def posthoc(
    adata: AnnData,
    metrics: Metrics = None,
    *,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> list[Axes]:
    """Show all pairs of conditions as a heatmap. The numbers are in :func:`~sccs_ext.get.comparison`.

    Parameters
    ----------
    adata
        Data after :func:`~sccs_ext.tl.compare_conditions`.
    metrics
        Metrics by any of their names, one panel for each and each fate. By default the first compared, normally CFA.
    """
    fit = Fit(adata, key, result=result)
    axes = []
    table = get.comparison(adata, _first(fit, metrics), key=key, result=result).query("test == 'pair'")
    names = list(_colors(fit))
    table["note"] = [f"{row.effect:+.2f}\np {_p(row.padj)}" for row in table.itertuples()]
    side = 0.6 * len(names) + 0.06 * max(map(len, names))
    for panel, rows, (metric, _) in _by_measure(table, ax, (side + 0.7, side + 0.7)):
        effect, note = (
            rows.pivot(index="later", columns="earlier", values=name).reindex(index=names[1:], columns=names[:-1])
            for name in ("effect", "note")
        )
        limit = np.fmax(table["effect"][table["metric"] == metric].abs().max(), 1e-3)
        style: Any = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit, "cbar": False, "linewidths": 1, "fmt": ""}
        sns.heatmap(effect, annot=note, annot_kws={"size": 7}, xticklabels=True, yticklabels=True, ax=panel, **style)
        panel.set(xlabel="", ylabel="")
        panel.tick_params(length=0)
        panel.tick_params(axis="y", rotation=0)
        axes.append(panel)
    caption(axes, ax, "Row minus column, with the Holm-adjusted p.")
    return axes


@plot
def condition_trends(
    adata: AnnData,
    metrics: Metrics = None,
    *,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> list[Axes]:
    """Follow each condition along the ordering. The numbers are in :func:`~sccs_ext.get.condition_trends`.

    Parameters
    ----------
    adata
        Data after :func:`~sccs_ext.tl.compare_conditions`.
    metrics
        Metrics by any of their names, one panel for each and each fate. By default the first compared, normally CFA.
    """
    fit = Fit(adata, key, result=result)
    axes = []
    colors = _colors(fit)
    for panel, rows, _ in _by_measure(
        get.condition_trends(adata, _first(fit, metrics), key=key, result=result), ax, (2.9, 2.7)
    ):
        for name, curve in rows.groupby("condition"):
            band(panel, curve["ordering"], curve, colors[name])
        panel.set_xlabel(f"Ordering ({fit.params['ordering']})")
        axes.append(panel)
    legend(axes[min(len(axes), 4) - 1], colors)
    caption(axes, ax, "Means of replicates. Bands: two standard errors between replicates.")
    return axes


@plot
def condition_stars(
    adata: AnnData,
    color: str = "dominant_fate",
    *,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> list[Axes]:
    """Draw one star a condition, with the mean of its replicates' CFA at the tips.

    Unlike ``star(split_by=...)``, the tips are the compared values, which the shared graph does not dilute.

    Parameters
    ----------
    adata
        Data after :func:`~sccs_ext.tl.compare_conditions`.
    color
        A metric, `obs` column or gene.
    """
    fit = Fit(adata, key, result=result)
    selected = fit.segment >= 0
    params = fit.result(_TOOL)["params"]
    table = get.replicates(adata, key=key, result=result)
    means = table[table["metric"] == fit.share].groupby(["condition", "fate"])["value"].mean()
    labels = _conditions(fit)
    colors = paint(read_feature(fit, color), selected)
    axes = star_panels(fit, len(params["conditions"]), ax)
    size = point_size(selected.sum() // len(axes))
    for panel, name in zip(axes, params["conditions"], strict=True):
        tips = np.array([means.get((name, fate), np.nan) for fate in fit.fates])
        draw_star(panel, fit, selected & (labels == name), colors, tips, name, size=size)
    note = f"Tips: mean of the replicates' {params['estimator']} values (cells: {params['population']})."
    caption(axes, ax, f"{note} Colour: {colors.feature.title}, on the shared graph.")
    return axes


def _conditions(fit: Fit) -> pd.Categorical:
    """Each cell's condition, by the name that it had in the comparison."""
    stored = fit.stored.get(input_column(fit.result_name(_TOOL), "condition"))
    if stored is not None:
        return categories(stored)
    # Format 1 kept no copy.
    params = fit.result(_TOOL)["params"]
    labels = categories(column(fit.adata, params["condition"], "condition"))
    absent = [name for name in params["conditions"] if name not in labels]
    if absent and (fit.intact or len(absent) == len(params["conditions"])):
        raise Refusal(
            "result_edited",
            f"obs[{params['condition']!r}] no longer holds {listed(absent)}. Give the conditions their old names, or "
            "run `sccs.tl.compare_conditions` again.",
        )
    return labels


def _first(fit: Fit, metrics: Metrics) -> Metrics:
    return fit.result(_TOOL)["table"]["metric"].iloc[0] if metrics is None else metrics


def _colors(fit: Fit) -> dict[str, str]:
    params = fit.result(_TOOL)["params"]
    colors = dict(zip(params["conditions"], _CONDITION_COLORS, strict=False))
    name = params["condition"]
    if f"{name}_colors" not in fit.adata.uns or name not in fit.adata.obs:
        return colors
    own = label_colors(fit.adata, name, categories(fit.adata.obs[name]))
    return {label: own.get(label, color) for label, color in colors.items()}


def _by_measure(table: pd.DataFrame, ax: Where, size: tuple[float, float]) -> Iterator[tuple[Axes, pd.DataFrame, Any]]:
    parts = list(table.fillna({"fate": ""}).groupby(["metric", "fate"], sort=False))
    for panel, (name, rows) in zip(panels(len(parts), ax, size), parts, strict=True):
        panel.set_title(METRICS[name[0]].label(name[1]) if name[1] else METRICS[name[0]].short)
        yield panel, rows, name


def _p(value: float) -> str:
    return "n/a" if np.isnan(value) else f"{value:.2g}"
