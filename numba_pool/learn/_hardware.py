"""A diagram of a GPU: its multiprocessors, what each one holds, and the memory that they share."""

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from ._figure import COLOURS, WIDTH, Picture, subplots, tint

_COMPUTE, _MEMORY, _THREADS = tint(COLOURS[2], 0.3), tint(COLOURS[1], 0.4), tint(COLOURS[4])
_SM_WIDTH = 42


def draw_gpu() -> Picture:
    """Draw how blocks and warps are placed on a GPU's multiprocessors, and its levels of memory."""
    figure, axes = subplots(size=(WIDTH, 4.8))
    for left, blocks in (1, (0, 2)), (48, (1, 3)):
        _multiprocessor(axes, left, blocks)
        _arrow(axes, left + _SM_WIDTH / 2, 39, 43)
    axes.text(95.5, 20, "...\ntens of\nSMs, or\nover 100", ha="center", va="center", size=9)
    _box(axes, (1, 43, 98, 5), "L2 cache: shared by all SMs (megabytes)", _MEMORY)
    _arrow(axes, 50, 48, 52)
    label = "global memory: your arrays (gigabytes). A load from here takes hundreds of cycles."
    _box(axes, (1, 52, 98, 6), label, _MEMORY)
    axes.set(xlim=(0, 100), ylim=(59, 0))
    axes.set_axis_off()
    return figure


def _multiprocessor(axes: Axes, left: float, blocks: tuple[int, int]) -> None:
    _box(axes, (left, 1, _SM_WIDTH, 38), "", (0.96, 0.96, 0.96))
    axes.text(left + 1, 3.5, "streaming multiprocessor (SM)", va="center", size=10, weight="bold")
    for position, block in enumerate(blocks):
        x = left + 1 + 20.5 * position
        _box(axes, (x, 6, 19.5, 14), "", (1, 1, 1))
        axes.text(x + 1, 8, f"block {block}", va="center", size=9)
        for warp in range(2):
            _box(axes, (x + 1, 10.2 + 4.7 * warp, 17.5, 4), "warp: 32 threads", _THREADS)
    inner = left + 1, _SM_WIDTH - 2
    for top, label, colour in [
        (21.5, "warp schedulers and arithmetic units", _COMPUTE),
        (27.2, "registers: each thread's variables", _MEMORY),
        (32.9, "shared memory of each block, and L1 cache", _MEMORY),
    ]:
        _box(axes, (inner[0], top, inner[1], 4.8), label, colour)


def _box(
    axes: Axes, bounds: tuple[float, float, float, float], label: str, colour: tuple[float, ...]
) -> None:
    left, top, width, height = bounds
    face = colour[0], colour[1], colour[2]
    axes.add_patch(Rectangle((left, top), width, height, facecolor=face, edgecolor="0.3", lw=0.7))
    if label:
        axes.text(left + width / 2, top + height / 2, label, ha="center", va="center", size=9)


def _arrow(axes: Axes, x: float, top: float, bottom: float) -> None:
    style = {"arrowstyle": "<->", "color": "0.2", "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", (x, top), (x, bottom), arrowprops=style)
