"""Run the example of each plot once, and show its figures on the plot's own page and in the gallery."""

import doctest
import inspect
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import scanpy as sc
from docutils.nodes import Node, container
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

import sccs_ext as sccs

FOLDER = "generated/figures"
DPI = 150


def draw_examples(app: Sphinx) -> None:
    """Save the figures that each plot's example leaves open."""
    folder = Path(app.srcdir, FOLDER)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    plt.switch_backend("agg")
    sc.settings.autoshow = False
    for name in sccs.pl.__all__:
        variables: dict[str, object] = {}
        for example in doctest.DocTestParser().get_examples(getattr(sccs.pl, name).__doc__):
            exec(example.source, variables)
        for place, number in enumerate(plt.get_fignums()):
            plt.figure(number).savefig(folder / f"{name}-{place}.png", dpi=DPI)
        plt.close("all")


def images(source_folder: Path, name: str) -> list[str]:
    """The plot's figures, as Sphinx names them."""
    return [f"/{FOLDER}/{path.name}" for path in sorted(Path(source_folder, FOLDER).glob(f"{name}-*.png"))]


def add_figures(app: Sphinx, what: str, name: str, obj: object, options: object, lines: list[str]) -> None:
    """Put a plot's figures under its example, which ends its docstring."""
    if name.startswith("sccs_ext.pl."):
        for image in images(app.srcdir, name.removeprefix("sccs_ext.pl.")):
            lines += ["", f".. image:: {image}", "   :scale: 65%", f"   :alt: What the example of {name} draws", ""]


class Gallery(SphinxDirective):
    """A card for each plot that is named, in a Markdown page."""

    has_content = True

    def run(self) -> list[Node]:
        """Each card has the plot's name, its first figure and the first line of its docstring."""
        cards = []
        for name in " ".join(self.content).split():
            summary = inspect.getdoc(getattr(sccs.pl, name)).splitlines()[0].split(". ")[0].removesuffix(".")
            figure = "".join(f"![pl.{name}]({image})" for image in images(self.env.srcdir, name)[:1])
            cards.append(f"{figure} {{func}}`pl.{name} <sccs_ext.pl.{name}>` {summary}.")
        return [container("", *self.parse_text_to_nodes("\n\n".join(cards)), classes=["gallery"])]


def setup(app: Sphinx) -> dict[str, bool]:
    """Register with Sphinx."""
    app.connect("builder-inited", draw_examples)
    app.connect("autodoc-process-docstring", add_figures, priority=600)  # after napoleon has read the sections
    app.add_directive("gallery", Gallery)
    return {"parallel_read_safe": True}
