import anndata as ad
import matplotlib
import pytest
from helpers import ORIGINAL, PANCREAS, SIMULATED, shared, whole_study
from hypothesis import settings

import sccs_ext as sccs

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def copied(name, build):
    """A fixture that is built once, and that each test gets a copy of."""
    built = []

    @pytest.fixture(name=name)
    def fixture():
        if not built:
            built.append(build())
        return built[0].copy()

    return fixture


def read_pancreas():
    return ad.read_h5ad(shared("data/pancreas_velocity.h5ad"))


def simulate(**options):
    return sccs.datasets.furcation(900, n_vars=20, n_neighbors=15, **options)


pancreas = copied("pancreas", read_pancreas)
pancreas_fit = copied(
    "pancreas_fit", lambda: sccs.tl.future_fate(read_pancreas(), **PANCREAS, model="original", copy=True)
)
sim = copied("sim", simulate)
original_fit = copied("original_fit", lambda: sccs.tl.future_fate(simulate(), **ORIGINAL, copy=True))
study = copied("study", whole_study)
fit = copied("fit", lambda: sccs.tl.future_fate(simulate(), **SIMULATED, copy=True))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
