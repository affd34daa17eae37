"""Display diagnostics: velocity on the star or an embedding. They depend on the drawing, and are no evidence."""

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._core.fate.field import grid_means, projected_steps, transition_rows
from sccs_ext._core.fate.star import arm_position, outward
from sccs_ext._core.statistics.bins import quantile_bins, weighted_means
from sccs_ext._display.embedding import read_embedding
from sccs_ext._exceptions import Refusal
from sccs_ext._store.fit import Fit
from sccs_ext._utils.arguments import check_count, check_number
from sccs_ext._warnings import import_scvelo

_GRID_CELLS = 20_000
_FIELD_CELLS = 5_000


def velocity_grid(adata: AnnData, *, density: float = 0.6, key: str = "sccs") -> pd.DataFrame:
    """Get the cells' expected steps on the star, smoothed onto a grid by scVelo. A display diagnostic.

    Parameters
    ----------
    adata
        Data with a fit. Of more than 20,000 selected cells, a fixed random sample is used.
    density
        As in ``scv.pl.velocity_embedding_grid``: 1 gives 50 by 50 points.

    Returns
    -------
    pandas.DataFrame
        ``x``, ``y``, ``dx`` and ``dy`` of each grid point near cells.
    """
    fit = _with_velocity(adata, key)
    density = check_number("density", density, low=0.1, high=4)
    cells = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(fit.star_step[:, 0])))[:_GRID_CELLS]
    if len(cells) < 2:
        raise Refusal("too_few", "Fewer than two cells have a step on the star. Use the whole AnnData.")
    points, arrows = import_scvelo("scvelo.plotting.velocity_embedding_grid").compute_velocity_on_grid(
        fit.star[cells], fit.star_step[cells], density, n_neighbors=len(cells) // 50 + 1, min_mass=5, autoscale=False
    )
    return pd.DataFrame(np.hstack([points, arrows]), columns=["x", "y", "dx", "dy"])


def rose(adata: AnnData, *, n_bins: int = 36, key: str = "sccs") -> pd.DataFrame:
    """Get the directions in which root cells step on the star. A display diagnostic.

    Parameters
    ----------
    n_bins
        Number of sectors.

    Returns
    -------
    pandas.DataFrame
        Each sector's ``angle`` in degrees (0 is along the root, towards the fork), its ``n_cells``, and its ``share``
        of the summed step lengths.
    """
    fit = _with_velocity(adata, key)
    n_bins = check_count("n_bins", n_bins, low=4, high=360)
    step = fit.star_step[fit.segment == 0]
    step = step[np.hypot(*step.T) > 0]
    sector = np.round(np.arctan2(step[:, 1], step[:, 0]) / (2 * np.pi) * n_bins).astype(int) % n_bins
    length = np.bincount(sector, np.hypot(*step.T), n_bins)
    angle = (np.arange(n_bins) * 360 / n_bins + 180) % 360 - 180
    table = {
        "angle": angle,
        "n_cells": np.bincount(sector, minlength=n_bins),
        "share": length / (length.sum() or np.nan),
    }
    return pd.DataFrame(table).sort_values("angle", ignore_index=True)


def branch_velocity(adata: AnnData, *, n_bins: int = 10, key: str = "sccs") -> pd.DataFrame:
    """Get each arm's steps on the star, split into along and across that arm. A display diagnostic.

    Parameters
    ----------
    n_bins
        Bins along each arm.

    Returns
    -------
    pandas.DataFrame
        With ``segment``, ``component`` (``along`` is positive up the ordering, ``across`` to its left), ``position``
        on the arm from 0 to 1, ``mean``, ``sem`` and ``n_cells``.
    """
    fit = _with_velocity(adata, key)
    n_bins = check_count("n_bins", n_bins)
    parts = []
    position = arm_position(fit.segment, fit.values("ordering"))
    step = fit.star_step
    heading = outward(fit.segment, len(fit.fates))
    components = {
        "along": (step * heading).sum(axis=1),
        "across": step[:, 1] * heading[:, 0] - step[:, 0] * heading[:, 1],
    }
    for code, name in enumerate(fit.segments):
        own = fit.segment == code
        for component, values in components.items():
            means = weighted_means(quantile_bins(position[own], n_bins), values[own], position=position[own])
            parts.append(pd.DataFrame({"segment": name, "component": component, **means}))
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)


def velocity_field(adata: AnnData, *, basis: str = "umap", n_bins: int = 22, key: str = "sccs") -> pd.DataFrame:
    """Get the direction of the cells' next steps on your own embedding, averaged on a grid. A display diagnostic.

    The fit's unguided transition matrix is projected as in ``scv.tl.velocity_embedding``, so the arrows show the
    velocity that the fit was given, and not the orderings that guided it.

    Parameters
    ----------
    adata
        Data with a fit that had a velocity, not subset since. Of more than 5,000 cells, a fixed sample is used.
    n_bins
        Squares along the embedding's longer side. Those with fewer than three cells are left out.

    Returns
    -------
    pandas.DataFrame
        The mean ``x``, ``y``, ``dx`` and ``dy`` of each square's ``n_cells``. Only the steps' relative lengths count.
    """
    fit = _with_velocity(adata, key)
    n_bins = check_count("n_bins", n_bins, high=200)
    xy = read_embedding(adata, basis)
    cells = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(xy[:, 0])))[:_FIELD_CELLS]
    steps = projected_steps(transition_rows(fit.graph(), cells), cells, xy)
    table = pd.DataFrame(grid_means(xy[cells], steps, n_bins), columns=["x", "y", "dx", "dy", "n_cells"])
    return table.astype({"n_cells": int})


def _with_velocity(adata: AnnData, key: str) -> Fit:
    fit = Fit(adata, key)
    if not fit.has_flux:
        raise Refusal(
            "flux_undefined",
            f"The fit {key!r} had no velocity, so its cells have no steps to draw. Run `sccs.pp.velocity_graph` and "
            "fit again, or look at `sccs.pl.fate_map` without `velocity`.",
        )
    return fit
