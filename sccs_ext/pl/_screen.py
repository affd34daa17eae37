"""The hits of a pooled screen."""

import math
from typing import Any, Literal

import numpy as np
import pandas as pd
import seaborn as sns
from anndata import AnnData
from matplotlib.axes import Axes

from sccs_ext import get
from sccs_ext._analysis.conditions.measures import ABUNDANCE, ARRIVED, LEAN
from sccs_ext._exceptions import Refusal
from sccs_ext._store.fit import Fit
from sccs_ext._utils.arguments import check_choice, check_count

from ._comparison import effect_label
from ._figure import INK, MUTED, RING, Where, caption, panels, plot

_MAX_NAMED = 10
_LINE = 0.055  # of a panel's height


@plot
def screen(
    adata: AnnData,
    metric: Literal["abundance", "lean"] = "abundance",
    *,
    n: int = 20,
    key: str = "sccs",
    result: str | None = None,
    ax: Where = None,
) -> list[Axes]:
    """Show a volcano for each fate and for the share that has arrived, and then a heatmap of the hits, if any.

    Parameters
    ----------
    metric
        What is drawn for each fate.
    n
        The most hits in the heatmap. Each volcano names up to ten on each side.

    Examples
    --------
    {example_screen}
    >>> sccs.pl.screen(adata)
    """
    check_choice("metric", metric, (ABUNDANCE.key, LEAN.key))
    fit = Fit(adata, key, result=result)
    fdr = fit.result("screen")["params"]["fdr"]
    table = get.screen(adata, key=key, result=result).dropna(subset="pvalue").fillna({"fate": ""})
    table = table[table["metric"].isin([metric, ARRIVED.key] if metric == ABUNDANCE.key else [metric])]
    if table.empty:
        raise Refusal("too_few", f"No perturbation could be tested for {metric}. `sccs.get.findings` says why.")
    table = table.assign(hit=table["padj"] <= fdr, evidence=-np.log10(table["pvalue"].clip(lower=1e-300)))
    fates = [fate for fate in [*fit.fates, ""] if fate in set(table["fate"])]
    hits = table["perturbation"][table["hit"]].unique()
    shown = hits[: check_count("n", n)]
    count = len(fates) + bool(len(hits))
    axes = panels(count, ax, (3.0, max(2.8, 1 + 0.13 * len(shown))), math.ceil(math.sqrt(count)))
    for panel, fate in zip(axes, fates, strict=False):
        _volcano(panel, table[table["fate"] == fate], table, color=fit.colors.get(fate, INK))
    if len(hits):
        _heatmap(axes[-1], table[table["perturbation"].isin(shown)], fates)
        axes[-1].set_title("Hits" if len(shown) == len(hits) else f"{len(shown)} of {len(hits)} hits")
    note = f"One point for each perturbation. Filled points and dots are hits, at a false discovery rate of {fdr:.2g}."
    caption(axes, ax, note)
    return axes


def _volcano(panel: Axes, rows: pd.DataFrame, table: pd.DataFrame, *, color: str) -> None:
    """Draw one fate's rows, on axes that fit the whole table."""
    hit = rows["hit"]
    filling = np.where(hit, color, "#ffffff")
    panel.scatter(
        rows["effect"], rows["evidence"], 12, filling, edgecolors=[*np.where(hit, color, RING)], linewidths=0.6
    )
    panel.axvline(0, color=MUTED, lw=0.6, zorder=0)
    reach = 2 * max(table["effect"].abs().max(), 0.01)
    top = 1.1 * max(table["evidence"].max(), 3)
    for side, align in ((-1, "right"), (1, "left")):
        named = rows[hit & (side * rows["effect"] > 0)].nlargest(_MAX_NAMED, "evidence")[::-1]
        # Names stand in a column beside their points, each at least a line above the last.
        x = side * (named["effect"].abs().max() + 0.1 * reach)
        y = 0.0
        for place, row in enumerate(named.itertuples()):
            y = min(max(row.evidence, y + _LINE * top), top * (1 - _LINE * (len(named) - place - 0.5)))
            panel.plot([row.effect, x], [row.evidence, y], color=RING, lw=0.4, zorder=0)
            panel.text(x, y, row.perturbation, ha=align, va="center", fontsize=7)
    first = rows.iloc[0]
    panel.set(xlim=(-reach, reach), ylim=(0, top), xlabel=effect_label(first["metric"]), ylabel="-log10 p")
    panel.set_title(first["fate"] or "Any fate")


def _heatmap(panel: Axes, rows: pd.DataFrame, fates: list[str]) -> None:
    """Hits whose largest effect is on the same fate stand together."""
    effect, hit = (rows.pivot(index="perturbation", columns="fate", values=name) for name in ("effect", "hit"))
    effect = effect.reindex(columns=fates)
    largest = effect.abs().fillna(0).to_numpy().argmax(axis=1)
    effect = effect.iloc[np.lexsort((effect.to_numpy()[np.arange(len(effect)), largest], largest))]
    reach = effect.abs().max().max()
    names: Any = {"xticklabels": [fate or "Any fate" for fate in fates], "yticklabels": True}
    bar = {"label": "Effect"}
    sns.heatmap(effect, vmin=-reach, vmax=reach, cmap="RdBu_r", linewidths=0.5, cbar_kws=bar, ax=panel, **names)
    row, column = np.nonzero(hit.reindex_like(effect).eq(True).to_numpy())
    panel.scatter(column + 0.5, row + 0.5, 10, INK, edgecolors="#ffffff", linewidths=0.5)
    panel.set(xlabel="", ylabel="")
    panel.tick_params(length=0)
    panel.tick_params(axis="y", rotation=0)
