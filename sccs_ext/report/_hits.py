"""The hits of a screen, with which its report opens."""

import pandas as pd

from sccs_ext import get, pl
from sccs_ext._core.statistics.multiple_testing import ALPHA
from sccs_ext._store.fit import Fit
from sccs_ext._utils.findings import in_words

from ._parts import Record, Section

NAME = "screen"
_MAX_NAMED = 8
_CHANGES = {
    "abundance": ("fewer {fate} cells", "more {fate} cells"),
    "arrived": ("fewer cells in any fate", "more cells in any fate"),
    "lean": ("less lean towards {fate}", "more lean towards {fate}"),
}


def tests_and_hits(section: Section, record: Record) -> tuple[pd.DataFrame, pd.DataFrame]:
    """All the tests, and the hits."""
    table = get.screen(section.adata, key=section.key, result=section.result)
    return table, table[table["padj"] <= record["params"]["fdr"]]


def opening(section: Section, record: Record) -> None:
    """Name the hits, each with its clearest change."""
    table, hits = tests_and_hits(section, record)
    n_tested = table.dropna(subset="pvalue")["perturbation"].nunique()
    best = hits.drop_duplicates("perturbation")
    named = [
        f"{row.perturbation} ({_CHANGES[row.metric][row.effect > 0].format(fate=row.fate)})"
        for row in best.head(_MAX_NAMED).itertuples()
    ]
    if len(best) > _MAX_NAMED:
        named.append(f"{len(best) - _MAX_NAMED:,} more")
    if named:
        verb = "differs" if len(best) == 1 else "differ"
        section.text(
            f"Of {n_tested:,} perturbations, {len(best):,} {verb} from the controls: {in_words(named)}.", "lead"
        )
        section.text(
            f"Up to {record['params']['fdr']:.0%} of such hits are expected to be false. {control_check(section)}"
        )
    elif n_tested:
        section.text(f"Of {n_tested:,} perturbations, none clearly differs from the controls.", "lead")
    else:
        section.text("No perturbation could be tested against the controls.", "lead")


def figure(section: Section, fit: Fit) -> None:
    """Draw the hits."""
    table = get.screen(fit.adata, key=fit.key, result=section.result)
    if table.query("metric != 'lean'")["pvalue"].notna().any():
        description = (
            "Each point is a perturbation, and filled points are hits. Right of the line, a fate is a larger share of "
            "the fate cells than in the controls; under “Any fate”, more cells have left the root."
        )
        section.figure(NAME, description, pl.screen, n_panels=len(fit.fates) + 2, caption=False)


def control_check(section: Section) -> str:
    """Say how the controls fare when each is tested against the others."""
    guides = get.screen(section.adata, by="guide", key=section.key, result=section.result)
    pvalues = guides["pvalue"][guides["is_control"]].dropna()
    if pvalues.empty:
        return "There are no control guides to test against each other."
    return (
        f"Each control was also tested against the others: {(pvalues <= ALPHA).sum():,} of {len(pvalues):,} tests had "
        f"p ≤ {ALPHA}, where chance gives about {ALPHA * len(pvalues):,.0f}."
    )
