import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from sccs_ext._core.fate.anchors import late_cells
from sccs_ext._core.fate.scores import STATUSES, classify, fate_scores
from sccs_ext._core.markov.solver.absorption import Solution


def scores(rows, n_fates, min_reach=1e-6):
    return fate_scores(Solution(probability=np.array(rows), error_bound=1e-12, passes=0, method=""), n_fates, min_reach)


def test_worked_specificity():
    assert scores([[0.10, 0.75, 0.05, 0.10]], 4)["ffs"] == pytest.approx([0.404], abs=5e-4)


@given(st.integers(0, 10**6), st.integers(2, 8))
def test_definitions(seed, k):
    rows = np.random.default_rng(seed).dirichlet(np.ones(k + 2), 20)
    result = scores(rows[:, :-1], k)
    assert result["ffs"] == pytest.approx(1 - entropy(rows[:, :k], axis=1, base=k))
    assert result["cfa"] * result["dfr"][:, None] == pytest.approx(rows[:, :k])
    assert result["ufp"] == pytest.approx(rows[:, -1])
    assert result["rc"] == pytest.approx(result["dfr"] * result["ffs"])


def test_status_takes_the_first_match():
    result = scores([[0, 1e-7], [0.1, 0.1], [0.4, 0.4], [0.05, 0.8]], 2)
    status, dominant = classify(result["cfa"], result["dfr"], result["ffs"])
    assert [STATUSES[code] for code in status] == ["unresolved", "low_reach", "ambiguous", "committed"]
    assert list(dominant) == [-1, -1, -1, 1]
    assert result["rc"][0] == 0


def test_no_affinity_from_solver_noise():
    assert np.isnan(scores([[1e-13, 3e-13], [0, 0]], 2, min_reach=0)["cfa"]).all()


@pytest.mark.parametrize(
    ("values", "count"), [(np.arange(200), 20), (np.arange(30), 10), (np.arange(3), 3), (np.arange(90) // 30, 30)]
)
def test_anchor_rule(values, count):
    assert list(late_cells(values, 0.9, 10)) == [False] * (len(values) - count) + [True] * count


def test_a_weight_counts_as_that_many_cells():
    weight = np.r_[np.ones(190), np.full(10, 4.0)]
    assert late_cells(np.arange(200), 0.9, 10, weight).sum() == 6  # 23 of 230
