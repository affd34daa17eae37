from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from sccs_ext._core.conditions.comparison import answer
from sccs_ext._core.conditions.jackknife import ScoredGraph, pseudo_values
from sccs_ext._core.conditions.replicate_bootstrap import cell_shifts
from sccs_ext._core.fate.instantaneous import positions
from sccs_ext._core.fate.rescoring import FutureModel, InstantModel
from sccs_ext._core.fate.scores import scale_ordering
from sccs_ext._core.markov.walk import Walk
from sccs_ext._core.statistics.bins import quantile_bins
from sccs_ext._core.statistics.multiple_testing import holm
from sccs_ext._data import refit
from sccs_ext._data.checks import design as design_checks
from sccs_ext._data.findings import Findings, listed
from sccs_ext._data.inputs.cell_sets import Cells
from sccs_ext._data.inputs.columns import categories
from sccs_ext._data.inputs.design import MIN_CELLS, Design, Hypothesis, read_design, read_hypotheses
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import FUTURE, Metric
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
    population: Cells | None = None,
    estimator: Literal["refit", "pooled"] = "refit",
    interval: Literal["t", "bootstrap"] = "t",
    confidence: float = 0.95,
    n_permutations: int = 9999,
    min_cells: int = MIN_CELLS,
    n_jobs: int | None = None,
    rng: Seed = 0,
    key: str = "sccs",
    key_added: str | None = None,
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
    key_added
        A name for this result, to keep it beside others of this tool. Pass it as `result` to the tables and plots.
        By default it takes the tool's name. An earlier result of the same name is replaced.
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
    fit = Fit.current(adata, key)
    output = fit.output("compare_conditions", key_added)
    findings = Findings()
    generator = np.random.default_rng(rng)
    measures = [measure for measure in fit.measures(metrics) if measure[0].key != "priming"]
    chosen, described = fit.population(population)
    selected = fit.segment >= 0
    design = read_design(adata, condition, replicate, paired, block, conditions, chosen, selected, min_cells, findings)
    hypotheses = read_hypotheses(design, contrasts, findings)
    start = log.info("comparing conditions")
    walk = refit.fate_walk(fit)
    n_tested = len({fate for _, fate in measures} - {None}) or 1
    design_checks.run(design, hypotheses, walk, fit.segment, fit.anchor_codes, fit.fates, n_tested, findings)

    whole, bin_centres = _scored_graph(fit, design, walk=walk, measures=measures, population=chosen)
    values = _replicate_values(whole, design, estimator=estimator, n_jobs=n_jobs)
    labels = pd.DataFrame({"metric": [m.key for m, _ in measures], "fate": [fate or "" for _, fate in measures]})
    table = _test(
        design,
        hypotheses,
        values,
        labels,
        interval=interval,
        n_permutations=n_permutations,
        confidence=confidence,
        rng=generator,
    )
    _report_undefined(design, values, labels, findings)

    params: dict[str, Any] = {
        "condition": condition,
        "replicate": replicate,
        "block": block,
        "conditions": design.conditions,
    }
    params |= {"design": design.kind, "population": described, "estimator": estimator, "interval": interval}
    params |= {"confidence": confidence, "min_cells": int(min_cells), "n_permutations": n_permutations}
    params["contrasts"] = [
        f"{q.name}: {q.weights.tolist()}" for q in hypotheses if q.test == "planned" and q.weights is not None
    ]
    rows = design.samples.merge(labels, how="cross")
    record = {
        "params": params,
        "table": table,
        "replicates": _replicate_table(rows, values),
        "trends": _trend_table(rows, values, bin_centres),
        "diagnostics": findings.table,
    }
    _note_design(output, adata, design, condition=condition, replicate=replicate, block=block)
    findings.warn()
    result = output.commit(adata, record, copy=copy)
    log.finished(start, "tables for `get.comparison` and `get.replicates`")
    return result


def _note_design(output: Output, adata: AnnData, design: Design, **columns: str | None) -> None:
    """Remember each cell's labels, so that plots survive a renaming and the report notices a regrouping."""
    for role, name in columns.items():
        if name is not None:
            labels = categories(adata.obs[name])
            used = design.conditions if role == "condition" else labels.categories
            output.depends_on_labels(role=role, key=name, labels=labels.set_categories(used))


@dataclass(frozen=True, kw_only=True)
class _ReplicateValues:
    """Replicates by bins (all cells first) by measures; and each replicate's cells by measures."""

    pooled: np.ndarray
    tested: np.ndarray
    estimated: np.ndarray
    per_cell: list[np.ndarray]


def _scored_graph(
    fit: Fit, design: Design, *, walk: Walk, measures: list[tuple[Metric, str | None]], population: np.ndarray
) -> tuple[ScoredGraph, dict[int, float]]:
    """The whole graph with the fit's scores, and the mean ordering of each bin of the population."""
    ordering = fit.values("ordering")[population]
    ordered = ~np.isnan(ordering)
    bins = np.full(len(ordering), _TREND_BINS)  # a last bin, not shown, for cells without an ordering
    bins[ordered] = quantile_bins(ordering[ordered], _TREND_BINS)
    whole = ScoredGraph(
        walk=walk,
        model=_model(fit),
        columns=[(metric.key, None if fate is None else fit.fates.index(fate)) for metric, fate in measures],
        sample=design.sample,
        walked=(fit.segment >= 0) | population,
        population=population,
        values=np.column_stack([fit.measure(*measure)[population] for measure in measures]),
        bins=bins,
        n_bins=_TREND_BINS + 1,
    )
    return whole, {code: ordering[bins == code].mean() for code in np.unique(bins[ordered])}


def _replicate_values(whole: ScoredGraph, design: Design, *, estimator: str, n_jobs: int | None) -> _ReplicateValues:
    samples = list(design.samples.index)
    pooled = np.array([whole.means(sample) for sample in samples])
    blind = [(whole, sample) for sample in samples]
    own = blind
    tested = pooled
    estimated = pooled
    if estimator == "refit":
        parts = {
            name: whole.alone((design.condition == code) | design.shared) for code, name in enumerate(design.conditions)
        }
        own = [(parts[name], sample) for sample, name in design.samples["condition"].items()]
        tested, estimated = np.split(pseudo_values(blind + own, n_jobs), 2)
    per_cell = [graph.values[graph.cells_of(sample)] for graph, sample in own]
    return _ReplicateValues(pooled=pooled, tested=tested, estimated=estimated, per_cell=per_cell)


def _test(
    design: Design,
    hypotheses: list[Hypothesis],
    values: _ReplicateValues,
    labels: pd.DataFrame,
    *,
    interval: str,
    n_permutations: int,
    confidence: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    shifts = np.array([cell_shifts(part, rng) for part in values.per_cell]) if interval == "bootstrap" else None
    seed = int(rng.integers(2**32))
    parts = []
    for hypothesis in hypotheses:
        results = answer(
            layout_of=partial(design.layout, hypothesis),
            values=values.estimated[:, 0],
            tested=values.tested[:, 0],
            shifts=shifts,
            n_permutations=n_permutations,
            confidence=confidence,
            seed=seed,
        )
        part = labels.assign(contrast=hypothesis.name).join(results)
        parts.append(part.assign(test=hypothesis.test, earlier=hypothesis.earlier, later=hypothesis.later))
    table = pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)
    table.insert(7, "padj", table.groupby(["metric", "test"])["pvalue"].transform(holm))
    return table


def _report_undefined(design: Design, values: _ReplicateValues, labels: pd.DataFrame, findings: Findings) -> None:
    lost = np.isnan(values.estimated + values.tested)[:, 0]
    if lost.any():
        findings.add(
            "replicate_undefined",
            "warning",
            f"{listed(design.names(lost.any(axis=1)))} has no cell with a defined "
            f"{listed(labels['metric'][lost.any(axis=0)].unique())}, and is left out of those tests. Compare the "
            "reach too.",
        )


def _replicate_table(rows: pd.DataFrame, values: _ReplicateValues) -> pd.DataFrame:
    return rows.assign(
        value=values.estimated[:, 0].ravel(),
        tested=values.tested[:, 0].ravel(),
        pooled=values.pooled[:, 0].ravel(),
        n_undefined=np.concatenate([np.isnan(part).sum(axis=0) for part in values.per_cell]),
    )


def _trend_table(rows: pd.DataFrame, values: _ReplicateValues, bin_centres: dict[int, float]) -> pd.DataFrame:
    parts = [
        rows.assign(ordering=centre, value=values.estimated[:, code + 1].ravel())
        for code, centre in bin_centres.items()
    ]
    return pd.concat(parts) if parts else rows.assign(ordering=np.nan, value=np.nan)


def _model(fit: Fit) -> FutureModel | InstantModel:
    params = fit.params
    ordering = fit.values("ordering")
    if fit.mode != FUTURE:
        return InstantModel(
            position=positions(fit.segment, ordering),
            aligned=params["aligned_probability"],
            min_coverage=params["min_coverage"],
            typical=params["typical_magnitude"],
        )
    scaled = scale_ordering(ordering, fit.segment >= 0, params["ordering_scale"])
    probability = fit.matrix("probability", fit.outcome_names)
    return FutureModel(
        anchor_codes=fit.anchor_codes,
        scaled=scaled,
        probability=probability,
        n_fates=len(fit.fates),
        horizon=params["effective_horizon"],
        min_reach=params["min_reach"],
    )
