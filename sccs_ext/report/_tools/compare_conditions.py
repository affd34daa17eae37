"""`tl.compare_conditions` in the report."""

from collections.abc import Iterator

import pandas as pd

from sccs_ext import get, pl
from sccs_ext._analysis.conditions.measures import CAUSES
from sccs_ext._store.fit import Fit
from sccs_ext._utils.findings import in_words, mid_sentence
from sccs_ext.pl._comparison import drawn_causes
from sccs_ext.report._answer import tells_of_change
from sccs_ext.report._fit import list_findings
from sccs_ext.report._parts import Record, Section, Tool

_CAUSES = [cause.key for cause in CAUSES]
_MAX_SENTENCES = 12
_COLUMNS = ["metric", "fate", "contrast", "effect", "ci_low", "ci_high", "pvalue", "padj", "method"]
_TESTS = {
    "t": "Student's t test",
    "F": "the F test",
    "t between blocks": "a t test between blocks, with Bell and McCaffrey's variance",
    "F between blocks": "an F test between blocks, with Bell and McCaffrey's variance",
}


def _section(section: Section, fit: Fit, record: Record) -> None:
    params = record["params"]
    table = get.comparison(fit.adata, key=fit.key, result=section.result)
    replicates = get.replicates(fit.adata, key=fit.key, result=section.result)
    first = table["metric"][0]
    counts = replicates.groupby("condition", sort=False)["replicate"].nunique()
    facts = {
        "Replicates": ", ".join(f"{name} {count}" for name, count in counts.items()),
        "Design": ", ".join(filter(None, [params.get("formula"), params["design"]])),
        "Reference": params["reference"] or "none",
        "Cells": params["population"],
    }
    if "split" in params:
        facts["Split"] = params["split"]
    section.facts(facts)
    list_findings(section, record["diagnostics"].query("level != 'ok'"))
    effects = table.query("test != 'omnibus'")
    n_contrasts = effects["contrast"][(effects["test"] != "pair") | (effects["earlier"] == counts.index[0])].nunique()
    if "causes" in record:
        _causes(section, fit, record)
    many = {"n_panels": len(fit.fates)}
    section.figure("replicates", "Each point is one biological replicate.", pl.replicates, **many)
    section.figure("effects", "How much each condition differs from the reference.", pl.effects, n_panels=n_contrasts)
    shown = table[table["metric"].isin([first, *_CAUSES, "log_ratio"])]
    section.table("comparison", table, shown[_COLUMNS].round(12))
    if effects["earlier"][effects["test"] == "pair"].nunique() > 1:
        section.figure("posthoc", "All pairs of conditions.", pl.posthoc, **many)
    _curves(section, fit, record, first)
    if params["condition"] in fit.adata.obs or "formula" in params:
        section.figure(
            "condition_stars",
            "Each condition's cells, from the root into each fate.",
            pl.condition_stars,
            n_panels=len(counts),
        )
    section.table("replicates", replicates, link_only=True)


def _causes(section: Section, fit: Fit, record: Record) -> None:
    """The sentences come first. Of very many, only those that tell of a change."""
    causes = get.causes(fit.adata, key=fit.key, result=section.result)
    changed = tells_of_change(causes)
    if "caution" in record:
        section.text(record["caution"])
    for sentence in causes["sentence"][changed | (len(causes) <= _MAX_SENTENCES)][:_MAX_SENTENCES]:
        section.text(sentence)
    section.table("causes", causes, link_only=True)
    if n_panels := drawn_causes(fit).groupby(["contrast", "metric"]).ngroups:
        section.figure("causes", "The causes of a difference.", pl.causes, n_panels=n_panels)


def _curves(section: Section, fit: Fit, record: Record, metric: str) -> None:
    many = {"n_panels": len(fit.fates)}
    if metric in set(record["trends"]["metric"]):
        section.figure(
            "condition_trends", "Each condition's cells, from the earliest to the latest.", pl.condition_trends, **many
        )
    if len(record.get("divergence", ())):
        section.figure("divergence", "At which stage the conditions begin to differ.", pl.divergence, **many)
        section.table("divergence", get.divergence(fit.adata, key=fit.key, result=section.result), link_only=True)


def _methods(fit: Fit, record: Record) -> Iterator[str]:
    params = record["params"]
    model = f"the linear model {params['formula']}" if "formula" in params else in_words(params["conditions"])
    reference = f"; reference: {params['reference']}" * bool(params["reference"])
    yield (
        f"Conditions ({model}; {params['design']} design{reference}; cells: {params['population']}) were compared with "
        f"the biological replicate as the unit{', within sampling days' * bool(params.get('within_days'))}."
    )
    tests = record["table"].query("n_replicates > 0")
    yield record.get("methods") or _values(fit, record)
    compared = [cause for cause in CAUSES if cause.key in set(tests["metric"])]
    for cause in compared:
        yield f"{cause.title} measured {mid_sentence(cause.reading)}"
    if named := [_test(method, params, tests) for method in tests["method"].unique()]:
        yield f"P-values came from {in_words(named)}, with Holm's correction within each metric."
    if compared and "methods" not in record:
        yield "The causes were corrected together, by a weighted form of it (Bretz et al. 2009)."


def _values(fit: Fit, record: Record) -> str:
    params = record["params"]
    where = "after the transfer" if fit.transferred else "on the shared graph"
    if params["separate_graphs"]:
        values = "its means on its own graph"
    elif not params["aligned"]:
        values = f"its means {where}"
    else:
        values = (
            f"its means {where}. Scores of where walks end were first read again after each replicate's "
            "offset from the cells' common paths had been removed, blind to the conditions"
        )
    return (
        f"Each replicate's scores were {values}. The {params['confidence']:.0%} intervals hold the effects that the "
        "test would not reject."
    )


def _test(method: str, params: Record, tests: pd.DataFrame) -> str:
    if method != "permutation":
        name, widened, _ = method.partition(" with cells' error")
        return _TESTS[name] + " widened by the cells' sampling error" * bool(widened)
    exact = tests["exact"][tests["method"] == method].all()
    how = "exact" if exact else f"exact where enumerable, else {params['n_permutations']:,} random"
    what = "the residuals, after Freedman and Lane" if "formula" in params else "the condition labels"
    return f"permutations ({how}) of {what}{', within blocks' * (params['design'] != 'independent')}"


TOOL = Tool(name="compare_conditions", heading="Conditions", section=_section, methods=_methods)
