"""Graphs and their transition matrices."""
