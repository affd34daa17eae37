"""The colours that are stored with a fit: the dataset's own cluster colours, or those that scanpy would give it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

GREY = "#cfcfcf"
COMPETING_COLORS = ("#404040", "#6f675c", "#9c9485") * 33
STATUS_COLORS = {"committed": "#1b7f79", "ambiguous": "#f2b134", "low_reach": "#8e6bbf", "unresolved": GREY}
STATUS_COLORS["unlike_reference"] = "#404040"  # only `tl.transfer` gives it
_LEAST_CHROMA = 0.12  # the spread of red, green and blue, under which a colour passes for grey


def default_colors(count: int) -> list[str]:
    """The colours that scanpy picks for so many categories; past its longest palette they repeat."""
    from matplotlib import colors, rcParams
    from scanpy import plotting

    # They have been in `legacy` since scanpy 1.13, and its preview preset offers them nowhere else.
    palettes = getattr(plotting, "legacy", plotting).palettes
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


def segment_colors(
    adata: AnnData, groupby: str, labels: pd.Categorical, members: Mapping[str, list[str]]
) -> dict[str, str]:
    """Colours of the segments whose `members` are among the labels. One of several labels takes the largest's."""
    colors = label_colors(adata, groupby, labels)
    sizes = labels.value_counts()
    present = {name: [label for label in own if label in colors] for name, own in members.items()}
    return {name: colors[max(own, key=sizes.get)] for name, own in present.items() if own}


def without_grey_fates(colors: Mapping[str, str], fates: list[str]) -> dict[str, str]:
    """Grey stands for undecided cells, so a grey fate takes the one of scanpy's colours that is least like the rest."""
    from matplotlib.colors import to_rgba_array

    colors = dict(colors)
    for fate in fates:
        if np.ptp(to_rgba_array(colors[fate])[0, :3]) < _LEAST_CHROMA:
            palette = default_colors(20)
            taken = to_rgba_array([*colors.values(), GREY])
            distance = np.linalg.norm(to_rgba_array(palette)[:, None] - taken, axis=2).min(axis=1)
            colors[fate] = palette[distance.argmax()]
    return colors
