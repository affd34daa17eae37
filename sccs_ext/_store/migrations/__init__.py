"""Results of earlier formats, read as today's. The AnnData itself changes only when a tool next writes to it.

``STEPS[tool][n]`` takes a record of format n, leaves it unchanged, and returns the record of format n + 1.
A format in which the tool's record did not change needs no step.
"""
