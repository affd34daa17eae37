"""Simulated and public example data."""

from ._cycle import cycle
from ._furcation import furcation
from ._lineages import lineages
from ._public import pancreas, paul15

__all__ = [
    "cycle",
    "furcation",
    "lineages",
    "pancreas",
    "paul15",
]
