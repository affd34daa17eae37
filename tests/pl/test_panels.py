"""Every plot stays legible in a figure of its own, and in a journal's small panels."""

import pickle
import re

import matplotlib.pyplot as plt
import pytest
from overlap import drawn_lines, outside, overlaps
from plots import draw, ten_fates

import sccs_ext as sccs
from sccs_ext._display.text import text_width, wrapped


def assert_legible(figure):
    lines = drawn_lines(figure)
    assert overlaps(figure, lines) == []
    assert outside(figure, lines) == []
    assert min(size for _, _, size in lines) >= 5
    return [text for text, _, _ in lines]


def inches(ax):
    return ax.get_position(original=True).size * ax.figure.get_size_inches()


@pytest.mark.parametrize("name", sccs.pl.__all__)
def test_alone_and_in_panels_of_two_inches(name):
    own = draw(name, ten_fates(), show=False)
    assert_legible(own[0].figure)
    labels = [text for ax in own for text in (ax.get_title(), ax.get_xlabel(), ax.get_ylabel())]
    assert [text for text in labels if re.search(r"(?<!\()\b(CFA|DFR|FFS|RC|UFP|SOF)\b", text)] == []
    columns = min(len(own), 3)
    rows = -(-len(own) // columns)
    figure, grid = plt.subplots(rows, columns, figsize=(2 * columns, 2 * rows), layout="constrained", squeeze=False)
    for spare in grid.ravel()[len(own) :]:
        spare.remove()
    axes = draw(name, ten_fates(), ax=grid.ravel()[: len(own)])
    assert_legible(figure)
    assert min(inches(ax).min() for ax in axes) > 0.5


@pytest.mark.parametrize("layout", ["constrained", "tight", None])
def test_six_plots_across_a_page(layout):
    adata = ten_fates()
    fates = list(sccs.get.anchors(adata)["fate"])
    figure, grid = plt.subplots(2, 3, figsize=(7.2, 4.8), layout=layout)
    sccs.pl.fate_map(adata, basis="pca", anchors=False, ax=grid[0, 0])
    sccs.pl.star(adata, ax=grid[0, 1])
    sccs.pl.genes(adata, fates[0], ax=grid[0, 2])
    sccs.pl.cascade(adata, fates[0], ax=grid[1, 0])
    sccs.pl.trends(adata, "cfa", ax=grid[1, 1])
    sccs.pl.heatmap(adata, ax=grid[1, 2])
    shown = assert_legible(figure)
    assert min(inches(ax).min() for ax in grid.ravel()) > 0.65
    tips = [text.get_text() for text in grid[0, 1].texts if text.get_gid() == "tip"]
    assert [tip[:3] for tip in tips if tip in shown] == [fate[:3] for fate in fates]
    figure.set_dpi(150)  # as when it is shown first, and then saved
    assert_legible(figure)


def test_a_caption_stays_on_the_page_under_narrow_axes():
    figure, grid = plt.subplots(2, 2, figsize=(4.8, 4.8), layout="constrained")
    sccs.pl.genes(ten_fates(), "Mast", ax=grid[0, 1])
    grid[1, 1].set_yticks([0], ["a very, very long name that takes much of the room"], size=6)
    assert any(text.startswith("Filled") for text in assert_legible(figure))


def test_labels_come_back_when_the_figure_grows():
    adata = ten_fates()
    figure, ax = plt.subplots(figsize=(2, 1.5), layout="constrained")
    sccs.pl.genes(adata, "Mast", n=25, ax=ax)
    genes = set(sccs.get.genes(adata, "Mast", n=25)["gene"])
    assert 3 < len(genes & set(assert_legible(figure))) < len(genes)
    figure = pickle.loads(pickle.dumps(figure))
    figure.set_size_inches(3, 5)
    assert genes <= set(assert_legible(figure))


def test_marks_shrink_unless_their_size_was_given(fit):
    def area(inches, **options):
        return sccs.pl.star(fit, ax=plt.subplots(figsize=(inches, inches))[1], **options).collections[0].get_sizes()[0]

    assert area(2) < 0.6 * area(5)
    assert area(2, size=11) == 11


def test_the_check_sees_an_overlap_and_a_cut():
    figure = plt.figure(figsize=(2, 2))
    figure.text(0.4, 0.5, "across")
    figure.text(0.5, 0.4, "upright", rotation=90)
    figure.text(0.9, 0.1, "cut off")
    for x in (0.1, 0.25):
        figure.text(x, 0.65, "slanted", rotation=45)
    assert overlaps(figure) == [("across", "upright")]
    assert outside(figure) == ["cut off"]


def test_wrapping():
    assert wrapped("HALLMARK_BETA_CELLS (3/9)", 8, 80) == "HALLMARK_BETA_\nCELLS (3/9)"
    short = wrapped("Megakaryocyte progenitor (123)", 8, 60, max_lines=1)
    assert short.startswith("Mega") and short.endswith("…(123)")
    figure = plt.figure(dpi=720)
    assert text_width(short, 8) == pytest.approx(
        figure.text(0, 0, short, size=8).get_window_extent().width / 10, rel=0.03
    )
    assert text_width(short, 8) <= 60
