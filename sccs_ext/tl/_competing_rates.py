from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._core.observed import rates
from sccs_ext._core.statistics.multiple_testing import ALPHA
from sccs_ext._inputs.columns import as_list, text
from sccs_ext._inputs.observations import read_durations
from sccs_ext._store import ledger, quantities
from sccs_ext._store.fit import Fit
from sccs_ext._utils import log
from sccs_ext._utils.arguments import Seed, check_count, check_number
from sccs_ext._utils.findings import Findings, listed

_TIMES = 101


def competing_rates(
    adata: AnnData,
    duration: str,
    outcome: str,
    *,
    fates: Sequence[Any] | None = None,
    censored: Any = "censored",
    confidence: float = 0.95,
    n_draws: int = 1000,
    rng: Seed = 0,
    key: str = "sccs",
    key_added: str = "sccs_rates",
    copy: bool = False,
) -> AnnData | None:
    r"""Estimate the rate of each fate from cells that were followed over time. It needs no fit.

    With constant rates, :math:`P(\text{no exit by } t) = e^{-t \sum \lambda}` and fate :math:`f` is taken in the end
    with probability :math:`\lambda_f / \sum \lambda`. What is random is each rate; it is conditioned on the observed
    durations and outcomes, and on the rates being constant, which a posterior predictive check tests. Estimates are
    events over time at risk, and intervals come from the Gamma posterior under Jeffreys' prior. Every exit must be
    recorded, death too, and censoring must not depend on the fate.

    Parameters
    ----------
    adata
        Data with the observations in `obs`. Cells with neither a duration nor an outcome were not followed.
    duration, outcome
        The `obs` columns of the time until the exit or censoring, and of the exit's name.
    fates
        All exits. By default the outcomes of the fit, or without one the names that occur.
    censored
        The outcome label or labels of cells that were still undecided when last seen (``np.nan`` for a missing
        outcome), or the name of a Boolean column that marks them.
    n_draws
        Posterior draws, for the check and the bands of the incidence.
    key
        The fit whose outcomes are the default `fates`, if it exists.
    key_added
        Where in `uns` to store the result.

    Returns
    -------
    AnnData or None
        Sets ``uns[key_added]``; see :func:`~sccs_ext.get.rates` and :func:`~sccs_ext.get.incidence`.

    References
    ----------
    Aalen and Johansen (1978), An empirical transition matrix for non-homogeneous Markov chains based on censored
    observations, *Scandinavian Journal of Statistics* 5, 141-150.

    Examples
    --------
    {example_rates}
    >>> list(sccs.get.rates(adata)["fate"])
    ['A', 'B']
    """
    confidence = check_number("confidence", confidence, low=0, high=1, open=True)
    n_draws = check_count("n_draws", n_draws, low=100, high=20_000)
    ledger.check_key(adata, key_added, "competing_rates")
    fit = Fit.if_any(adata, key)
    findings = Findings()
    generator = np.random.default_rng(rng)
    known = list(dict.fromkeys(map(text, as_list(fates)))) if fates is not None else fit.outcome_names if fit else None
    time, event, names = read_durations(adata, duration, outcome, censored, known)

    start = log.info("computing competing rates")
    table = pd.DataFrame({"fate": names, **rates.rate_table(time, event, len(names), confidence)})
    each, overall = rates.constant_rate_check(time, event, len(names), n_draws, generator)
    table = table.assign(constant_p=np.where(table["n_events"] > 0, each, np.nan), constant_p_overall=overall)
    if overall < ALPHA:
        findings.add(
            "rates_not_constant",
            "warning",
            f"The rates change with time (posterior predictive p = {overall:.2g}, most clearly for "
            f"{listed(table['fate'][table['constant_p'] == table['constant_p'].min()])}), or the durations are "
            "coarsely rounded. The rates are then only averages, and the eventual probability can be wrong: report "
            "the observed incidence.",
        )
    else:
        findings.add("rates_constant", "ok", f"Constant rates fit (posterior predictive p = {overall:.2g}).")

    times = np.linspace(0, time.max(), _TIMES)
    drawn = rates.incidence(rates.draw_rates(table["n_events"].to_numpy(), time.sum(), n_draws, generator), times)
    low, high = np.quantile(drawn, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
    curves = {
        "incidence": rates.incidence(table["rate"].to_numpy(), times),
        "ci_low": low * (table["n_events"].to_numpy() > 0),
    }
    curves |= {"ci_high": high, "observed": rates.observed_incidence(time, event, len(names), times)}
    incidence = pd.DataFrame({"fate": np.repeat(names, _TIMES), "time": np.tile(times, len(names))})
    params = {"duration": duration, "outcome": outcome, "confidence": confidence, "n_draws": n_draws}
    record = {
        "mode": "competing_rates",
        "params": params | {"n_cells": len(time), "n_censored": int(np.count_nonzero(event < 0))},
        "meaning": quantities.RATES._asdict(),
        "table": table,
        "incidence": incidence.assign(**{name: values.T.ravel() for name, values in curves.items()}),
    }
    result = ledger.Output(key=key_added).commit(adata, record, findings, copy=copy)
    log.finished(start, f"uns[{key_added!r}]")
    return result
