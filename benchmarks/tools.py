"""The cost of the tools that build on a fit, in fits.

Usage: python benchmarks/tools.py [repeated] [star]
"""

import io
import sys
from functools import partial

import common
from common import header, row, seconds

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


def star():
    adata = sccs.datasets.furcation(1_000_000, fates=4, n_vars=0, n_neighbors=6)
    with common.quiet():
        sccs.tl.future_fate(adata, **common.SIMULATED)
    elapsed = seconds(lambda: sccs.pl.star(adata, return_fig=True).savefig(io.BytesIO(), format="pdf", dpi=300), 2)
    print(f"\nDrawing and saving the star of 1,000,000 cells: {elapsed:.1f} s")


if __name__ == "__main__":
    common.describe_machine()
    for part in sys.argv[1:] or ["repeated", "star"]:
        {"repeated": repeated, "star": star}[part]()
