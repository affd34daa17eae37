"""Whether genes' trends differ between conditions, with the replicate as the unit.

One curve is fitted to all cells, without seeing the conditions. A replicate's value is how far its cells lie above
that curve, over the whole path and in each third of it. So a condition whose cells are merely further along has no
effect. These values go into a linear model, whose variance borrows from all genes as in limma (Smyth 2004).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, sparse, special, stats

from sccs_ext._core.genes.splines import Curves, Path, bin_sums

STRETCHES = ("early", "middle", "late", "whole")
_N_PARTS = 3
_MIN_CELLS = 3
_MIN_GENES_TO_BORROW = 50
_MAX_PRIOR_DF = 20


@dataclass(frozen=True, kw_only=True)
class Samples:
    """Each cell's `sample` or -1, and each sample's `condition` and `block`. Without blocks, all share one."""

    sample: np.ndarray
    condition: np.ndarray
    block: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Differences:
    """For each gene: the p-value, and the stretch and the two conditions in which the trends differ most."""

    pvalue: np.ndarray
    stretch: np.ndarray
    earlier: np.ndarray
    later: np.ndarray
    effect: np.ndarray


class Comparison:
    """The test along one path. `add` takes genes block by block, and `test` then judges them together."""

    def __init__(self, path: Path, samples: Samples) -> None:
        self.samples = samples
        n_samples = len(samples.condition)
        part = np.minimum(path.share_before(path.x) * _N_PARTS, _N_PARTS - 1).astype(np.intp)
        self._weight = np.where(samples.sample >= 0, path.weight, 0)
        self._group = part * n_samples + np.maximum(samples.sample, 0)
        shape = (len(path.w), _N_PARTS * n_samples)
        self._weight_in_bins = sparse.coo_matrix((self._weight, (path.bins, self._group)), shape=shape).toarray()
        total = _with_whole(np.bincount(self._group, self._weight, shape[1]))
        squares = _with_whole(np.bincount(self._group, self._weight**2, shape[1]))
        self._total = np.where(total > 0, total, np.nan)
        self._n_cells = total**2 / np.where(squares > 0, squares, np.inf)
        self._offsets: list[np.ndarray] = []
        self._variances: list[np.ndarray] = []

    def add(self, genes: sparse.csc_matrix, curves: Curves) -> None:
        """Take in these genes, with their curves on the path."""
        sums = bin_sums(genes, self._group, self._weight, self._weight_in_bins.shape[1])
        above = _with_whole(sums.wy - curves.fitted @ self._weight_in_bins)
        self._offsets.append((above / self._total).astype(np.float32))
        # The variance among cells: in the stretch itself if it is larger there, as where a gene switches on.
        local = _with_whole(sums.wyy).sum(axis=2) - np.nansum(_with_whole(sums.wy) ** 2 / self._total, axis=2)
        local /= np.maximum(np.nansum(self._total, axis=1), 1e-300)
        local *= 1 - np.nan_to_num(curves.explained)[:, None]
        self._variances.append(np.maximum(local, curves.residual_variance[:, None]))

    def test(self, genes: np.ndarray) -> Differences | None:
        """Test the genes in a mask; None if too few replicates have cells on the path."""
        offsets = np.concatenate(self._offsets)[genes]
        variances = np.concatenate(self._variances)[genes]
        tests = {}
        for stretch, n_cells in enumerate(self._n_cells):
            if result := _test_stretch(offsets[:, stretch], variances[:, stretch], n_cells, self.samples):
                tests[stretch] = result
        if not tests:
            return None
        pvalues = np.column_stack([pvalue for pvalue, _ in tests.values()])
        best = pvalues.argmin(axis=1)
        rows = np.arange(len(best))
        levels = np.stack([level for _, level in tests.values()], axis=1)[rows, best]
        earlier, later = np.sort([levels.argmin(axis=1), levels.argmax(axis=1)], axis=0)
        # Simes's rule, which holds for tests that overlap as these do.
        combined = (np.sort(pvalues, axis=1) * len(tests) / np.arange(1, len(tests) + 1)).min(axis=1)
        return Differences(
            pvalue=combined,
            stretch=np.array(list(tests))[best],
            earlier=earlier,
            later=later,
            effect=levels[rows, later] - levels[rows, earlier],
        )


def _with_whole(sums: np.ndarray) -> np.ndarray:
    """Split the last axis into parts by samples, and add the whole path as a further part."""
    parts = sums.reshape(*sums.shape[:-1], _N_PARTS, -1)
    return np.concatenate([parts, parts.sum(axis=-2, keepdims=True)], axis=-2)


def _test_stretch(
    offsets: np.ndarray, cell_variance: np.ndarray, n_cells: np.ndarray, samples: Samples
) -> tuple[np.ndarray, np.ndarray] | None:
    """The F test of the conditions, and each condition's level, from offsets that are genes by samples."""
    usable = n_cells >= _MIN_CELLS
    n_conditions = samples.condition.max() + 1
    if np.bincount(samples.condition[usable], minlength=n_conditions).min() < 2:
        return None
    n_cells = n_cells[usable]
    # A small sample counts less, but a large one is still only one animal.
    scale = 1 / np.sqrt(1 / n_cells + 1 / np.median(n_cells))
    blocks = scale[:, None] * (samples.block[usable, None] == np.unique(samples.block[usable]))
    conditions = scale[:, None] * (samples.condition[usable, None] == np.arange(n_conditions))
    design = np.hstack([conditions, blocks])
    full = linalg.orth(design)
    df = len(design) - full.shape[1]
    if df < 1 or full.shape[1] - blocks.shape[1] < n_conditions - 1:
        return None
    values = offsets[:, usable] * scale
    left = ((values - values @ full @ full.T) ** 2).sum(axis=1)
    reduced = linalg.orth(blocks)
    between = np.maximum(((values @ full) ** 2).sum(axis=1) - ((values @ reduced) ** 2).sum(axis=1), 0)

    # Replicates cannot truly agree better than the sampling of their cells allows.
    sampling = cell_variance * np.average(scale**2 / n_cells, weights=1 - (full**2).sum(axis=1))
    excess, df_total = moderated(left / df / sampling, df)
    statistic = between / (n_conditions - 1) / (np.maximum(excess, 1) * sampling)
    levels = values @ linalg.pinv(design).T
    return stats.f.sf(statistic, n_conditions - 1, df_total), levels[:, :n_conditions]


def moderated(variances: np.ndarray, df: int) -> tuple[np.ndarray, float]:
    """Variances drawn towards their common value, as far as they are alike, and their new degrees of freedom."""
    if len(variances) < _MIN_GENES_TO_BORROW:
        return variances, df
    logs = np.log(np.maximum(variances, 1e-5)) - special.digamma(df / 2) + np.log(df / 2)
    surplus = logs.var(ddof=1) - special.polygamma(1, df / 2)
    prior_df = _MAX_PRIOR_DF
    if surplus > special.polygamma(1, prior_df / 2):
        prior_df = optimize.brentq(lambda value: special.polygamma(1, value / 2) - surplus, 1e-6, _MAX_PRIOR_DF)
    prior = np.exp(logs.mean() + special.digamma(prior_df / 2) - np.log(prior_df / 2))
    return (prior_df * prior + df * variances) / (prior_df + df), prior_df + df
