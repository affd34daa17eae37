from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from sccs_ext._core.fate.scores import classify, fate_scores
from sccs_ext._core.markov.solver.absorption import check_horizon, solve
from sccs_ext._data.checks import fit as fit_checks
from sccs_ext._data.findings import Findings
from sccs_ext._data.inputs.cell_sets import Anchors
from sccs_ext._data.inputs.columns import CellValues
from sccs_ext._data.inputs.furcation import Fates, Labels
from sccs_ext._data.inputs.graph import Transition
from sccs_ext._data.inputs.problem import Request
from sccs_ext._data.results import quantities, store, write_fit
from sccs_ext._data.results.metrics import FUTURE
from sccs_ext._data.results.palette import COMPETING_COLORS
from sccs_ext._data.setup import prepare
from sccs_ext._utils import log
from sccs_ext._utils.arguments import Seed, check_number

if TYPE_CHECKING:
    from anndata import AnnData


def future_fate(
    adata: AnnData,
    root: Labels,
    fates: Fates,
    *,
    groupby: str | None = None,
    ordering: CellValues | None = None,
    transition: Transition | None = None,
    vkey: str = "velocity",
    trust_graph: bool = False,
    effective_horizon: float = 64,
    anchor_quantile: float = 0.9,
    min_anchor_cells: int = 10,
    anchors: Anchors | None = None,
    competing: Any = None,
    min_reach: float = 1e-6,
    ordering_scale: Literal["rank", "minmax", "none"] = "rank",
    rng: Seed = 0,
    key_added: str = "sccs",
    copy: bool = False,
) -> AnnData | None:
    r"""Score which fate each cell leans to, how resolved that future is, and whether it moves forward.

    This is Discounted Future-Fate Propagation. A walk on the velocity graph goes on at each step with probability
    :math:`\gamma = h / (h + 1)`, and ends at the late cells (anchors) of a fate. Its outcome probabilities solve
    :math:`(I - \gamma Q) H = \gamma R` on the whole graph. What is random is the outcome reached later; it is
    conditioned on the cell's state, the graph, the anchors and the horizon.

    The checks of :func:`~sccs_ext.pp.preflight` run first. An error leaves `adata` as it was, and a warning is
    raised as a :class:`~sccs_ext.FindingWarning` and stored.

    Parameters
    ----------
    adata
        Data after ``scv.tl.velocity_graph``, or any data if `transition` is given.
    root
        The label or labels of the starting population.
    fates
        Two or more labels, or a mapping from each fate's name to its labels.
    groupby
        The `obs` column with those labels. By default, the one that holds them all.
    ordering
        An `obs` column, an array, or a Series indexed by cell name, that rises from the root to the fates. By
        default the first of ``latent_time``, ``velocity_pseudotime``, ``dpt_pseudotime`` and ``palantir_pseudotime``
        that puts every fate's anchors after the root's median. Another `vkey`'s own pseudotime comes first.
    transition
        An `obsp` key, a matrix or a CellRank kernel, in place of scVelo's graph. Rows are normalised.
    vkey
        Name of scVelo's velocities, or the `obsp` key of a ready matrix of cosines, signed or not.
    trust_graph
        Use a graph that looks reordered, transposed, backward or older than the velocities, and only record that. It
        holds for later tools too. A damaged matrix, or one of the wrong size, is always refused.
    effective_horizon
        The mean number of steps :math:`h` before a walk stops. It counts graph steps, not time.
    anchor_quantile
        A fate's cells at or above this quantile of its ordering are its anchors.
    min_anchor_cells
        Take at least this many of the latest cells, or all of a smaller fate.
    anchors
        Your own anchors: a mapping from some or all fates to labels, cell names or a mask. Or terminal states as
        CellRank and Palantir give them: a Series of fates' names indexed by cell name, or such an `obs` column.
    competing
        Further outcomes that end a walk but are no fate: a mapping like `anchors`, or just labels.
    min_reach
        Below this DFR, a cell's CFA and FFS are NaN.
    ordering_scale
        The ordering that SOF is measured in: its rank or its value scaled to [0, 1], or its own units.
    rng
        Seed for the sideways jitter of the star. No score depends on it.
    key_added
        Prefix of the results. An earlier fit under it is replaced, with all that was built on it.
    copy
        Write to a copy and return it.

    Returns
    -------
    AnnData or None
        With the default key, sets

        ``obs["sccs_cfa_<fate>"]``, ``["sccs_dfr"]``, ``["sccs_ffs"]``, ``["sccs_rc"]``, ``["sccs_ufp"]``
            Affinity, reach, specificity, resolved commitment and unresolved probability, for all cells.
        ``obs["sccs_status"]``, ``["sccs_dominant_fate"]``
            Whether a cell is committed and, if so, to what.
        ``obs["sccs_sof"]``, ``["sccs_coverage"]``, ``["sccs_segment"]``, ``["sccs_anchor"]``, ``["sccs_ordering"]``
            Signed flux and coverage of root and fate cells, and the inputs as resolved.
        ``obsm["sccs_cfa"]``, ``["sccs_probability"]``, ``["X_sccs_star"]``, ``["sccs_star_step"]``
            Labelled tables, display coordinates for ``basis="sccs_star"``, and the expected step in them.
        ``obsp["sccs_graph"]``
            The matrix, if one was passed as `transition`.
        ``uns["sccs"]``
            Parameters, findings, the proved error bound and versions; see :func:`~sccs_ext.get.provenance`.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation()
    >>> sccs.tl.future_fate(adata, root="Root", fates=["A", "B", "C"])
    >>> list(adata.obsm["sccs_cfa"])
    ['A', 'B', 'C']
    """
    horizon = check_horizon(effective_horizon)
    min_reach = check_number("min_reach", min_reach, low=0, high=1)
    store.check_key(adata, key_added, FUTURE)
    store.check_writable(adata, copy)
    start = log.info("computing future fates")
    findings = Findings()
    request = Request(
        root=root,
        fates=fates,
        groupby=groupby,
        ordering=ordering,
        transition=transition,
        vkey=vkey,
        trust_graph=trust_graph,
        anchor_quantile=anchor_quantile,
        min_anchor_cells=min_anchor_cells,
        anchors=anchors,
        competing=competing,
        ordering_scale=ordering_scale,
    )
    setup = prepare(adata, request, findings)
    assert setup is not None
    names = setup.furcation.fates

    solution = solve(setup.walk, setup.anchor_codes, len(setup.outcome_names), horizon)
    scores = fate_scores(solution, len(names), min_reach)
    anchor_table = fit_checks.anchors(setup, findings)
    advised = (
        fit_checks.horizon(setup, findings, solution, horizon) if fit_checks.reach(setup, findings, solution) else None
    )
    fit_checks.leaning(setup, findings, scores["cfa"])

    status, dominant = classify(scores["cfa"], scores["dfr"], scores["ffs"])
    output, record = write_fit.plan_fit(adata, request, setup, key_added, status, dominant, rng)
    write_fit.plan_scores(output, {**scores, "sof": setup.sof}, names, "cfa")
    output.frame("probability", setup.outcome_names, solution.probability)
    others = setup.outcome_names[len(names) :]
    colors = [*record["segments"]["color"][1:], *COMPETING_COLORS[: len(others)]]
    write_fit.labelled(output, "anchor", setup.anchor_codes, setup.outcome_names, colors)
    record["params"] |= {
        "trust_graph": setup.source.trusted,
        "effective_horizon": horizon,
        "anchor_quantile": float(anchor_quantile),
        "min_anchor_cells": int(min_anchor_cells),
        "competing": others,
        "min_reach": min_reach,
        "ordering_scale": ordering_scale,
    }
    record |= {
        "mode": FUTURE,
        "meaning": quantities.FATE._asdict(),
        "solver": {"method": solution.method, "passes": solution.passes, "error_bound": solution.error_bound},
        "advised_horizon": advised,
        "anchors": anchor_table,
        "diagnostics": findings.table,
    }
    findings.warn()
    result = output.commit(adata, record, copy=copy)
    log.finished(start, f"'{key_added}_*' to obs and obsm, and uns[{key_added!r}]")
    return result
