"""`tl.sensitivity` in the report."""

from collections.abc import Iterator

from sccs_ext import get, pl
from sccs_ext._store.fit import Fit
from sccs_ext._utils.findings import in_words
from sccs_ext.report._parts import Section, Verdict
from sccs_ext.report._terms import plain
from sccs_ext.report._tool import Record, Tool


def _section(section: Section, fit: Fit, record: Record) -> None:
    table = get.conclusions(fit.adata, key=fit.key, result=section.result)
    section.verdicts(
        [
            Verdict(level="ok" if row.holds else "warning", text=plain(row.statement, fit.fates))
            for row in table.itertuples()
        ]
    )
    section.figure("sensitivity", "The root's scores under each setting.", pl.sensitivity)
    section.table("sensitivity", get.sensitivity(fit.adata, key=fit.key, result=section.result), link_only=True)


def _methods(fit: Fit, record: Record) -> Iterator[str]:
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


TOOL = Tool(
    name="sensitivity",
    heading="Sensitivity",
    section=_section,
    methods=_methods,
    if_absent="Not tested. Run `sccs.tl.sensitivity` to see whether the result hangs on the model or its settings.",
)
