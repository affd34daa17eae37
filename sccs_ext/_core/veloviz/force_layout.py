"""The force-directed layout of a VeloViz graph, by igraph."""

from __future__ import annotations

import random
import threading

import numpy as np
from scipy import sparse

MAX_NODES = 4000
_LANDMARKS = 2500
_NEAREST = 5
_ITERATIONS = 500
_IGRAPH = threading.Lock()  # its random generator is global


def lay_out_graph(
    graph: sparse.csr_matrix, current: np.ndarray, everyone: bool, rng: np.random.Generator
) -> np.ndarray:
    """Place the cells that have edges, or `everyone`; the others get NaN. Reciprocal weights are added."""
    links = (graph + graph.T).tocsr()
    cells = np.flatnonzero(everyone | (links.getnnz(axis=1) > 0))
    if len(cells) < len(current):
        links = links[cells][:, cells]
    xy = np.full((len(current), 2), np.nan)
    xy[cells] = _forces(links, rng) if len(cells) <= MAX_NODES else _through_landmarks(links, current[cells], rng)
    return xy


def _forces(links: sparse.csr_matrix, rng: np.random.Generator) -> np.ndarray:
    """Weighted Fruchterman-Reingold with all repulsions. igraph's grid shortcut drops those that unfold a path."""
    import igraph

    n = links.shape[0]
    edges = sparse.triu(links, 1, format="coo")
    start = rng.uniform(-0.5, 0.5, (n, 2)) * np.sqrt(n)
    network = igraph.Graph(n=n, edges=np.column_stack([edges.row, edges.col]))
    with _IGRAPH:
        igraph.set_random_number_generator(random.Random(int(rng.integers(2**63))))
        try:
            layout = network.layout_fruchterman_reingold(
                edges.data.tolist(), _ITERATIONS, seed=start.tolist(), grid=False
            )
        finally:
            igraph.set_random_number_generator(random)
    return np.array(layout.coords)


def _through_landmarks(links: sparse.csr_matrix, current: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Merge cells into their nearest landmarks, lay that graph out, and place each cell between landmarks and links."""
    from sklearn.neighbors import NearestNeighbors

    n = len(current)
    landmarks = np.unique(current[rng.permutation(n)[:_LANDMARKS]], axis=0)
    distance, near = NearestNeighbors(n_neighbors=min(_NEAREST, len(landmarks))).fit(landmarks).kneighbors(current)
    member = sparse.csr_matrix((np.ones(n), near[:, 0], np.arange(n + 1)), shape=(n, len(landmarks)))
    coarse = _forces(member.T @ (links @ member) * (len(landmarks) / n), rng)
    weight = 1 / (distance + distance.mean(axis=1, keepdims=True) / 10 + 1e-12) ** 2
    xy = np.einsum("ij,ijk->ik", weight / weight.sum(axis=1, keepdims=True), coarse[near])
    strength = (links @ np.ones(n))[:, None]
    return np.where(strength > 0, (xy + links @ xy / np.where(strength > 0, strength, 1)) / 2, xy)
