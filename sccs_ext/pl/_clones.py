"""Clones by fates, and the fates' coupling."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from sccs_ext import get
from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.columns import CellValues

from ._figure import Where, caption, label_ticks, panels, plot


@plot
def clones(
    adata: AnnData,
    clones: CellValues | None = None,
    *,
    key: str = "sccs",
    ax: Where = None,
) -> list[Axes]:
    """Draw a heatmap of clones by fates, and the fates' coupling. The numbers are in :func:`~sccs_ext.get.clones`.

    Parameters
    ----------
    clones
        Barcodes. By default those of the fit.

    Examples
    --------
    {example_fit}
    >>> sccs.pl.clones(adata, adata.obsm["X_pca"][:, 1].argsort().argsort() // 15)
    """
    table = get.clones(adata, clones, key=key)
    coupling = pd.DataFrame(table.attrs["coupling"])
    fates = list(coupling)
    counts = table.loc[table["pvalue"].notna(), [f"n_{fate}" for fate in fates]].to_numpy()
    if not len(counts):
        raise Refusal("too_few", "No clone has two cells in the fates. `sccs.get.clones` lists what there is.")
    shares = counts / counts.sum(axis=1, keepdims=True)
    shares = shares[np.lexsort((*shares.T, -shares.max(axis=1), shares.argmax(axis=1)))]
    left, right = axes = panels(2, ax, (3.2 + 0.1 * len(fates), 3.6))
    image = left.imshow(shares, aspect="auto", cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    left.figure.colorbar(image, cax=left.inset_axes((1.03, 0.2, 0.04, 0.6)), label="Share of its fate cells")
    left.set(title="Clones", yticks=[], ylabel=f"{len(shares):,} clones")
    image = right.imshow(np.log2(coupling.clip(lower=1 / 8)), aspect="auto", cmap="RdBu_r", vmin=-3, vmax=3)
    bar = right.figure.colorbar(image, cax=right.inset_axes((1.03, 0.2, 0.04, 0.6)), label="Sister pairs over chance")
    bar.set_ticks([-3, 0, 3], labels=["≤1/8", "1", "≥8"])
    right.set(title="Coupling of fates", facecolor="#bbbbbb")
    right.set_yticks(range(len(fates)), fates)
    for panel in axes:
        label_ticks(panel, fates)
        panel.set_xlim(-0.5, len(fates) - 0.5)
    caption(axes, ax, " ".join(table.attrs["verdict"]))
    return axes
