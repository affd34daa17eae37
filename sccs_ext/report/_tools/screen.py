"""`tl.screen` in the report."""

from collections.abc import Iterator

from sccs_ext import get
from sccs_ext._store.fit import Fit
from sccs_ext._utils.findings import in_words
from sccs_ext.report._fit import list_findings
from sccs_ext.report._hits import NAME, control_check, tests_and_hits
from sccs_ext.report._parts import Record, Section, Tool


def _section(section: Section, fit: Fit, record: Record) -> None:
    table, hits = tests_and_hits(section, record)
    section.facts({"Controls": ", ".join(record["params"]["control"])})
    list_findings(section, record["diagnostics"])
    section.text(f"The table shows the hits. {control_check(section)}")
    section.table(NAME, table, hits.drop(columns="pvalue"))
    section.table(
        "screen_guides", get.screen(fit.adata, by="guide", key=fit.key, result=section.result), link_only=True
    )


def _methods(fit: Fit, record: Record) -> Iterator[str]:
    params = record["params"]
    unit = "guide" if "guide" in params else "biological replicate" if "replicate" in params else "label"
    blocks = [*params.get("block", []), *["sampling day"] * bool(params["within_days"])]
    within = f", within each {in_words(blocks)}" if blocks else ""
    yield (
        f"Each perturbation was compared with the controls, with the {unit} as the unit{within}, in each fate's share "
        "of the fate cells, the share of cells in any fate, and the root cells' lean after alignment. Cells without a "
        f"guide ({params['n_unassigned']:,}) or with several ({params['n_several']:,}) were left out. The variance "
        "between units was shared among perturbations (Paule and Mandel 1982), and the false discovery rate among "
        f"perturbations was held at {params['fdr']:.2g} (Benjamini and Bogomolov 2014)."
    )


TOOL = Tool(name=NAME, heading="Screen", section=_section, methods=_methods)
