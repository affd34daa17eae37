"""Which cells form one biological sample. Every tool that takes a `replicate` reads it here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sccs_ext._analysis.conditions.formula import Formula
from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.columns import combined, groups
from sccs_ext._store.fit import Fit
from sccs_ext._utils.arguments import check_choice
from sccs_ext._utils.findings import Findings, listed

MAX_VALUES_IN_REPLICATE = 30  # a column with more under one replicate label describes cells, not samples
_CONDITION_NAMES = re.compile(
    r"(^|[\W_])(conditions?|cond|genotype|treatment|treated|disease|stim|stimulation|dose|diet|timepoint|day)($|[\W_])"
    r"|^group$",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class Units:
    """Independent samples: each cell's number or -1, and the `obs` columns that together name a sample."""

    codes: np.ndarray
    columns: list[str]


def read_units(
    fit: Fit,
    replicate: list[str],
    *,
    condition: str | None,
    paired: bool | None,
    cells: np.ndarray,
    min_cells: int,
    findings: Findings,
) -> Units:
    """The independent samples among these cells, for a test that compares no conditions.

    A label that recurs across conditions is one donor if `paired`, and else names unrelated samples. Without a
    `condition`, the conditions are the columns of the fit's comparisons, and those that are named as conditions are.
    """
    adata = fit.adata
    labels = combined(adata, replicate, cells, "replicate")
    names = likely_conditions(fit) if condition is None else [condition]
    if paired is False and not names and len(replicate) == 1:
        raise Refusal("design_invalid", "`paired=False` needs the `obs` column of conditions. Name it as `condition`.")
    variables = pd.DataFrame({name: groups(adata, name, "condition") for name in names}, index=range(len(cells)))
    variables = variables.loc[:, values_per_replicate(labels, variables) <= MAX_VALUES_IN_REPLICATE]
    crossed = crossed_variables(labels, variables, paired=paired)
    columns = replicate if paired else [*crossed, *replicate]

    samples = combined(adata, columns, cells, "replicate")
    sizes = np.bincount(samples.codes[cells], minlength=len(samples.categories))
    kept = large_enough(samples.categories, sizes, min_cells, findings)
    return Units(codes=renumbered(samples.codes, kept), columns=columns)


def likely_conditions(fit: Fit) -> list[str]:
    """Name the `obs` columns that the fit's comparisons used, and those that are named as conditions usually are."""
    compared = set()
    for name in fit.result_names("compare_conditions"):
        params = fit.results[name]["params"]
        compared.add(params["condition"])
        if "formula" in params:
            compared.update(Formula.parse(params["formula"], fit.adata.obs).variables)
    return [name for name in fit.adata.obs if name in compared or _CONDITION_NAMES.search(str(name))]


def values_per_replicate(labels: pd.Categorical, variables: pd.DataFrame) -> pd.Series:
    """For each variable, the most values that it takes under one replicate label."""
    return variables.groupby(labels, observed=True).nunique().max()


def crossed_variables(labels: pd.Categorical, variables: pd.DataFrame, *, paired: bool | None) -> list[str]:
    """The variables across whose values a replicate label recurs. If there are any, `paired` must say what it means."""
    check_choice("paired", paired, (None, True, False))
    recurs = variables.groupby(labels, observed=True).nunique() > 1
    crossed = list(recurs.columns[recurs.any()])
    if crossed and paired is None:
        raise Refusal(
            "pairing_unstated",
            f"The replicate labels {listed(recurs.index[recurs.any(axis=1)], 4)} recur across the values of "
            f"{listed(crossed)}. Pass `paired=True` if each is the same donor or batch, or `paired=False` if they are "
            "only numbers given to unrelated samples.",
        )
    return crossed


def large_enough(names: Sequence[str], sizes: np.ndarray, min_cells: int, findings: Findings) -> np.ndarray:
    """Mask of the replicates with at least `min_cells` cells in the population. The others are reported."""
    kept = sizes >= min_cells
    small = [f"{name} ({size})" for name, size, keep in zip(names, sizes, kept, strict=True) if not keep]
    if small:
        findings.add(
            "replicate_small",
            "warning",
            f"Left out of the tests on the population, with fewer than {min_cells} of its cells: {listed(small)}. If a "
            "condition depletes these cells, that is a result in itself.",
        )
    return kept


def renumbered(codes: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Each cell's number among the samples that are `kept`, or -1."""
    return np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[codes]
