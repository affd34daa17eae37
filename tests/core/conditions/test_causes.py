import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sccs_ext._core.conditions.causes import mixing, steering


@given(st.integers(0, 10**6))
def test_steering_against_its_definition(seed):
    rng = np.random.default_rng(seed)
    cosines = rng.uniform(-1, 1, (30, 30)) * (rng.random((30, 30)) < 0.5) * (1 - np.eye(30))
    cosines[3] = 0
    cfa = rng.dirichlet(np.ones(3), 30)
    cfa[7] = np.nan
    root = np.arange(30) < 18
    aim = np.full((30, 3), np.nan)
    for cell in np.flatnonzero(root & cosines.any(axis=1)):
        edges = (cosines[cell] != 0) & ~np.isnan(cfa[:, 0])
        aim[cell] = np.corrcoef(cosines[cell, edges], cfa[edges].T)[0, 1:]
    around = np.array([np.nanmean(aim[row != 0], axis=0) if row.any() else aim[3] for row in cosines[root]])
    parts = [sparse.csr_matrix(np.maximum(cosines, 0)), sparse.csr_matrix(np.minimum(cosines, 0))]
    assert steering(parts, cfa, root) == pytest.approx(aim[root] - around, nan_ok=True)


def test_mixing_is_one_for_mixed_groups_and_zero_for_one_apart():
    group = np.repeat([0, 1, 2], [40, 20, 20])
    everyone = np.ones(80, bool)
    assert mixing([sparse.csr_matrix(np.ones((80, 80)))], group, everyone) == pytest.approx([1, 1, 1])
    edges = sparse.block_diag([np.ones((60, 60)), np.ones((20, 20))], format="csr")
    assert mixing([edges], group, everyone) == pytest.approx([(1 / 3) / (1 / 2), (2 / 3) / (3 / 4), 0])
