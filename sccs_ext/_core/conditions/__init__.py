"""Replicates' values, and the tests between conditions."""
