"""Finding the graph: scVelo's, or a transition matrix of the user's."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
import pandas as pd

from sccs_ext._core.markov.graph import Graph, cosine_graph, weight_graph
from sccs_ext._data.checks import staleness
from sccs_ext._data.findings import Findings, listed, suggestion
from sccs_ext._exceptions import Missing, Refusal

if TYPE_CHECKING:
    from anndata import AnnData
    from scipy import sparse


Matrix: TypeAlias = "np.ndarray | sparse.spmatrix | sparse.sparray | pd.DataFrame"


class Kernel(Protocol):
    """What a CellRank kernel offers."""

    @property
    def transition_matrix(self) -> Matrix | None:
        """The matrix, once it has been computed."""


Transition: TypeAlias = "str | Matrix | Kernel"


@dataclass(frozen=True, kw_only=True)
class Source(ABC):
    """A graph, where it came from, and how to tell that it belongs to the cells. `key` names it in the AnnData."""

    graph: Graph
    key: str = ""

    @abstractmethod
    def __str__(self) -> str: ...

    @abstractmethod
    def verify(self, adata: AnnData, labels: np.ndarray | None, findings: Findings) -> str | None:
        """Refuse a graph of other cells, and report doubts. Gives the witness that proves it sound, if there is one."""


@dataclass(frozen=True, kw_only=True)
class CosinesInUns(Source):
    """scVelo's graph where it writes it today, which does not follow the cells."""

    vkey: str

    def __str__(self) -> str:
        return f"uns[{self.key!r}]"

    def verify(self, adata: AnnData, labels: np.ndarray | None, findings: Findings) -> str | None:
        """Look for a witness among scVelo's column, the neighbour graph and the labels."""
        witness = staleness.verify(adata, self.graph, self.vkey, labels)
        if not witness:
            findings.add(
                "graph_unverified",
                "warning",
                f"Without obs['{self.vkey}_self_transition'] or the neighbour graph that it was built on, nothing "
                f"proves that {self} is in the order of these cells. If any were moved, run `scv.tl.velocity_graph` "
                "again.",
            )
        return witness


@dataclass(frozen=True, kw_only=True)
class CosinesInObsp(Source):
    """scVelo's graph where it follows the cells."""

    vkey: str

    def __str__(self) -> str:
        return f"obsp[{self.key!r}]"

    def verify(self, adata: AnnData, labels: np.ndarray | None, findings: Findings) -> None:
        """Notice removed cells."""
        if staleness.mismatched_cells(adata, self.graph, self.vkey):
            findings.add(
                "graph_subset",
                "info",
                f"{self} disagrees with obs['{self.vkey}_self_transition'], so cells were probably removed after it "
                "was computed. Paths through them are lost; run `scv.tl.velocity_graph` again to restore the edges.",
            )


@dataclass(frozen=True, kw_only=True)
class MatrixInObsp(Source):
    """A transition matrix that follows the cells."""

    def __str__(self) -> str:
        return f"obsp[{self.key!r}]"

    def verify(self, adata: AnnData, labels: np.ndarray | None, findings: Findings) -> None:
        """There is nothing to doubt."""


@dataclass(frozen=True, kw_only=True)
class PassedMatrix(Source):
    """A matrix or a kernel that was passed as an argument. `kind` names its type."""

    kind: str

    def __str__(self) -> str:
        return f"the {self.kind} passed as `transition`"

    def verify(self, adata: AnnData, labels: np.ndarray | None, findings: Findings) -> None:
        """Only the labels can tell."""
        if labels is not None and (evidence := staleness.ignores_labels(self.graph, labels)):
            message = f"In {self}, {evidence}. Check that it is in the order of these cells."
            findings.add("graph_unverified", "warning", message)


def read_graph(
    adata: AnnData, transition: Transition | None, vkey: str, labels: np.ndarray | None, findings: Findings
) -> Source:
    """Find and validate the graph, and make sure that it belongs to these cells."""
    source = find_graph(adata, transition, vkey)
    witness = source.verify(adata, labels, findings)
    proof = f" and {witness} shows that it belongs to them" if witness else ""
    findings.add("graph", "ok", f"The graph is {source}. It has {source.graph.n_edges:,} edges for these cells{proof}.")
    return source


def find_graph(adata: AnnData, transition: Transition | None, vkey: str) -> Source:
    """Locate a graph of the right size with valid weights."""
    if transition is None:
        return _scvelo_graph(adata, vkey)
    if isinstance(transition, str):
        return _stored_matrix(adata, transition, vkey)
    return _passed_matrix(adata, transition)


def _stored_matrix(adata: AnnData, key: str, vkey: str) -> Source:
    if key not in adata.obsp:
        raise Missing("graph_missing", f"`transition`: there is no obsp[{key!r}]. {suggestion(key, adata.obsp)}")
    if f"{key}_neg" in adata.obsp or key == f"{vkey}_graph":
        raise Refusal(
            "graph_invalid",
            f"obsp[{key!r}] holds scVelo's cosines, not transition probabilities. "
            f"Leave out `transition` and pass `vkey={key.removesuffix('_graph')!r}`.",
        )
    return MatrixInObsp(graph=weight_graph(adata.obsp[key], f"obsp[{key!r}]"), key=key)


def _passed_matrix(adata: AnnData, transition: Any) -> Source:
    kind = "matrix"
    matrix = transition
    names = []
    if isinstance(transition, pd.DataFrame) and not isinstance(transition.index, pd.RangeIndex):
        names = [transition.index, transition.columns]
    elif hasattr(transition, "transition_matrix"):
        kind = type(transition).__name__
        matrix = transition.transition_matrix
        owner = getattr(transition, "adata", None)
        names = [] if owner is None else [owner.obs_names]
        if matrix is None:
            raise Refusal("graph_missing", f"The {kind} has no matrix yet. Call its `compute_transition_matrix()`.")
    graph = weight_graph(matrix)
    if graph.n_states != adata.n_obs:
        raise Refusal(
            "graph_invalid",
            f"`transition` has shape {graph.edges.matrix.shape}, but there are {adata.n_obs:,} cells. "
            "Put it in `obsp` before subsetting, so that it follows them.",
        )
    if not all(adata.obs_names.equals(index) for index in names):
        raise Refusal(
            "graph_stale",
            f"The {kind} names other cells than this AnnData, or in another order. Build it from this one.",
        )
    return PassedMatrix(graph=graph, kind=kind)


def _scvelo_graph(adata: AnnData, vkey: str) -> Source:
    key = f"{vkey}_graph"
    slots = [slot for slot in ("uns", "obsp") if key in getattr(adata, slot)]
    if not slots:
        stored = {
            name.removesuffix("_graph_neg") for name in (*adata.uns, *adata.obsp) if str(name).endswith("_graph_neg")
        }
        raise Missing(
            "graph_missing",
            f"There is no {key!r} in `uns` or `obsp`; concatenating samples drops it. Run `sc.pp.neighbors`, "
            "`scv.pp.moments`, `scv.tl.velocity` and `scv.tl.velocity_graph`, or pass `transition=`."
            + (f" There is a graph for `vkey=` {listed(sorted(stored))}." if stored else "")
            + (" obsp['sccs_transition'] would do for it." if "sccs_transition" in adata.obsp else ""),
        )
    if "uns" in slots:
        rows = (np.shape(adata.uns[key]) or (0,))[0]
        if rows == adata.n_obs:
            graph = _cosines(adata.uns, key, "uns")
            # scVelo now writes to `uns`, so a graph there that fits the cells is newer than one in `obsp`.
            if "obsp" not in slots or staleness.mismatched_cells(adata, graph, vkey) == 0:
                return CosinesInUns(graph=graph, key=key, vkey=vkey)
        elif "obsp" not in slots:
            raise staleness.stale(f"it is for {rows:,} cells and there are {adata.n_obs:,}")
    if f"{key}_neg" in adata.uns and f"{key}_neg" not in adata.obsp:
        raise Refusal(
            "graph_invalid",
            f"{key!r} is in `obsp`, but '{key}_neg' is only in `uns`, where it does not follow the cells. "
            "Keep the two together, or run `scv.tl.velocity_graph` again.",
        )
    return CosinesInObsp(graph=_cosines(adata.obsp, key, "obsp"), key=key, vkey=vkey)


def _cosines(slot: Mapping[str, Any], key: str, name: str) -> Graph:
    return cosine_graph(slot[key], slot.get(f"{key}_neg"), f"{name}[{key!r}]")
