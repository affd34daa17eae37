from os import PathLike
from pathlib import Path
from typing import Any, Literal

from anndata import AnnData

from sccs_ext._analysis.genes.sets import enrichment_table
from sccs_ext._core.statistics.multiple_testing import ALPHA
from sccs_ext._inputs.gene_sets import GeneSets, read_gene_sets
from sccs_ext._store.fit import Fit
from sccs_ext._utils import log
from sccs_ext._utils.arguments import check_choice, check_count, check_number
from sccs_ext._utils.findings import Findings

_SOURCES = {"genes": ("fate_genes", "effect"), "markers": ("fate_markers", "score")}


def enrichment(
    adata: AnnData,
    gene_sets: GeneSets,
    *,
    of: Literal["genes", "markers"] | None = None,
    result: str | None = None,
    method: Literal["overlap", "ranking"] = "overlap",
    direction: Literal["up", "down"] = "up",
    n_genes: int = 100,
    max_padj: float = ALPHA,
    min_size: int = 5,
    max_size: int | None = 500,
    key: str = "sccs",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Test which gene sets go with each fate. Nothing is downloaded.

    The tested genes are the background, and p-values get the Benjamini-Hochberg correction for each fate. Genes that
    have no p-values give sets that have none. A symbol that has no exact match is matched ignoring case, so that human
    sets serve for mouse data; a finding says how many were.

    Parameters
    ----------
    adata
        Data after :func:`fate_genes` or :func:`fate_markers`.
    gene_sets
        The path of a GMT or GMX file in UTF-8, gzipped or not; a mapping from names to genes; or a decoupler-style
        table with ``source`` and ``target``. Weights are not used.
    of
        Take the top of :func:`fate_genes` or of :func:`fate_markers`. By default the former, if it was run.
    result
        The ``key_added`` of those genes or markers, if they were given one.
    method
        ``"overlap"`` is the hypergeometric test of the significant top genes. ``"ranking"`` needs no cut, and finds
        sets of many weak genes, by Wilcoxon's test. In both, the genes' mean effect must also stand out from the
        bootstrap draws of :func:`fate_genes`. Without such draws, as for markers, the p-values are exploratory.
    direction
        Take genes that rise, or fall, with the fate.
    n_genes, max_padj
        For the overlap, take at most so many genes, of those with an adjusted p-value up to this.
    min_size, max_size
        Test only sets whose number of tested genes lies between these. None sets no upper limit.

    Returns
    -------
    AnnData or None
        Sets ``uns[key]["results"]["enrichment"]``; see :func:`~sccs_ext.get.enrichment`. It is removed when the genes
        that it was built on are computed again.

    References
    ----------
    Wu and Smyth (2012), Camera: a competitive gene set test accounting for inter-gene correlation, *Nucleic Acids
    Research* 40, e133, on why a test across genes is not enough.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation(600, n_vars=30)
    >>> sccs.tl.future_fate(adata, "Root", ["A", "B", "C"])
    >>> sccs.tl.fate_genes(adata)
    >>> sets = {"first": adata.var_names[:10], "last": adata.var_names[-10:]}
    >>> sccs.tl.enrichment(adata, sets, method="ranking")
    >>> sccs.get.enrichment(adata, "A")["set_size"].tolist()
    [10, 10]
    """
    fit = Fit.current(adata, key, result=result)
    output = fit.output("enrichment", key_added)
    findings = Findings()
    only_markers = fit.has("fate_markers") and not fit.has("fate_genes")
    of = of or ("markers" if only_markers or result in fit.result_names("fate_markers") else "genes")
    check_choice("of", of, _SOURCES)
    check_choice("method", method, ("overlap", "ranking"))
    check_choice("direction", direction, ("up", "down"))
    n_genes = check_count("n_genes", n_genes)
    min_size = check_count("min_size", min_size)
    max_size = None if max_size is None else check_count("max_size", max_size, low=min_size)
    max_padj = check_number("max_padj", max_padj, low=0, high=1)
    tool, column = _SOURCES[of]
    source = fit.result_name(tool)
    stored = fit.results[source]
    start = log.info("computing enrichment")
    sets = read_gene_sets(gene_sets, stored["table"]["gene"], findings)
    options: dict[str, Any] = {
        "method": method,
        "direction": direction,
        "n_genes": n_genes,
        "max_padj": max_padj,
        "min_size": min_size,
        "max_size": max_size,
    }
    table, inference = enrichment_table(stored, sets, column=column, findings=findings, **options)
    params = {
        "of": of,
        **options,
        "gene_sets": Path(gene_sets).name if isinstance(gene_sets, str | PathLike) else f"{len(sets):,} given sets",
        "inference": inference,
    }
    record = {"params": params, "table": table, "built_on": source}
    written = output.commit(adata, record, findings, copy=copy)
    log.finished(start, "a table for `get.enrichment`")
    return written
