"""Checks of the ordering and the anchors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sccs_ext import get
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import FUTURE
from sccs_ext._data.results.palette import BACKWARD, FORWARD, GREY

from ._figure import INK, MUTED, Where, legend, panels, plot, stacked_bars
from ._points import sample

if TYPE_CHECKING:
    from anndata import AnnData

_BELOW: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4.2, "ncols": 2}


@plot
def ordering(
    adata: AnnData, *, key: str = "sccs", ax: Where = None, show: bool | None = None, return_fig: bool = False
) -> list[Axes]:
    """Validate the ordering: the fates should lie after the root, and cells should move up it.

    Two panels. The numbers are in :func:`~sccs_ext.get.ordering`.

    Parameters
    ----------
    adata
        Data with a fit.
    """
    fit = Fit(adata, key)
    table = get.ordering(adata, key=key)
    spread, flux = panels(2, ax, (3.6, 1.4 + 0.36 * len(table)))
    _violins(spread, fit, fit.values("ordering"))
    marks = [spread.axvline(table["median"][0], color=MUTED, ls="--", lw=0.8, label="root median")]
    if fit.mode == FUTURE:
        marks += spread.plot(table["anchors_from"], table.index, ">", color=INK, ms=5, label="anchors from here")
    spread.set(xlabel=f"Ordering ({fit.params['ordering']})", title="Position")
    legend(spread, {}, marks, **_BELOW)
    colors = {"forward": FORWARD, "backward": BACKWARD}
    stacked_bars(flux, table.set_index("segment")[list(colors)], colors)
    flux.axvline(0.5, color="white", lw=0.8)
    flux.set(xlabel="Share of cells, without anchors", title="Direction of the next step")
    legend(flux, colors, **_BELOW)
    return [spread, flux]


@plot
def anchors(
    adata: AnnData, *, key: str = "sccs", ax: Where = None, show: bool | None = None, return_fig: bool = False
) -> list[Axes]:
    """Show the anchors' quality and the coverage. Good anchors step within their own fate, with little flux.

    Three panels. The numbers are in :func:`~sccs_ext.get.anchors` and, for coverage, :func:`~sccs_ext.get.summary`.

    Parameters
    ----------
    adata
        Data with a fit by :func:`~sccs_ext.tl.future_fate`.
    """
    fit = Fit(adata, key)
    table = get.anchors(adata, key=key)
    mass, flux, coverage = panels(3, ax, (3.0, 1.6 + 0.33 * (len(table) + 1)))
    colors = {"own fate": "#1b7f79", "root": "#f2b134", "other fates": "#c2452d", "outside": GREY}
    shares = table[["to_own", "to_root", "to_other_fates", "to_outside"]].set_axis(list(colors), axis=1)
    stacked_bars(mass, shares.set_axis([f"{row.fate} ({row.n_anchors:,})" for row in table.itertuples()]), colors)
    mass.set(xlabel="Share of one step", title="Where anchors step")
    legend(mass, colors, **_BELOW)
    flux.barh(table.index, table["sof"], 0.75, color=[fit.colors.get(name, MUTED) for name in table["fate"]])
    flux.axvline(0, color=INK, lw=0.7)
    flux.set_yticks(table.index, table["fate"])
    flux.set(ylim=mass.get_ylim(), xlabel="Mean SOF", title="Flux of the anchors")
    _violins(coverage, fit, fit.values("coverage"))
    means = pd.Series(fit.values("coverage")).groupby(fit.segment).mean().drop(-1, errors="ignore")
    coverage.plot(means, means.index, "D", color=INK, ms=3.5)
    coverage.set(xlim=(-0.02, 1.04), xlabel="Share of a step that stays", title="Coverage")
    legend(coverage, {}, [Line2D([], [], marker="D", ls="", color=INK, ms=3.5, label="mean")], **_BELOW)
    return [mass, flux, coverage]


def _violins(ax: Axes, fit: Fit, values: np.ndarray) -> None:
    cells = sample((fit.segment >= 0) & ~np.isnan(values), 10_000, fit.segment)
    data = pd.DataFrame(
        {"value": values[cells].round(9), "segment": np.array(fit.segments, dtype=object)[fit.segment[cells]]}
    )
    style = {"cut": 0, "density_norm": "width", "inner": "quart", "linewidth": 0.5, "saturation": 1, "legend": False}
    sns.violinplot(data, x="value", y="segment", hue="segment", order=fit.segments, palette=fit.colors, ax=ax, **style)
    ax.set(ylabel="")
