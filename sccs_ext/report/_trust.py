"""How far the answer can be trusted, in words for a reader who will not run anything."""

from collections.abc import Iterator, Mapping

import pandas as pd

from sccs_ext import get
from sccs_ext._display.verdict import doubted_fates
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE
from sccs_ext._store.staleness import changes
from sccs_ext._utils.findings import in_words

from ._answer import COMPARISON
from ._course import clone_check, repeats_clone_check, skill_figure
from ._methods import nature
from ._parts import Record, Section, Verdict
from ._terms import first_sentence, percent, plain

_MAX_ALIKE = 3
_FEW_REPLICATES = 3
_OF_CLONES = ["clones_unskilled", "clones_uninformative", "clones_few"]  # part of the verdict on the clones, if any


def trust(section: Section, fit: Fit, beside: Mapping[str, Record], labels: list[str]) -> None:
    """Every warning, those of the results `beside` the fit too, and then what was checked."""
    warnings = [*subset_warning(fit), *_warnings(fit, list(beside), labels)]
    checks = [*_clones(fit), *_validation(fit), *_replicates(fit), *_sensitivity(fit, labels), *_observed(fit, beside)]
    rows = sorted([*checks, *warnings], key=lambda row: row.level != "warning")
    if all(row.level != "warning" for row in rows):
        rows.append(Verdict(level="ok", text="No check of the data or the results raised a warning."))
    rows.append(Verdict(level="info", text=nature(fit)))
    section.verdicts(rows)


def notice(section: Section, fit: Fit) -> None:
    """Say so if the inputs of the fit, or of a result built on it, have changed since."""
    checked = [(f"fit {fit.key!r}", fit.tool, fit.changes)]
    checked += [(f"result {name!r}", part["tool"], changes(fit, name)) for name, part in sorted(fit.results.items())]
    for what, tool, changed in checked:
        if changed:
            text = f"The {what} is out of date: its numbers below are not those of the data as they are now."
            detail = f"Since it was made, {', and '.join(changed)}. Run `sccs.tl.{tool}` again."
            section.verdicts([Verdict(level="warning", text=text, code="result_stale", details=[detail])])


def subset_warning(fit: Fit) -> list[Verdict]:
    """Which cells the numbers are of, if those are no longer the fit's."""
    if fit.intact:
        return []
    text = (
        f"The cells were subset or reordered after the fit. Means and plots are of the {fit.adata.n_obs:,} that are "
        f"here; findings and stored analyses are of all {fit.source.n_cells:,}."
    )
    return [Verdict(level="warning", text=text)]


def _warnings(fit: Fit, other_keys: list[str], labels: list[str]) -> Iterator[Verdict]:
    """One row for each kind of warning. It says what was found, and unfolds to the whole messages."""
    found = pd.concat([get.findings(fit.adata, key=key) for key in (fit.key, *other_keys)])
    told = found["code"].isin(_OF_CLONES) & (fit.clones is not None)
    warnings = found[(found["level"] == "warning") & ~told].drop_duplicates("message")
    for code, messages in warnings.groupby("code", sort=False)["message"]:
        text = " ".join(plain(first_sentence(message), labels) for message in messages.head(_MAX_ALIKE))
        more = f" And {len(messages) - _MAX_ALIKE} more like these." * (len(messages) > _MAX_ALIKE)
        yield Verdict(level="warning", text=text + more, code=str(code), details=list(messages))


def _validation(fit: Fit) -> Iterator[Verdict]:
    passed = fit.diagnostics.query("level == 'ok' and code in ['transfer_check', 'transfer_unlike']")
    yield from (Verdict(level="ok", text=text) for text in passed["message"])
    if fit.validation is None:
        what = "The published model, which was used," if fit.mode == FUTURE else "The direction of the next step"
        yield Verdict(
            level="info",
            text=f"{what} is not tested on the data, so nothing here shows that it places cells rightly.",
            details=["`sccs.tl.future_fate` runs a held-out check under its default `model='auto'`."],
        )
        return
    doubted = doubted_fates(fit)
    if doubted:
        yield Verdict(level="warning", text=f"Do not rely on the numbers for {in_words(doubted)}: a test failed.")
    table = fit.validation
    placed = table["placed"][table["used"] & table["trusted"]]
    if len(placed):
        span = " to ".join(dict.fromkeys([percent(placed.min()), percent(placed.max())]))
        text = (
            f"The model passed its test for {'the other fates' if doubted else 'every fate'}: with the labels of each "
            f"fate's youngest cells hidden, it assigned {span} of them correctly."
        )
        yield Verdict(level="ok", text=text)
    if not fit.model.known_shares:
        text = "That test cannot check how many cells go to each fate, or the predictions for the earliest root cells."
        yield Verdict(level="info", text=text)
    if fit.model.velocity_effect == "hurt":
        yield Verdict(level="info", text="The RNA velocity did not help in these data.")


def _clones(fit: Fit) -> Iterator[Verdict]:
    if (check := clone_check(fit)) is None:
        return
    cells = f"the root cells of day {check['day']}" if check["day"] else "the root cells"
    evidence = f"{check['n_clones']:,} barcoded clones that the model had not seen, for {cells}"
    text = _skill(evidence, skill_figure(check))
    found = fit.diagnostics
    details = list(found["message"][found["code"].isin(_OF_CLONES)])
    if any("too few to tell" in message for message in details):
        text += " These clones are too few to tell."
    elif details:
        text += " So nothing shows that expression tells these cells' fates."
    yield Verdict(level="warning" if details else "ok", text=text, details=details)


def _replicates(fit: Fit) -> Iterator[Verdict]:
    for name in fit.result_names(COMPARISON):
        compared = Fit(fit.adata, fit.key, result=name)
        counts = compared.table(COMPARISON, "replicates").groupby("condition", sort=False)["replicate"].nunique()
        sizes = in_words(f"{count} of {condition}" for condition, count in counts.items())
        on_a_side = counts.min()
        if "formula" in compared.result(COMPARISON)["params"]:  # a term pools its groups, which may be of one each
            sizes = f"{counts.sum()} in all"
            on_a_side = counts.sum() / 2
        few = " So few can show only large effects." * bool(on_a_side <= _FEW_REPLICATES)
        text = f"Conditions were compared between biological replicates, not between cells: {sizes}.{few}"
        yield Verdict(level="info" if few else "ok", text=text)
        if caution := compared.result(COMPARISON).get("caution"):
            yield Verdict(level="warning", text=first_sentence(caution), details=[caution])


def _sensitivity(fit: Fit, labels: list[str]) -> Iterator[Verdict]:
    """Whether the leading fate stays the same, and the percentages near theirs, in each analysis of sensitivity."""
    for name in fit.result_names("sensitivity"):
        table = get.conclusions(fit.adata, key=fit.key, result=name)
        table = table[(table["topic"] == "leading fate") | ((table["topic"] == "size") & ~table["holds"])]
        if len(table):
            text = f"The model's settings were varied. {plain(' '.join(table['statement']), labels)}"
            yield Verdict(level="ok" if table["holds"].all() else "warning", text=text)


def _observed(fit: Fit, beside: Mapping[str, Record]) -> Iterator[Verdict]:
    """How the fit's own predictions fared against what cells were seen to become."""
    for key, record in beside.items():
        if record["mode"] != "calibration" or record.get("built_on") != fit.key or repeats_clone_check(fit, record):
            continue
        table = get.calibration(fit.adata, key=key)
        for row in table[(table["prediction"] == "CFA") & table["fate"].isna()].itertuples():
            cells = f"cells of day {row.day}" if "day" in table else "cells"
            text = _skill(f"what {row.n_cells:,} {cells} were seen to become", f"{row.skill:z.2f}")
            few = "clones_few" in set(record["diagnostics"]["code"])
            text += " Their clones are too few to tell." * few
            yield Verdict(level="info" if row.skill > 0 or few else "warning", text=text)


def _skill(evidence: str, figure: str) -> str:
    return (
        f"The predictions were tested against {evidence}. They scored {figure}, where 1 is perfect and 0 is no better "
        "than giving every cell the same chances."
    )
