"""The tools that ask how stable the scores are, in the report."""

from collections.abc import Iterator

from sccs_ext import get, pl
from sccs_ext._display.verdict import STABILITY, describe_draws
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE
from sccs_ext._utils.findings import in_words
from sccs_ext.report._fit import meaning
from sccs_ext.report._parts import Record, Section, Tool, Verdict
from sccs_ext.report._terms import plain


def _sensitivity_section(section: Section, fit: Fit, record: Record) -> None:
    table = get.conclusions(fit.adata, key=fit.key, result=section.result)
    section.verdicts(
        [
            Verdict(level="ok" if row.holds else "warning", text=plain(row.statement, fit.fates))
            for row in table.itertuples()
        ]
    )
    section.figure("sensitivity", "The root's scores under each setting.", pl.sensitivity)
    section.table("sensitivity", get.sensitivity(fit.adata, key=fit.key, result=section.result), link_only=True)


def _sensitivity_methods(fit: Fit, record: Record) -> Iterator[str]:
    params = record["params"]
    equal = (
        f", and with {in_words(params['equal_anchors'])} anchors for every fate" if len(params["equal_anchors"]) else ""
    )
    yield (
        f"The fit was repeated with walks of {in_words(params['horizons'])} steps on average, with anchor quantiles of "
        f"{in_words(params['anchor_quantiles'])}{equal}."
    )
    if count := params.get("n_models"):
        yield f"It was also repeated under {count} other models that the held-out check could not dismiss."


def _state_assignment_section(section: Section, fit: Fit, record: Record) -> None:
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


def _state_assignment_methods(fit: Fit, record: Record) -> Iterator[str]:
    params = record["params"]
    yield (
        f"Each cell's present state (the root or a fate) was predicted from {params['n_pcs']} components of "
        f"{params['use_rep']} by {params['model']}, out of {params['n_folds']} folds."
    )


def _fate_uncertainty_section(section: Section, fit: Fit, record: Record) -> None:
    meaning(section, record["meaning"])
    section.figure("intervals", f"Stability intervals. {STABILITY}", pl.intervals)
    section.table("uncertainty", get.uncertainty(fit.adata, key=fit.key, result=section.result))


def _fate_uncertainty_methods(fit: Fit, record: Record) -> Iterator[str]:
    params = record["params"]
    yield f"{params['confidence']:.0%} stability intervals of the scores came from {describe_draws(params)}."
    yield STABILITY


TOOLS = [
    Tool(
        name="sensitivity",
        heading="Sensitivity",
        section=_sensitivity_section,
        methods=_sensitivity_methods,
        if_absent="Not tested. Run `sccs.tl.sensitivity` to see whether the result hangs on the model or its settings.",
    ),
    Tool(
        name="state_assignment",
        heading="State and uncertainty",
        section=_state_assignment_section,
        methods=_state_assignment_methods,
    ),
    Tool(
        name="fate_uncertainty",
        heading="State and uncertainty",
        section=_fate_uncertainty_section,
        methods=_fate_uncertainty_methods,
    ),
]
