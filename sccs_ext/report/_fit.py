"""The sections that every fit has."""

from contextlib import suppress

import pandas as pd

from sccs_ext import get, pl
from sccs_ext._display.verdict import velocity_verdict
from sccs_ext._exceptions import Refusal
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FLUX, FUTURE, METRICS, REACH, SPECIFICITY, metrics_of

from ._answer import first_figure, star_figure
from ._cells import cell_table, own_map
from ._methods import anchor_rule, segment_names
from ._parts import MAX_CELLS, Section, Verdict, number

_BALANCE = "Of the root as a whole: 1 if it feeds all fates equally, 0 if only one."
_VALIDATION_COLUMNS = {
    "fate": "fate",
    "n_hidden": "cells hidden",
    "placed": "share put back",
    "trusted": "trusted",
    "root_cfa": "root's chance of it",
    "observed_share": "its share of the fate cells",
}


def meaning(section: Section, record: dict[str, str]) -> None:
    """State what is random in a result, and what it is conditioned on."""
    text = f"{record['quantity']}: what is uncertain here is {record['random']}, given {record['conditioned_on']}."
    section.text(text, "note")


def scores(section: Section, fit: Fit) -> None:
    """The fates on the user's embedding and on the star, and every metric's mean in the root."""
    summary = get.summary(fit.adata, full=True, key=fit.key)
    root = summary[summary["segment"] == fit.segments[0]]
    first_figure(section, fit)
    star_figure(section, fit)
    rows = [
        (metric.label(), row["fate"] if metric.per_fate else "", row[metric.key], metric.reading)
        for metric in metrics_of(fit.mode)
        for _, row in root.head(None if metric.per_fate else 1).iterrows()
    ]
    rows += [("Balance", "", value, _BALANCE) for value in root["balance"].head(1)]
    shown = pd.DataFrame(rows, columns=["metric", "fate", "root mean", "reading"])
    shown.loc[shown.duplicated("metric"), ["metric", "reading"]] = ""
    section.table("summary", summary, shown)
    for row in root.head(1).itertuples():
        for name, count in ((fit.share, row.n_undefined), (FLUX[fit.mode], row.n_undefined_flux)):
            if count:
                section.text(
                    f"{METRICS[name].label()} is undefined in {count:,} root cells, which are left out.", "note"
                )
    meaning(section, fit.record["meaning"])
    # Where whole fates are anchors, reach and specificity are 1 all along the arms, and priming tells the root apart.
    others = [*(["priming"] if fit.takes_cores else [REACH[fit.mode], SPECIFICITY[fit.mode]]), *_flux(fit)]
    description = "The other scores, cell by cell. Grey cells are undefined."
    section.figure("star_metrics", description, pl.star, others, anchors=False, max_cells=MAX_CELLS)
    section.table("cells", cell_table(fit), link_only=True)


def _flux(fit: Fit) -> list[str]:
    return [FLUX[fit.mode]] if fit.has_flux else []


def _velocity_map(section: Section, fit: Fit) -> None:
    """The velocity on the user's map, if the fit's graph is still at hand."""
    with suppress(Refusal):
        fit.graph()
        for basis in own_map(fit):
            description = "The root, the fates, and the direction in which the RNA velocity points."
            section.figure(
                "velocity_map", description, pl.fate_map, "segment", basis=basis, velocity=True, max_cells=MAX_CELLS
            )


def findings(section: Section, fit: Fit) -> None:
    """What the checks found, the gravest first."""
    table = get.findings(fit.adata, key=fit.key)
    table = table.sort_values("level", key=lambda level: level.map({"warning": 0, "info": 1, "ok": 2}), kind="stable")
    list_findings(section, table)
    section.table("findings", table, link_only=True)


def list_findings(section: Section, table: pd.DataFrame) -> None:
    """Show a table of findings."""
    section.verdicts([Verdict(level=row.level, text=row.message, code=row.code) for row in table.itertuples()])


def inputs(section: Section, fit: Fit) -> None:
    """What was fitted, and how."""
    params = fit.params
    graph = fit.source
    names = segment_names(fit)
    facts = {
        "Velocity model": fit.velocity_model if fit.has_flux else "no velocity",
        "Graph": f"{graph.source}: {graph.n_cells:,} cells, {graph.n_edges:,} edges",
        "Graph fingerprint": graph.fingerprint,
        "Labels": f"obs[{params.groupby!r}]",
        "Root": ", ".join(params.root),
        "Fates": ", ".join(names),
        "Ordering": params.ordering,
    }
    if fit.transferred:
        facts = {"Scores from": graph.source, "Its fingerprint": graph.fingerprint, "Its model": fit.model.name}
    elif fit.mode == FUTURE:
        solver = fit.solver
        facts |= {
            "Model": "the published one" if fit.model.is_original else fit.model.name,
            "Arguments that give it again": f"`{fit.model.arguments}`",
            "Effective horizon": f"{params.effective_horizon:,.12g} graph steps",
            "Anchors": anchor_rule(fit),
            "Competing outcomes": ", ".join(params.competing) or "none",
            "Solver": f"{solver.method}; no probability of the walk is off by more than {number(solver.error_bound)}",
        }
    section.facts(facts)


def validation(section: Section, fit: Fit) -> None:
    """The held-out check of the models, the ordering and the anchors."""
    if fit.transferred:  # they are in the reference's own report
        return
    if fit.validation is not None:
        table = get.validation(fit.adata, key=fit.key)
        section.text(
            "The labels of each fate's youngest third were hidden, and each model had to predict them. A good "
            "score shows that a model follows the branches where they have just parted, not that cells further "
            f"upstream carry any sign of their fate. {velocity_verdict(fit)}"
        )
        section.figure(
            "validation", "How well each model did, and how it divides the root among the fates.", pl.validation
        )
        shown = table.loc[table["used"], list(_VALIDATION_COLUMNS)].rename(columns=_VALIDATION_COLUMNS)
        section.table("validation", table, shown)
    if fit.has_flux:
        _velocity_map(section, fit)
    forward = ", and most root cells should step forward" * fit.has_flux
    section.figure(
        "ordering", f"The ordering runs from early to late. Fates should lie after the root{forward}.", pl.ordering
    )
    section.table("ordering", get.ordering(fit.adata, key=fit.key))
    if fit.mode == FUTURE:
        section.figure(
            "anchors",
            "Anchors are the cells at which a fate counts as reached. They should lead to no other fate.",
            pl.anchors,
        )
        section.table("anchors", get.anchors(fit.adata, key=fit.key))


def population(section: Section, fit: Fit) -> None:
    """How the cells divide among the outcomes."""
    table = get.composition(fit.adata, key=fit.key)
    section.figure("composition", "How the root, and each fate's own cells, divide among the outcomes.", pl.composition)
    ends = table[(table["measure"] == "probability") & (table["group"] == fit.segments[0])]
    shown = ends[["part", "share"]].set_axis(["outcome", "root mean probability"], axis=1)
    section.table("composition", table, shown, link_only=not fit.params.competing)
    if (fit.segment == 0).any():
        section.figure(
            "reach_specificity",
            "Each dot is a root cell. Only one that is high on both axes is committed.",
            pl.reach_specificity,
        )
    if (fit.segment == 0).any() and len(fit.fates) <= 3:  # with more, different scores share a place
        section.figure(
            "simplex",
            "Each dot is a root cell, which lies nearer to the fates that it is more likely to take.",
            pl.simplex,
        )
    if not fit.takes_cores:  # it would be one flat block for each fate
        section.figure("heatmap", "Each column is a cell, and each row its score for one fate.", pl.heatmap)
    features = [fit.share, REACH[fit.mode], *_flux(fit)]
    section.figure("trends", "How the scores change from the early root to the end of each fate.", pl.trends, features)
    section.table("trends", get.trends(fit.adata, features, key=fit.key), link_only=True)
