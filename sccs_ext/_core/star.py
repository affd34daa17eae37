"""Coordinates of the display star. No score depends on them."""

from __future__ import annotations

import numpy as np
from scipy.stats import rankdata

HUB = 0.1  # arms start this far from the centre
ROOT_LENGTH = 0.9
_HALF_WIDTH = 0.085


def arm_directions(n_fates: int) -> np.ndarray:
    """Unit vectors of the fate arms, fanned out to the right from top to bottom."""
    half = np.radians(min(20 * n_fates - 12, 62))
    angle = np.linspace(half, -half, n_fates)
    return np.column_stack([np.cos(angle), np.sin(angle)])


def half_width(n_fates: int, distance: np.ndarray | float) -> np.ndarray:
    """Half the width of a fate arm, which narrows towards the hub so that neighbours never touch."""
    directions = arm_directions(n_fates)
    return np.minimum(_HALF_WIDTH, 0.37 * np.linalg.norm(directions[0] - directions[1]) * np.asarray(distance))


def arm_position(segment: np.ndarray, ordering: np.ndarray) -> np.ndarray:
    """Each selected cell's rank within its segment, between 0 and 1."""
    share = np.full(len(segment), np.nan)
    for code in range(segment.max() + 1):
        cells = np.flatnonzero(segment == code)
        share[cells] = (rankdata(ordering[cells]) - 0.5) / max(len(cells), 1)
    return share


def star_layout(segment: np.ndarray, ordering: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Place root cells on an arm from the left and fate cells on their own arms; other cells get NaN."""
    n_fates, root = segment.max(), segment == 0
    share = arm_position(segment, ordering)
    along = np.where(root, ROOT_LENGTH * (share - 1), HUB + (1 - HUB) * share)
    across = rng.uniform(-1, 1, len(segment)) * np.where(root, 1.3 * _HALF_WIDTH, half_width(n_fates, along))
    x, y = np.vstack([[1, 0], arm_directions(n_fates)]).take(segment, axis=0).T
    return np.column_stack([along * x - across * y, along * y + across * x])
