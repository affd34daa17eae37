"""Plots of what is stored. They work after a reload and change no result."""

from sccs_ext._utils.docs import fill_docstrings

from ._clones import clones
from ._conditions import condition_heatmap, condition_stars, condition_trends, replicates
from ._decisions import decisions
from ._display import branch_velocity, rose, velocity_grid
from ._effects import causes, divergence, effects, posthoc
from ._fate_map import fate_map
from ._flow import flow
from ._genes import enrichment, genes, markers
from ._models import validation
from ._observed import calibration, rates
from ._population import composition, heatmap, reach_specificity, simplex
from ._screen import screen
from ._sensitivity import sensitivity
from ._star import star
from ._trends import cascade, trend_clusters, trends
from ._uncertainty import intervals, state_assignment, uncertainty
from ._validation import anchors, ordering
from ._veloviz import veloviz, veloviz_sweep

__all__ = [
    "anchors",
    "branch_velocity",
    "calibration",
    "cascade",
    "causes",
    "clones",
    "composition",
    "condition_heatmap",
    "condition_stars",
    "condition_trends",
    "decisions",
    "divergence",
    "effects",
    "enrichment",
    "fate_map",
    "flow",
    "genes",
    "heatmap",
    "intervals",
    "markers",
    "ordering",
    "posthoc",
    "rates",
    "reach_specificity",
    "replicates",
    "rose",
    "screen",
    "sensitivity",
    "simplex",
    "star",
    "state_assignment",
    "trend_clusters",
    "trends",
    "uncertainty",
    "validation",
    "velocity_grid",
    "veloviz",
    "veloviz_sweep",
]
fill_docstrings(globals()[name] for name in __all__)
