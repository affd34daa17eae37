"""Tools. Each writes into the AnnData, and `get` and `pl` show what it wrote."""

from ._future_fate import future_fate

__all__ = ["future_fate"]
