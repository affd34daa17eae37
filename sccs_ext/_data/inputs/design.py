"""The experiment's design: samples, conditions, blocks, and the hypotheses that they can test."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sccs_ext._core.conditions.permutation import SampleLayout, lay_out
from sccs_ext._data.checks.replicates import large_enough
from sccs_ext._data.findings import Findings, listed, suggestion
from sccs_ext._data.inputs.columns import as_list, combined, complete, locate, unlabelled
from sccs_ext._exceptions import Missing, Refusal
from sccs_ext._utils.arguments import check_choice, check_count, check_number

if TYPE_CHECKING:
    from anndata import AnnData

MAX_CONDITIONS = 20
MAX_SAMPLES = 500
MIN_CELLS = 10


@dataclass(frozen=True, kw_only=True)
class Hypothesis:
    """A contrast of the conditions, or the omnibus test if it has no weights."""

    test: str
    name: str
    weights: np.ndarray | None
    earlier: str = ""
    later: str = ""


@dataclass(frozen=True, kw_only=True)
class Design:
    """The `samples` that are compared, with each cell's `sample` and `condition` among them, or -1.

    `shared` marks cells without labels, which can only be ones that are neither selected nor compared.
    """

    conditions: list[str]
    samples: pd.DataFrame
    sample: np.ndarray
    condition: np.ndarray
    shared: np.ndarray
    kind: str

    def layout(self, hypothesis: Hypothesis, usable: np.ndarray | None = None) -> SampleLayout | None:
        """The samples that bear on a hypothesis."""
        group = pd.Index(self.conditions).get_indexer(self.samples["condition"])
        block = None if self.kind == "independent" else pd.factorize(self.samples["block"])[0]
        return lay_out(group, block, hypothesis.weights, np.ones(len(group), bool) if usable is None else usable)

    def names(self, rows: np.ndarray) -> list[str]:
        """These samples' names, for a message."""
        return _names(self.samples[rows])


def _names(samples: pd.DataFrame) -> list[str]:
    return [f"{row.replicate} in {row.condition}" for row in samples.itertuples()]


def read_design(
    adata: AnnData,
    condition: str | None,
    replicate: str | None,
    paired: bool | None,
    block: str | None,
    conditions: Any,
    population: np.ndarray,
    selected: np.ndarray,
    min_cells: int,
    findings: Findings,
) -> Design:
    """Find the samples, and refuse a design that admits no valid test."""
    check_choice("paired", paired, (None, True, False))
    check_count("min_cells", min_cells)
    if condition is None:
        raise Refusal("design_invalid", "`replicate` needs a `condition`: the `obs` column of the groups to compare.")
    if replicate is None:
        raise Refusal(
            "replicates_missing",
            "Conditions can only be compared across biological replicates, since cells of one sample are not "
            "independent. Name their column with `replicate=`; without any, describe the groups with `get.summary`.",
        )
    needed = selected | population
    roles = {"condition": condition, "replicate": replicate} | ({} if block is None else {"block": block})
    shared = np.any([unlabelled(complete(adata, name, needed, role)) for role, name in roles.items()], axis=0)
    group = combined(adata, [condition], ~shared, "condition")
    group = group.set_categories(group[needed].remove_unused_categories().categories)
    if conditions is not None:
        group = group.set_categories(
            [_find(name, list(group.categories)) for name in dict.fromkeys(as_list(conditions))]
        )
    names = list(group.categories)
    if not 2 <= len(names) <= MAX_CONDITIONS:
        raise Refusal(
            "design_invalid",
            f"A comparison takes from 2 to {MAX_CONDITIONS} conditions, and there are {len(names):,}: "
            f"{listed(names, 4)}. Name another column, or choose with `conditions=`.",
        )
    needed = group.codes >= 0
    if block == replicate:
        paired = paired is not False
        block = None
    if paired and block is not None:
        raise Refusal("design_invalid", "With `paired=True` each replicate is its own block. Leave out `block`.")
    unit = combined(adata, [replicate], needed, "replicate")
    blocks = unit if block is None else combined(adata, [block], needed, "block")
    cells = pd.DataFrame({"condition": group, "replicate": unit, "block": blocks, "n_cells": population})
    grouped = cells.groupby(["condition", "replicate", "block"], observed=True)
    samples = grouped.sum().reset_index().astype({"condition": str, "replicate": str, "block": str})
    if len(samples) > MAX_SAMPLES:
        raise Refusal(
            "too_large",
            f"obs[{replicate!r}] makes {len(samples):,} samples, each about half a fit of work, and the limit is "
            f"{MAX_SAMPLES}. Name the column of biological samples.",
        )
    if (split := samples.duplicated(["condition", "replicate"])).any():
        raise Refusal(
            "design_invalid",
            f"{listed(_names(samples[split]))} has cells in several blocks of obs[{block!r}]. If those are different "
            "samples, give each its own replicate label; if not, leave out `block`.",
        )
    recurring = samples["replicate"][samples.duplicated("replicate")].unique()
    if len(recurring) and paired is None:
        raise Refusal(
            "pairing_unstated",
            f"The replicate labels {listed(recurring, 4)} recur across conditions. Pass `paired=True` if each is the "
            "same donor or batch, or `paired=False` if they are only numbers given to unrelated samples.",
        )
    if paired and not len(recurring):
        raise Refusal(
            "design_invalid",
            f"`paired=True`, but no label of obs[{replicate!r}] occurs in two conditions. Name the column of donors "
            "as `replicate`, or as `block`.",
        )

    kept = large_enough(_names(samples), samples["n_cells"].to_numpy(), min_cells, findings)
    sizes = samples["condition"][kept].value_counts().reindex(names, fill_value=0)
    if sizes.min() < 2:
        raise Refusal(
            "replicates_missing",
            f"{listed(sizes.index[sizes < 2])} has fewer than two replicates with {min_cells} or more cells in the "
            "population, so chance cannot be told from an effect. Add replicates, leave it out with `conditions=`, or "
            "describe it with `get.summary`.",
        )
    sample = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[grouped.ngroup().fillna(-1).astype(int)]
    kind = "paired" if paired else "independent" if block is None else "blocked"
    samples = samples[kept].reset_index(drop=True)
    findings.add("design", "ok", f"Replicates, {kind}: " + ", ".join(f"{name} {n}" for name, n in sizes.items()) + ".")
    return Design(
        conditions=names,
        samples=samples.assign(block="") if kind == "independent" else samples,
        sample=sample,
        condition=group.codes,
        shared=shared,
        kind=kind,
    )


def _find(name: Any, conditions: list[str]) -> str:
    if (place := locate(name, conditions)) is None:
        raise Missing("label_unknown", f"{name!r} is not among the conditions. {suggestion(name, conditions)}")
    return conditions[place]


def read_hypotheses(
    design: Design, contrasts: Mapping[str, Mapping[Any, float]] | None, findings: Findings
) -> list[Hypothesis]:
    """The omnibus test if there are three conditions, all pairs, and the user's contrasts."""
    names = design.conditions
    unit = np.eye(len(design.conditions))
    hypotheses = [Hypothesis(test="omnibus", name="omnibus", weights=None)] if len(names) > 2 else []
    for a, b in combinations(range(len(names)), 2):
        hypotheses.append(
            Hypothesis(
                test="pair",
                name=f"{names[b]} - {names[a]}",
                weights=unit[b] - unit[a],
                earlier=names[a],
                later=names[b],
            )
        )
    if not isinstance(contrasts or {}, Mapping) or not all(isinstance(w, Mapping) for w in (contrasts or {}).values()):
        raise Refusal(
            "design_invalid", "`contrasts` must map names to weights, as in `{'drug': {'ctrl': -1, 'drug': 1}}`."
        )
    for name, weights in (contrasts or {}).items():
        vector = sum(
            (check_number("contrasts", w) * unit[names.index(_find(c, names))] for c, w in weights.items()), 0 * unit[0]
        )
        if not vector.any() or abs(vector.sum()) > 1e-9 * np.abs(vector).max():
            raise Refusal(
                "design_invalid", f"The weights of {name!r} sum to {vector.sum():g}. Give some that sum to 0."
            )
        if str(name) in [hypothesis.name for hypothesis in hypotheses]:
            raise Refusal("design_invalid", f"The contrast name {name!r} is taken. Choose another.")
        hypotheses.append(Hypothesis(test="planned", name=str(name), weights=vector))

    layouts = {hypothesis.name: design.layout(hypothesis) for hypothesis in hypotheses}
    if lost := [name for name, layout in layouts.items() if layout is None]:
        message = f"Too few blocks hold more than one condition to test {listed(lost)}. Blocks that coincide with "
        message += "conditions cannot be told from them; add samples that share a donor or batch."
        if len(lost) == len(layouts):
            raise Refusal("design_confounded", message)
        findings.add("design_confounded", "warning", message)
    used = np.concatenate([layout.rows for layout in layouts.values() if layout is not None])
    if (idle := ~np.isin(np.arange(len(design.samples)), used)).any():
        message = (
            f"No other condition shares a block with {listed(design.names(idle))}, so they add nothing to the tests."
        )
        findings.add("replicate_unmatched", "warning", message)
    return hypotheses
