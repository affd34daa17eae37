"""What the user's own data say about each cell: its place on their map, its label, its day and its sample."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from sccs_ext import get
from sccs_ext._analysis.conditions.replicates import likely_conditions
from sccs_ext._display.embedding import read_embedding, usual_basis
from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.columns import as_list
from sccs_ext._store.fit import Fit
from sccs_ext._store.ledger import written_columns

_DESIGN = ("condition", "replicate", "block", "perturbation", "guide")


def own_map(fit: Fit) -> dict[str, np.ndarray]:
    """Give the cells' places on the user's map, under its name. This is empty if they have no usable map."""
    if basis := usual_basis(fit.adata):
        with suppress(Refusal):
            return {basis: read_embedding(fit.adata, basis)}
    return {}


def annotations(fit: Fit) -> list[str]:
    """Name the `obs` columns of the labels and of the design. Others may be private, and stay out of the report."""
    of_tools = [result["params"].get(role) for result in fit.results.values() for role in _DESIGN]
    names: list[Any] = [fit.params.groupby, fit.params.time, *likely_conditions(fit), "replicate"]
    names += [name for given in of_tools for name in as_list(given)]
    ours = written_columns(fit.adata)
    return [name for name in dict.fromkeys(names) if name in fit.adata.obs and name not in ours]


def cell_table(fit: Fit) -> pd.DataFrame:
    """Join the scores, the annotations and the map. A column that has a score's name gets the prefix ``obs_``."""
    table = get.cells(fit.adata, key=fit.key).rename_axis("cell").reset_index()
    for basis, xy in own_map(fit).items():
        table[[f"{basis}_1", f"{basis}_2"]] = xy
    for name in annotations(fit):
        if name not in table or name != fit.params.time:
            table[f"obs_{name}" if name in table else name] = fit.adata.obs[name].array
    return table
