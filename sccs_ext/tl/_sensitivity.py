from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sccs_ext._core.fate.anchors import choose_anchors
from sccs_ext._core.fate.scores import STATUSES, defined_mean
from sccs_ext._core.fate.sensitivity import Baseline, compare_horizons
from sccs_ext._core.markov.solver.absorption import MAX_HORIZON, check_horizon
from sccs_ext._core.markov.transition import build_walk
from sccs_ext._data.inputs.columns import as_list
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import FUTURE
from sccs_ext._utils import log
from sccs_ext._utils.arguments import check_count, check_number
from sccs_ext._utils.parallel import run_tasks

if TYPE_CHECKING:
    from anndata import AnnData

MAX_SETTINGS = 400


def sensitivity(
    adata: AnnData,
    *,
    horizons: Sequence[float] | None = None,
    anchor_quantiles: Sequence[float] | None = None,
    equal_anchors: bool | int | Sequence[int] = True,
    n_jobs: int | None = None,
    key: str = "sccs",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Fit again over horizons and anchor rules, to see which conclusions hold throughout.

    The graph is prepared once, and each solution starts from earlier ones. Probabilities are proved to 1e-6, and
    more tightly where a small DFR needs it. Anchors that you gave to the fit stay as they are.

    Parameters
    ----------
    adata
        Data with a fit by :func:`future_fate`, not subset or reordered since.
    horizons
        Effective horizons. By default six, doubling from a quarter of the fit's.
    anchor_quantiles
        Each is tried at each horizon. By default 0.8, 0.85, 0.9 and 0.95, and the fit's.
    equal_anchors
        A quantile gives large fates more anchors, so also try this many for every fate, at the fit's horizon. True
        takes the smallest count in the fit; False leaves it out.
    n_jobs
        Number of joblib workers. No result depends on it.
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
        Sets ``uns[key]["results"]["sensitivity"]``; see :func:`~sccs_ext.get.sensitivity` and
        :func:`~sccs_ext.get.conclusions`.
    """
    fit = Fit.current(adata, key, mode=FUTURE)
    output = fit.output("sensitivity", key_added)
    params = fit.params
    anchors = fit.record["anchors"].iloc[: len(fit.fates)]
    used = params["effective_horizon"]
    if horizons is None:
        horizons = [used * 2.0**power for power in range(-2, 4) if used * 2.0**power < MAX_HORIZON]
    if anchor_quantiles is None:
        anchor_quantiles = [0.8, 0.85, 0.9, 0.95, params["anchor_quantile"]]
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
    walk = build_walk(fit.graph(), fit.anchor_codes >= 0)
    root = fit.segment == 0
    status = fit.codes("status", list(STATUSES))[root]
    baseline = Baseline(
        probability=fit.matrix("probability", fit.outcome_names),
        root=root,
        cfa=fit.matrix("cfa")[root],
        status=status,
        min_reach=params["min_reach"],
    )
    rules = [("quantile", q, params["min_anchor_cells"], horizons) for q in quantiles]
    rules += [("equal", 1.0, count, [used]) for count in counts]
    ordering = fit.values("ordering")
    given = fit.given
    tasks = [(walk, choose_anchors(fit.segment, ordering, given, q, least), hs, baseline) for _, q, least, hs in rules]
    # These two are measured before anchors absorb, so no setting moves them.
    fixed = {name: defined_mean(fit.values(name)[root]) for name in ("sof", "coverage")}
    parts = []
    for (rule, q, least, _), rows in zip(rules, run_tasks(compare_horizons, tasks, n_jobs, "Sensitivity"), strict=True):
        setting = {"anchor_rule": rule, "anchor_quantile": np.nan, "anchor_count": float(least), "fate": fit.fates}
        if rule == "quantile":
            setting |= {"anchor_quantile": q, "anchor_count": np.nan}
        parts += [pd.DataFrame({"effective_horizon": 0, **setting, **row, **fixed}) for row in rows]
    table = pd.concat(parts, ignore_index=True)
    record = {
        "params": {"horizons": horizons, "anchor_quantiles": quantiles, "equal_anchors": counts},
        "solver": {"error_bound": table["error_bound"].max()},
        "table": table,
        "fit": pd.DataFrame(
            {"fate": fit.fates, "cfa": defined_mean(baseline.cfa), "dfr": fit.values("dfr")[root].mean()}
        ),
    }
    result = output.commit(adata, record, copy=copy)
    log.finished(start, "a table for `get.sensitivity`")
    return result
