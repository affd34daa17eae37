"""Compiled sums whose terms may be added in any order, which lets them use vector instructions."""

import numba

# For helpers that only a `kernel` calls. They are cached as part of it, so they belong in its file.
summing = numba.njit(nogil=True, fastmath={"contract", "reassoc"}, error_model="numpy", no_cpython_wrapper=True)
