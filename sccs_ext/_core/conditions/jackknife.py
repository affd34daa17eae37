"""One value for each replicate, which carries its whole effect and its share of the graph's noise.

A replicate's mean on a shared graph is diluted, because its walks soon step onto other replicates' cells. By the same
token, its own cells shape everyone else's walks. Taking it out of the graph shows by how much, and that change, scaled
up by the inverse of its share of the cells, is the part that its mean lacks. The sum is Tukey's jackknife pseudo-value.

These values never see the conditions, so a test may treat them as independent measurements. Their mean over any group
is, to first order, that group fitted alone. First order takes a score to be linear in a fate's number of cells, and
would halve the effect of a lost fate; `abundance_curvature` makes it linear in the logarithm, which loses less.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sccs_ext._core.conditions.causes import fate_counts
from sccs_ext._core.fate.rescoring import Scorer
from sccs_ext._core.markov.walk import Walk
from sccs_ext._utils.parallel import run_tasks

Column = tuple[str, int | None]  # a metric, and the fate's number if it has one
_ABSENT = 1e-9  # not zero, so that a cell with no other neighbours keeps its row
_NUDGE = 1.2
_MIN_EXPECTED = 3  # with fewer cells than this, the logarithm of a count depends on the sample's size


@dataclass(frozen=True, kw_only=True)
class Population:
    """The mask of the compared `cells`, and for each of those its `sample`, or -1, and its bin along the ordering.

    Means come as an array whose first row is for all cells, and the others for the bins; a last bin, for cells without
    an ordering, is left out.
    """

    cells: np.ndarray
    sample: np.ndarray
    bins: np.ndarray
    n_samples: int
    n_bins: int

    def means(self, values: np.ndarray) -> np.ndarray:
        """The means of the defined values."""
        total, count = self._sums(values, np.zeros_like(self.sample), 1)
        return (total / np.where(count > 0, count, np.nan))[0]

    def sample_means(self, values: np.ndarray) -> np.ndarray:
        """The same for each sample."""
        total, count = self._sums(values, self.sample, self.n_samples)
        return total / np.where(count > 0, count, np.nan)

    def sample_counts(self, values: np.ndarray) -> np.ndarray:
        """How many values each of `sample_means` rests on."""
        return self._sums(values, self.sample, self.n_samples)[1]

    def sampling_variance(self, values: np.ndarray) -> np.ndarray:
        """How much each of `sample_means` would vary if its cells were drawn again."""
        spread = np.maximum(self.sample_means(values**2) - self.sample_means(values) ** 2, 0)
        return spread / np.maximum(self.sample_counts(values), 1)

    def _sums(self, values: np.ndarray, group: np.ndarray, n_groups: int) -> np.ndarray:
        shape = (n_groups + 1, self.n_bins + 1)
        place = np.ravel_multi_index((group + 1, self.bins), shape)
        defined = ~np.isnan(values)
        columns = np.vstack([np.where(defined, values, 0).T, defined.T])
        sums = np.column_stack([np.bincount(place, column, shape[0] * shape[1]) for column in columns])
        sums = sums.reshape(*shape, -1)[1:]
        return np.array(np.split(np.hstack([sums.sum(axis=1, keepdims=True), sums[:, :-1]]), 2, axis=2))


@dataclass(frozen=True, kw_only=True)
class ScoredGraph:
    """A graph, and the `values` that the `scorer` gives the population's cells on it.

    `sample` is each cell's replicate or -1, and `segment` is 0 in the root, 1 to K in the fates and else -1.
    """

    walk: Walk
    scorer: Scorer
    columns: list[Column]
    sample: np.ndarray
    segment: np.ndarray
    population: Population
    values: np.ndarray

    def __sizeof__(self) -> int:
        return self.walk.__sizeof__()

    @property
    def shares(self) -> np.ndarray:
        """Each replicate's share of the cells that matter to the walks."""
        walked = self.sample[(self.segment >= 0) | self.population.cells]
        return np.bincount(walked[walked >= 0], minlength=self.population.n_samples) / len(walked)

    def contribution(self, sample: int) -> np.ndarray:
        """By how much the other cells' means fall when a replicate is taken out of the graph."""
        change = self.values - self._rescored(np.where(self.sample == sample, _ABSENT, 1))
        change[self.population.sample == sample] = np.nan
        return np.nan_to_num(self.population.means(change))

    def response(self, fate: int) -> np.ndarray:
        """The slope of the means in the logarithm of a fate's number of cells."""
        change = self._rescored(np.where(self.segment == fate + 1, _NUDGE, 1)) - self.values
        return np.nan_to_num(self.population.means(change)) / np.log(_NUDGE)

    def _rescored(self, weight: np.ndarray) -> np.ndarray:
        return score_table(self.scorer, self.walk.reweighted(weight, keep_stay=True), self.columns, self.population)


def score_table(scorer: Scorer, walk: Walk, columns: list[Column], population: Population) -> np.ndarray:
    """The population's cells by columns."""
    scores = scorer.score(walk)
    rows = np.flatnonzero(population.cells)
    return np.column_stack([scores[name][rows] if fate is None else scores[name][rows, fate] for name, fate in columns])


def pseudo_values(graph: ScoredGraph, n_jobs: int | None) -> np.ndarray:
    """Replicates by bins (all cells first) by columns."""
    tasks = [(graph, sample) for sample in range(graph.population.n_samples)]
    contributions = np.array(list(run_tasks(ScoredGraph.contribution, tasks, n_jobs, "Replicates")))
    gain = (1 - graph.shares) / graph.shares
    return graph.population.sample_means(graph.values) + gain[:, None, None] * contributions


def abundance_curvature(graph: ScoredGraph, n_jobs: int | None) -> np.ndarray:
    """What to add to `pseudo_values`, to turn their term in each fate's relative abundance into its logarithm."""
    n_fates = int(graph.segment.max())
    counts = fate_counts(graph.sample, graph.segment, graph.population.n_samples, n_fates)
    expected = np.outer(graph.shares, np.bincount(graph.segment[graph.segment > 0] - 1))
    fates = np.flatnonzero(expected.min(axis=0) >= _MIN_EXPECTED)
    if not len(fates):
        return np.zeros(1)
    slopes = np.array(list(run_tasks(ScoredGraph.response, [(graph, fate) for fate in fates], n_jobs, "Fates")))
    counts = counts[:, fates]
    expected = expected[:, fates]
    return np.tensordot(np.log((counts + 0.5) / expected) - (counts / expected - 1), slopes, 1)
