"""Results from observed outcomes."""

from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sccs_ext import get
from sccs_ext._core.statistics.multiple_testing import ALPHA
from sccs_ext._store import quantities
from sccs_ext._store.colors import default_colors
from sccs_ext._store.fit import Fit
from sccs_ext._store.ledger import records
from sccs_ext._store.metrics import METRICS

from ._figure import BELOW, INK, MUTED, Where, band, caption, legend, panels, plot


@plot
def rates(adata: AnnData, *, key: str = "sccs_rates", ax: Where = None) -> list[Axes]:
    """Show each fate's rate and eventual probability, and the fitted incidence beside the observed.

    Three panels. The numbers are in :func:`~sccs_ext.get.rates` and :func:`~sccs_ext.get.incidence`.

    Examples
    --------
    {example_rates}
    >>> sccs.pl.rates(adata)
    """
    table = get.rates(adata, key=key)
    curves = get.incidence(adata, key=key)
    colors = _colors(adata, list(table["fate"]))
    params = adata.uns[key]["params"]
    axes = panels(3, ax, (2.4, max(3.0, 1.5 + 0.2 * len(table))))
    titles = {"rate": "Rate", "probability": "Eventual probability"}
    units = {"rate": f"Exits per unit of {params['duration']}", "probability": "Share of cells"}
    for panel, (name, title) in zip(axes, titles.items(), strict=False):
        panel.hlines(table.index, table[f"{name}_low"], table[f"{name}_high"], list(colors.values()), lw=1.5)
        panel.scatter(table[name], table.index, 20, list(colors.values()), zorder=3, clip_on=False)
        panel.set_yticks(table.index, table["fate"])
        panel.set(xlim=(0, 1 if name == "probability" else None), ylim=(len(table) - 0.5, -0.5), title=title)
        panel.set(xlabel=units[name], ylabel="Fate")
    for fate, rows in curves.groupby("fate", sort=False):
        axes[2].fill_between(rows["time"], rows["ci_low"], rows["ci_high"], color=colors[fate], alpha=0.2, lw=0)
        axes[2].plot(rows["time"], rows["incidence"], color=colors[fate], ls="--", lw=1)
        axes[2].plot(rows["time"], rows["observed"], color=colors[fate], drawstyle="steps-post", lw=1.3)
    styles = [
        Line2D([], [], color=INK, ls=ls, label=label) for ls, label in (("-", "observed"), ("--", "constant rates"))
    ]
    legend(axes[2], {}, styles, **BELOW)
    axes[2].set(xlabel=params["duration"], ylabel="Share of cells", ylim=(0, None), title="Cumulative incidence")
    check = table["constant_p_overall"][0]
    verdict = f"Constant rates {'fit' if check >= ALPHA else 'do not fit'} (posterior predictive p = {check:.2g})."
    caption(axes, ax, f"{params['confidence']:.0%} intervals. {verdict}\n{quantities.RATES}")
    return axes


@plot
def calibration(
    adata: AnnData,
    *,
    day: str | float | None = None,
    key: str = "sccs_calibration",
    ax: Where = None,
) -> list[Axes]:
    """Show the observed share against the predicted one. A calibrated prediction lies on the diagonal.

    One panel for each prediction and fate. The numbers are in :func:`~sccs_ext.get.reliability` and
    :func:`~sccs_ext.get.calibration`.

    Examples
    --------
    {example_calibration}
    >>> sccs.pl.calibration(adata)
    """
    table = get.calibration(adata, day=day, key=key).dropna(subset="fate")
    curves = get.reliability(adata, day=day, key=key)
    colors = _colors(adata, list(table["fate"].unique()))
    axes = panels(len(table), ax, (2.4 if len(table) > 1 else 3.3, 2.9))
    which = list(table.filter(["day", "prediction", "fate"]))
    for panel, row in zip(axes, table.itertuples(), strict=True):
        curve = curves[(curves[which] == table.loc[row.Index, which]).all(axis=1)]
        panel.plot([0, 1], [0, 1], color=MUTED, lw=0.7)
        panel.axhline(row.base_rate, color=MUTED, ls=":", lw=0.9)
        band(panel, curve["predicted"], curve.rename(columns={"observed": "mean"}), colors[row.fate], ms=4)
        scores = f"r {row.correlation:.2f}, Brier {row.brier:.3f} ({row.base_brier:.3f})"
        when = f", day {row.day}" if "day" in table else ""
        name = METRICS["cfa"].label(row.fate) if row.prediction == "CFA" else f"{row.prediction}: {row.fate}"
        panel.set_title(f"{name}{when}\n{scores}", fontsize=9)
        panel.set(xlim=(0, 1), ylim=(0, 1), xlabel="Predicted share", ylabel="Observed share")
    unit = "clones" if "n_clones" in table else "cells"
    note = f"Dotted: the base rate, whose Brier score is in brackets. Bands: two standard errors between {unit}."
    caption(axes, ax, f"{note}\n{quantities.OUTCOMES}")
    return axes


def _colors(adata: AnnData, names: list[str]) -> dict[str, str]:
    """Fates keep the colours that they have in a fit; other outcomes get ones that those leave free."""
    fits = [fit for key, _ in sorted(records(adata), reverse=True) if (fit := Fit.if_any(adata, key))]
    known = {name: color for fit in fits for name, color in fit.colors.items() if name in names}
    free = iter([color for color in default_colors(len(names) + len(known)) if color not in known.values()] * 2)
    return {name: known.get(name) or next(free) for name in names}
