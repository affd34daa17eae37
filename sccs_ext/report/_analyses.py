"""The sections for analyses that may have been run. Each adds nothing if its analysis was not."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sccs_ext import get, pl
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import FUTURE, METRICS

from ._fit import list_findings, meaning, scores
from ._parts import Section


def sensitivity(section: Section, fit: Fit) -> None:
    """Which conclusions hold."""
    if not fit.has("sensitivity"):
        if fit.mode == FUTURE:
            section.text(
                "Not tested. Run sccs.tl.sensitivity to see whether the result hangs on the horizon or the anchors."
            )
        return
    table = get.conclusions(fit.adata, key=fit.key)
    section.verdicts(
        [("ok", "holds", r.statement) if r.holds else ("warning", "varies", r.statement) for r in table.itertuples()]
    )
    section.figure("sensitivity", "The root's scores under each setting.", pl.sensitivity)
    section.table("sensitivity", get.sensitivity(fit.adata, key=fit.key), link_only=True)


def genes(section: Section, fit: Fit) -> None:
    """Associated genes, markers and gene sets."""
    parts = (
        ("fate_genes", get.genes, pl.genes, "Genes that go with the score, at the same point of the ordering."),
        ("fate_markers", get.markers, pl.markers, "Each fate's own cells against the root."),
        ("enrichment", get.enrichment, pl.enrichment, "Gene sets among each fate's top genes."),
    )
    for tool, table, plot, description in parts:
        if fit.has(tool):
            section.figure(plot.__name__, description, plot, n_panels=len(fit.fates))
            section.table(plot.__name__, table(fit.adata, key=fit.key), link_only=True)


def conditions(section: Section, fit: Fit) -> None:
    """The comparison of conditions."""
    if not fit.has("compare_conditions"):
        return
    params, table = fit.result("compare_conditions")["params"], get.comparison(fit.adata, key=fit.key)
    replicates = get.replicates(fit.adata, key=fit.key)
    counts = replicates.groupby("condition", sort=False)["replicate"].nunique()
    facts = {"Replicates": ", ".join(f"{name} {count}" for name, count in counts.items()), "Design": params["design"]}
    section.facts(facts | {"Cells": params["population"], "Estimator": params["estimator"]})
    list_findings(section, fit.result("compare_conditions")["diagnostics"].query("level != 'ok'"))
    first, many = table["metric"][0], {"n_panels": len(fit.fates)}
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


def uncertainty(section: Section, fit: Fit) -> None:
    """Present state, and doubt about the model."""
    if fit.has("state_assignment"):
        meaning(section, fit.result("state_assignment")["meaning"])
        section.figure("state_assignment", "How well expression tells the segments apart.", pl.state_assignment)
        section.table("state_assignment", get.state_assignment(fit.adata, key=fit.key), link_only=True)
        if fit.mode == FUTURE:
            section.figure("uncertainty", "Hard to place is not the same as undecided.", pl.uncertainty)
    if fit.has("fate_uncertainty"):
        meaning(section, fit.result("fate_uncertainty")["meaning"])
        section.figure("intervals", "How much the scores hang on the cells that were caught.", pl.intervals)
        section.table("uncertainty", get.uncertainty(fit.adata, key=fit.key))


def instantaneous(section: Section, fit: Fit, record: Mapping[str, Any]) -> None:
    """A fit in the instantaneous mode, beside the main one."""
    other = Fit(fit.adata, section.key)
    section.text("Where the next step points. This is another question than where a cell ends.")
    list_findings(section, get.findings(fit.adata, key=other.key).query("level == 'warning'"))
    scores(section, other)


def rates(section: Section, fit: Fit, record: Mapping[str, Any]) -> None:
    """Rates from observed durations."""
    meaning(section, record["meaning"])
    list_findings(section, record["diagnostics"])
    section.figure("rates", f"From {record['params']['n_cells']:,} followed cells.", pl.rates)
    section.table("rates", get.rates(fit.adata, key=section.key))
    section.table("incidence", get.incidence(fit.adata, key=section.key), link_only=True)


def calibration(section: Section, fit: Fit, record: Mapping[str, Any]) -> None:
    """Predictions against observed outcomes."""
    meaning(section, record["meaning"])
    list_findings(section, record["diagnostics"])
    table = get.calibration(fit.adata, key=section.key)
    section.figure("calibration", "A calibrated prediction lies on the diagonal.", pl.calibration, n_panels=len(table))
    section.table("calibration", table)
    section.table("reliability", get.reliability(fit.adata, key=section.key), link_only=True)


def veloviz(section: Section, fit: Fit, record: Mapping[str, Any]) -> None:
    """The velocity-informed layout."""
    list_findings(section, record["diagnostics"])
    section.figure("veloviz", f"From {record['states']}.", pl.veloviz, ["segment", "dominant_fate"], fit_key=fit.key)
    if "veloviz_sweep" in record.get("results", {}):
        section.figure("veloviz_sweep", "One parameter swept.", pl.veloviz_sweep, "segment", fit_key=fit.key)
    section.table("veloviz", get.veloviz(fit.adata, key=section.key).rename_axis("cell").reset_index(), link_only=True)
