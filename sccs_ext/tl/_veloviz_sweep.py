from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
from anndata import AnnData

from sccs_ext._core.veloviz.graph import Settings, embed
from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.columns import as_list
from sccs_ext._inputs.veloviz_states import OPTIONS, read_states
from sccs_ext._store import ledger
from sccs_ext._utils import log
from sccs_ext._utils.arguments import check_choice
from sccs_ext._utils.parallel import run_tasks

_SWEPT = (
    "n_neighbors",
    "distance_weight",
    "distance_threshold",
    "similarity_threshold",
    "distance_metric",
    "similarity_metric",
)


def veloviz_sweep(
    adata: AnnData,
    parameter: str,
    values: Sequence[Any],
    *,
    n_jobs: int | None = None,
    key: str = "veloviz",
    copy: bool = False,
) -> AnnData | None:
    """Lay the cells out again for several values of one parameter, with all else as in :func:`veloviz`.

    Parameters
    ----------
    adata
        Data after :func:`veloviz`.
    parameter
        ``"n_neighbors"``, ``"distance_weight"``, ``"distance_threshold"``, ``"similarity_threshold"``,
        or either metric.
    values
        Up to 16 values. One that removes every edge gives NaN throughout.

    Returns
    -------
    AnnData or None
        Sets ``obsm["veloviz_sweep"]``, with two columns for each value, for :func:`~sccs_ext.pl.veloviz_sweep`.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.cycle(200, gap=0.2)
    >>> sccs.tl.veloviz(adata)
    >>> sccs.tl.veloviz_sweep(adata, "n_neighbors", [5, 30])
    >>> adata.obsm["veloviz_sweep"].shape
    (200, 4)
    """
    check_choice("parameter", parameter, _SWEPT)
    params = ledger.plain(ledger.read_record(adata, key, ("veloviz",))["params"])
    values = as_list(values)
    if not 1 <= len(values) <= 16:
        raise Refusal("argument_invalid", f"A sweep takes from 1 to 16 values, not {len(values)}.")
    base = Settings(**{field.name: params.get(field.name) for field in fields(Settings)})
    variants = [replace(base, **{parameter: value}) for value in values]
    for settings in variants:
        settings.check(adata.n_obs)
    start = log.info(f"sweeping {parameter}")
    now, later, _ = read_states(adata, **{name: params.get(name) for name in OPTIONS})
    tasks = [(now, later, settings, params["seed"]) for settings in variants]
    layouts, edges = zip(*((xy, graph.nnz) for graph, xy, _ in run_tasks(embed, tasks, n_jobs, "Sweep")), strict=True)
    output = ledger.Output(key=key, tool="veloviz_sweep")
    output.put("obsm", f"{key}_sweep", np.hstack(layouts))
    result = output.commit(adata, {"params": {"parameter": parameter, "values": values}, "n_edges": edges}, copy=copy)
    log.finished(start, f"obsm['{key}_sweep']")
    return result
