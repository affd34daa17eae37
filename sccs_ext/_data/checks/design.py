"""Findings about a design: what it can show, and whether the graph suits it."""

from __future__ import annotations

import numpy as np

from sccs_ext._core.conditions.permutation import permutation_test
from sccs_ext._core.markov.walk import Walk
from sccs_ext._core.statistics.multiple_testing import ALPHA
from sccs_ext._data.findings import Findings, listed
from sccs_ext._data.inputs.design import Design, Hypothesis
from sccs_ext._exceptions import Refusal


def run(
    design: Design,
    hypotheses: list[Hypothesis],
    walk: Walk,
    segment: np.ndarray,
    anchor_codes: np.ndarray,
    fates: list[str],
    n_tested: int,
    findings: Findings,
) -> None:
    """All checks. `n_tested` is the number of fates that Holm's correction runs over."""
    _graph(design, walk, segment, anchor_codes, fates, findings)
    _fates(design, segment, anchor_codes, fates, findings)
    _power(design, hypotheses, n_tested, findings)


def _power(design: Design, hypotheses: list[Hypothesis], n_fates: int, findings: Findings) -> None:
    """Say if no result, however clear, could be significant."""
    floors = {}
    for hypothesis in hypotheses:
        if (layout := design.layout(hypothesis)) is not None:
            result = permutation_test(layout, np.empty((len(layout.rows), 0)), 999, np.random.default_rng(0))
            family = n_fates * sum(other.test == hypothesis.test for other in hypotheses)
            label = f"{hypothesis.name} ({' v '.join(map(str, layout.sizes))})"
            floors[label] = (float(result["min_pvalue"]) if result["exact"] else 0, family)
    if weak := [f"{label} cannot give p < {p:.3g}" for label, (p, _) in floors.items() if p > ALPHA]:
        findings.add(
            "design_too_small",
            "warning",
            f"Too few replicates to reach p = {ALPHA}: {'; '.join(weak[:6])}. Read the effects and their intervals. "
            "A test needs 4 v 4 independent replicates, or 6 pairs.",
        )
    elif weak := [
        f"{label} cannot give less than {min(p * n, 1):.2g}" for label, (p, n) in floors.items() if p * n > ALPHA
    ]:
        findings.add(
            "design_small",
            "info",
            f"After Holm's correction over the fates, {'; '.join(weak[:6])}. Name one fate beforehand, as in "
            "`metrics='cfa_<fate>'`, plan fewer contrasts, or add replicates.",
        )


def _fates(design: Design, segment: np.ndarray, anchor_codes: np.ndarray, fates: list[str], findings: Findings) -> None:
    """Report fates that a condition lacks."""
    for code, fate in enumerate(fates):
        anchors = anchor_codes == code if anchor_codes.max() >= 0 else segment == code + 1
        for place, name in enumerate(design.conditions):
            if not anchors[design.condition == place].any():
                count = np.count_nonzero(segment[design.condition == place] == code + 1)
                lack = f"{count:,} cells of {fate!r} but none of its anchors" if count else f"no cells of {fate!r}"
                findings.add(
                    "fate_absent",
                    "warning",
                    f"{name!r} has {lack}, so on its own it cannot reach that fate. That may be the result itself: "
                    "report the counts beside the scores.",
                )


def _graph(
    design: Design, walk: Walk, segment: np.ndarray, anchor_codes: np.ndarray, fates: list[str], findings: Findings
) -> None:
    """Notice graphs that were computed for each sample or condition, and refuse what would mislead."""
    codes = np.column_stack([design.condition, design.sample]).astype(float)
    inside = (design.sample >= 0).astype(float)[:, None]
    moments = walk.step(inside * np.hstack([inside, codes, codes**2]), design.sample >= 0)
    own = codes[design.sample >= 0]
    # The mean squared change of a label in one step is zero only if no edge crosses it.
    across_conditions, across_samples = (moments[:, 3:] - 2 * own * moments[:, 1:3] + own**2 * moments[:, :1]).max(
        axis=0
    ) > 1e-8
    if across_samples and not across_conditions:
        raise Refusal(
            "graph_per_condition",
            "Edges join the replicates of each condition but never two conditions. Replicates then share their "
            "condition's graph and its chance features, and no permutation of them is valid. Compute one graph for "
            "all cells, or one for each replicate.",
        )
    if across_samples:
        return
    for code, fate in enumerate(fates if anchor_codes.max() >= 0 else []):
        rows = np.arange(len(design.samples))
        lacking = np.isin(rows, design.sample[segment == code + 1]) & ~np.isin(
            rows, design.sample[anchor_codes == code]
        )
        if lacking.any():
            raise Refusal(
                "anchors_not_shared",
                f"Each sample has its own graph, and {listed(design.names(lacking))} has cells of {fate!r} but none of "
                "its anchors, so it would score a false 0. Choose anchors in each sample and pass them as `anchors`.",
            )
    sizes = np.bincount(design.sample[design.sample >= 0])
    findings.add(
        "graphs_separate",
        "warning" if sizes.max() > 2 * sizes.min() else "info",
        f"Each sample has its own graph, of {sizes.min():,} to {sizes.max():,} cells. More cells make "
        "shorter steps, which lowers DFR and SOF; subsample to equal sizes before computing the graphs.",
    )
