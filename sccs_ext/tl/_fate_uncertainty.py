from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._analysis.fit import refit
from sccs_ext._analysis.uncertainty import supplied_draws
from sccs_ext._analysis.uncertainty.bootstrap import bootstrap_summary, check_bootstrap_memory
from sccs_ext._core.markov.graph import CosineGraph, Graph
from sccs_ext._core.model.solved import SolvedModel
from sccs_ext._core.uncertainty.draws import solve_supplied
from sccs_ext._core.uncertainty.intervals import REACH_METRICS, Intervals, ModelSpread
from sccs_ext._core.uncertainty.summary import CELL_METRICS, Estimate, Summary
from sccs_ext._exceptions import Refusal
from sccs_ext._store import quantities
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE, METRICS
from sccs_ext._utils import log
from sccs_ext._utils.arguments import Seed, check_count, check_number
from sccs_ext._utils.findings import Findings
from sccs_ext._utils.progress import progress

_FEW_DRAWS = 20
_LARGE_DISAGREEMENT = 0.25


def fate_uncertainty(
    adata: AnnData,
    *,
    n_draws: int | None = None,
    velocities: Iterable[Any] | None = None,
    graph_options: Mapping[str, Any] | None = None,
    graphs: Iterable[Any] | None = None,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    rng: Seed = 0,
    key: str = "sccs",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Measure how far the fate scores could move with other cells from the same tissue, or another credible model.

    These are **stability intervals**: they hold the score that another sample would give, and often miss the true
    probability, since they cannot see an error that every sample and model shares. Each lies about the fit's own
    score, and adds up to three sources of variation: which cells were caught (a Bayesian bootstrap), the other models
    that the held-out check cannot dismiss, and your posterior samples of the velocity. They leave out wrong labels,
    and variation between replicates. The fit's scores do not change.

    Parameters
    ----------
    adata
        Data with a fit by :func:`future_fate`, not subset or reordered since.
    n_draws
        Number of bootstrap draws, 200 by default.
    velocities
        Posterior samples of the velocity, as from veloVI: names of layers, or arrays of cells by genes. From a
        generator, only one is in memory at a time. Each gets its graph as by :func:`~sccs_ext.pp.velocity_graph`.
    graph_options
        The options with which the fit's graph was built, if scVelo built it and they were not the defaults.
    graphs
        Ready graphs of such samples instead, also from a generator. The `vkey` of a scVelo graph, or the `obsp` key of
        cosines, goes through the fit's model. A matrix of weights, its `obsp` key or a CellRank kernel is walked as it
        is. The fit's anchors and horizon are kept.
    n_jobs
        Number of joblib workers for the bootstrap, which uses threads even without. No result depends on it.

    Returns
    -------
    AnnData or None
        Sets these columns of :func:`~sccs_ext.get.cells`, and the root's table of :func:`~sccs_ext.get.uncertainty`.
        The last three groups describe your samples if you passed any, and else the bootstrap.

        ``cfa_low_<fate>``, ``cfa_high_<fate>``, ``dfr_low``, ``dfr_high``
            Stability intervals. They are NaN for cells whose fate is given by their label or as anchors, and for a CFA
            that is undefined in over half of the draws. DFR's is NaN under the original model and with `transition`,
            where no resampling shows how far it moves.
        ``predictive_probability_<fate>``, ``predictive_cfa_<fate>``
            The mean probability over the draws, and its CFA.
        ``dominant_stability``
            For a committed cell, the share of draws in which its dominant fate is still the highest.
        ``fate_entropy``, ``outcome_entropy``, ``model_entropy``
            The predictive CFA's entropy, from 0 to 1, and its parts: the outcome is open, and the draws disagree.

    References
    ----------
    Rubin (1981), The Bayesian bootstrap, *The Annals of Statistics* 9, 130-134.

    Examples
    --------
    {example_fit}
    >>> sccs.tl.fate_uncertainty(adata)
    >>> table = sccs.get.uncertainty(adata)
    >>> bool(table.eval("ci_low < estimate < ci_high").all())
    True
    """
    fit = Fit.current(adata, key, mode=FUTURE)
    output = fit.output("fate_uncertainty", key_added)
    findings = Findings()
    confidence = check_number("confidence", confidence, low=0, high=1, open=True)
    n_draws = check_count("n_draws", 200 if n_draws is None else n_draws, low=2, high=supplied_draws.MAX_DRAWS)
    if velocities is not None and graphs is not None:
        raise Refusal("argument_invalid", "Pass the samples as `velocities` or as `graphs`, not both.")
    if velocities is None and graph_options is not None:
        raise Refusal("argument_invalid", "`graph_options` is for the graphs of `velocities`. Leave it out.")
    fit.require_intact()
    check_bootstrap_memory(fit)

    start = log.info("computing fate uncertainty")
    model = refit.fitted_model(fit)
    estimate = Estimate.of(model, fit.codes("dominant_fate", fit.fates))
    guided = fit.is_guided
    supplied = None
    if velocities is not None:
        graphs_of_samples = supplied_draws.build_graphs(fit, velocities, graph_options or {}, findings)
        supplied = _summarise_supplied(fit, model, estimate, graphs_of_samples, findings)
    elif graphs is not None:
        supplied = _summarise_supplied(
            fit, model, estimate, supplied_draws.read_graphs(fit, graphs, findings), findings
        )
    intervals = Intervals(
        models=ModelSpread.of(model, refit.credible_models(fit, model), estimate),
        cells=bootstrap_summary(fit, model, partial(Summary, estimate), n_draws=n_draws, rng=rng, n_jobs=n_jobs),
        velocity=supplied,
        guided=guided,
        confidence=confidence,
    )
    # On a velocity's own weights, reach hangs on traps that move when the velocity is estimated again.
    withheld = () if guided else REACH_METRICS
    _add_findings(fit, intervals, withheld, findings)

    described = supplied or intervals.cells
    for name, values in (described.predictive() | _cell_intervals(fit, intervals, withheld)).items():
        if values.ndim == 1:
            output.column(name, values)
        else:
            output.columns(name, fit.fates, values)
    record = {
        "params": {
            "n_draws": n_draws,
            "draws": "Bayesian bootstrap",
            "n_supplied": len(supplied or ()),
            "models": intervals.models.names,
            "confidence": confidence,
        },
        "meaning": quantities.PARAMETER._asdict(),
        "solver": {"error_bound": max(intervals.cells.error_bound, described.error_bound)},
        "table": _root_table(fit, intervals, described, withheld),
        "diagnostics": findings.table.query("level != 'ok'").drop_duplicates(),
    }
    result = output.commit(adata, record, findings, copy=copy)
    log.finished(start, "stability intervals and entropies for `get.cells`, and a table for `get.uncertainty`")
    return result


def _summarise_supplied(
    fit: Fit, model: SolvedModel, estimate: Estimate, graphs: Iterable[Graph], findings: Findings
) -> Summary:
    summary = Summary(estimate)
    any_cosines = False
    with progress("Samples", graphs) as bar:
        for graph in bar:
            any_cosines |= isinstance(graph, CosineGraph)
            summary.add(solve_supplied(model, refit.walk_on(fit, graph)))
    if any_cosines and fit.is_guided and not fit.model.velocity_weight:
        findings.add(
            "velocity_unused",
            "warning",
            "The fit's model gives the velocity no weight, so samples of it add nothing to the intervals. Leave them "
            "out, or fit again with `velocity_weight=2`.",
        )
    return summary


def _add_findings(fit: Fit, intervals: Intervals, withheld: tuple[str, ...], findings: Findings) -> None:
    fewest = min(len(intervals.cells), len(intervals.velocity or intervals.cells))
    if fewest < _FEW_DRAWS:
        message = (
            f"{fewest} draws are too few to measure a spread well, so the intervals are rough and wider than need be."
        )
        findings.add("draws_few", "warning", f"{message} Use at least {_FEW_DRAWS}.")
    if withheld:
        findings.add(
            "intervals_withheld",
            "info",
            "DFR, RC, UFP and the probabilities get no interval. On a velocity's own weights they move more between "
            "samples than any resampling shows. Fit with the default model, without `transition`, to get them.",
        )
    gaps = np.nan_to_num(np.abs(intervals.models.all_models.root_draws("cfa") - intervals.cells.estimate.means["cfa"]))
    if gaps.max() > _LARGE_DISAGREEMENT:
        model, fate = np.unravel_index(gaps.argmax(), gaps.shape)
        findings.add(
            "intervals_widened",
            "info",
            f"The credible model {intervals.models.names[model]!r} moves the root's CFA for {fit.fates[fate]!r} by "
            f"{gaps.max():.2f}, and the intervals are wide because of it. More draws will not narrow them.",
        )


def _cell_intervals(fit: Fit, intervals: Intervals, withheld: tuple[str, ...]) -> dict[str, np.ndarray]:
    # An anchor's CFA of 1 is given, not estimated; and a stray cell of a fate may be an anchor in the next sample.
    given = (fit.anchor_codes >= 0) | (fit.takes_cores & (fit.segment > 0))
    columns = {}
    for name in CELL_METRICS:
        for end, values in zip(("low", "high"), intervals.cell_interval(name), strict=True):
            values[given | (name in withheld)] = np.nan
            columns[f"{name}_{end}"] = values
    return columns


def _root_table(fit: Fit, intervals: Intervals, described: Summary, withheld: tuple[str, ...]) -> pd.DataFrame:
    parts = []
    for name, estimate in described.estimate.means.items():
        per_fate = METRICS[name].per_fate
        draws = pd.DataFrame(described.root_draws(name))
        low, high = intervals.root_interval(name)
        shown = np.nan if name in withheld else 1.0
        part = {
            "metric": name,
            "fate": fit.fates if per_fate else [""],
            "estimate": estimate,
            "mean": draws.mean(),
            "ci_low": shown * low,
            "ci_high": shown * high,
            "leads": (draws.eq(draws.max(axis=1), axis=0) & (draws > 0)).mean() if per_fate else np.nan,
            **{f"from_{source}": shown * share for source, share in intervals.root_shares(name).items()},
        }
        parts.append(pd.DataFrame(part))
    return pd.concat(parts)
