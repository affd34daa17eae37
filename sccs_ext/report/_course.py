"""What a fit's days and clones add to the report."""

from collections.abc import Iterator

import pandas as pd

from sccs_ext import get, pl
from sccs_ext._core.course.course import TRANSPORT_CHANCE
from sccs_ext._store.fit import Fit
from sccs_ext._utils.findings import in_words

from ._parts import Record, Section

_CLONE_COLUMNS = {
    "n_clones": "clones",
    "model_skill": "skill of the walk alone",
    "skill": "skill with other clones",
    "agreement": "further agreement of sisters",
}


def days_and_clones(section: Section, fit: Fit) -> None:
    """The flow between days, and how the predictions fared on clones."""
    if fit.days is not None:
        description = (
            "Where each label's cells are predicted to go between days. Each day is a bar of its labels' shares, and a "
            "ribbon has the colour of the label that it leads to."
        )
        section.figure("flow", description, pl.flow, caption=False)
        section.table("days", fit.days, fit.days[["day", "n_cells"]])
        section.table("flow", get.flow(fit.adata, key=fit.key), link_only=True)
    if fit.clones is not None:
        section.text(
            "Each clone's fates were predicted without that clone. A skill of 1 is perfect, and 0 is no better than "
            "giving every cell the same chances. If sisters agree further, they share a bias that expression hides."
        )
        table = fit.clones
        section.table("clones", table, table.head(1)[list(_CLONE_COLUMNS)].rename(columns=_CLONE_COLUMNS))
    if fit.params.clones and fit.column("clone").notna().any():
        table = get.clones(fit.adata, key=fit.key)
        section.text(" ".join(table.attrs["verdict"]))
        if table["pvalue"].notna().any():
            section.figure("clones", "What each clone became, and which fates share clones.", pl.clones, caption=False)
        section.table("clone_fates", table, link_only=True)


def clone_check(fit: Fit) -> pd.Series | None:
    """How the first day's root cells did against their sisters. Later days are judged by their founders' sisters."""
    return fit.clones.iloc[0] if fit.clones is not None else None


def repeats_clone_check(fit: Fit, record: Record) -> bool:
    """Whether a calibration judges the fit by clones, when the fit's own check on clones has given the verdict."""
    of_the_fit = record.get("built_on") == fit.key and list(record["params"]["predictions"]) == ["CFA"]
    return of_the_fit and "n_clones" in record["table"] and fit.clones is not None


def skill_figure(check: pd.Series) -> str:
    """The skill on held-out clones, with its interval."""
    return f"{check['skill']:z.2f} (95% interval {check['skill_low']:z.2f} to {check['skill_high']:z.2f})"


def day_methods(fit: Fit) -> Iterator[str]:
    """How the days were joined."""
    if fit.days is None:
        return
    days = fit.days["day"]
    yield f"The cells were sampled at {len(days)} times ({in_words(days)})."
    model = fit.model
    if model.blur is None:
        yield "The clones favoured a model without transport between those times."
        return
    chance = f"up to {TRANSPORT_CHANCE:g}, less where neighbours led on to later times" if model.graphs else "0.2"
    growth = ", net of each cell's supplied growth rate" * (bool(fit.params.growth))
    yield (
        f"At each step, a walk instead went on to a cell of a later time with probability {chance}, by "
        f"entropic optimal transport (Schiebinger et al. 2019) between the times' principal components{growth}. The "
        f"transport had a blur (entropic regularisation) of {model.blur:g}, and an unbalancedness (forgiveness of "
        f"uneven shares) of {model.forgiveness:g} on a scale from 0 to 1."
    )


def clone_methods(fit: Fit) -> Iterator[str]:
    """What the clones were used for, and the skill that they showed."""
    check = clone_check(fit)
    if check is None:
        yield from ["Too few barcoded clones reached an outcome to be used."] * (bool(fit.params.clones))
        return
    sisters = f"each root cell's {'later ' * (fit.days is not None)}sisters (cells with the same barcode)"
    if check["used"]:
        yield f"The outcomes of {sisters} chose and recalibrated the model, with whole clones held out in turn."
    else:
        yield f"The outcomes of {sisters} agreed no more than shuffled barcodes would, and only judged the model."
    yield f"On {check['n_clones']:,} held-out clones, the Brier skill score was {skill_figure(check)}."
    if check["used"] and check["agreement_low"] > 0:
        yield (
            f"Sisters agreed beyond that prediction (correlation {check['agreement']:.2f}), so each cell's prediction "
            "was then updated by its own sisters, under a Dirichlet-multinomial model."
        )
