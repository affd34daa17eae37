"""The time that a report takes after a bare fit on the pancreas.

Usage: python benchmarks/report.py [other checkout ...]

Each checkout, such as one of an earlier release, is timed in a new process, in turn with this one.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common

import sccs_ext as sccs


def measure():
    """CPU seconds of the first report in a process and of the best later one, and the number of figures."""
    adata = common.pancreas()
    with common.quiet():
        sccs.tl.future_fate(adata, **common.PANCREAS)
    times = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            start = time.process_time()
            sccs.report(adata, folder)
            times.append(time.process_time() - start)
            n_figures = len(list(Path(folder).glob("figures/*.pdf")))
    return times[0], min(times[1:]), n_figures


def compare(checkouts):
    common.describe_machine()
    common.header("Checkout", "First report", "Later reports", "Figures")
    for checkout in checkouts:
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        printed = subprocess.check_output([sys.executable, __file__, "--measure"], env=environment, text=True)
        first, later, n_figures = json.loads(printed.splitlines()[-1])
        common.row(checkout.name, f"{first:.1f} s", f"{later:.1f} s", n_figures)


if __name__ == "__main__":
    if sys.argv[1:] == ["--measure"]:
        print(json.dumps(measure()))
    else:
        compare([Path(__file__).resolve().parents[1], *(Path(name).resolve() for name in sys.argv[1:])])
