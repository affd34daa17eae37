"""Display diagnostics: velocity as it appears on the star."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Wedge

from sccs_ext import get
from sccs_ext._core.fate.star import arm_directions
from sccs_ext._display.features import read_feature
from sccs_ext._display.text import shortened
from sccs_ext._store.colors import GREY
from sccs_ext._store.fit import Fit

from ._figure import INK, MUTED, Where, band, caption, legend, panels, plot
from ._points import paint
from ._room import room_of
from ._star import draw_star, star_panels

_NOTE = "Display diagnostic: it depends on the layout, and is no evidence."


@plot
def velocity_grid(
    adata: AnnData,
    color: str = "segment",
    *,
    density: float = 0.6,
    key: str = "sccs",
    ax: Where = None,
) -> list[Axes]:
    """Draw scVelo's velocity grid on the star. A display diagnostic.

    Arrow length is the square root of the step's, so that jumps between arms do not hide the rest. The numbers are in
    :func:`~sccs_ext.get.velocity_grid`.

    Parameters
    ----------
    adata
        Data with a fit that had a velocity.
    density
        1 gives a grid of 50 by 50 points.

    Examples
    --------
    {example_retrograde}
    >>> sccs.pl.velocity_grid(adata)
    """
    fit = Fit(adata, key)
    grid = get.velocity_grid(adata, density=density, key=key)
    axes = star_panels(fit, 1, ax)
    selected = fit.segment >= 0
    colors = paint(read_feature(fit, color), selected)
    draw_star(axes[0], fit, selected, colors, None, "Velocity on the star", anchors=False, alpha=0.3)
    length = np.sqrt(np.hypot(grid["dx"], grid["dy"]))
    arrows = grid[["dx", "dy"]].div(length.where(length > 0) * length.quantile(0.95) * density / 0.05, axis=0)
    style = {"angles": "xy", "scale_units": "xy", "scale": 1, "width": 0.003, "headwidth": 4.5, "zorder": 4}
    axes[0].quiver(grid["x"], grid["y"], arrows["dx"], arrows["dy"], color=INK, **style)  # type: ignore[arg-type]
    caption(axes, ax, _NOTE)
    return axes


@plot
def rose(
    adata: AnnData,
    *,
    n_bins: int = 36,
    key: str = "sccs",
    ax: Where = None,
) -> list[Axes]:
    """Draw the directions in which root cells step on the star. A display diagnostic.

    A sector's area is its share of the summed step lengths. The numbers are in :func:`~sccs_ext.get.rose`.

    Parameters
    ----------
    adata
        Data with a fit that had a velocity.
    n_bins
        Number of sectors.

    Examples
    --------
    {example_retrograde}
    >>> sccs.pl.rose(adata)
    """
    fit = Fit(adata, key)
    table = get.rose(adata, n_bins=n_bins, key=key).dropna()
    (panel,) = axes = panels(1, ax, (4.2, 3.6))
    for angle, radius in zip(table["angle"], np.sqrt(table["share"] / table["share"].max()), strict=True):
        sides = (angle - 180 / n_bins, angle + 180 / n_bins)
        panel.add_patch(Wedge((0, 0), radius, *sides, fc=fit.colors[fit.segments[0]], ec="white", lw=0.4))
    panel.add_patch(Circle((0, 0), 1, fill=False, ec=GREY, lw=0.6))
    for name, (x, y) in zip(fit.fates, arm_directions(len(fit.fates)), strict=True):
        panel.plot([0, 1.05 * x], [0, 1.05 * y], color=fit.colors[name], lw=1.2)
        panel.text(1.1 * x, 1.1 * y, shortened(name, 9, 36 * room_of(panel)[0]), va="center", color=INK)
    panel.text(-1.04, 0, "back", ha="right", va="center", color=MUTED)
    panel.set(xlim=(-1.35, 1.6), ylim=(-1.1, 1.1), aspect="equal", title="Steps of root cells on the star")
    panel.set_axis_off()
    caption(axes, ax, _NOTE)
    return axes


@plot
def branch_velocity(
    adata: AnnData,
    *,
    n_bins: int = 10,
    key: str = "sccs",
    ax: Where = None,
) -> list[Axes]:
    """Draw each arm's steps along and across itself. A display diagnostic.

    Two panels. The numbers are in :func:`~sccs_ext.get.branch_velocity`.

    Parameters
    ----------
    adata
        Data with a fit that had a velocity.
    n_bins
        Bins along each arm.

    Examples
    --------
    {example_retrograde}
    >>> sccs.pl.branch_velocity(adata)
    """
    fit = Fit(adata, key)
    table = get.branch_velocity(adata, n_bins=n_bins, key=key)
    axes = panels(2, ax, (3.5, 2.7), sharey=True)
    for panel, component, title in zip(
        axes, ("along", "across"), ("Along the arm, forward", "Across the arm"), strict=True
    ):
        for segment, rows in table[table["component"] == component].groupby("segment", sort=False):
            band(panel, rows["position"], rows, fit.colors[segment])
        panel.axhline(0, color=MUTED, lw=0.6, zorder=0)
        panel.set(xlim=(0, 1), xlabel="Position on the arm", title=title)
    axes[0].set_ylabel("Mean step on the star")
    legend(axes[1], fit.colors)
    caption(axes, ax, _NOTE)
    return axes
