"""Putting the sections together."""

import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from anndata import AnnData
from jinja2 import Environment, PackageLoader, StrictUndefined

from sccs_ext._inputs.columns import as_list
from sccs_ext._store.fit import Fit
from sccs_ext._store.ledger import read_record, records
from sccs_ext._store.metrics import FUTURE, INSTANT

from . import _answer, _course, _fit, _hits
from ._explorer import explorer
from ._files import Files
from ._methods import caveats, fit_methods
from ._parts import Record, Section, Tool
from ._session import session
from ._terms import defined, plain, prose
from ._tools import TOOLS
from ._trust import notice, trust

_OF_THE_FIT = {
    "Scores": _fit.scores,
    "Days and clones": _course.days_and_clones,
    "Validation": _fit.validation,
    "Population": _fit.population,
    "Findings": _fit.findings,
    "Inputs": _fit.inputs,
}
# What a reader finds in each folded section, in the order of the page: the results, and then the diagnostics.
_HINTS = {
    "Methods": "A paragraph to paste into a paper",
    "Screen": "Every hit, and how its guides agree",
    "Conditions": "Every test between the conditions",
    "Genes": "Which genes go with each fate",
    "Decisions": "Which fates part first",
    "Ancestors and descendants": "Where chosen cells came from, and where they go",
    "Days and clones": "What the sampling times and barcodes show",
    "Scores": "Every score, and a table of all cells",
    "Population": "How the cells divide among the fates",
    "Instantaneous mode": "Where the cells are heading right now",
    "Competing rates": "How fast followed cells reached each fate",
    "VeloViz": "A map of the cells that uses their velocity",
    "Validation": "How the model was tested",
    "Calibration": "Predictions against what was observed",
    "Sensitivity": "Whether other settings give the same answer",
    "State and uncertainty": "How stable each cell's scores are",
    "Findings": "Every check that was made",
    "Inputs": "The data and settings",
    "Versions": "The software",
}
_STANDALONE = {tool.name: tool for tool in TOOLS if tool.standalone}


class _Page:
    """The sections, the files that go with them, and the sentences of the methods."""

    def __init__(self, adata: AnnData) -> None:
        self.adata = adata
        self.files = Files()
        self.sections: list[Section] = []
        self.methods: list[str] = []

    def section(
        self, heading: str, *, key: str, topic: str | None = None, result: str | None = None, prefix: str = ""
    ) -> Section:
        """A part of the section with this heading, which is started if it is not the last one."""
        if not self.sections or self.sections[-1].title != heading:
            hint = _HINTS.get(topic or heading, "")
            self.sections.append(Section(title=heading, hint=hint, adata=self.adata, key=key, files=self.files))
        return replace(self.sections[-1], key=key, result=result, prefix=prefix)

    def add_opening(self, fit: Fit, beside: dict[str, Record], labels: list[str]) -> None:
        """The answer, how far it can be trusted, and the figures that show it."""
        instant = [Fit(self.adata, name) for name, record in beside.items() if record["mode"] == INSTANT]
        for shown in [fit, *instant]:
            notice(self.section("Out of date", key=fit.key), shown)
        _answer.answer(self.section("The answer", key=fit.key), fit)
        trust(self.section("How far it can be trusted", key=fit.key), fit, beside, labels)
        _answer.first_figure(self.section("", key=fit.key), fit)
        for number, name in enumerate(fit.result_names(_hits.NAME)):
            _hits.figure(self.section("", key=fit.key, result=name, prefix=f"{number + 1}_" * bool(number)), fit)
        if (compared := _answer.shown_comparison(fit)) is not None:
            name = compared.result_name(_answer.COMPARISON)
            prefix = "" if name == _answer.COMPARISON else _file_prefix(fit, name)
            _answer.causes_figure(self.section("", key=fit.key, result=name, prefix=prefix), compared)

    def add_results(self, fit: Fit, *, under: str = "", prefix: str = "") -> None:
        """Add what the tools that build on this fit have stored. A second fit's sections go `under` its heading."""
        for topic, group in groupby(TOOLS, key=lambda tool: tool.heading):
            heading = f"{under}: {topic.lower()}" if under else topic
            tools = list(group)
            section = partial(self.section, key=fit.key, topic=topic)
            for tool in tools:
                if tool.name in fit.results:
                    self._add_result(section(heading, result=tool.name, prefix=prefix), tool)
                elif tool.if_absent and fit.tool == FUTURE and not fit.has(tool.name):
                    section(heading).text(tool.if_absent)
            # Results with a name of their own follow, each under its own heading.
            named = [(tool, name) for tool in tools for name in fit.result_names(tool.name) if name != tool.name]
            for tool, name in named:
                files = prefix + _file_prefix(fit, name)
                self._add_result(section(f"{heading} ({name})", result=name, prefix=files), tool)

    def _add_result(self, section: Section, tool: Tool) -> None:
        fit = Fit(self.adata, section.key, result=section.result)
        record = fit.result(tool.name)
        tool.section(section, fit, record)
        self.methods += tool.methods(fit, record)

    def add_standalone(self, fit: Fit, beside: dict[str, Record]) -> None:
        """Add the results that have their own entry in `uns`."""
        for tool in _STANDALONE.values():
            keys = [key for key, record in beside.items() if record["mode"] == tool.name]
            for number, key in enumerate(keys, start=1):
                prefix = "instant_" * (tool.name == INSTANT) + f"{number}_" * (len(keys) > 1)
                heading = f"{tool.heading} ({key})" if len(keys) > 1 else tool.heading
                tool.section(self.section(heading, key=key, topic=tool.heading, prefix=prefix), fit, beside[key])
                self.methods += tool.methods(fit, beside[key])
                if tool.name == INSTANT:
                    self.add_results(Fit(self.adata, key), under=heading, prefix=prefix)


def render(adata: AnnData, key: str, title: str | None, genes: str | Sequence[str]) -> dict[str, bytes]:
    """The content of every file of the report, by its path."""
    fit = Fit(adata, key)
    beside = _beside(fit)
    labels = _labels(fit)
    content = _Page(adata)
    content.add_opening(fit, beside, labels)
    methods = content.section("Methods", key=key)
    for heading, fill in _OF_THE_FIT.items():
        fill(content.section(heading, key=key), fit)
    content.methods += fit_methods(fit)
    if fit.mode in _STANDALONE:
        content.methods += _STANDALONE[fit.mode].methods(fit, fit.record)
    content.add_results(fit)
    content.add_standalone(fit, beside)
    # Results of one tool under several names often repeat a sentence.
    methods.text(defined(" ".join(dict.fromkeys(content.methods)), labels), "methods")
    methods.text("Limitations to state with it:", "note")
    methods.text(" ".join(plain(sentence, labels) for sentence in caveats(fit)), "methods")
    versions = content.section("Versions", key=key)
    versions.facts({"Installed at the fit": ", ".join(f"{name} {v}" for name, v in sorted(fit.versions.items()))})
    versions.text(session(), "preformatted")

    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["prose"] = partial(prose, labels=[label for label in labels if "`" in label])
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    title = title or _answer.default_title(fit)
    sections = sorted((section for section in content.sections if section.blocks), key=_place)
    explore = environment.get_template("_explorer/page.html").render(
        title=title,
        cautions=[text for section in sections if not section.hint for text in section.cautions],
        **explorer(fit, as_list(genes)),
    )
    files = content.files.make()
    page = environment.get_template("page.html").render(title=title, sections=sections)
    return files | {"explore.html": explore.encode(), "report.html": page.encode()}


def _place(section: Section) -> int:
    return ["", *_HINTS.values()].index(section.hint)


def _labels(fit: Fit) -> list[str]:
    """The user's own names, which the page must not take for code or for our abbreviations."""
    obs = fit.adata.obs.select_dtypes("category")
    categories = [str(label) for name in obs for label in obs[name].cat.categories]
    return [*fit.segments, *fit.outcome_names, *fit.labels["label"], *map(str, fit.adata.obs), *categories]


def _file_prefix(fit: Fit, name: str) -> str:
    """What a named result's files start with. A name that had to be changed is numbered, so that no two collide."""
    safe = re.sub(r"[^\w-]", "-", name, flags=re.ASCII)[:60]
    return f"result_{name}_" if safe == name else f"result{sorted(fit.results).index(name) + 1}_{safe}_"


def _beside(fit: Fit) -> dict[str, Record]:
    """Results with their own entry in `uns`, unless they belong to another fit or another furcation."""
    found = {}
    for name, record in sorted(records(fit.adata), key=lambda item: item[0]):
        mode = record.get("mode")
        if name == fit.key or mode not in _STANDALONE or record.get("built_on", fit.key) != fit.key:
            continue
        other = Fit.if_any(fit.adata, name)
        if mode != INSTANT or (other and list(other.members.items()) == list(fit.members.items())):
            found[name] = read_record(fit.adata, name, (mode,))
    return found
