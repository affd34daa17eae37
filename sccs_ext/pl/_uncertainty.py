"""Present state, future fate, and intervals."""

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from anndata import AnnData
from matplotlib.axes import Axes

from sccs_ext import get
from sccs_ext._display.features import Feature, read_feature
from sccs_ext._display.verdict import STABILITY, describe_draws
from sccs_ext._inputs.cell_sets import Cells
from sccs_ext._store import quantities
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import METRICS

from ._figure import BELOW, INK, MUTED, ROOT_SHARE, Where, caption, legend, panels, plot, stacked_bars
from ._points import cell_scatter, sample

_KIND_COLORS = ("#b8c2cc", "#d55e00", "#0072b2", "#6b6b6b")
_INTERVAL_CELLS = 150
_DRAWS = "fate_uncertainty"


@plot
def uncertainty(
    adata: AnnData,
    color: str | None = None,
    *,
    population: Cells = "selected",
    uncertainty: str | None = None,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Set how hard a cell is to place now against how open its future is.

    Cells that are surely placed but undecided lie at the top left, and those hard to place but decided at the bottom
    right. The numbers are in :func:`~sccs_ext.get.ambiguity`.

    Parameters
    ----------
    color
        A metric, `obs` column or gene, such as ``"segment"`` or ``"model_entropy"``. By default those two corners.
    population
        The cells to show: ``"root"``, fates, labels, cell names, a mask or ``"selected"``.
    uncertainty
        As in :func:`~sccs_ext.get.ambiguity`.

    Examples
    --------
    {example_fit}
    >>> sccs.tl.state_assignment(adata)
    >>> sccs.pl.uncertainty(adata)
    """
    fit = Fit(adata, key, result=result)
    table = get.ambiguity(adata, uncertainty=uncertainty, key=key, result=result)
    mask = fit.population(population)[0]
    (panel,) = panels(1, ax, (5.2, 3.4))
    counts = table["kind"][mask].value_counts(sort=False)
    kinds = table["kind"].array.rename_categories([f"{kind} ({count:,})" for kind, count in counts.items()])
    feature = Feature(
        name="kind", title="", values=kinds, colors=dict(zip(kinds.categories, _KIND_COLORS, strict=True))
    )
    note = "State: the segment that the cell is in now, judged by its expression. Fate: the outcome reached later."
    cell_scatter([panel], ax, table.iloc[:, :2].to_numpy(), mask, read_feature(fit, color) if color else feature, note)
    panel.axvline(table.attrs["cuts"][0], color=MUTED, ls="--", lw=0.7)
    panel.axhline(table.attrs["cuts"][1], color=MUTED, ls="--", lw=0.7)
    panel.set(xlim=(-0.02, 1), ylim=(-0.02, 1.02), title="Where it is, and where it goes")
    panel.set(xlabel="State entropy: hard to place now", ylabel="Fate entropy: undecided future")
    return [panel]


@plot
def state_assignment(
    adata: AnnData,
    *,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Show how each segment's cells are assigned. The numbers are in :func:`~sccs_ext.get.state_assignment`.

    Examples
    --------
    {example_fit}
    >>> sccs.tl.state_assignment(adata)
    >>> sccs.pl.state_assignment(adata)
    """
    table = get.state_assignment(adata, key=key, result=result)
    shares = table.pivot_table("share", "segment", "assigned", sort=False)
    side = 1.8 + 0.3 * len(shares) + 0.06 * table["segment"].str.len().max()
    (panel,) = axes = panels(1, ax, (side, side))
    style: Any = {"cmap": "Greys", "vmin": 0, "vmax": 1, "cbar": False, "xticklabels": True, "yticklabels": True}
    sns.heatmap(shares, ax=panel, **style)
    # The largest shares come first, and so are those that a small panel keeps.
    for row, column in zip(*np.unravel_index(np.argsort(-shares.to_numpy(), axis=None), shares.shape), strict=True):
        if (share := shares.iloc[row, column]) >= 0.005:
            color = "white" if share > 0.55 else INK
            panel.text(column + 0.5, row + 0.5, f"{share:.2f}", ha="center", va="center", size=7, color=color)
    panel.tick_params(axis="y", rotation=0)
    panel.set(
        xlabel="Assigned, out of fold", ylabel="Labelled", title=f"Present state: accuracy {table['accuracy'][0]:.0%}"
    )
    caption(axes, ax, str(quantities.STATE))
    return axes


@plot
def intervals(
    adata: AnnData,
    fate: str | None = None,
    *,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Show the stability intervals of the root's means and of its cells, and the split of the fate entropy.

    The intervals show how far the scores would move with other cells, not where the true probability lies.
    Three panels. The numbers are in :func:`~sccs_ext.get.uncertainty` and :func:`~sccs_ext.get.cells`.

    Parameters
    ----------
    fate
        The fate whose CFA is shown cell by cell, for up to 150 root cells. By default the leading one.

    Examples
    --------
    {example_fit}
    >>> sccs.tl.fate_uncertainty(adata)
    >>> sccs.pl.intervals(adata)
    """
    fit = Fit(adata, key, result=result)
    table = get.uncertainty(adata, key=key, result=result).query("metric in ('cfa', 'dfr')").reset_index()
    fate = fit.pick_fates(fit.fates[table["leads"].fillna(0).argmax()] if fate is None else [fate])[0]
    axes = panels(3, ax, (2.4, 2.7 + 0.15 * len(table)))
    _root_means(axes[0], fit, table)
    _root_cells(axes[1], fit, fate)
    _entropy_parts(axes[2], fit)
    params = fit.result(_DRAWS)["params"]
    level = f"{params['confidence']:.0%} stability"
    axes[0].set_title(f"Root means\n{level} intervals")
    axes[1].set_title(f"Single cells\n{level} intervals")
    caption(axes, ax, f"Intervals from {describe_draws(params)}.\n{STABILITY}")
    return axes


def _root_means(panel: Axes, fit: Fit, table: pd.DataFrame) -> None:
    colors = [fit.colors.get(name, INK) for name in table["fate"]]
    panel.hlines(table.index, table["ci_low"], table["ci_high"], colors, lw=1.5)
    panel.scatter(table["estimate"], table.index, 20, colors, zorder=3)
    reach = "Any fate (DFR)" if table["ci_low"].notna().iloc[-1] else "Any fate (DFR),\nno interval"
    panel.set_yticks(table.index, [*fit.fates, reach])
    panel.set(xlim=(-0.03, 1.03), ylim=(len(table) - 0.5, -0.5), xlabel=ROOT_SHARE)


def _root_cells(panel: Axes, fit: Fit, fate: str) -> None:
    cfa = fit.values(f"cfa_{fate}")
    shown = sample((fit.segment == 0) & ~np.isnan(cfa), _INTERVAL_CELLS)
    shown = shown[np.argsort(cfa[shown])]
    low, high = (fit.result_values(_DRAWS, f"cfa_{end}_{fate}")[shown] for end in ("low", "high"))
    panel.vlines(range(len(shown)), low, high, fit.colors[fate], lw=0.8, alpha=0.6)
    panel.plot(cfa[shown], color=INK, lw=1)
    panel.set(xticks=[], ylim=(-0.03, 1.03))
    panel.set(xlabel=f"{len(shown)} root cells, sorted", ylabel=METRICS["cfa"].label(fate))


def _entropy_parts(panel: Axes, fit: Fit) -> None:
    colors = {"open outcome": "#b8c2cc", "draws disagree": "#d55e00"}
    entropy = pd.DataFrame(
        {
            "open outcome": fit.result_values(_DRAWS, "outcome_entropy"),
            "draws disagree": fit.result_values(_DRAWS, "model_entropy"),
        }
    )
    stacked_bars(panel, entropy.groupby(fit.segment_labels, observed=True).mean(), colors)
    panel.set(xlabel="Mean fate entropy", title="Why it is open")
    legend(panel, colors, **BELOW | {"ncols": 1})
