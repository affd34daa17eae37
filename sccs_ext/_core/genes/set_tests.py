"""Whether the genes of a set stand high in a ranking. `members` is a sparse matrix of sets by genes, of 0 and 1."""

from __future__ import annotations

import numpy as np
from scipy import sparse, stats

# The draws keep the neighbours and the guide as they are, and so miss some of the chance in a whole programme: in
# simulations the variance of a cell cycle's effect was about 1.5 times theirs. Doubling leaves a margin.
_VARIANCE_FACTOR = 2


def rank_sum_of_sets(members: sparse.csr_matrix, strength: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chance that a member outranks another gene, and Wilcoxon's one-sided p-value for it."""
    n_genes = len(strength)
    size = np.diff(members.indptr)
    pairs = np.where(size < n_genes, size * (n_genes - size.astype(float)), np.nan)
    ranks = stats.rankdata(strength)
    excess = members @ (ranks - ranks.mean())
    spread = np.sqrt(pairs * ranks.var() / max(n_genes - 1, 1))
    return 0.5 + excess / pairs, stats.norm.sf((excess - 0.5) / np.where(spread > 0, spread, np.nan))


def sets_against_draws(members: sparse.csr_matrix, effects: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """One-sided p-values for each set's mean effect exceeding both 0 and that of all genes, in every column.

    Genes of one programme rise and fall together by chance, which a test across genes cannot see. They do so in the
    bootstrap draws too, whose `deviations` (genes by draws) therefore give the chance in a set's mean.
    """
    against_zero = positive_means(members, effects, deviations)
    against_all = positive_means(members, effects - effects.mean(axis=0), deviations - deviations.mean(axis=0))
    return np.maximum(against_zero, against_all)


def positive_means(members: sparse.csr_matrix, effects: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """One-sided p-values for each set's mean effect exceeding 0; NaN for an empty set."""
    spread = np.sqrt(_VARIANCE_FACTOR * (members @ deviations).var(axis=1, ddof=1))
    return stats.t.sf((members @ effects).min(axis=1) / np.where(spread > 0, spread, np.nan), deviations.shape[1] - 1)
