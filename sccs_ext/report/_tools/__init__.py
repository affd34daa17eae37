"""Each tool's own part of the report."""

from . import compare_conditions, genes, lineages, observed, screen, uncertainty, velocity

# In the order of the methods paragraph.
TOOLS = [
    screen.TOOL,
    *lineages.TOOLS,
    *genes.TOOLS,
    compare_conditions.TOOL,
    *uncertainty.TOOLS,
    *velocity.TOOLS,
    *observed.TOOLS,
]
