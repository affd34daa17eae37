"""From the user's arguments to a checked problem. Preflight and the scoring tools all come through here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from sccs_ext._core.fate.anchors import choose_anchors
from sccs_ext._core.fate.scores import ORDERING_SCALES, mean_step, scale_ordering
from sccs_ext._core.fate.star import centre_line
from sccs_ext._core.markov.solver.absorption import check_size
from sccs_ext._core.markov.transition import build_walk
from sccs_ext._core.markov.walk import Walk
from sccs_ext._data.checks import fit as fit_checks
from sccs_ext._data.findings import Findings
from sccs_ext._data.inputs.cell_sets import read_given_anchors
from sccs_ext._data.inputs.furcation import Fates, Furcation, Labels, read_furcation
from sccs_ext._data.inputs.graph import Source, read_graph
from sccs_ext._data.inputs.ordering import Ordering, read_ordering
from sccs_ext._utils.arguments import check_choice, check_count, check_number

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class Request:
    """The arguments that define a furcation on a graph, as the user gave them."""

    root: Labels
    fates: Fates
    groupby: str | None
    ordering: Any
    transition: Any
    vkey: str
    anchor_quantile: float = 0.9
    min_anchor_cells: int = 10
    anchors: Mapping[Any, Any] | None = None
    competing: Any = None
    ordering_scale: str = "rank"

    def __post_init__(self) -> None:
        check_number("anchor_quantile", self.anchor_quantile, low=0, high=1)
        check_count("min_anchor_cells", self.min_anchor_cells)
        check_choice("ordering_scale", self.ordering_scale, ORDERING_SCALES)


@dataclass(frozen=True)
class Setup:
    """A problem that is ready to solve. `given` and `outcome` hold the user's anchors and all anchors."""

    furcation: Furcation
    source: Source
    ordering: Ordering
    outcomes: list[str]
    given: np.ndarray
    walk: Walk
    scaled: np.ndarray
    coverage: np.ndarray
    sof: np.ndarray
    star: np.ndarray
    star_step: np.ndarray

    @property
    def outcome(self) -> np.ndarray:
        """The outcome that each cell anchors, or -1."""
        return self.ordering.outcome


def prepare(adata: AnnData, request: Request, findings: Findings) -> Setup | None:
    """Resolve and check a request. Gives None only if `findings` is lenient and holds an error."""
    furcation = findings.attempt("fates_invalid", read_furcation, adata, request.root, request.fates, request.groupby)
    labels = None if furcation is None else furcation.labels.codes
    source = findings.attempt("graph_invalid", read_graph, adata, request.transition, request.vkey, labels, findings)
    if furcation is None:
        return None
    fit_checks.group_sizes(furcation, findings)
    chosen = findings.attempt(
        "anchors_invalid", read_given_anchors, adata, furcation, request.anchors, request.competing
    )
    given, outcomes = chosen or (np.full(adata.n_obs, -1, np.int16), furcation.fates)
    anchors_for = partial(
        choose_anchors,
        furcation.segment,
        given=given,
        quantile=request.anchor_quantile,
        min_cells=int(request.min_anchor_cells),
    )
    ordering = findings.attempt(
        "ordering_unsuitable", read_ordering, adata, request.ordering, furcation, anchors_for, findings
    )
    if source is None or chosen is None or ordering is None:
        return None

    def build() -> Walk:
        check_size(adata.n_obs, source.graph.n_edges, len(outcomes))
        return build_walk(source.graph, ordering.outcome >= 0)

    if (walk := findings.attempt("too_large", build)) is None:
        return None
    selected = furcation.segment >= 0
    scaled = scale_ordering(ordering.values, selected, request.ordering_scale)
    star = centre_line(furcation.segment, ordering.values)
    coverage, step = mean_step(walk, np.column_stack([scaled, star]), selected)
    setup = Setup(furcation, source, ordering, outcomes, given, walk, scaled, coverage, step[:, 0], star, step[:, 1:])
    for check in (fit_checks.rows, fit_checks.flux, fit_checks.coverage):
        check(setup, findings)
    return setup
