from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._analysis.conditions import design_checks
from sccs_ext._analysis.conditions.design import MIN_CELLS, Design, read_design
from sccs_ext._analysis.conditions.hypotheses import Contrasts, read_hypotheses
from sccs_ext._analysis.conditions.measures import Branches, read_measures, read_ratios
from sccs_ext._analysis.conditions.replicate_values import Replicates, sampling_days
from sccs_ext._analysis.conditions.sentences import explain
from sccs_ext._analysis.conditions.tables import Comparison
from sccs_ext._analysis.decisions.splits import split_name
from sccs_ext._analysis.fit import refit
from sccs_ext._core.conditions.comparison import Procedure
from sccs_ext._core.conditions.strata import Strata
from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.cell_sets import Cells
from sccs_ext._inputs.columns import categories
from sccs_ext._store.fit import Fit
from sccs_ext._store.ledger import Output
from sccs_ext._utils import log
from sccs_ext._utils.arguments import Seed, check_choice, check_count, check_number
from sccs_ext._utils.findings import Findings


def compare_conditions(
    adata: AnnData,
    condition: str | None = None,
    replicate: str | None = None,
    *,
    design: str | None = None,
    reference: Any = None,
    all_pairs: bool = False,
    paired: bool | None = None,
    block: str | None = None,
    conditions: Sequence[Any] | None = None,
    contrasts: Contrasts | None = None,
    metrics: str | Sequence[str] | None = None,
    log_ratio: Sequence[Any] | None = None,
    split: Any = None,
    population: Cells | None = None,
    method: Literal["auto", "permutation", "t"] = "auto",
    interval: Literal["t", "bootstrap"] = "t",
    confidence: float = 0.95,
    n_permutations: int = 9999,
    min_cells: int = MIN_CELLS,
    n_jobs: int | None = None,
    rng: Seed = 0,
    key: str = "sccs",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Test whether conditions differ in fate choice, and why, with the biological replicate as the unit.

    Each replicate gets one value of each metric, computed without seeing the conditions, after what is unrelated to
    fate has been taken out of it: a batch, its depth, a treatment's other genes. Those values are what is drawn, what
    is tested, and what effects and intervals come from. Beside the fit's metrics stand four causes: ``lean`` (the root
    cells themselves lean otherwise), ``steering`` (their velocity points elsewhere), ``abundance`` (a fate has more or
    fewer cells) and ``maturity`` (the root cells are further along). The causes are corrected as one family, and each
    other metric as its own, over fates and contrasts; each term, the omnibus tests and the planned contrasts apart.
    After a fit with `time`, conditions are compared within days, and what the days confound is NaN.

    Parameters
    ----------
    adata
        Data with one fit, of either mode, on the cells of all conditions.
    condition
        The `obs` column of the groups to compare. Three or more also get an omnibus test. With a `design` it is
        optional, and names the variable that plots group by.
    replicate
        The `obs` column of the biological samples.
    design
        A formula of `obs` columns, such as ``"~ genotype * treatment + sex + age"``. Each term is tested given the
        others, and averaged over those that it interacts with. A numeric column gives a trend for each unit, unless it
        is written ``C(dose)``; whole numbers stored as categories need that or ``I(dose)``.
        Put backticks round a name with spaces or signs. A formula is run as code.
    reference
        The control that each condition is tested against. For a formula, a list of levels or a mapping from column to
        level. Without it all pairs are tested, and effects are measured from the earlier category or name.
    all_pairs
        Test all pairs of conditions although there is a `reference`. The correction for them costs power.
    paired
        Required if replicate labels recur across conditions: True if each is the same donor or batch, False if they
        only number unrelated samples.
    block
        An `obs` column of donors or batches that hold several samples each. With this or `paired`, a contrast is tested
        within blocks if it can be, and else between them, with the block as the unit.
    conditions
        Which conditions to compare, and their order. An effect is the later minus the earlier. By default, all.
    contrasts
        Planned contrasts, each a name and weights that sum to 0: ``{"drugs": {"ctrl": -1, "a": 0.5, "b": 0.5}}``. With
        a formula, a weight's key is a level or a tuple of levels, such as ``("KO", "drug")``.
    metrics
        Metrics by any of their names, such as ``"cfa"``, ``"cfa_Beta"`` or ``"lean_Beta"``. By default all.
    log_ratio
        Two fates, or several such pairs. Adds the metric ``log_ratio``, the natural logarithm of the first's mean CFA
        over the second's.
    split
        One decision: its name or row number in :func:`~sccs_ext.get.decisions`, or the fates of its branches, as in
        ``[["Alpha", "Beta"], "Epsilon"]``.
        The causes are then those of its branches, among the cells that take either, and by default the only metrics.
    method
        ``"auto"`` permutes where that could give a significant result after correction, and else uses Student's t or
        F. Permutations are all enumerated if there are at most 100,000. Tests between blocks are always t or F.
    interval
        With ``"t"``, the interval holds the effects that the test would not reject. ``"bootstrap"`` adds the error of
        resampling each replicate's cells, and takes a t test and its interval from that; it is more cautious.
    confidence
        Level of the intervals, each on its own.
    n_permutations
        Number of random permutations, where they cannot be enumerated.
    min_cells
        A replicate with fewer cells in the population counts only for abundance, with a warning.
    n_jobs
        Number of joblib workers, among which the contrasts are shared. No result depends on it.

    Returns
    -------
    AnnData or None
        Sets ``uns[key]["results"]["compare_conditions"]``.

    References
    ----------
    Chen and Medioni (1992), Object modelling by registration of multiple range images, Image and Vision Computing 10.

    Bretz, Maurer, Brannath and Posch (2009), A graphical approach to sequentially rejective multiple test procedures,
    Statistics in Medicine 28.

    Freedman and Lane (1983), A nonstochastic interpretation of reported significance levels, Journal of Business and
    Economic Statistics 1.

    Bell and McCaffrey (2002), Bias reduction in standard errors for linear regression with multi-stage samples, Survey
    Methodology 28.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation(1500, conditions=["WT", "KO"], replicates=3, effect=3)
    >>> sccs.tl.future_fate(adata, root="Root", fates=["A", "B", "C"])
    >>> sccs.tl.compare_conditions(adata, "condition", "replicate", reference="WT")
    >>> sccs.get.causes(adata).loc[0, ["contrast", "fate", "steering"]].tolist()
    ['KO - WT', 'A', 'higher']
    """
    procedure = _read_procedure(
        method=method,
        interval=interval,
        confidence=confidence,
        n_permutations=n_permutations,
        rng=rng,
    )
    fit = Fit.current(adata, key)
    output = fit.output("compare_conditions", key_added)
    findings = Findings()
    branches = Branches.read(fit, split)
    measures = read_measures(fit, metrics, branches.names, causes_only=branches.is_split)
    ratios = read_ratios(fit, log_ratio)
    cells, described = fit.population(population)
    experiment = read_design(
        adata,
        condition=condition,
        replicate=replicate,
        paired=paired,
        block=block,
        conditions=conditions,
        population=cells,
        selected=fit.segment >= 0,
        min_cells=min_cells,
        findings=findings,
        formula=design,
        reference=reference,
        all_pairs=all_pairs,
    )
    hypotheses = read_hypotheses(experiment, contrasts, findings)
    start = log.info("comparing conditions")
    hypotheses, separate = design_checks.run(
        experiment,
        hypotheses,
        walk=None if fit.transferred else refit.fate_walk(fit),
        segment=fit.segment,
        anchor_codes=fit.anchor_codes,
        names=fit.fates,
        procedure=procedure,
        findings=findings,
    )

    replicates = Replicates(
        fit=fit,
        strata=Strata(sample=experiment.sample, stratum=sampling_days(fit).codes, n_samples=len(experiment.samples)),
        branches=branches,
        cells=cells,
        min_cells=min_cells,
        separate=separate,
        findings=findings,
    )
    comparison = Comparison(
        design=experiment,
        replicates=replicates,
        measured=replicates.measure(measures, ratios),
        hypotheses=hypotheses,
        procedure=procedure,
    )
    comparison.report_undefined()
    tests = comparison.tests(n_jobs)
    causes = explain(
        tests,
        comparison.sizes(tests),
        hypotheses,
        depleted=comparison.depleted(),
        level=procedure.level,
        cells="root cells" if described == fit.segments[0] else "compared cells",
        among="this split's fate cells" if branches.is_split else "the fate cells",
    )

    params = {
        "within_days": replicates.strata.n_strata > 1,
        "condition": " / ".join(experiment.grouped_by),
        "replicate": replicate,
        "block": block,
        "conditions": experiment.conditions,
        "design": experiment.kind,
        "formula": design,
        "reference": " / ".join(levels[0] for levels in experiment.levels.values()),
        "population": described,
        "method": method,
        "interval": interval,
        "confidence": float(confidence),
        "min_cells": int(min_cells),
        "n_permutations": procedure.n_permutations,
        "separate_graphs": separate,
        "aligned": any(one.aligned for one in comparison.measured.values()),
        "own_orderings": replicates.own_orderings,
        "numeric": experiment.grouped_by[0] not in experiment.levels,
        "slopes": [hypothesis.name for hypothesis in hypotheses if hypothesis.is_slope] or None,
        "split": split_name(branches.split, fit.fates) if branches.is_split else None,
        "branches": branches.names if branches.is_split else None,
        "contrasts": [f"{name}: {dict(weights)}" for name, weights in (contrasts or {}).items()],
    }
    record = {
        "params": params,
        "table": tests,
        "causes": causes,
        "replicates": comparison.values(),
        "trends": comparison.trends(),
        "divergence": comparison.divergence(),
    }
    _note_design(output, adata, experiment, replicate=replicate, block=block)
    result = output.commit(adata, record, findings, copy=copy)
    log.finished(start, "tables for `get.comparison`, `get.causes` and `get.replicates`")
    return result


def _read_procedure(*, method: str, interval: str, confidence: float, n_permutations: int, rng: Seed) -> Procedure:
    check_choice("method", method, ("auto", "permutation", "t"))
    check_choice("interval", interval, ("t", "bootstrap"))
    if interval == "bootstrap" and method == "permutation":
        raise Refusal("argument_invalid", "`interval='bootstrap'` comes with its own t test. Leave out `method`.")
    return Procedure(
        method=method,
        level=1 - check_number("confidence", confidence, low=0, high=1, open=True),
        n_permutations=check_count("n_permutations", n_permutations, low=99, high=1_000_000),
        bootstrap=interval == "bootstrap",
        seed=int(np.random.default_rng(rng).integers(2**32)),
    )


def _note_design(output: Output, adata: AnnData, design: Design, **columns: str | None) -> None:
    """Remember each cell's labels, so that plots survive a renaming and the report notices a regrouping."""
    for role, name in columns.items():
        if name is not None:
            output.depends_on_labels(role=role, key=name, labels=categories(adata.obs[name]))
    for place, name in enumerate(design.variables):
        labels = categories(adata.obs[name])
        used = design.levels.get(name, labels.categories)
        role = "condition" if design.grouped_by == [name] else f"covariate {place + 1}"
        output.depends_on_labels(role=role, key=name, labels=labels.set_categories(used))
    if len(design.grouped_by) > 1:
        labels = pd.Categorical.from_codes(design.condition, design.conditions)
        output.depends_on_labels(role="condition", key=" / ".join(design.grouped_by), labels=labels)
