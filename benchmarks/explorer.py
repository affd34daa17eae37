"""The size of `explore.html`, and how long Chromium takes to open it and to answer.

Usage: python benchmarks/explorer.py [CELLS ...]

The genes are dense noise and the cells' names random, which is the worst case for the file's size.
"""

import shutil
import sys
import tempfile
import uuid

import anndata as ad
import common
import numpy as np
from playwright.sync_api import sync_playwright

import sccs_ext as sccs

N_GENES = 500
FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def study(n_obs):
    cells = common.simulated(n_obs)
    noise = np.random.default_rng(0).random((n_obs, N_GENES), np.float32)
    adata = ad.AnnData(noise, obs=cells.obs, obsm=dict(cells.obsm), obsp=dict(cells.obsp), uns=cells.uns)
    adata.obs_names = [str(uuid.uuid4()) for _ in range(n_obs)]
    with common.quiet():
        sccs.tl.future_fate(adata, **common.SIMULATED)
        sccs.tl.fate_markers(adata)
    return adata


def measure(browser, path):
    page = browser.new_page()

    def timed(action, condition):
        return common.seconds(lambda: (action(), page.wait_for_function(condition), page.evaluate(PAINTED)))

    def type_gene():
        page.fill("#gene", page.locator("#genes option").first.get_attribute("value"))
        page.press("#gene", "Enter")

    opening = timed(lambda: page.goto(path.as_uri()), "() => 'ready' in document.body.dataset")
    coloring = timed(type_gene, "() => !document.querySelector('#scale').hidden")
    n_genes = page.locator("#genes option").count()
    page.close()
    return f"{path.stat().st_size / 1e6:.1f} MB", n_genes, f"{opening:.1f} s", f"{coloring:.1f} s"


if __name__ == "__main__":
    common.describe_machine()
    common.header("Cells", "Size", "Genes held", "Opens in", "Colours by a gene in")
    for size in [int(size) for size in sys.argv[1:]] or [10_000, 100_000]:
        with tempfile.TemporaryDirectory() as folder:
            page = sccs.report(study(size), folder).with_name("explore.html")
            with sync_playwright() as playwright:
                chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
                common.row(f"{size:,}", *measure(chromium, page))
