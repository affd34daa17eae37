"""The values of conditions and their replicates."""

from itertools import compress
from typing import Any, Literal

import numpy as np
import pandas as pd
import seaborn as sns
from anndata import AnnData
from matplotlib.axes import Axes

from sccs_ext import get
from sccs_ext._analysis.conditions.measures import ABUNDANCE, COMPARED
from sccs_ext._display.features import read_feature
from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.columns import categories
from sccs_ext._store.fit import Fit
from sccs_ext._store.ledger import input_column
from sccs_ext._store.migrations.comparison import conditions_of_format_1
from sccs_ext._utils.arguments import check_choice

from ._comparison import (
    NOT_SIGNIFICANT,
    TOOL,
    Metrics,
    axis_label,
    by_measure,
    condition_colors,
    condition_labels,
    first_metric,
    not_significant,
    not_significant_note,
    ordering_label,
    phenotype,
    reference_note,
    shown_p,
    value_limits,
    values_note,
)
from ._figure import INK, MUTED, Where, caption, label_ticks, legend, panels, plot
from ._points import paint, point_size
from ._star import draw_star, star_panels

_MAX_NUMBERED_ROWS = 30


@plot
def replicates(
    adata: AnnData,
    metrics: Metrics = None,
    *,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Show each replicate's value by condition, with pairs joined. These are the values that were tested.

    Parameters
    ----------
    metrics
        Metrics by any of their names, one panel for each and each fate. By default each fate's share of the fate
        cells, with the test of its abundance.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation(1500, conditions=["WT", "KO"], effect=-1, effect_on="abundance")
    >>> sccs.tl.future_fate(adata, root="Root", fates=["A", "B", "C"])
    >>> sccs.tl.compare_conditions(adata, "condition", "replicate")
    >>> sccs.pl.replicates(adata)
    """
    fit = Fit(adata, key, result=result)
    params = fit.result(TOOL)["params"]
    table = get.replicates(adata, phenotype(fit, metrics), key=key, result=result)
    # Comparisons of earlier releases have no shares.
    as_shares = metrics is None and "share" in table and table["share"].notna().any()
    if as_shares:
        table["value"] = table["share"]
    tests = fit.table(TOOL).fillna({"fate": ""})
    colors = condition_colors(fit)
    axes = []
    for panel, rows, (metric, fate) in by_measure(table, ax, (1.2 + 0.45 * min(len(colors), 8), 2.7)):
        x = pd.to_numeric(rows["condition"]) if params.get("numeric") else _spread(panel, fit, rows)
        if params["design"] == "paired":
            for _, pair in rows.assign(x=x).groupby("block"):
                panel.plot(pair["x"], pair["value"], color="#bbbbbb", lw=0.6, zorder=1)
        panel.scatter(x, rows["value"], 20, [colors[name] for name in rows["condition"]], linewidths=0, zorder=3)
        own = tests[(tests["metric"] == metric) & (tests["fate"] == fate)]
        panel.set_title(f"{panel.get_title()}\n{_headline(own, params)}", fontsize=9)
        panel.set(xlabel=params["condition"], ylabel=axis_label(metric, fate))
        panel.set_ylim(value_limits(metric, rows[["value"]], table))
        if as_shares:
            panel.set(ylabel="Share of the fate cells", ylim=np.array([-0.03, 1.05]) * table["value"].max())
        axes.append(panel)
    bars = "" if params.get("numeric") else " Bars: means."
    methods = ", ".join(tests["method"][tests["metric"].isin(table["metric"])].unique())
    cells = "" if (table["metric"] == ABUNDANCE.key).all() else f" (cells: {params['population']})"
    days = ", within days" * bool(params.get("within_days"))
    note = f"One point for each replicate{cells}.{bars} Test: {methods}{days}."
    caption(axes, ax, note + values_note(fit) + reference_note(fit))
    return axes


def _spread(panel: Axes, fit: Fit, rows: pd.DataFrame) -> np.ndarray:
    """Draw the conditions' means and names, and give each replicate a place of its own beside the others."""
    labels = condition_labels(fit, "\n(ref.)")
    means = rows.groupby("condition")["value"].mean().reindex(labels)
    panel.hlines(means, np.arange(len(labels)) - 0.3, np.arange(len(labels)) + 0.3, color=INK, lw=1.2)
    label_ticks(panel, list(labels))
    panel.set_xticklabels(labels.values())
    groups = rows.groupby("condition")
    offset = (groups.cumcount() + 0.5) / groups["value"].transform("size") - 0.5
    return pd.Index(labels).get_indexer(rows["condition"]) + 0.36 * offset.to_numpy()


def _headline(tests: pd.DataFrame, params: Any) -> str:
    """The test of the groups that are drawn: for a formula, that of their term."""
    drawn = tests[tests["term"] == params["condition"].replace(" / ", ":")]
    test = (drawn if len(drawn) else tests).sort_values("pvalue", key=pd.isna, kind="stable").iloc[0]
    name = f"{test['term']}\n" if "formula" in params else "omnibus " * (test["test"] == "omnibus")
    if test["test"] == "pair" and len(params["conditions"]) > 2:
        name = f"{test['contrast']}\n"
    return f"{name}p = {shown_p(test['pvalue'])}, adjusted {shown_p(test['padj'])}"


@plot
def condition_heatmap(
    adata: AnnData,
    metric: str | None = None,
    *,
    by: Literal["condition", "replicate"] = "condition",
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Show conditions, or their replicates, by fates as a heatmap.

    Parameters
    ----------
    metric
        A metric that has a value for each fate, such as ``"steering"``. By default the first compared, normally CFA.
    by
        One row for each condition, with the mean of its replicates, or one for each replicate.

    Examples
    --------
    {example_conditions}
    >>> sccs.pl.condition_heatmap(adata)
    """
    check_choice("by", by, ("condition", "replicate"))
    fit = Fit(adata, key, result=result)
    table = get.replicates(adata, first_metric(fit, metric), key=key, result=result)
    shown = COMPARED[table["metric"].iloc[0]]
    if table["fate"].isna().any() or table["metric"].nunique() > 1:
        raise Refusal("feature_unknown", f"Name one metric that has a value for each fate, such as {fit.share!r}.")
    labels = condition_labels(fit)
    fates = list(table["fate"].unique())
    if by == "condition":
        values = table.groupby(["condition", "fate"], sort=False)["value"].mean()
        names = table["condition"].drop_duplicates().map(labels)
    else:
        values = table["value"]
        names = (table["condition"].map(labels) + ": " + table["replicate"])[:: len(fates)]
    grid = pd.DataFrame(values.to_numpy().reshape(-1, len(fates)), index=list(names), columns=fates)
    notes = grid.map("{:.2f}".format)
    if by == "condition":
        unclear = not_significant(fit, shown.key)
        marks = np.array([f"\n{NOT_SIGNIFICANT}" * (key in unclear) for key in values.index], dtype=object)
        notes = notes.astype(object) + marks.reshape(grid.shape)
    row_height = 0.35 if by == "condition" else 0.25
    size = (1.4 + 0.5 * len(fates) + 0.06 * names.str.len().max(), 1.5 + min(row_height * len(grid), 12))
    (panel,) = panels(1, ax, size)
    reach = np.fmax(grid.abs().max().max(), 0.1)
    sns.heatmap(
        grid,
        vmin=-reach if shown.limits is None else 0,
        vmax=reach,
        cmap=shown.cmap,
        annot=notes if len(grid) <= _MAX_NUMBERED_ROWS else False,
        fmt="",
        annot_kws={"size": 7},
        linewidths=1,
        xticklabels=True,
        cbar_kws={"label": axis_label(shown.key).replace(" of the fate", "")},
        ax=panel,
    )
    params = fit.result(TOOL)["params"]
    panel.set(xlabel="Fate", ylabel=params[by])
    panel.tick_params(length=0)
    panel.tick_params(axis="y", rotation=0)
    what = "Means of replicates" if by == "condition" else "The replicates' values"
    note = f"{what} (cells: {params['population']}).{not_significant_note(fit) * (by == 'condition')}"
    caption([panel], ax, note + values_note(fit) + reference_note(fit))
    return [panel]


@plot
def condition_trends(
    adata: AnnData,
    metrics: Metrics = None,
    *,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Follow each condition along the ordering. :func:`divergence` tests where they part.

    Parameters
    ----------
    metrics
        Metrics by any of their names, one panel for each and each fate. By default the first compared, normally CFA.

    Examples
    --------
    {example_conditions}
    >>> sccs.pl.condition_trends(adata)
    """
    fit = Fit(adata, key, result=result)
    table = get.condition_trends(adata, first_metric(fit, metrics), key=key, result=result)
    colors = condition_colors(fit)
    axes = []
    for panel, rows, (metric, fate) in by_measure(table, ax, (2.6, 2.5)):
        for name, curve in rows.groupby("condition"):
            panel.plot(curve["ordering"], curve["mean"], color=colors[name], marker="o", ms=2, lw=1.4)
            panel.fill_between(curve["ordering"], curve["low"], curve["high"], color=colors[name], alpha=0.15, lw=0)
        panel.set(xlabel=ordering_label(fit), ylabel=axis_label(metric, fate))
        panel.set_ylim(value_limits(metric, rows[["mean", "low", "high"]], table))
        axes.append(panel)
    legend(axes[min(len(axes), 4) - 1], {label: colors[name] for name, label in condition_labels(fit).items()})
    caption(axes, ax, "Means of replicates. Bands: two standard errors between replicates." + values_note(fit))
    return axes


@plot
def condition_stars(
    adata: AnnData,
    color: str = "dominant_fate",
    *,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Draw one star a condition, with the mean of its replicates' CFA at the tips.

    Unlike ``star(split_by=...)``, the tips are the compared values, from samples that are aligned. A tip that does
    not differ significantly from the reference's is marked.

    Examples
    --------
    {example_conditions}
    >>> sccs.pl.condition_stars(adata)
    """
    fit = Fit(adata, key, result=result)
    selected = fit.segment >= 0
    params = fit.result(TOOL)["params"]
    table = get.replicates(adata, key=key, result=result).query("metric == @fit.share")
    means = table.groupby(["condition", "fate"])["pooled" if "pseudo_values" in params else "value"].mean().to_dict()
    unclear = not_significant(fit, fit.share)
    labels = _conditions(fit)
    colors = paint(read_feature(fit, color), selected)
    axes = star_panels(fit, len(params["conditions"]), ax)
    size = point_size(selected.sum() // len(axes))
    for panel, (name, title) in zip(axes, condition_labels(fit).items(), strict=True):
        tips = np.array([means.get((name, fate), np.nan) for fate in fit.fates])
        draw_star(panel, fit, selected & (labels == name), colors, tips if means else None, title, size=size)
        _mark_tips(panel, [(name, fate) in unclear for fate in fit.fates])
    note = f"Tips: means of replicates (cells: {params['population']}).{not_significant_note(fit)}" * bool(means)
    caption(axes, ax, f"{note} Colour: {colors.feature.title}, on the shared graph.".lstrip())
    return axes


def _mark_tips(panel: Axes, unclear: list[bool]) -> None:
    tips = [text for text in panel.texts if text.get_gid() == "tip"]
    for tip in compress(tips, unclear):
        tip.set(text=f"{tip.get_text()} {NOT_SIGNIFICANT}", color=MUTED)


def _conditions(fit: Fit) -> pd.Categorical:
    """Each cell's condition, by the name that it had in the comparison."""
    stored = fit.stored.get(input_column(fit.result_name(TOOL), "condition"))
    if stored is not None:
        return categories(stored)
    return conditions_of_format_1(fit.adata, fit.result(TOOL)["params"], all_cells=fit.intact)
