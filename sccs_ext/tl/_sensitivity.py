from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._analysis.fit import refit
from sccs_ext._core.fate.scores import STATUSES, defined_mean
from sccs_ext._core.markov.solver.absorption import MAX_HORIZON, check_horizon
from sccs_ext._core.model.sensitivity import Baseline, compare_horizons
from sccs_ext._core.model.solved import SolvedModel
from sccs_ext._inputs.columns import as_list
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE
from sccs_ext._utils import log
from sccs_ext._utils.arguments import check_count, check_number
from sccs_ext._utils.parallel import run_tasks

MAX_SETTINGS = 400


def sensitivity(
    adata: AnnData,
    *,
    horizons: Sequence[float] | None = None,
    anchor_quantiles: Sequence[float] | None = None,
    equal_anchors: bool | int | Sequence[int] = True,
    models: bool = True,
    n_jobs: int | None = None,
    key: str = "sccs",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Fit again over horizons, anchors and the other credible models, to see which conclusions hold throughout.

    The graph is prepared once, and each solution starts from earlier ones. Probabilities are proved to 1e-6, and
    more tightly where a small DFR needs it. Anchors that you gave to the fit stay as they are.

    Parameters
    ----------
    adata
        Data with a fit by :func:`future_fate`, not subset or reordered since.
    horizons
        Effective horizons. By default six, doubling from a quarter of the fit's.
    anchor_quantiles
        Each is tried at each horizon. By default 0.8, 0.85, 0.9 and 0.95, and the fit's. If the fit's anchors are the
        fates' cores, quantiles are taken within those, and the default is 0 (the whole core), 0.25 and 0.5.
    equal_anchors
        A quantile gives large fates more anchors, so also try this many for every fate, at the fit's horizon. True
        takes the smallest count of late anchors in the fit, if it has any; False leaves it out.
    models
        Also try, at the fit's horizon, every other model and ordering that the held-out check cannot dismiss.

    Returns
    -------
    AnnData or None
        Sets ``uns[key]["results"]["sensitivity"]``; see :func:`~sccs_ext.get.sensitivity` and
        :func:`~sccs_ext.get.conclusions`.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation(1000)
    >>> sccs.tl.future_fate(adata, root="Root", fates=["A", "B", "C"])
    >>> sccs.tl.sensitivity(adata)
    >>> list(sccs.get.conclusions(adata)["topic"])
    ['leading fate', 'ranking', 'size', 'cells', 'reach']
    """
    fit = Fit.current(adata, key, mode=FUTURE)
    output = fit.output("sensitivity", key_added)
    anchors = fit.anchors.iloc[: len(fit.fates)]
    used = fit.params.effective_horizon
    if horizons is None:
        horizons = [used * 2.0**power for power in range(-2, 4) if used * 2.0**power < MAX_HORIZON]
    if anchor_quantiles is None:
        anchor_quantiles = [0, 0.25, 0.5] if fit.takes_cores else [0.8, 0.85, 0.9, 0.95, fit.anchor_rule.quantile]
    horizons = sorted({check_horizon(h) for h in as_list(horizons)})
    quantiles = sorted({check_number("anchor_quantiles", q, low=0, high=1) for q in as_list(anchor_quantiles)})
    if isinstance(equal_anchors, bool):
        by_rule = anchors["n_anchors"][anchors["chosen_by"] == "ordering"]
        equal_anchors = [by_rule.min()] if equal_anchors and len(by_rule) else []
    counts = sorted({check_count("equal_anchors", count) for count in as_list(equal_anchors)})
    if not 0 < len(horizons) * len(quantiles) <= MAX_SETTINGS - len(counts):
        raise ValueError(
            f"{len(horizons)} horizons by {len(quantiles)} quantiles, and {len(counts)} counts, is not between 1 and "
            f"{MAX_SETTINGS} settings, each about half a fit. Give at least one horizon and quantile, or fewer."
        )

    start = log.info("computing sensitivity")
    model = refit.fitted_model(fit)
    root = fit.segment == 0
    baseline = Baseline(
        walked=model.walked,
        factors=model.factors,
        root=root,
        cfa=fit.matrix("cfa")[root],
        status=fit.codes("status", list(STATUSES))[root],
        min_reach=model.min_reach,
        upstream=fit.upstream[root],
        thresholds=fit.thresholds,
    )
    settings = []
    tasks = []
    for quantile in quantiles:
        settings.append(_setting(model, "quantile", anchor_quantile=quantile))
        tasks.append((model.walk, _late_anchors(fit, quantile=quantile), horizons, baseline))
    for count in counts:
        settings.append(_setting(model, "equal", anchor_count=float(count)))
        tasks.append((model.walk, _late_anchors(fit, quantile=1.0, min_cells=count), [used], baseline))
    results = list(run_tasks(compare_horizons, tasks, n_jobs, "Sensitivity"))
    for other in refit.credible_models(fit, model) if models else ():
        settings.append(_setting(other, "model"))
        solved = replace(baseline, walked=other.walked, factors=other.factors)
        results.append(compare_horizons(other.walk, other.anchor_codes, [used], solved))

    # These two are measured on the unguided walk before anchors absorb, so no setting moves them.
    fixed = {name: defined_mean(fit.values(name)[root]) for name in ("sof", "coverage")}
    parts = [
        pd.DataFrame({"effective_horizon": 0, **setting, "fate": fit.fates, **row, **fixed})
        for setting, rows in zip(settings, results, strict=True)
        for row in rows
    ]
    table = pd.concat(parts, ignore_index=True)
    record = {
        "params": {
            "horizons": horizons,
            "anchor_quantiles": quantiles,
            "equal_anchors": counts,
            "n_models": len(settings) - len(tasks),
        },
        "solver": {"error_bound": table["error_bound"].max()},
        "table": table,
        "fit": pd.DataFrame(
            {"fate": fit.fates, "cfa": defined_mean(baseline.cfa), "dfr": fit.values("dfr")[root].mean()}
        ),
    }
    result = output.commit(adata, record, copy=copy)
    log.finished(start, "a table for `get.sensitivity`")
    return result


def _setting(model: SolvedModel, rule: str, **values: float) -> dict[str, Any]:
    return {"anchor_rule": rule, "anchor_quantile": np.nan, "anchor_count": np.nan, **values, "model": model.name}


def _late_anchors(fit: Fit, **changes: Any) -> np.ndarray:
    """The anchors under another rule. A fit that left out stray labels still does."""
    rule = replace(fit.anchor_rule, **changes)
    if fit.takes_cores:
        rule = replace(rule, segment=np.where(fit.anchor_codes >= 0, fit.segment, 0))
    return rule.late(fit.values("ordering"))
