"""From a stored fit to each replicate's value of each measure. None of them depends on the conditions."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from sccs_ext._analysis.conditions.measures import (
    ABUNDANCE,
    CAUSES,
    LEAN,
    LOG_RATIO,
    MATURITY,
    STEERING,
    Branches,
    Measure,
)
from sccs_ext._analysis.conditions.replicates import renumbered
from sccs_ext._analysis.fit import refit
from sccs_ext._analysis.fit.neighbours import integrated_space
from sccs_ext._analysis.fit.stored_model import stored_space
from sccs_ext._core.conditions import abundance, steering
from sccs_ext._core.conditions.alignment import Alignment, align, stratum_shifts
from sccs_ext._core.conditions.comparison import Measures
from sccs_ext._core.conditions.lean import Readout, alike_means, interleaved, leaning_directions, read_out
from sccs_ext._core.conditions.means import Population, group_means, log_ratio
from sccs_ext._core.conditions.strata import Strata
from sccs_ext._core.decisions.splits import membership
from sccs_ext._core.fate.scores import mean_step, scale_ordering
from sccs_ext._core.statistics.bins import quantile_bins
from sccs_ext._inputs.columns import NO_LABEL, categories
from sccs_ext._inputs.graphs.neighbours import nearest_neighbours
from sccs_ext._inputs.graphs.space import recorded_space
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE
from sccs_ext._utils.findings import Findings

_N_BINS = 6
_ONE_STEP = ("sof", "coverage")
_MIN_MIXING = 0.1
_GOOD_MIXING = 0.5
_MIN_EXPECTED_CELLS = 1.5


@dataclass(frozen=True, kw_only=True)
class Values:
    """One measure. `values` and `cell_variance` are replicates by bins, with all cells first.

    `pooled` is the plain mean of a replicate's cells, of which `n_undefined` had no value. A measure that is NaN for a
    reason that needs no further warning is not `available`, and one that is read from aligned samples is `aligned`.
    """

    values: np.ndarray
    cell_variance: np.ndarray
    pooled: np.ndarray
    n_undefined: np.ndarray
    bounded: bool = False
    counted: bool = False
    sparse: bool = False
    available: bool = True
    aligned: bool = False


def stacked(measures: list[Values], place: int) -> Measures:
    """The measures side by side, for all cells (`place` 0) or for one bin."""
    columns = {field.name: np.array([getattr(one, field.name) for one in measures]) for field in fields(Measures)}
    return Measures(**{name: values[:, :, place].T if values.ndim > 1 else values for name, values in columns.items()})


def sampling_days(fit: Fit) -> pd.Categorical:
    """Each cell's day, by the fit's `time`. Without that, all have the same."""
    if "day" not in fit.names:
        return pd.Categorical.from_codes(np.zeros(fit.adata.n_obs, int), [NO_LABEL])
    return categories(fit.column("day")).add_categories(NO_LABEL).fillna(NO_LABEL).remove_unused_categories()


@dataclass(frozen=True, kw_only=True)
class Replicates:
    """The compared `cells` of some samples, each on a graph of its own if they are `separate`.

    `strata` has every cell's sample and day. Those cells count only in a sample that has `min_cells` of them.
    The samples of a `pooled` screen are its guides.
    """

    fit: Fit
    strata: Strata
    branches: Branches
    cells: np.ndarray
    min_cells: int
    separate: bool
    findings: Findings
    pooled: bool = False

    def measure(self, measures: list[Measure], ratios: list[tuple[str, str]]) -> dict[Measure, Values]:
        """The values of these measures, and then of the log-ratios of these pairs of fates."""
        share = self.fit.metric(self.fit.share)[0]
        needed = list(dict.fromkeys([*measures, *((share, fate) for pair in ratios for fate in pair)]))
        scores = [measure for measure in needed if measure[0] not in CAUSES]
        of_walks = [measure for measure in scores if self.fit.mode == FUTURE and measure[0].key not in _ONE_STEP]
        found = {measure: self._one_step(measure) for measure in scores if measure not in of_walks}
        found |= zip(of_walks, self._walk_scores(of_walks), strict=True)
        methods = {LEAN: self._lean, STEERING: self._steering, ABUNDANCE: self._abundance, MATURITY: self._maturity}
        for cause, method in methods.items():
            if any(metric == cause for metric, _ in measures):
                labels: list[str | None] = [*self.branches.names] if cause.per_fate else [None]
                found |= {(cause, fate): values for fate, values in zip(labels, method(), strict=True)}
        result = {measure: _within_range(measure, found[measure]) for measure in measures}
        for first, second in ratios:
            result[LOG_RATIO, f"{first} / {second}"] = _log_ratio(found[share, first], found[share, second])
        return result

    @cached_property
    def ordering(self) -> np.ndarray:
        """The fit's ordering. Pseudotimes from separate graphs share no unit, so there each runs from 0 to 1."""
        return self._in_each_sample("minmax") if self.own_orderings else self.fit.values("ordering")

    @cached_property
    def _stages(self) -> np.ndarray:
        """The compared cells' ordering. An offset can put one whole sample before another, so that is taken out."""
        ordering = self.ordering[self.cells]
        readout = None if self._coordinates is None else self._readout_of_fates
        if readout is not None and not np.isnan(readout.maturity).all():
            known = np.isfinite(ordering)
            ordering[known] = interleaved(ordering[known], readout.maturity[known], self._sample[known])
        return ordering

    @cached_property
    def large(self) -> np.ndarray:
        """Mask of the samples that have enough of the compared cells."""
        return self.strata.among(self.cells).sizes >= self.min_cells

    @cached_property
    def _sample(self) -> np.ndarray:
        sample = self.strata.sample[self.cells]
        return np.where(self.large[sample], sample, -1)

    @cached_property
    def compared_strata(self) -> Strata:
        """The compared cells."""
        return replace(self.strata, sample=self._sample, stratum=self.strata.stratum[self.cells])

    @cached_property
    def binned_strata(self) -> list[Strata]:
        """The same for each bin."""
        return [self.compared_strata.among(self.population.bins == code) for code in range(self.population.n_bins)]

    @cached_property
    def fate_strata(self) -> Strata:
        """The cells of the branches."""
        return self.strata.among(self.in_branch.sum(axis=1) > 0)

    @cached_property
    def in_branch(self) -> np.ndarray:
        """Cells by branches: 1 where a cell belongs to a fate of the branch."""
        return (self.fit.segment[:, None] == 1 + np.arange(len(self.fit.fates))) @ self._membership.astype(float)

    @cached_property
    def population(self) -> Population:
        """The compared cells, in bins of about equal size."""
        ordering = self._stages
        ordered = np.isfinite(ordering)
        _, codes = np.unique(quantile_bins(ordering[ordered], _N_BINS), return_inverse=True)
        n_bins = int(codes.max(initial=-1)) + 1
        bins = np.full(len(ordering), n_bins)
        bins[ordered] = codes
        return Population(sample=self._sample, bins=bins, n_samples=self.strata.n_samples, n_bins=n_bins)

    @property
    def bin_centres(self) -> np.ndarray:
        """The mean ordering of each bin."""
        return self.population.means(self._stages[:, None])[1:, 0]

    @cached_property
    def _ordered(self) -> np.ndarray:
        return ((self.fit.segment >= 0) | self.cells) & np.isfinite(self.fit.values("ordering"))

    @cached_property
    def own_orderings(self) -> bool:
        """Whether each sample has its own graph and an ordering that runs within it, as a sampling day does not."""
        ordering = self.fit.values("ordering")
        return self.separate and all(np.ptp(ordering[own]) > 0 if own.any() else False for own in self._members())

    def _members(self) -> list[np.ndarray]:
        return [self._ordered & (self.strata.sample == sample) for sample in range(self.strata.n_samples)]

    def _in_each_sample(self, scale: str) -> np.ndarray:
        ordering = self.fit.values("ordering")
        scaled = np.full(len(ordering), np.nan)
        for own in self._members():
            scaled[own] = scale_ordering(ordering, own, scale)[own]
        return scaled

    @cached_property
    def _neighbours(self) -> sparse.csr_matrix:
        return nearest_neighbours(self.fit.adata, self.fit.params.neighbors_key)

    @cached_property
    def _coordinates(self) -> np.ndarray | None:
        """The space of the neighbours. Separate graphs have none in common."""
        if self.separate:
            return None
        if self.fit.mode == FUTURE and (stored := stored_space(self.fit)) is not None:
            return stored
        read = integrated_space if self._neighbours.nnz else recorded_space
        space = read(self.fit.adata, self.fit.params.neighbors_key)
        return None if space is None else space.coordinates

    @cached_property
    def alignment(self) -> Alignment | None:
        """The compared cells, without what sets their samples apart."""
        if not self.large.any():
            return None
        if self._coordinates is not None:
            return self._aligned(self._coordinates)
        if not self.separate:
            self.findings.add(
                "samples_not_aligned",
                "warning",
                "There is no embedding such as obsm['X_pca'], so the samples cannot be aligned. Lean, steering and "
                "maturity are NaN, and a difference in another score may be one of batch, depth or unrelated genes. "
                "Run `sc.pp.pca`, and compare again.",
            )
        return None

    def _aligned(self, coordinates: np.ndarray) -> Alignment:
        """What a stratum does to all its cells is set aside, or a sample's mix of strata would be taken out twice."""
        sample = renumbered(self.strata.sample, self.large)
        label = self.fit.segment
        root = label == 0
        leaning = leaning_directions(coordinates[root], sample[root], self.fit.matrix(self.fit.share)[root])
        shift = np.zeros(1)
        if self.strata.n_strata > 1:
            shifts = stratum_shifts(coordinates, stratum=self.strata.stratum, label=label)
            coordinates = coordinates - shifts
            shift = shifts[self.cells]
        found = align(coordinates, sample=sample, label=label, compared=self.cells, leaning=leaning, fully=self.pooled)
        across = np.full((len(self.large), found.across.shape[1]), np.nan)
        across[self.large] = found.across
        return Alignment(coordinates=found.coordinates + shift, across=across)

    @cached_property
    def readout(self) -> Readout | None:
        """Their lean to each branch and their maturity, from where they then lie."""
        return self._read_out(self._chances) if self.branches.is_split else self._readout_of_fates

    @cached_property
    def _readout_of_fates(self) -> Readout | None:
        return self._read_out(self.fit.matrix(self.fit.share)[self.cells])

    def _read_out(self, affinity: np.ndarray) -> Readout | None:
        if self.alignment is None:
            return None
        return read_out(self.alignment.coordinates, self._sample, affinity=affinity, maturity=self._ranks)

    @cached_property
    def _chances(self) -> np.ndarray:
        """The compared cells' chance of each branch. Its mean weighs each cell by its chance to face the split."""
        if not self.branches.is_split:
            return self.fit.matrix(self.fit.share)[self.cells]
        taken = self.fit.matrix("probability")[self.cells] @ self._membership
        reach = taken.sum(axis=1, keepdims=True)
        mean_reach = reach.mean() or np.nan
        overall = taken.mean(axis=0) / mean_reach
        return overall + (taken - overall * reach) / mean_reach

    @cached_property
    def _ranks(self) -> np.ndarray:
        scaled = self.ordering if self.own_orderings else scale_ordering(self.ordering, self._ordered, "rank")
        return scaled[self.cells]

    @property
    def _membership(self) -> np.ndarray:
        return membership(self.branches.split, len(self.fit.fates))

    @cached_property
    def fate_counts(self) -> np.ndarray:
        """Samples by fates: the numbers of their cells."""
        return abundance.fate_counts(self.strata.sample, self.fit.segment, self.strata.n_samples, len(self.fit.fates))

    @cached_property
    def _counted(self) -> np.ndarray:
        """Samples by branches: the numbers of fate cells; none for a sample with too few to give shares."""
        counts = self.fate_counts @ self._membership
        return counts * (counts.sum(axis=1, keepdims=True) >= abundance.MIN_FATE_CELLS)

    @cached_property
    def counts(self) -> np.ndarray:
        """The same, as if every sample had the same mix of days."""
        total = self._counted.sum(axis=1, keepdims=True)
        return np.maximum(self._counted - total * self.fate_strata.offsets(self.in_branch), 0)

    def _means(self, plain: np.ndarray, aligned: np.ndarray | None = None) -> list[Values]:
        """The replicates' means of each column. `aligned` values replace the `plain`, about the same level."""
        population = self.population
        pooled = population.sample_means(plain)
        tested = plain if aligned is None else aligned
        means = population.sample_means(tested) + population.means(plain - tested)
        means -= np.stack([strata.offsets(tested) for strata in (self.compared_strata, *self.binned_strata)], axis=1)
        variance = population.sampling_variance(tested)
        undefined = self.compared_strata.sizes[:, None] - population.sample_counts(plain)[:, 0]
        return [
            Values(
                values=means[..., k],
                cell_variance=variance[..., k],
                pooled=pooled[:, 0, k],
                n_undefined=count,
                aligned=aligned is not None,
            )
            for k, count in enumerate(undefined.T.astype(int))
        ]

    def _unavailable(self, count: int) -> list[Values]:
        return [replace(one, available=False) for one in self._means(np.full((self.cells.sum(), count), np.nan))]

    def _undefined(self, cause: str, count: int, reason: str) -> list[Values]:
        self.findings.add(f"{cause}_undefined", "info", f"{cause.capitalize()} is NaN, since {reason}")
        return self._unavailable(count)

    def _one_step(self, measure: Measure) -> Values:
        """A score of the next step belongs to the cell itself, so its plain mean is taken."""
        if self.fit.mode == FUTURE and not self.fit.has_flux:
            return self._unavailable(1)[0]
        values = self.fit.measure(*measure)
        if measure[0].key == "sof" and self.own_orderings:
            walk = refit.flux_walk(self.fit)
            assert walk is not None
            scaled = np.where(self.fit.segment >= 0, self._in_each_sample(self.fit.params.ordering_scale), np.nan)
            values = mean_step(walk, scaled[:, None], ~np.isnan(scaled))[1][:, 0]
        return self._means(values[self.cells, None])[0]

    def _walk_scores(self, measures: list[Measure]) -> list[Values]:
        """The score that is usual where a cell lies once aligned, plus how far its own exceeds its neighbours'."""
        if not measures:
            return []
        plain = np.column_stack([self.fit.measure(*measure)[self.cells] for measure in measures])
        if (readout := self._readout_of_fates) is None:
            return self._means(plain)
        own = plain
        if "genes" in self.fit.model.factors:  # that factor also follows a sample's depth, which is not aligned
            scores = refit.scores_without_own_genes(self.fit)
            tables = [(scores[metric.key][self.cells], fate) for metric, fate in measures]
            own = np.column_stack([x if fate is None else x[:, self.fit.fates.index(fate)] for x, fate in tables])
        position = np.nan_to_num(np.column_stack([readout.lean, readout.maturity]))
        return self._means(plain, alike_means(position, self._around(plain)) + own - self._around(own))

    def _around(self, values: np.ndarray) -> np.ndarray:
        means = steering.neighbour_means([self._neighbours], values, self.cells)
        return np.where(np.isnan(means), values, means)

    @cached_property
    def cell_lean(self) -> np.ndarray:
        """The compared cells' lean to each branch. If these data can give none it is NaN, and a finding says why."""
        undefined = np.full((self.cells.sum(), len(self.branches.names)), np.nan)
        if self.separate:
            reason = "each sample has its own graph, on which CFA also follows its own fates' numbers. Use one graph."
        elif (self.fit.segment[self.cells] > 0).any():
            reason = "the population holds cells of a fate, whose growth or death would pass for a choice."
        elif self.readout is None:
            return undefined
        elif np.isnan(self.readout.lean).all():
            reason = "the compared cells of a sample all have the same CFA."
        else:
            return self.readout.lean
        self.findings.add("lean_undefined", "info", f"Lean is NaN, since {reason}")
        return undefined

    def _lean(self) -> list[Values]:
        if np.isnan(self.cell_lean).all():
            return self._unavailable(len(self.branches.names))
        return self._means(self._chances, self.cell_lean)

    def _abundance(self) -> list[Values]:
        log_odds, variance = abundance.log_odds(self.counts)
        pooled, _ = abundance.log_odds(self._counted)
        no_bins = np.full((len(log_odds), self.population.n_bins), np.nan)
        return [
            Values(
                values=np.column_stack([log_odds[:, branch], no_bins]),
                cell_variance=np.column_stack([variance[:, branch], no_bins]),
                pooled=pooled[:, branch],
                n_undefined=np.zeros(len(log_odds), int),
                counted=True,
                sparse=expected < _MIN_EXPECTED_CELLS,
                available=bool(self.counts.any(axis=1).all()),
            )
            for branch, expected in enumerate(abundance.fewest_expected(self._counted))
        ]

    def _maturity(self) -> list[Values]:
        if self.separate:
            (one,) = self._means(self._ranks[:, None])
        elif self.readout is None:
            return self._unavailable(1)
        elif np.isnan(self.readout.maturity).all():
            reason = "the ordering is the same for all compared cells of a sample, as a sampling day is."
            return self._undefined(MATURITY.key, 1, reason)
        else:
            (one,) = self._means(self._ranks[:, None], self.readout.maturity[:, None])
        one.values[:, 1:] = np.nan  # the bins are made from the same ordering
        return [one]

    def _steering(self) -> list[Values]:
        count = len(self.branches.names)
        needs = "It needs one velocity graph in which the samples mix."
        cosines = None if self.fit.transferred else refit.velocity_cosines(self.fit)
        if cosines is None or self.separate:
            reason = "each sample has its own graph" if self.separate else "the fit had no velocity cosines"
            return self._undefined(STEERING.key, count, f"{reason}. {needs}")
        if self.alignment is None or self._coordinates is None:
            return self._unavailable(count)
        mixing = np.median(steering.mixing(cosines.matrices, renumbered(self.strata.sample, self.large), self.cells))
        if mixing < _MIN_MIXING:
            return self._undefined(STEERING.key, count, f"the samples' cells lie apart. {needs}")
        if mixing < _GOOD_MIXING:
            self.findings.add(
                "steering_diluted",
                "info",
                f"A typical sample's cells have {mixing:.0%} of the neighbours from other samples that mixing would "
                "give, which shrinks any effect on steering to about that share. Integrate the samples.",
            )
        in_fates = self.fit.segment > 0
        ends = group_means(self._coordinates[in_fates], self.fit.segment[in_fates] - 1, len(self.fit.fates))
        aim = steering.steering(cosines.matrices, self._coordinates, ends=ends, cells=self.cells) @ self._membership
        return self._means(aim - aim.mean(axis=1, keepdims=True))


def _within_range(measure: Measure, one: Values) -> Values:
    return one if measure[0].limits is None else replace(one, values=np.clip(one.values, 0, 1), bounded=True)


def _log_ratio(first: Values, second: Values) -> Values:
    variances = np.array([first.cell_variance, second.cell_variance])
    values, variance = log_ratio(np.array([first.values, second.values]), variances)
    pooled, _ = log_ratio(np.array([first.pooled, second.pooled]), variances[:, :, 0])
    return replace(first, values=values, cell_variance=variance, pooled=pooled)
