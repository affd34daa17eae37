"""The fit's part of the methods paragraph, from what was really run."""

from __future__ import annotations

import math
from collections.abc import Iterator

from sccs_ext._data.checks.velocities import UNKNOWN_MODEL
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import FUTURE

from ._tool import in_words


def _ordering(fit: Fit) -> str:
    return "a supplied ordering" if fit.params["ordering"] == "an array" else fit.params["ordering"]


def segment_names(fit: Fit) -> list[str]:
    """The fates, each with its labels if those are not just its name."""
    labels = fit.members
    return [name if labels[name] == [name] else f"{name} ({', '.join(labels[name])})" for name in fit.fates]


def anchor_rule(fit: Fit) -> str:
    """How the anchors were chosen, and how many there are."""
    table = fit.record["anchors"].query("kind == 'fate'")
    params = fit.params
    rules = []
    for rule, rows in table.groupby("chosen_by"):
        counts = ", ".join(f"{row.fate} {row.n_anchors:,}" for row in rows.itertuples())
        late = f"each fate's cells at or above its {params['anchor_quantile']:g} quantile of {_ordering(fit)}, "
        late += f"and at least {params['min_anchor_cells']} where it had so many"
        rules.append(f"{late if rule == 'ordering' else 'cells chosen by the analyst'} ({counts})")
    return ", and ".join(rules)


def fit_methods(fit: Fit) -> Iterator[str]:
    """The sentences for the fit itself."""
    params = fit.params
    record = fit.record
    model = record["velocity_model"]
    # The graph may be older than the installed scVelo, so no version of it is named.
    graph = "a supplied transition matrix"
    if model != UNKNOWN_MODEL:
        graph = f"the transition matrix of the RNA-velocity graph (velocity model: {model})"
    elif "transition" not in params:
        graph = "the transition matrix of the RNA-velocity graph"
    yield (
        f"Cell fates were scored with sccs-ext {record['versions']['sccs-ext']}, which implements the methods of scCS "
        f"(Kriukov), on {graph} of {record['graph']['n_cells']:,} cells."
    )
    yield (
        f"The root was {in_words(params['root'])}, the candidate fates were {in_words(segment_names(fit))}, and "
        f"cells were "
        f"ordered by {_ordering(fit)}."
    )
    if fit.mode != FUTURE:
        return
    horizon = params["effective_horizon"]
    yield (
        "Discounted Future-Fate Propagation gave each cell's probability of reaching each fate's anchors on the "
        f"whole graph, at an effective horizon of {horizon:,.12g} steps (numerical error below "
        f"{10 ** math.ceil(math.log10(record['solver']['error_bound'])):.0e})."
    )
    yield f"Anchors were {anchor_rule(fit)}."
    if params["competing"]:
        yield f"Walks also ended at {in_words(params['competing'])}, as competing outcomes."
    yield (
        "Discounted Fate Reach (DFR) is the sum of the fates' probabilities, and Conditional Fate Affinity (CFA) "
        "each fate's share of it."
    )
    yield f"Cells with a DFR below {params['min_reach']:g} have no CFA and were left out of its means."
    yield (
        "Future-Fate Specificity (FFS) is one minus the normalised entropy of CFA, Resolved Commitment is DFR times "
        "FFS, and Unresolved Future Probability is the probability of reaching no outcome."
    )
    scale = {
        "rank": "rank of the ordering, scaled to [0, 1]",
        "minmax": "ordering, scaled to [0, 1]",
        "none": "ordering",
    }
    yield (
        "Signed Ordering Flux is the expected one-step change, among root and fate cells, in the "
        f"{scale[params['ordering_scale']]}."
    )
