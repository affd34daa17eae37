"""The manual: every tool and plot has an example that runs, and the pages name only what exists."""

import doctest
import inspect
import re
from operator import attrgetter
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import sccs_ext as sccs

DOCS = Path(__file__).parents[1] / "docs"
PUBLIC = [f"{part}.{name}" for part in ("pp", "tl", "pl") for name in getattr(sccs, part).__all__]
FUNCTIONS = [name for name in PUBLIC if not inspect.isclass(attrgetter(name)(sccs))]


def section(name, heading):
    """The text under one heading of a function's docstring."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(attrgetter(name)(sccs)), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True)).get(heading, "")


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_example_runs(name, monkeypatch, tmp_path):
    text = section(name, "Examples")
    assert f"sccs.{name}(" in text, "it needs an Examples section that calls it"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: None)
    example = doctest.DocTestParser().get_doctest(text, {}, name, name, 0)
    messages = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(example, out=messages.append).failed, "".join(messages)
    assert plt.get_fignums() or not name.startswith("pl.")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_see_also_names_what_exists(name):
    others = re.findall(r"sccs_ext\.([\w.]*\w)", section(name, "See Also"))
    assert others, "it needs a See Also section"
    assert all(callable(attrgetter(other)(sccs)) for other in others)


@pytest.mark.parametrize("name", [*FUNCTIONS, *(f"get.{name}" for name in sccs.get.__all__)])
def test_every_parameter_is_described_once(name):
    heads = re.findall(r"^\**(\w.*)", section(name, "Parameters"), flags=re.MULTILINE)
    assert sorted(", ".join(heads).split(", ")) == sorted(inspect.signature(attrgetter(name)(sccs)).parameters)
    assert ("Figure" in section(name, "Returns")) == name.startswith("pl.")


def test_the_gallery_shows_every_plot():
    shown = " ".join(re.findall(r"\{gallery\}\n(.*?)```", page("gallery.md"), flags=re.DOTALL)).split()
    assert sorted(shown) == sorted(sccs.pl.__all__)


@pytest.mark.parametrize("name", ["gallery.md", "glossary.md", "metrics.md", "migrating.md"])
def test_pages_name_functions_and_arguments_that_exist(name):
    for function, arguments in re.findall(r"`((?:pp|tl|get|pl)\.\w+)([^`]*)`", page(name)):
        known = inspect.signature(attrgetter(function)(sccs)).parameters
        assert set(re.findall(r"(\w+)=", arguments)) <= set(known), function


def test_the_glossary_defines_the_columns_of_a_fit(fit):
    sccs.tl.instantaneous(fit, "Root", ["A", "B", "C"])
    tables = [getter(fit) for getter in (sccs.get.cells, sccs.get.summary, sccs.get.anchors, sccs.get.validation)]
    tables.append(sccs.get.cells(fit, key="sccs_instant"))
    columns = {re.sub("_[ABC]$", "", column) for table in tables for column in table}
    text = page("glossary.md")
    defined = {*re.findall(r"`(\w+)`", text), *re.findall(r"^(\w+)(?: model)?$", text, flags=re.MULTILINE)}
    assert columns - defined == set()
