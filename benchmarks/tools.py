"""The cost of the tools that build on a fit, in fits; and of gene association, beside scCS.

Usage: python benchmarks/tools.py [repeated] [genes] [star]
"""

import io
import sys
from functools import partial

import anndata as ad
import common
import numpy as np
from common import header, row, seconds
from scipy import sparse

import sccs_ext as sccs


def repeated():
    adata = common.simulated(100_000, conditions=2, replicates=6)
    fit = partial(sccs.tl.future_fate, adata, **common.SIMULATED)
    jobs = {
        "`sensitivity`, 6 x 4 and equal counts": partial(sccs.tl.sensitivity, adata),
        "`compare_conditions`, 12 replicates": partial(sccs.tl.compare_conditions, adata, "condition", "replicate"),
        "`fate_uncertainty`, 100 draws": partial(sccs.tl.fate_uncertainty, adata, n_draws=100),
    }
    header("At 100,000 cells", "Time", "In fits", "Extra memory")
    for name, job in jobs.items():
        one = seconds(fit, 5)
        elapsed = seconds(job, 2)
        row(name, f"{elapsed:.1f} s", f"{elapsed / one:.1f}", f"{common.allocated(job) / 1e9:.2f} GB")


def with_genes(n_root, n_genes):
    """A fit whose root has about so many cells, with random expression that is 10% non-zero."""
    base = sccs.datasets.furcation(int(n_root / 0.4), fates=4, n_vars=0, n_neighbors=10)
    rng = np.random.default_rng(0)
    each = n_genes // 10
    indices = (np.arange(each, dtype=np.int32) * 10 + rng.integers(10, size=(base.n_obs, each), dtype=np.int32)).ravel()
    values = rng.standard_exponential(indices.size, dtype=np.float32)
    matrix = sparse.csr_matrix((values, indices, np.arange(base.n_obs + 1) * each), shape=(base.n_obs, n_genes))
    adata = ad.AnnData(matrix, base.obs, uns=base.uns)
    sccs.tl.future_fate(adata, **common.SIMULATED)
    return adata


def genes():
    header("Root cells x genes", "`fate_genes`", "Extra memory", "scCS")
    for n_root, n_genes in ((2_000, 5_000), (50_000, 20_000)):
        adata = with_genes(n_root, n_genes)
        peer = ""
        job = partial(sccs.tl.fate_genes, adata)
        ours = seconds(job, 2)
        memory = common.allocated(job)
        if common.HAS_SCCS and n_root < 10_000:
            with common.quiet():
                model = common.peer_fit(adata, **common.SIMULATED)
                model.score(verbose=False)
            elapsed = seconds(model.get_commitment_associated_genes, 2)
            peer = f"{elapsed:.3g} s ({elapsed / ours:.0f}x)"
        row(f"{n_root:,} x {n_genes:,}", f"{ours:.2g} s", f"{memory / 1e9:.2f} GB", peer)


def star():
    adata = sccs.datasets.furcation(1_000_000, fates=4, n_vars=0, n_neighbors=6)
    with common.quiet():
        sccs.tl.future_fate(adata, **common.SIMULATED)
    elapsed = seconds(lambda: sccs.pl.star(adata, return_fig=True).savefig(io.BytesIO(), format="pdf", dpi=300), 2)
    print(f"\nDrawing and saving the star of 1,000,000 cells: {elapsed:.1f} s")


if __name__ == "__main__":
    common.describe_machine()
    for part in sys.argv[1:] or ["repeated", "genes", "star"]:
        {"repeated": repeated, "genes": genes, "star": star}[part]()
