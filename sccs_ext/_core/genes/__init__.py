"""Genes against fate scores."""
