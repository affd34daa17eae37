"""VeloViz layouts."""

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._core.markov.sparse_rows import square_rows
from sccs_ext._exceptions import Missing
from sccs_ext._store.ledger import plain, read_record, read_slot


def veloviz(adata: AnnData, *, key: str = "veloviz") -> pd.DataFrame:
    """Get the layout of :func:`~sccs_ext.tl.veloviz`.

    Returns
    -------
    pandas.DataFrame
        Each cell's ``x`` and ``y``, and its numbers of edges ``n_out`` and ``n_in``.
    """
    read_record(adata, key, ("veloviz",))
    graph = square_rows(read_slot(adata, "obsp", key, "veloviz"), f"obsp[{key!r}]")
    table = pd.DataFrame(np.array(read_slot(adata, "obsm", f"X_{key}", "veloviz")), adata.obs_names, ["x", "y"])
    return table.assign(n_out=np.diff(graph.indptr), n_in=np.diff(graph.tocsc().indptr))


def veloviz_sweep(adata: AnnData, *, key: str = "veloviz") -> pd.DataFrame:
    """Get the layouts of :func:`~sccs_ext.tl.veloviz_sweep`.

    Returns
    -------
    pandas.DataFrame
        For each ``value`` of the ``parameter`` and each ``cell``: ``x``, ``y``, and that graph's ``n_edges``.
    """
    if (sweep := read_record(adata, key, ("veloviz",)).get("results", {}).get("veloviz_sweep")) is None:
        raise Missing("fit_missing", f"{key!r} has no sweep yet. Run `sccs.tl.veloviz_sweep` first.")
    sweep = plain(sweep)
    layouts = np.asarray(read_slot(adata, "obsm", f"{key}_sweep", "veloviz_sweep"))
    parts = []
    for value, edges, (x, y) in zip(
        sweep["params"]["values"], sweep["n_edges"], layouts.T.reshape(-1, 2, adata.n_obs), strict=True
    ):
        setting = {"parameter": sweep["params"]["parameter"], "value": value}
        parts.append(pd.DataFrame({**setting, "cell": adata.obs_names, "x": x, "y": y, "n_edges": edges}))
    return pd.concat(parts, ignore_index=True)
