"""Anything that can colour a cell or be followed along the ordering: a result, an `obs` column or a gene."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._display.palette import Palette, chosen_colors
from sccs_ext._exceptions import Missing
from sccs_ext._inputs.columns import as_list, categories, column, numbers, restored
from sccs_ext._inputs.expression import gene_names, read_expression
from sccs_ext._store.colors import STATUS_COLORS, label_colors
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE, METRICS, Metric
from sccs_ext._utils.findings import listed, suggestion

LEADING_FATE = "lean"
_MIN_LEAN = 0.25  # cells upstream of any decision reach half of this by chance
_WITHOUT_LABEL = {"dominant_fate": "not committed", "anchor": "no anchor", "segment": "not selected"}


@dataclass(frozen=True, kw_only=True)
class Feature:
    """Per-cell values with a title. Labels come with `colors`, and a metric with its entry in the table.

    `missing` is what a legend calls the cells that have no value.
    """

    name: str
    title: str
    values: Any
    colors: dict[str, str] | None = None
    metric: Metric | None = None
    fate: str | None = None
    missing: str = "undefined"


def read_features(
    source: Fit | AnnData, names: Any, layer: str | None = None, use_raw: bool | None = None, obsm: str | None = None
) -> list[Feature]:
    """Look names up among a fit's results, then in `obs`, then among the genes. "cfa" stands for that of every fate.

    The columns of the table `obsm`, if one is named, come before all of those.
    """
    fit, adata = (source, source.adata) if isinstance(source, Fit) else (None, source)
    genes = gene_names(adata, layer, use_raw)
    results = fit.names if fit else []
    table = _obsm_table(adata, obsm)
    features = []
    for name in as_list(names):
        if name in table:
            features.append(_from_values(adata, name, table[name]))
            continue
        name = fit.shown_name(name) if fit else name
        if name not in results and name in adata.obs:
            features.append(_from_values(adata, name, column(adata, name, "color")))
        elif name not in results and name in genes and not (fit and name in METRICS):
            features.append(Feature(name=name, title=name, values=read_expression(adata, layer, use_raw).gene(name)))
        elif fit and fit.find_metric(name):
            features += [metric_feature(fit, *measure) for measure in fit.measures(name)]
        elif fit and name in results:
            features.append(_from_results(fit, name))
        else:
            remedy = suggestion(name, [*table, *results, *adata.obs, *genes])
            if holders := [key for key, held in adata.obsm.items() if name in getattr(held, "columns", [])]:
                remedy = f"It is a column of obsm[{holders[0]!r}], which `pl.star` and `pl.fate_map` take as `obsm=`."
            raise Missing("feature_unknown", f"{name!r} is no metric, `obs` column or gene. {remedy}")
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
        name=metric.column(fate),
        title=metric.label(fate),
        values=fit.measure(metric, fate),
        metric=metric,
        fate=fate,
        missing="no velocity" if metric.key == "sof" and not fit.has_flux else "undefined",
    )


def leading_fate(fit: Fit) -> tuple[Feature, np.ndarray]:
    """Give the fate that each cell leans most to, if clearly to any, and how strongly."""
    strength = np.nan_to_num(fit.values("priming" if fit.mode == FUTURE else "specificity"))
    if fit.mode == FUTURE:
        strength[fit.values("dfr") < fit.thresholds.reach] = 0
    leading = np.nan_to_num(fit.matrix(fit.share)).argmax(axis=1)
    feature = Feature(
        name=LEADING_FATE,
        title="Leading fate",
        values=pd.Categorical.from_codes(np.where(strength >= _MIN_LEAN, leading, -1), fit.fates),
        colors={fate: fit.colors[fate] for fate in fit.fates},
        missing="no clear lean" + ", or not scored" * fit.transferred,
    )
    return feature, strength


def with_palette(fit: Fit, features: list[Feature], palette: Palette) -> list[Feature]:
    """The features in the user's colours. Those of the root and the fates also replace `fit.colors`, on this view."""
    if palette is None:
        return features
    labelled = [feature for feature in features if feature.colors is not None]
    others = [feature for feature in labelled if not set(feature.colors or ()) <= {*fit.segments, *fit.outcome_names}]
    if isinstance(palette, Mapping):
        known = [*fit.segments, *(label for feature in labelled for label in feature.colors or ())]
        if unknown := [label for label in palette if str(label) not in known]:
            raise Missing(
                "label_unknown", f"`palette`: {listed(unknown)} is not shown. {suggestion(unknown[0], known)}"
            )
        fit.colors = fit.colors | chosen_colors(palette, fit.segments)
    elif not others:
        fit.colors = fit.colors | chosen_colors(palette, fit.fates)

    def recoloured(feature: Feature) -> Feature:
        if feature.colors is None:
            return feature
        own = isinstance(palette, Mapping) or any(feature is other for other in others)
        chosen = chosen_colors(palette, list(feature.colors)) if own else fit.colors
        return replace(feature, colors={label: chosen.get(label, color) for label, color in feature.colors.items()})

    return [recoloured(feature) for feature in features]


def _obsm_table(adata: AnnData, obsm: str | None) -> pd.DataFrame:
    if obsm is None:
        return pd.DataFrame()
    tables = [key for key, held in adata.obsm.items() if isinstance(held, pd.DataFrame)]
    if obsm not in tables:
        raise Missing("feature_unknown", f"obsm[{obsm!r}] is no table with named columns. {suggestion(obsm, tables)}")
    return adata.obsm[obsm]


def _from_results(fit: Fit, name: str) -> Feature:
    values = fit.column(name)
    title = name[0].upper() + name[1:].replace("_", " ")
    if not isinstance(values.dtype, pd.CategoricalDtype):
        branch = name.removeprefix("decisions_")
        title = title if branch == name else f"Chance of {branch} at its decision"
        return Feature(name=name, title=title, values=fit.values(name))
    labels = categories(values)
    known = STATUS_COLORS if name == "status" else label_colors(fit.adata, f"{fit.key}_{name}", labels) | fit.colors
    colors = {label: known[label] for label in labels.categories}
    return Feature(name=name, title=title, values=labels, colors=colors, missing=_WITHOUT_LABEL.get(name, "undefined"))


def _from_values(adata: AnnData, name: str, values: pd.Series) -> Feature:
    if f"{name}_colors" not in adata.uns:  # numbers that have colours of their own are groups
        values = restored(values)
    if values.dtype.kind in "iuf":
        floats = numbers(values, name)
        return Feature(name=name, title=name, values=np.where(np.isfinite(floats), floats, np.nan))
    labels = categories(values)
    return Feature(name=name, title=name, values=labels, colors=label_colors(adata, name, labels))
