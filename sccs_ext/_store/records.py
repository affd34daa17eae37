"""The parts of a fit's record, with their types. An entry that a fit does not have reads as its default."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

from sccs_ext._core.course.transport import Transport
from sccs_ext._core.model.settings import Settings
from sccs_ext._store.ledger import plain

T = TypeVar("T")


def typed(kind: type[T], stored: Mapping[str, Any]) -> T:
    """Read a stored mapping as one of these records."""
    names = {entry.name for entry in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: plain(value) for name, value in stored.items() if name in names})


@dataclass(frozen=True, kw_only=True)
class Params:
    """The arguments of `tl.future_fate` or `tl.instantaneous`, as resolved. An array is noted as "an array"."""

    root: list[str]
    groupby: str
    ordering: str
    vkey: str
    transition: str | None = None
    neighbors_key: str | None = None
    trust_graph: bool = False
    model: str = "original"
    time: str | None = None
    growth: str | None = None
    clones: str | None = None
    competing: Sequence[str] = ()
    effective_horizon: float = 0.0
    anchor_quantile: float | None = None
    min_anchor_cells: int = 10
    min_reach: float = 0.0
    reach_threshold: float = 0.0
    specificity_threshold: float = 0.0
    priming_threshold: float = 0.0
    probability_threshold: float = 0.0
    ordering_scale: str = "rank"
    aligned_probability: float = 0.0
    min_coverage: float = 0.0
    typical_magnitude: float = 0.0


@dataclass(frozen=True, kw_only=True)
class SourceRecord:
    """The graph that flux and coverage came from. With `own_cosines`, the fit computed it from the velocities."""

    source: str
    fingerprint: str
    n_cells: int
    n_edges: int
    strong_fingerprint: int | None = None
    directed: bool = True
    own_cosines: bool = False


@dataclass(frozen=True, kw_only=True)
class ModelRecord:
    """The `Model` without its arrays, whose names are in `graphs` and `orderings`; and how it came about."""

    name: str
    arguments: str
    graph: Literal["denoised", "neighbours", "transition"]
    guide: Sequence[str] = ()
    velocity_weight: float = 0.0
    late_by: str = ""
    blur: float | None = None
    forgiveness: float = 0.0
    is_original: bool = False
    n_named: int = 0
    graphs: Sequence[str] = ()
    orderings: Sequence[str] = ()
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    push_scale: float = 1.0
    space: str | None = None
    days_overlap: bool = True
    counts_cells: bool = False
    uncounted: Sequence[int] = ()
    known_shares: Sequence[float] = ()
    factors: Sequence[str] = ()
    undecided: Sequence[str] = ()
    velocity_effect: str = "untested"

    @property
    def settings(self) -> Settings:
        """The settings of the walk."""
        return Settings(
            graph=self.graph,
            guide=tuple(self.guide),
            velocity_weight=self.velocity_weight,
            late_by=self.late_by,
            transport=None if self.blur is None else Transport(blur=self.blur, forgiveness=self.forgiveness),
            is_original=self.is_original,
        )
