from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sccs_ext._core.statistics.multiple_testing import benjamini_hochberg
from sccs_ext._data.findings import Findings, listed
from sccs_ext._data.inputs.expression import read_expression
from sccs_ext._data.results.fit import Fit
from sccs_ext._exceptions import Refusal
from sccs_ext._utils import log
from sccs_ext._utils.progress import progress

if TYPE_CHECKING:
    from anndata import AnnData

_COLUMNS = {"scores": "score", "logfoldchanges": "log2fc", "pvals": "pvalue"}


def fate_markers(
    adata: AnnData,
    *,
    layer: str | None = None,
    use_raw: bool | None = None,
    tie_correct: bool = False,
    key: str = "sccs",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find the genes that set each fate's own cells apart from the root, by scanpy's Wilcoxon test.

    Markers describe where a fate ends; :func:`fate_genes` describes the lean before the split. The test is between
    cells, so its p-values are exploratory. Genes that are zero in both groups are left out.

    Parameters
    ----------
    adata
        Data with a fit, and log-normalised expression.
    layer, use_raw
        Where to read expression, as in scanpy.
    tie_correct
        As in :func:`scanpy.tl.rank_genes_groups`.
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
        Sets ``uns[key]["results"]["fate_markers"]``; see :func:`~sccs_ext.get.markers`. scanpy's own
        ``uns["rank_genes_groups"]`` is not touched.
    """
    import scanpy as sc

    fit = Fit.current(adata, key)
    output = fit.output("fate_markers", key_added)
    findings = Findings()
    expression = read_expression(adata, layer, use_raw)
    selected = fit.segment >= 0
    segment = fit.segment[selected]
    sizes = np.bincount(segment, minlength=len(fit.segments))
    if small := [name for name, size in zip(fit.segments, sizes, strict=True) if size < 2]:
        raise Refusal("too_few", f"{listed(small)} must have two or more cells for a test. Fit again without them.")
    start = log.info("computing fate markers")
    expression.warn_if_counts(findings)
    obs = pd.DataFrame({"segment": pd.Categorical(segment.astype(str))}, index=np.arange(len(segment)).astype(str))
    parts = []
    done = 0
    centred = False
    for block in progress("Markers", expression.blocks(selected), unit="block"):
        work = sc.AnnData(block.tocsr(), obs=obs, uns={"log1p": {"base": adata.uns.get("log1p", {}).get("base")}})
        with np.errstate(all="ignore"):
            sc.tl.rank_genes_groups(work, "segment", reference="0", method="wilcoxon", tie_correct=tie_correct)
        detected = [(work.X[segment == code] != 0).mean(axis=0).A1 for code in range(len(fit.segments))]
        for code in range(1, len(fit.segments)):
            part = sc.get.rank_genes_groups_df(work, str(code))
            gene = part["names"].astype(int).to_numpy()
            part = part[list(_COLUMNS)].rename(columns=_COLUMNS).astype(float)
            part.insert(0, "gene", expression.genes[done + gene])
            parts.append(part.assign(code=code, detected=detected[code][gene], detected_root=detected[0][gene]))
        done = done + block.shape[1]
        centred = centred or block.data.min(initial=0) < 0
    table = pd.concat(parts).query("detected + detected_root > 0")
    table = table.sort_values(["code", "score"], ascending=[True, False], kind="stable", ignore_index=True)
    table.insert(4, "padj", table.groupby("code")["pvalue"].transform(benjamini_hochberg))
    table["rank"] = table.groupby("code").cumcount() + 1
    table.insert(0, "fate", np.array(fit.segments, dtype=object)[table.pop("code")])
    if centred:
        table[["log2fc", "detected", "detected_root"]] = np.nan
        findings.add(
            "expression_scaled",
            "warning",
            f"{expression.source} has negative values, so fold changes and detection rates are NaN. "
            "Choose unscaled values with `layer` or `use_raw`.",
        )
    findings.warn()
    params = {"expression": expression.source, "tie_correct": bool(tie_correct)}
    record = {"params": params, "table": table.assign(inference="exploratory (cells)"), "diagnostics": findings.table}
    result = output.commit(adata, record, copy=copy)
    log.finished(start, "a table for `get.markers`")
    return result
