"""From the user's root and fates to the cells that they name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .columns import as_list, categories, column, locate, per_cell, text
from .findings import Missing, Refusal, listed, suggestion
from .store import written_columns

if TYPE_CHECKING:
    from anndata import AnnData

Label = str | int
Labels = Label | Sequence[Label]
Fates = Sequence[Label] | Mapping[Any, Labels]
_MAX_LABELS = 10_000  # a column with more is barcodes or measurements


@dataclass(frozen=True)
class Furcation:
    """A root and its fates. `segment` is 0 for a root cell, 1 to K for the fates, and -1 for any other."""

    groupby: str
    labels: pd.Categorical
    names: list[str]
    members: list[list[str]]
    segment: np.ndarray

    @property
    def fates(self) -> list[str]:
        """The fates' names, in the user's order."""
        return self.names[1:]


def read_furcation(adata: AnnData, root: Labels, fates: Fates, groupby: str | None) -> Furcation:
    """Find the labels, in `groupby` or in whichever column holds them all."""
    pairs = list(fates.items()) if isinstance(fates, Mapping) else [(label, label) for label in as_list(fates)]
    names = [text(name) for name, _ in pairs]
    wanted = [as_list(root), *(as_list(labels) for _, labels in pairs)]
    if any(np.ndim(name) or isinstance(name, set) for name, _ in pairs):
        raise Refusal("fates_invalid", "To merge labels into one fate, name it in a mapping: `{'AB': ['A', 'B']}`.")
    if len(names) < 2:
        raise Refusal("fates_invalid", f"At least two fates are needed to compare, but `fates` has {names}. Add one.")
    if len(set(names)) < len(names) or "" in names:
        raise Refusal("fates_invalid", f"Fates need different, non-empty names, not {listed(names)}. List each once.")
    root_name = "root"
    while root_name in names:
        root_name += " population"
    names = [root_name, *names]
    if groupby is not None:
        return _assign(groupby, categories(column(adata, groupby, "groupby")), names, wanted)

    flat = [label for labels in wanted for label in labels]
    candidates = _label_columns(adata)
    hits = {name: sum(locate(label, c.categories) is not None for label in flat) for name, c in candidates.items()}
    complete = [name for name, count in hits.items() if count == len(flat)]
    if not complete:
        raise _no_column(flat, candidates, hits)
    first, *others = (_assign(name, candidates[name], names, wanted, strict=len(complete) == 1) for name in complete)
    if any(not np.array_equal(other.segment, first.segment) for other in others):
        raise Refusal(
            "groupby_ambiguous",
            f"The columns {listed(complete)} hold these labels, but for different cells. Choose one with `groupby=`.",
        )
    return _assign(first.groupby, first.labels, names, wanted) if others else first


def _label_columns(adata: AnnData) -> dict[str, pd.Categorical]:
    ours, found = written_columns(adata), {}
    for name, values in adata.obs.items():
        if name in ours or not isinstance(name, str):
            continue
        if values.dtype.kind == "f" and (values.iloc[:1000] % 1 > 0).any():
            continue
        if isinstance(values.dtype, pd.CategoricalDtype) or values.nunique() <= _MAX_LABELS:
            found[name] = categories(values)
    return found


def _no_column(flat: list[Any], candidates: dict[str, pd.Categorical], hits: dict[str, int]) -> Refusal:
    if not candidates:
        return Missing("label_unknown", "No column of `obs` holds labels. Annotate the cells first.")
    folded = {text(label).strip().casefold() for label in flat}
    likeness = {name: sum(c.strip().casefold() in folded for c in candidates[name].categories) for name in candidates}
    best = max(candidates, key=lambda name: (hits[name], likeness[name]))
    if hits[best] or likeness[best]:
        return _unknown(next(x for x in flat if locate(x, candidates[best].categories) is None), best, candidates[best])
    known = [label for labels in candidates.values() for label in labels.categories]
    return Missing("label_unknown", f"No column of `obs` holds any of {listed(flat)}. {suggestion(flat[0], known)}")


def _unknown(label: Any, groupby: str, labels: pd.Categorical) -> Refusal:
    return Missing(
        "label_unknown", f"{text(label)!r} is not in obs[{groupby!r}]. {suggestion(label, labels.categories)}"
    )


def _assign(
    groupby: str, labels: pd.Categorical, names: list[str], wanted: list[list[Any]], strict: bool = True
) -> Furcation:
    owner = np.full(len(labels.categories) + 1, -1, np.int16)  # the last entry is for missing labels
    for code, members in enumerate(wanted):
        for label in members:
            place = locate(label, labels.categories)
            if place is None:
                raise _unknown(label, groupby, labels)
            if owner[place] not in (-1, code):
                raise Refusal(
                    "label_repeated",
                    f"The label {text(label)!r} is in both {names[owner[place]]!r} and {names[code]!r}. "
                    "Give it to the root or to one fate.",
                )
            owner[place] = code
    segment = owner[labels.codes]
    sizes = np.bincount(segment + 1, minlength=len(names) + 1)[1:]
    if strict and not sizes.all():
        raise Refusal(
            "group_empty",
            f"{names[sizes.argmin()]!r} has no cells in obs[{groupby!r}]. Name labels with cells, or leave it out.",
        )
    members = [list(labels.categories[owner[:-1] == code]) for code in range(len(names))]
    return Furcation(groupby, labels, names, members, segment)


def read_cells(adata: AnnData, spec: Any, labels: pd.Categorical, role: str) -> np.ndarray:
    """The mask for a set of cells, given as labels, as cell names or as a mask."""
    items = spec if isinstance(spec, pd.Series | np.ndarray) else as_list(spec)
    if len(items) and pd.api.types.infer_dtype(items, skipna=True) == "boolean" and np.ndim(spec):
        mask = per_cell(adata, items, role).astype("boolean").fillna(False).to_numpy(dtype=bool)
    else:
        mask = _named_cells(adata, list(items), labels, role)
    if not mask.any():
        raise Refusal("cells_invalid", f"`{role}` selects no cells. Give labels, cell names or a Boolean mask.")
    return mask


def _named_cells(adata: AnnData, items: list[Any], labels: pd.Categorical, role: str) -> np.ndarray:
    distinct = list(dict.fromkeys(items))
    if len(items) == adata.n_obs > 2 and set(distinct) <= {0, 1}:
        raise Refusal("cells_invalid", f"`{role}` looks like a mask of 0 and 1. Pass it with `.astype(bool)`.")
    places = [locate(item, labels.categories) for item in distinct[: len(labels.categories) + 1]]
    named = adata.obs_names.isin([item for item in distinct if isinstance(item, str)])
    found = set(adata.obs_names[named])
    if None not in places:
        by_label = np.isin(labels.codes, np.array(places))
        if len(found) == len(distinct) and not np.array_equal(by_label, named):
            raise Refusal(
                "cells_invalid", f"`{role}`: {listed(distinct)} are both labels and cell names. Pass a Boolean mask."
            )
        return by_label
    if unknown := [item for item in distinct if item not in found]:
        item = next((x for x in unknown if locate(x, labels.categories) is None), unknown[0])
        raise Missing(
            "cells_invalid",
            f"`{role}` must be all labels, all cell names or a Boolean mask, and {text(item)!r} does not fit. "
            + suggestion(item, adata.obs_names if found else labels.categories),
        )
    if named.sum() > len(found):
        raise Refusal("cells_invalid", f"`{role}` uses a name that several cells share. Pass a Boolean mask.")
    return named


def read_given_anchors(
    adata: AnnData, furcation: Furcation, anchors: Mapping[Any, Any] | None, competing: Any
) -> tuple[np.ndarray, list[str]]:
    """The anchors that the user chose, as each cell's outcome or -1, and the names of all outcomes."""
    if anchors is not None and not isinstance(anchors, Mapping):
        raise Refusal("anchors_invalid", "`anchors` must map fates to their cells, as in `{'Beta': mask}`.")
    if competing is not None and not isinstance(competing, Mapping):
        competing = {label: label for label in as_list(competing)}
    outcomes, sets = list(furcation.fates), []
    for name, spec in (anchors or {}).items():
        if (code := locate(name, furcation.fates)) is None:
            raise Missing("anchors_invalid", f"`anchors`: {name!r} is not a fate. {suggestion(name, furcation.fates)}")
        sets.append((code, spec, f"anchors[{name!r}]"))
    for name, spec in (competing or {}).items():
        if text(name) in (*outcomes, ""):
            raise Refusal("anchors_invalid", f"`competing`: the name {name!r} is empty or taken. Choose another.")
        sets.append((len(outcomes), spec, f"competing[{name!r}]"))
        outcomes.append(text(name))
    given = np.full(adata.n_obs, -1, np.int16)
    for code, spec, role in sets:
        mask = read_cells(adata, spec, furcation.labels, role)
        if (taken := given[mask].max()) >= 0:
            raise Refusal(
                "anchors_invalid", f"`{role}` shares cells with {outcomes[taken]!r}. Give each anchor to one outcome."
            )
        given[mask] = code
    for code, name in enumerate(furcation.fates if sets else []):
        if code not in given and (given[furcation.segment == code + 1] >= 0).all():
            raise Refusal("anchors_invalid", f"All cells of {name!r} anchor other outcomes. Leave it some of its own.")
    return given, outcomes
