from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from sccs_ext._core.conditions.comparison import answer
from sccs_ext._core.conditions.jackknife import Scope, pseudo_values
from sccs_ext._core.conditions.replicate_bootstrap import cell_shifts
from sccs_ext._core.fate.instantaneous import positions
from sccs_ext._core.fate.rescoring import FutureModel, InstantModel
from sccs_ext._core.fate.scores import scale_ordering
from sccs_ext._core.markov.transition import build_walk
from sccs_ext._core.statistics.bins import quantile_bins
from sccs_ext._core.statistics.multiple_testing import holm
from sccs_ext._data.checks import design as design_checks
from sccs_ext._data.findings import Findings, listed
from sccs_ext._data.inputs.design import MIN_CELLS, read_design, read_questions
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import FUTURE
from sccs_ext._data.results.store import Output
from sccs_ext._utils import log
from sccs_ext._utils.arguments import Seed, check_choice, check_count, check_number

if TYPE_CHECKING:
    from anndata import AnnData

_TREND_BINS = 6


def compare_conditions(
    adata: AnnData,
    condition: str,
    replicate: str | None = None,
    *,
    paired: bool | None = None,
    block: str | None = None,
    conditions: Sequence[Any] | None = None,
    contrasts: Mapping[str, Mapping[Any, float]] | None = None,
    metrics: str | Sequence[str] | None = None,
    population: Any = None,
    estimator: Literal["refit", "pooled"] = "refit",
    interval: Literal["t", "bootstrap"] = "t",
    confidence: float = 0.95,
    n_permutations: int = 9999,
    min_cells: int = MIN_CELLS,
    n_jobs: int | None = None,
    rng: Seed = 0,
    key: str = "sccs",
    copy: bool = False,
) -> AnnData | None:
    """Test whether conditions differ in any metric, with the biological replicate as the unit.

    The effect is the difference between conditions, each fitted again on its own cells, and its interval comes from
    leaving out one replicate at a time. The test uses one value for each replicate that is computed without seeing the
    conditions, and permutes their labels, within blocks if there are any: in all ways if there are at most 100,000,
    and else at random. Three or more conditions get an omnibus test and all pairs. Holm's correction runs over the
    fates and contrasts of one metric, for the omnibus test, the pairs and the planned contrasts apart.

    Parameters
    ----------
    adata
        Data with one fit, of either mode, on the cells of all conditions.
    condition, replicate
        The `obs` columns of the conditions and of the biological samples.
    paired
        Required if replicate labels recur across conditions: True if each is the same donor or batch, False if they
        only number unrelated samples.
    block
        An `obs` column of donors or batches that hold several samples each.
    conditions
        Which conditions to compare, and their order. An effect is the later minus the earlier. By default, all, in
        the order of the column's categories, or sorted.
    contrasts
        Planned contrasts, each a name and weights that sum to 0: ``{"drugs": {"ctrl": -1, "a": 0.5, "b": 0.5}}``.
    metrics
        Metrics by any of their names, such as ``"cfa"`` or ``"cfa_Beta"``. By default all.
    population
        Other cells than the root: fates, labels, cell names, a mask, ``"selected"`` or ``"all"``.
    estimator
        With ``"refit"``, replicates' values are jackknife pseudo-values, and so can fall outside the metric's range.
        ``"pooled"`` averages the fit's own scores: its test is valid too, but it shrinks effects and misses changes
        in a fate's abundance.
    interval
        Take the standard error from the replicates, as Welch's or the paired t does, or from a hierarchical bootstrap
        of replicates and then cells, which is a little wider.
    confidence
        Level of the intervals, each on its own.
    n_permutations
        Number of random permutations, where they cannot be enumerated.
    min_cells
        A replicate with fewer cells in the population is left out, with a warning.
    n_jobs
        Number of joblib workers. No result depends on it.
    rng
        Seed for random permutations and the bootstrap.
    key
        The fit's ``key_added``.
    copy
        Write to a copy and return it.

    Returns
    -------
    AnnData or None
        Sets ``uns[key]["results"]["compare_conditions"]``; see :func:`~sccs_ext.get.comparison`,
        :func:`~sccs_ext.get.replicates` and :func:`~sccs_ext.get.condition_trends`.
    """
    check_choice("estimator", estimator, ("refit", "pooled"))
    check_choice("interval", interval, ("t", "bootstrap"))
    confidence = check_number("confidence", confidence, low=0, high=1, open=True)
    n_permutations = check_count("n_permutations", n_permutations, low=99, high=1_000_000)
    fit, findings, generator = Fit(adata, key), Findings(), np.random.default_rng(rng)
    measures, (chosen, described), selected = fit.measures(metrics), fit.population(population), fit.segment >= 0
    arguments = (condition, replicate, paired, block, conditions)
    design = read_design(adata, *arguments, chosen, selected, min_cells, findings)
    questions = read_questions(design, contrasts, findings)
    start = log.info("comparing conditions")
    walk = build_walk(fit.graph(), fit.outcome >= 0)
    n_tested = len({fate for _, fate in measures} - {None}) or 1
    design_checks.run(design, questions, walk, fit.segment, fit.outcome, fit.fates, n_tested, findings)

    pooled, ordering = np.column_stack([fit.measure(*m)[chosen] for m in measures]), fit.values("ordering")[chosen]
    ordered = ~np.isnan(ordering)
    bins = np.full(len(ordering), _TREND_BINS)  # a last bin, not shown, for cells without an ordering
    bins[ordered] = quantile_bins(ordering[ordered], _TREND_BINS)
    columns = [(metric.key, None if fate is None else fit.fates.index(fate)) for metric, fate in measures]
    whole = Scope(walk, _model(fit), columns, design.sample, selected | chosen, chosen, pooled, bins, _TREND_BINS + 1)
    samples = list(design.samples.index)
    means = tested = values = np.array([whole.means(sample) for sample in samples])
    own = [(whole, sample) for sample in samples]
    if estimator == "refit":
        parts = {
            name: whole.alone((design.condition == code) | design.shared) for code, name in enumerate(design.conditions)
        }
        blind, own = own, [(parts[name], sample) for sample, name in design.samples["condition"].items()]
        tested, values = np.split(pseudo_values(blind + own, n_jobs), 2)

    per_cell = [scope.values[scope.cells_of(sample)] for scope, sample in own]
    shifts = np.array([cell_shifts(part, generator) for part in per_cell]) if interval == "bootstrap" else None
    labels = pd.DataFrame({"metric": [m.key for m, _ in measures], "fate": [fate or "" for _, fate in measures]})
    options, answers = (
        (values[:, 0], tested[:, 0], shifts, n_permutations, confidence, int(generator.integers(2**32))),
        [],
    )
    for question in questions:
        asked = labels.assign(contrast=question.name).join(answer(partial(design.layout, question), *options))
        answers.append(asked.assign(test=question.test, earlier=question.earlier, later=question.later))
    table = pd.concat(answers).sort_index(kind="stable").reset_index(drop=True)
    table.insert(7, "padj", table.groupby(["metric", "test"])["pvalue"].transform(holm))
    if (lost := np.isnan(values + tested)[:, 0]).any():
        findings.add(
            "replicate_undefined",
            "warning",
            f"{listed(design.names(lost.any(axis=1)))} has no cell with a defined "
            f"{listed(labels['metric'][lost.any(axis=0)].unique())}, and is left out of those tests. Compare the "
            "reach too.",
        )

    rows = design.samples.merge(labels, how="cross")
    replicates = rows.assign(value=values[:, 0].ravel(), tested=tested[:, 0].ravel(), pooled=means[:, 0].ravel())
    replicates["n_undefined"] = np.concatenate([np.isnan(part).sum(axis=0) for part in per_cell])
    trends = [
        rows.assign(ordering=ordering[bins == b].mean(), value=values[:, b + 1].ravel())
        for b in np.unique(bins[ordered])
    ]
    params: dict[str, Any] = {
        "condition": condition,
        "replicate": replicate,
        "block": block,
        "conditions": design.conditions,
    }
    params |= {"design": design.kind, "population": described, "estimator": estimator, "interval": interval}
    params |= {"confidence": confidence, "min_cells": int(min_cells), "n_permutations": n_permutations}
    params["contrasts"] = [
        f"{q.name}: {q.weights.tolist()}" for q in questions if q.test == "planned" and q.weights is not None
    ]
    record = {"params": params, "table": table, "replicates": replicates, "diagnostics": findings.table}
    record["trends"] = pd.concat(trends) if trends else rows.assign(ordering=np.nan, value=np.nan)
    findings.warn()
    result = Output(key, "compare_conditions").commit(adata, record, copy=copy)
    log.finished(start, "tables for `get.comparison` and `get.replicates`")
    return result


def _model(fit: Fit) -> FutureModel | InstantModel:
    params, ordering = fit.params, fit.values("ordering")
    if fit.mode != FUTURE:
        scales = (params[name] for name in ("aligned_probability", "min_coverage", "typical_magnitude"))
        return InstantModel(positions(fit.segment, ordering), *scales)
    scaled = scale_ordering(ordering, fit.segment >= 0, params["ordering_scale"])
    probability = fit.matrix("probability", fit.outcomes)
    return FutureModel(
        fit.outcome, scaled, probability, len(fit.fates), params["effective_horizon"], params["min_reach"]
    )
