"""Scoring a changed graph, or a part of one, with everything else as it was in the fit."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sccs_ext._core.fate.instantaneous import instantaneous_scores, strength
from sccs_ext._core.fate.scores import fate_scores, mean_step, solve_for_scores
from sccs_ext._core.markov.walk import Walk

Scores = dict[str, np.ndarray]
_TOLERANCE = 1e-5


@dataclass(frozen=True, kw_only=True)
class FutureModel:
    """The anchors, horizon and scaled ordering of a fit, and probabilities to start the solver from."""

    anchor_codes: np.ndarray
    scaled: np.ndarray
    probability: np.ndarray
    n_fates: int
    horizon: float
    min_reach: float

    def subset(self, cells: np.ndarray) -> FutureModel:
        """The same for some of the cells."""
        return replace(
            self, anchor_codes=self.anchor_codes[cells], scaled=self.scaled[cells], probability=self.probability[cells]
        )

    def score(self, walk: Walk, wanted: set[str]) -> tuple[Scores, FutureModel]:
        """The `wanted` metrics, and the model that starts from their solution."""
        scores = {}
        if wanted & {"sof", "coverage"}:
            coverage, step = mean_step(walk, self.scaled[:, None], ~np.isnan(self.scaled))
            scores = {"coverage": coverage, "sof": step[:, 0]}
        if wanted <= set(scores):
            return scores, self
        width = self.probability.shape[1]
        guess = self.probability * np.isin(
            np.arange(width), self.anchor_codes
        )  # an outcome without anchors is exactly 0
        solution = solve_for_scores(walk, self.anchor_codes, width, self.n_fates, self.horizon, _TOLERANCE, guess)
        return scores | fate_scores(solution, self.n_fates, self.min_reach), replace(
            self, probability=solution.probability
        )


@dataclass(frozen=True, kw_only=True)
class InstantModel:
    """The positions and scales of a fit in the instantaneous mode."""

    position: np.ndarray
    aligned: float
    min_coverage: float
    typical: float

    def subset(self, cells: np.ndarray) -> InstantModel:
        """The same for some of the cells."""
        return replace(self, position=self.position[cells])

    def score(self, walk: Walk, wanted: set[str]) -> tuple[Scores, InstantModel]:
        """All metrics, which cost no more than one."""
        scores = instantaneous_scores(walk, self.position, self.aligned, self.min_coverage)
        return scores | {"strength": strength(scores["magnitude"], self.typical)}, self
