from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sccs_ext import get
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import METRICS

from ._figure import INK, MUTED, Where, caption, legend, panels, plot

if TYPE_CHECKING:
    from anndata import AnnData


@plot
def sensitivity(
    adata: AnnData,
    *,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> list[Axes]:
    """Show how the root's scores move with the horizon and the anchors, and state which conclusions hold.

    Four panels. The numbers are in :func:`~sccs_ext.get.sensitivity`, and the statements in
    :func:`~sccs_ext.get.conclusions`.

    Parameters
    ----------
    adata
        Data after :func:`~sccs_ext.tl.sensitivity`.
    """
    fit = Fit(adata, key, result=result)
    table = get.sensitivity(adata, key=key, result=result)
    axes = by_horizon, by_anchors, others, cells = panels(4, ax, (4.1, 3.1), 2)
    grid = table[table["anchor_rule"] == "quantile"]
    equal = table[table["anchor_rule"] == "equal"]
    horizons = grid["effective_horizon"].unique()
    quantiles = grid["anchor_quantile"].unique()
    horizon = horizons[np.abs(np.log(horizons / fit.params["effective_horizon"])).argmin()]
    quantile = quantiles[np.abs(quantiles - fit.params.get("anchor_quantile", 0)).argmin()]

    def curve(panel: Axes, fate: str, column: str, color: str, style: str = "-") -> None:
        wide = grid[grid["fate"] == fate].pivot(index="effective_horizon", columns="anchor_quantile", values=column)
        panel.plot(wide.index, wide[quantile], color=color, marker="o", ms=3, ls=style)
        panel.fill_between(wide.index, wide.min(axis=1), wide.max(axis=1), color=color, alpha=0.15, lw=0)

    for fate in fit.fates:
        curve(by_horizon, fate, "cfa", fit.colors[fate])
        line = grid[(grid["fate"] == fate) & (grid["effective_horizon"] == horizon)]
        spots = equal[equal["fate"] == fate]
        by_anchors.plot(range(len(line)), line["cfa"], color=fit.colors[fate], marker="o", ms=3)
        by_anchors.plot(len(line) + np.arange(len(spots)), spots["cfa"], "D", color=fit.colors[fate], ms=4.5)
    ticks = [*(f"{q:g}" for q in quantiles), *(f"{count:g}\neach" for count in equal["anchor_count"].unique())]
    by_anchors.set_xticks(range(len(ticks)), ticks)
    by_anchors.set(xlabel="Anchor quantile, or equal count", title=f"Root CFA at horizon {horizon:g}")
    legend(by_anchors, {fate: fit.colors[fate] for fate in fit.fates})

    lines = (
        (others, {name: METRICS[name].short for name in ("dfr", "ffs", "rc")}, "Reach and specificity of the root"),
        (
            cells,
            {"top_fate_agreement": "highest fate", "status_agreement": "status"},
            "Root cells that agree with the fit",
        ),
    )
    for panel, columns, title in lines:
        styles = dict(zip(columns, ("-", "--", ":"), strict=False))
        for column, style in styles.items():
            curve(panel, fit.fates[0], column, INK, style)
        handles = [Line2D([], [], color=INK, ls=styles[column], label=label) for column, label in columns.items()]
        legend(panel, {}, handles, loc="best", bbox_to_anchor=None)
        panel.set_title(title)
    for panel in (by_horizon, others, cells):
        panel.axvline(fit.params["effective_horizon"], color=MUTED, lw=0.6, zorder=0)
        panel.set(xscale="log", xlabel="Effective horizon")
        shown = horizons[:: len(horizons) // 8 + 1]
        panel.set_xticks(shown, [f"{h:g}" for h in shown])
        panel.minorticks_off()
    by_horizon.set_title("Root CFA")
    for panel in axes:
        panel.set_ylim(-0.03, 1.03)
    verdicts = get.conclusions(adata, key=key, result=result)
    notes = [
        f"{'Holds' if row.holds else 'Does not hold throughout'}: {row.statement}" for row in verdicts.itertuples()
    ]
    caption(axes, ax, "\n".join([f"Lines: anchor quantile {quantile:g}. Bands: the range over quantiles.", *notes]))
    return axes
