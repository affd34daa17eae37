"""What the report opens with: the answer in plain sentences, and the figures that show it."""

from dataclasses import replace
from typing import Any

import pandas as pd

from sccs_ext import get, pl
from sccs_ext._analysis.conditions.measures import COMPARED
from sccs_ext._analysis.fit.shares import unsettled
from sccs_ext._display.decisions import tree_sentence
from sccs_ext._display.verdict import doubted_fates
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE
from sccs_ext._utils.findings import in_words
from sccs_ext.pl._comparison import drawn_causes

from . import _hits
from ._cells import own_map
from ._parts import MAX_CELLS, Record, Section
from ._terms import percent, plain

COMPARISON = "compare_conditions"
_MAX_SENTENCES = 2
_MAX_CONTRASTS = 3
_MUCH_UNRESOLVED = 0.25
# What each cause is about, and how its panel reads.
_CAUSES = {
    "lean": "which fate the root cells' expression leans to",
    "steering": "which fate the root cells' RNA velocity points to",
    "abundance": "each fate's share of the fate cells",
    "maturity": "how mature the root cells are",
}


def default_title(fit: Fit) -> str:
    """The question that was asked."""
    root = in_words(fit.params.root)
    if fit.has(_hits.NAME):
        return f"Which perturbations change the fate of {root} cells?"
    if not fit.has(COMPARISON):
        return f"What do {root} cells become?" if fit.mode == FUTURE else f"Where are {root} cells heading?"
    params = _comparisons(fit)[0].result(COMPARISON)["params"]
    if "formula" in params or len(params["conditions"]) > 3:
        return f"Does the fate of {root} cells depend on {_variables(params)}?"
    return f"Does the fate of {root} cells differ between {in_words(params['conditions'])}?"


def _variables(params: Record) -> str:
    return in_words(params["condition"].split(" / "))


def answer(section: Section, fit: Fit) -> None:
    """A screen or a comparison of conditions comes first, since it is what the experiment was for."""
    for name in fit.result_names(_hits.NAME):
        _hits.opening(replace(section, result=name), fit.results[name])
    sentences = [sentence for compared in _comparisons(fit) for sentence in _differences(compared)]
    if sentences:
        # What the lean's interval rules out is a detail, and no part of the first line.
        lead, _, detail = sentences[0].partition("; the lean ")
        section.text(f"{lead}." if detail else lead, "lead")
        for sentence in [f"The lean {detail}"] * bool(detail) + sentences[1:]:
            section.text(sentence)
        section.text(f"Taking all conditions together: {headline(fit)}")
    elif fit.has(_hits.NAME):
        section.text(f"Taking all cells together: {headline(fit)}")
    else:
        section.text(headline(fit), "lead")
    if doubts := _open_shares(fit):
        section.text(" ".join(doubts))
    if fit.has("decisions"):
        tree = tree_sentence(Fit(fit.adata, fit.key, result=fit.result_names("decisions")[0]))
        section.text(tree)
    section.text(" ".join(_how_to_read(fit)), "note")


def headline(fit: Fit) -> str:
    """Where the root leans, and how many of its cells are committed."""
    root = get.summary(fit.adata, key=fit.key).dropna(subset=fit.share)
    if root.empty:
        return "No root cell here reaches a fate, so these data cannot tell where the root leans."
    ranked = root.sort_values(fit.share, ascending=False, kind="stable")
    doubted = doubted_fates(fit)
    shares = in_words(
        f"{row['fate']} ({percent(row[fit.share])}{_range(row)}{', not trustworthy' * (row['fate'] in doubted)})"
        for _, row in ranked.iterrows()
    )
    cells = f"{in_words(fit.params.root)} cells"
    committed = percent(ranked["dominant"].sum())
    if fit.mode != FUTURE:
        return f"{cells} are now heading for {shares}. Of these cells, {committed} point clearly at one fate."
    return f"{cells} lean to {shares}. Of these cells, {committed} are already committed to one fate.{_elsewhere(fit)}"


def _range(row: pd.Series) -> str:
    if "cfa_from" not in row or percent(row["cfa_from"]) == percent(row["cfa_to"]):
        return ""
    return f", range {percent(row['cfa_from'])} to {percent(row['cfa_to'])}"


def _open_shares(fit: Fit) -> list[str]:
    """What a reader must know before quoting the percentages."""
    sentences = []
    if fit.shares is not None and len(rows := unsettled(fit.shares)):
        sentences.append(
            f"The share of {in_words(rows['fate'])} is uncertain by more than twofold. It rests partly on how many "
            "such cells were captured, which misleads if they were sorted or enriched, or if they multiply or die."
        )
    if fit.mode == FUTURE and fit.model.undecided:
        groups = in_words(fit.model.undecided)
        sentences.append(f"The data cannot tell whether any of these cells become {groups}, so that is left out.")
    if fit.mode == FUTURE and fit.model.known_shares:
        sentences.append("The percentages were given by the analyst. Only the differences between cells are predicted.")
    return sentences


def _elsewhere(fit: Fit) -> str:
    """What the fates' percentages leave out."""
    root = fit.segment == 0
    unresolved = fit.values("ufp")[root].mean()
    parts = []
    if competing := [name for name in fit.params.competing if name not in fit.model.undecided]:
        share = fit.matrix("probability", competing)[root].sum(axis=1).mean()
        parts.append(f"a {percent(share)} chance of ending in {' or '.join(competing)}")
    if unresolved > _MUCH_UNRESOLVED:
        parts.append(f"a {percent(unresolved)} chance of reaching no outcome in the model")
    return f" The fates' percentages leave out {in_words(parts)}." if parts else ""


def _how_to_read(fit: Fit) -> list[str]:
    root = fit.segment == 0
    sentences = [f"The “root” is these {root.sum():,} starting cells{', of all days' * (fit.days is not None)}."]
    if fit.transferred:
        sentences.append(f"Their labels and scores are those of the most similar cells in {fit.source.source}.")
    if fit.has(COMPARISON) or fit.has(_hits.NAME):
        sentences.append("“Fate cells” have already arrived in a fate.")
    if fit.mode == FUTURE:
        sentences.append("A fate's percentage is the root's average predicted chance of it, among the fates listed.")
        if fit.shares is not None:
            sentences.append("Its range spans the answers of other reasonable models, and is no confidence interval.")
        sentences.append("A cell is “committed” when one fate is clearly the most likely for it.")
    else:
        sentences.append("A fate's percentage says how closely their next step points at it, not where they end.")
    if undefined := pd.isna(fit.matrix(fit.share)[root, 0]).sum():
        sentences.append(f"The averages leave out {undefined:,} cells for which nothing can be predicted.")
    return sentences


def _comparisons(fit: Fit) -> list[Fit]:
    return [Fit(fit.adata, fit.key, result=name) for name in fit.result_names(COMPARISON)]


def _tests(compared: Fit) -> pd.DataFrame:
    """The tests that have a direction."""
    return compared.table(COMPARISON).query("test != 'omnibus'")


def _has_causes(compared: Fit) -> bool:
    return "causes" in compared.result(COMPARISON)


def _differences(compared: Fit) -> list[str]:
    """The clearest differences of one comparison, or that it found none."""
    tests = _tests(compared).dropna(subset="padj")
    params = compared.result(COMPARISON)["params"]
    if _has_causes(compared):
        sentences = _changed_causes(compared)
        tested = [words for cause, words in _CAUSES.items() if cause in set(tests["metric"])]
    else:
        sentences = _changed_metrics(tests[tests["padj"] <= 1 - params["confidence"]])
        tested = ["the scores that were tested"] if len(tests) else []
    if len(sentences) > _MAX_SENTENCES:
        *first, last = sentences[:_MAX_SENTENCES]
        return [*first, f"{last} ({len(sentences) - _MAX_SENTENCES} more in the section “Conditions”.)"]
    if sentences:
        return sentences
    name = f"The comparison of {in_words(params['conditions'])}"
    if "formula" in params:
        name = f"The comparison by {_variables(params)}"
    if not tested:
        return [f"{name} could not be tested."]
    return [f"{name} found no clear difference in {', or in '.join(tested)}. That does not show that there is none."]


def _changed_causes(compared: Fit) -> list[str]:
    """The sentences that tell of a change, those on the best evidence first."""
    causes = get.causes(compared.adata, key=compared.key, result=compared.chosen)
    changed = causes[tells_of_change(causes)]
    tests = _tests(compared)
    evidence = tests[tests["metric"].isin(list(_CAUSES))].groupby(["contrast", "fate"])["pvalue"].min()
    ranked = changed.join(evidence, on=["contrast", "fate"]).sort_values("pvalue", kind="stable")
    return list(ranked["sentence"])


def _changed_metrics(significant: pd.DataFrame) -> list[str]:
    sentences = []
    for row in significant.fillna({"fate": "", "later": ""}).sort_values("padj", kind="stable").itertuples():
        opening = f"In {row.later} compared with {row.earlier}" if row.later else f"By the contrast {row.contrast}"
        if not row.later and row.contrast == row.term and ":" not in row.term:
            opening = f"As {row.term} rises"
        what = plain(COMPARED[row.metric].short).lower() + f" of {row.fate}" * bool(row.fate)
        sentences.append(f"{opening}, the {what} is {'higher' if row.effect > 0 else 'lower'}.")
    return sentences


def shown_comparison(fit: Fit) -> Fit | None:
    """The comparison whose causes are the report's figure, if any has few enough contrasts for that."""
    for compared in filter(_has_causes, _comparisons(fit)):
        if len(drawn_causes(compared)) and _tests(compared)["contrast"].nunique() <= _MAX_CONTRASTS:
            return compared
    return None


def causes_figure(section: Section, compared: Fit) -> None:
    """The effects on the causes, with a caption that needs no manual."""
    params = compared.result(COMPARISON)["params"]
    shown = set(drawn_causes(compared)["metric"])
    panels = " ".join(f"{cause.capitalize()}: {words}." for cause, words in _CAUSES.items() if cause in shown)
    description = (
        f"How the conditions differ. {panels} A point right of the grey line is an increase, and a filled point is "
        f"significant. Lines are {params['confidence']:.0%} intervals, and the numbers are adjusted p-values."
    )
    section.figure("causes", description, pl.causes, caption=False)


def tells_of_change(causes: pd.DataFrame) -> pd.Series:
    """Mask of the rows in which some cause has moved, or a condition has run out of cells."""
    return causes.filter(list(_CAUSES)).isin(["higher", "lower"]).any(axis=1) | causes.get("depleted", False)


def first_figure(section: Section, fit: Fit) -> None:
    """The fates on the user's own map, or else on the star."""
    description = (
        "Each dot is a cell. Its colour is the fate that it leans to most, and a deeper colour means a stronger "
        "lean. Hollow cells lean to none of these fates."
    )
    if fit.adata.n_obs > MAX_CELLS:
        description += f" Of the {fit.adata.n_obs:,} cells, {MAX_CELLS:,} are drawn."
    if basis := next(iter(own_map(fit)), None):
        options: Any = {"basis": basis, "anchors": False, "caption": False, "max_cells": MAX_CELLS}
        section.figure("fate_map", description, pl.fate_map, **options)
    else:
        star_figure(section, fit)


def star_figure(section: Section, fit: Fit) -> None:
    """The star, with a caption that needs no manual."""
    description = (
        "Each dot is a cell. The root runs into the centre, and each fate runs out along an arm of its own. A cell has "
        "the colour of the fate that it is committed to, and is hollow if there is none. The number at a tip is the "
        "root's average "
    )
    description += "chance of that fate, from 0 to 1 (CFA)." if fit.mode == FUTURE else "affinity to that fate."
    if (selected := (fit.segment >= 0).sum()) > MAX_CELLS:
        description += f" Of the {selected:,} cells, {MAX_CELLS:,} are drawn."
    section.figure("star", description, pl.star, anchors=False, caption=False, title="", max_cells=MAX_CELLS)
