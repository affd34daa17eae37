from dataclasses import replace

import numpy as np
from anndata import AnnData

from sccs_ext._analysis.fit.find_labels import read_furcation, read_root
from sccs_ext._analysis.fit.inference import usual_settings
from sccs_ext._analysis.fit.neighbours import read_neighbours
from sccs_ext._core.fate.anchors import AnchorRule
from sccs_ext._core.model.inference import infer
from sccs_ext._core.model.model import Model
from sccs_ext._core.survey.direction import DirectionEvidence
from sccs_ext._inputs.furcation import Fates, Labels
from sccs_ext._inputs.ordering import OWN_PSEUDOTIME, started_pseudotimes
from sccs_ext._store import ledger
from sccs_ext._utils import log
from sccs_ext._utils.findings import Findings


def ordering(
    adata: AnnData,
    root: Labels,
    fates: Fates | None = None,
    *,
    groupby: str | None = None,
    neighbors_key: str | None = None,
    key_added: str = OWN_PSEUDOTIME,
    copy: bool = False,
) -> AnnData | None:
    """Order the cells by a pseudotime from the root, which needs no starting cell.

    Every cell is traced back, away from the fates, to an origin; the pseudotime is that of the diffusion from the
    origins to all cells. Several roots, batches and samples with separate graphs each get their own origin. It is not
    :func:`scanpy.tl.dpt`, which measures from one cell. The default model computes it by itself, so you need it only
    for ``model="original"``, for :func:`~sccs_ext.tl.instantaneous`, or to look at it.

    Parameters
    ----------
    adata
        Data after :func:`scanpy.pp.neighbors`.
    root
        The label or labels of the starting population.
    fates
        As in :func:`~sccs_ext.tl.future_fate`. With them, cells upstream of the root come before it. Without, every
        other label counts as lying after the root, so name them if some do not.
    groupby
        The `obs` column with those labels. By default, the one that holds them all.
    key_added
        The `obs` column to write. The tools find the default one by themselves.

    Returns
    -------
    AnnData or None
        Sets ``obs[key_added]``, from 0 to 1, and NaN for cells that no path joins to the root.

    References
    ----------
    Weinreb et al. (2018), Fundamental limits on dynamic inference from single-cell snapshots, PNAS.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation()
    >>> sccs.pp.ordering(adata, root="Root")
    >>> adata.obs.groupby("clusters", observed=True)["sccs_pseudotime"].median().idxmin()
    'Root'
    """
    ledger.check_prepared(adata, tool="ordering", slot="obs", key=key_added)
    furcation = read_root(adata, root, groupby) if fates is None else read_furcation(adata, root, fates, groupby)
    start = log.info("computing diffusion pseudotime")
    findings = Findings()
    labels = furcation.labels.codes
    neighbours = read_neighbours(adata, None, neighbors_key=neighbors_key, labels=labels, findings=findings)
    rule = AnchorRule(segment=furcation.segment, stratum=labels, given=np.full(adata.n_obs, -1))
    settings = usual_settings(neighbours, has_velocity=False)
    named = Model.as_named(settings, rule=rule, n_fates=len(furcation.fates), orderings={})
    time = infer(
        replace(named, neighbours=neighbours.graphs),
        DirectionEvidence(started=started_pseudotimes(adata)),
        labels=labels + 1,
        candidates=furcation.segment < 0,
    ).survey.pseudotime
    if cut_off := np.count_nonzero(np.isnan(time)):
        findings.add(
            "cells_cut_off",
            "warning",
            f"At most a few edges join {cut_off:,} cells to the root, so their pseudotime is NaN. Use more "
            "neighbours, or integrate the samples.",
        )
    findings.warn()
    params = {"root": furcation.members[0], "groupby": furcation.groupby}
    result = ledger.write_prepared(
        adata, tool="ordering", slot="obs", key=key_added, value=time, params=params, copy=copy
    )
    log.finished(start, f"obs[{key_added!r}]")
    return result
