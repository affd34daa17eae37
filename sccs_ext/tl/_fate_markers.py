import numpy as np
from anndata import AnnData

from sccs_ext._analysis.genes.markers import marker_table
from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.expression import read_expression
from sccs_ext._store.fit import Fit
from sccs_ext._utils import log
from sccs_ext._utils.findings import Findings, listed


def fate_markers(
    adata: AnnData,
    *,
    layer: str | None = None,
    use_raw: bool | None = None,
    gene_symbols: str | None = None,
    tie_correct: bool = False,
    key: str = "sccs",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find the genes that set each fate's own cells apart from the root, by Wilcoxon's test as in scanpy.

    Markers describe where a fate ends; :func:`fate_genes` describes the lean before the split. The test is between
    cells, so its p-values are exploratory. Genes that are zero in both groups are left out.

    Parameters
    ----------
    adata
        Data with a fit, and normalised expression. Values that were never logged are logged for the fold changes.
    tie_correct
        As in :func:`scanpy.tl.rank_genes_groups`.

    Returns
    -------
    AnnData or None
        Sets ``uns[key]["results"]["fate_markers"]``; see :func:`~sccs_ext.get.markers`. scanpy's own
        ``uns["rank_genes_groups"]`` is not touched.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation(600, n_vars=3)
    >>> sccs.tl.future_fate(adata, "Root", ["A", "B", "C"])
    >>> sccs.tl.fate_markers(adata)
    >>> sccs.get.markers(adata, n=1)["gene"].tolist()
    ['marker_A', 'marker_B', 'marker_C']
    """
    fit = Fit.current(adata, key)
    output = fit.output("fate_markers", key_added)
    findings = Findings()
    expression = read_expression(adata, layer, use_raw, gene_symbols).normalised_if_counts(findings)
    sizes = np.bincount(fit.segment[fit.segment >= 0], minlength=len(fit.segments))
    if small := [name for name, size in zip(fit.segments, sizes, strict=True) if size < 2]:
        raise Refusal("too_few", f"{listed(small)} must have two or more cells for a test. Fit again without them.")
    start = log.info("computing fate markers")
    table = marker_table(fit, expression, tie_correct=bool(tie_correct), findings=findings)
    params = {"expression": expression.source, "gene_symbols": gene_symbols, "tie_correct": bool(tie_correct)}
    record = {"params": params, "table": table.assign(inference="exploratory (cells)")}
    result = output.commit(adata, record, findings, copy=copy)
    log.finished(start, "a table for `get.markers`")
    return result
