"""Smooth trends: their summaries, their curves, and where they differ."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._display.curves import curve_table, parting_table
from sccs_ext._exceptions import Missing, Refusal
from sccs_ext._store.fit import Fit
from sccs_ext._utils.findings import listed

from ._genes import top_rows


def gene_trends(
    adata: AnnData,
    fate: str | Sequence[str] | None = None,
    *,
    n: int | None = None,
    key: str = "sccs",
    result: str | None = None,
) -> pd.DataFrame:
    """Get a summary of each curve of :func:`~sccs_ext.tl.gene_trends`, the clearest trend first.

    Returns
    -------
    pandas.DataFrame
        With ``fate``, ``gene``, the position of its ``peak``, the curve's ``amplitude`` and its ``change`` from start
        to end, the share of variance ``explained``, ``pvalue`` and ``padj`` against a flat curve, the ``cluster`` (0
        for a gene that does not change), and the share of cells in which it is ``detected``.
    """
    fit = Fit(adata, key, result=result)
    table = fit.table("gene_trends")
    order = np.lexsort([-table["explained"], pd.factorize(table["fate"])[0]])
    return top_rows(fit, table.iloc[order], fate, n)


def trend_differences(
    adata: AnnData,
    fate: str | Sequence[str] | None = None,
    *,
    n: int | None = None,
    key: str = "sccs",
    result: str | None = None,
) -> pd.DataFrame:
    """Get the tests of which genes' trends differ between conditions, the most significant first.

    Parameters
    ----------
    adata
        Data after :func:`~sccs_ext.tl.gene_trends` with a `condition` and a `replicate`.

    Returns
    -------
    pandas.DataFrame
        With ``fate``, ``gene``, and ``pvalue`` and ``padj`` for any difference. ``effect`` is the difference in the
        ``log1p`` of mean expression where it is clearest: in one ``stretch`` of the path (its ``early``, ``middle`` or
        ``late`` third, or the ``whole``), between the two conditions in ``contrast``. ``log2fc_whole``,
        ``pvalue_whole`` and ``padj_whole`` are of the whole path alone, the stronger test of a change that lasts.
    """
    fit = Fit(adata, key, result=result)
    if "differences" not in fit.result("gene_trends"):
        raise Missing(
            "fit_missing", "No conditions were compared. Give `sccs.tl.gene_trends` `condition`, `replicate`."
        )
    return top_rows(fit, fit.table("gene_trends", "differences"), fate, n)


def trend_partings(
    adata: AnnData, fates: Sequence[str] | None = None, *, key: str = "sccs", result: str | None = None
) -> pd.DataFrame:
    """Get the point at which each gene's curves towards two fates part, the earliest first.

    They part where their difference last lay within its 95% band, before it is at its clearest. Genes whose curves
    never differ beyond chance are left out. Where one path is shorter, it is taken to stay at its last value.

    Parameters
    ----------
    fates
        Two or more fates, of which every pair is compared. By default all.

    Returns
    -------
    pandas.DataFrame
        With ``fate``, ``versus``, ``gene``, the position of the ``parting``, and the ``difference`` where it is
        clearest, which is positive if the gene is higher towards ``fate``.
    """
    fit = Fit(adata, key, result=result)
    fitted = set(fit.result("gene_trends")["points"]["fate"])
    names = [fate for fate in dict.fromkeys(fit.pick_fates(fates)) if fate in fitted]
    if len(names) < 2:
        raise Refusal("argument_invalid", f"`fates` must hold two or more that have trends, not {listed(names)}.")
    return pd.concat([parting_table(fit, *pair) for pair in combinations(names, 2)], ignore_index=True)


def trend_curves(
    adata: AnnData,
    features: str | Sequence[str] | None = None,
    *,
    fate: str | Sequence[str] | None = None,
    groupby: str | None = None,
    x: Literal["rank", "ordering"] | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    key: str = "sccs",
    result: str | None = None,
) -> pd.DataFrame:
    """Get smooth curves of genes or metrics, from the root into each fate.

    Genes that :func:`~sccs_ext.tl.gene_trends` has fitted are read from its result. Anything else is fitted now, in the
    same way. For genes and `obs` columns, root cells are weighted by their CFA to the fate; for metrics, they all
    count the same.

    Parameters
    ----------
    groupby
        An `obs` column, such as the condition, for a curve in each of its groups.
    x
        The ordering's own values; or the rank in it, from -1 to 0 in the root and from 0 to 1 in each fate. By default
        as in :func:`~sccs_ext.tl.gene_trends` if that was run and genes are named, and else the rank.
    layer, use_raw
        Where to read genes, as in scanpy. By default where :func:`~sccs_ext.tl.gene_trends` did.

    Returns
    -------
    pandas.DataFrame
        With ``feature``, ``fate``, perhaps ``group``, the position (``ordering`` or ``rank``), the curve's ``mean``,
        and ``sem``: its standard error between cells, which is no test of groups.
    """
    fit = Fit(adata, key, result=result)
    return curve_table(fit, features, fate=fate, groupby=groupby, x=x, layer=layer, use_raw=use_raw)
