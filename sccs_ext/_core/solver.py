"""Discounted absorption probabilities, with a proved error bound.

With the self-loop folded in, a state that is no anchor obeys ``x_i = gain_i * sum(P_ij x_j for j != i)``, where
``gain_i = h / (1 + h * leave_i)``. A Gauss-Seidel sweep of that equation is a contraction, so sweeping alone always
converges; BiCGSTAB accelerates it, and a sparse LU takes over on thin graphs. Whatever produced the answer, one more
sweep proves it: the residual after a sweep is no larger than the change that the sweep made.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np

from .arguments import check_memory, check_number
from .direct import solve_if_thin
from .krylov import bicgstab
from .lanes import LANES
from .locality import flow_order
from .progress import progress
from .threads import run_blocks
from .walk import Walk, multiply

TOLERANCE = 1e-10
MAX_HORIZON = 1e9
MAX_OUTCOMES = 100
_FIRST_ROUND = 150


class NotConverged(RuntimeError):
    """The solver gave up; it has no answer to offer."""


@dataclass(frozen=True)
class Solution:
    """Discounted probabilities of reaching each outcome.

    Attributes
    ----------
    probability
        States by outcomes.
    error_bound
        No probability, and no sum of a state's probabilities, is further than this from the exact value.
    passes
        Number of passes over the graph.
    method
        The algorithms that ran.
    outcome_names
        The outcome of each column.
    """

    probability: np.ndarray
    error_bound: float
    passes: int
    method: str
    outcome_names: tuple[str, ...] = ()

    @property
    def unresolved_probability(self) -> np.ndarray:
        """For each state, the probability that the walk stops before it reaches an outcome."""
        return np.clip(1 - row_sums(self.probability), 0, 1)


def row_sums(values: np.ndarray) -> np.ndarray:
    """``values.sum(axis=1)``, which NumPy does several times slower on few columns."""
    return np.einsum("ij->i", values)


def check_horizon(horizon: float) -> float:
    """Refuse a horizon that is not positive, or so long that float64 cannot tell its discount from 1."""
    return check_number("effective_horizon", horizon, low=0, high=MAX_HORIZON, open=True)


def check_size(n_states: int, n_edges: int, n_outcomes: int) -> None:
    """Refuse a problem that is too large, before anything is allocated."""
    size = 12 * n_edges + 150 * n_states * (n_outcomes + LANES)
    if n_outcomes > MAX_OUTCOMES:
        raise ValueError(
            f"There are {n_outcomes:,} outcomes (about {size / 1e9:.2g} GB to solve), and the limit is {MAX_OUTCOMES}. "
            "Merge related labels into one fate with a mapping."
        )
    check_memory(f"A graph of {n_states:,} cells and {n_edges:,} edges", size, "Use fewer cells or neighbours.")


def solve(
    walk: Walk,
    outcome: np.ndarray,
    n_outcomes: int,
    horizon: float,
    *,
    tolerance: float = TOLERANCE,
    guess: np.ndarray | None = None,
    max_passes: int = 200_000,
) -> Solution:
    """Solve for all outcomes at once. `outcome` is the column that each state anchors, or -1."""
    system = _System(walk, outcome, n_outcomes, horizon)
    x = system.fixed.copy()
    if guess is not None:
        x = np.where(system.gain[:, None] > 0, walk.arrange(guess), x)
    method, length = "Gauss-Seidel BiCGSTAB", _FIRST_ROUND
    digits = -math.log10(tolerance)
    with progress("Solving", total=digits, bar_format="{l_bar}{bar}| {n:.1f} of {total:.0f} digits, {elapsed}") as bar:

        def show(change: float) -> None:
            bar.update(max(min(-math.log10(change * (horizon + 1) + 1e-300), digits) - bar.n, 0))

        best = system.verify(x)
        while best.bound > tolerance and best.change > system.rounding:
            if system.passes > max_passes:
                raise NotConverged(
                    f"After {system.passes:,} passes over the graph the error bound is still {best.bound:.1e}. "
                    "Use a shorter `effective_horizon`."
                )
            goal = max(tolerance / best.amplification - system.rounding, system.rounding) / 1.1
            x, residual, reached = best.before.copy(), best.after - best.before, False
            if system.route is not None:
                residual = x.copy()
                system.sweep(residual)
                residual -= x
            for size in islice(bicgstab(system.sweep, x, residual, seed=system.passes), length):
                show(size)
                reached = size <= goal
                if reached or size > 1e8 * best.change:
                    break
            del residual
            trial = system.verify(x)
            if not (reached and trial.change < best.change / 2):
                if system.route is None:
                    system.follow_the_flow()
                    if (direct := solve_if_thin(walk, system.gain, system.fixed)) is not None:
                        method, trial = "sparse LU", system.verify(direct)
                length *= 2
            if not trial.change < best.change:
                x = best.after
                for _ in range(length // 2):
                    system.sweep(x)
                    bar.update(0)
                trial = system.verify(x)
            best = trial
    probability = np.clip(best.after.take(walk.place, axis=0)[:, :n_outcomes], 0, 1)
    return Solution(probability, best.bound, system.passes, method)


@dataclass(frozen=True)
class _Proof:
    """An approximate solution before and after one sweep, and what the change proves about the latter."""

    before: np.ndarray
    after: np.ndarray
    change: float
    amplification: float
    bound: float


class _System:
    """The equations for one set of anchors and one horizon, in the walk's numbering."""

    def __init__(self, walk: Walk, outcome: np.ndarray, n_outcomes: int, horizon: float) -> None:
        self.walk, self.horizon, self.passes = walk, horizon, 0
        self.rows = np.arange(walk.n_states)
        self.route: np.ndarray | None = None
        self.fixed = walk.arrange(outcome[:, None] == np.arange(n_outcomes))
        self.gain = np.where(outcome[walk.order] < 0, horizon / (1 + horizon * walk.leave), 0)
        # The most that rounding can add to a residual, in a row's sum and in its normalisation.
        self.rounding = (int(np.diff(walk.indptr).max()) + 8) * float(np.finfo(float).eps)
        # A tilted walk is swept in units of its column factors, which spares a copy of its edges.
        self.units = (
            None if walk.tilt is None else np.repeat(walk.tilt[1], self.fixed.shape[1]).reshape(self.fixed.shape)
        )
        self.factor = self.gain if walk.tilt is None else self.gain * walk.tilt[0] * walk.tilt[1]
        self.copies = {slab: np.empty_like(self.fixed) for slab in walk.slabs[1:]}

    def follow_the_flow(self) -> None:
        """For a hard graph: from now on sweep along the likeliest paths and back, on one thread."""
        order = flow_order(self.walk.moves(), self.gain == 0)
        self.route = np.concatenate([order, order[::-1]])

    def sweep(self, x: np.ndarray, *, plain: bool = False) -> None:
        if self.units is not None:
            x *= self.units
        if plain or self.route is None:
            self._pass(x)
        else:
            self.passes += 2
            self._multiply(0, len(self.route), self.route, x)
        if self.units is not None:
            x /= self.units

    def verify(self, x: np.ndarray) -> _Proof:
        after = x.copy()
        self.sweep(after, plain=True)
        with np.errstate(all="ignore"):
            change = float(np.nan_to_num(row_sums(np.abs(after - x)).max(), nan=np.inf))
            unresolved = max(1 - float(row_sums(after).min()), 0) + self.rounding
        # The error is at most residual * (h + 1) * U, with U the largest exact unresolved probability. U is at
        # most 1, and at most the computed value plus that same error.
        crude = (change + self.rounding) * (self.horizon + 1)
        share = min(unresolved / (1 - crude), 1) if crude < 1 else 1
        return _Proof(x, after, change, (self.horizon + 1) * share, crude * share)

    def _pass(self, x: np.ndarray) -> None:
        self.passes += 1
        # Each slab sweeps its own copy, so that it never sees another thread's half-finished work.
        for copy in self.copies.values():
            np.copyto(copy, x)
        run_blocks(lambda a, b: self._multiply(a, b, self.rows, self.copies.get((a, b), x)), self.walk.slabs)
        for (start, stop), copy in self.copies.items():
            x[start:stop] = copy[start:stop]

    def _multiply(self, start: int, stop: int, rows: np.ndarray, x: np.ndarray) -> None:
        multiply(start, stop, rows, self.walk.indptr, self.walk.indices, self.walk.weights, self.factor, x, x)
