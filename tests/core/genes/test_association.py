import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from sccs_ext._core.genes.association import build_model, infer, partial_spearman
from sccs_ext._core.statistics.multiple_testing import benjamini_hochberg, holm


@given(st.integers(0, 10**6), st.integers(15, 60), st.floats(0.3, 1))
def test_equals_ranking_and_regressing_densely(seed, n, density):
    rng = np.random.default_rng(seed)
    genes = rng.integers(-2, 6, (n, 5)) * (rng.random((n, 5)) < density) * 1.0
    genes[0] = 7
    genes[1] = 0
    scores = rng.random((n, 2))
    numeric = rng.integers(9, size=(n, 2))
    group = np.eye(3)[np.arange(n) % 3]
    design = np.column_stack([stats.rankdata(numeric, axis=0), group])
    ranks = stats.rankdata(np.hstack([genes, scores]), axis=0)
    expected = np.corrcoef((ranks - design @ np.linalg.lstsq(design, ranks)[0]).T)[:5, 5:]
    model = build_model(scores, numeric, group)
    assert partial_spearman(sparse.csc_matrix(genes), model) == pytest.approx(expected, abs=1e-9)
    assert model.df == n - 5 - 1


def test_p_values_and_intervals():
    rng = np.random.default_rng(0)
    none = np.empty((80, 0))
    score = rng.normal(size=(80, 1))
    genes = 0.5 * score + np.sqrt(0.75) * rng.normal(size=(80, 3))
    model = build_model(score, none, none)
    effect = partial_spearman(sparse.csc_matrix(genes), model)[:, 0]
    result = infer(effect, model, 0.95)
    assert result["pvalue"] == pytest.approx(stats.spearmanr(genes, score).pvalue[-1, :3])
    margin = 1.959964 * np.sqrt((1 + effect**2 / 2) / 77)
    assert result["ci_high"] == pytest.approx(np.tanh(np.arctanh(effect) + margin))


def test_a_perfect_match_of_five_is_not_infinitely_significant():
    values = np.arange(1.0, 6)[:, None]
    none = np.empty((5, 0))
    assert infer(np.ones(1), build_model(values, none, none), 0.95)["pvalue"] == pytest.approx([2 / 120])


def test_corrections_skip_nan():
    assert holm([0.04, np.nan, 0.01, 0.03]) == pytest.approx([0.06, np.nan, 0.03, 0.06], nan_ok=True)
    assert benjamini_hochberg([0.04, np.nan, 0.01, 0.03]) == pytest.approx([0.04, np.nan, 0.03, 0.04], nan_ok=True)
