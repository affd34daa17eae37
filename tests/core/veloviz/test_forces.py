import numba
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

from sccs_ext._core.veloviz.forces import fruchterman_reingold


def lay_out(links):
    return fruchterman_reingold(sparse.csr_matrix(links), np.random.default_rng(0))


@pytest.mark.parametrize("n", [2, 3])
@pytest.mark.parametrize("weight", [0.5, 1, 8])
def test_push_and_pull_balance(n, weight):
    # 1 / d = weight * d ** 2
    assert pdist(lay_out(weight * (1 - np.eye(n)))) == pytest.approx(weight ** (-1 / 3), abs=0.005)


def test_pieces_stay_apart_and_in_sight():
    xy = lay_out(sparse.block_diag([1 - np.eye(20)] * 2 + [[[0]]]))
    centres = [xy[:20].mean(axis=0), xy[20:40].mean(axis=0), xy[40]]
    width = pdist(xy[:20]).max()
    assert (pdist(centres) > width).all()
    # The pull to the centre matches the others' push at about the square root of the number of nodes.
    assert pdist(centres).max() < 2 * np.sqrt(41)


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr("sccs_ext._core.veloviz.forces._BLOCK_PAIRS", 5000)
    links = sparse.random(200, 200, 0.03, random_state=0)
    expected = lay_out(links + links.T)
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        np.testing.assert_array_equal(lay_out(links + links.T), expected)
    finally:
        numba.set_num_threads(threads)
