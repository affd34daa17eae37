"""Draws of the graph, and a running summary of them that never holds them all."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import stats

from sccs_ext._core.fate.model import FateModel
from sccs_ext._core.fate.scores import defined_mean, fate_scores, normalised_entropy, solve_for_scores
from sccs_ext._core.markov.solver.absorption import Solution
from sccs_ext._core.markov.solver.sweeps import row_sums
from sccs_ext._core.markov.walk import Walk
from sccs_ext._utils.threads import kernel

_TOLERANCE = 1e-4  # far below the spread of any draws


@dataclass(frozen=True, kw_only=True)
class Draw:
    """One draw's per-cell scores, their means over the root, and the solver's bound."""

    scores: dict[str, np.ndarray]
    root: dict[str, np.ndarray]
    error_bound: float


@dataclass(frozen=True, kw_only=True)
class DrawSampler:
    """The parts of a fit that every draw starts from."""

    model: FateModel

    def __sizeof__(self) -> int:
        return self.model.__sizeof__()

    def bootstrap(self, seed: int) -> Draw:
        """A Bayesian bootstrap draw (Rubin 1981): each cell gets a weight, in the graph, the anchors and the means."""
        weight = np.random.default_rng(seed).exponential(size=len(self.model.segment))
        anchor_codes = self.model.anchors_under(weight)
        return self._draw(
            self.model.walk.reweighted(weight),
            anchor_codes,
            weight[self.model.segment == 0],
            self.model.probability,
            _TOLERANCE,
        )

    def supplied(self, walk: Walk) -> Draw:
        """A draw that the user made. What reaches nothing in it must be exactly zero, so the fit is no start."""
        return self._draw(walk, self.model.anchor_codes, None, None, _TOLERANCE**2)

    def _draw(
        self,
        walk: Walk,
        anchor_codes: np.ndarray,
        weight: np.ndarray | None,
        guess: np.ndarray | None,
        tolerance: float,
    ) -> Draw:
        n_fates = int(self.model.segment.max())
        root = np.flatnonzero(self.model.segment == 0)
        solution = solve_for_scores(
            walk, anchor_codes, self.model.probability.shape[1], n_fates, self.model.horizon, tolerance, guess
        )
        scores = fate_scores(solution, n_fates, self.model.min_reach)
        means = {name: defined_mean(values.take(root, axis=0), weight) for name, values in scores.items()}
        return Draw(
            scores={name: scores[name] for name in ("probability", "cfa", "dfr", "ffs")},
            root=means,
            error_bound=solution.error_bound,
        )


def bootstrap_tail(confidence: float, n_draws: int, sample_size: np.ndarray | float = np.inf) -> np.ndarray:
    """The quantile at which a bootstrap interval must end, for linear interpolation, to hold its level.

    The plain percentile is too narrow for two reasons. The k-th of B draws leaves out k / (B + 1), which is more than
    its nominal share. And a bootstrap of few units ignores that their spread is estimated, which Student's t mends
    (Hesterberg's expanded percentile interval).
    """
    size, place = np.unique(np.clip(sample_size, 2, 1e6).round(1), return_inverse=True)
    tail = stats.norm.cdf(np.sqrt(size / (size - 1)) * stats.t.ppf((1 - confidence) / 2, size - 1))
    return (np.maximum(tail * (n_draws + 1) - 1, 0) / (n_draws - 1))[place]


class Tails:
    """Exact central intervals of a stream of arrays, from only the few smallest and largest values of each entry."""

    def __init__(self, size: int, n_draws: int, confidence: float) -> None:
        self.kept = np.full((2, size, self.depth(n_draws, confidence)), np.inf, np.float32)
        self.count = np.zeros(size, np.int32)

    @staticmethod
    def depth(n_draws: int, confidence: float) -> int:
        """How many values each end must keep."""
        return int((1 - confidence) / 2 * (n_draws - 1)) + 2

    def add(self, values: np.ndarray) -> None:
        """Take in one draw. NaN is left out."""
        flat = values.astype(np.float32).ravel()
        _keep_smallest(flat, self.kept[0])
        _keep_smallest(-flat, self.kept[1])
        self.count += ~np.isnan(flat)

    def interval(self, tail: np.ndarray | float, least: int) -> np.ndarray:
        """Linear quantiles, no further in than the confidence allows; NaN for entries with under `least` values."""
        place = tail * np.maximum(self.count - 1, 0)
        bounds = np.full((2, len(self.count)), np.nan)
        rows = np.flatnonzero(self.count >= max(least, 2))
        below = place[rows].astype(int)
        first = self.kept[:, rows, below]
        second = self.kept[:, rows, below + 1]
        bounds[:, rows] = first + (place[rows] - below) * (second - first)
        return bounds * [[1], [-1]] + 0


class Summary:
    """What is kept of the draws. `dominant` is each cell's dominant fate in the fit, or -1."""

    def __init__(self, dominant: np.ndarray, n_fates: int, n_draws: int, confidence: float) -> None:
        n = len(dominant)
        self.dominant = dominant
        self.tails = Tails(n * (n_fates + 1), n_draws, confidence)
        self.probability = np.zeros((n, n_fates))
        self.entropy = np.zeros(n)
        self.held = np.zeros(n)
        self.roots: list[dict[str, np.ndarray]] = []
        self.error_bound = 0.0

    def add(self, draw: Draw) -> None:
        """Take in one draw."""
        scores = draw.scores
        self.tails.add(np.column_stack([scores["cfa"], scores["dfr"]]))
        self.probability += scores["probability"]
        # The predictive CFA weighs each draw by its reach, so the entropy must too, or the split could go negative.
        self.entropy += scores["dfr"] * normalised_entropy(
            scores["probability"] / np.maximum(scores["dfr"], 1e-300)[:, None]
        )
        self.held += (scores["cfa"].argmax(axis=1) == self.dominant) & ~np.isnan(scores["ffs"])
        self.roots.append(draw.root)
        self.error_bound = max(self.error_bound, draw.error_bound)

    def cells(self, min_reach: float, tail: np.ndarray) -> dict[str, np.ndarray]:
        """The per-cell results, with each cell's intervals ending at its `tail` quantile."""
        count = len(self.roots)
        n, k = self.probability.shape
        predictive = fate_scores(
            Solution(probability=self.probability / count, error_bound=0, passes=0, method=""), k, max(min_reach, 1e-9)
        )
        total = 1 - predictive["ffs"]
        open_outcome = np.minimum(self.entropy / np.maximum(row_sums(self.probability), 1e-300), total)
        low, high = self.tails.interval(np.repeat(tail, k + 1), least=count // 2).reshape(2, n, k + 1)
        return {
            "predictive_probability": predictive["probability"],
            "predictive_cfa": predictive["cfa"],
            "cfa_low": low[:, :k],
            "cfa_high": high[:, :k],
            "dfr_low": low[:, k],
            "dfr_high": high[:, k],
            "dominant_stability": np.where(self.dominant >= 0, self.held / count, np.nan),
            "fate_entropy": total,
            "outcome_entropy": open_outcome,
            "model_entropy": total - open_outcome,
        }


@kernel
def _keep_smallest(values: np.ndarray, kept: np.ndarray) -> None:
    for i, value in enumerate(values):
        slot = kept.shape[1] - 1
        if value < kept[i, slot]:
            while slot > 0 and value < kept[i, slot - 1]:
                kept[i, slot] = kept[i, slot - 1]
                slot -= 1
            kept[i, slot] = value
