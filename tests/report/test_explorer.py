"""`explore.html`, used in Chromium with the mouse and the keyboard."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import AWKWARD
from playwright.sync_api import expect, sync_playwright
from reports import report_without_images
from scipy import sparse

import sccs_ext as sccs
from sccs_ext.report import _explorer

FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
SCRIPT = "</script><img src=x onerror=document.title='run'>"
CONDITIONS = ["WT", SCRIPT]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture(scope="module")
def cells():
    adata = sccs.datasets.furcation(900, conditions=CONDITIONS, replicates=3, effect=2, n_vars=12, n_neighbors=15)
    adata.obsm["X_umap"] = adata.obsm["X_pca"][:, :2].copy()
    adata.obs["day"] = (adata.obs["latent_time"] > 0.4) + 1
    adata.obs["patient_name"] = "confidential"
    adata.var_names = [*adata.var_names[:-1], "<b>gene"]
    sccs.tl.future_fate(adata, "Root", dict(zip(AWKWARD, "ABC", strict=True)), time="day")
    sccs.tl.fate_genes(adata, n_draws=10)
    sccs.tl.screen(adata, "condition", control="WT", guide="replicate")
    return adata


@pytest.fixture(scope="module")
def file(cells, tmp_path_factory):
    """The page, alone in a folder."""
    written = report_without_images(cells, tmp_path_factory.mktemp("report")).with_name("explore.html")
    return shutil.copy(written, tmp_path_factory.mktemp("alone") / "explore.html")


@pytest.fixture
def opened(browser):
    """Open a page. It must raise no error, and ask for nothing but itself."""
    page = browser.new_page(viewport={"width": 1200, "height": 1000})
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith(("file:", "blob:")) or faults.append(request.url))

    def open_page(path):
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_page
    page.close()
    assert not faults


def on_screen(page, xy):
    """Give the pixels at which Plotly has drawn these places."""
    script = """xy => {
        const {xaxis, yaxis} = map._fullLayout, box = map.getBoundingClientRect();
        return xy.map(([x, y]) => [box.x + xaxis._offset + xaxis.l2p(x), box.y + yaxis._offset + yaxis.l2p(y)]);
    }"""
    return np.array(page.evaluate(script, np.asarray(xy, float).tolist()))


def expect_summary(page, adata, mask, kind):
    expect(page.locator("#count")).to_have_text(f"{mask.sum():,} {kind} cells")
    shown = [float(text.removesuffix("%")) for text in page.locator("#shares td").all_inner_texts()]
    assert shown == pytest.approx(list(100 * adata.obsm["sccs_cfa"][mask].mean()), abs=0.06)


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download their names").press("Enter")
    return download.value.path().read_text().splitlines()


def expect_colors(page, title, adata, values):
    """Each drawn point must have the value of the cell that lies there."""
    expect(page.locator("#title")).to_have_text(title)
    x, y, color = page.evaluate("[map.data[1].x, map.data[1].y, map.data[1].marker.color].map(v => [...v])")
    cell = np.linalg.norm(np.column_stack([x, y])[:, None] - adata.obsm["X_umap"], axis=2).argmin(axis=1)
    assert len(cell) == np.isfinite(values).sum()
    np.testing.assert_allclose(color, values[cell], atol=np.ptp(color) / 500)


def test_a_lasso_gives_the_cells_mean_shares_and_their_names(cells, file, opened):
    page = opened(file)
    expect_summary(page, cells, cells.obs["clusters"] == "Root", "root")
    pixels = on_screen(page, cells.obsm["X_umap"])
    across = np.sort(pixels[:, 0])[300:600]
    edge = across[np.diff(across).argmax() :][:2].mean()
    box = page.locator("#map").bounding_box()
    top, bottom, right = box["y"] + 28, box["y"] + box["height"] - 2, box["x"] + box["width"] - 2
    page.mouse.move(edge, bottom)
    page.mouse.down()
    for corner in [(right, bottom), (right, top), (edge, top)]:
        page.mouse.move(*corner, steps=3)
    page.mouse.up()
    inside = pixels[:, 0] > edge
    expect_summary(page, cells, inside, "selected")
    assert downloaded(page) == sorted(cells.obs_names[inside])
    assert page.evaluate("map._fullData.flatMap(trace => trace.selectedpoints).length") == inside.sum()

    page.select_option("#color", "Priming")
    page.get_by_label("Show only: condition").select_option(index=1)
    expect_summary(page, cells, inside & (cells.obs["condition"] == "WT"), "selected")
    page.get_by_role("button", name="Clear the selection").click()
    page.get_by_label("Show only: Day").select_option("1")
    root = cells.obs.eval("clusters == 'Root' and condition == 'WT' and day == 1")
    expect_summary(page, cells, root, "root")


def test_hovering_gives_a_cells_probabilities(cells, file, opened):
    page = opened(file)
    pixels = on_screen(page, cells.obsm["X_umap"])
    apart = np.sort(np.linalg.norm(pixels[:, None] - pixels, axis=2), axis=1)[:, 1]
    cell = np.argmax(apart * (cells.obs["clusters"] == "Root"))
    page.mouse.move(*pixels[cell], steps=2)
    expect(page.locator("#cell")).to_contain_text(f"{cells.obs_names[cell]} Day")
    for fate, share in zip(AWKWARD, cells.obsm["sccs_cfa"].iloc[cell], strict=True):
        expect(page.locator("#cell")).to_contain_text(f"Chance of {fate} (CFA): {share:.1%}")


def test_scores_labels_and_genes_colour_the_map(cells, file, opened):
    page = opened(file)
    expression = sparse.csr_matrix(cells.X).toarray()
    page.select_option("#color", "Forward movement (SOF)")
    expect_colors(page, "Forward movement (SOF)", cells, cells.obs["sccs_sof"].to_numpy())
    page.select_option("#color", "condition")
    expect_colors(page, "condition", cells, cells.obs["condition"].cat.codes.to_numpy())
    page.get_by_label("type a gene").fill(" MARKER_b")
    page.keyboard.press("Enter")
    expect_colors(page, "marker_B", cells, expression[:, cells.var_names.get_loc("marker_B")])
    page.get_by_label("type a gene").fill("Ins1")
    page.keyboard.press("Enter")
    expect(page.locator("#message")).to_contain_text("Ins1 is not among the 12 genes")

    table = page.locator("section", has_text="Genes that go with a fate")
    genes = sccs.get.genes(cells)
    for order in (genes["effect"].idxmin(), genes["effect"].idxmax()):
        table.get_by_role("button", name="effect").click()
        expect(table.locator("td").first).to_have_text(genes["gene"][order])
    table.get_by_role("searchbox").fill("<B>g")
    expect(table.locator("tbody tr")).to_have_count(3)
    table.get_by_role("button", name="<b>gene").first.click()
    expect_colors(page, "<b>gene", cells, expression[:, -1])
    screen = page.locator("section", has_text="Perturbations against the controls")
    expect(screen.locator("tbody tr")).to_have_count(len(sccs.get.screen(cells)))


def test_it_works_by_keyboard_in_a_narrow_window_and_labels_stay_text(cells, file, opened):
    page = opened(file)
    page.set_viewport_size({"width": 340, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 340 && map._fullLayout.width < 340")

    def tab_to(selector):
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"The Tab key does not reach {selector}")

    tab_to("#basis")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#map .annotation")).to_have_text(AWKWARD)
    tab_to("#color")
    page.keyboard.type("condition")
    expect(page.locator("#legend button")).to_have_text(CONDITIONS)
    tab_to("#map")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#cell")).to_contain_text("clusters: Root")
    tab_to("#legend button:last-child")
    page.keyboard.press("Space")
    on_the_star = cells.obs["sccs_segment"].notna()
    expect_summary(page, cells, on_the_star & (cells.obs["condition"] == SCRIPT), "selected")
    page.select_option("#color", "Priming")
    page.get_by_label("Select from").fill("0.5")
    page.keyboard.press("Enter")
    expect_summary(page, cells, on_the_star & (cells.obs["sccs_priming"] >= 0.5), "selected")
    assert page.title() != "run" and not page.locator("img, b").count()
    assert "patient_name" not in page.inner_html("#controls")


def test_many_cells_are_sampled_and_named_genes_are_kept(cells, opened, tmp_path, monkeypatch):
    monkeypatch.setattr(_explorer, "_MAX_CELLS", 200)
    monkeypatch.setattr(_explorer.genes, "_MAX_GENES", 4)
    page = opened(report_without_images(cells, tmp_path, genes="<b>gene").with_name("explore.html"))
    expect(page.locator("#sampled")).to_contain_text("200 of the 900 cells")
    held = page.locator("#genes option").evaluate_all("options => options.map(option => option.value)")
    assert held == ["<b>gene", *sccs.get.genes(cells, n=1)["gene"]]
    names = downloaded(page)
    expect_summary(page, cells, cells.obs_names.isin(names), "root")
    page.get_by_label("type a gene").fill("marker_B")
    page.keyboard.press("Enter")
    expect(page.locator("#title")).to_have_text("marker_B")
    page.locator("#map").press("ArrowRight")
    name, *lines = page.locator("#cell").inner_text().splitlines()
    shown = float(dict(line.rsplit(": ", 1) for line in lines)["marker_B"])
    assert shown == pytest.approx(sparse.csr_matrix(cells[name, "marker_B"].X).sum(), abs=0.03)


def test_genes_stop_at_the_room_and_an_unknown_one_is_refused(cells, file, tmp_path, monkeypatch):
    with pytest.raises(sccs.Missing, match="Did you mean 'marker_A'"):
        sccs.report(cells, tmp_path / "none", genes=["marker_a"])
    assert not (tmp_path / "none").exists()
    monkeypatch.setattr(_explorer, "_ROOM", 0)
    small = report_without_images(cells, tmp_path, genes=["marker_C"]).with_name("explore.html").read_text("utf-8")
    assert (small.count('"width": 1}'), file.read_text("utf-8").count('"width": 1}')) == (1, 12)


def test_the_table_of_cells_has_the_map_and_the_design(cells, tmp_path):
    adata = cells.copy()
    adata.obs = adata.obs.rename(columns={"condition": "status", "replicate": "mouse"})
    adata.obsm["X_mine"] = adata.obsm.pop("X_umap")
    sccs.tl.compare_conditions(adata, "status", "mouse", metrics="abundance")
    page = report_without_images(adata, tmp_path)
    table = pd.read_csv(tmp_path / "tables/cells.csv")
    np.testing.assert_allclose(table[["mine_1", "mine_2"]], adata.obsm["X_mine"], rtol=1e-6)
    for ours, theirs in {"clusters": "clusters", "day": "day", "obs_status": "status", "mouse": "mouse"}.items():
        assert list(table[ours].astype(str)) == list(adata.obs[theirs].astype(str))
    assert list(table["status"]) == list(adata.obs["sccs_status"]) and "patient_name" not in table

    text = page.read_text(encoding="utf-8")
    places = [
        'href="explore.html"',
        "The answer",
        "figures/fate_map.svg",
        "figures/screen.svg",
        "<h2>Genes",
        "<h2>Valid",
    ]
    assert sorted(places, key=text.index) == places and text.index("figures/") == text.index("figures/fate_map")
