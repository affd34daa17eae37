"""`tl.state_assignment` in the report."""

from collections.abc import Iterator

from sccs_ext import get, pl
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE
from sccs_ext.report._fit import meaning
from sccs_ext.report._parts import Section
from sccs_ext.report._tool import Record, Tool


def _section(section: Section, fit: Fit, record: Record) -> None:
    meaning(section, record["meaning"])
    section.figure("state_assignment", "How well expression tells the root and the fates apart.", pl.state_assignment)
    section.table(
        "state_assignment", get.state_assignment(fit.adata, key=fit.key, result=section.result), link_only=True
    )
    if fit.mode == FUTURE:
        section.figure(
            "uncertainty",
            "A cell may be hard to label now, or undecided about its future. This tells the two apart.",
            pl.uncertainty,
        )


def _methods(fit: Fit, record: Record) -> Iterator[str]:
    params = record["params"]
    yield (
        f"Each cell's present state (the root or a fate) was predicted from {params['n_pcs']} components of "
        f"{params['use_rep']} by {params['model']}, out of {params['n_folds']} folds."
    )


TOOL = Tool(name="state_assignment", heading="State and uncertainty", section=_section, methods=_methods)
