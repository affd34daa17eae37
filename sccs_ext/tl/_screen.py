from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._analysis.conditions.assignments import read_assignments
from sccs_ext._analysis.conditions.measures import Branches
from sccs_ext._analysis.conditions.replicate_values import Replicates, sampling_days
from sccs_ext._analysis.conditions.screen_tables import Screen
from sccs_ext._core.conditions.strata import Strata
from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.columns import as_list, categories, combined
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE
from sccs_ext._utils import log
from sccs_ext._utils.arguments import check_count, check_number
from sccs_ext._utils.findings import Findings

_MIN_ROOT_CELLS = 5  # of a guide, for a lean
_MAX_BLOCKS = 500


def screen(
    adata: AnnData,
    perturbation: str,
    *,
    control: Any,
    guide: str | None = None,
    replicate: str | None = None,
    block: str | Sequence[str] | None = None,
    fdr: float = 0.1,
    min_cells: int = 20,
    key: str = "sccs",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Test each perturbation of a pooled screen against the controls, with guides as the replicates.

    The metrics are each fate's ``abundance`` among the fate cells, the share of root and fate cells that has
    ``arrived`` in any fate, and the root cells' ``lean`` to each fate. All guides together show how much guides of one
    target differ, so a few for each suffice. Cells without a guide, or with several, are left out and counted.

    Parameters
    ----------
    adata
        Data with one fit of :func:`future_fate`, on all cells.
    perturbation
        The `obs` column of each cell's target. Missing values, ``"negative"``, ``"none"`` and ``"unassigned"`` mean no
        guide. ``"multiple"``, and names joined by ``|`` or ``+``, mean several.
    control
        The label of the controls in that column, or several.
    guide
        The `obs` column of each cell's guide, read in the same way. With neither this nor `replicate`, `control` needs
        three or more labels, whose differences then show what chance does.
    replicate
        The `obs` column of biological samples, which take the place of guides in a screen that has none.
    block
        `obs` columns of lanes, organoids or days, within which cells are compared. The fit's `time` is always one.
    fdr
        The false discovery rate at which plots and the report call a hit. ``padj`` does not depend on it.
    min_cells
        A perturbation with fewer cells for a metric is listed as untested.

    Returns
    -------
    AnnData or None
        Sets ``uns[key]["results"]["screen"]``.

    References
    ----------
    Paule and Mandel (1982), Consensus values and weighting factors, Journal of Research of the National Bureau of
    Standards 87.

    Benjamini and Bogomolov (2014), Selective inference on multiple families of hypotheses, Journal of the Royal
    Statistical Society B 76.

    Examples
    --------
    {example_screen}
    >>> sorted(set(sccs.get.screen(adata).query("padj < 0.01")["perturbation"]))
    ['Arx', 'Pax4']
    """
    fdr = check_number("fdr", fdr, low=0, high=1, open=True)
    min_cells = check_count("min_cells", min_cells)
    fit = Fit.current(adata, key, mode=FUTURE)
    output = fit.output("screen", key_added)
    findings = Findings()
    units = {role: name for role, name in (("guide", guide), ("replicate", replicate)) if name is not None}
    if len(units) > 1:
        raise Refusal("design_invalid", f"The guides are the replicates. Pass the samples as `block={replicate!r}`.")
    assignments = read_assignments(adata, perturbation, control, units, findings)
    blocks = [] if block is None else as_list(block)
    stratum = _strata(fit, blocks, (assignments.guide >= 0) & (fit.segment >= 0))
    start = log.info("testing the screen")

    replicates = Replicates(
        fit=fit,
        strata=Strata(sample=assignments.guide, stratum=stratum, n_samples=len(assignments.target)),
        branches=Branches.read(fit, None),
        cells=fit.segment == 0,
        min_cells=_MIN_ROOT_CELLS,
        separate=False,
        findings=findings,
        pooled=True,
    )
    tests, guides = Screen(assignments=assignments, replicates=replicates, min_cells=min_cells).tables()

    params = {
        "perturbation": perturbation,
        "control": assignments.controls,
        "guide": guide,
        "replicate": replicate,
        "block": blocks or None,
        "within_days": fit.days is not None,
        "fdr": fdr,
        "min_cells": min_cells,
        "n_unassigned": assignments.n_unassigned,
        "n_several": assignments.n_several,
    }
    columns = {"perturbation": perturbation, **units} | {f"block {n}": name for n, name in enumerate(blocks, start=1)}
    for role, name in columns.items():
        output.depends_on_labels(role=role, key=name, labels=categories(adata.obs[name], natural=False))
    record = {"params": params, "table": tests, "guides": guides}
    result = output.commit(adata, record, findings, copy=copy)
    log.finished(start, "tables for `get.screen`")
    return result


def _strata(fit: Fit, blocks: list[str], needed: np.ndarray) -> np.ndarray:
    """Number the combinations of blocks and days."""
    block = combined(fit.adata, blocks, needed, "block").codes if blocks else 0
    table = pd.DataFrame({"day": sampling_days(fit).codes, "block": block})
    stratum = table.groupby(list(table)).ngroup().to_numpy()
    if (count := len(np.unique(stratum[needed]))) > _MAX_BLOCKS:
        raise Refusal(
            "too_large", f"`block` makes {count:,} blocks, and the limit is {_MAX_BLOCKS}. Name coarser ones."
        )
    return stratum
