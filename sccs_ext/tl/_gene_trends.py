from collections.abc import Sequence
from typing import Literal

import numpy as np
from anndata import AnnData

from sccs_ext._analysis.conditions.design import MIN_CELLS, read_design
from sccs_ext._analysis.genes import paths
from sccs_ext._analysis.genes.trends import fit_trends, wanted_genes
from sccs_ext._core.genes.splines import N_SPLINES
from sccs_ext._inputs.expression import read_expression
from sccs_ext._store.fit import Fit
from sccs_ext._utils import log
from sccs_ext._utils.arguments import Seed, check_choice, check_count
from sccs_ext._utils.findings import Findings, listed


def gene_trends(
    adata: AnnData,
    genes: str | Sequence[str] | None = None,
    *,
    x: Literal["rank", "ordering"] = "rank",
    n_splines: int = N_SPLINES,
    n_clusters: int = 6,
    condition: str | None = None,
    replicate: str | None = None,
    paired: bool | None = None,
    block: str | None = None,
    conditions: Sequence[str] | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    gene_symbols: str | None = None,
    rng: Seed = 0,
    key: str = "sccs",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Fit a smooth curve to every gene, from the root into each fate, and compare the curves between conditions.

    On the path to a fate, a root cell counts by its CFA (or affinity) to that fate, and the fate's own cells count
    fully. The curves are penalised cubic splines, and each gene gets its own smoothness. Genes that change are
    clustered by their shape.

    With `condition` and `replicate`, each gene is also tested for a difference between the conditions, among cells
    that are equally far along. The unit of that test is the replicate. It compares means of normalised counts,
    which a difference in sequencing depth does not move, so it refuses scaled values.

    Parameters
    ----------
    adata
        Data with a fit, and log-normalised expression. Do not use smoothed values, whose bands would be too narrow.
    genes
        Only these genes. By default all that are detected in 5 cells of a path and in 1% of them.
    x
        Follow the rank in the ordering, from -1 to 0 in the root and from 0 to 1 in each fate; or the ordering's own
        values, which often crowd the mature cells into a short stretch.
    n_splines
        Size of the basis, which limits how many turns a curve can take.
    n_clusters
        Clusters for each fate.
    condition, replicate, paired, block, conditions
        The experiment's design, as in :func:`compare_conditions`.

    Returns
    -------
    AnnData or None
        Sets ``uns[key]["results"]["gene_trends"]``; see :func:`~sccs_ext.get.gene_trends`,
        :func:`~sccs_ext.get.trend_curves`, :func:`~sccs_ext.get.trend_partings` and
        :func:`~sccs_ext.get.trend_differences`.

    References
    ----------
    Eilers and Marx (1996), Flexible smoothing with B-splines and penalties, *Statistical Science* 11, 89-121.

    Setty et al. (2019), Characterization of cell fate probabilities in single-cell data with Palantir, *Nature
    Biotechnology* 37, 451-460, for trends weighted by fate.

    Smyth (2004), Linear models and empirical Bayes methods for assessing differential expression in microarray
    experiments, *Statistical Applications in Genetics and Molecular Biology* 3, 3.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation(600, n_vars=3)
    >>> sccs.tl.future_fate(adata, "Root", ["A", "B", "C"])
    >>> sccs.tl.gene_trends(adata)
    >>> sccs.get.gene_trends(adata, "B", n=1)["gene"].tolist()
    ['marker_B']
    """
    fit = Fit.current(adata, key)
    output = fit.output("gene_trends", key_added)
    findings = Findings()
    check_choice("x", x, paths.AXES)
    n_splines = check_count("n_splines", n_splines, low=4, high=40)
    n_clusters = check_count("n_clusters", n_clusters, high=100)
    expression = read_expression(adata, layer, use_raw, gene_symbols).normalised_if_counts(findings)
    wanted = wanted_genes(expression, genes)
    selected = fit.segment >= 0
    design = None
    if any(option is not None for option in (condition, replicate, paired, block, conditions)):
        design = read_design(
            adata, condition, replicate, paired, block, conditions, selected, selected, MIN_CELLS, findings
        )
    start = log.info("computing gene trends")

    record = fit_trends(
        fit,
        expression,
        wanted,
        axis=x,
        n_splines=n_splines,
        n_clusters=n_clusters,
        design=design,
        rng=np.random.default_rng(rng),
        findings=findings,
    )
    if genes is not None and (rare := expression.genes[wanted].difference(record["table"]["gene"])).size:
        findings.add("genes_untested", "warning", f"{listed(rare)} is too rare or constant for a trend. Leave it out.")

    record["params"] = {
        "x": x,
        "n_splines": n_splines,
        "n_clusters": n_clusters,
        "condition": condition,
        "replicate": replicate,
        "block": block,
        "design": design and design.kind,
        "compared": design and "normalised counts",
        "expression": expression.source,
        "layer": layer,
        "from_counts": expression.cell_factor is not None,
        "gene_symbols": gene_symbols,
    }
    result = output.commit(adata, record, findings, copy=copy)
    log.finished(start, "tables for `get.gene_trends`")
    return result
