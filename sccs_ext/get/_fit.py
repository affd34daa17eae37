"""The fit itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sccs_ext._data.inputs.columns import groups
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import FLUX, FUTURE, metrics_of
from sccs_ext._data.results.store import plain

if TYPE_CHECKING:
    from anndata import AnnData


def cells(adata: AnnData, metrics: str | Sequence[str] | None = None, *, key: str = "sccs") -> pd.DataFrame:
    """Get the per-cell results.

    Parameters
    ----------
    adata
        Data with a fit.
    metrics
        Only these metrics, by any of their names. By default, everything.
    key
        The fit's ``key_added``.

    Returns
    -------
    pandas.DataFrame
        One row for each cell. Columns have no prefix and keep fate names as typed: ``cfa_<fate>``,
        ``probability_<fate>``, ``dfr``, ``ffs``, ``rc``, ``ufp``, ``sof``, ``coverage``, ``ordering``, ``segment``,
        ``anchor``, ``status``, ``dominant_fate``, and those that later tools add.
    """
    fit = Fit(adata, key)
    names = [metric.column(fate) for metric, fate in fit.measures(metrics)]
    if metrics is None:
        names += [name for name in fit.names if name not in names]
    return pd.DataFrame({name: fit.column(name).array for name in names}, index=adata.obs_names.copy(), copy=True)


def summary(adata: AnnData, *, groupby: str | None = None, key: str = "sccs") -> pd.DataFrame:
    """Get the mean of every metric in the root, in each fate's own cells, and in the rest.

    Parameters
    ----------
    adata
        Data with a fit.
    groupby
        An `obs` column that splits each segment further. To test a difference between groups, use
        :func:`~sccs_ext.tl.compare_conditions`: these means share one graph, which dilutes it.
    key
        The fit's ``key_added``.

    Returns
    -------
    pandas.DataFrame
        One row for each ``segment`` (the root first), ``group`` if any, and ``fate``. Metrics that have no fate repeat
        across a segment's rows. Means leave out undefined cells: of ``n_cells``, ``n_undefined`` have no CFA (or
        affinity) and ``n_undefined_flux`` no SOF (or progression). ``dominant`` is the share committed to the fate.
    """
    fit = Fit(adata, key)
    by = [pd.Series(fit.segment_labels, name="segment")]
    if groupby is not None:
        by.append(pd.Series(groups(adata, groupby, "groupby"), name="group"))
    metrics = metrics_of(fit.mode)
    shared = pd.DataFrame({metric.key: fit.values(metric.key) for metric in metrics if not metric.per_fate})
    undefined = {
        "n_undefined": np.isnan(fit.values(f"{fit.share}_{fit.fates[0]}")),
        "n_undefined_flux": shared[FLUX[fit.mode]].isna(),
    }
    counts = pd.DataFrame({"n_cells": 1, **undefined}).groupby(by, observed=True).sum()
    common = shared.groupby(by, observed=True).mean().join(counts)
    dominant = fit.codes("dominant_fate", fit.fates)
    parts = {}
    for code, fate in enumerate(fit.fates):
        own = pd.DataFrame({metric.key: fit.measure(metric, fate) for metric in metrics if metric.per_fate})
        parts[fate] = own.assign(dominant=dominant == code).groupby(by, observed=True).mean().join(common)
    keys = [part.name for part in by]
    table = pd.concat(parts, names=["fate"]).reset_index().sort_values(keys, kind="stable", ignore_index=True)
    return table[[*keys, *table.columns.drop(keys)]].astype(dict.fromkeys(keys, str))


def anchors(adata: AnnData, *, key: str = "sccs") -> pd.DataFrame:
    """Get the size and quality of each outcome's anchors, as they were in the fit.

    Parameters
    ----------
    adata
        Data with a fit by :func:`~sccs_ext.tl.future_fate`.
    key
        The fit's ``key_added``.

    Returns
    -------
    pandas.DataFrame
        One row for each ``fate`` or competing outcome (``kind``): ``chosen_by``, ``n_cells``, ``n_anchors``, the
        earliest anchor's ``ordering_min``, the mean one-step mass ``to_own``, ``to_root``, ``to_other_fates`` and
        ``to_outside``, and the anchors' mean ``sof``. :func:`cells` marks the cells themselves.
    """
    return plain(Fit(adata, key, mode=FUTURE).record["anchors"])


def findings(adata: AnnData, *, key: str = "sccs") -> pd.DataFrame:
    """Get the findings of the fit and of the tools that built on it.

    Parameters
    ----------
    adata
        Data with a fit.
    key
        The fit's ``key_added``.

    Returns
    -------
    pandas.DataFrame
        With ``tool``, ``code``, ``level`` and ``message``.
    """
    fit = Fit(adata, key)
    records = {fit.mode: fit.record, **dict(sorted(fit.record.get("results", {}).items()))}
    rows = [
        (tool, *row)
        for tool, record in records.items()
        if "diagnostics" in record
        for row in record["diagnostics"].itertuples(index=False)
    ]
    return pd.DataFrame(rows, columns=["tool", "code", "level", "message"])


def provenance(adata: AnnData, *, key: str = "sccs") -> dict[str, Any]:
    """Get the record of how a fit was made.

    Parameters
    ----------
    adata
        Data with a fit.
    key
        The fit's ``key_added``.

    Returns
    -------
    dict
        ``format_version``, ``mode``, ``params`` as resolved, the ``labels`` of each segment, ``velocity_model``,
        ``graph`` with its fingerprint, ``solver`` with its ``error_bound``, ``meaning`` (what is random, and what it
        is conditioned on), ``diagnostics``, ``versions``, and under ``results`` the same for each later tool.
    """
    record = Fit(adata, key).record
    result = plain(
        {name: record[name] for name in sorted(record) if name not in ("ledger", "segments", "anchors", "results")}
    )
    result["labels"] = {name: list(labels) for name, labels in result["labels"].groupby("segment", sort=False)["label"]}
    result["diagnostics"] = result["diagnostics"].to_dict("records")
    result["results"] = {
        tool: plain({name: stored[name] for name in ("params", "meaning", "solver") if name in stored})
        for tool, stored in sorted(record.get("results", {}).items())
    }
    return result
