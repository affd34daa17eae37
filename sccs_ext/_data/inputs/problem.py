"""A furcation on a graph: as the user asks for it, and ready to solve."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sccs_ext._core.fate.scores import ORDERING_SCALES
from sccs_ext._core.markov.walk import Walk
from sccs_ext._data.inputs.cell_sets import Anchors
from sccs_ext._data.inputs.columns import CellValues
from sccs_ext._data.inputs.furcation import Fates, Furcation, Labels
from sccs_ext._data.inputs.graph import Transition
from sccs_ext._data.inputs.ordering import Ordering
from sccs_ext._data.inputs.sources import Source
from sccs_ext._utils.arguments import check_choice, check_count, check_number


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments that define a furcation on a graph, as the user gave them."""

    root: Labels
    fates: Fates
    groupby: str | None
    ordering: CellValues | None
    transition: Transition | None
    vkey: str
    trust_graph: bool = False
    anchor_quantile: float = 0.9
    min_anchor_cells: int = 10
    anchors: Anchors | None = None
    competing: Any = None
    ordering_scale: str = "rank"

    def __post_init__(self) -> None:
        check_number("anchor_quantile", self.anchor_quantile, low=0, high=1)
        check_count("min_anchor_cells", self.min_anchor_cells)
        check_choice("ordering_scale", self.ordering_scale, ORDERING_SCALES)


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A problem that is ready to solve. `given` and `anchor_codes` hold the user's anchors and all anchors."""

    furcation: Furcation
    source: Source
    ordering: Ordering
    outcome_names: list[str]
    given: np.ndarray
    walk: Walk
    scaled: np.ndarray
    coverage: np.ndarray
    sof: np.ndarray
    star: np.ndarray
    star_step: np.ndarray

    @property
    def anchor_codes(self) -> np.ndarray:
        """The outcome that each cell anchors, or -1."""
        return self.ordering.anchor_codes

    def row_totals(self) -> tuple[int, int]:
        """How many rows of a transition matrix had to be normalised, and how many cells have no way out."""
        stuck = (self.walk.leave == 0) & (self.anchor_codes[self.walk.order] < 0)
        return self.source.graph.count_rescaled(self.walk.total), int(np.count_nonzero(stuck))
