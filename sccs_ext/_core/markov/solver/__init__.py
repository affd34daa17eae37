"""Discounted absorption probabilities, with a proved error bound."""
