"""Draw the pictures in docs/images with the package: all of them, or those that are named.

    python tests/scripts/draw_pictures.py [NAME ...]

The recipes' pictures show what the code in docs/recipes.md computes. The speeds
come from the first table of docs/performance.md. It needs the extra `plot`.
"""

import functools
import io
import re
import sys
from pathlib import Path

import numpy as np
from matplotlib.patches import Rectangle
from numba import cuda
from PIL import Image

import numba_pool as pool
from numba_pool import intervals, learn

DOCS = Path(__file__).resolve().parents[2] / "docs"
BLUE, ORANGE, PALE_BLUE, PALE_ORANGE = "#0072B2", "#E69F00", "#AAD9F4", "#F5D999"


@functools.cache
def recipes():
    """Run the recipes up to the last that has a picture, and give the variables that they made."""
    text, variables = (DOCS / "recipes.md").read_text(encoding="utf-8"), {}
    for block in re.findall(r"(?ms)^```python\n(.*?)^```$", text.rpartition("![")[0]):
        exec(block, variables)
    return variables


def rendered(figure, dpi=110):
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=dpi, bbox_inches="tight", facecolor="white")
    return Image.open(file).convert("RGB")


def side_by_side(images, height=3.2, **style):
    """Draw titled images in a row, all equally high."""
    aspects = [image.shape[1] / image.shape[0] for image in images.values()]
    figure, axes = learn.subplots(1, len(images), size=(height * sum(aspects), height + 0.2))
    axes[0].get_gridspec().set_width_ratios(aspects)
    for one, (title, image) in zip(axes, images.items(), strict=True):
        one.imshow(image, **{"cmap": "gray"} | style)
        one.set_title(title, fontsize=11)
        one.set_axis_off()
    return figure


def draw_cell(axes, column, row, text, colour, width=1.0):
    axes.add_patch(Rectangle((column, row - 0.4), width, 0.8, facecolor=colour, edgecolor="0.4"))
    axes.text(column + width / 2, row, text, ha="center", va="center", fontsize=11)


def label_rows(axes, labels, columns):
    axes.set(xlim=(-0.05, columns + 0.05), ylim=(len(labels) - 0.5, -0.5), xticks=[])
    axes.set_yticks(range(len(labels)), labels, fontsize=11)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


@cuda.jit
def spread_without_atomics(gradient, image):
    row, column = cuda.threadIdx.y, cuda.threadIdx.x
    for down in range(3):
        for across in range(3):
            image[2 * row + down, 2 * column + across] += gradient[row, column]


def overview():
    made = recipes()
    face = np.s_[60:380, 110:410]
    pooled = pool.avg_pool2d(made["pixels"][face], 10, channels_last=True) / 255
    launch = learn.trace(spread_without_atomics)[1, (2, 2)](np.ones((2, 2)), np.zeros((5, 5)))
    touches = learn.draw_touches(launch, "image")
    for caption in touches.texts:
        caption.set_visible(False)
    touches.axes[0].set_title("", loc="left")
    images = {
        "A noisy photo": made["speckled"][face],
        "Its moving median": made["clean"][face],
        "Average pooling": pooled.repeat(10, axis=0).repeat(10, axis=1),
        "A kernel's races, outlined": np.asarray(rendered(touches, dpi=200)),
    }
    return side_by_side(images, height=2.3)


def windows():
    size = 12

    def strided(kernel, stride, dilation=1):
        count = intervals.strided_count(size, kernel, stride, 0, 0, dilation, False)
        each = (
            intervals.strided_window(i, size, kernel, stride, 0, dilation) for i in range(count)
        )
        return [(start, stop, dilation) for start, stop in each]

    edges = [0, 2, 7, 12]
    kinds = {
        "size=3": strided(3, 3),
        "size=4, stride=2": strided(4, 2),
        "size=2, stride=4, dilation=2": strided(2, 4, 2),
        "output_size=5": [intervals.adaptive_window(i, size, 5) for i in range(5)],
        f"edges={edges}": [intervals.region_window(i, edges, size, False) for i in range(3)],
    }
    return learn.draw_windows(size, kinds)


def borders():
    values, reach = np.array([1.0, 2, 3, 4]), 3
    names = ["omit", "reflect", "mirror", "nearest", "wrap", "constant"]
    figure, axes = learn.subplots(size=(6.4, 2.9))
    for row, name in enumerate(names):
        # A footprint that picks one end of its window reads the element that far away.
        first, last = np.eye(2 * reach + 1)[[0, -1]]
        before = pool.moving(values, "mean", footprint=first, border=name)[:reach]
        after = pool.moving(values, "mean", footprint=last, border=name)[-reach:]
        for column, value in enumerate([*before, *values, *after]):
            if not np.isnan(value):
                inside = reach <= column < reach + len(values)
                draw_cell(axes, column, row, f"{value:g}", PALE_BLUE if inside else "white")
    label_rows(axes, [f'"{name}"' for name in names], len(values) + 2 * reach)
    axes.set_title("The array is shaded, and its border is white", fontsize=11)
    return figure


def area():
    people, size = np.array([10.0, 20, 40, 20, 10]), 2.5
    weights = pool.reduce_windows(np.eye(len(people)), "sum", size, axis=0)
    sums = pool.reduce_windows(people, "sum", size)
    figure, axes = learn.subplots(size=(6.4, 1.7))
    for column, value in enumerate(people):
        draw_cell(axes, column, 0, f"{value:g}", "white")
    for window, colour in enumerate([PALE_BLUE, PALE_ORANGE]):
        left = window * size
        for weight in weights[window][weights[window] > 0]:
            draw_cell(axes, left, 1, f"{weight:g}", colour, width=weight)
            left += weight
        draw_cell(axes, window * size, 2, f"{sums[window]:g}", colour, width=size)
    label_rows(axes, ["elements", "weights", "sums"], len(people))
    return figure


def shrink():
    made = recipes()
    return side_by_side({"Before": made["pixels"], "After": made["thumbnail"]})


def despeckle():
    made, face = recipes(), np.s_[60:380, 110:410]
    return side_by_side({"Before": made["speckled"][face], "After": made["clean"][face]})


def contrast():
    made = recipes()
    return side_by_side({"Before": made["grey"], "After": made["contrast"]})


def ssim():
    made = recipes()
    images = {"Original": made["grey"], "Blurred": made["blurred"]}
    return side_by_side(images | {"SSIM: dark where they differ": made["similarity"]}, height=2.9)


def holes():
    made, corner = recipes(), np.s_[:150, :170]
    images = {"Before": made["gappy"][corner], "After": made["filled"][corner]}
    return side_by_side(images, height=2.8, cmap="viridis")


def headline_speeds():
    """Give the device, the job, the other tool and the speed-up, for each row of the table."""
    text = (DOCS / "performance.md").read_text(encoding="utf-8")
    table = text.partition("\n## At a glance\n")[2].partition("\n## ")[0]
    lines = [line for line in table.splitlines() if line.startswith("|")][2:]
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]
    return [
        (device, job, tool, float(ratio.removesuffix("x"))) for device, job, tool, ratio in rows
    ]


def speed():
    rows = headline_speeds()
    figure, axes = learn.subplots(size=(8.4, 0.7 + 0.3 * len(rows)))
    for row, (device, _, tool, ratio) in enumerate(rows):
        axes.barh(row, ratio - 1, left=1, color=BLUE if device == "CPU" else ORANGE)
        axes.annotate(
            f"{ratio:g}x {tool}", (max(ratio, 1), row), (4, -3.5), textcoords="offset points"
        )
    ratios = [ratio for *_, ratio in rows]
    axes.set_xscale("log")
    axes.set_xticks([0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500], minor=False)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set(xlim=(min(*ratios, 1) / 1.3, max(ratios) * 3), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel("Speed-up. Left of the line, the other tool is faster.")
    axes.set_yticks(range(len(rows)), [f"{device}: {job}" for device, job, *_ in rows])
    axes.minorticks_off()
    axes.axvline(1, color="0.2", linewidth=1)
    return figure


def save(picture, path):
    """Save one byte for each pixel, which makes the file about a third of the size."""
    is_grey = not np.ptp(picture, axis=2).any()
    small = picture.convert("L") if is_grey else picture.quantize(256, Image.Quantize.MAXCOVERAGE)
    small.save(path, optimize=True)


PICTURES = [overview, windows, borders, area, shrink, despeckle, contrast, ssim, holes, speed]

if __name__ == "__main__":
    by_name = {draw.__name__: draw for draw in PICTURES}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"There is no picture called {min(unknown)}. Choose from {', '.join(by_name)}.")
    for name in sys.argv[1:] or by_name:
        save(rendered(by_name[name]()), DOCS / "images" / f"{name}.png")
