"""The genes that the explorer holds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.expression import Expression, read_expression
from sccs_ext._store.fit import Fit
from sccs_ext._utils.findings import Findings

from .packing import packed_numbers

_MAX_GENES = 2_000
_MAX_VALUES = 10_000_000


def held_genes(
    fit: Fit, cells: np.ndarray, *, named: list[str], rankings: list[pd.Series], room: int
) -> list[dict[str, Any]]:
    """Pack the `named` genes. Add the best of each ranking, the variable genes and the rest, up to `room` bytes."""
    try:
        expression = _expression(fit)
        first = list(expression.genes[[expression.place(name) for name in named]].unique())
        wanted = _by_importance(fit, expression.genes, first, rankings)
        wanted = wanted[: max(len(first), min(_MAX_GENES, _MAX_VALUES // len(cells)))]
        packed = dict(_packed(expression, cells, expression.genes.isin(wanted)))
    except Refusal:
        if named:
            raise
        return []  # the rest of the report needs no expression
    genes = [{"title": name, **packed[name]} for name in wanted]
    sizes = np.cumsum([len(repr(gene)) for gene in genes])
    return genes[: max(len(first), int(np.searchsorted(sizes, room)))]


def _expression(fit: Fit) -> Expression:
    """Read the values that the gene tools read, under the names that they used."""
    used = [result["params"] for result in fit.results.values() if "expression" in result["params"]]
    source = used[0]["expression"] if used else ""
    layer = next((name for name in fit.adata.layers if source == f"layers[{name!r}]"), None)
    symbols = used[0].get("gene_symbols") if used else None
    return read_expression(fit.adata, layer, False if source == "X" else None, symbols).normalised_if_counts(Findings())


def _by_importance(fit: Fit, genes: pd.Index, first: list[str], rankings: list[pd.Series]) -> pd.Index:
    """Sort the genes that have a name of their own."""
    var = fit.adata.var
    leading = [ranking.reset_index(drop=True) for ranking in rankings]
    ranked = pd.concat(leading).sort_index(kind="stable") if leading else []
    variable = var.index[var["highly_variable"].astype(str) == "True"] if "highly_variable" in var else []
    order = pd.Index([*first, *ranked, *variable, *genes]).unique()
    return order[order.isin(genes.drop_duplicates(keep=False))]


def _packed(expression: Expression, cells: np.ndarray, genes: np.ndarray) -> Iterator[tuple[str, dict[str, Any]]]:
    rows = np.argsort(np.argsort(cells))
    names = iter(expression.genes[genes])
    for block in expression.blocks(np.isin(np.arange(expression.matrix.shape[0]), cells), genes):
        for values in block.T.toarray()[:, rows]:
            yield next(names), packed_numbers(values, width=1)
