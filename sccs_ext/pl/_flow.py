"""The flow between the days of a time course, as ribbons."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from sccs_ext import get
from sccs_ext._analysis.course.joined_days import NOT_SAMPLED
from sccs_ext._analysis.lineage.traces import Trace
from sccs_ext._inputs.columns import categories
from sccs_ext._store.colors import GREY, label_colors
from sccs_ext._store.fit import Fit
from sccs_ext._store.ledger import plain

from ._figure import MUTED, Where, caption, label_ticks, legend, panels, plot, stacked_bars
from ._trust import doubt_key, marked

_BAR_WIDTH = 0.14
_THINNEST = 1e-3  # of a day's cells
_MAX_NAMED = 28
_NARROWEST_WITH_TEXT = 0.1
_UNSAMPLED_STYLE: dict[str, Any] = {"facecolor": "white", "edgecolor": MUTED, "hatch": "////", "lw": 0.5}
_ALONG = np.linspace(0, 1, 25)


@plot
def flow(
    adata: AnnData,
    trace: str | None = None,
    *,
    key: str = "sccs",
    ax: Where = None,
) -> list[Axes]:
    """Show where each label's cells go between days, and where they came from.

    Each day is a bar of its labels' shares. A ribbon has the colour of the label that it leads to. Its left end is the
    part of a label that goes there, and its right end the part that came that way. A hatched part stands for cells that
    must have been there on a day, but were not sampled. The numbers are in :func:`~sccs_ext.get.flow`.

    Parameters
    ----------
    adata
        Data with a fit by :func:`~sccs_ext.tl.future_fate` that had a `time`, or with a trace.
    trace
        The name of a result of :func:`~sccs_ext.tl.trace`. Each day is then a bar of the labels that hold it.

    Examples
    --------
    >>> import scanpy as sc
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.time_course(900, days=(2, 3.5, 6), n_vars=100, n_paths=1)
    >>> sc.pp.normalize_total(adata)
    >>> sc.pp.log1p(adata)
    >>> sc.pp.pca(adata, 10)
    >>> sc.pp.neighbors(adata, transformer="sklearn")
    >>> sccs.tl.future_fate(adata, root="Root", fates=["A", "B", "C"], time="day")
    >>> sccs.pl.flow(adata)
    """
    table = get.flow(adata, trace, key=key)
    fit = Fit(adata, key)
    if traced := Trace.find(fit, trace):
        return _draw_trace(fit, table, traced.title, ax)
    days = fit.day_names
    shares = _label_shares(fit, days)
    table, shares = _with_unsampled(table, shares)
    colors = _colors(fit, list(shares.index))
    (panel,) = axes = panels(1, ax, (min(2.4 + 0.9 * len(days), 10), 3.2))
    tops = shares.cumsum() - shares
    for label, heights in shares.iterrows():
        style = _UNSAMPLED_STYLE if label == NOT_SAMPLED else {"color": colors[label], "lw": 0}
        shown = np.flatnonzero(heights)
        panel.bar(shown, heights.iloc[shown], _BAR_WIDTH, bottom=tops.loc[label].iloc[shown], zorder=2, **style)
    for place, (day, next_day) in enumerate(pairwise(days)):
        rows = table[table["day"] == day]
        left = _ends(rows.pivot(index="source", columns="target", values="forward"), shares[day])
        right = _ends(rows.pivot(index="target", columns="source", values="backward"), shares[next_day])
        _draw_ribbons(panel, place, left=left, right=right.swapaxes(0, 1), colors=list(colors.values()))
    label_ticks(panel, days)
    name = "Time" if fit.params.time == "an array" else fit.params.time
    panel.set(xlim=(-0.15, len(days) - 0.85), ylim=(shares.sum().max(), 0), xlabel=name, ylabel="Share of cells")
    panel.set_yticks([1, 0.5, 0], ["0", "0.5", "1"])
    largest = shares.max(axis=1).nlargest(_MAX_NAMED).index
    named = {marked(fit, label): color for label, color in colors.items() if label in largest and label != NOT_SAMPLED}
    unsampled = [Patch(label="not sampled", **_UNSAMPLED_STYLE)] * (NOT_SAMPLED in colors)
    legend(panel, named, [*unsampled, *doubt_key(fit)])
    caption(axes, ax, "Inferred by transport, not observed. A ribbon has the colour of the label that it leads to.")
    return axes


def _draw_trace(fit: Fit, table: pd.DataFrame, title: str, ax: Where) -> list[Axes]:
    if table.empty:
        raise ValueError(f"No cell of this AnnData can be among the {title}. Use the whole one.")
    colors = _colors(fit, list(table.sort_values("share", ascending=False)["label"].unique()))
    wide = table.pivot(index="day", columns="label").reindex(table["day"].unique())
    shares = wide["share"][list(colors)].fillna(0)
    (panel,) = axes = panels(1, ax, (6, 1.7 + 0.4 * len(shares)))
    stacked_bars(panel, shares, colors)
    middles = shares.cumsum(axis=1) - shares / 2
    for row, column in np.argwhere(shares.to_numpy() >= _NARROWEST_WITH_TEXT):
        text = f"{wide['enrichment'][shares.columns[column]].iloc[row]:.1f}x"
        panel.text(middles.iat[row, column], row, text, ha="center", va="center", size=7, backgroundcolor="#ffffffcc")
    panel.set(xlabel=f"Share of the {title}", ylabel="Time" * (fit.days is not None))
    legend(panel, {label: colors[label] for label in shares.columns[shares.max() >= _THINNEST][:_MAX_NAMED]})
    caption(axes, ax, "Inferred, not observed. Numbers: a label's share of the trace over its share of the cells.")
    return axes


def _label_shares(fit: Fit, days: list[str]) -> pd.DataFrame:
    """Labels by days: the root's first, then the fates', and then the others."""
    sizes = plain(fit.record["flow"]["sizes"])
    order = list(dict.fromkeys([*fit.labels["label"], *sizes["label"]]))
    counts = sizes.pivot(index="label", columns="day", values="n_cells").reindex(order)[days].fillna(0)
    return counts / counts.sum()


def _with_unsampled(table: pd.DataFrame, shares: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Add a part to each bar that is as tall as what flows into cells that were not sampled, or out of them."""
    of_its_day = shares.stack()
    left = table["forward"] * of_its_day.reindex(zip(table["source"], table["day"], strict=True)).to_numpy()
    right = table["backward"] * of_its_day.reindex(zip(table["target"], table["next_day"], strict=True)).to_numpy()
    sink = left[table["target"] == NOT_SAMPLED].groupby(table["next_day"]).sum()
    source = right[table["source"] == NOT_SAMPLED].groupby(table["day"]).sum()
    heights = pd.concat([sink, source], axis=1).max(axis=1).reindex(shares.columns).fillna(0)
    if not heights.any():
        return table, shares
    filled = {"forward": right / table["day"].map(heights), "backward": left / table["next_day"].map(heights)}
    return table.fillna(filled), pd.concat([shares, heights.to_frame(NOT_SAMPLED).T])


def _colors(fit: Fit, labels: list[str]) -> dict[str, str]:
    groupby = fit.params.groupby
    known = label_colors(fit.adata, groupby, categories(fit.adata.obs[groupby])) if groupby in fit.adata.obs else {}
    known |= {own[0]: fit.colors[name] for name, own in fit.members.items() if len(own) == 1}
    return {label: known.get(label, GREY) for label in labels}


def _ends(parts: pd.DataFrame, shares: pd.Series) -> np.ndarray:
    """Where the ribbons meet one day's bar: by its labels, the other day's labels, and the upper and lower edge."""
    heights = parts.reindex(index=shares.index, columns=shares.index).fillna(0).to_numpy() * shares.to_numpy()[:, None]
    lower = (shares.cumsum() - shares).to_numpy()[:, None] + heights.cumsum(axis=1)
    return np.stack([lower - heights, lower], axis=-1)


def _draw_ribbons(ax: Axes, place: int, *, left: np.ndarray, right: np.ndarray, colors: list[str]) -> None:
    """The ribbons from the day at `place` to the next. Both ends are by source, target and edge."""
    sources, targets = np.nonzero(np.maximum(np.ptp(left, axis=-1), np.ptp(right, axis=-1)) >= _THINNEST)
    x = place + _BAR_WIDTH / 2 + (1 - _BAR_WIDTH) * _ALONG
    eased = (3 * _ALONG**2 - 2 * _ALONG**3)[:, None]
    outlines = []
    for pair in zip(sources, targets, strict=True):
        upper, lower = ((1 - eased) * left[pair] + eased * right[pair]).T
        outlines.append(np.column_stack([np.r_[x, x[::-1]], np.r_[upper, lower[::-1]]]))
    ax.add_collection(PolyCollection(outlines, facecolors=[colors[target] for target in targets], alpha=0.45, lw=0))
