"""Find the user's root and fates among the label columns of `obs`, leaving out those that a fit wrote."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._exceptions import Missing, Refusal
from sccs_ext._inputs.columns import as_list, categories, column, locate, numbers, require_in_memory, text
from sccs_ext._inputs.furcation import Fates, Furcation, Labels, assign_labels, unknown_label
from sccs_ext._store.ledger import written_columns
from sccs_ext._utils.findings import listed, suggestion

_MAX_LABELS = 10_000  # a column with more is barcodes or measurements


def read_furcation(adata: AnnData, root: Labels, fates: Fates, groupby: str | None) -> Furcation:
    """Find the labels, in `groupby` or in whichever column holds them all."""
    pairs = list(fates.items()) if isinstance(fates, Mapping) else [(label, label) for label in as_list(fates)]
    names = [text(name) for name, _ in pairs]
    wanted = [as_list(root), *(as_list(labels) for _, labels in pairs)]
    if any(np.ndim(name) or isinstance(name, set) for name, _ in pairs):
        raise Refusal("fates_invalid", "To merge labels into one fate, name it in a mapping: `{'AB': ['A', 'B']}`.")
    if any(isinstance(labels, Mapping) for labels in (root, *(labels for _, labels in pairs))):
        raise Refusal(
            "fates_invalid",
            "`root` and each fate take a label or a list of labels, not a mapping: fates cannot be nested. Merge "
            "labels as in `{'AB': ['A', 'B']}`, and fit a later branching on its own, with another `key_added`.",
        )
    if len(names) < 2:
        raise Refusal("fates_invalid", f"At least two fates are needed to compare, but `fates` has {names}. Add one.")
    if len(set(names)) < len(names) or "" in names:
        raise Refusal("fates_invalid", f"Fates need different, non-empty names, not {listed(names)}. List each once.")
    root_name = "root"
    while root_name in names:
        root_name += " population"
    return _find(adata, [root_name, *names], wanted, groupby)


def read_root(adata: AnnData, root: Labels, groupby: str | None) -> Furcation:
    """A root, with every other label of its column as a fate."""
    found = _find(adata, ["root"], [as_list(root)], groupby)
    others = list(found.labels[found.segment < 0].remove_unused_categories().categories)
    members = [found.members[0], *([label] for label in others)]
    return assign_labels(found.groupby, found.labels, ["root", *others], members)


def _find(adata: AnnData, names: list[str], wanted: list[list[Any]], groupby: str | None) -> Furcation:
    require_in_memory(adata)
    if groupby is not None:
        return assign_labels(groupby, categories(column(adata, groupby, "groupby")), names, wanted)

    flat = [label for labels in wanted for label in labels]
    candidates = label_columns(adata)
    hits = {name: sum(locate(label, c.categories) is not None for label in flat) for name, c in candidates.items()}
    complete = [name for name, count in hits.items() if count == len(flat)]
    if not complete:
        raise _no_column(flat, candidates, hits)
    for name in complete:
        if not isinstance(column(adata, name, "groupby").dtype, pd.CategoricalDtype):
            candidates[name] = categories(column(adata, name, "groupby"))  # in scanpy's order, which sets the colours
    found = [assign_labels(name, candidates[name], names, wanted, strict=len(complete) == 1) for name in complete]
    # CellRank's macrostates take the clusters' names, but label only a few cells of each.
    widest = max((furcation.segment >= 0 for furcation in found), key=np.count_nonzero)
    first, *others = (furcation for furcation in found if 2 * furcation.labels.isna()[widest].sum() <= widest.sum())
    if any(not np.array_equal(other.segment, first.segment) for other in others):
        raise Refusal(
            "groupby_ambiguous",
            f"The columns {listed(complete)} hold these labels, but for different cells. Choose one with `groupby=`.",
        )
    return assign_labels(first.groupby, first.labels, names, wanted) if len(found) > 1 else first


def label_columns(adata: AnnData) -> dict[str, pd.Categorical]:
    """Find the `obs` columns that could hold labels, apart from those that a fit wrote."""
    ours = written_columns(adata)
    found = {}
    for name, values in adata.obs.items():
        if name in ours or not isinstance(name, str):
            continue
        if values.dtype == object and not all(map(pd.api.types.is_hashable, values.iloc[:1000])):
            continue
        if values.dtype.kind == "f" and (np.modf(numbers(values, name)[:1000])[0] > 0).any():
            continue
        if isinstance(values.dtype, pd.CategoricalDtype) or values.nunique() <= _MAX_LABELS:
            found[name] = categories(values, natural=False)
    return found


def _no_column(flat: list[Any], candidates: dict[str, pd.Categorical], hits: dict[str, int]) -> Refusal:
    if not candidates:
        return Missing("label_unknown", "No column of `obs` holds labels. Annotate the cells first.")
    folded = {text(label).strip().casefold() for label in flat}
    likeness = {name: sum(c.strip().casefold() in folded for c in candidates[name].categories) for name in candidates}
    best = max(candidates, key=lambda name: (hits[name], likeness[name]))
    if hits[best] or likeness[best]:
        return unknown_label(
            next(x for x in flat if locate(x, candidates[best].categories) is None), best, candidates[best]
        )
    known = [label for labels in candidates.values() for label in labels.categories]
    return Missing("label_unknown", f"No column of `obs` holds any of {listed(flat)}. {suggestion(flat[0], known)}")
