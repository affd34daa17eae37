"""`tl.fate_markers` in the report."""

from collections.abc import Iterator

from sccs_ext import get, pl
from sccs_ext._store.fit import Fit
from sccs_ext.report._parts import Section
from sccs_ext.report._tool import Record, Tool


def _section(section: Section, fit: Fit, record: Record) -> None:
    section.figure(
        "markers",
        "The genes that are higher in each fate's own cells than in the root.",
        pl.markers,
        n_panels=len(fit.fates),
    )
    section.table("markers", get.markers(fit.adata, key=fit.key, result=section.result), link_only=True)


def _methods(fit: Fit, record: Record) -> Iterator[str]:
    yield "Markers of each fate against the root were ranked by Wilcoxon's rank-sum test."


TOOL = Tool(name="fate_markers", heading="Genes", section=_section, methods=_methods)
