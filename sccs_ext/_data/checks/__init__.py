"""Findings about the inputs."""
