"""Simulated and public example data."""

from ._furcation import furcation

__all__ = ["furcation"]
