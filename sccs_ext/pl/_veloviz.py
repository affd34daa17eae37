"""VeloViz layouts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from sccs_ext import get
from sccs_ext._core.markov.sparse_rows import square_rows
from sccs_ext._display.features import Feature, only_feature, read_features
from sccs_ext._store.fit import Fit

from ._figure import MUTED, Where, legend, panels, plot
from ._points import cell_scatter, paint, sample, scatter

_MAX_EDGES = 20_000


@plot
def veloviz(
    adata: AnnData,
    color: str | Sequence[str] | None = None,
    *,
    edges: bool = False,
    fit_key: str = "sccs",
    key: str = "veloviz",
    ax: Where = None,
) -> list[Axes]:
    """Draw the VeloViz layout. The numbers are in :func:`~sccs_ext.get.veloviz`.

    Parameters
    ----------
    color
        A metric, `obs` column or gene, or a list for one panel each. By default the fit's labels, if there is a fit.
    edges
        Draw the graph's edges under the cells; of more than 20,000, a sample.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.cycle(200, gap=0.2)
    >>> sccs.tl.veloviz(adata)
    >>> sccs.pl.veloviz(adata, "angle", edges=True)
    """
    xy = get.veloviz(adata, key=key)[["x", "y"]].to_numpy()
    features = _features(adata, color, fit_key)
    axes = panels(len(features), ax, (4.6, 3.6), 3)
    if edges:
        graph = square_rows(adata.obsp[key], f"obsp[{key!r}]").tocoo()
        drawn = sample(np.ones(graph.nnz, bool), _MAX_EDGES)
        lines: Any = np.stack([xy[graph.row[drawn]], xy[graph.col[drawn]]], axis=1)
        alpha = float(np.clip(600 / max(len(drawn), 1), 0.04, 0.6))
        for panel in axes:
            panel.add_collection(LineCollection(lines, colors=MUTED, lw=0.3, alpha=alpha, rasterized=True, zorder=1))
    for panel, feature in zip(axes, features, strict=True):
        cell_scatter([panel], ax, xy, np.ones(adata.n_obs, bool), feature)
        _bare(panel, feature.title or "VeloViz")
        if key_box := panel.get_legend():
            key_box.set_title("")  # the panel has that title
    return axes


@plot
def veloviz_sweep(
    adata: AnnData,
    color: str | None = None,
    *,
    fit_key: str = "sccs",
    key: str = "veloviz",
    ax: Where = None,
) -> list[Axes]:
    """Draw one layout for each value of the swept parameter. The numbers are in :func:`~sccs_ext.get.veloviz_sweep`.

    Parameters
    ----------
    color
        A metric, `obs` column or gene. By default the fit's labels, if there is a fit.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.cycle(200, gap=0.2)
    >>> sccs.tl.veloviz(adata)
    >>> sccs.tl.veloviz_sweep(adata, "n_neighbors", [5, 30])
    >>> sccs.pl.veloviz_sweep(adata, "angle")
    """
    table = get.veloviz_sweep(adata, key=key)
    everyone = np.ones(adata.n_obs, bool)
    feature = only_feature(_features(adata, color, fit_key), color)
    colors = paint(feature, everyone)
    axes = panels(len(table) // adata.n_obs, ax, (2.7, 2.8))
    for place, panel in enumerate(axes):
        rows = table.iloc[place * adata.n_obs : (place + 1) * adata.n_obs]
        xy = rows[["x", "y"]].to_numpy()
        first = rows.iloc[0]
        scatter(panel, xy, sample(~np.isnan(xy[:, 0])), colors)
        value = first["value"] if isinstance(first["value"], str) else f"{first['value']:g}"
        _bare(panel, f"{first['parameter']} = {value}\n{first['n_edges']:,} edges, {rows['x'].count():,} cells")
        panel.title.set_fontsize(9)
    colors.colorbar(axes[min(len(axes), 4) - 1], label=feature.title)
    legend(axes[min(len(axes), 4) - 1], colors.entries(sample(everyone)))
    return axes


def _features(adata: AnnData, color: str | Sequence[str] | None, fit_key: str) -> list[Feature]:
    fit = Fit.if_any(adata, fit_key)
    if color is None and fit is not None:
        color = fit.params.groupby if fit.params.groupby in adata.obs else "segment"
    if color is None:
        return [
            Feature(
                name="",
                title="",
                values=pd.Categorical.from_codes(np.zeros(adata.n_obs, int), ["cell"]),
                colors={"cell": MUTED},
            )
        ]
    return read_features(fit or adata, color)


def _bare(ax: Axes, title: str) -> None:
    ax.set_aspect("equal", adjustable="datalim")
    ax.set_title(title)
    ax.set_axis_off()
