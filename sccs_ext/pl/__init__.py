"""Plots of what is stored. They work after a reload and change no result."""

from ._star import star

__all__ = ["star"]
