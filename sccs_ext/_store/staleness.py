"""Is a result still what its inputs would give? Every tool that builds on a fit asks here, and so does the report.

An input that was removed, or that subsetting has made impossible to compare, does not count as changed.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from sccs_ext._core.markov.graph import cosine_graph
from sccs_ext._exceptions import Missing
from sccs_ext._inputs.columns import categories, numbers
from sccs_ext._store.dependencies import Input, row_fingerprints
from sccs_ext._store.ledger import FIT, input_column
from sccs_ext._store.stored_fit import StoredFit


def changes(fit: StoredFit, result: str = FIT) -> list[str]:
    """What has changed since the fit, or since one of its results, as phrases such as "the graph has changed"."""
    record = fit.record if result == FIT else fit.results[result]
    found = ["the graph has changed"] if result == FIT and not fit.transferred and _graph_changed(fit) else []
    for row in record["inputs"].to_dict("records") if "inputs" in record else []:
        source = Input(role=row["role"], kind=row["kind"], slot=row["slot"], key=row["key"])
        if source.key in getattr(fit.adata, source.slot) and _input_changed(fit, result, source):
            found.append(f"{source.slot}[{source.key!r}] (the {source.role}) has changed")
    return found


def _graph_changed(fit: StoredFit) -> bool:
    uns = fit.adata.uns
    key = f"{fit.params.vkey}_graph"
    try:
        if fit.intact and fit.source.strong_fingerprint is not None:
            return fit.present_graph.strong_fingerprint != fit.source.strong_fingerprint
        if fit.intact:
            return fit.present_graph.fingerprint != fit.source.fingerprint
        # A graph in `uns` is not subset with the cells, so it can still be compared.
        if fit.source.source == f"uns[{key!r}]" and key in uns:
            return cosine_graph(uns[key], uns.get(f"{key}_neg"), key).fingerprint != fit.source.fingerprint
    except Missing:
        return False
    except ValueError:  # it was valid at the fit
        return True
    return False


def _input_changed(fit: StoredFit, result: str, source: Input) -> bool:
    now = getattr(fit.adata, source.slot)[source.key]
    then = fit.stored.get(input_column(result, source.role))
    try:
        if source.kind == "ordering":
            return _ordering_changed(fit, now)
        if then is None:
            # Without our copy of the labels, each cell's segment stands in for them.
            return result == FIT and source.kind == "labels" and _regrouped(fit.segment, fit.members, categories(now))
        if source.kind == "values":
            return not np.array_equal(row_fingerprints(now), then)
        labels = categories(then)
        return _regrouped(labels.codes, {name: [name] for name in labels.categories}, categories(now))
    except (ValueError, TypeError):  # it could be read at the fit
        return True


def _regrouped(group: np.ndarray, members: Mapping[str, list[str]], labels: pd.Categorical) -> bool:
    """Whether cells have joined or left a group, or its name has gone to other cells. A new name is no change.

    `group` is each cell's place in `members`, or -1 for cells that played no part.
    """
    pairs = pd.DataFrame({"group": group, "label": labels.codes}).drop_duplicates()
    if pairs["label"].duplicated().any() or (pairs["group"][pairs["label"] < 0] >= 0).any():
        return True
    owner = {label: code for code, own in enumerate(members.values()) for label in own}
    for code, label in pairs[pairs["label"] >= 0].itertuples(index=False):
        if owner.get(labels.categories[label], code) != code:
            return True
    counts = pairs["group"].value_counts()
    return any(counts.get(code, 0) > len(own) for code, own in enumerate(members.values()))


def _ordering_changed(fit: StoredFit, column: pd.Series) -> bool:
    then = fit.values("ordering")
    selected = fit.segment >= 0
    now, has_units = _positions(column)
    if np.allclose(now[selected], then[selected], rtol=1e-6, atol=0):
        return False
    if has_units and fit.params.ordering_scale != "rank":
        return True
    return not np.array_equal(rankdata(now[selected]), rankdata(then[selected]))


def _positions(column: pd.Series) -> tuple[np.ndarray, bool]:
    """Numbers in the column's order, and whether they are the column's own."""
    dtype: Any = column.dtype
    if dtype.kind in "mM":
        return column.rank().to_numpy(dtype=float), False
    try:
        return numbers(column, "ordering"), True
    except ValueError:
        if not getattr(dtype, "ordered", False):
            raise
        return np.where(column.isna(), np.nan, column.cat.codes), False
