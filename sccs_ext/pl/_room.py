"""Fitting a finished plot into its room: its share of the user's figure, or a figure of our own. Lengths are points."""

import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpecFromSubplotSpec
from matplotlib.layout_engine import ConstrainedLayoutEngine, PlaceHolderLayoutEngine
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import Bbox, offset_copy

from sccs_ext._display.crowding import CAPTION
from sccs_ext._display.text import SMALLEST, shortened, text_width, wrapped

_FULL_SIZE = 3.2 * 72  # of a panel that needs no scaling
_LEAST_SCALE = 0.7
_LEAST_FOR_DATA = 0.55  # of the size that a panel of our own figure was planned with
_MARGINS = np.array([[-36, -32], [12, 20]])  # what a panel may take around axes that have no neighbour there
# The most that each part may take of a panel's width or height.
_Y_LABELS = 0.42
_X_LABELS = 0.3
_LEGEND_BESIDE = 0.27
_LEGEND_BELOW = 0.28
_CAPTION = 0.14


def scale_of(ax: Axes) -> float:
    """By how much the text and marks of the user's axes are made smaller."""
    width, height = _panel(ax).size
    return float(np.clip(min(width, 1.3 * height) / _FULL_SIZE, _LEAST_SCALE, 1))


def room_of(ax: Axes) -> np.ndarray:
    """The width and height in inches that axes can expect, if they have a title and no ticks."""
    if not _is_laid_out(ax):
        return np.array(_box(ax).size) / 72
    # A layout engine makes all axes alike, so in a crowded figure the labels of other panels take from this one.
    crowded = scale_of(ax) < 1 and len(ax.figure.axes) > 1
    return np.subtract(_panel(ax).size, [8, 28]) * (0.75 if crowded else 1) / 72


def fit_panel(ax: Axes, *, scale_marks: bool) -> None:
    """Scale the text and marks, break long labels, and move the legend and caption to where there is room."""
    panel = _panel(ax)
    scale = scale_of(ax)
    if scale < 1:
        bars: list[Any] = [drawn.colorbar.ax for drawn in (*ax.collections, *ax.images) if drawn.colorbar is not None]
        for axes in [ax, *ax.child_axes, *bars]:
            _scale_text(axes, scale)
        if scale_marks:
            _scale_marks(ax, scale)
    key = ax.get_legend()
    ax.apply_aspect()
    outside = key is not None and not _extent(ax).contains(*_extent(key).get_points().mean(axis=0))
    captions = [text for text in ax.texts if text.get_gid() == CAPTION]
    for note in captions:
        note.set_in_layout(False)
    if key is not None and outside:
        key.set_in_layout(False)

    if ax.axison:
        _shorten_ticks(ax.yaxis, _Y_LABELS * panel.width, along=0.6 * panel.height)
        _break(ax.yaxis.label, 0.75 * panel.height)
    width = _width_left(ax, panel)
    if key is not None and outside:
        outside = not _legend_beside(ax, key, panel, size=8 * scale, width=width)
        width = _width_left(ax, panel)
    elif key is not None and scale < 1:
        for text in key.findobj(Text):
            _cap(text, 8 * scale)
    if ax.axison:
        _turn_ticks(ax, width, _X_LABELS * panel.height)
        _break(ax.xaxis.label, width + 8)
    _break(ax.title, width)
    if key is not None and outside:
        _legend_below(ax, key, size=8 * scale, width=width, height=_LEGEND_BELOW * panel.height)
    for note in captions:
        _place_caption(ax, note, width=width, height=_CAPTION * panel.height if scale < 1 else np.inf)
    if not _is_laid_out(ax) and ax.get_subplotspec() is not None:
        _pull_in(ax, panel)


def settle_layout(axes: list[Axes]) -> None:
    """Around axes of a fixed shape the constrained layout needs one run more, or it cuts off titles and captions."""
    figure: Any = axes[0].get_figure(root=True)
    fixed_shape = any(ax.get_aspect() != "auto" and ax.get_adjustable() == "box" for ax in axes)
    if fixed_shape and isinstance(figure.get_layout_engine(), ConstrainedLayoutEngine):
        figure.get_layout_engine().execute(figure)


def enlarge(figure: Figure) -> None:
    """Give a figure of our own the room that long titles, names on its axes and legends beside them need."""
    columns: dict[int, float] = {}
    rows: dict[int, float] = {}
    for ax in figure.axes:
        spec: Any = ax.get_subplotspec()
        if spec is None or isinstance(spec.get_gridspec(), GridSpecFromSubplotSpec):
            continue
        width, height = _LEAST_FOR_DATA * np.array(_panel(ax).size)
        width = max(width, _widest([ax.title, ax.xaxis.label]))
        height = max(height, _widest([ax.yaxis.label]) + 20)  # it is centred on the axes, not on the panel
        if ax.axison:
            width += 25 + (_widest(_names(ax.yaxis)) or 20)
            height += 45 + _widest([label for label in _names(ax.xaxis) if label.get_rotation()])
        key = ax.get_legend()
        if key is not None and key.get_bbox_to_anchor().x0 >= ax.bbox.x1:
            width += 30 + _widest(key.get_texts())
        columns[spec.colspan.start] = max(columns.get(spec.colspan.start, 0), width)
        rows[spec.rowspan.start] = max(rows.get(spec.rowspan.start, 0), height / len(spec.rowspan))
    needed = np.array([sum(columns.values()), sum(rows.values())]) / 72
    figure.set_size_inches(*np.maximum(figure.get_size_inches(), needed))


def _widest(texts: list[Text]) -> float:
    return max((text_width(text.get_text(), float(text.get_fontsize())) for text in texts), default=0)


def _is_laid_out(ax: Axes) -> bool:
    """Whether matplotlib will place the axes so that what is around them has room."""
    engine = ax.get_figure(root=True).get_layout_engine()  # type: ignore[union-attr]
    return not (engine is None or isinstance(engine, PlaceHolderLayoutEngine) or ax.get_subplotspec() is None)


def _in_points(ax: Any, pixels: Any) -> Bbox:
    return Bbox(pixels.get_points() * 72 / ax.figure.dpi)


def _box(ax: Axes) -> Bbox:
    return _in_points(ax, ax.get_position(original=True).transformed(ax.figure.transSubfigure))


def _extent(artist: Any) -> Bbox:
    return _in_points(artist, artist.get_window_extent())


def _whole(ax: Axes) -> Bbox:
    """The axes with all that is around them. Titles count with their height alone."""
    return Bbox.union([_box(ax), _in_points(ax, ax.get_tightbbox(for_layout_only=True))])


def _depth(ax: Axes) -> float:
    """How far ticks, labels and legend reach under the axes."""
    bottom = _in_points(ax, ax.get_tightbbox(for_layout_only=True)).y0
    return _extent(ax).y0 - bottom


def _panel(ax: Axes) -> Bbox:
    """The part of the figure that belongs to these axes. Under a layout engine only its size is known."""
    spec: Any = ax.get_subplotspec()
    figure = _in_points(ax, ax.figure.bbox)
    if _is_laid_out(ax):
        return Bbox.from_bounds(0, 0, *figure.size * _share_of_figure(spec))
    margins = _MARGINS.astype(float)
    if spec is not None:
        grid = spec.get_gridspec()
        bottoms, tops, lefts, rights = grid.get_grid_positions(ax.figure)
        # Most of a gap goes to the axes whose ticks and labels stand in it.
        across = (lefts[1] - rights[0]) * figure.width if grid.ncols > 1 else 0
        up = (bottoms[0] - tops[1]) * figure.height if grid.nrows > 1 else 0
        inner = [[not spec.is_first_col(), not spec.is_last_row()], [not spec.is_last_col(), not spec.is_first_row()]]
        margins = np.where(inner, [[-0.85 * across, -0.6 * up], [0.15 * across, 0.4 * up]], margins)
    return Bbox(np.clip(_box(ax).get_points() + margins, figure.p0, figure.p1))


def _share_of_figure(spec: Any) -> np.ndarray:
    grid = spec.get_gridspec()
    widths = np.array(grid.get_width_ratios())
    heights = np.array(grid.get_height_ratios())
    share = np.array([widths[spec.colspan].sum() / widths.sum(), heights[spec.rowspan].sum() / heights.sum()])
    # matplotlib has no public way to a nested grid's parent.
    return share * _share_of_figure(grid._subplot_spec) if isinstance(grid, GridSpecFromSubplotSpec) else share  # type: ignore[attr-defined]


def _width_left(ax: Axes, panel: Bbox) -> float:
    """How wide the axes can be. A layout engine makes all axes alike, and so leaves less."""
    beside = _whole(ax).width - _box(ax).width
    most = 0.78 * panel.width if _is_laid_out(ax) else _box(ax).width
    return max(min(panel.width - beside - 6, most), 0.4 * panel.width)


def _cap(text: Text, size: float) -> None:
    text.set_fontsize(min(float(text.get_fontsize()), max(size, SMALLEST)))


def _scale_text(ax: Any, scale: float) -> None:
    _cap(ax.title, 10 * scale)
    ax.set_title(ax.get_title(), pad=4, fontsize=ax.title.get_fontsize(), color=ax.title.get_color())
    for text in ax.texts:
        _cap(text, (7.5 if text.get_gid() == CAPTION else 9) * scale)
    for axis in (ax.xaxis, ax.yaxis):
        _cap(axis.label, 9 * scale)
        _cap(axis.get_offset_text(), 8 * scale)
        axis.labelpad = 2
        tick = axis.get_major_ticks()[:1]
        size = min([8 * scale, *(float(first.label1.get_fontsize()) for first in tick)])
        length = min([2, *(first.tick1line.get_markersize() for first in tick)])
        axis.set_tick_params(labelsize=size, length=length, pad=1.5)


def _scale_marks(ax: Axes, scale: float) -> None:
    for line in ax.lines:
        line.set(markersize=scale * line.get_markersize(), linewidth=scale * line.get_linewidth())
    for marks in ax.collections:
        marks.set_linewidth(scale * np.asarray(marks.get_linewidth()))
        if isinstance(marks, PathCollection):
            marks.set_sizes(scale**2 * marks.get_sizes())


def _break(text: Text, width: float) -> None:
    """Break a title into lines. It may be a little too wide, as it can still shrink when it is drawn."""
    size = float(text.get_fontsize())
    if text_width(text.get_text(), size) > 1.1 * width:
        text.set_text(wrapped(text.get_text(), size, 1.1 * width, max_lines=4))


def _names(axis: Axis) -> list[Text]:
    """The tick labels, if they are names and not a scale."""
    return axis.get_majorticklabels() if isinstance(axis.get_major_locator(), FixedLocator) else []


def _shorten_ticks(axis: Axis, width: float, *, along: float) -> None:
    """Break names into as many lines as an axis of length `along` has room for, and cut the rest."""
    labels = _names(axis)
    if not labels:
        return
    size = float(labels[0].get_fontsize())
    lines = int(np.clip(along / len(labels) / (1.2 * size), 1, 3))
    names = [wrapped(label.get_text(), size, width, lines) for label in labels]
    if names != [label.get_text() for label in labels]:
        axis.set_ticklabels(names)


def _turn_ticks(ax: Axes, width: float, height: float) -> None:
    """Stand the names on the x axis upright, if they are turned or do not fit side by side."""
    labels = _names(ax.xaxis)
    widths = [text_width(label.get_text(), SMALLEST) for label in labels]
    slanted = any(label.get_rotation() for label in labels)
    if not slanted and sum(widths) + 2 * len(labels) < width:
        return
    for label in labels:
        label.set(rotation=90, ha="right", va="center", rotation_mode="anchor")
    _shorten_ticks(ax.xaxis, height, along=width)


def _redrawn(ax: Axes, key: Legend, *, size: float, width: float, most: int | None = None, **place: Any) -> Legend:
    """The legend again, compact, with labels no wider than `width` and no more than `most` of them."""
    size = max(min(size, float(key.get_texts()[0].get_fontsize())), SMALLEST)
    handles: list[Any] = list(key.legend_handles)
    labels = [shortened(text.get_text().replace("\n", " "), size, width) for text in key.get_texts()]
    if most is not None and len(labels) > most:
        handles[most - 1 :] = [Line2D([], [], ls="")]
        labels[most - 1 :] = [f"and {len(labels) - most + 1} more"]
    spacing = {"borderpad": 0, "borderaxespad": 0, "labelspacing": 0.2, "columnspacing": 0.8, "handletextpad": 0.3}
    title = shortened(key.get_title().get_text(), size, width) or None
    options: Any = {"fontsize": size, "title_fontsize": size, "markerscale": size / 8, **spacing, **place}
    return ax.legend(handles, labels, title=title, handlelength=1.1, **options)


def _legend_beside(ax: Axes, key: Legend, panel: Bbox, *, size: float, width: float) -> bool:
    """Put the legend to the right if it is narrow, nothing else is there, and the axes can spare the width."""
    taken = _whole(ax).x1 > _box(ax).x1 + 10
    needed = max(text_width(text.get_text(), size) for text in [*key.get_texts(), key.get_title()]) + 1.4 * size
    too_long = 1.3 * size * (len(key.get_texts()) + 1) > 0.6 * panel.height
    if taken or too_long or needed > _LEGEND_BESIDE * panel.width or width - needed < 0.55 * panel.width:
        return False
    beside = offset_copy(ax.transAxes, ax.get_figure(root=True), x=3, units="points")
    _redrawn(ax, key, size=size, width=needed, loc="upper left", bbox_to_anchor=(1, 1), bbox_transform=beside)
    return True


def _legend_below(ax: Axes, key: Legend, *, size: float, width: float, height: float) -> None:
    """Put the legend under the axes in as many columns as fit. Labels are made smaller, then shorter, then fewer."""
    under = offset_copy(ax.transAxes, ax.get_figure(root=True), y=-_depth(ax) - 2, units="points")
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": under}
    labels = [text.get_text() for text in key.get_texts()]
    for font, longest in ((size, width), (SMALLEST, width), (SMALLEST, width / 2 - 2.2 * SMALLEST)):
        widths = [min(text_width(label, font), longest) + 2.2 * font for label in labels]
        fitting = [
            count
            for count in range(1, min(len(labels), 8) + 1)
            if sum(map(max, np.array_split(widths, count))) <= width + font
        ]
        columns = max(fitting, default=1)
        most = columns * max(int(height / (1.2 * font)) - bool(key.get_title().get_text()), 2)
        if len(labels) <= most:
            break
    _redrawn(ax, key, size=font, width=min(longest, width - 1.4 * font), most=most, ncols=columns, **place)


def _place_caption(ax: Axes, note: Any, *, width: float, height: float) -> None:
    """Put the caption under everything else, with as many of its first sentences as there is room for."""
    size = float(note.get_fontsize())
    sentences = re.split(r"(?<=\.)\s+(?=[A-Z0-9])", note.get_text())
    versions = [wrapped(" ".join(sentences[:count]), size, width) for count in range(len(sentences), 0, -1)]
    note.set_text(next((text for text in versions if 1.2 * size * (text.count("\n") + 1) <= height), ""))
    note.set_position((0, -_depth(ax) - 3))
    note.set_in_layout(True)


def _pull_in(ax: Axes, panel: Bbox) -> None:
    """Make the axes as much smaller as what is around them sticks out of their panel."""
    over = (_whole(ax).get_points() - panel.padded(-1.5).get_points()) * [[-1], [1]]
    box = Bbox(_box(ax).get_points() + np.maximum(over, 0) * [[1], [-1]])
    if (over > 0).any() and box.width > 0.25 * panel.width and box.height > 0.25 * panel.height:
        in_pixels = Bbox(box.get_points() * ax.figure.dpi / 72)
        ax.set_position(in_pixels.transformed(ax.figure.transSubfigure.inverted()))
        ax.set_in_layout(True)  # which `set_position` turns off, although the user may still call `tight_layout`
