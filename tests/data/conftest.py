import pytest

import sccs_ext as sccs


@pytest.fixture
def refused():
    """The fit refuses and leaves no trace, and preflight lists the same finding."""
    from helpers import SIMULATED, refuses

    def check(adata, code, match, **options):
        error = refuses(adata, match, sccs.tl.future_fate, **SIMULATED | options)
        report = sccs.pp.preflight(adata, **SIMULATED | options)
        assert not report.ok
        assert [code, "error", str(error)] in report.table.to_numpy().tolist()

    return check


@pytest.fixture
def normal(fit):
    """The fit gives what it gives on the clean data. A matrix keeps its weights, so is held to the original model."""
    from helpers import SIMULATED

    def check(adata, **options):
        if "transition" in options:
            options = {"model": "original"} | options
        clean = fit
        if "model" in options or "ordering" in options:
            clean = sccs.tl.future_fate(
                fit, **SIMULATED, model=options.get("model", "auto"), ordering="latent_time", copy=True
            )
        sccs.tl.future_fate(adata, **SIMULATED | options)
        ours, expected = (sccs.get.cells(data, ["cfa", "dfr", "sof"]).to_numpy() for data in (adata, clean))
        assert ours == pytest.approx(expected, abs=1e-9)

    return check
