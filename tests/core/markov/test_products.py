import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sccs_ext._core.markov import simd
from sccs_ext._core.markov.solver import bicgstab
from sccs_ext._core.markov.walk import multiply


@pytest.mark.parametrize("n", [300, simd._CACHED_VALUES // simd.VECTOR_WIDTH + 1])
@pytest.mark.parametrize("columns", [1, 4, 7])
def test_products_equal_scipys_with_and_without_looking_ahead(n, columns):
    rng = np.random.default_rng(0)
    indptr = np.r_[0, rng.integers(0, 14, n).cumsum()]
    indices = rng.integers(0, n, indptr[-1], dtype=np.int32)
    weights = rng.random(indptr[-1])
    values = simd.table(n, columns)
    out = simd.table(n, columns)
    gain = rng.random(n)
    values[:, :columns] = rng.random((n, columns))
    multiply(0, n, np.arange(n), indptr, indices, weights, gain, values, out)
    expected = gain[:, None] * (sparse.csr_matrix((weights, indices, indptr), shape=(n, n)) @ values)
    np.testing.assert_allclose(out, expected, rtol=1e-13)


@pytest.mark.parametrize("rows", [1, 3, 1000, 70_001])
def test_tables_are_zeros_that_start_on_a_cache_line(rows):
    values = simd.table(rows, 5)
    assert values.shape == (rows, 8)
    assert values.flags.c_contiguous
    assert values.ctypes.data % 64 == 0
    assert not values.any()


def test_bicgstab_over_several_blocks_solves_a_diagonal_system_alike_on_any_threads(monkeypatch):
    rng = np.random.default_rng(0)
    n = 2 * bicgstab._BLOCK_ROWS + 5
    diagonal = rng.uniform(1, 2, (n, 1))
    right = rng.random((n, 8))

    def run(threads):
        monkeypatch.setattr("sccs_ext._utils.threads.thread_count", lambda: threads)
        x = np.zeros_like(right)
        steps = bicgstab.bicgstab(lambda vector, out: np.multiply(diagonal, vector, out=out), x, right.copy())
        sizes = [next(steps) for _ in range(30)]
        assert sizes[-1] < 1e-11 < sizes[0]
        return x

    np.testing.assert_allclose(run(2), right / diagonal, atol=1e-11)
    np.testing.assert_array_equal(run(1), run(2))


@numba.njit
def plain_multiply(rows, indptr, indices, weights, gain, values, out):
    """`multiply` as plain loops, without the hand-written vector instructions."""
    for i in rows:
        if gain[i] != 0:
            for column in range(values.shape[1]):
                total = 0.0
                for edge in range(indptr[i], indptr[i + 1]):
                    total += weights[edge] * values[indices[edge], column]
                out[i, column] = gain[i] * total


@given(seed=st.integers(0, 10**6), n=st.integers(1, 80), columns=st.integers(1, 9), in_place=st.booleans())
def test_the_vector_kernel_equals_its_plain_twin(seed, n, columns, in_place):
    rng = np.random.default_rng(seed)
    indptr = np.r_[0, rng.integers(0, 19, n).cumsum()]
    graph = (indptr, rng.integers(0, n, indptr[-1], dtype=np.int32), rng.random(indptr[-1]) / 10)
    rows = rng.permutation(n)
    gain = rng.random(n) * (rng.random(n) < 0.8)
    values = simd.table(n, columns)
    values[:, :columns] = rng.random((n, columns))
    ours = values.copy()
    plain = values.copy()
    multiply(0, n, rows, *graph, gain, ours if in_place else values, ours)
    plain_multiply(rows, *graph, gain, plain if in_place else values, plain)
    np.testing.assert_allclose(ours, plain, rtol=1e-12)
