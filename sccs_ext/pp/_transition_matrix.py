from anndata import AnnData

from sccs_ext._core.markov import transition
from sccs_ext._core.markov.solver.absorption import check_size
from sccs_ext._inputs.columns import categories
from sccs_ext._inputs.graphs.graph import read_graph
from sccs_ext._store import ledger
from sccs_ext._utils import log
from sccs_ext._utils.arguments import check_number
from sccs_ext._utils.findings import Findings

_USUAL_LABELS = ("clusters", "cell_type", "celltype", "leiden", "louvain")


def transition_matrix(
    adata: AnnData,
    *,
    vkey: str = "velocity",
    neighbors_key: str | None = None,
    trust_graph: bool = False,
    scale: float = transition.SCALE,
    self_transitions: bool = True,
    key_added: str = "sccs_transition",
    copy: bool = False,
) -> AnnData | None:
    r"""Store scVelo's transition matrix in `obsp`, where it follows the cells through subsetting.

    scVelo keeps its graph in `uns`, which is not subset or reordered with the cells. Call this first, and then fit
    with ``transition="sccs_transition"``. A non-zero cosine :math:`c` weighs :math:`e^{10c}`, or :math:`e^{10c} - 1`
    if no negative graph is stored. Rows are normalised, and an empty one becomes a self-loop.

    Parameters
    ----------
    adata
        Data after ``scv.tl.velocity_graph``.
    vkey
        Name of the velocities, or the `obsp` key of a ready matrix of cosines.
    neighbors_key
        The ``key_added`` of :func:`scanpy.pp.neighbors`. The neighbours show whether the graph is in the cells' order.
    trust_graph
        As in :func:`~sccs_ext.tl.future_fate`. Fits on the stored matrix remember it.
    scale
        The factor on the cosines. Higher values follow the velocity more strictly.
    self_transitions
        Let a cell stay put, the more so the less its velocity points at any neighbour.
    key_added
        Where to store the matrix.

    Returns
    -------
    AnnData or None
        Sets ``obsp[key_added]`` and ``uns[f"{key_added}_params"]``.

    References
    ----------
    Bergen et al. (2020), Generalizing RNA velocity to transient cell states through dynamical modeling,
    Nature Biotechnology.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation(600)
    >>> sccs.pp.transition_matrix(adata)
    >>> adata[:500].obsp["sccs_transition"].shape
    (500, 500)
    """
    scale = check_number("scale", scale, low=0, high=500, open=True)
    ledger.check_prepared(adata, tool="transition_matrix", slot="obsp", key=key_added)
    start = log.info("computing the transition matrix")
    findings = Findings()
    labels = next((categories(adata.obs[name]).codes for name in _USUAL_LABELS if name in adata.obs), None)
    source = read_graph(adata, None, vkey, labels, findings, trust_graph, neighbors_key=neighbors_key)
    graph = source.graph
    check_size(adata.n_obs, 2 * graph.n_edges, 1)
    matrix = transition.transition_matrix(graph, scale=scale, self_transitions=bool(self_transitions))
    findings.warn()
    params = {
        "vkey": vkey,
        "velocity_model": source.velocity_model,
        "trust_graph": source.trusted,
        "scale": scale,
        "self_transitions": bool(self_transitions),
    }
    result = ledger.write_prepared(
        adata, tool="transition_matrix", slot="obsp", key=key_added, value=matrix, params=params, copy=copy
    )
    log.finished(start, f"obsp[{key_added!r}]")
    return result
