import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sccs_ext._core.fate.draws import Tails


@given(st.integers(0, 10**6), st.integers(4, 120), st.floats(0.3, 0.999))
def test_tails_give_numpys_quantiles(seed, n_draws, confidence):
    rng = np.random.default_rng(seed)
    draws = np.where(rng.random((n_draws, 9)) < 0.2, np.nan, rng.random((n_draws, 9)).round(2))
    draws[:2] = 0.5
    draws[1:, 0] = np.nan
    tails = Tails(9, n_draws, confidence)
    for draw in draws:
        tails.add(draw)
    expected = np.nanquantile(draws, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
    assert tails.interval((1 - confidence) / 2, 2)[:, 1:] == pytest.approx(expected[:, 1:], abs=1e-6)
    assert np.isnan(tails.interval((1 - confidence) / 2, 2)[:, 0]).all()


def test_tails_keep_few_draws():
    assert Tails(1, 1000, 0.95).kept.size == 52
