import numpy as np
from anndata import AnnData

from sccs_ext._analysis.fit import write_fit
from sccs_ext._analysis.fit.request import Request
from sccs_ext._analysis.fit.setup import prepare
from sccs_ext._core.fate.instantaneous import instantaneous_scores, positions, strength, typical_magnitude
from sccs_ext._core.fate.scores import classify
from sccs_ext._inputs.columns import CellValues
from sccs_ext._inputs.furcation import Fates, Labels
from sccs_ext._inputs.graphs.graph import Transition
from sccs_ext._store import ledger, quantities
from sccs_ext._store.metrics import INSTANT
from sccs_ext._utils import log
from sccs_ext._utils.arguments import Seed, check_number
from sccs_ext._utils.findings import Findings


def instantaneous(
    adata: AnnData,
    root: Labels,
    fates: Fates,
    *,
    groupby: str | None = None,
    ordering: CellValues | None = None,
    transition: Transition | None = None,
    vkey: str = "velocity",
    neighbors_key: str | None = None,
    trust_graph: bool = False,
    aligned_probability: float = 0.9,
    min_coverage: float = 0.05,
    rng: Seed = 0,
    key_added: str = "sccs_instant",
    copy: bool = False,
) -> AnnData | None:
    r"""Score where each cell's next step points, which is another question than where it ends.

    Root cells lie on an axis, and each fate's cells at one corner of a regular simplex around it. The expected step
    :math:`v` splits into progression along the axis and a branch part :math:`b`. Affinity is the softmax of
    :math:`\beta \cos(b, d_f)` over the fates' directions :math:`d_f`. A cell with no edge to another segment has no
    branch part, so its affinity is NaN; that holds for most of the early root, and for the inside of a fate.
    A fate's own cell already sits at its corner, so any branch part leads away: read affinity in the root.

    Parameters
    ----------
    adata, root, fates, groupby, ordering, transition, vkey, neighbors_key, trust_graph
        As in :func:`future_fate`.
    aligned_probability
        The affinity of a step that points exactly at one fate. It sets :math:`\beta`.
    min_coverage
        Scores are NaN where less than this share of a step stays among root and fate cells.
    key_added
        Prefix of the results. The default leaves a fit by :func:`future_fate` untouched.

    Returns
    -------
    AnnData or None
        Sets, with the prefix, ``affinity_<fate>``, ``strength``, ``specificity``, ``progression``, ``magnitude``,
        ``coverage``, ``status``, ``dominant_fate``, ``segment`` and ``ordering`` in `obs`, the affinity and the star
        in `obsm`, and ``uns[key_added]``. Status follows the rule of :func:`future_fate`, with strength for reach.

    References
    ----------
    Kriukov, scCS, whose instantaneous mode this is.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation(600)
    >>> sccs.tl.instantaneous(adata, root="Root", fates=["A", "B", "C"])
    >>> list(adata.obsm["sccs_instant_affinity"])
    ['A', 'B', 'C']
    """
    min_coverage = check_number("min_coverage", min_coverage, low=0, high=1)
    ledger.check_key(adata, key_added, INSTANT)
    ledger.check_writable(adata, copy)
    start = log.info("computing next-step scores")
    findings = Findings()
    request = Request.among(locals() | {"model": "original"})
    setup = prepare(adata, request, findings)
    assert setup is not None
    segment = setup.furcation.segment
    names = setup.furcation.fates
    aligned = check_number("aligned_probability", aligned_probability, low=1 / len(names), high=1, open=True)

    scores = instantaneous_scores(setup.walk, positions(segment, setup.ordering.values), aligned, min_coverage)
    typical = typical_magnitude(scores["magnitude"][segment == 0])
    scores["strength"] = strength(scores["magnitude"], typical)
    status, dominant = classify(scores["affinity"], scores["strength"], scores["specificity"])
    if lost := np.count_nonzero(status[segment == 0] == 3):
        findings.add(
            "cells_undefined",
            "info",
            f"{lost:,} root cells have no step towards any fate. Their affinity and specificity are NaN and are left "
            "out of means; state that count beside them.",
        )
    status = np.where(segment >= 0, status, -1)
    output, record = write_fit.plan_fit(adata, setup, key_added, status, dominant, rng)
    write_fit.plan_scores(output, scores, names, "affinity")
    record["params"] |= {
        "aligned_probability": aligned,
        "min_coverage": min_coverage,
        "typical_magnitude": typical,
    }
    record |= {"mode": INSTANT, "meaning": quantities.NEXT_STEP._asdict()}
    result = output.commit(adata, record, findings, copy=copy)
    log.finished(start, f"'{key_added}_*' to obs and obsm, and uns[{key_added!r}]")
    return result
