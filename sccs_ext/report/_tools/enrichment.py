"""`tl.enrichment` in the report."""

from __future__ import annotations

from collections.abc import Iterator

from sccs_ext import get, pl
from sccs_ext._data.results.fit import Fit
from sccs_ext.report._parts import Section
from sccs_ext.report._tool import Record, Tool


def _section(section: Section, fit: Fit, record: Record) -> None:
    section.figure("enrichment", "Gene sets among each fate's top genes.", pl.enrichment, n_panels=len(fit.fates))
    section.table("enrichment", get.enrichment(fit.adata, key=fit.key, result=section.result), link_only=True)


def _methods(fit: Fit, record: Record) -> Iterator[str]:
    params = record["params"]
    cased = "genes_matched_by_case" in set(record["diagnostics"]["code"])
    yield (
        f"Gene sets ({params['gene_sets']}{'; symbols matched ignoring case' * cased}) were tested for "
        f"over-representation among up to {params['n_genes']} top {params['of']} of each fate (direction: "
        f"{params['direction']}; "
        f"adjusted p up to {params['max_padj']:g}) by a hypergeometric test against the tested genes."
    )


TOOL = Tool(name="enrichment", heading="Genes", section=_section, methods=_methods)
