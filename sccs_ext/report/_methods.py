"""The fit's part of the methods paragraph, from what was really run. It holds no code, so that it can be pasted."""

from collections.abc import Iterator

from sccs_ext._core.model.settings import DIFFUSION, PROGRESS, PROXIMITY
from sccs_ext._display.verdict import doubted_fates
from sccs_ext._inputs.graphs.velocities import UNKNOWN_MODEL
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE
from sccs_ext._utils.findings import in_words

from ._course import clone_check, clone_methods, day_methods
from ._terms import first_sentence

_GUIDES = {
    DIFFUSION: "along a pseudotime that needs no starting cell (after Weinreb et al. 2018)",
    PROXIMITY: "towards the nearest outcome",
}


def fit_methods(fit: Fit) -> Iterator[str]:
    """The sentences for the fit itself, after any on how the command prepared the cells."""
    if steps := fit.record.get("preparation"):
        yield str(steps)
    yield (
        f"Cell fates were predicted for {fit.source.n_cells:,} cells with sccs-ext "
        f"{fit.versions['sccs-ext']}, which builds on scCS (Kriukov)."
    )
    yield (
        f"The starting population (root) was {in_words(fit.params.root)}, and the candidate fates were "
        f"{in_words(segment_names(fit))}."
    )
    if fit.mode != FUTURE:
        yield f"Steps between cells followed {_transitions(fit)}, and cells were ordered by {_ordering(fit)}."
        return
    if fit.transferred:
        yield (
            f"A ridge regression placed each cell in {fit.source.source}, and it got the mean fate probabilities of "
            "its nearest cells there. Cells that fitted worse than 99% of held-out reference cells were not scored."
        )
    else:
        yield from (*_walk(fit), *day_methods(fit), *_ends(fit), *_factors(fit))
    yield "Each cell was scored for each fate by its CFA."
    yield _commitment(fit)
    yield from _check(fit)
    yield from clone_methods(fit)


def caveats(fit: Fit) -> Iterator[str]:
    """What a reader of the paper must know: the method's limits, and what each of this fit's warnings found."""
    yield nature(fit)
    if fit.validation is None:
        yield "They were not checked on held-out cells."
    found = fit.diagnostics
    yield from map(first_sentence, found["message"][found["level"] == "warning"])


def nature(fit: Fit) -> str:
    """What kind of evidence the scores are."""
    if fit.transferred:
        return "The scores and the model's tests come from a reference, and assume that these cells choose alike."
    check = clone_check(fit)
    if check is not None and check["used"]:
        return "The scores are predictions from gene expression and from what each cell's relatives became."
    return "The scores are predictions from gene expression, not lineage tracing."


def segment_names(fit: Fit) -> list[str]:
    """The fates, each with its labels if those are not just its name."""
    labels = fit.members
    return [name if labels[name] == [name] else f"{name} ({', '.join(labels[name])})" for name in fit.fates]


def anchor_rule(fit: Fit) -> str:
    """How the anchors were chosen, and how many there are."""
    late_by = "a supplied ordering" if fit.model.late_by == "an array" else fit.model.late_by
    wording = {
        "ordering": (
            f"each fate's cells at or above its {fit.anchor_rule.quantile:g} quantile of {late_by}, and at least "
            f"{fit.params.min_anchor_cells} where it had so many"
        ),
        "label": "each fate's cells, except those whose neighbours seldom shared their label",
        "user": "cells chosen by the analyst",
    }
    rules = []
    for rule, rows in fit.anchors.query("kind == 'fate'").groupby("chosen_by"):
        counts = ", ".join(f"{row.fate} {row.n_anchors:,}" for row in rows.itertuples())
        rules.append(f"{wording[rule]} ({counts})")
    return ", and ".join(rules)


def _ordering(fit: Fit) -> str:
    return "a supplied ordering" if fit.params.ordering == "an array" else fit.params.ordering


def _velocity(fit: Fit) -> str:
    """The graph may be older than the installed scVelo, so no version is named."""
    model = fit.velocity_model
    return "the RNA velocity" + f" ({model} model)" * (model != UNKNOWN_MODEL)


def _transitions(fit: Fit) -> str:
    if fit.velocity_model == UNKNOWN_MODEL and bool(fit.params.transition):
        return f"a supplied transition matrix ({fit.source.source})"
    return f"the transition matrix of {_velocity(fit)}"


def _walk(fit: Fit) -> Iterator[str]:
    """What the walks stepped on, and what pushed them."""
    model = fit.model
    yield (
        "From each cell, a random walk stepped from cell to cell until it reached an outcome or stopped by chance, "
        f"after {fit.params.effective_horizon:,.12g} steps on average."
    )
    if not fit.is_guided:
        yield f"Steps followed {_transitions(fit)}{', as in the published model' * model.is_original}."
        return
    again = ", chosen again in principal components that were weighted by their autocorrelation"
    yield f"Steps joined nearest neighbours in expression{again * (model.graph == 'denoised')}."
    guides = list(model.guide)
    if "steps" in model.fingerprints:
        # Where no neighbours join the days, the progress between them stands in for both usual guides.
        days_apart = not model.days_overlap
        usual = dict.fromkeys(_GUIDES, f"along the {PROGRESS}") if days_apart else _GUIDES
        pushes = list(dict.fromkeys(usual.get(name, f"along {name}") for name in guides))
    else:  # a saved fit from before each guide had a term of its own
        pushes = [f"along the mean rank of {in_words(guides)}"] if guides else []
    if weight := model.velocity_weight:
        yields = ", less where it ran against the other terms" * bool(guides and "steps" in model.fingerprints)
        pushes.append(f"along {_velocity(fit)}, with a log-weight of {weight:g} times its cosine to the step{yields}")
    yield f"They were biased {in_words(pushes)}." if pushes else "They had no preferred direction."
    if not weight:
        yield "The walks used no RNA velocity."
    if fit.source.own_cosines:
        yield "The velocity's cosines were computed only between direct neighbours."


def _ends(fit: Fit) -> Iterator[str]:
    yield f"Walks ended at anchors, which were {anchor_rule(fit)}."
    if competing := fit.params.competing:
        found = "competing_found" in set(fit.diagnostics["code"])
        how = "; unnamed lineages that left the root were found from the graph" * found
        kind = "competing outcomes" if len(competing) > 1 else "a competing outcome"
        yield f"Walks also ended at {in_words(competing)}, as {kind}{how}."


def _factors(fit: Fit) -> Iterator[str]:
    if undecided := fit.model.undecided:
        yield f"Whether cells end in {in_words(undecided)} could not be told, so those cells were not scored."
    factors = {
        "genes": "a ridge regression on its own principal components, trained on the earlier half of each outcome",
        "numbers": "a factor for each outcome, which took the early root's shares halfway to those of all later cells",
        "known shares": "a factor for each fate, which made the root's mean shares those that the analyst supplied",
    }
    if used := [words for name, words in factors.items() if name in fit.model.factors]:
        yield f"Each cell's probabilities were then reweighted by {', and by '.join(used)}."


def _commitment(fit: Fit) -> str:
    least = fit.thresholds
    rules = {
        f"at least {least.probability:.0%} of its walks that reached an outcome ended in one fate": least.probability,
        (
            f"its share for its leading fate had risen at least {least.priming:.0%} of the way from that of the "
            "earliest root cells to certainty"
        ): least.priming,
        f"at least {least.reach:.0%} of all its walks reached a fate": least.reach,
        f"the normalised entropy of its CFA was at most {1 - least.specificity:g}": least.specificity,
    }
    applied = [rule for rule, threshold in rules.items() if threshold] or ["it reached any fate"]
    return f"A cell was called committed if all of these held: {'; '.join(applied)}."


def _check(fit: Fit) -> Iterator[str]:
    if fit.validation is None or fit.transferred:
        return
    table = fit.validation
    used = table[table["used"]].dropna(subset="placed")
    if len(used):
        placed = ", ".join(f"{row.fate} {row.placed:.0%}" for row in used.itertuples())
        yield (
            "To check the model, the labels of the third of each fate nearest the root were hidden and predicted "
            f"(correct: {placed})."
        )
    if doubted := doubted_fates(fit):
        yield f"The checks did not support the scores for {in_words(doubted)}."
