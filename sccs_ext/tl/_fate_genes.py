from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from sccs_ext._core.genes.association import build_model, infer, partial_spearman
from sccs_ext._core.statistics.multiple_testing import benjamini_hochberg
from sccs_ext._data.checks.replicates import large_enough
from sccs_ext._data.findings import Findings, listed
from sccs_ext._data.inputs.cell_sets import Cells
from sccs_ext._data.inputs.columns import as_list, combined, complete
from sccs_ext._data.inputs.expression import read_expression
from sccs_ext._data.results.fit import Fit
from sccs_ext._exceptions import Refusal
from sccs_ext._utils import log
from sccs_ext._utils.arguments import check_memory, check_number
from sccs_ext._utils.progress import progress

if TYPE_CHECKING:
    from anndata import AnnData

_MIN_CELLS = 5


def fate_genes(
    adata: AnnData,
    *,
    metric: str | None = None,
    covariates: str | Sequence[str] = (),
    replicate: str | Sequence[str] | None = None,
    population: Cells | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    confidence: float = 0.95,
    key: str = "sccs",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find genes that go with a lean to each fate, among root cells at the same point of the ordering.

    This is the partial Spearman correlation of each gene with the score, given the ordering and any covariates,
    with Benjamini-Hochberg correction for each fate. A gene needs non-zero values in 5 cells and in 1% of them. Cells
    with an undefined score are left out. Sparse expression is never made dense.

    Cells are not independent, so without `replicate` the p-values and intervals are exploratory: use them to rank.

    Parameters
    ----------
    adata
        Data with a fit, and normalised expression.
    metric
        Any metric. By default CFA (or affinity): ``"probability"`` is confounded by reach.
    covariates
        `obs` columns to adjust for. Numbers are ranked; anything else is taken as groups.
    replicate
        The `obs` column of biological samples, or several columns that identify them together. The correlation is
        then between the samples' means.
    population
        Other cells than the root: fates, labels, cell names, a mask, ``"selected"`` or ``"all"``.
    layer, use_raw
        Where to read expression, as in scanpy.
    confidence
        Level of the intervals.
    key
        The fit's ``key_added``.
    key_added
        A name for this result, to keep it beside others of this tool. Pass it as `result` to the tables and plots.
        By default it takes the tool's name. An earlier result of the same name is replaced.
    copy
        Write to a copy and return it.

    Returns
    -------
    AnnData or None
        Sets ``uns[key]["results"]["fate_genes"]``; see :func:`~sccs_ext.get.genes`.
    """
    fit = Fit.current(adata, key)
    output = fit.output("fate_genes", key_added)
    findings = Findings()
    confidence = check_number("confidence", confidence, low=0, high=1, open=True)
    measures = fit.measures(fit.share if metric is None else [metric])
    expression = read_expression(adata, layer, use_raw)
    start = log.info("computing gene associations")
    scores = np.column_stack([fit.measure(*measure) for measure in measures])
    ordering = fit.values("ordering")
    chosen, described = fit.population(population)
    cells = chosen & ~np.isnan(scores).any(axis=1) & ~np.isnan(ordering)
    if left_out := np.count_nonzero(chosen & ~cells):
        findings.add("cells_undefined", "info", f"{left_out:,} cells without a score or ordering were left out.")
    if replicate is not None:
        cells, average = _replicate_means(adata, replicate, cells, findings)
    else:
        average = sparse.identity(cells.sum(), format="csr")
    numeric, indicators = _covariates(adata, as_list(covariates), cells)
    units = average.shape[0]
    word = "cells" if replicate is None else "replicates"
    model = None
    if units > 3:
        model = build_model(
            average @ scores[cells], average @ np.column_stack([ordering[cells], *numeric]), average @ indicators
        )
    if model is None or model.df < 1:
        raise Refusal(
            "too_few",
            f"{units} {word} are too few to adjust for the ordering and covariates. Add {word}, or drop covariates.",
        )

    expression.warn_if_counts(findings)
    effects = []
    counts = []
    for block in progress("Genes", expression.blocks(cells), unit="block"):
        counts.append(np.diff(block.indptr))
        effects.append(partial_spearman(block if replicate is None else (average @ block).tocsc(), model))
    effect = np.vstack(effects)
    count = np.concatenate(counts)
    frequent = count >= max(_MIN_CELLS, 0.01 * cells.sum())
    parts = []
    for (_, fate), values in zip(measures, effect.T, strict=True):
        tested = frequent & ~np.isnan(values)
        part = pd.DataFrame({"fate": fate or "", "gene": expression.genes[tested], "effect": values[tested]})
        part = part.assign(**infer(values[tested], model, confidence))
        part = part.assign(padj=benjamini_hochberg(part["pvalue"]), detected=count[tested] / cells.sum())
        parts.append(part.sort_values("effect", ascending=False, kind="stable").assign(rank=np.arange(len(part)) + 1))
    if empty := [measure.label(fate) for (measure, fate), part in zip(measures, parts, strict=True) if part.empty]:
        message = f"No gene could be tested for {listed(empty)}: the score does not vary once adjusted, or no gene is "
        message += "detected often enough. Choose another metric, population or layer."
        if len(empty) == len(parts):
            raise Refusal("genes_untested", message)
        findings.add("genes_untested", "warning", message)
    inference = "exploratory (cells)" if replicate is None else "replicates"
    params: dict[str, Any] = {"metric": measures[0][0].key, "covariates": as_list(covariates), "population": described}
    params |= {"replicate": replicate and as_list(replicate), "expression": expression.source, "confidence": confidence}
    table = pd.concat(parts, ignore_index=True).assign(n=units, inference=inference)
    findings.warn()
    record = {"params": params, "table": table, "diagnostics": findings.table}
    result = output.commit(adata, record, copy=copy)
    log.finished(start, "a table for `get.genes`")
    return result


def _replicate_means(
    adata: AnnData, replicate: Any, cells: np.ndarray, findings: Findings
) -> tuple[np.ndarray, sparse.csr_matrix]:
    """The cells of the replicates that have enough, and the matrix that averages them."""
    labels = combined(adata, as_list(replicate), cells, "replicate")
    sizes = np.bincount(labels.codes[cells], minlength=len(labels.categories))
    kept = large_enough(labels.categories, sizes, _MIN_CELLS, findings)
    cells = cells & np.append(kept, False)[labels.codes]
    used, row = np.unique(labels.codes[cells], return_inverse=True)
    return cells, sparse.csr_matrix((1 / sizes[used][row], (row, np.arange(len(row)))), shape=(len(used), len(row)))


def _covariates(adata: AnnData, names: list[str], cells: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    numeric = []
    indicators = [np.empty((cells.sum(), 0))]
    for name in names:
        values = complete(adata, name, cells, "covariates")[cells]
        if values.dtype.kind in "iuf":
            numeric.append(values.to_numpy(dtype=float))
            continue
        codes, levels = pd.factorize(values)
        if len(levels) > 200:
            raise Refusal(
                "too_large",
                f"The covariate {name!r} has {len(levels):,} groups, and the limit is 200. If it holds numbers, "
                "convert it with `.astype(float)`.",
            )
        check_memory(f"The covariate {name!r}", 40.0 * len(codes) * len(levels), "Merge its groups.")
        indicators.append(codes[:, None] == np.arange(len(levels)))
    return numeric, np.hstack(indicators)
