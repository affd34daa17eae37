import os
import re
import shutil
import subprocess
from html import unescape

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from helpers import AWKWARD, SIMULATED, refuses, reloaded, snapshot

import sccs_ext as sccs


def headings(page):
    return re.findall(r"<h2>(.*?)</h2>", page)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_pancreas_after_a_bare_fit_and_a_reload(pancreas_fit, tmp_path):
    adata = reloaded(pancreas_fit, tmp_path)
    before = snapshot(adata)
    page = unescape(sccs.report(adata, tmp_path / "new" / "report").read_text(encoding="utf-8"))
    assert snapshot(adata) == before and not plt.get_fignums()
    assert headings(page) == [
        "Scores",
        "Findings",
        "Inputs",
        "Validation",
        "Population",
        "Sensitivity",
        "Methods",
        "Versions",
    ]
    for fact in (
        "dynamical",
        "Ngn3 high EP and Pre-endocrine",
        "latent_time",
        "horizon of 64 steps",
        "0.9 quantile",
        "Alpha 49, Beta 60",
        "lean most to Beta (mean CFA 0.82)",
        ">0.656<",
        ">0.519<",
        ">0.211<",
        ">0.0396<",
        "fate_leans_elsewhere",
        "Not tested",
        "session_info",
    ):
        assert fact in page
    cells = pd.read_csv(tmp_path / "new/report/tables/cells.csv", index_col="cell")
    assert cells["cfa_Beta"].to_numpy() == pytest.approx(adata.obs["sccs_cfa_Beta"].to_numpy(), abs=1e-9)


def test_the_whole_study_in_a_browser(study, tmp_path):
    path = sccs.report(reloaded(study, tmp_path), tmp_path / "out", title="<b>x")
    page = path.read_text(encoding="utf-8")
    assert headings(page)[6:13] == [
        "Genes",
        "Conditions",
        "State and uncertainty",
        "Instantaneous mode",
        "Competing rates",
        "Calibration",
        "VeloViz",
    ]
    assert not re.search("<b>|<i>|<script", page) and page.count("What is random:") == 6
    assert all(source.startswith("data:") for source in re.findall(r'src="(.{5})', page))
    linked = {path.parent / link for link in re.findall(r'href="((?:tables|figures)/.*?)"', page)}
    assert linked == set(path.parent.glob("*/*"))
    for table in path.parent.glob("tables/*.csv"):
        values = pd.read_csv(table).to_numpy().ravel()
        assert not any(isinstance(value, str) and value.startswith(tuple("=+-@")) for value in values), table
    assert list(pd.read_csv(path.parent / "tables/anchors.csv")["fate"]) == [AWKWARD[0], "'=1+1", AWKWARD[2]]

    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not installed")
    # The page goes alone into another folder, and a script notes what the browser made of it.
    probe = """<script>onload = () => document.title = [
        [...document.images].filter(image => image.naturalWidth).length,
        document.body.scrollWidth <= innerWidth,
        document.querySelector("h1").innerText.length,
    ]</script>"""
    (tmp_path / "alone.html").write_text(page + probe, encoding="utf-8")
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--dump-dom",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "alone.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120).stdout
    assert f"<title>{page.count('<img')},true,4</title>" in dom


def test_it_replaces_only_its_own_files(fit, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    refuses(fit, "report.html.*Nothing was written", sccs.report, tmp_path)
    (tmp_path / "report.html").rename(tmp_path / "notes.txt")
    sccs.tl.sensitivity(fit, horizons=8, anchor_quantiles=0.9)
    sccs.report(fit, tmp_path)

    (tmp_path / "figures/sensitivity.svg").write_text("retouched")
    before = contents(tmp_path)
    refuses(fit, "figures/sensitivity.svg", sccs.report, tmp_path)
    assert contents(tmp_path) == before

    sccs.tl.future_fate(fit, "Root", ["A", "B"], competing="C")
    assert "Walks also ended at C" in sccs.report(fit, tmp_path).read_text(encoding="utf-8")
    assert [path.name for path in tmp_path.rglob("sensitivity*")] == ["sensitivity.svg"]
    assert (tmp_path / "notes.txt").read_text() == "mine"
    refuses(fit, "is a file", sccs.report, tmp_path / "notes.txt")


def test_a_subset_of_the_other_mode(sim, tmp_path):
    sccs.tl.instantaneous(sim, **SIMULATED)
    page = sccs.report(sim[sim.obs["clusters"] != "Root"], tmp_path, key="sccs_instant").read_text(encoding="utf-8")
    assert "subset or reordered" in page and "next step was scored" in page
