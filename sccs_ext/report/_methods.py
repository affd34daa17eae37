"""The methods paragraph, from what was really run."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import FUTURE, INSTANT, METRICS


def _and(items: Iterable[Any]) -> str:
    *first, last = (f"{item:g}" if isinstance(item, float) else str(item) for item in items)
    return f"{', '.join(first)} and {last}" if first else last


def _ordering(fit: Fit) -> str:
    return "a supplied ordering" if fit.params["ordering"] == "an array" else fit.params["ordering"]


def segment_names(fit: Fit) -> list[str]:
    """The fates, each with its labels if those are not just its name."""
    labels = fit.record["labels"].groupby("segment")["label"].agg(list)
    return [name if labels[name] == [name] else f"{name} ({', '.join(labels[name])})" for name in fit.fates]


def anchor_rule(fit: Fit) -> str:
    """How the anchors were chosen, and how many there are."""
    table, params, rules = fit.record["anchors"].query("kind == 'fate'"), fit.params, []
    for rule, rows in table.groupby("chosen_by"):
        counts = ", ".join(f"{row.fate} {row.n_anchors:,}" for row in rows.itertuples())
        late = f"each fate's cells at or above its {params['anchor_quantile']:g} quantile of {_ordering(fit)}, "
        late += f"and at least {params['min_anchor_cells']} where it had so many"
        rules.append(f"{late if rule == 'ordering' else 'cells chosen by the analyst'} ({counts})")
    return ", and ".join(rules)


def methods(fit: Fit, beside: Mapping[str, Mapping[str, Any]]) -> str:
    """One paragraph for the fit, the tools that built on it, and the results `beside` it."""
    sentences = [*_fit(fit), *_tools(fit)]
    for key, record in beside.items():
        sentences += [_other(record), *(_tools(Fit(fit.adata, key)) if record["mode"] == INSTANT else ())]
    return " ".join(sentences)


def _fit(fit: Fit) -> Iterator[str]:
    params, record = fit.params, fit.record
    graph = "a supplied transition matrix"
    if "transition" not in params or record["velocity_model"] != "not recorded":
        graph = (
            f"the transition matrix of the RNA-velocity graph (scVelo {record['versions']['scvelo']}; velocity model: "
            f"{record['velocity_model']})"
        )
    yield (
        f"Cell fates were scored with sccs-ext {record['versions']['sccs-ext']}, which implements the methods of scCS "
        f"(Kriukov), on {graph} of {record['graph']['n_cells']:,} cells."
    )
    yield (
        f"The root was {_and(params['root'])}, the candidate fates were {_and(segment_names(fit))}, and cells were "
        f"ordered by {_ordering(fit)}."
    )
    if fit.mode != FUTURE:
        yield _other(record)
        return
    horizon = params["effective_horizon"]
    yield (
        "Discounted Future-Fate Propagation gave each cell's probability of reaching each fate's anchors on the "
        f"whole graph, at an effective horizon of {horizon:,.12g} steps (numerical error below "
        f"{10 ** math.ceil(math.log10(record['solver']['error_bound'])):.0e})."
    )
    yield f"Anchors were {anchor_rule(fit)}."
    if params["competing"]:
        yield f"Walks also ended at {_and(params['competing'])}, as competing outcomes."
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


def _tools(fit: Fit) -> Iterator[str]:
    params = {tool: result["params"] for tool, result in fit.record.get("results", {}).items()}
    if p := params.get("sensitivity"):
        equal = f", and with {_and(p['equal_anchors'])} anchors for every fate" if len(p["equal_anchors"]) else ""
        yield (
            f"The fit was repeated at horizons of {_and(p['horizons'])} with anchor quantiles of "
            f"{_and(p['anchor_quantiles'])}{equal}."
        )
    if p := params.get("fate_genes"):
        unit = (
            "between the means of biological replicates"
            if "replicate" in p
            else "between cells, whose p-values are exploratory"
        )
        yield (
            f"Genes were associated with {METRICS[p['metric']].short} (cells: {p['population']}) by partial Spearman "
            f"correlation given {_and(['the ordering', *p['covariates']])}, {unit}, with Benjamini-Hochberg "
            "correction for each fate."
        )
    if "fate_markers" in params:
        yield "Markers of each fate against the root were ranked by scanpy's Wilcoxon test."
    if p := params.get("enrichment"):
        cased = "genes_matched_by_case" in set(fit.result("enrichment")["diagnostics"]["code"])
        yield (
            f"Gene sets ({p['gene_sets']}{'; symbols matched ignoring case' * cased}) were tested for "
            f"over-representation among up to {p['n_genes']} top {p['of']} of each fate (direction: {p['direction']}; "
            f"adjusted p up to {p['max_padj']:g}) by a hypergeometric test against the tested genes."
        )
    if p := params.get("compare_conditions"):
        tests = fit.result("compare_conditions")["table"].query("n_replicates > 0")
        how = "exact" if tests["exact"].all() else f"exact where enumerable, else {p['n_permutations']:,} random"
        effect = {
            "refit": "refitting each condition on its own cells, with jackknife pseudo-values for replicates",
            "pooled": "averaging the shared fit in each replicate",
        }
        error = {"t": "Student's t between replicates", "bootstrap": "a hierarchical bootstrap of replicates and cells"}
        yield (
            f"Conditions ({_and(p['conditions'])}; {p['design']} design; cells: {p['population']}) were compared with "
            "the biological replicate as the unit."
        )
        yield (
            f"Effects were estimated by {effect[p['estimator']]}, and {p['confidence']:.0%} intervals by "
            f"{error[p['interval']]}."
        )
        yield (
            f"P-values came from permutations ({how}) of the condition labels of replicate values that were computed "
            f"blind to them{', within blocks' * (p['design'] != 'independent')}, with Holm's correction within each "
            "metric."
        )
    if p := params.get("state_assignment"):
        yield (
            f"Each cell's present segment was predicted from {p['n_pcs']} components of {p['use_rep']} by "
            f"{p['model']}, out of {p['n_folds']} folds."
        )
    if p := params.get("fate_uncertainty"):
        yield (
            f"{p['confidence']:.0%} intervals of the scores came from {p['n_draws']} draws ({p['draws']}), and do not "
            "cover error in the velocity model."
        )


def _other(record: Mapping[str, Any]) -> str:
    p = record["params"]
    if record["mode"] == INSTANT:
        return (
            "The direction of each cell's next step was scored on a regular simplex of the fates, with an affinity "
            f"of {p['aligned_probability']:g} for a step that points exactly at one."
        )
    if record["mode"] == "competing_rates":
        return (
            f"Constant competing rates were estimated from {p['n_cells']:,} followed cells ({p['n_censored']:,} "
            "censored) under Jeffreys' prior, and their constancy was checked by posterior prediction."
        )
    if record["mode"] == "calibration":
        return (
            f"Predictions ({_and(p['predictions'])}) were compared with observed outcomes by Brier score, log loss "
            "and correlation, beside the base rate."
        )
    search = f"; approximate search, recall {record['recall']:.2f}" if "n_candidates" in p else ""
    return (
        f"Cells were laid out by VeloViz (Atta, Sahoo and Fan; k = {p['n_neighbors']}, distance weight "
        f"{p['distance_weight']:g}, distance threshold {p['distance_threshold']:g}, similarity threshold "
        f"{p['similarity_threshold']:g}; layout of {record['layout']}{search})."
    )
