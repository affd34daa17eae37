"""The gene tools in the report."""

from collections.abc import Iterator

from sccs_ext import get, pl
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import METRICS
from sccs_ext._utils.findings import in_words
from sccs_ext.report._parts import Record, Section, Tool

# Saved results may hold a test between cells, which the tool no longer makes.
_SPEARMAN_UNITS = {
    "replicates": "the means of biological replicates",
    "exploratory (cells)": "cells, whose p-values are exploratory",
}


def _fate_genes_section(section: Section, fit: Fit, record: Record) -> None:
    description = "The genes that are higher in cells that lean to each fate than in others of the same maturity."
    section.figure("genes", description, pl.genes, n_panels=record["table"]["fate"].nunique())
    section.table("genes", get.genes(fit.adata, key=fit.key, result=section.result), link_only=True)


def _fate_genes_methods(fit: Fit, record: Record) -> Iterator[str]:
    params = record["params"]
    inference = record["table"]["inference"].iloc[0]
    if inference == "clones":
        given = in_words(["the ordering", "the day", "the clone's number of those cells", *params["covariates"]])
        yield (
            f"Each clone's mean expression (cells: {params['population']}) was ranked and correlated with the fates of "
            f"its sisters, given {given}. P-values came from the larger of the usual error and that of a Bayesian "
            "bootstrap over clones, with Benjamini-Hochberg correction for each fate."
        )
        return
    score = f"the traced {params['score']}" if "score" in params else METRICS[params["metric"]].short
    if "contrast" in params:
        score = f"the difference in {score} between {in_words(params['contrast'])}"
    if "split" in params:
        score = f"the chance of each branch of the split {params['split']}"
    cells = "the root and the earliest third of each fate" if params["population"] == "fork" else params["population"]
    opening = f"Genes were associated with {score} (cells: {cells}) by"
    correction = "with Benjamini-Hochberg correction for each fate."
    if inference in _SPEARMAN_UNITS:
        unit = _SPEARMAN_UNITS[inference]
        given = in_words(["the ordering", *params["covariates"]])
        yield f"{opening} partial Spearman correlation given {given}, between {unit}, {correction}"
        return
    given = in_words(["cubic splines in the ordering", *params["covariates"]])
    yield f"{opening} the partial correlation of their ranks with it, given {given}."
    if "n_draws" in params:
        yield (
            f"P-values came from {params['n_draws']} draws of a Bayesian bootstrap over cells (Rubin 1981), in each of "
            f"which the score was computed again, {correction}"
        )


def _fate_markers_section(section: Section, fit: Fit, record: Record) -> None:
    section.figure(
        "markers",
        "The genes that are higher in each fate's own cells than in the root.",
        pl.markers,
        n_panels=len(fit.fates),
    )
    section.table("markers", get.markers(fit.adata, key=fit.key, result=section.result), link_only=True)


def _fate_markers_methods(fit: Fit, record: Record) -> Iterator[str]:
    yield "Markers of each fate against the root were ranked by Wilcoxon's rank-sum test."


def _enrichment_section(section: Section, fit: Fit, record: Record) -> None:
    table = get.enrichment(fit.adata, key=fit.key, result=section.result)
    if table.empty:
        section.text("No gene was significant, so no gene set was tested.", "note")
        return
    section.figure("enrichment", "Gene sets that go with each fate.", pl.enrichment, n_panels=len(fit.fates))
    section.table("enrichment", table, link_only=True)


def _enrichment_methods(fit: Fit, record: Record) -> Iterator[str]:
    params = record["params"]
    cased = "genes_matched_by_case" in set(record["diagnostics"]["code"])
    opening = f"Gene sets ({params['gene_sets']}{'; symbols matched ignoring case' * cased}) were tested"
    guard = ", and by their mean effect against the bootstrap draws" * (params["inference"] == "bootstrap")
    if params["method"] == "ranking":
        yield (
            f"{opening} on the whole ranking of each fate's {params['of']} (direction: {params['direction']}), "
            f"by Wilcoxon's rank-sum test{guard}."
        )
        return
    yield (
        f"{opening} for over-representation among up to {params['n_genes']} top {params['of']} of each fate "
        f"(direction: {params['direction']}; adjusted p up to {params['max_padj']:g}) by a hypergeometric test against "
        f"the tested genes{guard}."
    )


def _gene_trends_section(section: Section, fit: Fit, record: Record) -> None:
    table = get.gene_trends(fit.adata, key=fit.key, result=section.result)
    if table["cluster"].any():
        description = "The genes that change most clearly on the way to each fate, sorted by their peak."
        section.figure("cascade", description, pl.cascade, n=25, n_panels=len(fit.fates))
    section.table("gene_trends", table, link_only=True)
    if record["points"]["fate"].nunique() > 1:
        section.table(
            "trend_partings", get.trend_partings(fit.adata, key=fit.key, result=section.result), link_only=True
        )
    if "differences" in record:
        differences = get.trend_differences(fit.adata, key=fit.key, result=section.result)
        section.text("The genes whose trends differ most clearly between the conditions:")
        section.table("trend_differences", differences, differences.groupby("fate").head(5))


def _gene_trends_methods(fit: Fit, record: Record) -> Iterator[str]:
    params = record["params"]
    along = "the ordering" if params["x"] == "ordering" else "the rank in the ordering"
    yield (
        f"Gene trends along {along} were fitted as penalised cubic splines ({params['n_splines']} basis functions; "
        "Eilers and Marx 1996), with root cells weighted by their lean to each fate and the penalty chosen for each "
        "gene by generalised cross-validation."
    )
    if "differences" in record:
        yield (
            f"Trends were compared between conditions ({params['design']} replicates) by moderated F tests "
            f"(Smyth 2004) of each replicate's mean residual from the common curve of {params['compared']}, over the "
            "whole path and in each third of it, combined by Simes's rule, with Benjamini-Hochberg correction for each "
            "fate."
        )


TOOLS = [
    Tool(name="fate_genes", heading="Genes", section=_fate_genes_section, methods=_fate_genes_methods),
    Tool(name="fate_markers", heading="Genes", section=_fate_markers_section, methods=_fate_markers_methods),
    Tool(name="enrichment", heading="Genes", section=_enrichment_section, methods=_enrichment_methods),
    Tool(name="gene_trends", heading="Genes", section=_gene_trends_section, methods=_gene_trends_methods),
]
