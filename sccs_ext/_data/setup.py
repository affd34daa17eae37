"""From the user's arguments to a checked problem. Preflight and the scoring tools all come through here."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sccs_ext._core.fate.anchors import choose_anchors
from sccs_ext._core.fate.scores import mean_step, scale_ordering
from sccs_ext._core.fate.star import centre_line
from sccs_ext._core.markov.solver.absorption import check_size
from sccs_ext._core.markov.transition import build_walk
from sccs_ext._core.markov.walk import Walk
from sccs_ext._data.checks import direction
from sccs_ext._data.checks import fit as fit_checks
from sccs_ext._data.findings import Findings
from sccs_ext._data.inputs.cell_sets import read_given_anchors
from sccs_ext._data.inputs.furcation import read_furcation
from sccs_ext._data.inputs.graph import read_graph
from sccs_ext._data.inputs.ordering import read_ordering
from sccs_ext._data.inputs.problem import Request, Setup

if TYPE_CHECKING:
    from anndata import AnnData


def prepare(adata: AnnData, request: Request, findings: Findings) -> Setup | None:
    """Resolve and check a request. Gives None only if `findings` is lenient and holds an error."""
    furcation = findings.attempt("fates_invalid", read_furcation, adata, request.root, request.fates, request.groupby)
    labels = None if furcation is None else furcation.labels.codes
    source = findings.attempt(
        "graph_invalid", read_graph, adata, request.transition, request.vkey, labels, findings, request.trust_graph
    )
    if furcation is None:
        return None
    fit_checks.group_sizes(furcation, findings)
    chosen = findings.attempt(
        "anchors_invalid", read_given_anchors, adata, furcation, request.anchors, request.competing, findings
    )
    given, outcome_names = chosen or (np.full(adata.n_obs, -1, np.int16), furcation.fates)
    anchors_for = partial(
        choose_anchors,
        furcation.segment,
        given=given,
        quantile=request.anchor_quantile,
        min_cells=int(request.min_anchor_cells),
    )
    vkey = (source.vkey if source else None) or request.vkey
    ordering = findings.attempt(
        "ordering_unsuitable", read_ordering, adata, request.ordering, furcation, anchors_for, findings, vkey
    )
    if source is None or chosen is None or ordering is None:
        return None

    def build() -> Walk:
        check_size(adata.n_obs, source.graph.n_edges, len(outcome_names))
        return build_walk(source.graph, ordering.anchor_codes >= 0)

    if (walk := findings.attempt("too_large", build)) is None:
        return None
    selected = furcation.segment >= 0
    scaled = scale_ordering(ordering.values, selected, request.ordering_scale)
    star = centre_line(furcation.segment, ordering.values)
    coverage, step = mean_step(walk, np.column_stack([scaled, star]), selected)
    setup = Setup(
        furcation=furcation,
        source=source,
        ordering=ordering,
        outcome_names=outcome_names,
        given=given,
        walk=walk,
        scaled=scaled,
        coverage=coverage,
        sof=step[:, 0],
        star=star,
        star_step=step[:, 1:],
    )
    for check in (direction.flow, fit_checks.rows, fit_checks.flux, fit_checks.coverage):
        check(setup, findings)
    return setup
