from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from sccs_ext._core.statistics.multiple_testing import ALPHA, benjamini_hochberg
from sccs_ext._data.findings import Findings, listed
from sccs_ext._data.inputs.gene_sets import GeneSets, read_gene_sets
from sccs_ext._data.results.fit import Fit
from sccs_ext._exceptions import Refusal
from sccs_ext._utils import log
from sccs_ext._utils.arguments import check_choice, check_count, check_number

if TYPE_CHECKING:
    from anndata import AnnData

_SOURCES = {"genes": ("fate_genes", "effect"), "markers": ("fate_markers", "score")}


def enrichment(
    adata: AnnData,
    gene_sets: GeneSets,
    *,
    of: Literal["genes", "markers"] | None = None,
    result: str | None = None,
    direction: Literal["up", "down"] = "up",
    n_genes: int = 100,
    max_padj: float = ALPHA,
    min_size: int = 5,
    key: str = "sccs",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Test which gene sets are over-represented among each fate's top genes. Nothing is downloaded.

    The test is hypergeometric, against the tested genes as background, with Benjamini-Hochberg correction for each
    fate. A symbol that has no exact match is matched ignoring case, so that human sets serve for mouse data; a
    finding says how many were.

    Parameters
    ----------
    adata
        Data after :func:`fate_genes` or :func:`fate_markers`.
    gene_sets
        The path of a GMT file in UTF-8, a mapping from names to genes, or a decoupler-style table with ``source`` and
        ``target``. Weights are not used.
    of
        Take the top of :func:`fate_genes` or of :func:`fate_markers`. By default the former, if it was run.
    result
        The ``key_added`` of those genes or markers, if they were given one.
    direction
        Take genes that rise, or fall, with the fate.
    n_genes, max_padj
        Take at most so many genes, of those with an adjusted p-value up to this.
    min_size
        Test only sets with so many tested genes.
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
        Sets ``uns[key]["results"]["enrichment"]``; see :func:`~sccs_ext.get.enrichment`. It is removed when the genes
        that it was built on are computed again.
    """
    fit = Fit.current(adata, key, result=result)
    output = fit.output("enrichment", key_added)
    findings = Findings()
    only_markers = fit.has("fate_markers") and not fit.has("fate_genes")
    of = of or ("markers" if only_markers or result in fit.result_names("fate_markers") else "genes")
    check_choice("of", of, _SOURCES)
    check_choice("direction", direction, ("up", "down"))
    n_genes = check_count("n_genes", n_genes)
    min_size = check_count("min_size", min_size)
    max_padj = check_number("max_padj", max_padj, low=0, high=1)
    tool, effect = _SOURCES[of]
    source = fit.result_name(tool)
    genes = fit.results[source]["table"]
    start = log.info("computing enrichment")
    genes = genes.assign(strength=genes[effect] * (1 if direction == "up" else -1))
    sets = read_gene_sets(gene_sets, genes["gene"], findings)

    parts = []
    without = []
    for fate, tested in genes.groupby("fate", sort=False):
        top = tested[(tested["strength"] > 0) & (tested["padj"] <= max_padj)].nlargest(n_genes, "strength")
        rank = {gene: place for place, gene in enumerate(top["gene"].unique())}
        background = set(tested["gene"])
        large = {name: inside for name, members in sets.items() if len(inside := members & background) >= min_size}
        if not rank:
            without.append(fate or "the metric")
        if not (rank and large):
            continue
        hits = [sorted(members & rank.keys(), key=rank.__getitem__) for members in large.values()]
        overlap = np.array([len(hit) for hit in hits])
        size = np.array([len(members) for members in large.values()])
        pvalue = hypergeom.sf(overlap - 1, len(background), size, len(rank))
        part = {"fate": fate, "term": list(large), "fold_enrichment": overlap / len(rank) / (size / len(background))}
        part |= {"pvalue": pvalue, "padj": benjamini_hochberg(pvalue), "overlap": overlap, "set_size": size}
        part |= {"n_genes": len(rank), "n_background": len(background), "genes": [", ".join(hit) for hit in hits]}
        parts.append(pd.DataFrame(part).sort_values(["pvalue", "term"]))
    if without:
        message = f"No gene of {listed(without)} passes `max_padj={max_padj:g}`, so there is nothing to test. Raise it."
        if len(without) == genes["fate"].nunique():
            raise Refusal("genes_untested", message)
        findings.add("genes_untested", "warning", message)
    if not parts:
        raise Refusal(
            "gene_sets_invalid", f"No set has {min_size} of the tested genes. Lower `min_size`, or use other sets."
        )
    findings.warn()
    params: dict[str, Any] = {
        "of": of,
        "direction": direction,
        "n_genes": n_genes,
        "max_padj": max_padj,
        "min_size": min_size,
    }
    params["gene_sets"] = Path(gene_sets).name if isinstance(gene_sets, str | PathLike) else f"{len(sets):,} given sets"
    record = {"params": params, "table": pd.concat(parts), "diagnostics": findings.table, "built_on": source}
    written = output.commit(adata, record, copy=copy)
    log.finished(start, "a table for `get.enrichment`")
    return written
