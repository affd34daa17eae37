"""Anything that can colour a cell or be followed along the ordering: a result, an `obs` column or a gene."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .columns import as_list, categories, column, numbers
from .expression import gene_names, read_expression
from .findings import Missing, suggestion
from .fit import Fit
from .metrics import METRICS, Metric
from .palette import STATUS_COLORS, label_colors


@dataclass(frozen=True)
class Feature:
    """Per-cell values with a title. Labels come with `colors`, and a metric with its entry in the table."""

    name: str
    title: str
    values: Any
    colors: dict[str, str] | None = None
    metric: Metric | None = None


def read_features(fit: Fit, names: Any, layer: str | None = None, use_raw: bool | None = None) -> list[Feature]:
    """Look names up among the results, then in `obs`, then among the genes. "cfa" stands for that of every fate."""
    adata, features = fit.adata, []
    genes = gene_names(adata, layer, use_raw)
    for name in as_list(names):
        name = fit.shown_name(name)
        if name not in fit.names and name in adata.obs:
            features.append(_from_obs(fit, name))
        elif name not in fit.names and name not in METRICS and name in genes:
            features.append(Feature(name, name, read_expression(adata, layer, use_raw).gene(name)))
        elif fit.find_metric(name):
            features += [metric_feature(fit, *measure) for measure in fit.measures(name)]
        elif name in fit.names:
            features.append(_from_results(fit, name))
        else:
            known = [*fit.names, fit.share, *adata.obs, *genes]
            raise Missing("feature_unknown", f"{name!r} is no metric, `obs` column or gene. {suggestion(name, known)}")
    if not features:
        raise Missing("feature_unknown", "Nothing was named to show. Name a metric, an `obs` column or a gene.")
    return features


def metric_feature(fit: Fit, metric: Metric, fate: str | None) -> Feature:
    """One metric, of one fate if it has any."""
    return Feature(metric.column(fate), metric.label(fate), fit.measure(metric, fate), metric=metric)


def _from_results(fit: Fit, name: str) -> Feature:
    values, title = fit.column(name), name[0].upper() + name[1:].replace("_", " ")
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return Feature(name, name, fit.values(name))
    labels = categories(values)
    known = STATUS_COLORS if name == "status" else label_colors(fit.adata, f"{fit.key}_{name}", labels) | fit.colors
    return Feature(name, title, labels, {label: known[label] for label in labels.categories})


def _from_obs(fit: Fit, name: str) -> Feature:
    values = column(fit.adata, name, "color")
    if values.dtype.kind in "iuf":
        floats = numbers(values, name)
        return Feature(name, name, np.where(np.isfinite(floats), floats, np.nan))
    labels = categories(values)
    return Feature(name, name, labels, label_colors(fit.adata, name, labels))
