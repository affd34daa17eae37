"""The held-out check behind the choice of a model."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sccs_ext import get
from sccs_ext._core.fate.validation import MIN_PLACED
from sccs_ext._data.results.fit import Fit

from ._figure import INK, MUTED, Where, caption, legend, panels, plot, stacked_bars

if TYPE_CHECKING:
    from anndata import AnnData

_OBSERVED = "observed shares of the fates"


@plot
def validation(
    adata: AnnData, *, key: str = "sccs", ax: Where = None, show: bool | None = None, return_fig: bool = False
) -> list[Axes]:
    """Show how well each candidate model put back hidden cells, and its root CFA beside the fates' observed shares.

    Two panels. The model that was used is at the top, in bold, and those that the check dismisses are pale. The numbers
    are in :func:`~sccs_ext.get.validation`.

    Parameters
    ----------
    adata
        Data with a fit by :func:`~sccs_ext.tl.future_fate`, under any model but ``"original"``.
    """
    fit = Fit(adata, key)
    table = get.validation(adata, key=key)
    models = table.drop_duplicates("model")
    placed, shares = axes = panels(2, ax, (4.3, 1.7 + 0.3 * len(models)))
    colors = {fate: fit.colors[fate] for fate in fit.fates}

    offsets = np.linspace(-0.25, 0.25, len(fit.fates))
    for offset, (fate, rows) in zip(offsets, table.groupby("fate", sort=False), strict=True):
        placed.scatter(rows["placed"], np.arange(len(rows)) + offset, s=16, color=colors[fate], lw=0, zorder=3)
    placed.axvline(MIN_PLACED, color=MUTED, ls="--", lw=0.7)
    placed.axhspan(-0.5, 0.5, color="#f0f0f0", lw=0, zorder=0)
    placed.hlines(np.arange(len(models)) + 0.5, -0.03, 1.03, color="#e2e2e2", lw=0.5)
    placed.set(xlim=(-0.03, 1.03), xlabel="Share put back in their own fate", title="Hidden early cells")

    cfa = table.pivot(index="model", columns="fate", values="root_cfa").loc[models["model"], fit.fates]
    observed = pd.DataFrame([table["observed_share"][: len(fit.fates)].to_numpy()], [_OBSERVED], fit.fates)
    stacked_bars(shares, pd.concat([cfa, observed]).fillna(0), colors)
    shares.axhline(len(models) - 0.5, color=INK, lw=0.7)
    shares.set(yticks=[], xlabel="Mean CFA", title="Root cells")
    legend(shares, colors)

    names = [textwrap.fill(name, 38) for name in (*models["model"], _OBSERVED)]
    placed.set_yticks(range(len(names)), names, fontsize=7.5)
    placed.set_ylim(shares.get_ylim())
    placed.tick_params(axis="y", length=0)
    for label, row in zip(placed.get_yticklabels(), models.itertuples(), strict=False):
        label.set(color=INK if row.credible else "#999999", fontweight="bold" if row.used else "normal")
    caption(axes, ax, "\n".join(table.attrs["verdict"][1:]))
    return axes
