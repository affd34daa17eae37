"""What the plots of a comparison share."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sccs_ext._analysis.conditions.measures import ABUNDANCE, CAUSES, COMPARED
from sccs_ext._exceptions import Missing
from sccs_ext._inputs.columns import as_list, categories
from sccs_ext._store.colors import label_colors
from sccs_ext._store.fit import Fit
from sccs_ext._utils.findings import mid_sentence, suggestion

from ._figure import Where, panels

NOT_SIGNIFICANT = "n.s."
Metrics = str | Sequence[str] | None
TOOL = "compare_conditions"
# Kept apart from the clusters' palette, so that a condition is not read as a fate.
_CONDITION_COLORS = ("#4d4d4d", "#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a3e9d")
_UNITS = {"abundance": " (log-odds)", "arrived": " (log-odds)"}
# An axis covers at least this much, so that a difference too small to matter also looks small.
_LEAST_SPAN = {"abundance": 1.0, "log_ratio": 1.0, "lean": 0.1, "sof": 0.05, "progression": 0.05}
_USUAL_SPAN = 0.2


def first_metric(fit: Fit, metrics: Metrics) -> Metrics:
    """The user's metrics, or else the first that was compared."""
    return fit.result(TOOL)["table"]["metric"].iloc[0] if metrics is None else metrics


def phenotype(fit: Fit, metrics: Metrics) -> Metrics:
    """The user's metrics, or else abundance if it was tested, or else the first that was compared."""
    tests = fit.table(TOOL).dropna(subset="pvalue")
    return ABUNDANCE.key if metrics is None and ABUNDANCE.key in set(tests["metric"]) else first_metric(fit, metrics)


def condition_colors(fit: Fit) -> dict[str, str]:
    """The dataset's colours if it has any. A number, or more groups than there are colours, gets a ramp."""
    params = fit.result(TOOL)["params"]
    names = list(params["conditions"])
    colors = dict(zip(names, _CONDITION_COLORS, strict=False))
    if params.get("numeric") or len(colors) < len(names):
        ramp = mpl.colormaps["viridis"](np.linspace(0, 0.9, len(names)))
        colors = {label: mpl.colors.to_hex(color) for label, color in zip(names, ramp, strict=True)}
    name = params["condition"]
    if f"{name}_colors" not in fit.adata.uns or name not in fit.adata.obs:
        return colors
    own = label_colors(fit.adata, name, categories(fit.adata.obs[name]))
    return {label: own.get(label, color) for label, color in colors.items()}


def condition_labels(fit: Fit, mark: str = " (ref.)") -> dict[str, str]:
    """The conditions' names, with the reference marked."""
    params = fit.result(TOOL)["params"]
    names = list(params["conditions"])
    return {name: name if place or params.get("numeric") else name + mark for place, name in enumerate(names)}


def reference_note(fit: Fit) -> str:
    """A sentence for a caption; none if no variable is a factor."""
    reference = fit.result(TOOL)["params"]["reference"]
    return f" Reference: {reference}." if reference else ""


def level_of(fit: Fit) -> float:
    """The level that p-values are held to, which is that of the intervals."""
    return 1 - fit.result(TOOL)["params"]["confidence"]


def not_significant(fit: Fit, metric: str) -> set[tuple[str, str]]:
    """The conditions and fates in which a metric shows no clear difference from the reference."""
    params = fit.result(TOOL)["params"]
    tests = fit.table(TOOL).query("metric == @metric and test != 'planned'")
    first, *others = params["conditions"]
    clear = tests[tests["padj"] <= level_of(fit)]
    if "formula" in params:  # a term stands for all the groups that are drawn
        drawn = set(params["condition"].split(" / "))
        fates = clear["fate"][[set(term.split(":")) <= drawn for term in clear["term"]]]
        differing = set(product(others, fates))
    else:
        clear = clear[clear["earlier"] == first]
        differing = set(zip(clear["later"], clear["fate"], strict=True))
    return set(product(others, tests["fate"])) - differing


def not_significant_note(fit: Fit) -> str:
    """What that mark means, for a caption."""
    if "formula" in fit.result(TOOL)["params"]:
        return f" {NOT_SIGNIFICANT}: none of these groups' terms is significant. Single groups were not tested."
    return f" {NOT_SIGNIFICANT}: no significant difference from the reference."


def values_note(fit: Fit) -> str:
    """A sentence for a caption, where the replicates' values are not their cells' means."""
    return " The values are jackknife estimates, not measurements." * ("pseudo_values" in fit.result(TOOL)["params"])


def chosen_contrasts(fit: Fit, table: pd.DataFrame, contrasts: str | Sequence[str] | None) -> pd.DataFrame:
    """The rows of the user's contrasts. By default all that have an effect, but pairs only with the reference."""
    tests = fit.table(TOOL).query("test != 'omnibus'")
    if contrasts is None:
        wanted = tests["contrast"][(tests["test"] != "pair") | (tests["earlier"] == tests["earlier"].iloc[0])]
        return table[table["contrast"].isin(wanted)]
    known = list(tests["contrast"].unique())
    for name in as_list(contrasts):
        if name not in known:
            raise Missing("label_unknown", f"{name!r} is not a contrast with an effect. {suggestion(name, known)}")
    return table[table["contrast"].isin(as_list(contrasts))]


def drawn_causes(fit: Fit, contrasts: str | Sequence[str] | None = None) -> pd.DataFrame:
    """The rows of the causes that were tested for each of these contrasts."""
    table = chosen_contrasts(fit, fit.table(TOOL), contrasts)
    tested = table.groupby(["contrast", "metric"])["pvalue"].transform("count") > 0
    return table[tested & table["metric"].isin([cause.key for cause in CAUSES])]


def by_measure(
    table: pd.DataFrame, ax: Where, size: tuple[float, float]
) -> Iterator[tuple[Axes, pd.DataFrame, tuple[str, str]]]:
    """A titled panel for each metric and fate, with its rows."""
    parts: Any = list(table.fillna({"fate": ""}).groupby(["metric", "fate"], sort=False))
    for panel, ((metric, fate), rows) in zip(panels(len(parts), ax, size), parts, strict=True):
        panel.set_title(fate if fate and COMPARED[metric].plain else measure_label(metric, fate))
        yield panel, rows, (metric, fate)


def measure_label(metric: str, fate: Any) -> str:
    """A metric's name, with its fate if it has one."""
    return COMPARED[metric].label(fate if isinstance(fate, str) and fate else None)


def axis_label(metric: str, fate: str | None = None) -> str:
    """A metric's name, with its unit if it has one. A chance or a probability names its fate."""
    return COMPARED[metric].label(fate if COMPARED[metric].plain else None) + _UNITS.get(metric, "")


def ordering_label(fit: Fit) -> str:
    """The x axis of a curve."""
    scaled = ", scaled in each sample" * bool(fit.result(TOOL)["params"].get("own_orderings"))
    return f"Ordering ({fit.params.ordering}{scaled})"


def value_limits(metric: str, shown: pd.DataFrame, table: pd.DataFrame) -> tuple[float, float]:
    """An axis for the values `shown`, as long as that of each fate in `table`, which has the same columns."""
    of_metric = table[table["metric"] == metric]
    fates = of_metric.groupby("fate", dropna=False)[list(shown)]
    widest = (fates.max().max(axis=1) - fates.min().min(axis=1)).max()
    span = 1.15 * np.fmax(widest, _LEAST_SPAN.get(metric, _USUAL_SPAN))
    low = np.nan_to_num((shown.min().min() + shown.max().max()) / 2) - span / 2
    if COMPARED[metric].limits is not None and not (shown.lt(0) | shown.gt(1)).any(axis=None):
        span = min(span, 1.04)
        low = np.clip(low, -0.02, 1.02 - span)
    return low, low + span


def effect_label(metric: str, fate: str | None = None) -> str:
    """The same for a difference."""
    return f"Effect on {mid_sentence(axis_label(metric, fate))}"


def effect_limits(rows: pd.DataFrame, *, per_unit: bool = False) -> tuple[float, float]:
    """An axis about zero, for these effects and the finite ends of their intervals."""
    reach = rows[["effect", "ci_low", "ci_high"]].abs().replace(np.inf, np.nan).max().max()
    least = min(_LEAST_SPAN.get(metric, _USUAL_SPAN) for metric in rows["metric"]) / 2
    limit = 1.1 * (reach if per_unit and reach > 0 else np.fmax(reach, least))
    return -limit, limit


def shown_p(value: float) -> str:
    """A p-value to two digits."""
    return "n/a" if np.isnan(value) else f"{value:.2g}"
