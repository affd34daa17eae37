"""The tools on observed outcomes, in the report."""

from collections.abc import Iterator

from sccs_ext import get, pl
from sccs_ext._store.fit import Fit
from sccs_ext._utils.findings import in_words
from sccs_ext.report._course import repeats_clone_check
from sccs_ext.report._fit import list_findings, meaning
from sccs_ext.report._parts import Record, Section, Tool


def _competing_rates_section(section: Section, fit: Fit, record: Record) -> None:
    meaning(section, record["meaning"])
    list_findings(section, record["diagnostics"])
    section.figure("rates", f"From {record['params']['n_cells']:,} followed cells.", pl.rates)
    section.table("rates", get.rates(fit.adata, key=section.key))
    section.table("incidence", get.incidence(fit.adata, key=section.key), link_only=True)


def _competing_rates_methods(fit: Fit, record: Record) -> Iterator[str]:
    params = record["params"]
    yield (
        f"Constant competing rates were estimated from {params['n_cells']:,} followed cells ({params['n_censored']:,} "
        "censored) under Jeffreys' prior, and their constancy was checked by posterior prediction."
    )


def _calibration_section(section: Section, fit: Fit, record: Record) -> None:
    meaning(section, record["meaning"])
    found = record["diagnostics"]
    if repeats_clone_check(fit, record):
        section.text("The verdict on the clones is at the top of this page. Here they are fate by fate.")
        found = found[~found["code"].isin(["prediction_unskilled", "clones_few"])]
    list_findings(section, found)
    table = get.calibration(fit.adata, key=section.key)
    section.figure(
        "calibration",
        "Points lie on the diagonal if fates occur as often as predicted.",
        pl.calibration,
        n_panels=len(table),
    )
    if "day" in table:
        section.text("The first day is the fair test. Later cells have parted from their sisters, and score low.")
    section.table("calibration", get.calibration(fit.adata, day="all", key=section.key), table)
    section.table("reliability", get.reliability(fit.adata, day="all", key=section.key), link_only=True)


def _calibration_methods(fit: Fit, record: Record) -> Iterator[str]:
    unit = " Each clone counted once, and errors are between clones." if "n_clones" in record["table"] else ""
    unit += " Each day was judged on its own." * ("day" in record["table"])
    yield (
        f"Predictions ({in_words(record['params']['predictions'])}) were compared with observed outcomes by Brier "
        f"score, log loss and correlation, beside the base rate.{unit}"
    )


TOOLS = [
    Tool(
        name="competing_rates",
        heading="Competing rates",
        section=_competing_rates_section,
        methods=_competing_rates_methods,
        standalone=True,
    ),
    Tool(
        name="calibration",
        heading="Calibration",
        section=_calibration_section,
        methods=_calibration_methods,
        standalone=True,
    ),
]
