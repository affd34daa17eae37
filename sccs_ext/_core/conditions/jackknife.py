"""One value for each replicate, which carries its whole effect and its share of the graph's noise.

A replicate's mean on a shared graph is diluted, because its walks soon step onto other replicates' cells. By the same
token, its own cells shape everyone else's walks. Taking it out of the graph shows by how much, and that change, scaled
up by the inverse of its share of the cells, is the part that its mean lacks. The sum is Tukey's jackknife pseudo-value.

On the whole graph these values never see the conditions, so permuting them is valid; and their mean over any group is,
to first order, that group fitted alone. First order falls short for an effect as large as a lost fate. So effects come
from the same values taken within each condition's own part of the graph.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sccs_ext._core.fate.rescoring import FutureModel, InstantModel, Scores
from sccs_ext._core.markov.walk import Walk
from sccs_ext._utils.parallel import run_tasks

Column = tuple[str, int | None]  # a metric, and the fate's number if it has one
_ABSENT = 1e-9  # not zero, so that a cell with no other neighbours keeps its row


@dataclass(frozen=True, kw_only=True)
class ScoredGraph:
    """A graph and its scores.

    `sample` is each cell's replicate or -1, and `walked` marks the cells that count towards a replicate's share.
    `values` and `bins` are given for the cells of the `population` only.
    """

    walk: Walk
    model: FutureModel | InstantModel
    columns: list[Column]
    sample: np.ndarray
    walked: np.ndarray
    population: np.ndarray
    values: np.ndarray
    bins: np.ndarray
    n_bins: int

    def __sizeof__(self) -> int:
        return self.walk.__sizeof__()

    def alone(self, cells: np.ndarray) -> ScoredGraph:
        """These cells, fitted on the edges between them."""
        walk = self.walk.restricted(cells)
        population = self.population[cells]
        scores, model = self.model.subset(cells).score(walk, {name for name, _ in self.columns})
        per_cell = {
            "sample": self.sample[cells],
            "walked": self.walked[cells],
            "bins": self.bins[cells[self.population]],
        }
        return replace(
            self, walk=walk, model=model, population=population, values=self._table(scores, population), **per_cell
        )

    def cells_of(self, sample: int) -> np.ndarray:
        """A replicate's rows of `values`."""
        return self.sample[self.population] == sample

    def means(self, sample: int) -> np.ndarray:
        """A replicate's plain means: of all its cells, and then of each bin, by columns."""
        own = self.cells_of(sample)
        return self._binned(self.values[own], self.bins[own])

    def pseudo_value(self, sample: int) -> np.ndarray:
        """A replicate's `means`, plus what it adds to the walks of the others."""
        own = self.sample == sample
        others = ~self.cells_of(sample)
        walk = self.walk.reweighted(np.where(own, _ABSENT, 1), keep_stay=True)
        without = self._table(self.model.score(walk, {name for name, _ in self.columns})[0], self.population & ~own)
        change = self._binned(self.values[others] - without, self.bins[others])
        share = own[self.walked].mean()
        return self.means(sample) + np.nan_to_num(change) * (1 - share) / share

    def _table(self, scores: Scores, cells: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(cells)
        return np.column_stack(
            [scores[name][rows] if fate is None else scores[name][rows, fate] for name, fate in self.columns]
        )

    def _binned(self, values: np.ndarray, bins: np.ndarray) -> np.ndarray:
        defined = ~np.isnan(values)
        total, count = (
            np.column_stack([np.bincount(bins, column, self.n_bins) for column in part.T])
            for part in (np.where(defined, values, 0), defined)
        )
        total = np.vstack([total.sum(axis=0), total])
        count = np.vstack([count.sum(axis=0), count])
        return total / np.where(count > 0, count, np.nan)


def pseudo_values(graphs: list[tuple[ScoredGraph, int]], n_jobs: int | None) -> np.ndarray:
    """The pseudo-value of each pair of a graph and a replicate."""
    return np.array(list(run_tasks(ScoredGraph.pseudo_value, graphs, n_jobs, "Replicates")))
