"""`tl.trace` in the report. Each direction is stored as a tool of its own."""

from collections.abc import Iterator
from dataclasses import replace

from sccs_ext import get, pl
from sccs_ext._display.embedding import usual_basis
from sccs_ext._store.fit import Fit
from sccs_ext.report._parts import MAX_CELLS, Section
from sccs_ext.report._tool import Record, Tool

_MEANING = {
    "ancestors": "each cell's chance that its walk passes through them",
    "descendants": "the visits of the walks that start from them",
}


def _section(section: Section, fit: Fit, record: Record) -> None:
    direction = record["tool"]
    name = fit.chosen
    section = replace(section, result=None)  # the plots take a trace by its name
    section.text(f"Cells that were traced: {record['params']['cells']}. Their {direction} are inferred, not observed.")
    if (basis := usual_basis(fit.adata)) is not None:
        section.figure(
            f"{direction}_map", f"Where the {direction} lie.", pl.fate_map, name, basis=basis, max_cells=MAX_CELLS
        )
    if len(table := get.flow(fit.adata, name, key=fit.key)):
        section.figure(direction, f"The labels that hold the {direction}.", pl.flow, name)
        section.table(direction, table, link_only=True)


def _methods(fit: Fit, record: Record) -> Iterator[str]:
    yield f"The {record['tool']} of chosen cells were traced as {_MEANING[record['tool']]}, also within a fate."


TOOLS = [Tool(name=name, heading="Ancestors and descendants", section=_section, methods=_methods) for name in _MEANING]
