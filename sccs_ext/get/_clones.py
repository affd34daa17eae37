"""What each clone became."""

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._analysis.course.experiment import stored_clones
from sccs_ext._analysis.decisions.splits import split_name, stored_splits
from sccs_ext._analysis.lineage.traces import day_codes
from sccs_ext._core.lineage.clones import bias_pvalues, sister_pairs, tree_support
from sccs_ext._core.statistics.multiple_testing import ALPHA, benjamini_hochberg
from sccs_ext._exceptions import Missing
from sccs_ext._inputs.barcodes import read_clones
from sccs_ext._inputs.columns import CellValues, per_cell
from sccs_ext._store.fit import Fit
from sccs_ext._utils.findings import Findings


def clones(adata: AnnData, clones: CellValues | None = None, *, key: str = "sccs") -> pd.DataFrame:
    """Get each clone's cells by fate and day, and whether it is more biased than chance.

    This counts labels, and uses no prediction. By chance, a clone's fate cells would have the shares of all barcoded
    fate cells of their days. If animals differ in those shares, pass one animal's cells at a time.

    Parameters
    ----------
    clones
        Barcodes, as in :func:`~sccs_ext.tl.future_fate`. By default those of the fit.

    Returns
    -------
    pandas.DataFrame
        One row for each ``clone``, the most biased first, with its ``size``, its ``leading_fate`` (missing in a tie),
        and counts such as ``n_A`` and ``n_A_on_6``. ``pvalue`` is that of the fate most in excess, corrected over
        fates, and ``padj`` also over clones. Below 0.05, ``biased_to`` names that fate.
        ``attrs["coupling"]`` has the pairs of sisters in each two fates, over those expected by chance.
        ``attrs["verdict"]`` says whether the clones support the sister fates of :func:`~sccs_ext.tl.decisions`.
    """
    fit = Fit(adata, key)
    findings = Findings()
    clone = stored_clones(fit) if clones is None else read_clones(adata, clones, findings)
    if clone is None or clone.max() < 0:
        raise Missing("fit_missing", f"These cells have no clones in the fit {key!r}. Pass barcodes as `clones=`.")
    findings.warn()
    cells = np.flatnonzero(clone >= 0)
    _, first, row = np.unique(clone[cells], return_index=True, return_inverse=True)
    source = fit.params.clones if clones is None else clones
    # A clone is named by its first cell's barcode or, if that column is gone or may have changed, by that cell.
    has_column = not isinstance(source, str) or (source in adata.obs and (clones is not None or not fit.changes))
    names = per_cell(adata, source, "clones") if has_column else adata.obs_names
    # The last day and the last segment hold the cells that have none.
    counts = np.zeros((len(first), len(fit.day_names) + 1, len(fit.segments) + 1), int)
    np.add.at(counts, (row, day_codes(fit)[cells], fit.segment[cells]), 1)
    in_fates = counts[:, :, 1:-1]
    by_fate = in_fates.sum(axis=1)
    pvalues = bias_pvalues(in_fates)
    padj = benjamini_hochberg(pvalues.min(axis=1))
    is_led = np.count_nonzero(by_fate == by_fate.max(axis=1, keepdims=True), axis=1) == 1
    columns = {
        "clone": np.asarray(names)[cells[first]],
        "size": counts.sum(axis=(1, 2)),
        "leading_fate": pd.Categorical.from_codes(np.where(is_led, by_fate.argmax(axis=1), -1), fit.fates),
        "biased_to": pd.Categorical.from_codes(np.where(padj < ALPHA, pvalues.argmin(axis=1), -1), fit.fates),
        "pvalue": pvalues.min(axis=1),
        "padj": padj,
    }
    columns |= {f"n_{name}": counts[:, :, code].sum(axis=1) for code, name in enumerate(fit.segments)}
    for place, day in enumerate(fit.day_names):
        columns |= {f"n_{name}_on_{day}": counts[:, place, code] for code, name in enumerate(fit.segments)}
    table = pd.DataFrame(columns).sort_values("pvalue", kind="stable", ignore_index=True)
    seen, expected = sister_pairs(in_fates, np.ones(len(first)))
    coupling = pd.DataFrame(seen / np.where(expected > 1e-12, expected, np.nan), fit.fates, fit.fates)
    tested = f"{table['biased_to'].count():,} of {table['padj'].count():,} clones with two or more fate cells"
    verdict = [f"{tested} are more biased than chance."]
    if fit.has("decisions"):
        tree = stored_splits(fit, fit.results[fit.result_names("decisions")[0]])
        for split, support in zip(tree[1:], tree_support(in_fates, tree, np.random.default_rng(0)), strict=True):
            verb = "support" if support >= 1 - ALPHA else "do not support" if support <= ALPHA else "cannot tell about"
            verdict.append(f"The clones {verb} the sisters {split_name(split, fit.fates)} ({support:.0%} of draws).")
    table.attrs = {"coupling": coupling.to_dict(), "verdict": verdict}
    return table
