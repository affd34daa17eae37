"""Reading, choosing and checking the ordering, and the anchors that follow from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sccs_ext._data.findings import Findings, listed
from sccs_ext._data.inputs.columns import numbers, per_cell
from sccs_ext._data.inputs.furcation import Furcation
from sccs_ext._exceptions import Missing, Refusal
from sccs_ext._utils import log

if TYPE_CHECKING:
    from anndata import AnnData


def candidates(vkey: str) -> tuple[str, ...]:
    """The standard orderings for these velocities, best first. Another `vkey`'s pseudotime is never among them."""
    own = f"{vkey}_pseudotime"
    # scVelo writes "latent_time" under any `vkey`, so only the pseudotime is sure to be that of a second model.
    from_velocity = ("latent_time", own) if vkey == "velocity" else (own, "latent_time")
    return (*from_velocity, "dpt_pseudotime", "palantir_pseudotime")


@dataclass(frozen=True, kw_only=True)
class Ordering:
    """An ordering that passed the checks. `early` holds the fates with anchors at or before the root's median."""

    name: str
    values: np.ndarray
    anchor_codes: np.ndarray
    early: list[str]


def read_ordering(
    adata: AnnData,
    ordering: Any,
    furcation: Furcation,
    anchors_for: Callable[[np.ndarray], np.ndarray],
    findings: Findings,
    vkey: str,
) -> Ordering:
    """Take the user's ordering, or the first standard one that suits every fate."""
    if ordering is None:
        result, passed_over = _choose(adata, furcation, anchors_for, candidates(vkey))
        message = " ".join([f"Chose obs[{result.name!r}] as the ordering.", *passed_over])
        log.info(f"    {message}")
        findings.add("ordering", "info" if passed_over else "ok", message)
    else:
        result = _evaluate(adata, ordering, furcation, anchors_for)
        findings.add("ordering", "ok", f"The ordering is {result.name}.")
    root = np.median(result.values[furcation.segment == 0])
    for name in result.early:
        start = np.nanmin(result.values[result.anchor_codes == furcation.fates.index(name)])
        findings.add(
            "ordering_fate_early",
            "warning",
            f"The anchors of {name!r} start at {start:.3g} in the ordering, not after the root's median of {root:.3g}. "
            "Unless this branch is retrograde, use another ordering, or give its `anchors`.",
        )
    values = result.values[furcation.segment >= 0]
    if (distinct := len(pd.unique(values))) < len(values) / 2:
        findings.add(
            "ordering_ties",
            "info",
            f"The ordering has {distinct:,} distinct values for {len(values):,} cells. Tied cells share a rank and "
            "become anchors together, and steps between them add nothing to SOF. A continuous ordering is sharper.",
        )
    return result


def _choose(
    adata: AnnData, furcation: Furcation, anchors_for: Callable[[np.ndarray], np.ndarray], names: tuple[str, ...]
) -> tuple[Ordering, list[str]]:
    reasons = []
    for name in filter(adata.obs.__contains__, names):
        try:
            result = _evaluate(adata, name, furcation, anchors_for)
        except Refusal as refusal:
            reasons.append(f"Passed over {name!r}: {refusal}")
            continue
        if not result.early:
            return result, reasons
        reasons.append(f"Passed over {name!r}: it puts anchors of {listed(result.early)} before the root's median.")
    if reasons:
        raise Refusal(
            "ordering_unsuitable",
            f"No standard ordering suits this furcation. {' '.join(reasons)} Compute another, such as `sc.tl.dpt` from "
            "a root cell, or name one with `ordering=` if you hold that the branch is retrograde.",
        )
    raise Missing(
        "ordering_missing",
        f"`obs` has none of {listed(names)}. Run `scv.tl.latent_time` or `sc.tl.dpt`, or pass `ordering=`.",
    )


def _evaluate(
    adata: AnnData, ordering: Any, furcation: Furcation, anchors_for: Callable[[np.ndarray], np.ndarray]
) -> Ordering:
    name = ordering if isinstance(ordering, str) else "an array"
    values = _as_numbers(per_cell(adata, ordering, "ordering"))
    segment = furcation.segment
    values = np.where(np.isfinite(values), values, np.nan)
    selected = values[segment >= 0]
    if missing := int(np.isnan(selected).sum()):
        raise Refusal(
            "ordering_not_finite",
            f"The ordering ({name}) is NaN or infinite for {missing:,} root or fate cells. Give them values, "
            "take them out of these labels, or use another ordering.",
        )
    if selected.min() == selected.max():
        raise Refusal("ordering_constant", f"The ordering ({name}) is constant on root and fate cells. Use another.")
    root, *fates = (np.median(values[segment == code]) for code in range(len(furcation.names)))
    if min(fates) < root and max(fates) <= root:
        raise Refusal(
            "ordering_backward",
            f"The ordering ({name}) runs backwards: no fate has its median after the root's. "
            "Pass its negative, or check which population is the root.",
        )
    anchor_codes = anchors_for(values)
    early = [fate for code, fate in enumerate(furcation.fates) if (values[anchor_codes == code] <= root).any()]
    return Ordering(name=name, values=values, anchor_codes=anchor_codes, early=early)


def _as_numbers(series: pd.Series) -> np.ndarray:
    if series.dtype.kind in "mM":
        return ((series - series.min()) / pd.Timedelta(days=1)).to_numpy(dtype=float)
    ordered = isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.ordered
    try:
        values = numbers(series, "ordering")
    except Refusal as refusal:
        if ordered:
            return np.where(series.isna(), np.nan, series.cat.codes)
        raise Refusal(
            refusal.code, f"{refusal} State their order with `pd.Categorical(..., categories=[...], ordered=True)`."
        ) from None
    if ordered and not pd.Series(values).groupby(series.cat.codes.to_numpy()).first().dropna().is_monotonic_increasing:
        raise Refusal(
            "values_not_numeric",
            f"The ordering's categories are ordered {listed(series.cat.categories, 6)}, against their numeric values. "
            "Pass `.astype(float)` for the numbers, or `.cat.codes` for this order.",
        )
    return values
