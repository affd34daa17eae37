"""Fits of earlier formats, of either mode, read as today's."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.special import expit

from sccs_ext._core.fate.scores import baseline_cfa, priming, upstream_cells
from sccs_ext._core.markov.neighbours import edge_sources
from sccs_ext._store.dependencies import Input, input_table
from sccs_ext._store.metrics import FUTURE, INSTANT


class Columns(Protocol):
    """The per-cell results of a fit, as `StoredFit` gives them."""

    record: Mapping[str, Any]

    @property
    def segment(self) -> np.ndarray:
        """0 for root cells, 1 to K for the fates, -1 for the rest."""

    def values(self, name: str) -> np.ndarray:
        """One numeric result."""

    def matrix(self, stem: str) -> np.ndarray:
        """A result that has a column for each fate."""


def derived_column(fit: Columns, name: str) -> np.ndarray:
    """A per-cell result that an earlier format did not store. Format 1 had no priming, and 2 one velocity weight."""
    if name == "priming":
        return priming(fit.matrix("cfa"), derived_baseline(fit))
    if name == "velocity_weight":
        return np.full(len(fit.segment), float(fit.record["model"]["velocity_weight"]))
    raise KeyError(name)


def derived_baseline(fit: Columns) -> np.ndarray:
    """The CFA of the earliest root cells, which format 1 did not store."""
    upstream = upstream_cells(fit.segment, fit.values("ordering"), None)
    return baseline_cfa(fit.matrix("cfa"), upstream, fit.segment == 0)


def derived_steps(neighbours: sparse.csr_matrix, guide: np.ndarray) -> sparse.csr_matrix:
    """The weights of the steps, which format 2 did not store: a logistic function of the rise in the guide."""
    source = edge_sources(neighbours)
    rise = np.nan_to_num(guide[neighbours.indices] - guide[source])
    spread = np.sqrt(np.bincount(source, rise**2)[source] / np.diff(neighbours.indptr)[source])
    weights = neighbours.data * expit(4 * rise / np.maximum(spread, 1e-300))
    return sparse.csr_matrix((weights, neighbours.indices, neighbours.indptr), shape=neighbours.shape)


def _from_format_1(old: Mapping[str, Any]) -> dict[str, Any]:
    """It gains the list of its inputs, and the model and thresholds that every fit then had."""
    params = dict(old["params"])
    inputs = [Input(role="labels", kind="labels", slot="obs", key=params["groupby"])]
    if params["ordering"] != "an array":
        inputs.append(Input(role="ordering", kind="ordering", slot="obs", key=params["ordering"]))
    if old["mode"] == FUTURE:
        params |= {"model": "original", "reach_threshold": 0.25, "specificity_threshold": 0.25, "priming_threshold": 0}
    return {**old, "params": params, "inputs": input_table(inputs)}


def _from_format_2(old: Mapping[str, Any]) -> dict[str, Any]:
    """Commitment then had no threshold of probability, and priming took no notice of competing outcomes."""
    if old["mode"] != FUTURE:
        return dict(old)
    return {**old, "params": {**old["params"], "probability_threshold": 0.0}, "priming_among_outcomes": False}


def _from_format_3(old: Mapping[str, Any]) -> dict[str, Any]:
    """The model's settings were among the parameters, and the published model had no record."""
    if old["mode"] != FUTURE:
        return dict(old)
    params = old["params"]
    published = {"name": "original", "graph": "transition", "late_by": params["ordering"], "is_original": True}
    model = dict(old.get("model", published | {"arguments": "model='original'"}))
    model |= {name: params[name] for name in ("guide", "velocity_weight") if name in params}
    stored = {"neighbors": "fingerprint", "steps": "steps_fingerprint"}
    model["fingerprints"] = {graph: model.pop(name) for graph, name in stored.items() if name in model}
    return {**old, "model": model}


STEPS = dict.fromkeys((FUTURE, INSTANT), {1: _from_format_1, 2: _from_format_2, 3: _from_format_3})
