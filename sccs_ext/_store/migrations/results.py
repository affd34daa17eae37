"""Gene sets, trends and intervals of earlier formats, read as today's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sccs_ext._store import quantities


def _enrichment_from_format_1(old: Mapping[str, Any]) -> dict[str, Any]:
    """It gains the parameters that say what it always did: test the overlap, with no bootstrap behind the genes."""
    return {**old, "params": {**old["params"], "method": "overlap", "inference": "exploratory (genes)"}}


def _trends_from_format_2(old: Mapping[str, Any]) -> dict[str, Any]:
    """Conditions were compared on the expression as given, and the whole path had no test of its own."""
    if "differences" not in old:
        return dict(old)
    return {
        **old,
        "params": {**old["params"], "compared": "log expression"},
        "differences": old["differences"].assign(log2fc_whole=np.nan, pvalue_whole=np.nan, padj_whole=np.nan),
    }


def _intervals_from_format_1(old: Mapping[str, Any]) -> dict[str, Any]:
    """Its draws were of one kind, and it compared no models."""
    return {**old, "params": {**old["params"], "models": np.array([], dtype=object), "n_supplied": 0}}


def _intervals_from_format_2(old: Mapping[str, Any]) -> dict[str, Any]:
    """Its record called the intervals those of the fate probability, although they too measured stability."""
    return {**old, "meaning": quantities.PARAMETER._asdict()}


STEPS = {
    "enrichment": {1: _enrichment_from_format_1},
    "gene_trends": {2: _trends_from_format_2},
    "fate_uncertainty": {1: _intervals_from_format_1, 2: _intervals_from_format_2},
}
