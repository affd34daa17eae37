"""The tools that read the velocity alone, in the report."""

from collections.abc import Iterator

from sccs_ext import get, pl
from sccs_ext._store.fit import Fit
from sccs_ext.report._answer import headline
from sccs_ext.report._fit import list_findings, scores
from sccs_ext.report._parts import Record, Section, Tool
from sccs_ext.report._trust import subset_warning


def _instantaneous_section(section: Section, fit: Fit, record: Record) -> None:
    other = Fit(fit.adata, section.key)
    section.text("Where the next step points. This is another question than where a cell ends.")
    section.text(headline(other))
    section.verdicts(subset_warning(other))
    list_findings(section, get.findings(fit.adata, key=other.key).query("level == 'warning'"))
    scores(section, other)


def _instantaneous_methods(fit: Fit, record: Record) -> Iterator[str]:
    params = record["params"]
    yield (
        "The direction of each cell's next step was scored on a regular simplex of the fates, with an affinity "
        f"of {params['aligned_probability']:g} for a step that points exactly at one."
    )


def _veloviz_section(section: Section, fit: Fit, record: Record) -> None:
    list_findings(section, record["diagnostics"])
    section.figure("veloviz", f"From {record['states']}.", pl.veloviz, ["segment", "dominant_fate"], fit_key=fit.key)
    if "veloviz_sweep" in record.get("results", {}):
        section.figure("veloviz_sweep", "One parameter swept.", pl.veloviz_sweep, "segment", fit_key=fit.key)
    section.table("veloviz", get.veloviz(fit.adata, key=section.key).rename_axis("cell").reset_index(), link_only=True)


def _veloviz_methods(fit: Fit, record: Record) -> Iterator[str]:
    params = record["params"]
    search = f"; approximate search, recall {record['recall']:.2f}" if "n_candidates" in params else ""
    yield (
        f"Cells were laid out by VeloViz (Atta, Sahoo and Fan; k = {params['n_neighbors']}, distance weight "
        f"{params['distance_weight']:g}, distance threshold {params['distance_threshold']:g}, similarity threshold "
        f"{params['similarity_threshold']:g}; layout of {record['layout']}{search})."
    )


TOOLS = [
    Tool(
        name="instantaneous",
        heading="Instantaneous mode",
        section=_instantaneous_section,
        methods=_instantaneous_methods,
        standalone=True,
    ),
    Tool(name="veloviz", heading="VeloViz", section=_veloviz_section, methods=_veloviz_methods, standalone=True),
]
