import io
import os
import re
import shutil
import subprocess
import warnings
from html import unescape

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from courses import COURSE, days_apart
from fits import with_a_false_fate, without_velocity
from helpers import AWKWARD, SIMULATED, refuses, reloaded, snapshot
from hypothesis import given
from hypothesis import strategies as st
from reports import report_without_images

import sccs_ext as sccs
from sccs_ext._store.fit import Fit
from sccs_ext.report._csv import csv
from sccs_ext.report._files import Files, Picture, saved
from sccs_ext.report._methods import fit_methods
from sccs_ext.report._parts import number
from sccs_ext.report._terms import defined, percent, plain, prose


def headings(page):
    return re.findall(r"<h2>(.*?)</h2>", page)


def opening(path):
    """What a reader sees before unfolding anything."""
    body = path.read_text(encoding="utf-8").split("<body>")[1]
    return unescape(
        re.sub(r"<details.*?</details>\n</div></div>|<.*?>", "", body.split('<div id="more">')[0], flags=re.S)
    )


def methods(path):
    return unescape(re.search('<p class="methods">(.*?)</p>', path.read_text(encoding="utf-8"))[1])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_pancreas_after_a_bare_fit_and_a_reload(pancreas_fit, tmp_path):
    adata = reloaded(pancreas_fit, tmp_path)
    before = snapshot(adata)
    path = report_without_images(adata, tmp_path / "new" / "report")
    page = unescape(path.read_text(encoding="utf-8"))
    assert snapshot(adata) == before and not plt.get_fignums()
    assert headings(page) == [
        "The answer",
        "How far it can be trusted",
        "Methods",
        "Scores",
        "Population",
        "Validation",
        "Sensitivity",
        "Findings",
        "Inputs",
        "Versions",
    ]
    for fact in (
        "dynamical",
        "Ngn3 high EP and Pre-endocrine",
        "latent_time",
        "after 64 steps on average",
        "0.9 quantile",
        "Alpha 49, Beta 60",
        "lean to Beta (82%)",
        ">0.656<",
        ">0.519<",
        ">0.211<",
        ">0.040<",
        "fate_leans_elsewhere",
        "Not tested",
        "session_info",
    ):
        assert fact in page
    assert "is not tested on the data" in opening(path)
    assert "90% of the cells of 'Alpha' lean to another fate, mostly 'Beta'." in opening(path)
    assert "model=" not in opening(path) and page.split('<div id="more">')[0].count("<figure>") == 1
    assert "the direction in which the RNA velocity points" in page and "`" not in page
    cells = pd.read_csv(tmp_path / "new/report/tables/cells.csv", index_col="cell")
    assert cells["cfa_Beta"].to_numpy() == pytest.approx(adata.obs["sccs_cfa_Beta"].to_numpy(), abs=1e-9)
    assert {"star_x", "star_y", "dominant_fate_color"} <= set(cells)


def test_the_whole_study_in_a_browser(study, tmp_path):
    path = sccs.report(reloaded(study, tmp_path), tmp_path / "out", title="<b>x")
    page = path.read_text(encoding="utf-8")
    assert headings(page)[3:14] == [
        "Conditions",
        "Genes",
        "Scores",
        "Population",
        "Instantaneous mode",
        "Competing rates",
        "VeloViz",
        "Validation",
        "Calibration",
        "Sensitivity",
        "State and uncertainty",
    ]
    assert not re.search("<b>|<i>|<script", page) and page.count("what is uncertain here is") == 6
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
        [...document.images].filter(image => image.checkVisibility()).length,
    ]</script>"""
    (tmp_path / "alone.html").write_text(page + probe, encoding="utf-8")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--dump-dom",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "alone.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120).stdout
    assert f"<title>{page.count('<img')},true,4,2</title>" in dom


def test_it_replaces_only_its_own_files(fit, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    refuses(fit, "report.html.*Nothing was written", report_without_images, tmp_path)
    (tmp_path / "report.html").rename(tmp_path / "notes.txt")
    sccs.tl.sensitivity(fit, horizons=8, anchor_quantiles=0.9)
    report_without_images(fit, tmp_path)

    (tmp_path / "figures/sensitivity.svg").write_text("retouched")
    before = contents(tmp_path)
    refuses(fit, "figures/sensitivity.svg", report_without_images, tmp_path)
    assert contents(tmp_path) == before

    sccs.tl.future_fate(fit, "Root", ["A", "B"], competing="C")
    assert "Walks also ended at C" in report_without_images(fit, tmp_path).read_text(encoding="utf-8")
    assert [path.name for path in tmp_path.rglob("sensitivity*")] == ["sensitivity.svg"]
    assert (tmp_path / "notes.txt").read_text() == "mine"
    refuses(fit, "is a file", report_without_images, tmp_path / "notes.txt")


def test_a_subset_of_the_other_mode(sim, tmp_path):
    sccs.tl.instantaneous(sim, **SIMULATED)
    page = report_without_images(sim[sim.obs["clusters"] != "Root"], tmp_path, key="sccs_instant").read_text(
        encoding="utf-8"
    )
    assert "subset or reordered" in page and "cannot tell" in page and "next step was scored" in page


def plain_text(path):
    return unescape(re.sub("</?code>", "", path.read_text(encoding="utf-8")))


def test_it_opens_with_the_verdict_and_no_code(sim, tmp_path):
    adata = with_a_false_fate(sim)
    path = report_without_images(adata, tmp_path)
    assert re.search(r"D \(\d+%[^)]*, not trustworthy\)", opening(path))
    assert re.search("Do not rely on the numbers for [A-D, and]*D", opening(path))
    assert not re.search(r"DFR|FFS|SOF|NaN|sccs\.|=", opening(path))
    page = plain_text(path)
    assert adata.uns["sccs"]["model"]["arguments"] in page
    warned = sccs.get.findings(adata).query("level == 'warning'")["message"].str.replace("`", "")
    assert len(warned) and all(message in page.split('<div id="more">')[0] for message in warned)
    assert len(pd.read_csv(tmp_path / "tables/validation.csv")) == len(sccs.get.validation(adata))


def test_a_knockout_is_the_answer(tmp_path):
    adata = sccs.datasets.furcation(1200, conditions=["WT", "KO"], replicates=4, n_vars=0, n_neighbors=15)
    sccs.tl.future_fate(adata, **SIMULATED)
    sccs.tl.compare_conditions(adata, "condition", "replicate", metrics="abundance")
    null = opening(report_without_images(adata, tmp_path))
    assert "WT and KO found no clear difference in each fate's share" in null and "4 of WT and 4 of KO" in null

    # Most cells of "B" in the knockout are given to a control mouse instead.
    obs = adata.obs
    moved = (obs["clusters"] == "B") & (obs["condition"] == "KO") & (np.arange(adata.n_obs) % 6 > 0)
    controls = obs["replicate"][obs["condition"] == "WT"].unique()
    obs.loc[moved, "replicate"] = np.resize(np.asarray(controls), moved.sum())
    obs.loc[moved, "condition"] = "WT"
    sccs.tl.compare_conditions(adata, "condition", "replicate", metrics="abundance")
    path = report_without_images(adata, tmp_path)
    page = path.read_text(encoding="utf-8")
    assert "differ between WT and KO?</h1>" in page
    assert re.search('"lead">In KO compared with WT, B cells are a smaller share', page)
    assert re.findall(r"figures/(\w+)\.pdf", page)[:2] == ["fate_map", "causes"] and page.count("causes.pdf") == 1


def test_a_change_in_steering_alone_is_in_the_first_line(tmp_path):
    adata = sccs.datasets.furcation(1200, conditions=["WT", "KO"], replicates=5, effect=3, n_vars=0, n_neighbors=15)
    sccs.tl.future_fate(adata, **SIMULATED)
    sccs.tl.compare_conditions(adata, "condition", "replicate", metrics="steering")
    page = report_without_images(adata, tmp_path).read_text(encoding="utf-8")
    assert re.search('"lead">[^<]*points (more|less) towards', page)


def test_a_fate_that_was_not_named_is_in_the_answer_and_the_methods(sim, tmp_path):
    sccs.tl.future_fate(sim, "Root", ["A", "B"])
    path = report_without_images(sim, tmp_path)
    share = sim.obsm["sccs_probability"]["C"][sim.obs["clusters"] == "Root"].mean()
    assert f"a {share:.0%} chance of ending in C" in opening(path)
    assert "Walks also ended at C, as a competing outcome" in methods(path)
    assert set(re.findall(r"\b[A-Z]{2,}\b", methods(path))) == {"CFA", "RNA"}
    assert methods(path).count("Conditional Fate Affinity (CFA, ") == 1 and "<code>" not in methods(path)


def test_days_and_clones_are_in_the_verdict_and_the_methods(tmp_path):
    adata = days_apart()
    sccs.tl.future_fate(adata, **COURSE, clones="clone")
    sccs.tl.calibration(adata, clones="clone")
    path = report_without_images(reloaded(adata, tmp_path), tmp_path / "report")
    used = sccs.get.validation(adata).query("used").iloc[0]
    assert f"{used['n_clones']} barcoded clones" in opening(path) and "were seen to become" not in opening(path)
    assert f"scored {used['held_out_skill']:.2f}" in opening(path) and "not lineage tracing" not in opening(path)
    assert "sampled at 2 times" in methods(path) and f"regularisation) of {used['blur']:g}" in methods(path)
    assert "progress between days" in methods(path) and "pseudotime" not in methods(path)
    assert len(pd.read_csv(path.parent / "tables/flow.csv")) == len(sccs.get.flow(adata))


def test_few_clones_get_one_verdict_that_says_so(tmp_path):
    adata = days_apart()
    code = adata.obs["clone"].cat.codes
    sccs.tl.future_fate(adata, **COURSE)
    sccs.tl.calibration(adata, clones=code.where(code < 12))
    judged = opening(report_without_images(adata, tmp_path / "judged"))
    sccs.tl.future_fate(adata, **COURSE, clones=code.where(code < 35).sample(frac=1, random_state=0).to_numpy())
    fitted = opening(report_without_images(adata, tmp_path / "fitted"))
    assert "cells of day 2 were seen" in judged and "Their clones are too few to tell." in judged
    assert fitted.count("These clones are too few to tell.") == 1 and "So nothing shows" not in fitted


def test_abbreviations_are_explained_but_labels_stay_as_typed():
    labels = ["RC", "early SOF cells"]
    assert plain("CFA of RC and early SOF cells: SOF, `anchors`", labels) == (
        "fate probability of RC and early SOF cells: forward movement, `anchors`"
    )
    assert re.fullmatch(
        r"RC has a Discounted Fate Reach \(DFR, [^()]+\), a DFR", defined("RC has a DFR, a DFR", labels)
    )
    assert list(map(percent, [0, 0.001, 0.5, 0.999, 1])) == ["0%", "<1%", "50%", ">99%", "100%"]


def test_the_methods_name_what_the_walks_were_made_from(sim, tmp_path):
    class PseudotimeKernel:
        transition_matrix = sccs.pp.transition_matrix(sim, copy=True).obsp["sccs_transition"]

    sccs.tl.future_fate(sim, **SIMULATED, transition=PseudotimeKernel())
    assert "transition matrix (the PseudotimeKernel" in " ".join(fit_methods(Fit(sim, "sccs")))
    sim = without_velocity(sim)
    sccs.tl.future_fate(sim, **SIMULATED, model="ordering")
    page = plain_text(report_without_images(sim, tmp_path))
    assert "The walks used no RNA velocity" in page and "with the velocity" not in page


def test_numbers_have_one_format():
    values = [0.5, 0.03961, -0.0, 1.0, 3.21e-6, 1234.5, 1234, float("nan")]
    assert list(map(number, values)) == ["0.500", "0.040", "0.000", "1.000", "3.2e-06", "1,234.500", "1,234", "–"]


@given(st.text("a`<&", min_size=2, max_size=6).filter(lambda label: label.strip("`")))
def test_backticks_become_code_but_labels_stay_as_typed(label):
    html = prose(f"{label!r} failed: run `f(x<1)`.", labels=[label])
    assert unescape(html) == f"{label!r} failed: run <code>f(x<1)</code>." and html.count("<") == 2


def test_a_pdf_keeps_its_text_as_text_in_any_script():
    figure, ax = plt.subplots()
    ax.set(title="Beta", xlabel="β клетки")
    with warnings.catch_warnings(action="error"):  # as for a glyph that the font lacks
        pdf = saved(figure)["pdf"]
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf


@given(
    st.lists(
        st.tuples(st.none() | st.sampled_from(["", "é", "a,b", '"', "a\nb"]), st.floats(), st.integers(-9, 9)),
        max_size=6,
    )
)
def test_tables_are_written_as_pandas_writes_them(rows):
    table = pd.DataFrame(rows, columns=["a,b", "x", "n"]).astype({"x": float})
    table = table.assign(x=table["x"] + 0.0, label=pd.Categorical(table["a,b"]), flag=table["n"] > 0)
    assert csv(table) == table.to_csv(index=False, float_format="%.10g", lineterminator="\n").encode("utf-8-sig")


def cloud():
    figure, ax = plt.subplots(figsize=(2, 1.5), layout="constrained")
    xy = np.random.default_rng(0).random((2, 300))
    ax.scatter(*xy, c=plt.cm.viridis(xy[1]))
    ax.set(xlim=(0.2, 2), aspect="equal")
    return figure


def test_a_cloud_is_the_image_that_matplotlib_would_make():
    def image(svg):
        tag = re.search(rb"<image.*?/>", svg, flags=re.S)[0]
        return re.search(rb"base64,(.*?)\"", tag, flags=re.S)[1], re.findall(rb' (?:x|y|width|height)="(.*?)"', tag)

    figure = cloud()
    figure.get_layout_engine().execute(figure)
    figure.set_layout_engine(None)
    figure.axes[0].collections[0].set_rasterized(True)
    expected = io.BytesIO()
    figure.savefig(expected, format="svg", dpi=200)
    assert image(saved(cloud())["svg"]) == image(expected.getvalue())


def test_figures_are_saved_in_the_users_style():
    with plt.rc_context({"savefig.facecolor": "#abcdef"}):
        files = Files(pictures={"a": Picture(path="a", name="a", plot=cloud)}).make()
    assert b"#abcdef" in files["a.svg"]


def test_a_figure_that_has_too_few_cells_is_left_out(fit, tmp_path):
    page = report_without_images(fit[fit.obs["clusters"] == "A"][:3].copy(), tmp_path).read_text(encoding="utf-8")
    assert "<code>pl.trends</code> is left out" in page and (tmp_path / "explore.html").exists()
