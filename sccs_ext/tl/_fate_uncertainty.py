from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from sccs_ext._core.fate.draws import Draw, DrawSampler, Summary, Tails, bootstrap_tail
from sccs_ext._core.fate.scores import defined_mean
from sccs_ext._core.markov.graph import Graph
from sccs_ext._data import refit
from sccs_ext._data.findings import Findings
from sccs_ext._data.inputs.graph import read_graph
from sccs_ext._data.results import quantities
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import FUTURE, METRICS
from sccs_ext._utils import log
from sccs_ext._utils.arguments import Seed, check_count, check_memory, check_number
from sccs_ext._utils.parallel import run_tasks

if TYPE_CHECKING:
    from anndata import AnnData

MAX_DRAWS = 10_000


def fate_uncertainty(
    adata: AnnData,
    *,
    n_draws: int | None = None,
    graphs: Iterable[Any] | None = None,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    rng: Seed = 0,
    key: str = "sccs",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Measure how much the fate probabilities hang on the cells and velocities that happened to be measured.

    What is random is the fate probability itself; it is conditioned on the measured cells and their velocities. By
    default each draw is a Bayesian bootstrap: every cell gets an exponential weight, steps towards it are scaled by
    that weight, and anchors are chosen again. A cell's percentile interval is widened, as by Student's t, if it has
    few likely neighbours. The intervals leave out a wrong velocity model, the error in a cell's own velocity, and
    variation between replicates. The fit's scores do not change.

    Parameters
    ----------
    adata
        Data with a fit by :func:`future_fate`, not subset or reordered since.
    n_draws
        Number of bootstrap draws, 200 by default.
    graphs
        Your own draws instead, one for each posterior sample of the velocity: each the `vkey` of a scVelo graph, an
        `obsp` key, a matrix or a CellRank kernel. The fit's anchors are kept.
    confidence
        Level of the intervals.
    n_jobs
        Number of joblib workers. No result depends on it.
    rng
        Seed for the bootstrap.
    key
        The fit's ``key_added``.
    key_added
        A name for this result, to keep it beside others of this tool. Pass it as `result` to the tables and plots.
        Its columns then start with that name. By default it takes the tool's name.
        An earlier result of the same name is replaced.
    copy
        Write to a copy and return it.

    Returns
    -------
    AnnData or None
        Sets these columns of :func:`~sccs_ext.get.cells`, and the root's table of :func:`~sccs_ext.get.uncertainty`.

        ``predictive_probability_<fate>``, ``predictive_cfa_<fate>``
            The mean probability over the draws, and its CFA.
        ``cfa_low_<fate>``, ``cfa_high_<fate>``, ``dfr_low``, ``dfr_high``
            Intervals. CFA's is NaN if it is undefined in over half of the draws.
        ``dominant_stability``
            For a committed cell, the share of draws in which its dominant fate is still the highest.
        ``fate_entropy``, ``outcome_entropy``, ``model_entropy``
            The predictive CFA's entropy, from 0 to 1, and its parts: the outcome is open, and the draws disagree.
    """
    fit = Fit.current(adata, key, mode=FUTURE)
    output = fit.output("fate_uncertainty", key_added)
    findings = Findings()
    confidence = check_number("confidence", confidence, low=0, high=1, open=True)
    params = fit.params
    if graphs is not None and n_draws is not None:
        raise ValueError("`graphs` are the draws. Leave out `n_draws`.")
    fit.require_intact()
    supplied = None if graphs is None else _read_graphs(adata, graphs, params["vkey"], findings)
    count = (
        len(supplied)
        if supplied
        else check_count("n_draws", 200 if n_draws is None else n_draws, low=2, high=MAX_DRAWS)
    )
    size = 8.0 * adata.n_obs * (len(fit.fates) + 1) * Tails.depth(count, confidence)
    check_memory(f"Keeping the tails of {count:,} draws", size, "Lower `n_draws`.")
    if count * (1 - confidence) < 1.99:
        findings.add(
            "draws_few",
            "warning",
            f"{count} draws are too few for {confidence:.0%} intervals, which come out too narrow. "
            f"Use at least {round(2 / (1 - confidence))}.",
        )

    start = log.info("computing fate uncertainty")
    model = refit.fitted_model(fit)
    sampler = DrawSampler(model=model)
    draws: Iterator[Draw]
    root_tail = (1 - confidence) / 2
    tails = np.full(adata.n_obs, root_tail)
    if supplied:
        draws = run_tasks(
            DrawSampler.supplied, [(sampler, refit.walk_on(fit, graph)) for graph in supplied], n_jobs, "Draws"
        )
    else:
        seeds = np.random.default_rng(rng).integers(2**63, size=count)
        draws = run_tasks(DrawSampler.bootstrap, [(sampler, seed) for seed in seeds], n_jobs, "Draws")
        root_tail = float(bootstrap_tail(confidence, count))
        tails = bootstrap_tail(confidence, count, model.walk.effective_neighbours())
    summary = Summary(fit.codes("dominant_fate", fit.fates), len(fit.fates), count, confidence)
    for draw in draws:
        summary.add(draw)

    for name, values in summary.cells(params["min_reach"], tails).items():
        if values.ndim == 1:
            output.column(name, values)
        else:
            output.columns(name, fit.fates, values)
    record = {
        "params": {
            "n_draws": count,
            "draws": "supplied graphs" if supplied else "Bayesian bootstrap",
            "confidence": confidence,
        },
        "meaning": quantities.PARAMETER._asdict(),
        "solver": {"error_bound": summary.error_bound},
        "table": _root_table(fit, summary, root_tail),
        "diagnostics": findings.table.query("level != 'ok'").drop_duplicates(),
    }
    findings.warn()
    result = output.commit(adata, record, copy=copy)
    log.finished(start, "intervals and entropies for `get.cells`, and a table for `get.uncertainty`")
    return result


def _read_graphs(adata: AnnData, graphs: Any, vkey: str, findings: Findings) -> list[Graph]:
    single = isinstance(graphs, str) or sparse.issparse(graphs) or getattr(graphs, "ndim", 0) == 2
    items = [] if single or not isinstance(graphs, Iterable) else list(graphs)
    if not 2 <= len(items) <= MAX_DRAWS:
        raise ValueError(f"`graphs` must be a list of 2 to {MAX_DRAWS:,} graphs, one for each draw.")
    read = []
    for item in items:
        is_vkey = isinstance(item, str) and (f"{item}_graph" in adata.uns or f"{item}_graph" in adata.obsp)
        read.append(read_graph(adata, None if is_vkey else item, item if is_vkey else vkey, None, findings).graph)
    return read


def _root_table(fit: Fit, summary: Summary, tail: float) -> pd.DataFrame:
    parts = []
    for name in summary.roots[0]:
        metric = METRICS[name]
        draws = pd.DataFrame([np.atleast_1d(root[name]) for root in summary.roots])
        fates = fit.fates if metric.per_fate else [None]
        part = {
            "metric": name,
            "fate": [fate or "" for fate in fates],
            "estimate": [float(defined_mean(fit.measure(metric, fate)[fit.segment == 0])) for fate in fates],
            "mean": draws.mean(),
            "ci_low": draws.quantile(tail),
            "ci_high": draws.quantile(1 - tail),
            "leads": (draws.eq(draws.max(axis=1), axis=0) & (draws > 0)).mean() if metric.per_fate else np.nan,
        }
        parts.append(pd.DataFrame(part))
    return pd.concat(parts)
