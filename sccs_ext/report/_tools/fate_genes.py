"""`tl.fate_genes` in the report."""

from __future__ import annotations

from collections.abc import Iterator

from sccs_ext import get, pl
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import METRICS
from sccs_ext.report._parts import Section
from sccs_ext.report._tool import Record, Tool, in_words


def _section(section: Section, fit: Fit, record: Record) -> None:
    section.figure(
        "genes", "Genes that go with the score, at the same point of the ordering.", pl.genes, n_panels=len(fit.fates)
    )
    section.table("genes", get.genes(fit.adata, key=fit.key, result=section.result), link_only=True)


def _methods(fit: Fit, record: Record) -> Iterator[str]:
    params = record["params"]
    unit = (
        "between the means of biological replicates"
        if "replicate" in params
        else "between cells, whose p-values are exploratory"
    )
    yield (
        f"Genes were associated with {METRICS[params['metric']].short} (cells: {params['population']}) by partial "
        f"Spearman "
        f"correlation given {in_words(['the ordering', *params['covariates']])}, {unit}, with Benjamini-Hochberg "
        "correction for each fate."
    )


TOOL = Tool(name="fate_genes", heading="Genes", section=_section, methods=_methods)
