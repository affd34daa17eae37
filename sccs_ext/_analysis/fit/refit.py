"""From a stored fit back to its walks, for the tools that solve again. The cells must be those of the fit."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from sccs_ext._analysis.course.experiment import stored_clones, stored_days
from sccs_ext._analysis.fit.inference import find_sisters, usual_settings
from sccs_ext._analysis.fit.neighbours import read_neighbours
from sccs_ext._analysis.fit.stored_model import read_model, stored_steps
from sccs_ext._core.fate.instantaneous import positions
from sccs_ext._core.fate.scores import fate_priming, fate_scores, scale_ordering, solve_for_scores
from sccs_ext._core.markov.graph import CosineGraph, Graph
from sccs_ext._core.markov.solver.absorption import Solution
from sccs_ext._core.markov.sparse_rows import square_rows
from sccs_ext._core.markov.transition import build_walk
from sccs_ext._core.markov.walk import Walk
from sccs_ext._core.model.factors import Factors
from sccs_ext._core.model.guidance import walk_by
from sccs_ext._core.model.inference import infer
from sccs_ext._core.model.model import Model
from sccs_ext._core.model.rescoring import FluxScorer, FutureScorer, InstantScorer, Scores
from sccs_ext._core.model.settings import Settings
from sccs_ext._core.model.solved import SolvedModel
from sccs_ext._core.model.validation import HeldOut
from sccs_ext._core.model.walks import Walks
from sccs_ext._core.survey.direction import DirectionEvidence
from sccs_ext._store.fit import Fit
from sccs_ext._store.ledger import read_slot
from sccs_ext._store.metrics import FUTURE

_TOLERANCE = 1e-5
_FLUX_METRICS = ("sof", "coverage")


def flux_walk(fit: Fit) -> Walk | None:
    """Build the unguided walk, which SOF and coverage come from; None if the fit had no velocity."""
    return build_walk(fit.graph(), fit.anchor_codes >= 0) if fit.has_flux else None


def velocity_cosines(fit: Fit) -> CosineGraph | None:
    """Give the velocity's cosines, whether or not the model uses them; None if it had only weights or neighbours."""
    graph = fit.graph()
    return graph if isinstance(graph, CosineGraph) else None


def step_cosines(fit: Fit) -> list[sparse.csr_matrix]:
    """Give the matrices in which the model's steps look up their cosines."""
    graph = velocity_cosines(fit)
    if graph is None or fit.params.model == "ordering":
        return []
    if not fit.source.own_cosines:
        return graph.matrices
    key = f"{fit.key}_step_cosines"
    return [square_rows(read_slot(fit.adata, "obsp", key, fit.mode), f"obsp[{key!r}]")]


def fate_walk(fit: Fit) -> Walk:
    """Build the walk that the fit's probabilities come from."""
    return _guided_walk(fit, step_cosines(fit)) if fit.is_guided else build_walk(fit.graph(), fit.anchor_codes >= 0)


def walk_on(fit: Fit, graph: Graph) -> Walk:
    """Build the fit's walk with other cosines. A graph of weights keeps them, as it would in a fit."""
    if fit.is_guided and isinstance(graph, CosineGraph):
        return _guided_walk(fit, graph.matrices)
    return build_walk(graph, fit.anchor_codes >= 0)


def _guided_walk(fit: Fit, cosines: list[sparse.csr_matrix]) -> Walk:
    weight = fit.values("velocity_weight") if fit.model.velocity_weight and cosines else None
    return walk_by(stored_steps(fit), absorbing=fit.anchor_codes >= 0, cosines=cosines, weight=weight)


def fitted_model(fit: Fit) -> SolvedModel:
    """Give the fit, ready to be solved again."""
    walk = fate_walk(fit)
    model = read_model(fit)
    return SolvedModel(
        name=fit.model.name,
        walk=walk,
        rule=fit.anchor_rule,
        late_by=fit.values("ordering") if model.settings.late_by == fit.params.ordering else None,
        anchor_codes=fit.anchor_codes,
        horizon=model.horizon,
        min_reach=fit.params.min_reach,
        walked=fit.walked,
        factors=_fitted_factors(fit, model),
    )


def _fitted_factors(fit: Fit, model: Model) -> Factors:
    factors = Factors.of(model, model.settings)
    if fit.params.clones is None:
        return factors
    return factors.reaching(fit.matrix("probability", fit.outcome_names), fit.walked, limit=np.inf)


def scores_without_own_genes(fit: Fit) -> Scores:
    """Score the fit's stored walk with all its factors but that from each cell's own genes."""
    factors = replace(_fitted_factors(fit, read_model(fit)), genes=None)
    scores = fate_scores(factors.finish(Solution.of(fit.walked)), len(fit.fates), fit.params.min_reach)
    root = fit.segment == 0
    primed = fate_priming(scores, upstream=fit.upstream, root=root, among_outcomes=fit.thresholds.among_outcomes)
    return scores | {"priming": primed}


def resampler(fit: Fit, metric: str) -> Callable[[np.ndarray], Scores]:
    """Give a function from the cells' bootstrap weights to the scores under them, among which is this metric."""
    params = fit.params
    if fit.mode == FUTURE and metric not in _FLUX_METRICS:
        model = fitted_model(fit)
        future = FutureScorer(model=model, upstream=fit.upstream, among_outcomes=fit.thresholds.among_outcomes)
        return lambda weight: future.score(model.walk.reweighted(weight, keep_stay=True), weight)
    walk = flux_walk(fit)
    assert walk is not None
    scorer: FluxScorer | InstantScorer
    if fit.mode == FUTURE:
        scorer = FluxScorer(scaled=scale_ordering(fit.values("ordering"), fit.segment >= 0, params.ordering_scale))
    else:
        scorer = InstantScorer(
            position=positions(fit.segment, fit.values("ordering")),
            aligned=params.aligned_probability,
            min_coverage=params.min_coverage,
            typical=params.typical_magnitude,
        )
    return lambda weight: scorer.score(walk.reweighted(weight, keep_stay=True))


def credible_models(fit: Fit, fitted: SolvedModel) -> Iterator[SolvedModel]:
    """Solve the other models that the held-out check cannot dismiss, at the fit's horizon and with its outcomes.

    Each gets its factors as the fit did.
    """
    model = read_model(fit)
    has_matrix = fit.params.model != "ordering" and not fit.source.own_cosines and fit.days is None
    transition = (flux_walk(fit) if fit.is_guided else fitted.walk) if has_matrix else None
    if model.neighbours:
        walks = Walks(model=model, cosines=step_cosines(fit), transition=transition)
    else:
        walks = _default_beside(fit, model, transition)
    options = [walks.model.settings, *walks.model.alternatives()]
    if transition is not None and fit.params.clones is None:
        options.append(Settings.original(fit.params.ordering))
    held_out = HeldOut(walks)
    first = held_out.check(options[0])
    clone = stored_clones(fit)
    sisters = None if clone is None else find_sisters(walks, clone, first)
    for settings in [settings for settings in options if settings != model.settings]:
        check = first if settings == first.settings else held_out.check(settings)
        if check.worse_than(first):
            continue
        walk = walks.walk(settings)
        anchor_codes = walks.model.anchors(settings)
        n_outcomes = len(fit.outcome_names)
        solution = solve_for_scores(
            walk, anchor_codes, n_outcomes, model.n_fates, model.horizon, _TOLERANCE, check.walked
        )
        factors = Factors() if settings.is_original else held_out.factors
        if sisters is not None:
            correction = sisters.correct([factors.apply(solution.probability)], chosen=0)
            factors = factors.reaching(correction.with_sisters, solution.probability)
        yield replace(
            fitted,
            name=settings.name,
            walk=walk,
            late_by=fit.values("ordering") if settings.late_by else None,
            anchor_codes=anchor_codes,
            walked=solution.probability,
            factors=factors,
        )


def _default_beside(fit: Fit, model: Model, transition: Walk | None) -> Walks:
    """Infer today's default for a fit that stored no such model: the published one, or one of an earlier format."""
    neighbours = read_neighbours(fit.adata, fit.graph(), neighbors_key=fit.params.neighbors_key)
    cosines = step_cosines(fit)
    settings = usual_settings(neighbours, has_velocity=bool(cosines))
    space = None if neighbours.space is None else neighbours.space.coordinates
    named = replace(
        model,
        settings=Settings(graph="transition") if transition is not None and not cosines else settings,
        neighbours=neighbours.graphs,
        space=space,
        days=None if space is None else stored_days(fit),
        counts_cells=True,
    )
    nowhere = np.zeros(len(model.core), bool)
    evidence = DirectionEvidence(cosines=cosines)
    return infer(named, evidence, labels=fit.segment + 1, candidates=nowhere, transition=transition).walks
