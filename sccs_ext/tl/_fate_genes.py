from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData

from sccs_ext._analysis.conditions.replicates import read_units
from sccs_ext._analysis.decisions.splits import split_name
from sccs_ext._analysis.genes.association import GeneTest
from sccs_ext._analysis.genes.targets import Targets, read_population, shows_no_skill
from sccs_ext._core.genes.detection import MIN_CELLS
from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.barcodes import read_clones
from sccs_ext._inputs.cell_sets import Cells
from sccs_ext._inputs.columns import CellValues, as_list
from sccs_ext._inputs.expression import read_expression
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE
from sccs_ext._utils import log
from sccs_ext._utils.arguments import Seed, check_count, check_number
from sccs_ext._utils.findings import Findings


def fate_genes(
    adata: AnnData,
    *,
    metric: str | None = None,
    contrast: Sequence[str] | None = None,
    split: str | int | Sequence[Any] | None = None,
    clones: CellValues | None = None,
    covariates: str | Sequence[str] = (),
    replicate: str | Sequence[str] | None = None,
    condition: str | None = None,
    paired: bool | None = None,
    population: Cells | None = None,
    n_draws: int = 50,
    layer: str | None = None,
    use_raw: bool | None = None,
    gene_symbols: str | None = None,
    confidence: float = 0.95,
    rng: Seed = 0,
    key: str = "sccs",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find genes that go with a lean to each fate, among cells that are equally far along.

    A gene's effect is the partial correlation of its ranks with the score, given a smooth curve in the ordering and
    any covariates. The score comes from the same cells as the genes, and follows programmes such as the cell cycle by
    chance. So the p-values come from a bootstrap that computes the score again in each draw. That needs the fit's
    graph: after subsetting there are effects and ranks, but no p-values.

    With `split`, the score is the chance of each of its branches given that the cell reaches it, and only cells that
    lean to its fates more than to all others take part. The fork then includes unnamed cells that lie between the root
    and the fates. That finds the genes of this one decision.

    A gene needs non-zero values in 5 cells and in 1% of them. Cells with an undefined score are left out. P-values
    get the Benjamini-Hochberg correction for each fate.

    Parameters
    ----------
    adata
        Data with a fit, and normalised expression.
    metric
        Any metric. By default CFA (or affinity): ``"probability"`` is confounded by reach. Or the name of a result
        of :func:`trace`: ancestors are then sought in the root, and descendants in the root and the fates.
    contrast
        Two fates, to find what tells them apart. The score is then the difference of theirs.
    split
        One decision: its name or row number in :func:`~sccs_ext.get.decisions`, or the fates of its branches, as in
        ``[["Alpha", "Beta"], "Epsilon"]``.
    clones
        Barcodes, as in :func:`future_fate`. The score is then no prediction, but each fate's share of a cell's (later)
        sisters, and each clone counts once. By default the cells are the root's, on the first day that has any.
    covariates
        `obs` columns to adjust for. Numbers are ranked; categories and anything else are taken as groups.
    replicate
        The `obs` column of biological samples, or several columns that identify them together. The effect is then
        the partial Spearman correlation between the samples' means, with its t test.
    condition, paired
        If replicate labels recur across conditions, say whether each is one donor (``paired=True``, one unit) or
        unrelated samples (``False``). By default the conditions are those of :func:`compare_conditions`, and columns
        with names such as ``condition`` or ``genotype``.
    population
        By default the ``"fork"``: the root and the earliest third of each fate. ``"root"`` asks about priming alone,
        and is the default with `replicate` or the instantaneous mode. Also fates, labels, cell names, a mask,
        ``"selected"`` or ``"all"``.
    n_draws
        Draws of the bootstrap.

    Returns
    -------
    AnnData or None
        Sets ``uns[key]["results"]["fate_genes"]``; see :func:`~sccs_ext.get.genes`.

    References
    ----------
    Rubin (1981), The Bayesian bootstrap, *The Annals of Statistics* 9, 130-134.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation(600, n_vars=10)
    >>> sccs.tl.future_fate(adata, "Root", ["A", "B", "C"])
    >>> sccs.tl.fate_genes(adata)
    >>> sccs.get.genes(adata, n=1)["gene"].tolist()
    ['marker_A', 'marker_B', 'marker_C']
    """
    fit = Fit.current(adata, key)
    output = fit.output("fate_genes", key_added)
    findings = Findings()
    confidence = check_number("confidence", confidence, low=0, high=1, open=True)
    n_draws = check_count("n_draws", n_draws, low=10, high=1000)
    if replicate is None and (condition is not None or paired is not None):
        raise Refusal("design_invalid", "`condition` and `paired` describe replicates. Name those with `replicate`.")
    if clones is not None and (metric is not None or replicate is not None):
        raise Refusal("argument_invalid", "`clones` takes no `metric` or `replicate`. Pass samples as `covariates`.")
    targets = Targets.read(fit, metric=metric, contrast=contrast, split=split)
    clone = None if clones is None else read_clones(adata, clones, findings)
    if clone is not None:
        targets = targets.of_sisters(fit, clone)
    elif shows_no_skill(fit):
        message = "Held-out clones showed no clear skill, so these genes describe only the model. Try `clones=`."
        findings.add("clones_unskilled", "warning", message)
    expression = read_expression(adata, layer, use_raw, gene_symbols).normalised_if_counts(findings)
    start = log.info("computing gene associations")

    # Within a fate the next step points nowhere in particular, so the instantaneous mode stays in the root.
    default = "fork" if replicate is None and clone is None and fit.mode == FUTURE else "root"
    cells, described = read_population(fit, targets, population, default=default, findings=findings)
    test = GeneTest(
        fit=fit,
        targets=targets,
        expression=expression,
        covariates=as_list(covariates),
        confidence=confidence,
        findings=findings,
    )
    if clone is not None:
        record = test.between_clones(np.where(cells, clone, -1), n_draws=n_draws, rng=np.random.default_rng(rng))
    elif replicate is None:
        record = test.between_cells(cells, n_draws=n_draws, rng=np.random.default_rng(rng))
    else:
        units = read_units(
            fit,
            as_list(replicate),
            condition=condition,
            paired=paired,
            cells=cells,
            min_cells=MIN_CELLS,
            findings=findings,
        )
        replicate = units.columns
        record = test.between_replicates(units.codes)
    record["params"] = {
        "metric": targets.metric.key,
        "score": targets.metric.short if clone is not None or targets.trace else None,
        "contrast": None if contrast is None else targets.fates,
        "split": targets.split and split_name(targets.split, fit.fates),
        "covariates": as_list(covariates),
        "population": described,
        "replicate": replicate,
        "n_draws": n_draws if "deviations" in record else None,
        "expression": expression.source,
        "gene_symbols": gene_symbols,
        "confidence": confidence,
    }
    record["built_on"] = targets.trace and targets.trace.name
    result = output.commit(adata, record, findings, copy=copy)
    log.finished(start, "a table for `get.genes`")
    return result
