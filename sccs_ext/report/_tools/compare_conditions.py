"""`tl.compare_conditions` in the report."""

from __future__ import annotations

from collections.abc import Iterator

from sccs_ext import get, pl
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import METRICS
from sccs_ext.report._fit import list_findings
from sccs_ext.report._parts import Section
from sccs_ext.report._tool import Record, Tool, in_words


def _section(section: Section, fit: Fit, record: Record) -> None:
    params = record["params"]
    table = get.comparison(fit.adata, key=fit.key, result=section.result)
    replicates = get.replicates(fit.adata, key=fit.key, result=section.result)
    counts = replicates.groupby("condition", sort=False)["replicate"].nunique()
    facts = {"Replicates": ", ".join(f"{name} {count}" for name, count in counts.items()), "Design": params["design"]}
    section.facts(facts | {"Cells": params["population"], "Estimator": params["estimator"]})
    list_findings(section, record["diagnostics"].query("level != 'ok'"))
    first = table["metric"][0]
    many = {"n_panels": len(fit.fates)}
    section.figure("replicates", f"{METRICS[first].label()} of each replicate.", pl.replicates, **many)
    section.figure(
        "effects",
        "Each effect is the later condition minus the earlier.",
        pl.effects,
        n_panels=table["contrast"].nunique(),
    )
    columns = ["metric", "fate", "contrast", "effect", "ci_low", "ci_high", "pvalue", "padj", "min_pvalue"]
    section.table("comparison", table, table[columns].round(12))
    if len(counts) > 2:
        section.figure("posthoc", "All pairs of conditions.", pl.posthoc, **many)
    section.figure("condition_trends", "Each condition along the ordering.", pl.condition_trends, **many)
    if params["condition"] in fit.adata.obs:
        section.figure("condition_stars", "One star for each condition.", pl.condition_stars)
    section.table("replicates", replicates, link_only=True)


def _methods(fit: Fit, record: Record) -> Iterator[str]:
    params = record["params"]
    tests = record["table"].query("n_replicates > 0")
    how = "exact" if tests["exact"].all() else f"exact where enumerable, else {params['n_permutations']:,} random"
    effect = {
        "refit": "refitting each condition on its own cells, with jackknife pseudo-values for replicates",
        "pooled": "averaging the shared fit in each replicate",
    }
    error = {"t": "Student's t between replicates", "bootstrap": "a hierarchical bootstrap of replicates and cells"}
    yield (
        f"Conditions ({in_words(params['conditions'])}; {params['design']} design; cells: {params['population']}) "
        f"were compared with "
        "the biological replicate as the unit."
    )
    yield (
        f"Effects were estimated by {effect[params['estimator']]}, and {params['confidence']:.0%} intervals by "
        f"{error[params['interval']]}."
    )
    yield (
        f"P-values came from permutations ({how}) of the condition labels of replicate values that were computed "
        f"blind to them{', within blocks' * (params['design'] != 'independent')}, with Holm's correction within each "
        "metric."
    )


TOOL = Tool(name="compare_conditions", heading="Conditions", section=_section, methods=_methods)
