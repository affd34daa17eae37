"""Marks that say how far a picture of the fates can be trusted: where walks end, and which fates failed the check."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sccs_ext._display.verdict import doubted_fates
from sccs_ext._store.fit import Fit

from ._figure import INK
from ._points import Paint, key_mark, sample, scatter

_MAX_RINGS = 60  # for each fate


def marked(fit: Fit, fate: str) -> str:
    """A fate's name, with a mark if the held-out check does not support its scores."""
    return f"{fate} (!)" if fate in doubted_fates(fit) else fate


def doubt_key(fit: Fit) -> list[Line2D]:
    """The legend's entry for that mark, if any fate has it."""
    return [key_mark("(!) failed validation", marker="")] if doubted_fates(fit) else []


def anchor_marks(ax: Axes, fit: Fit, xy: np.ndarray, mask: np.ndarray, colors: Paint, *, size: float) -> list[Line2D]:
    """Ring the anchors that are a chosen few, and not a whole fate. Returns the legend's entry, if there are any."""
    if not (fit.anchor_codes >= 0).any():
        return []
    chosen = np.flatnonzero(fit.anchors["chosen_by"] != "label")
    cells = [cell for code in chosen for cell in sample(mask & (fit.anchor_codes == code), _MAX_RINGS)]
    if not cells:
        return []
    scatter(ax, xy, np.array(cells), colors, max(size, 4), edgecolors=INK, linewidths=0.35, zorder=3, gid="anchor")
    return [key_mark("anchor", color="none", mec=INK, mew=0.6, ms=4)]
