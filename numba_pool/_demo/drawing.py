"""Draw the layers to scale, one row for each kind of pooling."""

import io
import warnings
from collections.abc import Sequence

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from .layers import STEPS, Layer

_ROWS = {
    "fractional_max_pool2d": (
        "Fractional max pooling",
        "Each layer divides the sides by √2. Its 2 \u00d7 2 windows are unevenly spaced.",
    ),
    "max_pool2d": ("Max pooling", "Each layer halves the sides, so it skips every other size."),
    "adaptive_avg_pool2d": (
        "Adaptive average pooling",
        "Reaches any size too, but blurs where a maximum spreads the highlights.",
    ),
    "max_unpool2d": (
        "Max unpooling",
        "Puts each maximum of the second row back where it came from. The rest is zero.",
    ),
}

# Lengths are in inches.
_LARGEST_PANEL = (2.1, 2.8)
_NARROWEST_COLUMN = 0.72  # Room for a label.
_MARGIN, _GAP, _TITLE, _HEADING, _LABEL = 0.35, 0.14, 0.75, 0.42, 0.5
_DPI = 150
_CLOSE_UP_PIXELS = 48


def render(planes: np.ndarray, layers: Sequence[Layer], title: str, file_format: str) -> bytes:
    """Return the figure as the content of a file."""
    # The default style, because a user's matplotlibrc may ask for LaTeX or another layout.
    with matplotlib.style.context("default"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        content = io.BytesIO()
        draw(planes, layers, title).savefig(content, format=file_format, dpi=_DPI)
    return content.getvalue()


def draw(planes: np.ndarray, layers: Sequence[Layer], title: str) -> Figure:
    picture_size = np.array(planes.shape[1:])
    # A very thin picture is drawn stretched, or there would be nothing to see.
    panel = np.maximum(picture_size * min(_LARGEST_PANEL / picture_size), 0.5)
    widths = [max(panel[1] / 2 ** (step / 2), _NARROWEST_COLUMN) for step in range(STEPS + 1)]
    lefts = _MARGIN + np.cumsum([0] + [width + _GAP for width in widths])
    close_up_side = max(panel[0], 1.2)
    row_height = _HEADING + close_up_side + _LABEL
    figure_width = max(lefts[-1] + _GAP + close_up_side + _MARGIN, 9.5)
    figure_height = _TITLE + len(_ROWS) * row_height
    figure = Figure(figsize=(figure_width, figure_height))

    def write(left: float, baseline: float, text: str, size: int, weight: str = "normal") -> None:
        position = (left / figure_width, 1 - baseline / figure_height)
        figure.text(*position, text, size=size, weight=weight, parse_math=False)

    def show(
        image: np.ndarray, left: float, bottom: float, size: np.ndarray, *captions: str
    ) -> None:
        box = np.array([left, figure_height - bottom, size[1], size[0]])
        axes = figure.add_axes(tuple(box / np.tile([figure_width, figure_height], 2)))
        # Thin out big images to spare memory. An even stride would alias with unpooling's grid.
        row_stride, column_stride = np.array(image.shape[1:]) // 1000 | 1
        pixels = image[:, ::row_stride, ::column_stride].transpose(1, 2, 0).clip(0, 1)
        enlarged = len(pixels) < size[0] * _DPI
        axes.imshow(
            np.broadcast_to(pixels, (*pixels.shape[:2], 3)),
            aspect="auto",
            interpolation="nearest" if enlarged else "hanning",
        )
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(color="0.75", linewidth=0.5)
        for line, caption in enumerate(captions, start=1):
            write(left, bottom + 0.16 * line, caption, 8)

    write(_MARGIN, 0.5, _printable(title), 15, "bold")
    for row, (function, (name, remark)) in enumerate(_ROWS.items()):
        top = _TITLE + row * row_height
        bottom = top + _HEADING + close_up_side
        write(_MARGIN, top + 0.26, name, 12, "bold")
        write(_MARGIN + 2.7, top + 0.26, remark, 10)

        own_layers = {layer.step: layer for layer in layers if layer.function == function}
        images = {0: planes} | {step: layer.output for step, layer in own_layers.items()}
        unpooling = function == "max_unpool2d"
        for step, image in images.items():
            captions = [_size_label(image.shape)]
            if step not in own_layers:
                captions.append("input")
            elif unpooling:
                captions.append(f"from {_size_label(own_layers[step].input_shape)}")
            show(image, lefts[step], bottom, panel * image.shape[1:] / picture_size, *captions)

        # The same part of the picture in every row, although unpooling ends at twice the size.
        centre = _centre(images[max(images)], _CLOSE_UP_PIXELS * (2 if unpooling else 1))
        size = np.array(centre.shape[1:]) * close_up_side / max(centre.shape[1:])
        show(centre, lefts[-1] + _GAP, bottom, size, "last layer, close up")
    return figure


def _size_label(shape: tuple[int, ...]) -> str:
    return f"{shape[1]} \u00d7 {shape[2]}"


def _centre(image: np.ndarray, side: int) -> np.ndarray:
    top, left = (max(length - side, 0) // 2 for length in image.shape[1:])
    return image[:, top : top + side, left : left + side]


def _printable(text: str) -> str:
    """Return one short line: file names can hold control characters and undecodable bytes."""
    text = "".join(character if character.isprintable() else "?" for character in text)
    return text if len(text) <= 60 else f"{text[:29]}…{text[-30:]}"
