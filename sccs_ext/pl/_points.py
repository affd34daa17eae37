"""Cells as coloured points, at any number of cells."""

import re
from dataclasses import dataclass
from typing import Any, TypeAlias

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba, to_rgba_array
from matplotlib.lines import Line2D

from sccs_ext._display.features import Feature
from sccs_ext._display.palette import HOLLOW
from sccs_ext._store.colors import GREY

from ._figure import RING, Where, caption, legend

Limit: TypeAlias = float | str | None

MAX_CELLS = 50_000
_MAX_LEGEND = 40
_VECTOR_POINTS = 5_000
_SPECK = 2.5  # the area, in points squared, below which the shape of a marker cannot be seen
_SPECK_OF_A_RING = "#dcdcdc"
_PALEST = 0.15


@dataclass(frozen=True, kw_only=True)
class Paint:
    """How a feature turns into colours. `scale` is None for labels, which `depth` fades cell by cell, from 1 to 0."""

    feature: Feature
    scale: ScalarMappable | None
    extend: str = "neither"
    depth: np.ndarray | None = None

    def undefined(self, cells: np.ndarray) -> np.ndarray:
        """Which of these cells have no value."""
        return self.feature.values.codes[cells] < 0 if self.scale is None else np.isnan(self.feature.values[cells])

    def rgba(self, cells: np.ndarray) -> np.ndarray:
        """The colours of these cells, white without a label and grey without a number."""
        if self.scale is None:
            full = to_rgba_array([*(self.feature.colors or {}).values(), HOLLOW])[self.feature.values.codes[cells]]
            depth = 1 if self.depth is None else np.clip(self.depth[cells, None], _PALEST, 1)
            return 1 - depth * (1 - full)
        return np.where(self.undefined(cells)[:, None], to_rgba(GREY), self.scale.to_rgba(self.feature.values[cells]))

    def entries(self, cells: np.ndarray) -> dict[str, str]:
        """What a legend must explain for these cells."""
        shown = {}
        if self.feature.colors is not None:
            present = self.feature.values[cells].remove_unused_categories().categories
            shown = {name: self.feature.colors[name] for name in present[:_MAX_LEGEND]}
        if self.undefined(cells).any():
            shown[self.feature.missing] = HOLLOW if self.scale is None else GREY
        return shown

    def colorbar(self, ax: Axes, bounds: Any = (1.04, 0.2, 0.035, 0.6), **options: Any) -> None:
        """Draw the scale, if there is one, in an inset of the axes."""
        if self.scale is not None and not np.isnan(self.feature.values).all():
            inset = ax.inset_axes(bounds, transform=options.pop("transform", None))
            bar = ax.figure.colorbar(self.scale, cax=inset, extend=self.extend, **options)
            bar.ax.tick_params(labelsize=7, length=2, pad=1.5)
            ticks = np.linspace(*self.scale.get_clim(), 3)
            digits = 1 - int(np.floor(np.log10(abs(ticks[2] - ticks[0]) / 2)))
            bar.set_ticks(list(ticks), labels=[f"{round(tick, digits) + 0:g}" for tick in ticks])
            bar.outline.set_linewidth(0.4)


def paint(feature: Feature, cells: np.ndarray, cmap: Any = None, vmin: Limit = None, vmax: Limit = None) -> Paint:
    """Choose colours for a feature from its values in these cells. A signed metric is centred on zero."""
    if feature.colors is not None:
        return Paint(feature=feature, scale=None)
    values = feature.values[cells]
    metric = feature.metric
    values = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
    low = values.min()
    high = values.max()
    if metric is not None:
        # A few extreme cells must not bleach the rest.
        reach = np.quantile(np.abs(values), 0.99) or np.abs(values).max() or 1
        low, high = metric.limits or (-reach, reach)
    low = low if vmin is None else _limit("vmin", vmin, values)
    high = high if vmax is None else _limit("vmax", vmax, values)
    if vmin is not None and vmax is not None and low > high:
        raise ValueError(f"`vmin` ({low:g}) lies above `vmax` ({high:g}). Swap them.")
    extend = ("neither", "min", "max", "both")[int(values.min() < low) + 2 * int(values.max() > high)]
    colors = mpl.colormaps.get_cmap(cmap or (metric.cmap if metric else "viridis"))
    return Paint(
        feature=feature, scale=ScalarMappable(Normalize(low, high if high > low else low + 1), colors), extend=extend
    )


def _limit(name: str, limit: float | str, values: np.ndarray) -> float:
    """A number, or a percentile written as scanpy writes it."""
    if not isinstance(limit, str):
        return limit
    if not re.fullmatch(r"p\d+(\.\d+)?", limit) or float(limit[1:]) > 100:
        raise ValueError(f"`{name}` must be a number or a percentile such as 'p99', not {limit!r}.")
    return float(np.percentile(values, float(limit[1:])))


def key_mark(label: str, **style: Any) -> Line2D:
    """A marker for a legend."""
    return Line2D([], [], **{"marker": "o", "ls": "", "ms": 5, "mew": 0, "label": label, **style})


def sample(mask: np.ndarray, most: int | None = MAX_CELLS, strata: np.ndarray | None = None) -> np.ndarray:
    """The cells of a mask in a fixed random order, thinned to `most`. Small strata are kept whole."""
    cells = np.random.default_rng(0).permutation(np.flatnonzero(mask))
    if most is None or len(cells) <= most or strata is None:
        return cells[:most]
    keep = np.zeros(len(cells), bool)
    left = most
    codes, sizes = np.unique(strata[cells], return_counts=True)
    for done, place in enumerate(np.argsort(sizes)):
        take = min(sizes[place], left // (len(codes) - done))
        keep[np.flatnonzero(strata[cells] == codes[place])[:take]] = True
        left -= take
    return cells[keep]


def point_size(count: int) -> float:
    """Marker area in points squared, smaller as there are more."""
    return float(np.clip(500 / max(count, 1) ** 0.55, 1, 20))


def scatter(
    ax: Axes, xy: np.ndarray, cells: np.ndarray, colors: Paint, size: float | None = None, **options: Any
) -> None:
    """Draw these cells, the undefined ones underneath. Those without a label are hollow."""
    size = size or point_size(len(cells))
    dense = len(cells) > _VECTOR_POINTS and size < _SPECK
    if not dense:  # in a dense cloud the rest would hide them altogether
        cells = cells[np.argsort(~colors.undefined(cells), kind="stable")]
    faces = colors.rgba(cells)
    hollow = colors.undefined(cells) & (colors.scale is None)
    if dense:
        # Outlines and curves take two thirds of the time, and a ring this small looks like a pale dot anyway.
        faces[hollow] = to_rgba(_SPECK_OF_A_RING)
        options = {"marker": "h", **options}
    elif hollow.any():
        options = {"edgecolors": np.where(hollow[:, None], to_rgba(RING), faces), "linewidths": 0.3, **options}
    options = {"linewidths": 0, "rasterized": len(cells) > _VECTOR_POINTS, "zorder": 2, **options}
    ax.scatter(xy[cells, 0], xy[cells, 1], s=size, c=faces, **options)


def cell_scatter(
    axes: list[Axes], ax: Where, xy: np.ndarray, mask: np.ndarray, feature: Feature, note: str = ""
) -> None:
    """Fill the first panel with the cells of a mask, their key, and a `note` that also counts those not drawn."""
    placed = mask & ~np.isnan(xy).any(axis=1)
    cells = sample(placed)
    colors = paint(feature, mask)
    scatter(axes[0], xy, cells, colors)
    colors.colorbar(axes[0], label=feature.title)
    legend(axes[0], colors.entries(cells), title=feature.title if colors.scale is None else None)
    notes = [note] if note else []
    if undefined := mask.sum() - placed.sum():
        notes.append(f"{undefined:,} undefined cells are not drawn.")
    if len(cells) < placed.sum():
        notes.append(f"A sample of {len(cells):,} cells is drawn.")
    if notes:
        caption(axes, ax, "\n".join(notes))
