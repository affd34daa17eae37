"""Before a fit: check the data, and keep the graph with its cells."""

from ._preflight import Preflight, preflight
from ._transition_matrix import transition_matrix

__all__ = ["Preflight", "preflight", "transition_matrix"]
