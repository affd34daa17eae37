import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sccs_ext._core.conditions.permutation import estimate, interval, labellings, lay_out, permutation_test
from sccs_ext._core.conditions.replicate_bootstrap import bootstrap_error, cell_shifts

PAIR = np.array([-1.0, 1])
seeds = st.integers(0, 10**6)


def layout(group, block=None, weights=PAIR):
    return lay_out(np.array(group), None if block is None else np.array(block), weights, np.ones(len(group), bool))


def run(design, values, n_random=999):
    return permutation_test(design, values[:, None], n_random, np.random.default_rng(0))


def bounds(design, values):
    return [end[0] for end in interval(*estimate(design, values[:, None])[:3], 0.95).values()]


def exact(samples, statistic, **options):
    return stats.permutation_test(samples, statistic, n_resamples=np.inf, alternative="greater", **options).pvalue


@given(seeds, st.integers(2, 5), st.integers(2, 6))
def test_two_groups_against_scipy(seed, m, n):
    values = np.random.default_rng(seed).normal(size=m + n)
    design = layout([0] * m + [1] * n)
    welch = lambda a, b, axis: np.abs(stats.ttest_ind(a, b, axis=axis, equal_var=False).statistic)  # noqa: E731
    assert run(design, values)["pvalue"] == pytest.approx([exact((values[m:], values[:m]), welch)])
    assert bounds(design, values) == pytest.approx(
        stats.ttest_ind(values[m:], values[:m], equal_var=False).confidence_interval()
    )


@given(seeds, st.integers(2, 8))
def test_pairs_against_scipy(seed, n):
    values = np.random.default_rng(seed).normal(size=2 * n)
    design = layout([0] * n + [1] * n, [*range(n)] * 2)
    expected = exact(
        (values[n:], values[:n]), lambda a, b, axis: np.abs((a - b).mean(axis)), permutation_type="samples"
    )
    assert run(design, values)["pvalue"] == pytest.approx([expected])
    assert bounds(design, values) == pytest.approx(stats.ttest_rel(values[n:], values[:n]).confidence_interval())


def test_omnibus_against_scipy():
    values = np.random.default_rng(0).normal(size=(3, 3)) + [[0], [1], [1]]
    group = np.repeat([0, 1, 2], 3)
    anova = lambda *samples, axis: stats.f_oneway(*samples, axis=axis).statistic  # noqa: E731
    assert run(layout(group, weights=None), values.ravel())["pvalue"] == pytest.approx([exact(values, anova)])
    spread = lambda *samples, axis: np.var([s.mean(axis) for s in samples], axis=0)  # noqa: E731
    blocked = run(layout(group, [0, 1, 2] * 3, None), values.ravel())
    assert blocked["pvalue"] == pytest.approx([exact(values, spread, permutation_type="samples")])


def test_unbalanced_blocks_against_least_squares():
    group = np.array([0, 0, 1, 2, 0, 1, 1, 1, 2, 2, 0])
    block = np.array([0, 0, 0, 0, 1, 1, 1, 2, 2, 2, 3])
    values = np.random.default_rng(0).normal(size=11)
    weights = np.array([-1, 0.5, 0.5])
    design = layout(group, block, weights)
    assert list(design.rows) == list(range(10))  # the last block has one condition
    x = np.hstack([np.eye(3)[group][:, 1:], np.eye(4)[block]])
    beta, rss, *_ = np.linalg.lstsq(x, values)
    error = np.sqrt(rss[0] / 5 * weights[1:] @ np.linalg.inv(x.T @ x)[:2, :2] @ weights[1:])
    assert bounds(design, values[:10]) == pytest.approx(stats.t.interval(0.95, 5, weights[1:] @ beta[:2], error))
    labels, is_exact = labellings(design, 99, None)
    assert is_exact and len(np.unique(labels, axis=0)) == len(labels) == 12 * 3 * 3
    assert (np.sort(labels[:, :4]) == [0, 0, 1, 2]).all()


@pytest.mark.parametrize(
    ("group", "block", "weights", "floor"),
    [
        ([0] * 3 + [1] * 3, None, PAIR, 0.1),
        ([0] * 3 + [1] * 4, None, PAIR, 1 / 35),
        ([0, 1] * 5, np.arange(10) // 2, PAIR, 1 / 16),
        ([0, 1, 2] * 2, None, None, 6 / 90),
    ],
)
def test_smallest_p(group, block, weights, floor):
    assert run(layout(group, block, weights), np.zeros(len(group))).get("min_pvalue") == pytest.approx(floor)


def test_random_permutations_are_near_the_t_test_and_never_zero():
    values = np.random.default_rng(1).normal(size=40)
    design = layout([0] * 20 + [1] * 20)
    result = run(design, values, 9999)
    assert not result["exact"] and result["pvalue"] == pytest.approx(
        [stats.ttest_ind(values[:20], values[20:]).pvalue], abs=0.02
    )
    assert run(design, values + 50 * design.group)["pvalue"] == [0.001]
    assert run(design, 1 + 1e-16 * design.group)["pvalue"] == [1]


def test_designs_without_an_answer():
    assert layout([0, 0, 1]) is None
    assert layout([0, 0, 1, 1], [0, 0, 1, 1]) is None
    assert layout([0, 1], [0, 0]) is None


@pytest.mark.parametrize("block", [None, [0, 1, 2, 3] * 2])
def test_bootstrap_adds_the_cells_variance_to_the_replicates(block):
    rng = np.random.default_rng(0)
    design = layout([0] * 4 + [1] * 4, block)
    values = rng.normal(size=(8, 1))
    cells = rng.normal(0, 10, (8, 100, 1))
    shifts = np.array([cell_shifts(part, rng) for part in cells])
    expected = np.sqrt(estimate(design, values)[1] ** 2 + cells.var(axis=1).mean() / 100 * 2 / 4)
    assert bootstrap_error(design, values, shifts, rng) == pytest.approx(expected, rel=0.07)
