"""Anything that can colour a cell or be followed along the ordering: a result, an `obs` column or a gene."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sccs_ext._data.findings import suggestion
from sccs_ext._data.inputs.columns import as_list, categories, column, numbers, restored
from sccs_ext._data.inputs.expression import gene_names, read_expression
from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import METRICS, Metric
from sccs_ext._data.results.palette import STATUS_COLORS, label_colors
from sccs_ext._exceptions import Missing

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True, kw_only=True)
class Feature:
    """Per-cell values with a title. Labels come with `colors`, and a metric with its entry in the table."""

    name: str
    title: str
    values: Any
    colors: dict[str, str] | None = None
    metric: Metric | None = None
    fate: str | None = None


def read_features(
    source: Fit | AnnData, names: Any, layer: str | None = None, use_raw: bool | None = None
) -> list[Feature]:
    """Look names up among a fit's results, then in `obs`, then among the genes. "cfa" stands for that of every fate."""
    fit, adata = (source, source.adata) if isinstance(source, Fit) else (None, source)
    genes = gene_names(adata, layer, use_raw)
    results = fit.names if fit else []
    features = []
    for name in as_list(names):
        name = fit.shown_name(name) if fit else name
        if name not in results and name in adata.obs:
            features.append(_from_obs(adata, name))
        elif name not in results and name in genes and not (fit and name in METRICS):
            features.append(Feature(name=name, title=name, values=read_expression(adata, layer, use_raw).gene(name)))
        elif fit and fit.find_metric(name):
            features += [metric_feature(fit, *measure) for measure in fit.measures(name)]
        elif fit and name in results:
            features.append(_from_results(fit, name))
        else:
            known = [*results, *adata.obs, *genes]
            raise Missing("feature_unknown", f"{name!r} is no metric, `obs` column or gene. {suggestion(name, known)}")
    if not features:
        raise Missing("feature_unknown", "Nothing was named to show. Name a metric, an `obs` column or a gene.")
    return features


def read_feature(source: Fit | AnnData, name: str) -> Feature:
    """One feature, for a plot that has one panel."""
    return only_feature(read_features(source, name), name)


def only_feature(features: list[Feature], name: str | None) -> Feature:
    """The one feature that `name` gave; several are refused."""
    feature, *more = features
    if more:
        raise Missing("feature_unknown", f"This plot takes one colour, and {name!r} is several. Try {feature.name!r}.")
    return feature


def metric_feature(fit: Fit, metric: Metric, fate: str | None) -> Feature:
    """One metric, of one fate if it has any."""
    return Feature(
        name=metric.column(fate), title=metric.label(fate), values=fit.measure(metric, fate), metric=metric, fate=fate
    )


def _from_results(fit: Fit, name: str) -> Feature:
    values = fit.column(name)
    title = name[0].upper() + name[1:].replace("_", " ")
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return Feature(name=name, title=name, values=fit.values(name))
    labels = categories(values)
    known = STATUS_COLORS if name == "status" else label_colors(fit.adata, f"{fit.key}_{name}", labels) | fit.colors
    return Feature(name=name, title=title, values=labels, colors={label: known[label] for label in labels.categories})


def _from_obs(adata: AnnData, name: str) -> Feature:
    values = column(adata, name, "color")
    if f"{name}_colors" not in adata.uns:  # numbers that have colours of their own are groups
        values = restored(values)
    if values.dtype.kind in "iuf":
        floats = numbers(values, name)
        return Feature(name=name, title=name, values=np.where(np.isfinite(floats), floats, np.nan))
    labels = categories(values)
    return Feature(name=name, title=name, values=labels, colors=label_colors(adata, name, labels))
