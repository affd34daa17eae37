"""One plain sentence for each fate, on what lies behind a difference between conditions."""

from typing import Any

import numpy as np
import pandas as pd

from sccs_ext._analysis.conditions.hypotheses import Hypothesis
from sccs_ext._analysis.conditions.measures import CAUSES

HIGHER = "higher"
LOWER = "lower"
UNKNOWN = "unknown"
UNCHANGED = "no clear change"
# A share, not a number: when one fate is lost, all the others become a larger part of what is left.
_ABUNDANCE = {
    LOWER: "{fate} cells are a smaller share of {among}{size}",
    HIGHER: "{fate} cells are a larger share of {among}{size}",
    UNCHANGED: "the share of {fate} cells shows no clear change",
}
_LEAN = {
    LOWER: "{cells} lean less towards {fate}",
    HIGHER: "{cells} lean more towards {fate}",
    UNCHANGED: "{cells} show no clear change in lean towards {fate}",
}
_STEERING = {
    LOWER: "the RNA velocity of {cells} points less towards {fate}",
    HIGHER: "the RNA velocity of {cells} points more towards {fate}",
}
_MATURITY = {LOWER: "{cells} are less mature", HIGHER: "{cells} are more mature"}


def explain(
    tests: pd.DataFrame,
    sizes: pd.DataFrame,
    hypotheses: list[Hypothesis],
    *,
    depleted: dict[str, int],
    level: float,
    cells: str,
    among: str,
) -> pd.DataFrame | None:
    """For each contrast and fate, the direction of each cause, the `sizes`, and the sentence. None without any cause.

    `cells` names the population, and `among` the cells that a fate is a share of. The `depleted` conditions have too
    few cells in the population, and come with their number.
    """
    tests = tests[tests["metric"].isin([cause.key for cause in CAUSES]) & (tests["test"] != "omnibus")]
    if tests.empty:
        return None
    directions = {(row.contrast, row.metric, row.fate): _direction(row, level) for row in tests.itertuples()}
    named = sizes["fate"].isin(tests["fate"])
    table = tests.drop_duplicates("contrast")[["contrast", "reference", "earlier", "later", "term"]]
    table = table.merge(sizes[named] if named.any() else sizes)
    for cause in CAUSES:
        keys = [(row.contrast, cause.key, row.fate if cause.per_fate else "") for row in table.itertuples()]
        table[cause.key] = [directions.get(key, UNKNOWN) for key in keys]
    table["per_unit"] = table["contrast"].map({one.name: one.is_slope for one in hypotheses})
    table["lack"] = table["contrast"].map({one.name: _lack(one, depleted, cells) for one in hypotheses})
    table["depleted"] = table["lack"] != ""
    table["sentence"] = [_sentence(row, cells, among) for row in table.itertuples()]
    numbers = ["share_change", "choice_low", "choice_high"]
    return table[["contrast", "reference", "fate", *(cause.key for cause in CAUSES), *numbers, "depleted", "sentence"]]


def _lack(hypothesis: Hypothesis, depleted: dict[str, int], cells: str) -> str:
    """Say which of the conditions that it compares have run out of the `cells`."""
    counts = {name: depleted[name] for name in hypothesis.conditions if name in depleted}
    return " ".join(
        f"In {name}, only {count:,} {cells} are left, too few to compare."
        if count
        else f"In {name}, no {cells} are left."
        for name, count in counts.items()
    )


def _direction(row: Any, level: float) -> str:
    if np.isnan(row.padj):
        return UNKNOWN
    if row.padj > level:
        return UNCHANGED
    return HIGHER if row.effect > 0 else LOWER


def _sentence(row: Any, cells: str, among: str) -> str:
    """What changed comes first, and a choice is named only on the evidence of the cells that make it."""
    lean_changed = row.lean in (HIGHER, LOWER)
    share_changed = row.abundance in (HIGHER, LOWER)
    clauses = [_LEAN.get(row.lean), _ABUNDANCE.get(row.abundance)]
    if share_changed and not lean_changed:
        clauses.reverse()
    link = ", and " if row.lean == row.abundance or not (lean_changed or share_changed) else ", but "
    text = link.join(filter(None, clauses))
    if lean_changed and row.lean == row.abundance:
        text += ", which is evidence of a changed choice"
    elif share_changed:
        text += ", but without a test of the lean" if row.lean == UNKNOWN else ", so"
        text += " these data cannot tell a changed choice from growth or death" + _ruled_out(row)
    others = [_STEERING.get(row.steering), _MATURITY.get(row.maturity)]
    parts = [text, *others] if lean_changed or share_changed else [*others, text]
    text = "; ".join(filter(None, parts))
    size = f" (by {_points(row.share_change, per_unit=row.per_unit)})"
    text = text.format(fate=row.fate, cells=cells, among=among, size=size)
    text = text or f"no change in {row.fate} was shown or ruled out"
    return " ".join(filter(None, [f"{_opening(row)}, {text}.", row.lack]))


def _ruled_out(row: Any) -> str:
    """The end of the lean's interval on the side to which the share has moved, if the share could move that far."""
    limit = row.choice_high if row.abundance == HIGHER else -row.choice_low
    room = 1 - row.before if row.abundance == HIGHER else row.before
    if row.lean != UNCHANGED or not limit < room:
        return ""
    way = "towards" if row.abundance == HIGHER else "away from"
    amount = f"of more than {_points(limit, per_unit=row.per_unit)}" if limit > 0 else "of any size"
    return f"; the lean rules out a steady push {way} {{fate}} {amount}"


def _points(change: float, *, per_unit: bool) -> str:
    number = np.format_float_positional(100 * abs(change), precision=2, fractional=False, trim="-")
    return f"{number} percentage points" + " for each unit" * per_unit


def _opening(row: Any) -> str:
    if row.later:
        return f"In {row.later} compared with {row.earlier}"
    if row.contrast == row.term and ":" not in row.term:
        return f"As {row.term} rises"
    return f"By the contrast {row.contrast}"
