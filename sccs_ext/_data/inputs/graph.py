"""Finding the graph: scVelo's, or a transition matrix of the user's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sccs_ext._core.markov.graph import Graph, cosine_graph, weight_graph
from sccs_ext._data.checks import staleness
from sccs_ext._data.findings import Findings, Missing, Refusal, listed, suggestion

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class Source:
    """A graph and where it came from. `slot` is "uns", "obsp" or, for an argument, the kind of object."""

    graph: Graph
    slot: str
    key: str = ""

    def __str__(self) -> str:
        return f"{self.slot}[{self.key!r}]" if self.key else f"the {self.slot} passed as `transition`"


def read_graph(adata: AnnData, transition: Any, vkey: str, labels: np.ndarray | None, findings: Findings) -> Source:
    """Find and validate the graph, and make sure that it belongs to these cells."""
    source = find_graph(adata, transition, vkey)
    graph, proof = source.graph, ""
    if source.slot == "uns":
        if witness := staleness.verify(adata, graph, vkey, labels):
            proof = f" and {witness} shows that it belongs to them"
        else:
            findings.add(
                "graph_unverified",
                "warning",
                f"Without obs['{vkey}_self_transition'] or the neighbour graph that it was built on, nothing proves "
                f"that {source} is in the order of these cells. If any were moved, run `scv.tl.velocity_graph` again.",
            )
    elif graph.cosines and staleness.mismatched_cells(adata, graph, vkey):
        findings.add(
            "graph_subset",
            "info",
            f"{source} disagrees with obs['{vkey}_self_transition'], so cells were probably removed after it was "
            "computed. Paths through them are lost; run `scv.tl.velocity_graph` again to restore the edges.",
        )
    elif source.slot != "obsp" and labels is not None and (evidence := staleness.ignores_labels(graph, labels)):
        findings.add(
            "graph_unverified", "warning", f"In {source}, {evidence}. Check that it is in the order of these cells."
        )
    findings.add("graph", "ok", f"The graph is {source}. It has {graph.n_edges:,} edges for these cells{proof}.")
    return source


def find_graph(adata: AnnData, transition: Any, vkey: str) -> Source:
    """Locate a graph of the right size with valid weights."""
    if transition is None:
        return _scvelo_graph(adata, vkey)
    if isinstance(transition, str):
        if transition not in adata.obsp:
            raise Missing(
                "graph_missing", f"`transition`: there is no obsp[{transition!r}]. {suggestion(transition, adata.obsp)}"
            )
        if f"{transition}_neg" in adata.obsp or transition == f"{vkey}_graph":
            raise Refusal(
                "graph_invalid",
                f"obsp[{transition!r}] holds scVelo's cosines, not transition probabilities. "
                f"Leave out `transition` and pass `vkey={transition.removesuffix('_graph')!r}`.",
            )
        return Source(weight_graph(adata.obsp[transition], f"obsp[{transition!r}]"), "obsp", transition)
    kind, names = "matrix", []
    if isinstance(transition, pd.DataFrame) and not isinstance(transition.index, pd.RangeIndex):
        names = [transition.index, transition.columns]
    elif hasattr(transition, "transition_matrix"):
        kind, owner = type(transition).__name__, getattr(transition, "adata", None)
        names, transition = [] if owner is None else [owner.obs_names], transition.transition_matrix
        if transition is None:
            raise Refusal("graph_missing", f"The {kind} has no matrix yet. Call its `compute_transition_matrix()`.")
    graph = weight_graph(transition)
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
    return Source(graph, kind)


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
                return Source(graph, "uns", key)
        elif "obsp" not in slots:
            raise staleness.stale(f"it is for {rows:,} cells and there are {adata.n_obs:,}")
    if f"{key}_neg" in adata.uns and f"{key}_neg" not in adata.obsp:
        raise Refusal(
            "graph_invalid",
            f"{key!r} is in `obsp`, but '{key}_neg' is only in `uns`, where it does not follow the cells. "
            "Keep the two together, or run `scv.tl.velocity_graph` again.",
        )
    return Source(_cosines(adata.obsp, key, "obsp"), "obsp", key)


def _cosines(slot: Mapping[str, Any], key: str, name: str) -> Graph:
    return cosine_graph(slot[key], slot.get(f"{key}_neg"), f"{name}[{key!r}]")
