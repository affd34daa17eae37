from dataclasses import asdict
from typing import Any, Literal

import numpy as np
from anndata import AnnData

from sccs_ext._core.veloviz.force_layout import MAX_NODES
from sccs_ext._core.veloviz.graph import Settings, embed
from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.veloviz_states import prepare_arrows, read_states
from sccs_ext._store import ledger
from sccs_ext._utils import log
from sccs_ext._utils.arguments import Seed
from sccs_ext._utils.findings import Findings


def veloviz(
    adata: AnnData,
    current: str | None = None,
    projected: str | None = None,
    *,
    n_neighbors: int = 30,
    distance_metric: Literal["l2", "l1"] = "l2",
    similarity_metric: Literal["cosine", "pearson"] = "cosine",
    distance_weight: float = 1,
    distance_threshold: float = 1,
    similarity_threshold: float = 0,
    weighted: bool = True,
    remove_unconnected: bool = True,
    n_candidates: int | None = None,
    vkey: str = "velocity",
    xkey: str | None = None,
    neighbors_key: str | None = None,
    time_step: float = 1,
    n_pcs: int = 20,
    rng: Seed = 0,
    key_added: str = "veloviz",
    copy: bool = False,
) -> AnnData | None:
    r"""Lay cells out by where their velocity points: VeloViz (Atta, Sahoo and Fan 2022).

    With present states :math:`x` and projected states :math:`p`, each cell gets edges to the cells with the smallest
    :math:`C_{ij} = -\cos(p_i - x_i, x_j - x_i) / (1 + w |x_j - p_i|)`. Edges are pruned, and forces lay out the
    graph. Above 4,000 cells they lay out 2,500 landmarks with the cells' merged edges, and cells go between those.

    Parameters
    ----------
    adata
        Data after ``scv.tl.velocity``, or with both states in `obsm`.
    current, projected
        The `obsm` entries of the two states. By default, expression and expression
        plus `time_step` times the velocity go through one logarithm and one PCA, on the genes that have a velocity.
    n_neighbors
        Edges from each cell before pruning; at most all other cells.
    distance_metric
        For the distance from the projected state to the other cell.
    similarity_metric
        For the agreement of the velocity with the step to the other cell.
    distance_weight
        :math:`w`, in inverse units of the states. At 0 only direction counts.
    distance_threshold
        Keep edges whose distance is within this quantile of those of all pairs. 1 keeps all.
    similarity_threshold
        Keep edges with at least this similarity.
    weighted
        Let better edges pull harder.
    remove_unconnected
        Give cells without edges NaN coordinates. They always stay in the AnnData.
    n_candidates
        Search only about so many promising cells for each, such as 20,000, instead of all. Needed above 150,000
        cells. The recall is measured on a sample and stored, and the distance quantile comes from sampled pairs.
    vkey, time_step, n_pcs
        For the default states: the velocity's layer, the step in scVelo's unit of time, and the components kept.
    xkey
        The layer of expression that the velocity refers to, or ``"X"``. By default the one that its tool made, as in
        :func:`~sccs_ext.pp.velocity_graph`. Without any, `X` is averaged over neighbours, with ``log1p`` undone.
    neighbors_key
        The ``key_added`` of :func:`scanpy.pp.neighbors`, for that average.
    key_added
        Name of the results.

    Returns
    -------
    AnnData or None
        Sets ``obsm["X_veloviz"]``, for ``basis="veloviz"``; the directed graph ``obsp["veloviz"]``, which
        :func:`future_fate` takes as `transition`; and ``uns["veloviz"]``. If any cell has NaN coordinates, also
        scVelo's arrows for this basis, which its plots could not compute by themselves.

    References
    ----------
    Atta, Sahoo and Fan (2022), VeloViz: RNA velocity-informed embeddings for visualizing cellular trajectories,
    *Bioinformatics* 38, 391-396.

    Fruchterman and Reingold (1991), Graph drawing by force-directed placement, *Software: Practice and Experience*
    21, 1129-1164.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.cycle(200, gap=0.2)
    >>> sccs.tl.veloviz(adata)
    >>> adata.obsm["X_veloviz"].shape
    (200, 2)
    """
    settings = Settings(
        n_neighbors=n_neighbors,
        distance_metric=distance_metric,
        similarity_metric=similarity_metric,
        distance_weight=distance_weight,
        distance_threshold=distance_threshold,
        similarity_threshold=similarity_threshold,
        weighted=bool(weighted),
        remove_unconnected=bool(remove_unconnected),
        n_candidates=n_candidates,
    )
    settings.check(adata.n_obs)
    ledger.check_key(adata, key_added, "veloviz")
    ledger.check_writable(adata, copy)
    start = log.info("computing VeloViz")
    findings = Findings()
    seed = int(np.random.default_rng(rng).integers(2**63))
    states: dict[str, Any] = {
        "current": current,
        "projected": projected,
        "vkey": vkey,
        "xkey": xkey,
        "neighbors_key": neighbors_key,
        "time_step": time_step,
        "n_pcs": n_pcs,
    }
    now, later, source = read_states(adata, **states)
    graph, xy, recall = embed(now, later, settings, seed)
    if not graph.nnz:
        if np.array_equal(now, later):
            message = f"No cell has a velocity in {source}, so there are no edges. Check the velocities."
            raise Refusal("velocity_invalid", message)
        message = "`distance_threshold` and `similarity_threshold` remove every edge. Loosen them."
        raise Refusal("argument_invalid", message)

    if n_neighbors >= adata.n_obs:
        findings.add(
            "neighbors_capped",
            "warning",
            f"There are {adata.n_obs} cells, so each has at most {adata.n_obs - 1} edges.",
        )
    if still := np.count_nonzero((now == later).all(axis=1)):
        findings.add("velocity_zero", "info", f"{still:,} cells have no velocity, so edges can only lead to them.")
    if alone := np.count_nonzero(graph.getnnz(axis=0) + graph.getnnz(axis=1) == 0):
        message = (
            f"{alone:,} cells have no edges{', and get NaN coordinates' * remove_unconnected}. Loosen the thresholds "
            "to keep them."
        )
        findings.add("cells_unconnected", "warning" if alone > 0.05 * adata.n_obs else "info", message)
    if recall < 0.9:
        findings.add(
            "recall_low", "warning", f"The search found only {recall:.0%} of the exact edges. Raise `n_candidates`."
        )
    output = ledger.Output(key=key_added)
    output.put("obsm", f"X_{key_added}", xy)
    output.put("obsp", key_added, graph)
    output.claim("obsm", f"{vkey}_{key_added}")
    record = {
        "mode": "veloviz",
        "params": {**states, **asdict(settings), "seed": seed},
        "states": source,
        "layout": "all cells" if np.isfinite(xy[:, 0]).sum() <= MAX_NODES else "landmarks",
        "recall": recall,
    }
    result = output.commit(adata, record, findings, copy=copy)
    if np.isnan(xy).any():
        prepare_arrows(adata if result is None else result, key_added, vkey)
    log.finished(start, f"obsm['X_{key_added}'] and obsp[{key_added!r}]")
    return result
