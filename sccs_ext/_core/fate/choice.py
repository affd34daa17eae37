"""Choosing a model by the held-out check.

Good models all place nearly every hidden cell, so the check tells good from bad but hardly ranks the good. Hence
orderings that do about equally well are averaged, and a model of another kind is used only if the usual one fails.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from sccs_ext._core.fate.candidates import DIFFUSION, PROXIMITY, Candidate
from sccs_ext._core.fate.validation import ORIGINAL_HORIZON, Check, HeldOut

USUAL_VELOCITY_WEIGHT = 2.0
_STRONGER_VELOCITY_WEIGHT = 4.0
_MIN_CORRELATION = 0.5
_STEPS_TO_HORIZON = 10  # then nine in ten walks arrive
_LONGEST_HORIZON = 2.0**16


@dataclass(frozen=True, kw_only=True)
class Constraints:
    """What the user has decided; None leaves it to the check.

    `columns` are the orderings at hand. If one was `named`, it is the only one. With `late`, anchors are late cells.
    """

    columns: list[str]
    named: bool = False
    late: bool = False
    guide: tuple[str, ...] | None = None
    velocity_weight: float | None = None
    denoise: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Choice:
    """The model to use, the `ordering` to show results along, and all checks that were run."""

    used: Check
    ordering: str
    checks: list[Check]

    def credible(self, check: Check) -> bool:
        """Whether a candidate did well enough that its answer cannot be dismissed."""
        return _credible(check, self.used.error)

    @property
    def velocity_effect(self) -> str:
        """Whether the velocity "helped", "hurt" or was "neutral", beside the same model without it; else "untested"."""
        by_candidate = {check.candidate: check for check in self.checks}
        pairs = [
            (check, by_candidate[without])
            for check in self.checks
            if check.candidate.velocity_weight
            and (without := replace(check.candidate, velocity_weight=0.0)) in by_candidate
        ]
        if not pairs:
            return "untested"
        if any(_clearly_better(check, than=without) for check, without in pairs):
            return "helped"
        return "hurt" if _harms([check for check, _ in pairs], pairs[0][1]) else "neutral"

    @property
    def horizon(self) -> float:
        """A power of two at which most walks from the root arrive. A mean of m steps gives a reach near h / (h + m)."""
        steps = self.used.horizon * (1 / self.used.root_reach - 1)
        wanted = np.clip(np.nan_to_num(_STEPS_TO_HORIZON * steps), ORIGINAL_HORIZON, _LONGEST_HORIZON)
        return float(2 ** np.ceil(np.log2(wanted)))


def _clearly_better(check: Check, *, than: Check) -> bool:
    return than.error > 1.25 * check.error + 0.001


def _credible(check: Check, best: float) -> bool:
    return check.error <= 1.5 * best + 0.01


def _fails(check: Check, best: float) -> bool:
    """Far worse than the best; or not credible beside it, and wrong about some fate."""
    return check.error > 2 * best + 0.02 or not (_credible(check, best) or check.trusted.all())


def choose_anchors_only(held_out: HeldOut, constraints: Constraints) -> Choice:
    """For a transition matrix, whose weights stay as they are."""
    original = _original(constraints)
    options = [original] if constraints.late else [Candidate(graph="transition"), original]
    used = _first_unless_it_fails([held_out.check(option) for option in options])
    return Choice(used=used, ordering=original.late_by, checks=list(held_out.checks.values()))


def choose_model(held_out: HeldOut, constraints: Constraints) -> Choice:
    """Compare the orderings first, then the velocity's weights, and then models of other kinds."""
    family = held_out.family
    graphs: list[Any] = list(family.neighbours)
    if constraints.denoise is not None:
        graphs = ["denoised" if constraints.denoise else "neighbours"]
    names = constraints.columns if constraints.named else [DIFFUSION, *constraints.columns]
    singles = {name: held_out.check(Candidate(graph=graphs[0], guide=(name,))) for name in names}
    ordering = _ordering_to_show(held_out, constraints, singles)

    guide = _good_orderings(singles, constraints) if constraints.guide is None else constraints.guide
    without_velocity = Candidate(graph=graphs[0], guide=guide, late_by=ordering if constraints.late else "")
    weights = [0.0] if family.velocity is None else [USUAL_VELOCITY_WEIGHT, 0.0, _STRONGER_VELOCITY_WEIGHT]
    if constraints.velocity_weight is not None:
        weights = [constraints.velocity_weight]
    weighted = [held_out.check(replace(without_velocity, velocity_weight=weight)) for weight in weights]
    usual = weighted[0] if len(weighted) == 1 else _best_weight(*weighted)

    others = [replace(usual.candidate, graph=graph) for graph in graphs[1:]]
    if constraints.guide is None and PROXIMITY in guide:
        others.append(replace(usual.candidate, guide=(PROXIMITY,)))
    if constraints.guide is None and weights[0]:
        others.append(replace(without_velocity, guide=(), velocity_weight=weights[0]))
    if family.transition is not None:
        held_out.check(_original(constraints))  # always shown, but no option once the user has described a model
        if (constraints.guide, constraints.velocity_weight, constraints.denoise) == (None, None, None):
            others.append(_original(constraints))
    used = _first_unless_it_fails([usual, *map(held_out.check, others)])
    return Choice(used=used, ordering=ordering, checks=list(held_out.checks.values()))


def _original(constraints: Constraints) -> Candidate:
    return Candidate(graph="transition", late_by=next(iter(constraints.columns), DIFFUSION))


def _first_unless_it_fails(checks: list[Check]) -> Check:
    best = min(checks, key=lambda check: check.error)
    return best if _fails(checks[0], best.error) else checks[0]


def _best_weight(usual: Check, without: Check, stronger: Check) -> Check:
    """The velocity is dropped only if it fails.

    A sound velocity sends more walks to the large fates, as it should, and the check holds that against it, since it
    weighs rare fates as much. A flawed one does little harm at the usual weight, because the guide still leads.
    """
    if _harms([usual, stronger], without):
        return without
    return stronger if _clearly_better(stronger, than=usual) else usual


def _harms(with_velocity: list[Check], without: Check) -> bool:
    """Whether the velocity is clearly worse at every weight, and fails at one."""
    always_worse = all(_clearly_better(without, than=check) for check in with_velocity)
    return always_worse and any(_fails(check, without.error) for check in with_velocity)


def _good_orderings(singles: dict[str, Check], constraints: Constraints) -> tuple[str, ...]:
    """Those that are about as good as the best, and proximity, which fills the dips in them.

    Proximity does not compete with them, since the hidden cells lie next to the anchors and would flatter it. It is
    level within a fate, so it cannot lead a walk on to late anchors.
    """
    best = min(check.error for check in singles.values())
    good = tuple(name for name, check in singles.items() if check.error <= 1.1 * best + 0.001)
    return good if constraints.named or constraints.late else (*good, PROXIMITY)


def _ordering_to_show(held_out: HeldOut, constraints: Constraints, singles: dict[str, Check]) -> str:
    """The user's own ordering unless it is plainly poor: only it can show a branch as retrograde."""
    if constraints.named:
        return constraints.columns[0]
    family = held_out.family
    best = min(check.error for check in singles.values())
    root = held_out.segment == 0

    def acceptable(name: str) -> bool:
        if _credible(singles[name], best):
            return True
        ranks = [rankdata(family.ordering(each)[root]) for each in (name, DIFFUSION)]
        agrees = all(map(np.ptp, ranks)) and np.corrcoef(*ranks)[0, 1] >= _MIN_CORRELATION
        return bool(agrees and singles[name].trusted.all())

    return min(filter(acceptable, constraints.columns), key=lambda name: singles[name].error, default=DIFFUSION)
