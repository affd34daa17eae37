"""Choosing a model by the held-out check.

Good models all place nearly every hidden cell, so the check tells good from bad but hardly ranks the good. Hence
the usual model changes only on clear evidence, and one of another kind is used only if it fails.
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
_STRONGEST_VELOCITY_WEIGHT = 8.0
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
    velocity_effect: str = "untested"

    def credible(self, check: Check) -> bool:
        """Whether a candidate did well enough that its answer cannot be dismissed."""
        return _credible(check, self.used.error)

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
    weight = 0.0 if family.velocity is None else USUAL_VELOCITY_WEIGHT
    effect = "untested"
    if constraints.velocity_weight is not None:
        weight = constraints.velocity_weight
    if constraints.velocity_weight is None and family.velocity is not None:
        usual, effect = _weigh_velocity(held_out, without_velocity)
    else:
        usual = held_out.check(replace(without_velocity, velocity_weight=weight))

    others = [replace(usual.candidate, graph=graph) for graph in graphs[1:]]
    if constraints.guide is None and PROXIMITY in guide:
        others.append(replace(usual.candidate, guide=(PROXIMITY,)))
    if constraints.guide is None and weight:
        others.append(replace(without_velocity, guide=(), velocity_weight=weight))
    if family.transition is not None:
        held_out.check(_original(constraints))  # always shown, but no option once the user has described a model
        if (constraints.guide, constraints.velocity_weight, constraints.denoise) == (None, None, None):
            others.append(_original(constraints))
    used = _first_unless_it_fails([usual, *map(held_out.check, others)])
    return Choice(used=used, ordering=ordering, checks=list(held_out.checks.values()), velocity_effect=effect)


def _original(constraints: Constraints) -> Candidate:
    return Candidate(graph="transition", late_by=next(iter(constraints.columns), DIFFUSION))


def _first_unless_it_fails(checks: list[Check]) -> Check:
    best = min(checks, key=lambda check: check.error)
    return best if _fails(checks[0], best.error) else checks[0]


def _weigh_velocity(held_out: HeldOut, without_velocity: Candidate) -> tuple[Check, str]:
    """The check with the best weight, and whether the velocity "helped", "hurt" or was "neutral".

    A sound velocity sends more walks to the large fates, as it should, and the check holds that against it, since it
    weighs rare fates as much. So a small loss is no reason to drop it, unless it also runs against the guide.
    """
    weights = (USUAL_VELOCITY_WEIGHT, _STRONGER_VELOCITY_WEIGHT)
    usual, stronger = (held_out.check(replace(without_velocity, velocity_weight=weight)) for weight in weights)
    without = held_out.check(without_velocity)
    always_worse = _clearly_better(without, than=usual) and _clearly_better(without, than=stronger)
    fails = _fails(usual, without.error) or _fails(stronger, without.error)
    best = usual
    if _clearly_better(stronger, than=usual):
        strongest = held_out.check(replace(without_velocity, velocity_weight=_STRONGEST_VELOCITY_WEIGHT))
        best = strongest if _clearly_better(strongest, than=stronger) else stronger
    if _clearly_better(best, than=without):
        return best, "helped"
    if (always_worse and fails) or held_out.family.velocity_opposes(without_velocity):
        return without, "hurt"
    return best, "neutral"


def _good_orderings(singles: dict[str, Check], constraints: Constraints) -> tuple[str, ...]:
    """Diffusion pseudotime, any column that clearly beats it, and proximity, which fills the dips in them.

    A column that only ties has proved nothing: the check sees where fates part, and it may be wrong further up.
    Proximity does not compete, since the hidden cells lie next to the anchors and would flatter it. It is level within
    a fate, so it cannot lead a walk on to late anchors.
    """
    if constraints.named:
        return tuple(singles)
    best = min(check.error for check in singles.values())
    better = [name for name in constraints.columns if _clearly_better(singles[name], than=singles[DIFFUSION])]
    good = tuple(name for name in (DIFFUSION, *better) if _credible(singles[name], best))
    return good if constraints.late else (*good, PROXIMITY)


def _ordering_to_show(held_out: HeldOut, constraints: Constraints, singles: dict[str, Check]) -> str:
    """The user's own ordering unless it is plainly poor: only it can show a branch as retrograde."""
    if constraints.named:
        return constraints.columns[0]
    best = min(check.error for check in singles.values())
    root = held_out.segment == 0

    def acceptable(name: str) -> bool:
        check = singles[name]
        if _clearly_better(check, than=singles[DIFFUSION]):
            return True
        ranks = [rankdata(held_out.family.ordering(each)[root]) for each in (name, DIFFUSION)]
        # An ordering that is level in the root, as a sampling day may be, contradicts nothing there.
        agrees = not all(map(np.ptp, ranks)) or np.corrcoef(*ranks)[0, 1] >= _MIN_CORRELATION
        return bool(agrees and (_credible(check, best) or check.trusted.all()))

    return min(filter(acceptable, constraints.columns), key=lambda name: singles[name].error, default=DIFFUSION)
