from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sccs_ext import get
from sccs_ext._display.text import wrapped
from sccs_ext._store.fit import Fit

from ._figure import INK, MUTED, ROOT_SHARE, Where, caption, legend, panels, plot, stacked_bars
from ._trust import marked


@plot
def sensitivity(
    adata: AnnData,
    *,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Show how the root's scores move with the horizon, the anchors and the model.

    Four panels, and a fifth if other credible models were tried. The numbers are in
    :func:`~sccs_ext.get.sensitivity`, and :func:`~sccs_ext.get.conclusions` says in words which conclusions hold.

    Examples
    --------
    {example_fit}
    >>> sccs.tl.sensitivity(adata)
    >>> sccs.pl.sensitivity(adata)
    """
    fit = Fit(adata, key, result=result)
    table = get.sensitivity(adata, key=key, result=result)
    models = table[table["anchor_rule"] == "model"]
    axes = _panels(ax, n_models=len(models) // len(fit.fates))
    by_horizon, by_anchors, scores, cells = axes[:4]
    grid = table[table["anchor_rule"] == "quantile"]
    quantile = _nearest(grid["anchor_quantile"], fit.params.anchor_quantile or 0)

    for fate in fit.fates:
        _curve(by_horizon, grid[grid["fate"] == fate], "cfa", quantile, color=fit.colors[fate])
    by_horizon.set(title="By horizon", ylabel=ROOT_SHARE)
    _draw_anchors(by_anchors, fit, table)

    settings = grid[grid["fate"] == fit.fates[0]]
    _draw_lines(scores, settings, {"dfr": "reach (DFR)", "ffs": "certainty (FFS)", "rc": "both (RC)"}, quantile)
    scores.set(title="Reach and certainty", ylabel="Root mean")
    _draw_lines(cells, settings, {"top_fate_agreement": "highest fate", "status_agreement": "status"}, quantile)
    cells.set(title="Agreement with the fit", ylabel="Share of root cells")
    for panel in (by_horizon, scores, cells):
        _horizon_axis(panel, grid["effective_horizon"].unique(), fit.params.effective_horizon)
    for panel in axes[:4]:
        panel.set_ylim(-0.03, 1.03)
    if len(models):
        _draw_models(axes[4], fit, models)
    colors = {marked(fit, fate): fit.colors[fate] for fate in fit.fates}
    if ax is None:
        legend(by_horizon.figure, colors, loc="outside upper center", bbox_to_anchor=None, ncols=min(len(colors), 5))
    else:
        legend(axes[-1], colors)
    caption(axes, ax, f"Lines: anchor quantile {quantile:g}. Bands: the range over quantiles. Upright line: the fit.")
    return axes


def _panels(ax: Where, *, n_models: int) -> list[Axes]:
    """Two rows of two, and beside them a tall panel for the models."""
    if ax is not None or not n_models:
        return panels(5 if n_models else 4, ax, (3.2, 2.3), 2)
    (whole,) = panels(1, None, (8, max(4.6, 1.6 + 0.45 * n_models)))
    figure: Any = whole.figure
    figure.clear()
    named = figure.subplot_mosaic("abe;cde", width_ratios=[1, 1, 0.85])
    return [named[letter] for letter in "abcde"]


def _nearest(values: pd.Series, wanted: float) -> float:
    return values.iloc[np.abs(values.to_numpy() - wanted).argmin()]


def _curve(ax: Axes, rows: pd.DataFrame, column: str, quantile: float, **style: Any) -> None:
    """One column over the horizons at one quantile, in a band that spans all quantiles."""
    wide = rows.pivot(index="effective_horizon", columns="anchor_quantile", values=column)
    ax.plot(wide.index, wide[quantile], marker="o", ms=2.5, lw=1.2, **style)
    ax.fill_between(wide.index, wide.min(axis=1), wide.max(axis=1), color=style["color"], alpha=0.15, lw=0)


def _draw_lines(ax: Axes, settings: pd.DataFrame, labels: dict[str, str], quantile: float) -> None:
    handles = []
    for (column, label), style in zip(labels.items(), ("-", "--", ":"), strict=False):
        _curve(ax, settings, column, quantile, color=INK, ls=style)
        handles.append(Line2D([], [], color=INK, lw=1.2, ls=style, label=label))
    legend(ax, {}, handles, loc="best", bbox_to_anchor=None, fontsize=7, labelspacing=0.2)


def _horizon_axis(ax: Axes, horizons: np.ndarray, fitted: float) -> None:
    ax.axvline(fitted, color=MUTED, lw=0.6, zorder=0)
    ax.set(xscale="log", xlabel="Effective horizon (steps)")
    shown = horizons[:: (len(horizons) + 3) // 4]
    ax.set_xticks(shown, [f"{horizon:g}" for horizon in shown])
    ax.minorticks_off()


def _draw_anchors(ax: Axes, fit: Fit, table: pd.DataFrame) -> None:
    """Root CFA by the anchors' quantile, and then with equal counts, at the horizon nearest the fit's."""
    grid = table[table["anchor_rule"] == "quantile"]
    equal = table[table["anchor_rule"] == "equal"]
    distance = np.abs(np.log(grid["effective_horizon"] / fit.params.effective_horizon))
    grid = grid[grid["effective_horizon"] == grid["effective_horizon"][distance.idxmin()]]
    for fate in fit.fates:
        line = grid["cfa"][grid["fate"] == fate]
        spots = equal["cfa"][equal["fate"] == fate]
        ax.plot(range(len(line)), line, color=fit.colors[fate], marker="o", ms=2.5, lw=1.2)
        ax.plot(len(line) + np.arange(len(spots)), spots, "D", color=fit.colors[fate], ms=4)
    ticks = [f"{quantile:g}" for quantile in grid["anchor_quantile"].unique()]
    ticks += [f"{count:g}\neach" for count in equal["anchor_count"].unique()]
    ax.set_xticks(range(len(ticks)), ticks)
    ax.set(xlabel="Anchor quantile" + ", or count" * bool(len(equal)), ylabel=ROOT_SHARE, title="By anchors")


def _draw_models(ax: Axes, fit: Fit, models: pd.DataFrame) -> None:
    """The root's CFA under the fit's model and each other credible one."""
    fitted = fit.table("sensitivity", "fit")["cfa"].to_numpy()
    cfa = np.vstack([fitted, models["cfa"].to_numpy().reshape(-1, len(fit.fates))])
    names = [wrapped(name, 8, 130, 3) for name in ("the fit", *models["model"][:: len(fit.fates)])]
    stacked_bars(ax, pd.DataFrame(cfa, names, fit.fates).fillna(0), fit.colors)
    ax.set(xlabel=ROOT_SHARE, title="By credible model")
