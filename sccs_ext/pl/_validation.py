"""Checks of the ordering and the anchors."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter1d

from sccs_ext import get
from sccs_ext._display.palette import BACKWARD, FORWARD
from sccs_ext._store.colors import GREY
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE, METRICS

from ._figure import BELOW, INK, MUTED, Where, legend, panels, plot, stacked_bars
from ._points import key_mark
from ._trust import marked


@plot
def ordering(adata: AnnData, *, key: str = "sccs", ax: Where = None) -> list[Axes]:
    """Validate the ordering: the fates should lie after the root, and cells should move up it.

    Two panels, or only the first if the fit had no velocity. The numbers are in :func:`~sccs_ext.get.ordering`.

    Examples
    --------
    {example_retrograde}
    >>> sccs.pl.ordering(adata)
    """
    fit = Fit(adata, key)
    table = get.ordering(adata, key=key)
    axes = panels(1 + fit.has_flux, ax, (3.5, 1.4 + 0.3 * len(table)))
    spread = axes[0]
    _violins(spread, fit, fit.values("ordering"))
    marks = [spread.axvline(table["median"][0], color=MUTED, ls="--", lw=0.8, label="root median")]
    # Anchors that are a whole fate start where it does, which needs no mark.
    if fit.mode == FUTURE and not fit.takes_cores:
        marks += spread.plot(table["anchors_from"], table.index, ">", color=INK, ms=5, label="anchors from here")
    spread.set(xlabel=f"Ordering ({fit.params.ordering})", title="Position")
    legend(spread, {}, marks, **BELOW)
    if not fit.has_flux:
        return axes
    flux = axes[1]
    colors = {"forward": FORWARD, "backward": BACKWARD}
    stacked_bars(flux, table.set_index("segment")[list(colors)], colors)
    flux.axvline(0.5, color="white", lw=0.8)
    flux.set(xlabel="Share of cells, but the latest", title="Direction of the next step")
    legend(flux, colors, **BELOW)
    return axes


@plot
def anchors(adata: AnnData, *, key: str = "sccs", ax: Where = None) -> list[Axes]:
    """Show the anchors' quality and the coverage. Good anchors step within their own fate.

    Three panels, without that of the flux if the fit had no velocity. Late anchors should have little flux; those
    that are a whole fate, as under the default model, are still on their way. Steps are those of the unguided
    graph. The numbers are in :func:`~sccs_ext.get.anchors` and, for coverage,
    :func:`~sccs_ext.get.summary`.

    Parameters
    ----------
    adata
        Data with a fit by :func:`~sccs_ext.tl.future_fate`.

    Examples
    --------
    {example_fit}
    >>> sccs.pl.anchors(adata)
    """
    fit = Fit(adata, key)
    table = get.anchors(adata, key=key)
    axes = panels(2 + fit.has_flux, ax, (2.4 if fit.has_flux else 3.4, 1.6 + 0.28 * (len(table) + 1)))
    mass = axes[0]
    colors = {"own fate": "#1b7f79", "root": "#f2b134", "other fates": "#c2452d", "outside": GREY}
    shares = table[["to_own", "to_root", "to_other_fates", "to_outside"]].set_axis(list(colors), axis=1)
    names = [f"{marked(fit, row.fate)} ({row.n_anchors:,})" for row in table.itertuples()]
    stacked_bars(mass, shares.set_axis(names), colors)
    mass.set(xlabel="Share of one step", ylabel="Fate (anchors)", title="Where anchors step")
    legend(mass, colors, **BELOW)
    if fit.has_flux:
        flux = axes[1]
        flux.barh(table.index, table["sof"], 0.75, color=[fit.colors.get(name, MUTED) for name in table["fate"]])
        flux.axvline(0, color=INK, lw=0.7)
        flux.set_yticks(table.index, table["fate"])
        flux.locator_params(axis="x", nbins=3)
        flux.set(ylim=mass.get_ylim(), xlabel=METRICS["sof"].label(), title="Flux of the anchors")
    coverage = axes[-1]
    _violins(coverage, fit, fit.values("coverage"))
    means = pd.Series(fit.values("coverage")).groupby(fit.segment).mean().drop(-1, errors="ignore")
    coverage.plot(means, means.index, "D", color=INK, ms=3.5)
    coverage.set(xlim=(-0.02, 1.04), xlabel="Share that stays", title="Coverage")
    legend(coverage, {}, [key_mark("mean", marker="D", color=INK, ms=3.5)], **BELOW)
    return axes


def _violins(ax: Axes, fit: Fit, values: np.ndarray) -> None:
    """Each segment's smoothed histogram, with a bar from the first to the third quartile."""
    for code, name in enumerate(fit.segments):
        own = values[(fit.segment == code) & np.isfinite(values)].round(9)
        if len(own) and np.ptp(own):
            counts, edges = np.histogram(own, bins=80)
            density = gaussian_filter1d(counts.astype(float), 2.5)
            half = 0.4 * density / density.max()
            ax.fill_between(
                np.linspace(edges[0], edges[-1], 80), code - half, code + half, color=fit.colors[name], lw=0
            )
        if len(own):
            ax.plot(np.quantile(own, [0.25, 0.5, 0.75]), [code] * 3, color=INK, lw=0.8, marker="|", ms=4, mew=0.8)
    ax.set_yticks(range(len(fit.segments)), fit.segments)
    ax.set_ylim(len(fit.segments) - 0.5, -0.5)
