"""One palette: the dataset's own cluster colours, or those that scanpy would give it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from anndata import AnnData

    from sccs_ext._data.inputs.furcation import Furcation

GREY = "#cfcfcf"
FORWARD, BACKWARD = "#c2452d", "#3b78c3"  # the ends of the scale for signed metrics
COMPETING_COLORS = ("#404040", "#6f675c", "#9c9485") * 33
STATUS_COLORS = {"committed": "#1b7f79", "ambiguous": "#f2b134", "low_reach": "#8e6bbf", "unresolved": GREY}


def default_colors(count: int) -> list[str]:
    """The colours that scanpy picks for so many categories; past its longest palette they repeat."""
    from matplotlib import colors, rcParams
    from scanpy.plotting import palettes

    choices = (rcParams["axes.prop_cycle"].by_key().get("color", []), palettes.default_20, palettes.default_28)
    palette = next((choice for choice in choices if len(choice) >= count), palettes.default_102)
    return [colors.to_hex(palette[i % len(palette)]) for i in range(count)]


def label_colors(adata: AnnData, name: str, labels: pd.Categorical) -> dict[str, str]:
    """The colour of each category of an `obs` column."""
    from matplotlib import colors

    own = adata.uns.get(f"{name}_colors", [])
    if len(own) >= len(labels.categories) and all(map(colors.is_color_like, own)):
        return dict(zip(labels.categories, map(colors.to_hex, own), strict=False))
    return dict(zip(labels.categories, default_colors(len(labels.categories)), strict=True))


def segment_colors(adata: AnnData, furcation: Furcation) -> list[str]:
    """Colours of the root and the fates. One made of several labels takes that of the largest."""
    colors, labels = label_colors(adata, furcation.groupby, furcation.labels), furcation.labels
    size = dict(zip(labels.categories, np.bincount(labels.codes + 1, minlength=len(colors) + 1)[1:], strict=True))
    return [colors[max(members, key=size.__getitem__)] for members in furcation.members]
