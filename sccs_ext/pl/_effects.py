"""The differences between conditions, with their intervals and tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from anndata import AnnData
from matplotlib.axes import Axes

from sccs_ext import get
from sccs_ext._analysis.conditions.measures import COMPARED
from sccs_ext._display.text import wrapped
from sccs_ext._exceptions import Refusal
from sccs_ext._store.fit import Fit

from ._comparison import (
    TOOL,
    Metrics,
    by_measure,
    chosen_contrasts,
    drawn_causes,
    effect_label,
    effect_limits,
    level_of,
    measure_label,
    ordering_label,
    phenotype,
    reference_note,
    shown_p,
)
from ._figure import INK, MUTED, Where, caption, legend, panels, plot


@plot
def effects(
    adata: AnnData,
    metrics: Metrics = None,
    *,
    contrasts: str | Sequence[str] | None = None,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Show effects with their intervals, one panel a contrast.

    Parameters
    ----------
    metrics
        Metrics by any of their names. By default abundance, or else the first compared.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation(1500, conditions=["WT", "KO"], effect=-1, effect_on="abundance")
    >>> sccs.tl.future_fate(adata, root="Root", fates=["A", "B", "C"])
    >>> sccs.tl.compare_conditions(adata, "condition", "replicate")
    >>> sccs.pl.effects(adata)
    """
    fit = Fit(adata, key, result=result)
    table = chosen_contrasts(fit, get.comparison(adata, phenotype(fit, metrics), key=key, result=result), contrasts)
    parts = list(table.groupby("contrast", sort=False))
    labels = [measure_label(row.metric, row.fate) for row in parts[0][1].itertuples()]
    axes = panels(len(parts), ax, (2.5 + 0.065 * max(map(len, labels)), 1.4 + 0.2 * len(labels)), 3)
    for panel, (contrast, rows) in zip(axes, parts, strict=True):
        _forest(panel, fit, rows, labels, table)
        panel.set_title(_title(contrast))
    caption(axes, ax, _forest_note(fit))
    return axes


@plot
def causes(
    adata: AnnData,
    *,
    contrasts: str | Sequence[str] | None = None,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Show why the conditions differ: the effects on lean, steering, abundance and maturity, a row a contrast.

    A cause that could not be tested has no panel.

    Examples
    --------
    {example_conditions}
    >>> sccs.pl.causes(adata)
    """
    fit = Fit(adata, key, result=result)
    table = drawn_causes(fit, contrasts)
    if table.empty:
        raise Refusal("too_few", "No cause was tested. Compare again without `metrics`, or see `sccs.get.findings`.")
    parts = list(table.groupby(["contrast", "metric"], sort=False))
    places = {contrast: place for place, contrast in enumerate(table["contrast"].unique())}
    parts.sort(key=lambda part: places[part[0][0]])
    fates = list(table["fate"].dropna().unique()) or fit.fates
    size = (1.9 + 0.065 * max(map(len, fates)), 1.3 + 0.2 * len(fates))
    axes = panels(len(parts), ax, size, table["metric"].nunique())
    for panel, ((contrast, metric), rows) in zip(axes, parts, strict=True):
        labels = list(rows["fate"].fillna(fit.result(TOOL)["params"]["population"]))
        _forest(panel, fit, rows, labels, table[table["metric"] == metric])
        panel.set_title(f"{COMPARED[metric].title}\n{_title(contrast)}", fontsize=9)
    caption(axes, ax, _forest_note(fit))
    return axes


def _title(contrast: Any) -> str:
    """An interaction of factors gets a line for each."""
    return str(contrast).replace("]:", "]:\n")


def _forest(panel: Axes, fit: Fit, rows: pd.DataFrame, labels: list[str], alike: pd.DataFrame) -> None:
    """One contrast's rows, on an axis that also fits the rows `alike`. A slope has its own unit, and its own axis."""
    slopes = list(fit.result(TOOL)["params"].get("slopes", []))
    per_unit = rows["contrast"].iloc[0] in slopes
    limits = effect_limits(rows if per_unit else alike[~alike["contrast"].isin(slopes)], per_unit=per_unit)
    quantity = effect_label(rows["metric"].iloc[0]) if rows["metric"].nunique() == 1 else "Effect"
    y = np.arange(len(rows))
    colors = [fit.colors.get(fate, INK) for fate in rows["fate"]]
    panel.hlines(y, rows["ci_low"].clip(*limits), rows["ci_high"].clip(*limits), colors, lw=1.3)
    filling = np.where(rows["padj"] <= level_of(fit), colors, "#ffffff")
    panel.scatter(rows["effect"], y, 22, filling, edgecolors=colors, zorder=3)
    beside: Any = {"transform": panel.get_yaxis_transform(), "va": "center", "fontsize": 7, "color": MUTED}
    for place, padj in enumerate(rows["padj"]):
        panel.text(1.02, place, shown_p(padj), **beside)
    if rows["pvalue"].isna().all():
        panel.text(0.5, 0.5, "not tested", transform=panel.transAxes, ha="center", va="center", color=MUTED)
    else:
        panel.axvline(0, color=MUTED, lw=0.7, zorder=0)
    panel.set_yticks(y, labels)
    panel.set(xlim=limits, ylim=(len(y) - 0.4, -0.6), xlabel=quantity + "\nfor each unit" * per_unit)


def _forest_note(fit: Fit) -> str:
    level = level_of(fit)
    return (
        f"Lines: {1 - level:.0%} intervals, each on its own. On the right: adjusted p; points are filled if it is "
        f"at most {level:.2g}.{reference_note(fit)}"
    )


@plot
def divergence(
    adata: AnnData,
    metrics: Metrics = None,
    *,
    contrasts: str | Sequence[str] | None = None,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Show where along the ordering the conditions part, with a band that holds over the whole curve.

    Parameters
    ----------
    metrics
        Metrics by any of their names. By default steering, which belongs to the cells where it is seen, and without
        that the first compared. A change in CFA also shows in every cell upstream of its cause.

    Examples
    --------
    {example_conditions}
    >>> sccs.pl.divergence(adata)
    """
    fit = Fit(adata, key, result=result)
    table = get.divergence(adata, metrics, key=key, result=result)
    if table.empty:
        raise Refusal("too_few", "No compared metric has a curve with enough replicates. Compare again with 'cfa'.")
    if metrics is None:
        table = table[table["metric"] == ("steering" if "steering" in set(table["metric"]) else table["metric"][0])]
    table = chosen_contrasts(fit, table, contrasts)
    names = list(table["contrast"].unique())
    colors = dict(zip(names, sns.color_palette("colorblind", len(names)).as_hex(), strict=True))
    only_slopes = set(names) <= set(fit.result(TOOL)["params"].get("slopes", []))
    level = level_of(fit)
    axes = []
    for panel, rows, (metric, fate) in by_measure(table, ax, (2.6, 2.5)):
        for name, curve in rows.groupby("contrast", sort=False):
            color = colors[name]
            panel.plot(curve["ordering"], curve["effect"], color=color, lw=1.2)
            panel.fill_between(curve["ordering"], curve["ci_low"], curve["ci_high"], color=color, alpha=0.15, lw=0)
            filling = np.where(curve["padj"] <= level, color, "#ffffff")
            panel.scatter(curve["ordering"], curve["effect"], 18, filling, edgecolors=color, zorder=3)
        panel.axhline(0, color=MUTED, lw=0.7, zorder=0)
        panel.set(xlabel=ordering_label(fit), ylabel=wrapped(effect_label(metric, fate), 9, 130, 3))
        panel.set_ylim(effect_limits(table[table["metric"] == metric], per_unit=only_slopes))
        axes.append(panel)
    legend(axes[min(len(axes), 4) - 1], {_title(name): color for name, color in colors.items()})
    note = f"Bands: {1 - level:.0%} intervals for a whole curve at once. Filled points are significant."
    caption(axes, ax, note + reference_note(fit))
    return axes


@plot
def posthoc(
    adata: AnnData,
    metrics: Metrics = None,
    *,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Show the pairs of conditions that were tested as a heatmap.

    Parameters
    ----------
    metrics
        Metrics by any of their names, one panel for each and each fate. By default abundance, or else the first
        compared.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation(1500, conditions=["none", "low", "high"], effect=[0, 2, 4])
    >>> sccs.tl.future_fate(adata, root="Root", fates=["A", "B", "C"])
    >>> sccs.tl.compare_conditions(adata, "condition", "replicate")
    >>> sccs.pl.posthoc(adata)
    """
    fit = Fit(adata, key, result=result)
    table = get.comparison(adata, phenotype(fit, metrics), key=key, result=result).query("test == 'pair'")
    if table.empty:
        raise Refusal("design_invalid", "A formula has terms, not pairs. Use `pl.effects`, or compare by `condition`.")
    names = list(fit.result(TOOL)["params"]["conditions"])
    table = table.assign(note=[f"{row.effect:+.2f}\np = {shown_p(row.padj)}" for row in table.itertuples()])
    side = 0.6 * len(names) + 0.06 * max(map(len, names))
    axes = []
    for panel, rows, (metric, fate) in by_measure(table, ax, (side + 0.7, side + 0.7)):
        grid = rows.pivot(index="later", columns="earlier").reindex(index=names[1:])
        effect = grid["effect"].reindex(columns=table["earlier"].unique())
        note = grid["note"].reindex(columns=effect.columns)
        low, high = effect_limits(table[table["metric"] == metric])
        style: Any = {"cmap": "RdBu_r", "vmin": low, "vmax": high, "cbar": False, "linewidths": 1, "fmt": ""}
        sns.heatmap(effect, annot=note, annot_kws={"size": 7}, xticklabels=True, yticklabels=True, ax=panel, **style)
        panel.set(xlabel="Reference", ylabel="Condition", title=measure_label(metric, fate))
        panel.tick_params(length=0)
        panel.tick_params(axis="y", rotation=0)
        axes.append(panel)
    caption(axes, ax, "Row minus column, with the adjusted p.")
    return axes
