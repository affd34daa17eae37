"""What a comparison measures: the fit's metrics, and those that only a whole replicate has."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sccs_ext._analysis.decisions.splits import group_name, read_split
from sccs_ext._core.conditions.families import weighted_holm
from sccs_ext._core.decisions.splits import Split
from sccs_ext._exceptions import Missing, Refusal
from sccs_ext._inputs.columns import as_list, locate
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE, INSTANT, METRICS, Metric
from sccs_ext._utils.findings import suggestion

Measure = tuple[Metric, str | None]

LEAN = Metric(
    key="lean",
    short="Lean",
    title="Lean",
    reading="The root cells' mean CFA at equal maturity, without what is unrelated to fate in each replicate.",
    per_fate=True,
)
STEERING = Metric(
    key="steering",
    short="Steering",
    title="Steering",
    reading="How much more the root cells' velocity points to this fate than that of the cells around them.",
    per_fate=True,
    limits=None,
)
ABUNDANCE = Metric(
    key="abundance",
    short="Abundance",
    title="Abundance",
    reading="The log-odds that a fate cell belongs to this fate.",
    modes=(FUTURE, INSTANT),
    per_fate=True,
    limits=None,
)
MATURITY = Metric(
    key="maturity",
    short="Maturity",
    title="Maturity",
    reading="How far along the ordering the root cells are, from 0 to 1.",
    modes=(FUTURE, INSTANT),
)
LOG_RATIO = Metric(
    key="log_ratio",
    short="Log-ratio",
    title="Log-ratio",
    reading="The natural logarithm of one fate's mean affinity over another's.",
    modes=(FUTURE, INSTANT),
    limits=None,
)
ARRIVED = Metric(
    key="arrived",
    short="Arrived",
    title="Arrived",
    reading="The log-odds that a root or fate cell is in any fate.",
    limits=None,
)
CAUSES = (LEAN, STEERING, ABUNDANCE, MATURITY)
# Each cause's share of the significance level. That of a significant abundance passes on to the same fate's lean.
LEVEL_SHARES = {LEAN.key: 0.2, STEERING.key: 0.1, ABUNDANCE.key: 0.6, MATURITY.key: 0.1}
# Metrics that sum to a constant over the fates, so that those of two fates are mirror images.
_MIRRORED = ("cfa", "affinity", LEAN.key, STEERING.key, ABUNDANCE.key)
COMPARED = METRICS | {metric.key: metric for metric in (*CAUSES, LOG_RATIO, ARRIVED)}


@dataclass(frozen=True, kw_only=True)
class Branches:
    """What the causes are asked of: each fate, or each branch of a `split`, with a name for each."""

    split: Split
    names: list[str]
    is_split: bool

    @classmethod
    def read(cls, fit: Fit, split: Any) -> Self:
        """From the user's argument."""
        if split is not None and fit.mode != FUTURE:
            raise Refusal(
                "argument_invalid", "`split` needs a fit of `tl.future_fate`. Leave it out, or name that fit."
            )
        groups = tuple((fate,) for fate in range(len(fit.fates))) if split is None else read_split(fit, split)
        return cls(split=groups, names=[group_name(group, fit.fates) for group in groups], is_split=split is not None)


def separate_tests(n_fates: int) -> int:
    """How many tests a share needs. Those of two fates are mirror images."""
    return 1 if n_fates == 2 else n_fates


def adjusted_together(
    keys: list[tuple[str, str, str]], pvalues: Any, shares: dict[str, float], n_fates: int
) -> np.ndarray:
    """Adjust one family of tests, each named by its metric, fate and contrast. Metrics have `shares` of the level."""
    keys = [(metric, "" if metric in _MIRRORED and n_fates == 2 else fate, name) for metric, fate, name in keys]
    tests = dict(zip(keys, pvalues, strict=True))
    places = {key: place for place, key in enumerate(tests)}
    counts = Counter(metric for metric, _, _ in tests)
    weights = [shares.get(metric, 1) / counts[metric] for metric, _, _ in tests]
    heirs = [places.get((LEAN.key, fate, name), -1) if metric == ABUNDANCE.key else -1 for metric, fate, name in tests]
    adjusted = weighted_holm(np.array(list(tests.values())), np.array(weights), np.array(heirs))
    return adjusted[[places[key] for key in keys]]


def read_measures(fit: Fit, metrics: Any, branches: list[str], *, causes_only: bool = False) -> list[Measure]:
    """Metrics by any of their names, fate by fate. By default all, with the fates' shares and the causes first."""
    if metrics is None:
        metrics = [cause.key for cause in CAUSES] if fit.mode == FUTURE else []
        if not causes_only:
            metrics = [fit.share, *metrics, *(metric.key for metric, _ in fit.measures())]
    measures = [measure for name in as_list(metrics) for measure in _measures(fit, str(name), branches)]
    if not measures:
        raise Refusal("feature_unknown", "No metric was named. Name at least one, or pass None for all.")
    return list(dict.fromkeys(measures))


def _measures(fit: Fit, name: str, branches: list[str]) -> list[Measure]:
    stem, _, named = name.strip().partition("_")
    causes = {cause.key: cause for cause in CAUSES if fit.mode in cause.modes}
    cause = causes.get(stem.lower())
    if cause is not None and not named:
        return [(cause, branch) for branch in branches] if cause.per_fate else [(cause, None)]
    if cause is not None and cause.per_fate:
        if (place := locate(named, branches)) is None:
            raise Missing("label_unknown", f"{named!r} is not a fate that is compared. {suggestion(named, branches)}")
        return [(cause, branches[place])]
    if name.startswith(LOG_RATIO.key):
        raise Refusal("feature_unknown", "Name the two fates of a log-ratio with `log_ratio=(fate, other_fate)`.")
    if fit.find_metric(name) is None and (close := suggestion(name, causes)).startswith("Did you mean"):
        raise Missing("feature_unknown", f"The fit {fit.key!r} has no metric {name!r}. {close}")
    return fit.measures(name)


def read_ratios(fit: Fit, log_ratio: Any) -> list[tuple[str, str]]:
    """One pair of fates, or several."""
    pairs = [] if log_ratio is None else as_list(log_ratio)
    if pairs and not isinstance(pairs[0], list | tuple):
        pairs = [pairs]
    picked = [fit.pick_fates(pair) for pair in pairs]
    if any(len(pair) != 2 or pair[0] == pair[1] for pair in picked):
        raise Refusal("argument_invalid", f"`log_ratio` takes two different fates, as in `{tuple(fit.fates[:2])}`.")
    return list(dict.fromkeys((first, second) for first, second in picked))
