"""Comparisons of conditions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from sccs_ext._data.findings import listed
from sccs_ext._data.results.fit import Fit
from sccs_ext._exceptions import Missing

if TYPE_CHECKING:
    from anndata import AnnData


def comparison(
    adata: AnnData, metrics: str | Sequence[str] | None = None, *, key: str = "sccs", result: str | None = None
) -> pd.DataFrame:
    """Get the tests of :func:`~sccs_ext.tl.compare_conditions`.

    Parameters
    ----------
    adata
        Data after that tool.
    metrics
        Only these metrics, by any of their names.
    key
        The fit's ``key_added``.
    result
        The ``key_added`` of the tool's result, if it was given one.

    Returns
    -------
    pandas.DataFrame
        One row for each ``metric``, ``fate`` (missing if the metric has none) and ``contrast``: the ``effect``,
        ``ci_low``, ``ci_high``, ``pvalue`` and Holm's ``padj``; the effect ``standardized`` by the replicates' residual
        standard deviation; the ``min_pvalue`` that the design allows; ``n_replicates``, ``n_permutations`` and whether
        those were ``exact``; the kind of ``test``, and a pair's ``earlier`` and ``later`` condition. The omnibus test
        has no effect.
    """
    return _of_metrics(Fit(adata, key, result=result), "table", metrics)


def replicates(
    adata: AnnData, metrics: str | Sequence[str] | None = None, *, key: str = "sccs", result: str | None = None
) -> pd.DataFrame:
    """Get the replicates' values from :func:`~sccs_ext.tl.compare_conditions`.

    Parameters
    ----------
    adata
        Data after that tool.
    metrics
        Only these metrics, by any of their names.
    key
        The fit's ``key_added``.
    result
        The ``key_added`` of the tool's result, if it was given one.

    Returns
    -------
    pandas.DataFrame
        One row for each ``condition``, ``replicate`` (with its ``block`` and ``n_cells``), ``metric`` and ``fate``:
        the ``value`` behind the effect and its interval, the label-blind value that was ``tested``, the ``pooled`` mean
        of the fit's scores, and the ``n_undefined`` cells left out.
    """
    return _of_metrics(Fit(adata, key, result=result), "replicates", metrics)


def condition_trends(
    adata: AnnData, metrics: str | Sequence[str] | None = None, *, key: str = "sccs", result: str | None = None
) -> pd.DataFrame:
    """Get each condition's values along the ordering, in up to six bins of the compared population.

    Parameters
    ----------
    adata
        Data after :func:`~sccs_ext.tl.compare_conditions`.
    metrics
        Only these metrics, by any of their names.
    key
        The fit's ``key_added``.
    result
        The ``key_added`` of the tool's result, if it was given one.

    Returns
    -------
    pandas.DataFrame
        With ``metric``, ``fate``, ``condition``, the bin's mean ``ordering``, and the ``mean``, ``sem`` and number
        (``n_replicates``) of the replicates' values.
    """
    table = _of_metrics(Fit(adata, key, result=result), "trends", metrics)
    bins = table.groupby(["metric", "fate", "condition", "ordering"], dropna=False, sort=False)["value"]
    return bins.agg(mean="mean", sem="sem", n_replicates="count").reset_index()


def _of_metrics(fit: Fit, name: str, metrics: str | Sequence[str] | None) -> pd.DataFrame:
    table = fit.table("compare_conditions", name)
    if metrics is None:
        return table
    stored = pd.MultiIndex.from_arrays([table["metric"], table["fate"].fillna("")])
    table = table[stored.isin([(metric.key, fate or "") for metric, fate in fit.measures(metrics)])]
    if table.empty:
        raise Missing(
            "metric_unknown", f"{metrics!r} was not compared, only {listed(stored.unique(0))}. Compare again with it."
        )
    return table.reset_index(drop=True)
