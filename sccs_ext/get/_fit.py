"""The fit itself."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import entr

from sccs_ext._analysis.course.observed import alike_on_all_days
from sccs_ext._exceptions import Missing
from sccs_ext._inputs.columns import groups
from sccs_ext._store.fit import Fit
from sccs_ext._store.ledger import plain, read_record, records
from sccs_ext._store.metrics import FLUX, FUTURE, REACH, metrics_of
from sccs_ext._utils.findings import listed, suggestion


def cells(adata: AnnData, metrics: str | Sequence[str] | None = None, *, key: str = "sccs") -> pd.DataFrame:
    """Get the per-cell results.

    Parameters
    ----------
    metrics
        Only these metrics, by any of their names. By default, everything.

    Returns
    -------
    pandas.DataFrame
        One row for each cell. Columns have no prefix and keep fate names as typed: ``segment``, ``status``,
        ``dominant_fate``, ``cfa_<fate>``, ``probability_<fate>``, ``dfr``, ``ffs``, ``rc``, ``ufp``, ``priming``,
        ``sof``, ``coverage``, ``ordering``, ``anchor``, and those that later tools add. To redraw the star
        elsewhere, ``star_x`` and ``star_y`` are its coordinates, and ``segment_color`` and ``dominant_fate_color`` its
        colours as hex codes, missing where the label is.
    """
    fit = Fit(adata, key)
    names = [metric.column(fate) for metric, fate in fit.measures(metrics)]
    if metrics is None:
        names = list(dict.fromkeys(["segment", "status", "dominant_fate", *names, *fit.names]))
    columns = {name: fit.column(name).array for name in names}
    if metrics is None:
        columns |= _drawing(fit)
    return pd.DataFrame(columns, index=adata.obs_names.copy(), copy=True)


def _drawing(fit: Fit) -> dict[str, Any]:
    """Each cell's place and colours on the star."""
    columns: dict[str, Any] = {"star_x": fit.star[:, 0], "star_y": fit.star[:, 1]}
    colors = pd.Categorical([fit.colors[name] for name in fit.segments])
    for name in ("segment", "dominant_fate"):
        columns[f"{name}_color"] = colors.take(fit.codes(name, fit.segments), allow_fill=True)
    return columns


def summary(adata: AnnData, *, groupby: str | None = None, full: bool = False, key: str = "sccs") -> pd.DataFrame:
    """Get how the root divides among the fates, with one row for each fate.

    Parameters
    ----------
    groupby
        An `obs` column, for those rows in each ``group``. To test a difference between groups, use
        :func:`~sccs_ext.tl.compare_conditions`: these means share one graph, which dilutes it. On a time course
        with clones, groups are scored without the cells' own sisters, which sharpen only some days.
    full
        Give the mean of every metric, and the rows of every ``segment``: the root, each fate's own cells and the rest.

    Returns
    -------
    pandas.DataFrame
        With the ``fate``, the root's mean ``cfa`` (or ``affinity``), and the share of its ``n_cells`` that is committed
        to the fate, ``dominant``. The mean leaves out ``n_undefined`` cells. For the whole root under the default
        model, ``cfa_from`` and ``cfa_to`` give the range over the credible models and the two extremes below. It is no
        confidence interval.

        With `full`, metrics that have no fate repeat across a segment's rows, and ``n_undefined_flux`` cells have no
        SOF (or progression). It also adds:

        ``walks_alone``, ``numbers_alone``
            The root's mean CFA without any factor, and if the numbers of cells downstream alone set it.
        ``committed``
            The share of a segment's cells that are committed to any fate.
        ``commitment``, ``commitment_share``
            Its mean commitment to the fate, which is the probability (or affinity times strength), and the fate's share
            of that over all fates. Unlike in mean CFA, a cell counts only as far as it gets anywhere.
        ``balance``
            The entropy of those shares: 1 if the population feeds all fates equally, 0 if only one. A population can
            be balanced while each of its cells is committed.
    """
    fit = Fit(adata, key) if groupby is None else alike_on_all_days(Fit(adata, key))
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
    population = _commitment(fit, by)
    for fate in fit.fates:
        parts[fate] = parts[fate].join(population[fate])
    keys = [part.name for part in by]
    table = pd.concat(parts, names=["fate"]).reset_index().sort_values(keys, kind="stable", ignore_index=True)
    ranges = []
    if fit.shares is not None and groupby is None and adata.n_obs == fit.source.n_cells:
        table = table.merge(plain(fit.shares).assign(segment=fit.segments[0]), on=["segment", "fate"], how="left")
        ranges = ["cfa_from", "cfa_to"]
    table = table.astype(dict.fromkeys(keys, str))
    if not full:
        columns = [*keys[1:], "fate", fit.share, *ranges, "dominant", "n_cells", "n_undefined"]
        return table.loc[table["segment"] == fit.segments[0], columns]
    leading = [*keys, "fate", "n_cells", fit.share, *ranges, "dominant", "committed"]
    return table[[*leading, *table.columns.drop(leading)]]


def _commitment(fit: Fit, by: list[pd.Series]) -> dict[str, pd.DataFrame]:
    """For each fate, the columns of `summary` that describe each group as a whole."""
    reach = fit.values(REACH[fit.mode])[:, None]
    # A cell that gets nowhere has no affinity, but counts, with nothing.
    each = fit.matrix("probability") if fit.mode == FUTURE else np.nan_to_num(fit.matrix(fit.share)) * reach
    means = pd.DataFrame(each, columns=fit.fates).groupby(by, observed=True).mean()
    total = means.sum(axis=1)
    shares = means.div(total.where(total > 0), axis=0)
    balance = entr(shares).sum(axis=1, skipna=False) / np.log(len(fit.fates))
    committed = pd.Series(fit.codes("dominant_fate", fit.fates) >= 0).groupby(by, observed=True).mean()
    return {
        fate: pd.DataFrame(
            {"committed": committed, "commitment": means[fate], "commitment_share": shares[fate], "balance": balance}
        )
        for fate in fit.fates
    }


def anchors(adata: AnnData, *, key: str = "sccs") -> pd.DataFrame:
    """Get the size and quality of each outcome's anchors, as they were in the fit.

    Parameters
    ----------
    adata
        Data with a fit by :func:`~sccs_ext.tl.future_fate`.

    Returns
    -------
    pandas.DataFrame
        One row for each ``fate`` or competing outcome (``kind``): ``chosen_by``, ``n_cells``, ``n_anchors``, the
        earliest anchor's ``ordering_min``, the mean one-step mass ``to_own``, ``to_root``, ``to_other_fates`` and
        ``to_outside``, and the anchors' mean ``sof``. :func:`cells` marks the cells themselves.
    """
    return plain(Fit(adata, key, mode=FUTURE).anchors)


def findings(adata: AnnData, *, key: str = "sccs", result: str | None = None) -> pd.DataFrame:
    """Get the findings of any result. Those of a fit include those of the tools that built on it.

    Parameters
    ----------
    adata
        Data with a result.
    key
        The ``key_added`` of a fit or of any other result, such as ``"sccs_rates"`` or ``"veloviz"``.
    result
        Only this result of the fit `key`: its ``key_added``, or else the name of its tool.

    Returns
    -------
    pandas.DataFrame
        With ``tool`` (or the result's own name, if it has one), ``code``, ``level`` and ``message``.
    """
    name, record = _find(adata, key, result)
    parts = [(name, record), *sorted(record.get("results", {}).items())]
    rows = [
        (tool, *row)
        for tool, part in parts
        if "diagnostics" in part
        for row in part["diagnostics"].itertuples(index=False)
    ]
    return pd.DataFrame(rows, columns=["tool", "code", "level", "message"])


def provenance(adata: AnnData, *, key: str = "sccs", result: str | None = None) -> dict[str, Any]:
    """Get the record of how any result was made.

    Parameters
    ----------
    adata
        Data with a result.
    key
        The ``key_added`` of a fit or of any other result, such as ``"sccs_rates"`` or ``"veloviz"``.
    result
        Only this result of the fit `key`: its ``key_added``, or else the name of its tool.

    Returns
    -------
    dict
        For a fit: ``format_version``, ``mode``, ``params`` as resolved, the ``labels`` of each segment,
        ``velocity_model``, ``graph`` with its fingerprint, its other ``inputs``, ``solver`` with its ``error_bound``,
        ``meaning`` (what is random, and what it is conditioned on), ``diagnostics``, ``versions``, and under
        ``results`` the same for each later tool. For another result, those of these that it has.
    """
    record = _find(adata, key, result)[1]
    described = _described(record)
    if "mode" in record:
        described["results"] = {name: _described(part) for name, part in sorted(record.get("results", {}).items())}
    return described


def _described(record: Mapping[str, Any]) -> dict[str, Any]:
    """A record without its numbers, which have tables of their own."""
    names = [name for name in sorted(record) if not isinstance(record[name], pd.DataFrame)]
    described = plain({name: record[name] for name in names if name not in ("results", "run")})
    described |= {name: plain(record[name]).to_dict("records") for name in ("diagnostics", "inputs") if name in record}
    if "labels" in record:
        segments = plain(record["labels"]).groupby("segment", sort=False)["label"]
        described["labels"] = {name: list(labels) for name, labels in segments}
    return described


def _find(adata: AnnData, key: str, result: str | None) -> tuple[str, Mapping[str, Any]]:
    """The tool or name of a result, and its record, whether that has its own entry in `uns` or is part of a fit."""
    known = dict(records(adata))
    if key not in known:
        owners = [name for name, record in known.items() if key in record.get("results", {})]
        if len(owners) == 1 and result is None:
            return _find(adata, owners[0], key)
        if owners:
            raise Missing("fit_missing", f"{listed(owners)} have a result {key!r}. Pass one as `key`, with `result=`.")
        names = [*known, *(name for record in known.values() for name in record.get("results", {}))]
        remedy = suggestion(key, names) if names else "Run `sccs.tl.future_fate` first."
        raise Missing("fit_missing", f"There is no result under {key!r}. {remedy}")
    record = read_record(adata, key, (known[key]["mode"],))
    if result is None:
        return "transfer" if "reference" in record else record["mode"], record
    results = record.get("results", {})
    if result not in results:
        raise Missing("fit_missing", f"{key!r} has no result {result!r}. {suggestion(result, results)}")
    return result, results[result]
