"""Warnings. This imports nothing heavy, so that naming the category is quick."""

import warnings
from importlib import import_module
from types import ModuleType


class FindingWarning(UserWarning):
    """A result was computed, but something about the data bears on how to read it."""


def import_scvelo(part: str = "scvelo") -> ModuleType:
    """Import scVelo without its side effect, which is to switch off every warning of the user's process."""
    with warnings.catch_warnings():
        return import_module(part)
