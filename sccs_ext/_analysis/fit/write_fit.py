"""What both scoring modes store: the furcation, the star, and the record of how the fit was made."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._analysis.fit.problem import Setup
from sccs_ext._core.fate.scores import STATUSES
from sccs_ext._core.fate.star import jittered
from sccs_ext._inputs.graphs.sources import OwnCosines
from sccs_ext._store.colors import STATUS_COLORS, segment_colors, without_grey_fates
from sccs_ext._store.dependencies import Input
from sccs_ext._store.ledger import Output, owned
from sccs_ext._store.provenance import cells_fingerprint
from sccs_ext._utils.arguments import Seed


def plan_fit(
    adata: AnnData,
    setup: Setup,
    key: str,
    status: np.ndarray,
    dominant: np.ndarray,
    rng: Seed,
) -> tuple[Output, dict[str, Any]]:
    """Plan the entries that every fit has, and start its record."""
    request = setup.request
    furcation = setup.furcation
    source = setup.source
    output = Output(key=key)
    labels_of = dict(zip(furcation.names, furcation.members, strict=True))
    own_colors = segment_colors(adata, furcation.groupby, furcation.labels, labels_of)
    colors = list(without_grey_fates(own_colors, furcation.fates).values())
    output.column("coverage", setup.coverage)
    output.column("ordering", setup.ordering.values)
    labelled(output, "segment", furcation.segment, furcation.names, colors)
    labelled(output, "status", status, list(STATUSES), [STATUS_COLORS[name] for name in STATUSES])
    labelled(output, "dominant_fate", dominant, furcation.fates, colors[1:])
    star = jittered(setup.star, furcation.segment, np.random.default_rng(rng))
    output.put("obsm", f"X_{key}_star", star)
    output.put("obsm", f"{key}_star_step", setup.star_step.copy())
    output.claim("obsm", f"{request.vkey}_{key}_star")
    _plan_inputs(output, adata, setup)

    transition = request.transition if isinstance(request.transition, str) else None
    if not setup.inputs.graphs.directed:
        transition = source.key
    if isinstance(source, OwnCosines):
        output.put("obsp", f"{key}_cosines", source.direct)
        output.put("obsp", f"{key}_step_cosines", source.on_all_edges)
    elif not source.key or (transition == f"{key}_graph" and ("obsp", transition) in owned(adata, key)):
        transition = f"{key}_graph"  # later tools need the matrix again
        output.put("obsp", transition, source.graph.edges.matrix)
    rescaled, empty = setup.row_totals()
    members = [
        (name, label) for name, labels in zip(furcation.names, furcation.members, strict=True) for label in labels
    ]
    record = {
        "params": {
            "root": furcation.members[0],
            "fates": furcation.fates,
            "groupby": furcation.groupby,
            "ordering": setup.ordering.name,
            "transition": transition,
            "vkey": request.vkey,
            "neighbors_key": request.neighbors_key,
            "trust_graph": source.trusted,
        },
        "segments": pd.DataFrame({"segment": furcation.names, "color": colors}),
        "labels": pd.DataFrame(members, columns=["segment", "label"]),
        "velocity_model": source.velocity_model,
        "graph": {
            "source": str(source),
            "fingerprint": source.graph.fingerprint,
            "strong_fingerprint": None if setup.inputs.graphs.directed else source.graph.strong_fingerprint,
            "directed": setup.inputs.graphs.directed,
            "own_cosines": isinstance(source, OwnCosines),
            "n_cells": adata.n_obs,
            "n_edges": source.graph.n_edges,
            "rows_normalised": rescaled,
            "rows_empty": empty,
        },
        "cells_fingerprint": cells_fingerprint(star, status),
    }
    return output, record


def labelled(output: Output, name: str, codes: np.ndarray, labels: list[str], colors: list[str]) -> None:
    """Plan a categorical column, with the colours that scanpy's plots will use for it."""
    output.column(name, pd.Categorical.from_codes(codes, labels))
    output.put("uns", f"{output.key}_{output.prefix}{name}_colors", np.array(colors, dtype=object))


def plan_scores(output: Output, scores: Mapping[str, np.ndarray], fates: list[str], share: str) -> None:
    """Plan a column for each metric, and for the `share` of the fates both columns and a table."""
    output.columns(share, fates, scores[share])
    output.frame(share, fates, scores[share], shown=False)
    for name, values in scores.items():
        if values.ndim == 1 and name != "coverage":
            output.column(name, values)


def _plan_inputs(output: Output, adata: AnnData, setup: Setup) -> None:
    """Note the labels, the ordering and the space for the check in `_store/staleness.py`."""
    furcation = setup.furcation
    labels = furcation.labels
    # The last entry is for missing labels. A label of which only a part is an outcome is noted whole.
    used = np.zeros(len(labels.categories) + 1, bool)
    used[labels.codes[setup.model.root | (setup.model.rule.outcome >= 0)]] = True
    output.depends_on_labels(
        role="labels", key=furcation.groupby, labels=labels.set_categories(labels.categories[used[:-1]])
    )
    if setup.ordering.name in adata.obs:
        output.inputs.append(Input(role="ordering", kind="ordering", slot="obs", key=setup.ordering.name))
    neighbours = setup.inputs.graphs.neighbours
    if neighbours is not None and neighbours.space is not None and neighbours.space.name in adata.obsm:
        output.depends_on(adata, role="embedding", slot="obsm", key=neighbours.space.name)
