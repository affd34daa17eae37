"""Splits and trees as users write them and as they are stored, and the cells that pass them."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from sccs_ext._core.decisions.splits import Group, Split
from sccs_ext._core.decisions.tree import leaf_order
from sccs_ext._exceptions import Missing, Refusal
from sccs_ext._store.fit import Fit
from sccs_ext._utils.findings import listed, suggestion


def group_name(group: Group, fates: Sequence[str]) -> str:
    """Name a group of fates, as in "Alpha, Beta"."""
    return ", ".join(fates[fate] for fate in group)


def split_name(split: Split, fates: Sequence[str]) -> str:
    """Name a split, as in "Alpha, Beta | Epsilon"."""
    return " | ".join(group_name(branch, fates) for branch in split)


def branch_table(splits: list[Split], fates: Sequence[str]) -> pd.DataFrame:
    """The splits as they are stored: a row for each fate of each branch. Names may hold commas, so none is parsed."""
    rows = [
        (row, side, fates[fate])
        for row, split in enumerate(splits)
        for side, branch in enumerate(split)
        for fate in branch
    ]
    return pd.DataFrame(rows, columns=["split", "branch", "fate"])


def stored_splits(fit: Fit, record: Mapping[str, Any]) -> list[Split]:
    """The splits of one result of `tl.decisions`, in the order of its table."""
    return [
        tuple(tuple(map(fit.fates.index, branch["fate"])) for _, branch in rows.groupby("branch"))
        for _, rows in record["branches"].groupby("split")
    ]


def read_split(fit: Fit, split: Any) -> Split:
    """The split that the user means: see `SPLIT_DOC`."""
    if isinstance(split, str):
        return _named_split(fit, split)
    if isinstance(split, Integral) and not isinstance(split, bool):
        splits = stored_splits(fit, fit.result("decisions"))
        if not 0 <= int(split) < len(splits):
            raise Missing("label_unknown", f"`split`: the rows of `get.decisions` run from 0 to {len(splits) - 1}.")
        return splits[int(split)]
    branches = tuple(_group(fit, branch) for branch in split) if _is_list(split) else ()
    fates = [fate for branch in branches for fate in branch]
    if len(branches) < 2 or not all(branches) or len(set(fates)) < len(fates):
        raise Refusal(
            "argument_invalid",
            "`split` takes a name or row number of `get.decisions`, or two or more branches that share no fate, such "
            f"as {[fit.fates[:-1], fit.fates[-1]]}.",
        )
    return branches


def _named_split(fit: Fit, name: str) -> Split:
    if not fit.has("decisions"):
        raise Missing("fit_missing", "`split` is a name. Run `sccs.tl.decisions` first, or list each branch's fates.")
    known = {
        split_name(split, fit.fates): split
        for result in fit.result_names("decisions")
        for split in stored_splits(fit, fit.results[result])
    }
    if name not in known:
        raise Missing("label_unknown", f"{name!r} is no split of `get.decisions`. {suggestion(name, known)}")
    return known[name]


def read_tree(fit: Fit, tree: Any) -> list[Split]:
    """The splits of the user's nested lists, which must name each fate once."""
    named = fit.pick_fates(_leaves(tree)) if _is_list(tree) else []
    if sorted(named) != sorted(fit.fates):
        missing = [fate for fate in fit.fates if fate not in named]
        repeated = [fate for fate in fit.fates if named.count(fate) > 1]
        fault = f"repeats {listed(repeated)}" if repeated else f"lacks {listed(missing)}"
        raise Refusal(
            "argument_invalid",
            f"`tree` must be nested lists that name each fate once, as in [['A', 'B'], 'C'], but it {fault}.",
        )
    return _nested_splits(fit, tree)


def _nested_splits(fit: Fit, nested: Any) -> list[Split]:
    if not _is_list(nested):
        return []
    parts = [part for part in nested if _leaves(part)]
    own = [tuple(_group(fit, part) for part in parts)] if len(parts) > 1 else []
    return own + [split for part in parts for split in _nested_splits(fit, part)]


def fates_in_tree_order(fit: Fit) -> list[str]:
    """The fates as `pl.decisions` draws them, from top to bottom, and then any that the tree leaves out."""
    drawn = [fit.fates[fate] for fate in leaf_order(stored_splits(fit, fit.result("decisions")))]
    return drawn + [fate for fate in fit.fates if fate not in drawn]


def cells_on_the_way(fit: Fit) -> np.ndarray:
    """Mask of the root, the fates, and other cells that lie beyond the root's middle and are no competing outcome.

    Decisions are often made in intermediates that the user has not named. The root's past would only dilute them.
    """
    ordering = fit.values("ordering")
    beyond_root = ordering >= pd.Series(ordering[fit.segment == 0]).median()
    return (fit.segment >= 0) | (beyond_root & (fit.anchor_codes < 0))


def _is_list(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)


def _leaves(nested: Any) -> list[Any]:
    return [leaf for part in nested for leaf in _leaves(part)] if _is_list(nested) else [nested]


def _group(fit: Fit, nested: Any) -> Group:
    return tuple(sorted(map(fit.fates.index, fit.pick_fates(_leaves(nested)))))
