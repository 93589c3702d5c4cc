"""Figures that show themselves in a notebook, and rows of boxes to draw arrays in."""

import io
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from PIL import Image

# Okabe and Ito's palette, whose colours stay apart under the common kinds of colour blindness.
COLOURS = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"
LINE = "#909090"
MOST_CELLS = 128 * 128

# Lengths are in inches.
WIDTH, _CELL, _GAP, _TITLE, _FOOT = 9.0, 0.42, 0.6, 0.62, 0.55


class Picture(Figure):
    """A figure that needs no pyplot, and so no backend and no closing."""

    def _repr_png_(self) -> bytes:
        full, small = io.BytesIO(), io.BytesIO()
        self.savefig(full, format="png", dpi=100, bbox_inches="tight", facecolor="white")
        # A palette makes the file, and so a saved notebook, a third of the size.
        image = Image.open(full).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        image.save(small, "png", optimize=True)
        return small.getvalue()


def subplots(rows: int = 1, columns: int = 1, size: tuple[float, float] = (8, 3)) -> Any:
    """Give ``figure, axes`` as pyplot does, in colours that suit colour-blind readers."""
    figure = Picture(figsize=size, layout="constrained")
    axes = figure.subplots(rows, columns)
    for one in figure.axes:
        one.set_prop_cycle(color=COLOURS)
        one.spines[["top", "right"]].set_visible(False)
    return figure, axes


def tint(colour: str, strength: float = 0.5) -> tuple[float, ...]:
    """Lighten a colour, so that black text can be read on it."""
    return tuple(1 - strength * (1 - channel) for channel in to_rgb(colour))


READ, WRITTEN = tint(COLOURS[4]), tint(COLOURS[1], 0.6)


def note(text: str) -> Picture:
    figure = Picture(figsize=(WIDTH, 0.4))
    figure.text(0, 0.5, text, va="center", fontsize=10, parse_math=False)
    return figure


class Panel:
    """A 2d array as boxes."""

    def __init__(self, axes: Any, extent: tuple[range, range], title: str, cell: float) -> None:
        self.axes, self.cell = axes, cell
        rows, columns = extent
        axes.set(xlim=(columns[0] - 0.5, columns[-1] + 0.5), ylim=(rows[-1] + 0.5, rows[0] - 0.5))
        axes.set_title(title, loc="left", fontsize=10, parse_math=False)
        axes.tick_params(length=0, labelsize=8, colors="0.35")
        axes.spines[:].set_visible(False)
        for axis, places in (axes.xaxis, columns), (axes.yaxis, rows):
            axis.set_ticks(places[:: math.ceil(0.25 / cell)] if len(places) > 1 else [])

    def keep(self, cells: Iterable[tuple[int, int]]) -> None:
        """Draw the edges of the boxes that are part of the array."""
        self._boxes(cells, 0.5, edgecolors=LINE, lw=0.5, zorder=1, clip_on=False)

    def divide(self, cells: Iterable[tuple[int, int]]) -> None:
        """Leave a gap around striped boxes, whose edges would be lost among the stripes."""
        self._boxes(cells, 0.5, edgecolors="white", lw=self.cell * 10, zorder=0.5)

    def warn(self, cells: Iterable[tuple[int, int]]) -> None:
        self._boxes(cells, 0.47, edgecolors=tint(COLOURS[5], 0.6), hatch="////", lw=2, zorder=1)

    def outline(self, cells: Iterable[tuple[int, int]]) -> None:
        self._boxes(cells, 0.44, edgecolors="black", lw=min(1.8, self.cell * 6), zorder=3)

    def _boxes(self, cells: Iterable[tuple[int, int]], half: float, **style: Any) -> None:
        boxes = [_box(column - half, column + half, row, half) for row, column in cells]
        self.axes.add_collection(PolyCollection(boxes, facecolors="none", **style))

    def fill(self, cells: dict[tuple[int, int], Sequence[Any]]) -> None:
        """Colour boxes. One with several colours is cut into stripes."""
        boxes = []
        colours: list[Any] = []
        for (row, column), stripes in cells.items():
            edges = np.linspace(column - 0.5, column + 0.5, len(stripes) + 1)
            boxes += [_box(edges[n], edges[n + 1], row, 0.5) for n in range(len(stripes))]
            colours += stripes
        self.axes.add_collection(PolyCollection(boxes, facecolors=colours, lw=0, zorder=0))

    def write_number(self, cell: tuple[int, int], value: Any, faint: bool = False) -> None:
        text = str(value)
        if isinstance(value, float | np.floating):
            text = f"{value:.{5 if abs(float(value)) >= 1000 else 3}g}"
        self.write(cell, text, "0.5" if faint else "black")

    def write(self, cell: tuple[int, int], text: str, colour: str = "black") -> None:
        """Label a box, unless the label would be too small to read."""
        lines = text.split("\n")
        points = self.cell * 72
        size = min(9, points * 1.35 / max(*map(len, lines), 1), points * 0.75 / len(lines))
        if size >= 5.5:
            self.axes.text(
                cell[1], cell[0], text, ha="center", va="center", size=size, color=colour
            )


def _box(left: float, right: float, row: int, half: float) -> list[tuple[float, float]]:
    return [(left, row - half), (right, row - half), (right, row + half), (left, row + half)]


def panels(
    extents: dict[str, tuple[range, range]], caption: str = ""
) -> tuple[Picture, list[Panel]]:
    """Lay out titled rows and columns of boxes of one size, side by side while there is room."""
    shapes = {title: (len(rows), len(columns)) for title, (rows, columns) in extents.items()}
    if not shapes:
        raise ValueError("There is no array to draw.")
    for title, (rows, columns) in shapes.items():
        if not 0 < rows * columns <= MOST_CELLS:
            name = title.partition("\n")[0]
            raise ValueError(f"Cannot draw {name}: {rows * columns:,} is not 1 to {MOST_CELLS:,}.")
    cell = min(_CELL, (WIDTH - _GAP) / max(max(shape) for shape in shapes.values()))
    left, top, bottom, corners = 0.0, 0.0, 0.0, []
    for title, (rows, columns) in shapes.items():
        width = max(columns * cell, 0.075 * max(map(len, title.split("\n")))) + _GAP
        if left and left + width > WIDTH + _GAP:
            left, top = 0.0, bottom + 0.1
        corners.append((left + _GAP, top + _TITLE + rows * cell))
        left, bottom = left + width, max(bottom, corners[-1][1] + 0.1)
    size = np.array([WIDTH + 2 * _GAP, bottom + _FOOT])
    figure, made = Picture(figsize=tuple(size)), []
    for (title, (rows, columns)), (x, y) in zip(shapes.items(), corners, strict=True):
        box = np.array([x, size[1] - y, columns * cell, rows * cell]) / np.tile(size, 2)
        made.append(Panel(figure.add_axes(tuple(box)), extents[title], title, cell))
    if caption:
        figure.text(_GAP / size[0], 0.3 / size[1], caption, fontsize=9, va="top", parse_math=False)
    return figure, made
