"""`tl.fate_genes` in the report."""

from collections.abc import Iterator

from sccs_ext import get, pl
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import METRICS
from sccs_ext._utils.findings import in_words
from sccs_ext.report._parts import Section
from sccs_ext.report._tool import Record, Tool

# Saved results may hold a test between cells, which the tool no longer makes.
_SPEARMAN_UNITS = {
    "replicates": "the means of biological replicates",
    "exploratory (cells)": "cells, whose p-values are exploratory",
}


def _section(section: Section, fit: Fit, record: Record) -> None:
    description = "The genes that are higher in cells that lean to each fate than in others of the same maturity."
    section.figure("genes", description, pl.genes, n_panels=record["table"]["fate"].nunique())
    section.table("genes", get.genes(fit.adata, key=fit.key, result=section.result), link_only=True)


def _methods(fit: Fit, record: Record) -> Iterator[str]:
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


TOOL = Tool(name="fate_genes", heading="Genes", section=_section, methods=_methods)
