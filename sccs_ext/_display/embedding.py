"""The user's own two-dimensional pictures of the cells."""

import re

import numpy as np
from anndata import AnnData

from sccs_ext._exceptions import Missing, Refusal
from sccs_ext._utils.findings import suggestion

_USUAL = ("umap", "draw_graph_fa", "draw_graph_fr", "tsne", "phate", "spring", "veloviz")


def usual_basis(adata: AnnData) -> str | None:
    """Name the embedding that the user most likely looks at: a usual map, any other flat one, or else the PCA."""
    flat = [key[2:] for key, xy in adata.obsm.items() if re.fullmatch("X_.+(?<!_star)", key) and xy.shape[1:] == (2,)]
    return next((basis for basis in (*_USUAL, *flat, "pca") if _find(adata, basis)), None)


def _find(adata: AnnData, basis: str) -> str | None:
    """The `obsm` key by scanpy's rule; else in any letter case; else the only one like ``"umap.harmony"``."""
    name = basis.removeprefix("X_").lower()
    exact = [key for key in (basis, f"X_{basis}") if key in adata.obsm]
    same = [key for key in adata.obsm if key.removeprefix("X_").lower() == name]
    # scVelo's `velocity_umap` holds arrows, not places.
    like = [key for key in adata.obsm if name in re.split("[._]", key.lower()) and "velocity" not in key]
    return next(iter(exact or same or (like if len(like) == 1 else [])), None)


def read_embedding(adata: AnnData, basis: str) -> np.ndarray:
    """The first two columns of the embedding that `basis` names."""
    key = _find(adata, basis)
    if key is None:
        raise Missing(
            "embedding_invalid",
            f"There is no obsm['X_{basis}']. Run `sc.tl.umap(adata)`, or name another `basis`. "
            f"{suggestion(basis, [key.removeprefix('X_') for key in adata.obsm])}",
        )
    values = np.asarray(adata.obsm[key])
    if values.ndim != 2 or values.shape[1] < 2 or values.dtype.kind not in "iuf":
        raise Refusal("embedding_invalid", f"obsm[{key!r}] has no two columns of numbers. Name another `basis`.")
    first = int(key in ("X_diffmap", "diffmap") and values.shape[1] > 2)  # its first component is constant
    xy = values[:, first : first + 2].astype(float)
    xy[~np.isfinite(xy).all(axis=1)] = np.nan
    if np.isnan(xy).all():
        raise Refusal("embedding_invalid", f"obsm[{key!r}] gives no cell a place. Name another `basis`.")
    return xy
