"""Before a fit: check the data, and keep the graph with its cells."""

from sccs_ext._utils.docs import fill_docstrings

from ._ordering import ordering
from ._preflight import Preflight, preflight
from ._transition_matrix import transition_matrix
from ._velocity_graph import velocity_graph

__all__ = [
    "Preflight",
    "ordering",
    "preflight",
    "transition_matrix",
    "velocity_graph",
]
fill_docstrings([ordering, preflight, transition_matrix, velocity_graph])
