from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._analysis.fit.refit import fitted_model
from sccs_ext._analysis.lineage.traces import DIRECTIONS, day_codes
from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.cell_sets import Cells
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE
from sccs_ext._utils import log
from sccs_ext._utils.arguments import check_choice


def trace(
    adata: AnnData,
    cells: Cells,
    *,
    direction: Literal["ancestors", "descendants"] = "ancestors",
    key: str = "sccs",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find where some cells came from, or where they go, by the fit's own walk.

    Parameters
    ----------
    adata
        Data with a fit by :func:`future_fate`, of a snapshot or a time course.
    cells
        Fates, labels, cell names or a mask.
    direction
        ``"ancestors"`` gives each cell's chance that its future passes through `cells`. For a whole fate that is the
        fate's probability. ``"descendants"`` gives weights that sum to 1 on each later day, and are NaN on the other
        days. On a snapshot they sum to 1 over all cells, and say where the walks spend their time.
    key_added
        The trace's name in tables and plots, to keep it beside others. By default it is the `direction`.

    Returns
    -------
    AnnData or None
        Sets ``obs[f"{key}_{direction}"]``, or ``obs[f"{key}_{key_added}_{direction}"]``.

    Examples
    --------
    {example_fit}
    >>> sccs.tl.trace(adata, (adata.obs["clusters"] == "A") & (adata.obs["latent_time"] > 0.9))
    >>> sccs.pl.fate_map(adata, "ancestors", basis="pca")
    """
    check_choice("direction", direction, DIRECTIONS)
    fit = Fit.current(adata, key, mode=FUTURE)
    output = fit.output(direction, key_added)
    fit.require_intact()
    mask, described = fit.population([] if cells is None else cells, "cells")
    day = day_codes(fit)
    is_backward = direction == "ancestors"
    relatives = ~mask
    if fit.days is not None:
        dated = pd.Series(day).where(day >= 0)
        relatives = (dated < dated[mask].max() if is_backward else dated > dated[mask].min()).to_numpy()
    if not relatives.any():
        cause = f"they are all the cells, have no day, or are of the {'first' if is_backward else 'last'} day"
        raise Refusal("cells_invalid", f"These data hold no {direction} of `cells`: {cause}. Choose others.")
    start = log.info(f"tracing {direction}")
    values = DIRECTIONS[direction](fitted_model(fit), mask, day, np.ones(adata.n_obs))
    if not (values[relatives] > 0).any():
        cause = "leads to `cells` from others" if is_backward else "leaves `cells`"
        raise Refusal("cells_invalid", f"No walk {cause}: they are cut off, or all walks end in them. Choose others.")
    output.column(direction, values)
    masks = np.column_stack([mask, relatives & ~np.isnan(values)])
    output.frame(f"{direction}_of", ["cells", "relatives"], masks, shown=False)
    result = output.commit(adata, {"params": {"cells": described}}, copy=copy)
    log.finished(start, f"obs['{key}_{output.prefix}{direction}']")
    return result
