"""``explore.html``: the cells on their map, to click through. `script.js` draws what is packed here."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from plotly.offline import get_plotlyjs

from sccs_ext import get
from sccs_ext._core.fate.star import arm_directions
from sccs_ext._display.features import Feature, leading_fate, metric_feature, read_feature
from sccs_ext._inputs.columns import categories
from sccs_ext._store.colors import GREY, label_colors
from sccs_ext._store.fit import Fit
from sccs_ext._store.ledger import FIT
from sccs_ext._store.metrics import METRICS
from sccs_ext.pl._points import paint, sample
from sccs_ext.pl._trust import marked
from sccs_ext.report._cells import annotations, own_map
from sccs_ext.report._terms import heading

from .genes import held_genes
from .packing import packed_json, packed_numbers

_MAX_CELLS = 100_000
_MAX_VALUES = 5_000_000  # of the scores together, so that very many fates get fewer cells
_MAX_LEVELS = 5_000  # a column with more is a measurement, and no use as a filter
_MAX_ROWS = 100_000  # of the tables together
_ROOM = 19_500_000  # bytes for the data, which Plotly brings to under 25 MB
# Each tool's table, its title, and the columns that are shown. The first holds genes.
_TABLES = {
    "screen": (get.screen, "Perturbations against the controls", ["perturbation", "metric", "fate", "effect"]),
    "fate_genes": (get.genes, "Genes that go with a fate", ["gene", "fate", "effect", "detected"]),
    "fate_markers": (get.markers, "Markers of each fate", ["gene", "fate", "log2fc", "detected"]),
    "gene_trends": (get.gene_trends, "Genes that change on the way", ["gene", "fate", "change", "peak"]),
}


def explorer(fit: Fit, genes: list[str]) -> dict[str, Any]:
    """Give what the explorer's template needs. It holds these `genes`, and as many others as it has room for."""
    scores = _scores(fit)
    cells = sample(np.ones(fit.adata.n_obs, bool), min(_MAX_CELLS, _MAX_VALUES // len(scores)))
    maps = {basis.upper(): xy for basis, xy in own_map(fit).items()} | {"Star": fit.star}
    of_the_fit = [leading_fate(fit)[0], *(read_feature(fit, name) for name in ("dominant_fate", "status", "segment"))]
    tables = _tables(fit)
    data = {
        "names": packed_json(list(fit.adata.obs_names[cells])),
        "maps": [
            {"title": title, "x": packed_numbers(xy[cells, 0]), "y": packed_numbers(xy[cells, 1])}
            for title, xy in maps.items()
        ],
        "labels": [_labels(feature, cells) for feature in of_the_fit],
        "filters": [_labels(feature, cells) for feature in _filters(fit)],
        "scores": [_score(feature, cells) for feature in scores],
        "root": packed_numbers((fit.segment[cells] == 0).astype(float)),
        "fates": [{"name": marked(fit, fate), "color": fit.colors[fate]} for fate in fit.fates],
        "tips": [
            {"text": escape(fate, quote=False), "x": x, "y": y, "showarrow": False, "bgcolor": "#ffffffcc"}
            for fate, (x, y) in zip(fit.fates, 0.9 * arm_directions(len(fit.fates)), strict=True)
        ],
        "grey": GREY,
        "tables": packed_json([_table(title, table, _MAX_ROWS // len(tables)) for title, table in tables.items()]),
    }
    rankings = [table.iloc[:, 0] for table in tables.values()]
    data["genes"] = held_genes(fit, cells, named=genes, rankings=rankings, room=_ROOM - len(repr(data)))
    return {
        "data": data,
        "plotly": get_plotlyjs(),
        "share": METRICS[fit.share].label("each fate"),
        "n_held": len(cells),
        "n_cells": fit.adata.n_obs,
    }


def _scores(fit: Fit) -> list[Feature]:
    """The fates' shares come first, since the script finds them there. Then the other metrics, and later tools'."""
    measures = dict.fromkeys([*fit.measures(fit.share), *fit.measures()])
    ledger = fit.record["ledger"]
    later = ledger["name"][(ledger["result"] != FIT) & ~ledger["name"].str.contains("^$|_low|_high")]
    features = [metric_feature(fit, *measure) for measure in measures]
    features += [read_feature(fit, name) for name in ("ordering", *later)]
    numeric = [feature for feature in features if feature.colors is None]
    return [feature for feature in numeric if feature.fate or not np.isnan(feature.values).all()]


def _filters(fit: Fit) -> list[Feature]:
    """The labels, the days as the fit read them, and the design. All count as groups, even if they are numbers."""
    features = [read_feature(fit, name) for name in ("label", "day") if name in fit.names]
    for name in annotations(fit):
        if name != fit.params.time and fit.adata.obs[name].nunique() <= _MAX_LEVELS:
            labels = categories(fit.adata.obs[name])
            colors = label_colors(fit.adata, name, labels)
            features.append(Feature(name=name, title=name, values=labels, colors=colors, missing="no label"))
    return features


def _labels(feature: Feature, cells: np.ndarray) -> dict[str, Any]:
    codes = feature.values.codes[cells]
    return {
        "title": feature.title,
        "levels": list(feature.values.categories),
        "colors": [(feature.colors or {})[level] for level in feature.values.categories],
        "missing": feature.missing,
        **packed_numbers(np.where(codes < 0, np.nan, codes), step=1),
    }


def _score(feature: Feature, cells: np.ndarray) -> dict[str, Any]:
    scale: Any = paint(feature, cells).scale
    return {
        "title": feature.title,
        "reading": feature.metric.reading if feature.metric else "",
        "limits": list(map(float, scale.get_clim())),
        "colors": list(map(to_hex, scale.cmap(np.linspace(0, 1, 9)))),
        **packed_numbers(feature.values[cells]),
    }


def _tables(fit: Fit) -> dict[str, pd.DataFrame]:
    tables = {}
    for tool, (read, title, columns) in _TABLES.items():
        for name in fit.result_names(tool):
            table = read(fit.adata, key=fit.key, result=name)  # type: ignore[operator]
            tables[title if name == tool else f"{title} ({name})"] = _best_first(table[[*columns, "padj"]])
    return tables


def _best_first(table: pd.DataFrame) -> pd.DataFrame:
    """Order the rows by their place among those of their fate, so that every fate's best come first."""
    return table.iloc[np.argsort(table.groupby("fate", dropna=False).cumcount().to_numpy(), kind="stable")]


def _table(title: str, table: pd.DataFrame, most: int) -> dict[str, Any]:
    rows = table.head(most).copy()
    for name, values in rows.select_dtypes("float").items():
        # Three digits are what the page shows, and take a third of the room.
        rows[name] = np.char.mod("%.3g", values.where(np.isfinite(values))).astype(float)
    return {
        "title": title,
        "columns": list(map(heading, rows)),
        "rows": rows.astype(object).where(rows.notna(), None).to_numpy().tolist(),
        "total": len(table),
    }
