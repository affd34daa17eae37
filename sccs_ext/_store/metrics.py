"""The one table of metrics: their keys, other names, titles, ranges and colour maps."""

from dataclasses import dataclass

FUTURE = "future_fate"
INSTANT = "instantaneous"


@dataclass(frozen=True, kw_only=True)
class Metric:
    """A per-cell quantity. `limits` is None where it is signed, and so centred on zero.

    `plain` names it for a reader who does not know the abbreviation, with braces in the place of a fate.
    """

    key: str
    short: str
    title: str
    reading: str
    plain: str = ""
    modes: tuple[str, ...] = (FUTURE,)
    aliases: tuple[str, ...] = ()
    per_fate: bool = False
    limits: tuple[float, float] | None = (0, 1)

    @property
    def cmap(self) -> str:
        """Its colour map, which diverges if it is signed."""
        return "viridis" if self.limits else "RdBu_r"

    def column(self, fate: str | None) -> str:
        """Its name in `get.cells`."""
        return self.key if fate is None else f"{self.key}_{fate}"

    def label(self, fate: str | None = None) -> str:
        """Its name in a figure."""
        if not self.plain:
            return self.title if fate is None else f"{self.short}: {fate}"
        words = self.plain.format(fate or "the fate")
        return f"{words} ({self.short})" if self.short.isupper() else words


METRICS = {
    metric.key: metric
    for metric in (
        Metric(
            key="cfa",
            short="CFA",
            title="Conditional Fate Affinity",
            reading="Of the walks that reach a fate, the share that reach this one.",
            plain="Chance of {}",
            aliases=("future_fate_affinity", "conditional_fate_affinity"),
            per_fate=True,
        ),
        Metric(
            key="probability",
            short="Probability",
            title="Discounted fate probability",
            reading="The share of all walks that reach this fate.",
            plain="Probability of {}",
            per_fate=True,
        ),
        Metric(
            key="dfr",
            short="DFR",
            title="Discounted Fate Reach",
            reading="The share of walks that reach any fate within the horizon.",
            plain="Chance of reaching a fate",
            aliases=("future_fate_reach", "discounted_fate_reach"),
        ),
        Metric(
            key="ffs",
            short="FFS",
            title="Future-Fate Specificity",
            reading="0 if all fates are equally likely, 1 if one is certain.",
            plain="Certainty of fate",
            aliases=("future_fate_specificity",),
        ),
        Metric(
            key="rc",
            short="RC",
            title="Resolved Commitment",
            reading="DFR times FFS: high only if the future is both resolved and specific.",
            plain="Commitment",
            aliases=("reach_supported_specificity", "resolved_commitment"),
        ),
        Metric(
            key="ufp",
            short="UFP",
            title="Unresolved Future Probability",
            reading="The share of walks that reach neither a fate nor a competing outcome.",
            plain="Chance of reaching no outcome",
            aliases=("unresolved_probability", "unresolved_future_probability"),
        ),
        Metric(
            key="priming",
            short="Priming",
            title="Priming",
            reading="0 at the baseline that all upstream cells share, 1 if the leading fate is certain.",
        ),
        Metric(
            key="sof",
            short="SOF",
            title="Signed Ordering Flux",
            reading="The expected move along the ordering in one step: positive is forward.",
            plain="Forward movement",
            aliases=("signed_progression", "signed_ordering_flux"),
            limits=None,
        ),
        Metric(
            key="affinity",
            short="Affinity",
            title="Next-step affinity",
            reading="How closely the next step points at this fate.",
            modes=(INSTANT,),
            per_fate=True,
        ),
        Metric(
            key="strength",
            short="Strength",
            title="Next-step strength",
            reading="How far the next step leaves the root's axis.",
            modes=(INSTANT,),
        ),
        Metric(
            key="specificity",
            short="Specificity",
            title="Next-step specificity",
            reading="0 if it points between all fates, 1 if exactly at one.",
            modes=(INSTANT,),
        ),
        Metric(
            key="progression",
            short="Progression",
            title="Next-step progression",
            reading="How far the next step goes along the root's axis.",
            modes=(INSTANT,),
            limits=None,
        ),
        Metric(
            key="coverage",
            short="Coverage",
            title="Selected-path coverage",
            reading="The share of one step that stays among root and fate cells.",
            modes=(FUTURE, INSTANT),
            aliases=("selected_path_coverage",),
        ),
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
