"""The sections that every fit has."""

from __future__ import annotations

import pandas as pd

from sccs_ext import get, pl
from sccs_ext._data.results.currency import changes
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import FLUX, FUTURE, METRICS, REACH, SPECIFICITY, metrics_of

from ._methods import anchor_rule, segment_names
from ._parts import Section, number


def meaning(section: Section, record: dict[str, str]) -> None:
    """State what is random in a result, and what it is conditioned on."""
    section.text(
        f"{record['quantity']}. What is random: {record['random']}. Conditioned on: {record['conditioned_on']}.", "note"
    )


def notice(section: Section, fit: Fit) -> None:
    """Say so if the inputs of the fit, or of a result built on it, have changed since."""
    checked = [(f"fit {fit.key!r}", fit.mode, fit.changes)]
    checked += [(f"result {name!r}", part["tool"], changes(fit, name)) for name, part in sorted(fit.results.items())]
    for what, tool, changed in checked:
        if changed:
            message = (
                f"The {what} is out of date: {', and '.join(changed)} since. Its numbers below are not those of the "
                f"data as they are now. Run sccs.tl.{tool} again."
            )
            section.verdicts([("warning", "result_stale", message)])


def scores(section: Section, fit: Fit) -> None:
    """The star, and every metric's mean in the root."""
    summary = get.summary(fit.adata, key=fit.key)
    root = summary[summary["segment"] == fit.segments[0]]
    if not fit.intact:
        message = (
            f"The cells were subset or reordered after the fit. Means and plots are of the {fit.adata.n_obs:,} that "
            "are here; "
        )
        section.verdicts(
            [
                (
                    "warning",
                    "subset",
                    message + f"findings and stored analyses are of all {fit.record['graph']['n_cells']:,}.",
                )
            ]
        )
    if root[fit.share].notna().any():
        first = root.iloc[0]
        top = root.loc[root[fit.share].idxmax()]
        short = METRICS[fit.share].short
        reach = METRICS[REACH[fit.mode]]
        section.text(
            f"The {first['n_cells']:,} root cells lean most to {top['fate']} (mean {short} {top[fit.share]:.2f}), "
            f"with a mean {reach.short} of {first[reach.key]:.2f}. The means leave out {first['n_undefined']:,} cells "
            f"with no {short} and {first['n_undefined_flux']:,} with no {METRICS[FLUX[fit.mode]].short}."
        )
    section.figure("star", "The root and its fates. Distance along an arm is rank in the ordering.", pl.star)
    rows = [
        (metric.label(), row["fate"] if metric.per_fate else "", row[metric.key], metric.reading)
        for metric in metrics_of(fit.mode)
        for _, row in root.head(None if metric.per_fate else 1).iterrows()
    ]
    shown = pd.DataFrame(rows, columns=["metric", "fate", "root mean", "reading"])
    shown.loc[shown.duplicated("metric"), ["metric", "reading"]] = ""
    section.table("summary", summary, shown)
    meaning(section, fit.record["meaning"])
    others = [REACH[fit.mode], SPECIFICITY[fit.mode], FLUX[fit.mode]]
    section.figure("star_metrics", "Grey cells are undefined.", pl.star, others)
    section.table("cells", get.cells(fit.adata, key=fit.key).rename_axis("cell").reset_index(), link_only=True)


def findings(section: Section, fit: Fit) -> None:
    """What the checks found, the gravest first."""
    table = get.findings(fit.adata, key=fit.key)
    table = table.sort_values("level", key=lambda level: level.map({"warning": 0, "info": 1, "ok": 2}), kind="stable")
    list_findings(section, table)
    section.table("findings", table, link_only=True)


def list_findings(section: Section, table: pd.DataFrame) -> None:
    """Show a table of findings."""
    section.verdicts([(row.level, row.code, row.message) for row in table.itertuples()])


def inputs(section: Section, fit: Fit) -> None:
    """What was fitted, and how."""
    params = fit.params
    graph = fit.record["graph"]
    names = segment_names(fit)
    facts = {
        "Velocity model": fit.record["velocity_model"],
        "Graph": f"{graph['source']}: {graph['n_cells']:,} cells, {graph['n_edges']:,} edges",
        "Graph fingerprint": graph["fingerprint"],
        "Labels": f"obs[{params['groupby']!r}]",
        "Root": ", ".join(params["root"]),
        "Fates": ", ".join(names),
        "Ordering": params["ordering"],
    }
    if fit.mode == FUTURE:
        solver = fit.record["solver"]
        facts |= {
            "Effective horizon": f"{params['effective_horizon']:,.12g} graph steps",
            "Anchors": anchor_rule(fit),
            "Competing outcomes": ", ".join(params["competing"]) or "none",
            "Solver": f"{solver['method']}; no probability is off by more than {number(solver['error_bound'])}",
        }
    section.facts(facts)


def validation(section: Section, fit: Fit) -> None:
    """The ordering and the anchors."""
    section.figure("ordering", "Fates should lie after the root, and most root cells should step forward.", pl.ordering)
    section.table("ordering", get.ordering(fit.adata, key=fit.key))
    if fit.mode == FUTURE:
        section.figure("anchors", "Good anchors step within their own fate.", pl.anchors)
        section.table("anchors", get.anchors(fit.adata, key=fit.key))


def population(section: Section, fit: Fit) -> None:
    """How the cells divide among the outcomes."""
    table = get.composition(fit.adata, key=fit.key)
    section.figure("composition", "The root, and each fate's own cells.", pl.composition)
    ends = table[(table["measure"] == "probability") & (table["group"] == fit.segments[0])]
    shown = ends[["part", "share"]].set_axis(["outcome", "root mean probability"], axis=1)
    section.table("composition", table, shown, link_only=not fit.params.get("competing"))
    if (fit.segment == 0).any():
        section.figure(
            "reach_specificity", "Only cells that are high in both count as committed.", pl.reach_specificity
        )
        section.figure("simplex", "Each root cell, placed between the fates.", pl.simplex)
    section.figure("heatmap", "Each column is a cell.", pl.heatmap)
    features = [fit.share, REACH[fit.mode], FLUX[fit.mode]]
    section.figure("trends", "Along the ordering, for each fate.", pl.trends, features)
    section.table("trends", get.trends(fit.adata, features, key=fit.key), link_only=True)
