"""Smooth trends: a few as curves, many as a heatmap, and their clusters."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from sccs_ext import get
from sccs_ext._analysis.genes import paths
from sccs_ext._core.genes.shapes import unit_range
from sccs_ext._exceptions import Missing, Refusal
from sccs_ext._inputs.columns import as_list, groups
from sccs_ext._store.colors import label_colors
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import METRICS
from sccs_ext._utils.arguments import check_count
from sccs_ext._utils.findings import listed

from ._figure import INK, MUTED, Where, band, caption, legend, panels, plot

_MAX_LABELS = 80
_MAX_LINES = 150


@plot
def trends(
    adata: AnnData,
    features: str | Sequence[str] | None = None,
    *,
    fate: str | Sequence[str] | None = None,
    groupby: str | None = None,
    x: Literal["rank", "ordering"] | None = None,
    n_bins: int | None = None,
    ncols: int = 3,
    layer: str | None = None,
    use_raw: bool | None = None,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Follow genes or metrics from the root into each fate, as smooth curves with bands.

    One panel for each feature; with `groupby`, for each feature and fate. The numbers, and how they are weighted, are
    in :func:`~sccs_ext.get.trend_curves`.

    Parameters
    ----------
    features, fate, groupby, x, layer, use_raw
        As in :func:`~sccs_ext.get.trend_curves`.
    n_bins
        Also show the means of :func:`~sccs_ext.get.trends` in so many bins, as dots.

    Examples
    --------
    {example_genes}
    >>> sccs.pl.trends(adata, ["marker_A", "cfa"])
    """
    fit = Fit(adata, key, result=result)
    if n_bins is not None and groupby is not None:
        raise Refusal("argument_invalid", "The bins take all cells together. Leave out `n_bins` or `groupby`.")
    table = get.trend_curves(
        adata, features, fate=fate, groupby=groupby, x=x, layer=layer, use_raw=use_raw, key=key, result=result
    )
    if table.empty:
        raise Refusal("too_few", "Too few cells have a value for a curve. Choose other features or groups.")
    axis = "rank" if "rank" in table else "ordering"
    colors = fit.colors if groupby is None else label_colors(adata, groupby, groups(adata, groupby, "groupby"))
    line_by = "fate" if groupby is None else "group"
    parts = list(table.groupby(["feature"] if groupby is None else ["feature", "fate"], sort=False))
    axes = panels(len(parts), ax, (2.6 + 1.0 / min(len(parts), ncols), 2.5), ncols)
    for panel, ((name, *towards), rows) in zip(axes, parts, strict=True):
        for label, curve in rows.groupby(line_by, sort=False):
            band(panel, curve[axis], curve, colors[label], marker="", lw=1.6)
        _label_position(panel, fit, axis)
        _label_feature(panel, fit, name, towards)
    if n_bins is not None:
        means = get.trends(adata, features, n_bins=n_bins, layer=layer, use_raw=use_raw, key=key)
        for panel, ((name,), rows) in zip(axes, parts, strict=True):
            own = means[(means["feature"] == name) & (means["fate"].isin(rows["fate"]) | means["fate"].isna())]
            dot_colors = own["fate"].fillna(fit.segments[0]).map(fit.colors)
            panel.scatter(own[axis], own["mean"], 7, list(dot_colors), lw=0)
    lines = [Line2D([], [], color=colors[label], label=label) for label in table[line_by].unique()]
    legend(axes[min(len(axes), ncols) - 1], {}, lines, title=groupby)
    caption(axes, ax, "Bands: two standard errors between cells" + ("." if groupby is None else ", not replicates."))
    return axes


@plot
def cascade(
    adata: AnnData,
    fate: str | Sequence[str] | None = None,
    genes: str | Sequence[str] | None = None,
    *,
    n: int = 40,
    cmap: str = "viridis",
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Show the order in which genes peak on the way to a fate: a heatmap of their curves, each scaled from 0 to 1.

    Parameters
    ----------
    genes
        The genes to show, such as the top of :func:`~sccs_ext.get.genes`.
    n
        Without `genes`, show so many of those that change most clearly. Beyond 80, only some are named.
    cmap
        The colour map.

    Examples
    --------
    {example_genes}
    >>> sccs.tl.gene_trends(adata)
    >>> sccs.pl.cascade(adata, "A")
    """
    fit = Fit(adata, key, result=result)
    n = check_count("n", n)
    table = get.gene_trends(adata, fate, key=key, result=result)
    if genes is None:
        table = table[table["cluster"] > 0].groupby("fate", sort=False).head(n)
    elif absent := pd.Index(as_list(genes)).difference(table["gene"]).tolist():
        raise Missing(
            "feature_unknown", f"{listed(absent)} has no trend here. See `sccs.get.gene_trends` for those that do."
        )
    else:
        table = table[table["gene"].isin(as_list(genes))]
    parts = list(_changing(table).groupby("fate", sort=False))
    height = 1.1 + 0.115 * min(max(len(rows) for _, rows in parts), _MAX_LABELS)
    axes = panels(len(parts), ax, (2.7 + 0.7 / len(parts), max(height, 2.0)))
    for panel, (name, rows) in zip(axes, parts, strict=True):
        curves = paths.stored_curves(fit, name)
        names = rows["gene"].unique()
        shapes = unit_range(curves.mean[curves.rows(names)])
        order = np.lexsort([shapes @ curves.points / shapes.sum(axis=1), shapes.argmax(axis=1)])
        edges = np.concatenate([curves.points[:1], (curves.points[1:] + curves.points[:-1]) / 2, curves.points[-1:]])
        places = np.arange(len(order) + 1) - 0.5
        mesh = panel.pcolormesh(edges, places, shapes[order], cmap=cmap, vmin=0, vmax=1, rasterized=True)
        step = (len(order) - 1) // _MAX_LABELS + 1
        panel.set_yticks(range(0, len(order), step), names[order][::step], fontsize=7)
        panel.tick_params(axis="y", length=0)
        _label_position(panel, fit, paths.stored_params(fit).x)
        panel.set(xlim=edges[[0, -1]], ylim=places[[-1, 0]], title=f"Towards {name}")
    bar = axes[-1].figure.colorbar(mesh, cax=axes[-1].inset_axes((1.04, 0.3, 0.05, 0.4)), ticks=[0, 1])
    bar.set_label("Expression, scaled")
    return axes


@plot
def trend_clusters(
    adata: AnnData,
    fate: str,
    *,
    ncols: int = 3,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Show the clusters of similar trends towards one fate. Their genes are in :func:`~sccs_ext.get.gene_trends`.

    Parameters
    ----------
    fate
        The fate.

    Examples
    --------
    {example_genes}
    >>> sccs.tl.gene_trends(adata, n_clusters=2)
    >>> sccs.pl.trend_clusters(adata, "A")
    """
    fit = Fit(adata, key, result=result)
    (name,) = fit.pick_fates([fate])
    table = get.gene_trends(adata, name, key=key, result=result)
    parts = list(_changing(table[table["cluster"] > 0]).groupby("cluster"))
    curves = paths.stored_curves(fit, name)
    axes = panels(len(parts), ax, (2.4, 2.2), ncols)
    for panel, (cluster, rows) in zip(axes, parts, strict=True):
        shapes = unit_range(curves.mean[curves.rows(rows["gene"])])
        lines = [np.column_stack([curves.points, shape]) for shape in shapes[:_MAX_LINES]]
        panel.add_collection(LineCollection(lines, colors=fit.colors[name], linewidths=0.5, alpha=0.3))
        panel.plot(curves.points, shapes.mean(axis=0), color=INK, lw=1.6)
        panel.set_title(f"Cluster {cluster}, n = {len(rows):,}\n{', '.join(rows['gene'][:3])}", fontsize=8)
        panel.set(ylim=(-0.03, 1.03), yticks=[0, 1], ylabel="Expression, scaled")
        _label_position(panel, fit, paths.stored_params(fit).x)
    caption(axes, ax, f"Towards {name}. Black: the cluster's mean. Named: its clearest genes.")
    return axes


def _changing(table: pd.DataFrame) -> pd.DataFrame:
    if table.empty:
        raise Refusal("genes_untested", "No gene changes on the way to this fate. Choose another, or name `genes`.")
    return table


def _label_position(panel: Axes, fit: Fit, axis: str) -> None:
    panel.set_xlabel(f"Ordering ({fit.params.ordering})")
    if axis == "rank":
        panel.set_xticks([-0.5, 0, 0.5], ["root", "fork", "fate"])
        panel.set(xlim=(-1.05, 1.05), xlabel=f"Rank in {fit.params.ordering}")


def _label_feature(panel: Axes, fit: Fit, name: str, towards: list[str]) -> None:
    metric = METRICS.get(name) if fit.find_metric(name) else None
    is_column = name in fit.names or name in fit.adata.obs
    panel.set_title(", towards ".join([metric.title if metric else name, *towards]), fontsize=9)
    panel.set_ylabel(metric.label(*towards) if metric else name if is_column else "Expression")
    if metric and metric.limits:
        panel.set_ylim(-0.03, 1.03)
    elif metric:
        panel.axhline(0, color=MUTED, lw=0.6, zorder=0)
