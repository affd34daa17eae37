"""The held-out check behind the choice of a model."""

import textwrap

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from sccs_ext import get
from sccs_ext._core.model.validation import MIN_PLACED
from sccs_ext._display.text import wrapped
from sccs_ext._display.verdict import doubted_fates, fates_verdict, velocity_verdict
from sccs_ext._store.fit import Fit

from ._figure import INK, MUTED, ROOT_SHARE, WARNING, Where, caption, legend, panels, plot, stacked_bars
from ._trust import marked

_OBSERVED = "observed shares of cells"


@plot
def validation(adata: AnnData, *, key: str = "sccs", ax: Where = None) -> list[Axes]:
    """Show how well each candidate model put back hidden cells, and its root CFA beside the fates' observed shares.

    Two panels, under a headline that says whether the velocity helped and which fates are not trustworthy. The
    model that was used is at the top, and those that the check dismisses are pale.
    The numbers are in :func:`~sccs_ext.get.validation`.

    Parameters
    ----------
    adata
        Data with a fit by :func:`~sccs_ext.tl.future_fate`, under any model but ``"original"``.

    Examples
    --------
    {example_fit}
    >>> sccs.pl.validation(adata)
    """
    fit = Fit(adata, key)
    table = get.validation(adata, key=key)
    models = table.drop_duplicates("model")
    names = [wrapped(name, 8, 150, 3) for name in (*models["model"], _OBSERVED)]
    row_height = 0.1 + 0.14 * max(name.count("\n") + 1 for name in names)
    placed, shares = axes = panels(2, ax, (3.6, 1.4 + row_height * len(names)))
    colors = {fate: fit.colors[fate] for fate in fit.fates}
    _draw_placed(placed, table, colors)

    cfa = table.pivot(index="model", columns="fate", values="root_cfa").loc[models["model"], fit.fates]
    observed = pd.DataFrame([table["observed_share"][: len(fit.fates)].to_numpy()], [_OBSERVED], fit.fates)
    stacked_bars(shares, pd.concat([cfa, observed]).fillna(0), colors)
    for bars in shares.containers:
        for bar, credible in zip(bars, models["credible"], strict=False):
            bar.set_alpha(1 if credible else 0.35)
    shares.axhline(len(models) - 0.5, color=INK, lw=0.7)
    shares.set(yticks=[], xlabel=ROOT_SHARE, title="Root cells")
    legend(shares, {marked(fit, fate): color for fate, color in colors.items()})

    placed.set_yticks(range(len(names)), names)
    placed.set_ylim(shares.get_ylim())
    if abs(placed.get_position().y0 - shares.get_position().y0) > 0.1:  # the user's axes are not side by side
        shares.set_yticks(range(len(names)), names)
    placed.tick_params(axis="y", length=0)
    for label, credible in zip(placed.get_yticklabels(), models["credible"], strict=False):
        label.set_color(INK if credible else "#999999")
    _headline(axes, ax, fit)
    caption(axes, ax, "Shaded: the model used. Pale: dismissed by the check. A fate passes to the right of the line.")
    return axes


def _draw_placed(ax: Axes, table: pd.DataFrame, colors: dict[str, str]) -> None:
    """A row for each model, with a dot for each fate."""
    offsets = np.linspace(-0.25, 0.25, len(colors))
    for offset, (fate, rows) in zip(offsets, table.groupby("fate", sort=False), strict=True):
        ax.scatter(rows["placed"], np.arange(len(rows)) + offset, s=14, color=colors[fate], lw=0, zorder=3)
    ax.axvline(MIN_PLACED, color=MUTED, ls="--", lw=0.7)
    ax.axhspan(-0.5, 0.5, color="#fdf3d0", lw=0, zorder=0)
    ax.hlines(np.arange(table["model"].nunique()) + 0.5, -0.03, 1.03, color="#e2e2e2", lw=0.5)
    ax.set(xlim=(-0.03, 1.03), xlabel="Share put back in their own fate", title="Hidden early cells")


def _headline(axes: list[Axes], ax: Where, fit: Fit) -> None:
    """The verdict, above the figure; or that on the fates above the first panel, if the figure is the user's."""
    verdict = f"{velocity_verdict(fit)} {fates_verdict(fit)}"
    color = WARNING if doubted_fates(fit) else INK
    if ax is None:
        axes[0].figure.suptitle(textwrap.fill(verdict, 90), color=color)
    else:
        axes[0].set_title(fates_verdict(fit), color=color, fontsize=9)
