"""Tests and intervals for one value a replicate, in independent or blocked designs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

MAX_EXACT = 100_000
_CHUNK = 2_000
_NO_SPREAD = 1e-10


@dataclass(frozen=True, kw_only=True)
class SampleLayout:
    """The samples that inform one hypothesis: their `rows` among all, and their condition and block, renumbered.

    `weights` is the contrast of the conditions, or None for the omnibus test; `block` is None without blocks.
    """

    rows: np.ndarray
    group: np.ndarray
    block: np.ndarray | None
    weights: np.ndarray | None

    @property
    def sizes(self) -> np.ndarray:
        """Samples in each condition."""
        return np.bincount(self.group)

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Values less their block's mean."""
        member = np.ones((len(values), 1)) if self.block is None else self.block[:, None] == np.unique(self.block)
        return values - member @ (member.T @ values / member.sum(axis=0)[:, None])

    def information(self) -> np.ndarray:
        """X'X of the conditions once blocks are removed. Permuting within blocks does not change it."""
        design = self.centred(np.eye(len(self.sizes))[self.group])
        return design.T @ design

    @property
    def df(self) -> int:
        """Residual degrees of freedom."""
        return len(self.rows) - len(self.sizes) + 1 - (1 if self.block is None else len(np.unique(self.block)))


def lay_out(
    group: np.ndarray, block: np.ndarray | None, weights: np.ndarray | None, usable: np.ndarray
) -> SampleLayout | None:
    """Pick the `usable` samples that bear on a contrast. None if they cannot give it and its variance."""
    involved = np.unique(group) if weights is None else np.flatnonzero(weights)
    rows = np.flatnonzero(usable & np.isin(group, involved))
    if block is not None:
        # A block with a single condition holds no comparison.
        rows = rows[[len(set(group[rows][block[rows] == block[row]])) > 1 for row in rows]] if len(rows) else rows
    if not np.array_equal(np.unique(group[rows]), involved):
        return None
    blocks = None if block is None else block[rows]
    kept = None if weights is None else weights[involved]
    layout = SampleLayout(rows=rows, group=np.searchsorted(involved, group[rows]), block=blocks, weights=kept)
    if block is None:
        return layout if layout.sizes.min() > 1 else None
    connected = np.linalg.matrix_rank(layout.information(), tol=1e-8) == len(involved) - 1
    return layout if connected and layout.df > 0 else None


def _moments(layout: SampleLayout, values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each labelling, the conditions' fitted means and the residual variance, by condition if independent."""
    member = (labels[:, None, :] == np.arange(len(layout.sizes))[:, None]).astype(float)
    values = layout.centred(values)
    sizes = layout.sizes[:, None]
    sums = member @ values
    if layout.block is None:
        return sums / sizes, np.maximum(member @ values**2 - sums**2 / sizes, 0) / (sizes - 1)
    means = np.linalg.pinv(layout.information(), rtol=1e-10) @ sums
    return means, np.maximum((values**2).sum(axis=0) - (means * sums).sum(axis=1, keepdims=True), 0) / layout.df


def _variance_parts(layout: SampleLayout, variance: np.ndarray) -> np.ndarray:
    """The independent terms of the contrast's sampling variance."""
    assert layout.weights is not None
    if layout.block is None:
        return variance * (layout.weights**2 / layout.sizes)[:, None]
    return variance * (layout.weights @ np.linalg.pinv(layout.information(), rtol=1e-10) @ layout.weights)


def _statistic(layout: SampleLayout, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The square of Welch's or the blocked t, or Brown and Forsythe's or the blocked F, mapped onto [0, 1].

    Dividing by each condition's own variance keeps the test right when replicates differ in size, and so in noise.
    """
    means, variance = _moments(layout, values, labels)
    if layout.weights is not None:
        signal = (layout.weights @ means) ** 2
        noise = _variance_parts(layout, variance).sum(axis=1)
    else:
        signal = (means * (layout.information() @ means)).sum(axis=1)
        shares = 1 - layout.sizes / len(layout.rows) if layout.block is None else np.array([len(layout.sizes) - 1.0])
        noise = shares @ variance
    return signal / np.where(signal + noise > _NO_SPREAD**2, signal + noise, np.inf)


def labellings(layout: SampleLayout, n_random: int, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """All ways to reassign conditions within blocks or, if they are too many, the real one and random others."""
    group = layout.group.astype(np.int8)
    blocks = (
        [np.arange(len(group))]
        if layout.block is None
        else [np.flatnonzero(layout.block == b) for b in np.unique(layout.block)]
    )
    count = math.prod(
        math.factorial(len(rows)) // math.prod(map(math.factorial, np.bincount(group[rows]))) for rows in blocks
    )
    exact = count <= max(MAX_EXACT, n_random)
    labels = np.tile(group, (count if exact else n_random + 1, 1))
    repeat = 1
    for rows in blocks:
        if exact:
            ways = _arrangements(np.bincount(group[rows]))
            labels[:, rows] = ways[np.arange(count) // repeat % len(ways)]
            repeat *= len(ways)
        else:
            labels[1:, rows] = rng.permuted(labels[1:, rows], axis=1)
    return labels, exact


def _arrangements(sizes: np.ndarray) -> np.ndarray:
    """Every distinct sequence with `sizes[g]` entries of each g."""
    n = int(sizes.sum())
    if len(sizes) == 1:
        return np.zeros((1, n), np.int8)
    rest = _arrangements(sizes[:-1])
    free = np.array(list(combinations(range(n), rest.shape[1])), dtype=int)
    ways = np.full((len(free), len(rest), n), len(sizes) - 1, np.int8)
    np.put_along_axis(ways, free[:, None, :], rest[None], axis=2)
    return ways.reshape(-1, n)


def permutation_test(
    layout: SampleLayout, values: np.ndarray, n_random: int, rng: np.random.Generator
) -> dict[str, Any]:
    """Two-sided p-values for the columns of `values`, and the smallest that this design can give."""
    labels, exact = labellings(layout, n_random, rng)
    # One more column, with the conditions cleanly apart, gets that smallest p-value.
    ideal = layout.group if layout.weights is None else (layout.weights / np.abs(layout.weights).max())[layout.group]
    values = np.column_stack([values, ideal + 1e-3 * np.sin(1 + np.arange(len(ideal)))])
    observed = _statistic(layout, values, layout.group[None])
    chunks = np.array_split(labels, len(labels) // _CHUNK + 1)
    as_extreme = [(_statistic(layout, values, chunk) >= observed - 1e-12).sum(axis=0) for chunk in chunks]
    pvalue = np.sum(as_extreme, axis=0) / len(labels)
    return {"pvalue": pvalue[:-1], "min_pvalue": pvalue[-1], "n_permutations": len(labels), "exact": exact}


def estimate(layout: SampleLayout, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The contrast, its standard error, its degrees of freedom, and the residual standard deviation."""
    assert layout.weights is not None
    means, variance = _moments(layout, values, layout.group[None])
    parts = _variance_parts(layout, variance)[0]
    each = layout.sizes - 1 if layout.block is None else np.array([layout.df])
    spread = (1 / each) @ parts**2
    df = np.where(spread > 0, parts.sum(axis=0) ** 2 / np.where(spread > 0, spread, 1), each.sum())
    return layout.weights @ means[0], np.sqrt(parts.sum(axis=0)), df, np.sqrt(each @ variance[0] / each.sum())


def interval(effect: np.ndarray, error: np.ndarray, df: np.ndarray, confidence: float) -> dict[str, np.ndarray]:
    """Student's interval. Percentiles of a bootstrap would be far too narrow for three or four replicates."""
    margin = stats.t.isf((1 - confidence) / 2, df) * error
    return {"ci_low": effect - margin, "ci_high": effect + margin}
