"""The one table of metrics: their keys, other names, titles, ranges and colour maps."""

from __future__ import annotations

from dataclasses import dataclass

FUTURE, INSTANT = "future_fate", "instantaneous"


@dataclass(frozen=True)
class Metric:
    """A per-cell quantity. `limits` is None where it is signed, and so centred on zero."""

    key: str
    short: str
    title: str
    modes: tuple[str, ...] = (FUTURE,)
    aliases: tuple[str, ...] = ()
    per_fate: bool = False
    limits: tuple[float, float] | None = (0, 1)
    cmap: str = "viridis"

    def column(self, fate: str | None) -> str:
        """Its name in `get.cells`."""
        return self.key if fate is None else f"{self.key}_{fate}"

    def label(self, fate: str | None = None) -> str:
        """Its name in a figure."""
        if fate is not None:
            return f"{self.short}: {fate}"
        return f"{self.title} ({self.short})" if self.short.isupper() else self.title


METRICS = {
    metric.key: metric
    for metric in (
        Metric(
            "cfa",
            "CFA",
            "Conditional Fate Affinity",
            aliases=("future_fate_affinity", "conditional_fate_affinity"),
            per_fate=True,
        ),
        Metric("probability", "Probability", "Discounted fate probability", per_fate=True),
        Metric("dfr", "DFR", "Discounted Fate Reach", aliases=("future_fate_reach", "discounted_fate_reach")),
        Metric("ffs", "FFS", "Future-Fate Specificity", aliases=("future_fate_specificity",)),
        Metric("rc", "RC", "Resolved Commitment", aliases=("reach_supported_specificity", "resolved_commitment")),
        Metric(
            "ufp",
            "UFP",
            "Unresolved Future Probability",
            aliases=("unresolved_probability", "unresolved_future_probability"),
        ),
        Metric(
            "sof",
            "SOF",
            "Signed Ordering Flux",
            aliases=("signed_progression", "signed_ordering_flux"),
            limits=None,
            cmap="RdBu_r",
        ),
        Metric("affinity", "Affinity", "Next-step affinity", (INSTANT,), per_fate=True),
        Metric("strength", "Strength", "Next-step strength", (INSTANT,)),
        Metric("specificity", "Specificity", "Next-step specificity", (INSTANT,)),
        Metric("progression", "Progression", "Next-step progression", (INSTANT,), limits=None, cmap="RdBu_r"),
        Metric("coverage", "Coverage", "Selected-path coverage", (FUTURE, INSTANT), ("selected_path_coverage",)),
    )
}

# What plays the same part in both modes.
SHARE = {FUTURE: "cfa", INSTANT: "affinity"}
REACH = {FUTURE: "dfr", INSTANT: "strength"}
FLUX = {FUTURE: "sof", INSTANT: "progression"}
SPECIFICITY = {FUTURE: "ffs", INSTANT: "specificity"}


def metrics_of(mode: str) -> list[Metric]:
    """The metrics that a scoring mode gives."""
    return [metric for metric in METRICS.values() if mode in metric.modes]


def parse_metric(name: str, mode: str, fates: list[str]) -> tuple[Metric, str | None] | None:
    """Read any name of a metric, such as "DFR", "Discounted Fate Reach" or "future_fate_affinity_Beta"."""
    splits = [(name, None), *((name[: -len(fate) - 1], fate) for fate in fates if name.endswith(f"_{fate}"))]
    for stem, fate in splits:
        for metric in metrics_of(mode):
            known = (metric.key, _folded(metric.title), *metric.aliases)
            if _folded(stem) in known and (fate is None or metric.per_fate):
                return metric, fate
    return None


def _folded(name: str) -> str:
    return name.strip().lower().replace(" ", "_").replace("-", "_")
