"""Does a graph in `uns` still belong to these cells? `uns` does not follow them when they are reordered."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from sccs_ext._core.markov.graph import Graph, self_cosines
from sccs_ext._data.inputs.columns import numbers
from sccs_ext._exceptions import Refusal

if TYPE_CHECKING:
    from anndata import AnnData

REMEDY = (
    "Run `sccs.pp.transition_matrix(adata)` before subsetting or reordering and pass `transition='sccs_transition'`, "
    "or compute the graph again with `sc.pp.neighbors` and `scv.tl.velocity_graph`."
)
_FLOAT32_SLACK = 1e-6
_SAMPLE = 200
_CHUNK = 20_000


def stale(evidence: str) -> Refusal:
    """The refusal for a graph of other cells."""
    return Refusal("graph_stale", f"The velocity graph no longer belongs to these cells: {evidence}. {REMEDY}")


def mismatched_cells(adata: AnnData, graph: Graph, vkey: str) -> int | None:
    """How many cells' saved self-transition is not what their row gives; None if scVelo's column is gone."""
    name = f"{vkey}_self_transition"
    if name not in adata.obs:
        return None
    difference = numbers(adata.obs[name], name) - self_cosines(graph.edges.largest)
    return int(np.count_nonzero(~(np.abs(difference) <= _FLOAT32_SLACK)))


def verify(adata: AnnData, graph: Graph, vkey: str, labels: np.ndarray | None) -> str | None:
    """Refuse a stale graph. Gives the proof that it is sound, or None if a few moved cells could go unseen."""
    stored = [adata.obsp[key] for key in ("distances", "connectivities") if key in adata.obsp]
    neighbours = sparse.csr_matrix(stored[0] if stored else (adata.n_obs, adata.n_obs))
    mismatched = mismatched_cells(adata, graph, vkey)
    if mismatched:
        raise stale(f"{mismatched:,} cells disagree with obs['{vkey}_self_transition'], so they were reordered")
    shares = _shared(graph, neighbours, np.unique(np.linspace(0, graph.n_states - 1, _SAMPLE).astype(int)))
    typical = np.nan if np.isnan(shares).all() else np.nanmedian(shares)
    # A cell with a handful of neighbours, found in another embedding, can miss all its edges by chance.
    decisive = typical >= 0.9 and np.median(neighbours.getnnz(axis=1)) >= 10
    if decisive:
        # The column cannot tell apart the cells whose self-transition is clipped to zero.
        unproved = self_cosines(graph.edges.largest) == 0 if mismatched == 0 else np.ones(graph.n_states, bool)
        rows = np.flatnonzero(unproved)
        shares = np.concatenate(
            [_shared(graph, neighbours, part) for part in np.array_split(rows, len(rows) // _CHUNK + 1)]
        )
        if lost := np.count_nonzero(shares <= 0.05):
            raise stale(f"{lost:,} cells have no edges to their neighbours in `obsp`, so they were reordered")
    if mismatched == 0:
        return "the self-transition column"
    if decisive:
        return "the neighbour graph"
    chance = graph.n_edges / graph.n_states**2
    if chance < 0.25 and typical < min(1.5 * chance + 0.02, 0.25):
        raise stale(f"cells have edges to only {typical:.0%} of their neighbours in `obsp`, so they were reordered")
    if labels is not None and (evidence := ignores_labels(graph, labels)):
        raise stale(f"{evidence}, so they were reordered")
    return None


def _shared(graph: Graph, neighbours: sparse.csr_matrix, rows: np.ndarray) -> np.ndarray:
    """For each of these cells, the share of its neighbours that it has an edge to; NaN if it has none of either."""
    near = neighbours[rows].astype(bool)
    parts = [matrix[rows] for matrix in graph.matrices]
    shared = sum(near.multiply(part).getnnz(axis=1) for part in parts)
    degree = sum(part.getnnz(axis=1) for part in parts)
    # A wider neighbour graph, computed later, may hold more cells than the row has edges.
    possible = np.minimum(near.getnnz(axis=1), degree)
    return shared / np.where(possible > 0, possible, np.nan)


def ignores_labels(graph: Graph, labels: np.ndarray) -> str | None:
    """Evidence, if any, that the edges have nothing to do with the cells' labels (coded -1 where missing)."""
    rows = np.flatnonzero(labels >= 0)
    rows = rows[:: len(rows) // (10 * _SAMPLE) + 1]
    sizes = np.bincount(labels[labels >= 0])
    edges = sparse.hstack([matrix[rows] for matrix in graph.matrices], format="coo")
    target = edges.col % graph.n_states
    moves = target != rows[edges.row]
    degree = np.bincount(edges.row, moves, len(rows))
    same = np.bincount(edges.row, moves & (labels[target] == labels[rows[edges.row]]), len(rows))
    if np.count_nonzero(degree) < 50 or degree.mean() < 5 or degree.mean() > graph.n_states * 0.75:
        return None  # too small, too thin or too full for labels to say anything
    seen = same.sum() / degree.sum()
    chance = degree @ sizes[labels[rows]] / graph.n_states / degree.sum()
    if seen - chance < 0.05 * (1 - chance):
        return f"{seen:.0%} of the edges join cells of one label, where chance gives {chance:.0%}"
    large = (degree >= 20) & (sizes[labels[rows]] >= 30)
    if large.sum() >= 50 and (strays := np.mean(same[large] < 0.05 * degree[large])) > 0.05:
        return f"{strays:.0%} of the cells have hardly an edge to a cell of their own label"
    return None
