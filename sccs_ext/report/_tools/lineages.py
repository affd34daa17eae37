"""The tree of decisions and the traces, in the report."""

from collections.abc import Iterator
from dataclasses import replace

from sccs_ext import get, pl
from sccs_ext._analysis.decisions.find import MIN_SUPPORT
from sccs_ext._core.decisions.evidence import MIN_EXCESS
from sccs_ext._display.decisions import tree_sentence
from sccs_ext._display.embedding import usual_basis
from sccs_ext._store.fit import Fit
from sccs_ext.report._parts import MAX_CELLS, Record, Section, Tool

_MEANING = {
    "ancestors": "each cell's chance that its walk passes through them",
    "descendants": "the visits of the walks that start from them",
}


def _decisions_section(section: Section, fit: Fit, record: Record) -> None:
    section.text(tree_sentence(Fit(fit.adata, fit.key, result=section.result)))
    section.figure("decisions", "The tree of fates, with each fork where its decision is made.", pl.decisions)
    table = get.decisions(fit.adata, key=fit.key, result=section.result)
    section.table("decisions", table, table.filter(regex="^(split|support|share|(time_)?(start|middle|end))$"))


def _decisions_methods(fit: Fit, record: Record) -> Iterator[str]:
    params = record["params"]
    if params["tree"] == "given":
        yield "The tree of fates was given."
    else:
        yield (
            "A tree of fates was built by repeatedly joining the two groups whose CFAs were most coupled (after "
            f"Weinreb et al. 2020), and groups with a support under {MIN_SUPPORT:.0%} were dissolved."
        )
    yield (
        f"A group's support is the share of {params['n_draws']} Bayesian bootstrap refits in which its branches were "
        f"{MIN_EXCESS:g} times as coupled with each other as with any other fate. A decision's window runs from where "
        "cells have lost a fifth of their openness to its branches to where they have lost four fifths."
    )


def _trace_section(section: Section, fit: Fit, record: Record) -> None:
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


def _trace_methods(fit: Fit, record: Record) -> Iterator[str]:
    yield f"The {record['tool']} of chosen cells were traced as {_MEANING[record['tool']]}, also within a fate."


TOOLS = [
    Tool(name="decisions", heading="Decisions", section=_decisions_section, methods=_decisions_methods),
    *[
        Tool(name=name, heading="Ancestors and descendants", section=_trace_section, methods=_trace_methods)
        for name in _MEANING
    ],
]
