import numpy as np
import pandas as pd
import pytest
from courses import COURSE, course, days_that_overlap
from reports import report_without_images

import sccs_ext as sccs
from sccs_ext._analysis.course.observed import FitWithoutSisters


def root_cfa(adata, **options):
    sccs.tl.future_fate(adata, **COURSE | options)
    return adata.obs["sccs_cfa_A"][adata.obs["clusters"] == "Root"].mean()


def test_a_rate_is_for_one_day_however_time_is_spelt():
    adata = course(growth=0.4)
    expected = root_cfa(adata, growth="true_growth")
    day = adata.obs["day"]
    for time in ((24 * day).map("{:g}h".format), 1706572800 + 86400 * day):
        assert root_cfa(adata, time=time, growth="true_growth") == pytest.approx(expected, abs=1e-4)


def test_moscots_factors_without_the_last_day_give_the_result():
    adata = course(days=(2, 4, 6), growth=0.4)
    expected = root_cfa(adata, growth="true_growth")
    adata.obs["prior_growth_rates"] = np.exp(adata.obs["true_growth"]).mask(adata.obs["day"] == 6)
    assert root_cfa(adata, growth="prior_growth_rates") == pytest.approx(expected, abs=0.03)


def test_commitment_by_day_is_not_read_from_sisters():
    adata = days_that_overlap()
    # Each clone takes one fate, so sisters make the first day's cells sure.
    rng = np.random.default_rng(0)
    fate = adata.obsm["true_probability"].to_numpy().argmax(axis=1)
    adata.obs["clone"] = 3 * rng.integers(30, size=adata.n_obs) + fate
    sccs.tl.future_fate(adata, **COURSE, clones="clone")
    root = adata.obs["clusters"] == "Root"
    stored = (adata.obs["sccs_status"] == "committed")[root].groupby(adata.obs["day"]).mean()
    sure = (adata.obsm["sccs_without_sisters"].max(axis=1) >= 0.8)[root].groupby(adata.obs["day"]).mean()
    shown = sccs.get.composition(adata, by="status", groupby="day").query("part == 'committed'")["share"]
    assert stored.iloc[0] > shown.iloc[0] + 0.3
    assert list(shown) == pytest.approx(list(sure), abs=0.05)
    summary = sccs.get.summary(adata, groupby="day", full=True).query("segment == segment.iloc[0] and fate == 'A'")
    assert list(summary["committed"]) == pytest.approx(list(shown))
    assert sccs.get.trends(adata, "ffs")["mean"][0] < 0.3
    figure = sccs.pl.composition(adata, groupby="day", return_fig=True)
    assert any("without their own sisters" in text.get_text() for text in figure.texts)


def test_cells_that_no_sister_has_sharpened_keep_their_scores():
    adata = days_that_overlap()
    code = adata.obs["clone"].cat.codes
    sccs.tl.future_fate(adata, **COURSE | {"fates": ["A", "B"]}, competing=["C"], clones=code.where(code < 5))
    names = ["cfa_A", "probability_C", "dfr", "ffs", "rc", "priming", "status", "dominant_fate"]
    fit = FitWithoutSisters(adata, "sccs")
    again = pd.DataFrame({name: fit.column(name) for name in names})
    pd.testing.assert_frame_equal(again, sccs.get.cells(adata)[names], atol=1e-6)


def test_the_reports_calibration_leaves_the_verdict_to_the_fit(tmp_path):
    adata = days_that_overlap()
    sccs.tl.future_fate(adata, **COURSE, clones="clone")
    sccs.tl.calibration(
        adata, clones="clone", population=(adata.obs["clone"].cat.codes < 12) & (adata.obs["clusters"] == "Root")
    )
    assert "clones_few" in set(sccs.get.findings(adata, key="sccs_calibration")["code"])
    path = report_without_images(adata, tmp_path / "report")
    page = path.read_text(encoding="utf-8")
    assert "The verdict on the clones is at the top" in page and "foretells their fates" not in page
    assert pd.read_csv(path.parent / "tables/calibration.csv")["day"].nunique() > 1
