"""Putting the sections together."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from sccs_ext._data.results.fit import Fit
from sccs_ext._data.results.metrics import FUTURE, INSTANT
from sccs_ext._data.results.store import read_record, records

from . import _analyses, _fit
from ._methods import methods
from ._parts import Section
from ._session import session

if TYPE_CHECKING:
    from anndata import AnnData

_OF_THE_FIT = {
    "Scores": _fit.scores,
    "Findings": _fit.findings,
    "Inputs": _fit.inputs,
    "Validation": _fit.validation,
    "Population": _fit.population,
    "Sensitivity": _analyses.sensitivity,
}
_BUILT_ON_A_FIT = {
    "Genes": _analyses.genes,
    "Conditions": _analyses.conditions,
    "State and uncertainty": _analyses.uncertainty,
}
_BESIDE_IT = {
    INSTANT: ("Instantaneous mode", _analyses.instantaneous),
    "competing_rates": ("Competing rates", _analyses.rates),
    "calibration": ("Calibration", _analyses.calibration),
    "veloviz": ("VeloViz", _analyses.veloviz),
}


def render(adata: AnnData, key: str, title: str | None) -> dict[str, bytes]:
    """The content of every file of the report, by its path."""
    fit, files, sections = Fit(adata, key), dict[str, bytes](), list[Section]()

    def start(heading: str, under: str = key, prefix: str = "") -> Section:
        sections.append(Section(heading, adata, under, files, prefix))
        return sections[-1]

    for heading, fill in (_OF_THE_FIT | _BUILT_ON_A_FIT).items():
        fill(start(heading), fit)
    beside = _beside(fit)
    for mode, (heading, fill_from) in _BESIDE_IT.items():
        keys = sorted(name for name, record in beside.items() if record["mode"] == mode)
        for number, name in enumerate(keys, start=1):
            prefix = "instant_" * (mode == INSTANT) + f"{number}_" * (len(keys) > 1)
            label = f"{heading} ({name})" if len(keys) > 1 else heading
            fill_from(start(label, name, prefix), fit, beside[name])
            if mode == INSTANT:
                for part, fill in _BUILT_ON_A_FIT.items():
                    fill(start(f"{label}: {part.lower()}", name, prefix), Fit(adata, name))
    start("Methods").text(methods(fit, beside), "methods")
    versions = start("Versions")
    versions.facts({"At the fit": ", ".join(f"{name} {v}" for name, v in sorted(fit.record["versions"].items()))})
    versions.text(session(), "preformatted")

    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    kind = "Future fates" if fit.mode == FUTURE else "Next steps"
    page = environment.get_template("page.html").render(
        title=title or f"{kind} of {', '.join(fit.params['root'])}",
        sections=[section for section in sections if section.blocks],
    )
    return files | {"report.html": page.encode()}


def _beside(fit: Fit) -> dict[str, Mapping[str, Any]]:
    """Results with their own entry in `uns`, unless they belong to another fit or another furcation."""
    found = {}
    for name, record in sorted(records(fit.adata), key=lambda item: item[0]):
        mode = record.get("mode")
        if name == fit.key or mode not in _BESIDE_IT or record.get("built_on", fit.key) != fit.key:
            continue
        if mode != INSTANT or record["labels"].to_numpy().tolist() == fit.record["labels"].to_numpy().tolist():
            found[name] = read_record(fit.adata, name, (mode,))
    return found
