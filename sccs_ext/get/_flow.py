"""Where each label's cells go between the days of a time course."""

import pandas as pd
from anndata import AnnData

from sccs_ext._analysis.lineage.traces import Trace
from sccs_ext._exceptions import Missing
from sccs_ext._inputs.columns import groups
from sccs_ext._store.fit import Fit
from sccs_ext._store.ledger import plain
from sccs_ext._store.metrics import FUTURE


def flow(adata: AnnData, trace: str | None = None, *, key: str = "sccs") -> pd.DataFrame:
    """Get where each label's cells go by the next day, and where they came from.

    This is the transport, summed over the labels of the fit's `groupby`. It is inferred from expression, and is of all
    the cells that the fit had. No cell leaves its outcome. Cells go to ``"(not sampled)"`` if the next day lacks
    their label, and come from there if no cell of the day before leads to them.

    Parameters
    ----------
    adata
        Data with a fit by :func:`~sccs_ext.tl.future_fate` that had a `time`, or with a trace.
    trace
        The name of a result of :func:`~sccs_ext.tl.trace`, such as ``"ancestors"``, to get the labels that hold it.

    Returns
    -------
    pandas.DataFrame
        One row for each ``source`` label on a ``day`` and ``target`` label on the ``next_day`` that any cell passes
        between.

        ``forward``
            The share of the source's cells that go to the target.
        ``backward``
            The share of the target's cells that come from the source.
        ``n_source``, ``n_target``
            The numbers of cells that were sampled with those labels on those days.

        For a trace, one row for each ``label`` on each earlier or later ``day``, with its ``n_cells``, its ``share`` of
        that day's trace, and its ``enrichment`` over the day's cells. On a snapshot, traced cells are left out.
    """
    fit = Fit(adata, key, mode=FUTURE)
    if trace is not None:
        return _labels_of(fit, trace)
    if fit.days is None:
        raise Missing(
            "fit_missing", f"The fit {key!r} has no days. Run `sccs.tl.future_fate` with the sampling days as `time=`."
        )
    return plain(fit.record["flow"]["table"])


def _labels_of(fit: Fit, name: str) -> pd.DataFrame:
    if (trace := Trace.find(fit, name)) is None:
        raise Missing("fit_missing", f"{name!r} is no trace. Run `sccs.tl.trace`, and pass its direction or its name.")
    day = pd.Categorical.from_codes(trace.day, fit.day_names or [""])
    groupby = fit.params.groupby
    labels = groups(fit.adata, groupby, "groupby") if groupby in fit.adata.obs else fit.segment_labels
    cells = pd.DataFrame({"day": day, "label": labels, "value": trace.values})
    table = cells[trace.relatives].groupby(["day", "label"], observed=True)["value"].agg(n_cells="size", share="sum")
    shares = table / table.groupby("day", observed=True).transform("sum")
    return plain(table.assign(share=shares["share"], enrichment=shares["share"] / shares["n_cells"]).reset_index())
