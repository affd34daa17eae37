"""Comparisons of conditions of earlier formats, read as today's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import expit

from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.columns import categories, column
from sccs_ext._utils.findings import listed

_FORMAT_1_EFFECTS = {
    "refit": "refitting each condition on its own cells, with jackknife pseudo-values for replicates",
    "pooled": "averaging the shared fit in each replicate",
}
_FORMAT_1_ERRORS = {
    "t": "Student's t between replicates",
    "bootstrap": "a hierarchical bootstrap of replicates and cells",
}
_FORMAT_2_METHODS = (
    "Each replicate's scores were jackknife pseudo-values on the shared graph, computed blind to the conditions; those "
    "between 0 and 1 were analysed as log-odds."
)
_FORMAT_2_CAUTION = (
    "These causes were tested by an earlier release, which can take a change in depth or in unrelated genes for one in "
    "steering or maturity. Run `tl.compare_conditions` again before you publish them."
)
_FORMAT_2_CAUSES = ("steering", "abundance", "maturity")
_FORMAT_2_CLAUSES = {
    "abundance": {
        "lower": "{fate} cells are a smaller share of the fate cells",
        "higher": "{fate} cells are a larger share of the fate cells",
        "no clear change": "the share of {fate} cells shows no clear change",
        "unknown": "the share of {fate} cells was not tested",
    },
    "steering": {
        "lower": "{cells} steer less towards {fate}",
        "higher": "{cells} steer more towards {fate}",
        "no clear change": "{cells} show no clear change in steering towards {fate}",
        "unknown": "steering could not be tested",
    },
    "maturity": {"lower": "; {cells} are less mature", "higher": "; {cells} are more mature"},
}


def _from_format_1(old: Mapping[str, Any]) -> dict[str, Any]:
    """It gains the columns that say what it always did: permute values on their own scale, from the first condition."""
    params = old["params"]
    table = old["table"]
    methods = (
        f"Effects were estimated by {_FORMAT_1_EFFECTS[params['estimator']]}, and {params['confidence']:.0%} intervals "
        f"by {_FORMAT_1_ERRORS[params['interval']]}. The tested values were computed blind to the conditions."
    )
    return {
        **old,
        "params": {**params, "reference": str(params["conditions"][0])},
        "methods": methods,
        "table": table.assign(
            method=np.where(table["n_replicates"] > 0, "permutation", "none").astype(object),
            reference=table["earlier"],
            term=str(params["condition"]),
        ),
        "replicates": old["replicates"].assign(log_odds=np.nan),
        "trends": old["trends"].assign(log_odds=np.nan),
    }


def _from_format_2(old: Mapping[str, Any]) -> dict[str, Any]:
    """It gains the tables that were once derived on reading, and says that its values are not measurements."""
    params = old["params"]
    record = {**old, "trends": _trends(old["trends"])}
    if params.get("separate_graphs"):
        record["methods"] = "Each replicate's scores were its means on its own graph."
    else:
        record["params"] = {**params, "pseudo_values": True}
        record.setdefault("methods", _FORMAT_2_METHODS)
    tests = old["table"][old["table"]["metric"].isin(_FORMAT_2_CAUSES) & (old["table"]["test"] != "omnibus")]
    if len(tests):
        per_fate = old["table"] if (tests["fate"] == "").all() else tests
        fates = [fate for fate in per_fate["fate"][per_fate["metric"] != "log_ratio"].unique() if fate]
        record["causes"] = _causes(tests, fates or [""], params)
        record["caution"] = _FORMAT_2_CAUTION
    return record


def _trends(rows: pd.DataFrame) -> pd.DataFrame:
    """The replicates' values, averaged on the scale that they were tested on."""
    rows = rows.assign(on_scale=rows["log_odds"].fillna(rows["value"]))
    groups = rows.groupby(["metric", "fate", "condition", "ordering"], dropna=False, sort=False, observed=True)
    table = groups["on_scale"].agg(mean="mean", sem="sem", n_replicates="count")
    table["low"] = table["mean"] - 2 * table["sem"]
    table["high"] = table["mean"] + 2 * table["sem"]
    as_odds = (groups["log_odds"].count() > 0).to_numpy()
    table.loc[as_odds, ["mean", "low", "high"]] = expit(table.loc[as_odds, ["mean", "low", "high"]])
    table["sem"] *= np.where(as_odds, table["mean"] * (1 - table["mean"]), 1)
    table = table.reset_index()
    bounded = ~table["metric"].isin(["sof", "progression", "steering", "log_ratio"])
    table.loc[bounded, ["low", "high"]] = table.loc[bounded, ["low", "high"]].clip(0, 1)
    return table


def _causes(table: pd.DataFrame, fates: list[str], params: Mapping[str, Any]) -> pd.DataFrame:
    """The directions and sentences, in the words of format 2."""
    cells = "root cells" if params["population"] == "root" else "the compared cells"
    conditions = [table["padj"].isna(), table["padj"] > 1 - params["confidence"], table["effect"] > 0]
    table = table.assign(direction=np.select(conditions, ["unknown", "no clear change", "higher"], "lower"))
    rows = []
    for contrast, tests in table.groupby("contrast", sort=False, observed=True):
        directions = {(row.metric, row.fate): row.direction for row in tests.itertuples()}
        first = tests.iloc[0]
        if first["later"]:
            opening = f"In {first['later']} compared with {first['earlier']}"
        elif contrast == first["term"] and ":" not in first["term"]:
            opening = f"As {contrast} rises"
        else:
            opening = f"By the contrast {contrast}"
        for fate in fates:
            found = {
                cause: directions.get((cause, fate * (cause != "maturity")), "unknown") for cause in _FORMAT_2_CAUSES
            }
            order = sorted(("abundance", "steering"), key=lambda cause: found[cause] not in ("higher", "lower"))
            link = ", and " if found["abundance"] == found["steering"] else ", but "
            text = link.join(_FORMAT_2_CLAUSES[cause][found[cause]] for cause in order)
            text += _FORMAT_2_CLAUSES["maturity"].get(found["maturity"], "")
            sentence = f"{opening}, {text.format(fate=fate, cells=cells)}."
            rows.append([contrast, first["reference"], fate, *found.values(), sentence])
    return pd.DataFrame(rows, columns=["contrast", "reference", "fate", *_FORMAT_2_CAUSES, "sentence"])


def conditions_of_format_1(adata: AnnData, params: Mapping[str, Any], *, all_cells: bool) -> pd.Categorical:
    """Each cell's condition, from `obs`, since format 1 kept no copy. A subset of the cells may lack some."""
    labels = categories(column(adata, params["condition"], "condition"))
    absent = [name for name in params["conditions"] if name not in labels]
    if absent and (all_cells or len(absent) == len(params["conditions"])):
        raise Refusal(
            "result_edited",
            f"obs[{params['condition']!r}] no longer holds {listed(absent)}. Give the conditions their old names, or "
            "run `sccs.tl.compare_conditions` again.",
        )
    return labels


STEPS = {"compare_conditions": {1: _from_format_1, 2: _from_format_2}}
