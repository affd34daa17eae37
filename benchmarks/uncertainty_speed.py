"""Time of `fate_uncertainty` with 100 draws, as the cells grow, and beside another version of the package.

Usage: python benchmarks/uncertainty_speed.py [folder that holds another version's sccs_ext]
"""

import json
import os
import subprocess
import sys
import time

import common
from common import header, quiet, row

import sccs_ext as sccs

SIZES = (10_000, 100_000)


def measure(n_obs, n_draws=100, **options):
    """Seconds on the clock, and of the processor."""
    adata = common.simulated(n_obs)
    with quiet():
        sccs.tl.future_fate(adata, **common.SIMULATED, **options)
    start = time.process_time()
    elapsed = common.seconds(lambda: sccs.tl.fate_uncertainty(adata, n_draws=n_draws))
    return elapsed, time.process_time() - start


def warm_times(**options):
    measure(6_000, n_draws=2, **options)
    return [measure(n_obs, **options) for n_obs in SIZES]


def times_of(folder):
    environment = os.environ | {"PYTHONPATH": folder}
    return json.loads(subprocess.check_output([sys.executable, __file__, "--json"], env=environment))


if __name__ == "__main__":
    if sys.argv[1:] == ["--json"]:
        print(json.dumps(warm_times()))
        sys.exit()
    common.describe_machine()
    header("100 draws: clock (processor)", *(f"{n_obs:,} cells" for n_obs in SIZES))
    for model in ("auto", "original"):
        row(model, *(f"{clock:.1f} s ({cpu:.1f} s)" for clock, cpu in warm_times(model=model)))
    for folder in sys.argv[1:]:
        row("other version", *(f"{clock:.1f} s ({cpu:.1f} s)" for clock, cpu in times_of(folder)))
