from collections.abc import Collection
from copy import deepcopy
from typing import Any, Literal

import numpy as np
from anndata import AnnData

from sccs_ext._core.markov.graph import CosineGraph, self_cosines
from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.graphs.graph_builder import prepare_graphs
from sccs_ext._store import slots
from sccs_ext._utils import log
from sccs_ext._utils.findings import Findings, listed


def velocity_graph(
    adata: AnnData,
    *,
    vkey: str = "velocity",
    xkey: str | None = None,
    gene_subset: Collection[str] | Collection[bool] | None = None,
    n_neighbors: int | None = None,
    n_recurse_neighbors: int | None = None,
    mode_neighbors: Literal["distances", "connectivities"] = "distances",
    sqrt_transform: bool | None = None,
    neighbors_key: str | None = None,
    copy: bool = False,
    **unsupported: Any,
) -> AnnData | None:
    """Build scVelo's velocity graph, many times faster, from the velocities and neighbours that are already there.

    For each cell and each cell near it, the graph holds the cosine between the velocity and the step to that cell,
    both centred over genes. The edges are those of ``scv.tl.velocity_graph``, the cosines agree within 1e-5, and
    scVelo's tools and plots run on the result. No velocity is estimated and no neighbour is searched for: after
    subsetting or concatenating, run :func:`scanpy.pp.neighbors` first.

    Parameters
    ----------
    adata
        Data with a velocity layer and ``obsp["distances"]``.
    vkey
        The layer of velocities, from any tool. Genes whose velocity is NaN in any cell are left out.
    xkey
        The layer of expression that the velocities refer to, or ``"X"``. By default the one that their tool made:
        ``"Ms"`` (scVelo), ``"M_s"`` (dynamo) or ``"M_total"`` (TFvelo), and without any of them ``"spliced"``.
    gene_subset
        Names of the genes to use, or a mask. By default those of scVelo's ``var[f"{vkey}_genes"]`` or of dynamo's
        ``var["use_for_transition"]``, else all genes.
    n_neighbors
        Use only this many of each cell's nearest neighbours.
    n_recurse_neighbors
        How many steps between neighbours an edge may span. By default 2, or 1 with `n_neighbors` or
        ``mode_neighbors="connectivities"``.
    mode_neighbors
        ``"distances"`` follows each cell's own neighbours, and ``"connectivities"`` a symmetric graph of them.
    sqrt_transform
        Take signed square roots of steps and velocities, so that a few abundant genes weigh less. By default only
        for scVelo's stochastic model and for dynamo, as in their own graphs.
    neighbors_key
        The ``key_added`` of :func:`scanpy.pp.neighbors`, for neighbours that are not the default ones.
    **unsupported
        scVelo's other options, such as ``tkey`` and ``approx``, are refused.

    Returns
    -------
    AnnData or None
        Sets the positive cosines in ``uns[f"{vkey}_graph"]``, the negative ones in ``uns[f"{vkey}_graph_neg"]``,
        ``obs[f"{vkey}_self_transition"]``, the settings that scVelo notes in ``uns[f"{vkey}_params"]``, and any other
        options that you gave in ``uns[f"{vkey}_graph_options"]``. An older graph of the same name in `obsp` is
        replaced too. dynamo's velocities get no negative part, as its own walk has none.

    References
    ----------
    Bergen et al. (2020), Generalizing RNA velocity to transient cell states through dynamical modeling,
    *Nature Biotechnology* 38, 1408-1414.

    La Manno et al. (2018), RNA velocity of single cells, *Nature* 560, 494-498.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation(500)
    >>> sccs.pp.velocity_graph(adata)
    >>> adata.uns["velocity_graph"].shape
    (500, 500)
    """
    if unsupported:
        raise Refusal(
            "argument_invalid",
            f"`sccs.pp.velocity_graph` does not offer {listed(list(unsupported))}. Leave that out (threads are used "
            "without `n_jobs`), or run `scv.tl.velocity_graph`.",
        )
    slots.check_writable(adata, copy)
    start = log.info("computing the velocity graph")
    findings = Findings()
    graphs = prepare_graphs(
        adata,
        findings,
        vkey=vkey,
        xkey=xkey,
        gene_subset=gene_subset,
        n_neighbors=n_neighbors,
        n_recurse_neighbors=n_recurse_neighbors,
        mode_neighbors=mode_neighbors,
        sqrt_transform=sqrt_transform,
        neighbors_key=neighbors_key,
    )
    graph = graphs.graph(vkey, last=True)
    findings.warn()
    settings = {"mode_neighbors": mode_neighbors, "n_recurse_neighbors": graphs.n_recurse_neighbors}
    entries = _entries(adata, vkey, graph, settings)
    options = {
        "xkey": xkey,
        "gene_subset": None if gene_subset is None else adata.var_names[graphs.genes].to_numpy(dtype=object),
        "n_neighbors": n_neighbors,
        "sqrt_transform": sqrt_transform,
        "neighbors_key": neighbors_key,
    }
    if given := {name: value for name, value in options.items() if value is not None}:
        entries["uns", f"{vkey}_graph_options"] = given
    outdated = [("uns", f"{vkey}_graph_{part}") for part in ("uncertainties", "options", "neg")]
    result = slots.replace(adata, remove=[*outdated, ("obsp", f"{vkey}_graph_neg")], write=entries, copy=copy)
    log.finished(start, f"uns['{vkey}_graph']")
    return result


def _entries(adata: AnnData, vkey: str, graph: CosineGraph, settings: dict[str, Any]) -> dict[slots.Place, Any]:
    params = deepcopy(dict(adata.uns.get(f"{vkey}_params", {}))) | settings
    # Without this list, scVelo's plots compute their arrows again.
    params.pop("embeddings", None)
    entries: dict[slots.Place, Any] = {
        ("uns", f"{vkey}_params"): params,
        ("obs", f"{vkey}_self_transition"): self_cosines(graph.edges.largest).astype(np.float32),
    }
    for key, matrix in zip((f"{vkey}_graph", f"{vkey}_graph_neg"), graph.matrices, strict=False):
        entries["uns", key] = matrix
        # scVelo reads a graph in `obsp` in preference to the one in `uns`.
        if f"{vkey}_graph" in adata.obsp:
            entries["obsp", key] = matrix.copy()
    return entries
