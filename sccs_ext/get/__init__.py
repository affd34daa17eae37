"""Stored results as tidy tables."""

from ._fit import anchors, cells, findings, provenance, summary

__all__ = ["anchors", "cells", "findings", "provenance", "summary"]
