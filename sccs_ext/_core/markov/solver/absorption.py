"""Discounted absorption probabilities, with a proved error bound.

Gauss-Seidel sweeps alone always converge. BiCGSTAB accelerates them, and a sparse LU takes over on thin graphs.
Whatever produced the answer, one more sweep proves it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np

from sccs_ext._core.markov.simd import LANES
from sccs_ext._core.markov.solver.bicgstab import bicgstab
from sccs_ext._core.markov.solver.sparse_lu import solve_if_thin
from sccs_ext._core.markov.solver.sweeps import System, row_sums
from sccs_ext._core.markov.walk import Walk
from sccs_ext._utils.arguments import check_memory, check_number
from sccs_ext._utils.progress import progress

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
    system = System(walk, outcome, n_outcomes, horizon)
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
                system.search(x, residual)
                residual *= -1
            for size in islice(bicgstab(system.search, x, residual, seed=system.passes), length):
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
                x, step = best.after, np.empty_like(x)
                for _ in range(length // 2):
                    system.search(x, step)
                    x -= step
                    bar.update(0)
                trial = system.verify(x)
            best = trial
    probability = np.clip(best.after.take(walk.place, axis=0)[:, :n_outcomes], 0, 1)
    return Solution(probability, best.bound, system.passes, method)
