"""Fates that lie on the way to other fates.

A walk ends as soon as it enters a fate. If a label also covers progenitors of another fate, hardly a walk gets past it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

_MIN_ENTRIES = 0.5


@dataclass(frozen=True, kw_only=True)
class Gateway:
    """Most ways into the fate `behind` lead through the fate `ahead`, and typically leave it at `branch_point`."""

    ahead: int
    behind: int
    branch_point: float


def find_gateways(
    graph: sparse.csr_matrix, anchor_codes: np.ndarray, ordering: np.ndarray, n_fates: int
) -> list[Gateway]:
    """Follow the edges from each fate's anchors to the earlier cells that are not its anchors."""
    found = []
    for fate in range(n_fates):
        cells = np.flatnonzero(anchor_codes == fate)
        rows = graph[cells]
        earlier = ordering[rows.indices] < np.repeat(ordering[cells], np.diff(rows.indptr))
        entries = rows.indices[earlier & (anchor_codes[rows.indices] != fate)]
        counts = np.bincount(anchor_codes[entries] + 1, minlength=n_fates + 1)[1 : n_fates + 1]
        if counts.max() > _MIN_ENTRIES * len(entries):
            ahead = int(counts.argmax())
            branch_point = float(np.median(ordering[entries[anchor_codes[entries] == ahead]]))
            found.append(Gateway(ahead=ahead, behind=fate, branch_point=branch_point))
    return found


def opened(anchor_codes: np.ndarray, gateways: list[Gateway], ordering: np.ndarray) -> np.ndarray:
    """The anchors without each gateway's cells before its branch point."""
    codes = anchor_codes.copy()
    for gateway in gateways:
        codes[(anchor_codes == gateway.ahead) & (ordering < gateway.branch_point)] = -1
    return codes
