"""Plumbing that every layer uses: arguments, threads, progress and logging."""
