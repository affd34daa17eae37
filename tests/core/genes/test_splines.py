import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from sccs_ext._core.genes.markers import rank_sum_test
from sccs_ext._core.genes.splines import Path, spline_basis


def curves_of(values, x, weight, points):
    path = Path(x, weight)
    return path, path.fit(path.sums(sparse.csc_matrix(values)), points)


@given(st.integers(0, 10**6), st.integers(3, 40))
def test_equals_a_dense_penalised_fit(seed, n_positions):
    rng = np.random.default_rng(seed)
    x = rng.integers(n_positions, size=300).astype(float)
    weight = rng.random(300)
    y = np.sin(6 * x / n_positions) + rng.normal(size=300)
    points = np.linspace(x.min(), x.max(), 9)
    path, curves = curves_of(y[:, None], x, weight, points)
    basis = spline_basis(x, path.knots)
    differences = np.diff(np.eye(12), 2, axis=0)
    penalty = curves.penalty[0] * weight.sum() / 12 * differences.T @ differences
    solver = np.linalg.solve(basis.T * weight @ basis + penalty, basis.T * weight)
    smoother = spline_basis(points, path.knots) @ solver
    assert curves.mean[0] == pytest.approx(smoother @ y, abs=1e-6)
    free = 1 - np.trace(solver @ basis) / path.n_effective
    assert curves.se[0] == pytest.approx(np.sqrt(smoother**2 @ (y - basis @ solver @ y) ** 2 / free), abs=1e-6)


def test_agrees_with_statsmodels_and_covers_the_truth():
    rng = np.random.default_rng(0)
    x = rng.random(2000)
    values = rng.poisson(2 + np.sin(6 * x)[:, None], (2000, 200)).astype(float)
    points = np.linspace(0.05, 0.95, 20)
    _, curves = curves_of(values, x, np.ones(2000), points)
    splines = sm.gam.BSplines(x[:, None], df=[12], degree=[3])
    theirs = sm.gam.GLMGam(values[:, 0], np.ones((2000, 1)), smoother=splines, alpha=0.05).fit()
    assert curves.mean[0] == pytest.approx(theirs.predict(np.ones((20, 1)), exog_smooth=points[:, None]), abs=0.1)
    assert np.mean(np.abs(curves.mean - 2 - np.sin(6 * points)) < 1.96 * curves.se) > 0.88


def test_flat_genes_keep_the_level():
    rng = np.random.default_rng(0)
    path = Path(rng.random(1000), rng.random(1000))
    pvalue = path.test_change(path.sums(sparse.csc_matrix(rng.poisson(0.5, (1000, 1000)).astype(float))))
    assert 0.03 < np.mean(pvalue < 0.05) < 0.075


def test_rank_sums_with_ties():
    values = np.random.default_rng(0).poisson(1, (60, 5)).astype(float)
    group = np.arange(60) < 25
    ours = rank_sum_test(sparse.csc_matrix(values), group, tie_correct=True, log_base=np.e)
    assert ours["pvalue"] == pytest.approx(
        stats.mannwhitneyu(values[group], values[~group], use_continuity=False).pvalue
    )
