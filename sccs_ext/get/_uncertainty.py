"""Present state, future fate, and intervals."""

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE


def state_assignment(adata: AnnData, *, key: str = "sccs", result: str | None = None) -> pd.DataFrame:
    """Get the check of the model behind :func:`~sccs_ext.tl.state_assignment`, out of fold.

    Returns
    -------
    pandas.DataFrame
        For each labelled ``segment`` of ``n_cells``, the ``share`` ``assigned`` to each segment and the mean
        ``posterior`` of it. The model's ``accuracy``, ``log_loss``, ``base_log_loss`` and ``calibration_error`` repeat.
    """
    return Fit(adata, key, result=result).table("state_assignment")


def uncertainty(adata: AnnData, *, key: str = "sccs", result: str | None = None) -> pd.DataFrame:
    """Get the stability intervals of the root's means, from :func:`~sccs_ext.tl.fate_uncertainty`.

    An interval says how far a score would move with other cells from the same tissue. It does not say where the true
    probability lies. :func:`~sccs_ext.pl.intervals` draws this table.

    Returns
    -------
    pandas.DataFrame
        For each ``metric`` and ``fate``: the fit's ``estimate``, its ``ci_low`` and ``ci_high``, the share of draws in
        which that fate ``leads``, and the draws' ``mean``. ``from_cells``, ``from_models`` and ``from_velocity`` are
        each source's share of the interval's squared width. An interval that cannot be trusted is NaN.
    """
    table = Fit(adata, key, result=result).table("fate_uncertainty")
    leading = ["metric", "fate", "estimate", "ci_low", "ci_high", "leads"]
    return table[[*leading, *table.columns.drop(leading)]]


def ambiguity(
    adata: AnnData,
    *,
    threshold: float = 0.75,
    uncertainty: str | None = None,
    key: str = "sccs",
    result: str | None = None,
) -> pd.DataFrame:
    """Get how ambiguous each cell's present state is, beside how open its future fate is.

    :func:`~sccs_ext.pl.uncertainty` draws this table.

    Parameters
    ----------
    threshold
        An entropy counts as high from this share of that of a coin toss between two options.
    uncertainty
        The ``key_added`` of :func:`~sccs_ext.tl.fate_uncertainty`, to take the fate entropy from that result.

    Returns
    -------
    pandas.DataFrame
        Each cell's ``state_entropy``; its ``fate_entropy``, from :func:`~sccs_ext.tl.fate_uncertainty` if that ran and
        else 1 - FFS; and its ``kind``. ``attrs["cuts"]`` holds the two entropies that part the kinds.
    """
    fit = Fit(adata, key, mode=FUTURE, result=result)
    state = fit.result_values("state_assignment", "state_entropy")
    fate = 1 - fit.values("ffs")
    if uncertainty is not None or fit.result_names("fate_uncertainty")[:1] == ["fate_uncertainty"]:
        fate = Fit(adata, key, result=uncertainty).result_values("fate_uncertainty", "fate_entropy")
    cuts = [threshold * np.log(2) / np.log(count) for count in (len(fit.segments), len(fit.fates))]
    codes = np.where(np.isnan(state + fate), -1, 2 * (state >= cuts[0]) + (fate >= cuts[1]))
    kinds = ["placed, decided", "placed, undecided", "hard to place, decided", "hard to place, undecided"]
    table = pd.DataFrame(
        {"state_entropy": state, "fate_entropy": fate, "kind": pd.Categorical.from_codes(codes, kinds)}, adata.obs_names
    )
    table.attrs["cuts"] = cuts
    return table
