"""Genes and gene sets, one panel a fate."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from sccs_ext import get
from sccs_ext._core.statistics.multiple_testing import ALPHA
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import METRICS
from sccs_ext._utils.findings import mid_sentence

from ._figure import INK, MUTED, Where, caption, panels, plot


@plot
def genes(
    adata: AnnData,
    fate: str | Sequence[str] | None = None,
    *,
    n: int = 12,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Show each fate's most associated genes, with intervals. The numbers are in :func:`~sccs_ext.get.genes`.

    Examples
    --------
    {example_genes}
    >>> sccs.tl.fate_genes(adata)
    >>> sccs.pl.genes(adata, n=5)
    """
    fit = Fit(adata, key, result=result)
    table = get.genes(adata, fate, n=n, key=key, result=result)
    axes = []
    params = fit.result("fate_genes")["params"]
    for panel, rows, color in _ranked_panels(fit, table, "gene", ax):
        panel.hlines(rows.index, rows["ci_low"], rows["ci_high"], color=color, lw=1.2)
        _dots(panel, rows["effect"], rows["padj"], color)
        panel.set_xlabel(f"Partial correlation with\n{_score(params, rows.iloc[0])}")
        if "versus" in rows:
            panel.set_title(f"{rows['fate'][0]} vs {rows['versus'][0]}")
        axes.append(panel)
    note = f"Filled: adjusted p < {ALPHA}. Lines: {params['confidence']:.0%} intervals."
    if table["pvalue"].isna().all():
        note = "Effects only."
    caption(axes, ax, f"{note} Cells: {params['population']}. Inference: {table['inference'].iloc[0]}.")
    return axes


def _score(params: Mapping[str, Any], row: pd.Series) -> str:
    """Name what the genes of one panel were correlated with."""
    if "score" in params:
        return params["score"]
    label = METRICS[params["metric"]].label(row["fate"] if pd.notna(row["fate"]) else None)
    return mid_sentence(label) + (f"\nagainst {row['versus']}" if "versus" in row else "")


@plot
def markers(
    adata: AnnData,
    fate: str | Sequence[str] | None = None,
    *,
    n: int = 12,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Show each fate's strongest markers against the root. The numbers are in :func:`~sccs_ext.get.markers`.

    Examples
    --------
    {example_genes}
    >>> sccs.tl.fate_markers(adata)
    >>> sccs.pl.markers(adata, n=5)
    """
    table = get.markers(adata, fate, n=n, key=key, result=result)
    axes = []
    column, label = ("log2fc", "log2 fold change") if table["log2fc"].notna().any() else ("score", "Wilcoxon score")
    for panel, rows, color in _ranked_panels(Fit(adata, key, result=result), table, "gene", ax):
        panel.hlines(rows.index, 0, rows[column], color=color, lw=0.6)
        _dots(panel, rows[column], rows["padj"], color, 6 + 50 * rows["detected"].fillna(0.3))
        panel.set_xlabel(f"{label} vs root")
        axes.append(panel)
    caption(
        axes, ax, f"Area: share of the fate's cells with the gene. Filled: adjusted p < {ALPHA}, exploratory (cells)."
    )
    return axes


@plot
def enrichment(
    adata: AnnData,
    fate: str | Sequence[str] | None = None,
    *,
    n: int = 6,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Show each fate's most enriched gene sets. The numbers are in :func:`~sccs_ext.get.enrichment`.

    Examples
    --------
    {example_genes}
    >>> sccs.tl.fate_markers(adata)
    >>> sccs.tl.enrichment(adata, {"first": adata.var_names[:8], "last": adata.var_names[8:]})
    >>> sccs.pl.enrichment(adata)
    """
    table = get.enrichment(adata, fate, n=n, key=key, result=result)
    axes = []
    names = [term if len(term) <= 45 else f"{term[:42]}..." for term in table["term"]]
    by_overlap = "overlap" in table
    counts = [f"{row.overlap}/{row.set_size}" if by_overlap else row.set_size for row in table.itertuples()]
    table["label"] = [f"{name} ({count})" for name, count in zip(names, counts, strict=True)]
    effect, effect_label = ("fold_enrichment", "Fold enrichment") if by_overlap else ("auc", "AUC")
    tested = table["pvalue"].notna().any()
    for panel, rows, color in _ranked_panels(Fit(adata, key, result=result), table, "label", ax, ncols=2):
        evidence = -np.log10(rows["pvalue"].clip(lower=1e-300)) if tested else rows[effect]
        panel.hlines(rows.index, 0, evidence, color=color, lw=0.6)
        _dots(panel, evidence, rows["padj"], color)
        panel.set_xlabel("-log10 p" if tested else effect_label)
        axes.append(panel)
    brackets = "top genes in the set, of its tested genes" if by_overlap else "the set's tested genes"
    caption(axes, ax, f"Filled: adjusted p < {ALPHA}. In brackets: {brackets}.")
    return axes


def _ranked_panels(
    fit: Fit, table: pd.DataFrame, label: str, ax: Where, ncols: int = 4
) -> Iterator[tuple[Axes, pd.DataFrame, str]]:
    if table.empty:
        raise ValueError("Nothing was tested for this fate; `sccs.get.findings` says why. Choose another fate.")
    parts = list(table.groupby(table["fate"].fillna(""), sort=False))
    longest = max(len(rows) for _, rows in parts)
    size = (2.0 + 0.065 * table[label].str.len().max(), 1.35 + 0.17 * longest)
    for panel, (fate, rows) in zip(panels(len(parts), ax, size, ncols, sharex=True), parts, strict=True):
        panel.set_yticks(range(len(rows)), rows[label])
        panel.set(ylim=(longest - 0.4, -0.6), title=fate)
        panel.axvline(0, color=MUTED, lw=0.6)
        panel.tick_params(labelbottom=True)
        yield panel, rows.reset_index(drop=True), fit.colors.get(fate, INK)


def _dots(ax: Axes, values: pd.Series, padj: pd.Series, color: str, size: float | pd.Series = 22) -> None:
    ax.scatter(values, values.index, size, np.where(padj < ALPHA, color, "#ffffff"), edgecolors=color, zorder=3)
