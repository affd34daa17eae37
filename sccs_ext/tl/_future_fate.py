from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from anndata import AnnData

from sccs_ext._analysis.fit import checks as fit_checks
from sccs_ext._analysis.fit import write_fit, write_future
from sccs_ext._analysis.fit.request import Request
from sccs_ext._analysis.fit.setup import prepare
from sccs_ext._analysis.fit.shares import report_shares, share_ranges
from sccs_ext._analysis.fit.solving import solve_model
from sccs_ext._analysis.fit.validation import Validation
from sccs_ext._core.fate.scores import (
    LOW_PRIMING,
    LOW_PROBABILITY,
    LOW_REACH,
    LOW_SPECIFICITY,
    Thresholds,
    baseline_cfa,
    commitment,
    defined_mean,
    fate_priming,
    fate_scores,
    upstream_cells,
)
from sccs_ext._core.markov.solver.absorption import check_horizon
from sccs_ext._inputs.cell_sets import Anchors, Cells
from sccs_ext._inputs.columns import CellValues
from sccs_ext._inputs.furcation import Fates, Labels
from sccs_ext._inputs.graphs.graph import Transition
from sccs_ext._store import ledger, quantities
from sccs_ext._store.metrics import FUTURE
from sccs_ext._utils import log
from sccs_ext._utils.arguments import Seed, check_number
from sccs_ext._utils.findings import Findings


def future_fate(
    adata: AnnData,
    root: Labels,
    fates: Fates,
    *,
    model: Literal["auto", "original", "ordering"] = "auto",
    groupby: str | None = None,
    time: CellValues | None = None,
    growth: CellValues | None = None,
    clones: CellValues | None = None,
    ordering: CellValues | None = None,
    transition: Transition | None = None,
    vkey: str = "velocity",
    neighbors_key: str | None = None,
    trust_graph: bool = False,
    guide: str | Sequence[str] | None = None,
    velocity_weight: float | CellValues | None = None,
    denoise: bool | None = None,
    effective_horizon: float | None = None,
    anchor_quantile: float | None = None,
    min_anchor_cells: int = 10,
    anchors: Anchors | None = None,
    competing: Any = None,
    upstream: Cells | None = None,
    fate_shares: Literal["ignore"] | Mapping[Any, float] | None = None,
    min_reach: float = 1e-6,
    reach_threshold: float = LOW_REACH,
    specificity_threshold: float = LOW_SPECIFICITY,
    priming_threshold: float | None = None,
    probability_threshold: float | None = None,
    ordering_scale: Literal["rank", "minmax", "none"] = "rank",
    rng: Seed = 0,
    key_added: str = "sccs",
    copy: bool = False,
) -> AnnData | None:
    r"""Score which fate each cell leans to, how resolved that future is, and whether it moves forward.

    From each cell a random walk steps from neighbour to neighbour until it enters a fate, or stops by chance. By
    default the walk is pushed forward by a pseudotime that needs no starting cell, and by the velocity. Its
    probabilities are then weighed by the cell's own genes, and by the numbers of cells downstream. A lineage that
    leaves the root and is not among `fates` becomes a competing outcome. The earliest third of each fate is hidden to
    check the model; see :func:`~sccs_ext.get.validation`. The fit never sees conditions, and involves no chance.

    With `time`, a walk may also step to a later day's cells, by optimal transport. With `clones`, what became of each
    cell's sisters checks and corrects the result. See :doc:`/courses`.

    Under every model the walk goes on at each step with probability :math:`\gamma = h / (h + 1)`, and its outcome
    probabilities solve :math:`(I - \gamma Q) H = \gamma R` on the whole graph, to a proved error bound.

    The checks of :func:`~sccs_ext.pp.preflight` run first. An error leaves `adata` as it was, and a warning is
    raised as a :class:`~sccs_ext.FindingWarning` and stored.

    Parameters
    ----------
    adata
        Data with neighbours and velocities, a velocity graph, or `transition`. With `time`, `clones` or
        ``model="ordering"``, neighbours are enough. Without a stored graph, SOF and coverage come from the cosines
        to direct neighbours.
    root
        The label or labels of the starting population.
    fates
        Two or more labels, or a mapping from each fate's name to its labels.
    model
        ``"auto"`` chooses the graph's weights, the anchors, the ordering and the horizon, where you have not.
        ``"ordering"`` does the same without velocity. ``"original"`` is the published method of scCS: scVelo's
        transition matrix on its whole graph, with the latest cells of each fate as anchors, and no factors.
    groupby
        The `obs` column with those labels. By default, the one that holds them all.
    time
        When each cell was sampled from one process: an `obs` column or an array of numbers, dates, ordered categories
        or text such as ``"D2"``, ``"E8.5"`` and ``"24h"``. Dates and units are counted in days. More than 12 different
        times are put in bins. A cell without one takes part through its neighbours.
    growth
        Each cell's net rate of division for one day, or for one unit of a `time` in plain numbers: 0.69 doubles it, and
        below 0 it dies. Only differences matter, and they are smoothed over neighbours. The columns of moscot and
        Waddington-OT are read as factors. A cell without a rate takes that of the most similar cells.
    clones
        An `obs` column of barcodes, or the `obsm` key of a matrix of cells by clones or tags. Tags that go together,
        also as text such as ``"a,b"``, make one clone. Missing values and words such as ``"unassigned"`` are none.
        Clones that are held out choose and recalibrate the model. Then a cell's own sisters sharpen its CFA.
    ordering
        An `obs` column, an array, or a Series indexed by cell name, that rises from the root to the fates. It sets SOF
        and the star, and joins the guide. By default SOF and the star follow whichever of ``latent_time``,
        ``velocity_pseudotime``, ``dpt_pseudotime`` and ``palantir_pseudotime`` suits the fates and agrees best with
        the graph, or else our own pseudotime. The original model takes the first that suits the fates, or else that of
        :func:`~sccs_ext.pp.ordering`. Another `vkey`'s own pseudotime comes first.
    transition
        An `obsp` key, a matrix or a CellRank kernel, in place of scVelo's graph. Rows are normalised, and the weights
        are otherwise kept, so only the anchors and the horizon are chosen, and genes and numbers add nothing.
    vkey
        Name of scVelo's velocities, or the `obsp` key of a ready matrix of cosines, signed or not.
    trust_graph
        Use a graph that looks reordered, transposed, backward or older than the velocities, and only record that. It
        holds for later tools too. A damaged matrix, or one of the wrong size, is always refused.
    guide
        The orderings that push the walk forward, instead of the usual ones: `obs` columns,
        ``"diffusion pseudotime"`` or ``"proximity"`` (to any fate). An empty list pushes by none.
    velocity_weight
        A step whose cosine with the velocity is :math:`c` weighs :math:`e^{wc}` times more. By default 2. It falls
        to 0 in cells whose velocity runs against the guide, unless you give each cell's own as a column or an array.
    denoise
        Whether to walk on neighbours that are chosen again, by the principal components that are not noise.
    effective_horizon
        The mean number of steps :math:`h` before a walk stops. It counts graph steps, not time. By default long
        enough for most walks from the root to arrive; 64 for the original model.
    anchor_quantile
        Walks end only at a fate's cells at or above this quantile of the ordering. By default they end at all of its
        cells but stray ones; for the original model it is 0.9.
    min_anchor_cells
        Take at least this many anchors from each label, or all cells of a smaller one.
    anchors
        Your own anchors: a mapping from some or all fates to labels, cell names or a mask. Or terminal states as
        CellRank and Palantir give them: a Series of fates' names indexed by cell name, or such an `obs` column.
        Except under the original model, fewer than `min_anchor_cells` cells stand for their whole fate.
    competing
        Further outcomes that end a walk but are no fate: a mapping like `anchors`, or just labels. Except under
        the original model, unnamed lineages are added to them; an empty list turns that off.
    upstream
        Labels, cell names or a mask of cells that come before the fates but are not the root. They are never taken
        for a competing outcome.
    fate_shares
        ``"ignore"`` if fates were sorted or enriched, so that their numbers of cells say nothing about the root. Or a
        mapping from every fate to its known share, in any unit, which the root's mean CFA then meets.
    min_reach
        Below this DFR, a cell's CFA and FFS are NaN.
    reach_threshold, specificity_threshold, priming_threshold
        The DFR, FFS and priming that a cell needs to be ``committed``. Priming is how far its CFA has gone from the
        baseline of the earliest root cells towards certainty; by default it must be 0.5, or 0 for the original model.
    probability_threshold
        The share of its arriving walks, competing outcomes included, that must end in one fate for a cell to be
        ``committed``. By default 0.8, or 0 for the original model.
    ordering_scale
        The ordering that SOF is measured in: its rank or its value scaled to [0, 1], or its own units.
    rng
        Seed for the sideways jitter of the star. No score depends on it.
    key_added
        Prefix of the results. An earlier fit under it is replaced, with all that was built on it.

    Returns
    -------
    AnnData or None
        With the default key, sets

        ``obs["sccs_cfa_<fate>"]``, ``["sccs_dfr"]``, ``["sccs_ffs"]``, ``["sccs_rc"]``, ``["sccs_ufp"]``
            Affinity, reach, specificity, resolved commitment and unresolved probability, for all cells.
        ``obs["sccs_priming"]``, ``["sccs_status"]``, ``["sccs_dominant_fate"]``
            How far a cell has moved from the baseline, whether a cell is committed and, if so, to what.
        ``obs["sccs_sof"]``, ``["sccs_coverage"]``, ``["sccs_segment"]``, ``["sccs_anchor"]``, ``["sccs_ordering"]``
            Signed flux and coverage of root and fate cells, and the inputs as resolved.
        ``obsm["sccs_cfa"]``, ``["sccs_probability"]``, ``["X_sccs_star"]``, ``["sccs_star_step"]``
            Labelled tables, display coordinates for ``basis="sccs_star"``, and the expected step in them.
        ``obsm["sccs_walked"]``, ``["sccs_model"]``, ``["sccs_space"]``
            Except under the original model: the probabilities before the factors, and what later tools start from.
        ``obsp["sccs_cosines"]``, ``["sccs_step_cosines"]``
            Without a stored graph: the velocity's cosines to direct neighbours, and on all edges of the walk.
        ``obsp["sccs_neighbors"]``, ``["sccs_steps"]``, ``obs["sccs_guide"]``, ``["sccs_velocity_weight"]``
            If the model walks on neighbours: the graph, its steps' weights before the velocity, the rank in the
            leading guide, and the velocity's weight in each cell.
        ``obs["sccs_day"]``, ``["sccs_time"]``, ``["sccs_growth"]``, ``["sccs_clone"]``
            Those inputs as they were read, if they were given.
        ``obsm["sccs_without_sisters"]``
            With `clones`: each outcome's share, as predicted without the cell's own clone.
        ``obsp["sccs_graph"]``
            The matrix, if one was passed as `transition`.
        ``uns["sccs"]``
            Parameters, findings, the proved error bound and versions; see :func:`~sccs_ext.get.provenance`.

    References
    ----------
    The scores and the original model are those of Kriukov's scCS, https://github.com/mcrewcow/scCS. Transport
    between days follows Waddington-OT (Schiebinger et al. 2019).

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation()
    >>> sccs.tl.future_fate(adata, root="Root", fates=["A", "B", "C"])
    >>> list(adata.obsm["sccs_cfa"])
    ['A', 'B', 'C']
    """
    horizon = None if effective_horizon is None else check_horizon(effective_horizon)
    min_reach = check_number("min_reach", min_reach, low=0, high=1)
    request = Request.among(locals())
    if priming_threshold is None:
        priming_threshold = 0 if request.is_original else LOW_PRIMING
    if probability_threshold is None:
        probability_threshold = 0 if request.is_original else LOW_PROBABILITY
    thresholds = Thresholds(
        reach=check_number("reach_threshold", reach_threshold, low=0, high=1),
        specificity=check_number("specificity_threshold", specificity_threshold, low=0, high=1),
        priming=check_number("priming_threshold", priming_threshold, low=0, high=1),
        probability=check_number("probability_threshold", probability_threshold, low=0, high=1),
        among_outcomes=not request.is_original,
    )
    ledger.check_key(adata, key_added, FUTURE)
    ledger.check_writable(adata, copy)
    start = log.info("computing future fates")
    findings = Findings()
    setup = prepare(adata, request, findings)
    assert setup is not None
    names = setup.furcation.fates
    in_root = setup.model.root

    anchor_table = fit_checks.anchors(setup, findings)
    solved = solve_model(setup, horizon, findings)
    scores = fate_scores(solved.solution, len(names), min_reach)
    fit_checks.leaning(setup, findings, scores["cfa"])
    earliest = upstream_cells(setup.furcation.segment, setup.ordering.values, setup.guide)
    scores["priming"] = fate_priming(scores, upstream=earliest, root=in_root, among_outcomes=thresholds.among_outcomes)
    status, dominant = commitment(scores, thresholds)

    output, record = write_fit.plan_fit(adata, setup, key_added, status, dominant, rng)
    write_fit.plan_scores(output, {**scores, "sof": setup.sof}, names, "cfa")
    write_future.plan_solution(output, record, setup, solved)
    write_future.plan_course(adata, output, record, setup, solved, defined=~np.isnan(scores["cfa"][:, 0]))
    if validation := Validation.of(setup):
        validation.report(findings)
        record["validation"] = validation.table(defined_mean(scores["cfa"][in_root]))
        record["model"]["velocity_effect"] = validation.velocity_effect
        record["shares"] = share_ranges(setup, solved)
        report_shares(record["shares"], findings)
        log.info(f"    The model is '{setup.model.settings.name}': {record['model']['arguments']}")
    record["params"] |= {
        "reach_threshold": thresholds.reach,
        "specificity_threshold": thresholds.specificity,
        "priming_threshold": thresholds.priming,
        "probability_threshold": thresholds.probability,
        "min_reach": min_reach,
        "ordering_scale": ordering_scale,
    }
    record |= {
        "mode": FUTURE,
        "meaning": quantities.FATE._asdict(),
        "baseline": baseline_cfa(scores["cfa"], earliest, in_root),
        "priming_among_outcomes": thresholds.among_outcomes,
        "anchors": anchor_table,
    }
    result = output.commit(adata, record, findings, copy=copy)
    log.finished(start, f"'{key_added}_*' to obs and obsm, and uns[{key_added!r}]")
    return result
