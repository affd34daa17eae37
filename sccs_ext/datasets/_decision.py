"""Cells that choose a fate at random: a noisy race between fate programmes, which sharpens as the cells mature."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, softmax

TIME_STEP = 0.025
N_STEPS = 64  # cells are caught at any time up to here
_STEPS_TO_DECIDE = 80
_DECAY = 2.0  # how fast a lead fades while there is no feedback
_FEEDBACK = 6.0
_STEEPNESS = 1.2
_NOISE = 0.45
_MATURITY_NOISE = 0.08
_COMMITTED_LEAD = 1.0  # the lead over the runner-up from which a cell is labelled as its fate
_PILOT_CELLS = 3000


@dataclass(frozen=True, kw_only=True)
class Cells:
    """Each cell's maturity, and the activity of each fate's programme in it."""

    maturity: np.ndarray
    activity: np.ndarray

    def take(self, rows: np.ndarray) -> Cells:
        """Some of the cells."""
        return Cells(maturity=self.maturity[rows], activity=self.activity[rows])

    @property
    def labels(self) -> np.ndarray:
        """0 for a cell that is still in the root, and else its fate's number from 1."""
        second, first = np.sort(self.activity, axis=1)[:, -2:].T
        return np.where(first - second > _COMMITTED_LEAD, self.activity.argmax(axis=1) + 1, 0)


@dataclass(frozen=True, kw_only=True)
class Race:
    """The rules: each programme's advantage, and the maturity at which it starts to reinforce itself."""

    bias: np.ndarray
    onset: np.ndarray

    @classmethod
    def with_shares(cls, shares: np.ndarray, onset: np.ndarray, rng: np.random.Generator) -> Race:
        """The race whose fates are taken in about these shares, found by trial runs."""
        race = cls(bias=np.zeros(len(shares)), onset=onset)
        for _ in range(8):
            taken = race.outcome(race.start(_PILOT_CELLS, rng), rng)
            seen = (np.bincount(taken, minlength=len(shares)) + 1) / _PILOT_CELLS
            race = replace(race, bias=race.bias + 0.2 * np.log(shares / seen))
        return race

    def start(self, n_cells: int, rng: np.random.Generator) -> Cells:
        """Cells at birth, whose programmes differ by chance alone."""
        activity = rng.normal(0, _NOISE / np.sqrt(2 * _DECAY), (n_cells, len(self.bias)))
        return Cells(maturity=np.zeros(n_cells), activity=activity)

    def step(self, cells: Cells, rng: np.random.Generator) -> Cells:
        """The cells one time step later."""
        feedback = _FEEDBACK * expit((cells.maturity[:, None] - self.onset) / 0.1)
        # Among more rivals a lead must count for more, or no programme would ever win.
        winning = softmax(_STEEPNESS * len(self.bias) ** 0.8 * cells.activity + self.bias, axis=1)
        gain = feedback * winning
        drift = gain - gain.mean(axis=1, keepdims=True) - _DECAY * cells.activity
        noise = np.sqrt(TIME_STEP) * rng.standard_normal((len(drift), len(self.bias) + 1))
        return Cells(
            maturity=cells.maturity + TIME_STEP + _MATURITY_NOISE * noise[:, 0],
            activity=cells.activity + TIME_STEP * drift + _NOISE * noise[:, 1:],
        )

    def outcome(self, cells: Cells, rng: np.random.Generator) -> np.ndarray:
        """Continue each cell's path until it is labelled as a fate, and give that fate's number from 0."""
        taken = np.empty(len(cells.maturity), int)
        undecided = np.arange(len(taken))
        for _ in range(_STEPS_TO_DECIDE):
            taken[undecided] = cells.activity.argmax(axis=1)
            still = cells.labels == 0
            undecided = undecided[still]
            cells = self.step(cells.take(still), rng)
        return taken

    def fate_probability(self, cells: Cells, n_paths: int, rng: np.random.Generator) -> np.ndarray:
        """The share of `n_paths` continuations of each cell that end in each fate."""
        counts = np.zeros(cells.activity.shape)
        for _ in range(n_paths):
            counts[np.arange(len(counts)), self.outcome(cells, rng)] += 1
        return counts / n_paths
