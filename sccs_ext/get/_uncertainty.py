"""Present state, future fate, and doubt about the model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import FUTURE

if TYPE_CHECKING:
    from anndata import AnnData


def state_assignment(adata: AnnData, *, key: str = "sccs") -> pd.DataFrame:
    """Get the check of the model behind :func:`~sccs_ext.tl.state_assignment`, out of fold.

    Parameters
    ----------
    adata
        Data after that tool.
    key
        The fit's ``key_added``.

    Returns
    -------
    pandas.DataFrame
        For each labelled ``segment`` of ``n_cells``, the ``share`` ``assigned`` to each segment and the mean
        ``posterior`` of it. The model's ``accuracy``, ``log_loss``, ``base_log_loss`` and ``calibration_error`` repeat.
    """
    return Fit(adata, key).table("state_assignment")


def uncertainty(adata: AnnData, *, key: str = "sccs") -> pd.DataFrame:
    """Get intervals for the root's means, from :func:`~sccs_ext.tl.fate_uncertainty`.

    Parameters
    ----------
    adata
        Data after that tool.
    key
        The fit's ``key_added``.

    Returns
    -------
    pandas.DataFrame
        For each ``metric`` and ``fate``: the fit's ``estimate``, the draws' ``mean``, ``ci_low`` and ``ci_high``,
        and the share of draws in which that fate ``leads``.
    """
    return Fit(adata, key).table("fate_uncertainty")


def ambiguity(adata: AnnData, *, threshold: float = 0.75, key: str = "sccs") -> pd.DataFrame:
    """Get each cell's doubt about its present beside the openness of its future.

    Parameters
    ----------
    adata
        Data after :func:`~sccs_ext.tl.state_assignment`.
    threshold
        An entropy counts as high from this share of that of a coin toss between two options.
    key
        The fit's ``key_added``.

    Returns
    -------
    pandas.DataFrame
        Each cell's ``state_entropy``; its ``fate_entropy``, from :func:`~sccs_ext.tl.fate_uncertainty` if that ran and
        else 1 - FFS; and its ``kind``. ``attrs["cuts"]`` holds the two entropies that part the kinds.
    """
    fit = Fit(adata, key, mode=FUTURE)
    fit.result("state_assignment")
    state = fit.values("state_entropy")
    fate = fit.values("fate_entropy") if fit.has("fate_uncertainty") else 1 - fit.values("ffs")
    cuts = [threshold * np.log(2) / np.log(count) for count in (len(fit.segments), len(fit.fates))]
    codes = np.where(np.isnan(state + fate), -1, 2 * (state >= cuts[0]) + (fate >= cuts[1]))
    kinds = ["placed, decided", "placed, undecided", "hard to place, decided", "hard to place, undecided"]
    table = pd.DataFrame(
        {"state_entropy": state, "fate_entropy": fate, "kind": pd.Categorical.from_codes(codes, kinds)}, adata.obs_names
    )
    table.attrs["cuts"] = cuts
    return table
