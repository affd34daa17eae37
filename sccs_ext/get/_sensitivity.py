"""The sensitivity grid, and what it lets one conclude."""

from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._store.fit import Fit

_STEADY_CFA = 0.1
_STEADY_CELLS = 0.9


def sensitivity(adata: AnnData, *, key: str = "sccs", result: str | None = None) -> pd.DataFrame:
    """Get the root's means under each setting of :func:`~sccs_ext.tl.sensitivity`.

    Returns
    -------
    pandas.DataFrame
        One row for each setting and ``fate``. A setting is an ``effective_horizon`` and an ``anchor_rule``, with its
        ``anchor_quantile`` or ``anchor_count``; ``n_anchors`` is the count really used. The root mean of each metric
        follows, and the root cells' agreement with the fit: Pearson's ``cfa_correlation``, the mean absolute
        ``cfa_change``, and the shares that keep their highest fate (``top_fate_agreement``) and their status.
    """
    return Fit(adata, key, result=result).table("sensitivity")


def conclusions(adata: AnnData, *, key: str = "sccs", result: str | None = None) -> pd.DataFrame:
    """Get the fit's conclusions about the root, and whether each holds under every setting tried.

    Returns
    -------
    pandas.DataFrame
        With the ``topic``, whether it ``holds`` throughout, and a plain ``statement``.
    """
    fit = Fit(adata, key, result=result)
    table = fit.table("sensitivity")
    base = fit.table("sensitivity", "fit")
    cfa = table["cfa"].to_numpy().reshape(-1, len(base))
    fitted = base["cfa"].to_numpy()
    settings = table.iloc[:: len(base)]
    names = base["fate"].tolist()
    total = len(cfa)
    rows = []

    def count(kept: np.ndarray) -> str:
        return f"all {total} settings" if kept.all() else f"only {kept.sum()} of {total} settings"

    if not np.isnan(fitted).any():
        ranked = np.argsort(-fitted, kind="stable")
        ahead = {(a, b): cfa[:, a] > cfa[:, b] for a, b in combinations(ranked, 2)}
        leads = np.all([ahead[ranked[0], other] for other in ranked[1:]], axis=0)
        rows.append(("leading fate", leads.all(), f"{names[ranked[0]]} has the highest root CFA in {count(leads)}."))
        if len(names) > 2:
            kept = np.all(list(ahead.values()), axis=0)
            swaps = [f"{names[b]} and {names[a]}" for (a, b), held in ahead.items() if not held.all()]
            order = " > ".join(names[place] for place in ranked)
            unsettled = f" Unsettled: {'; '.join(swaps[:4])}{'; ...' * (len(swaps) > 4)}." if swaps else ""
            rows.append(("ranking", kept.all(), f"The order {order} is kept in {count(kept)}.{unsettled}"))
        change = np.abs(cfa - fitted)
        worst = np.nan_to_num(change, nan=0).max(axis=0).argmax()
        steady = (change <= _STEADY_CFA).all(axis=1)
        span = (
            f"{names[worst]} moves most, from {np.fmin.reduce(cfa[:, worst]):.2f} to "
            f"{np.fmax.reduce(cfa[:, worst]):.2f}"
        )
        rows.append(("size", steady.all(), f"Root CFA is within {_STEADY_CFA} of the fit in {count(steady)}; {span}."))
        agreement = settings["top_fate_agreement"]
        kept = agreement.to_numpy() >= _STEADY_CELLS
        statement = f"{_STEADY_CELLS:.0%} of root cells keep their highest fate in {count(kept)}"
        rows.append(("cells", kept.all(), f"{statement}; the least is {agreement.min():.0%}."))
    dfr = settings["dfr"]
    threshold = fit.thresholds.reach
    high = base["dfr"][0] >= threshold
    kept = (dfr.to_numpy() >= threshold) == high
    statement = f"Root DFR is {'at least' if high else 'below'} {threshold} in {count(kept)}"
    rows.append(("reach", kept.all(), f"{statement}; it runs from {dfr.min():.2f} to {dfr.max():.2f}."))
    return pd.DataFrame(rows, columns=["topic", "holds", "statement"])
