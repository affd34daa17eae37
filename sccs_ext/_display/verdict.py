"""What a fit's held-out check found and what its intervals are, in the few words that figures and the report use."""

from collections.abc import Mapping
from typing import Any

from sccs_ext._store.fit import Fit

_VELOCITY = {
    "helped": "The velocity helped.",
    "neutral": "The velocity made no clear difference.",
    "hurt": "The velocity did not help.",
    "untested": "Whether the velocity helps was not tested.",
}
STABILITY = "They show how far the scores would move with other cells, not where the true probability lies."


def doubted_fates(fit: Fit) -> list[str]:
    """The fates that failed the check, or had too few cells for it. A fit without a check has none."""
    if fit.validation is None:
        return []
    table = fit.validation
    passed = table["trusted"].to_numpy(dtype=bool)[: len(fit.fates)]  # the model that was used comes first
    return [fate for fate, trusted in zip(fit.fates, passed, strict=True) if not trusted]


def velocity_verdict(fit: Fit) -> str:
    """Whether the velocity helped to place the hidden cells."""
    if fit.params.model == "ordering":
        return "No velocity was used."
    return _VELOCITY[fit.model.velocity_effect]


def fates_verdict(fit: Fit) -> str:
    """Which fates' scores are not trustworthy."""
    doubted = doubted_fates(fit)
    return f"Not trustworthy: {', '.join(doubted)}." if doubted else "Every fate passed the check at the fork."


def describe_draws(params: Mapping[str, Any]) -> str:
    """The sources of the intervals."""
    sources = [f"{params['n_draws']} draws ({params['draws']})"]
    if len(params["models"]) > 1:
        sources.append(f"the disagreement among {len(params['models'])} models")
    if params["n_supplied"]:
        sources.append(f"{params['n_supplied']} supplied samples")
    return " and ".join(sources)
