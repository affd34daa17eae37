from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sccs_ext import get
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import METRICS
from sccs_ext._utils.arguments import check_choice

from ._figure import INK, MUTED, Where, band, caption, legend, panels, plot

if TYPE_CHECKING:
    from anndata import AnnData


@plot
def trends(
    adata: AnnData,
    features: str | Sequence[str] | None = None,
    *,
    x: Literal["rank", "ordering"] = "rank",
    n_bins: int = 12,
    ncols: int = 3,
    layer: str | None = None,
    use_raw: bool | None = None,
    key: str = "sccs",
    ax: Where = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> list[Axes]:
    """Follow metrics or genes along the ordering, for each fate: dashed in the root, solid in the fate's own cells.

    One panel for each feature. The numbers, and how they are weighted, are in :func:`~sccs_ext.get.trends`.

    Parameters
    ----------
    adata
        Data with a fit.
    features, n_bins, layer, use_raw
        As in :func:`~sccs_ext.get.trends`.
    x
        The rank in the ordering within the root and each fate, as on the star; or the ordering's own values.
    ncols
        Panels in a row.
    """
    check_choice("x", x, ("rank", "ordering"))
    fit = Fit(adata, key)
    table = get.trends(adata, features, n_bins=n_bins, layer=layer, use_raw=use_raw, key=key)
    names = table["feature"].unique()
    axes = panels(len(names), ax, (3.3 + 1.1 / min(len(names), ncols), 2.8), ncols)
    for panel, name in zip(axes, names, strict=True):
        for (fate, segment), rows in table[table["feature"] == name].groupby(
            ["fate", "segment"], dropna=False, sort=False
        ):
            color = fit.colors[segment if pd.isna(fate) else fate]
            band(panel, rows[x], rows, color, ls="--" if segment == fit.segments[0] else "-")
        metric = METRICS.get(name) if fit.find_metric(name) else None
        panel.set(xlabel=f"Ordering ({fit.params['ordering']})", title=metric.label() if metric else name)
        if x == "rank":
            panel.set_xticks([-1, 0, 1], ["early root", "fork", "late fate"])
            panel.set(xlim=(-1.15, 1.15), xlabel=f"Rank in {fit.params['ordering']}")
        if metric and metric.limits:
            panel.set_ylim(-0.03, 1.03)
        elif metric:
            panel.axhline(0, color=MUTED, lw=0.6, zorder=0)
    styles = [
        Line2D([], [], color=INK, ls=ls, lw=1.2, label=label)
        for ls, label in (("--", "in the root"), ("-", "in the fate"))
    ]
    shown = fit.segments if table["fate"].isna().any() else fit.fates
    legend(axes[min(len(axes), ncols) - 1], {name: fit.colors[name] for name in shown}, styles)
    caption(axes, ax, "Bands: two standard errors between cells.")
    return axes
