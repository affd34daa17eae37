"""Comparisons of conditions, and screens."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd
from anndata import AnnData

from sccs_ext._analysis.conditions.measures import LOG_RATIO, read_measures
from sccs_ext._exceptions import Missing
from sccs_ext._inputs.columns import as_list
from sccs_ext._store.fit import Fit
from sccs_ext._utils.arguments import check_choice
from sccs_ext._utils.findings import listed

_TOOL = "compare_conditions"


def comparison(
    adata: AnnData, metrics: str | Sequence[str] | None = None, *, key: str = "sccs", result: str | None = None
) -> pd.DataFrame:
    """Get the tests of :func:`~sccs_ext.tl.compare_conditions`.

    Returns
    -------
    pandas.DataFrame
        One row for each ``metric``, ``fate`` (missing if the metric has none) and ``contrast``: the ``effect``,
        ``ci_low``, ``ci_high``, ``pvalue`` and the corrected ``padj``; the effect ``standardized`` by the replicates'
        residual standard deviation; the ``method`` of the test, the ``min_pvalue`` that it allows, ``n_replicates``,
        ``n_permutations`` and whether those were ``exact``; the ``reference`` that the effect is measured from; the
        kind of ``test`` and its ``term``, and a pair's ``earlier`` and ``later`` condition. An omnibus test has no
        effect.
    """
    return _of_metrics(Fit(adata, key, result=result), "table", metrics)


def causes(adata: AnnData, *, key: str = "sccs", result: str | None = None) -> pd.DataFrame:
    """Get one sentence for each fate on why the conditions differ.

    Returns
    -------
    pandas.DataFrame
        One row for each ``contrast`` (with its ``reference``) and ``fate``. Each of ``lean``, ``steering``,
        ``abundance`` and ``maturity`` is ``"higher"`` or ``"lower"`` if it is significant once all are corrected as one
        family, and else ``"no clear change"`` or ``"unknown"``. ``share_change`` is the change in the fate's share of
        the fate cells. If the treatment pushes steadily, the lean allows a change from ``choice_low`` to
        ``choice_high`` in the share of cells that choose it. A contrast is ``depleted`` if one of its conditions has
        too few root cells left to compare. The ``sentence`` says in words what was shown.
    """
    fit = Fit(adata, key, result=result)
    if "causes" not in fit.result(_TOOL):
        raise Missing("feature_unknown", "This comparison has tested no cause. Compare again, without `metrics`.")
    return fit.table(_TOOL, "causes")


def replicates(
    adata: AnnData, metrics: str | Sequence[str] | None = None, *, key: str = "sccs", result: str | None = None
) -> pd.DataFrame:
    """Get the replicates' values from :func:`~sccs_ext.tl.compare_conditions`.

    Returns
    -------
    pandas.DataFrame
        One row for each ``condition``, ``replicate`` (with its ``block`` and ``n_cells``), ``metric`` and ``fate``:
        the ``value`` that was tested; the ``pooled`` mean of its cells' scores, before the samples were aligned; the
        ``n_undefined`` cells left out; for abundance, the fate's ``share`` of the fate cells; and the comparison's
        ``reference``.
    """
    fit = Fit(adata, key, result=result)
    return _of_metrics(fit, "replicates", metrics).assign(reference=fit.result(_TOOL)["params"]["reference"])


def condition_trends(
    adata: AnnData, metrics: str | Sequence[str] | None = None, *, key: str = "sccs", result: str | None = None
) -> pd.DataFrame:
    """Get each condition's values along the ordering, in up to six bins of the compared population.

    Parameters
    ----------
    metrics
        Only these metrics, by any of their names. Abundance and maturity have no curve.

    Returns
    -------
    pandas.DataFrame
        With ``metric``, ``fate``, ``condition``, the bin's mean ``ordering``; the ``mean``, ``sem`` and number
        (``n_replicates``) of the replicates' values; ``low`` and ``high``, two standard errors from the mean; and the
        comparison's ``reference``.
    """
    fit = Fit(adata, key, result=result)
    table = _of_metrics(fit, "trends", metrics)
    return table.assign(reference=fit.result(_TOOL)["params"]["reference"])


def divergence(
    adata: AnnData, metrics: str | Sequence[str] | None = None, *, key: str = "sccs", result: str | None = None
) -> pd.DataFrame:
    """Get where along the ordering the conditions part: each contrast, tested by replicate in each bin.

    Parameters
    ----------
    metrics
        Only these metrics, by any of their names. Abundance and maturity have no curve.

    Returns
    -------
    pandas.DataFrame
        One row for each ``metric``, ``fate``, ``contrast`` (with its ``reference``) and bin's mean ``ordering``: the
        ``effect``, the ``pvalue`` of a t test, and ``n_replicates``. ``padj``, ``ci_low`` and ``ci_high`` are corrected
        for all the bins of that curve. ``parts_at`` is the curve's first significant bin, or NaN.
    """
    fit = Fit(adata, key, result=result)
    record = fit.result(_TOOL)
    if "divergence" not in record:
        raise Missing(
            "fit_missing",
            "This comparison has no tests along the ordering. Run `sccs.tl.compare_conditions` again, on cells that "
            "have an ordering.",
        )
    table = _of_metrics(fit, "divergence", metrics)
    table["parts_at"] = table["ordering"].where(table["padj"] <= 1 - record["params"]["confidence"])
    curves = table.groupby(["metric", "fate", "contrast"], dropna=False, sort=False)
    table["parts_at"] = curves["parts_at"].transform("min")
    return table.iloc[curves.ngroup().argsort(kind="stable")].reset_index(drop=True)


def screen(
    adata: AnnData,
    *,
    by: Literal["perturbation", "guide"] = "perturbation",
    key: str = "sccs",
    result: str | None = None,
) -> pd.DataFrame:
    """Get the tests of :func:`~sccs_ext.tl.screen`.

    Parameters
    ----------
    by
        ``"guide"`` gives each ``guide`` on its own, without ``padj``. One that ``is_control`` is tested against the
        other controls, so about 5% of their p-values should be under 0.05.

    Returns
    -------
    pandas.DataFrame
        One row for each ``perturbation``, ``metric`` and ``fate`` (missing for ``arrived``), the smallest ``padj``
        first. The ``effect`` on a share is a change in log-odds; ``mean`` and ``control_mean`` are the shares, or the
        leans. ``padj`` holds the false discovery rate among the perturbations that have any hit. Of the ``n_guides``
        with any of the metric's ``n_cells``, ``n_agreeing`` show at least half of the difference. An untested row has
        NaN for its ``pvalue``.
    """
    check_choice("by", by, ("perturbation", "guide"))
    fit = Fit(adata, key, result=result)
    if by == "guide":
        return fit.table("screen", "guides")
    return fit.table("screen").sort_values(["padj", "pvalue"], kind="stable", ignore_index=True)


def _of_metrics(fit: Fit, name: str, metrics: str | Sequence[str] | None) -> pd.DataFrame:
    table = fit.table(_TOOL, name)
    if metrics is None:
        return table
    names = [name for name in as_list(metrics) if name != LOG_RATIO.key]
    ratios = len(names) < len(as_list(metrics))
    branches = list(fit.result(_TOOL)["params"].get("branches", fit.fates))
    measures = read_measures(fit, names, branches) if names or not ratios else []
    wanted = [(metric.key, fate or "") for metric, fate in measures]
    stored = pd.MultiIndex.from_arrays([table["metric"], table["fate"].fillna("")])
    table = table[stored.isin(wanted) | (ratios & (table["metric"] == LOG_RATIO.key))]
    if table.empty:
        raise Missing(
            "feature_unknown",
            f"This table has no values of {metrics!r}, only of {listed(stored.unique(0))}. Compare again with it, "
            "and see `sccs.get.findings` if it stays undefined.",
        )
    return table.reset_index(drop=True)
