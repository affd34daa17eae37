"""Genes and gene sets."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from sccs_ext._analysis.genes.targets import shows_no_skill
from sccs_ext._inputs.columns import as_list
from sccs_ext._store.fit import Fit


def genes(
    adata: AnnData,
    fate: str | Sequence[str] | None = None,
    *,
    n: int | None = None,
    key: str = "sccs",
    result: str | None = None,
) -> pd.DataFrame:
    """Get the associations of :func:`~sccs_ext.tl.fate_genes`, the most positive first.

    Returns
    -------
    pandas.DataFrame
        With ``fate``, ``gene``, the partial correlation ``effect``, ``ci_low``, ``ci_high``, ``pvalue``, ``padj``, the
        share of cells in which it is ``detected``, its ``rank``, the number ``n`` of cells, replicates or clones,
        and the kind of ``inference``. That ends in "describes only the model" if held-out clones showed no skill. After
        a `contrast`, ``versus`` names the other fate. After a `split`, ``fate`` and ``versus`` name branches.
    """
    fit = Fit(adata, key, result=result)
    table = top_rows(fit, fit.table("fate_genes"), fate, n)
    if shows_no_skill(fit) and "clones" not in set(table["inference"]):
        table["inference"] += "; no skill on clones, so this describes only the model"
    return table


def markers(
    adata: AnnData,
    fate: str | Sequence[str] | None = None,
    *,
    n: int | None = None,
    key: str = "sccs",
    result: str | None = None,
) -> pd.DataFrame:
    """Get the markers of :func:`~sccs_ext.tl.fate_markers`, the strongest first.

    Returns
    -------
    pandas.DataFrame
        With ``fate``, ``gene``, Wilcoxon's ``score``, ``log2fc``, ``pvalue``, ``padj``, the shares ``detected`` in the
        fate and ``detected_root``, ``rank`` and ``inference``.
    """
    fit = Fit(adata, key, result=result)
    return top_rows(fit, fit.table("fate_markers"), fate, n)


def enrichment(
    adata: AnnData,
    fate: str | Sequence[str] | None = None,
    *,
    n: int | None = None,
    key: str = "sccs",
    result: str | None = None,
) -> pd.DataFrame:
    """Get the gene sets of :func:`~sccs_ext.tl.enrichment`, the most significant first.

    Returns
    -------
    pandas.DataFrame
        With ``fate``, ``term``, ``fold_enrichment``, ``pvalue``, ``padj``, the counts behind the test (``overlap``,
        ``set_size``, ``n_genes``, ``n_background``), and the overlapping ``genes``. The test on the whole ranking
        gives ``auc``, the chance that a member outranks another gene, and the set's leading ``genes``.
    """
    fit = Fit(adata, key, result=result)
    return top_rows(fit, fit.table("enrichment"), fate, n)


def top_rows(fit: Fit, table: pd.DataFrame, fate: str | Sequence[str] | None, n: int | None) -> pd.DataFrame:
    """The first `n` rows of each of these fates."""
    if fate is not None:
        # The genes of a split are listed by branch, which may be several fates.
        known = set(table["fate"])
        names = [name if name in known else fit.pick_fates([name])[0] for name in as_list(fate)]
        table = table[table["fate"].isin(names)]
    return (table if n is None else table.groupby("fate", dropna=False).head(n)).reset_index(drop=True)
