"""Pictures of windows, arrays, grids, sectors and times. Colour is never the only clue."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._checker import Verdict
from ._events import SECTOR, WARP, counted, places, short
from ._figure import COLOURS, LINE, READ, WIDTH, WRITTEN, Picture, panels, subplots, tint
from ._touches import launch_in, nothing_to_draw
from ._trace import Trace

_MOST_BLOCKS = 24


def draw_windows(size: int, windows: Mapping[str, Sequence[Any]]) -> Picture:
    """Draw labelled sets of windows along an axis of `size` elements.

    A window is ``(start, stop)``, or ``(start, stop, dilation)``.
    """
    figure, axes = subplots()
    top, middles = 0.0, []
    for listed in windows.values():
        ends: list[int] = []  # overlapping windows go on separate lines
        for index, window in enumerate(listed):
            taps = range(*window)
            if not taps:
                continue
            line = next((n for n, end in enumerate(ends) if end < taps[0]), len(ends))
            ends[line : line + 1] = [taps[-1]]
            colour, y = tint(COLOURS[index % 2]), top + line
            axes.plot([taps[0], taps[-1]], [y, y], color="0.3", lw=0.8, zorder=1)
            for run in [taps] if taps.step == 1 else [[tap] for tap in taps]:
                axes.barh(y, len(run) - 0.14, 0.8, run[0] - 0.43, color=colour, ec="0.3", lw=0.6)
                axes.text(np.mean(run), y, str(index), ha="center", va="center", fontsize=9)
        middles.append(top + (len(ends) - 1) / 2)
        top += len(ends) + 0.7
    axes.set(xlim=(-0.5, size - 0.5), ylim=(top - 0.9, -0.7))
    axes.set_xlabel("input position (a window is labelled with its output position)")
    axes.set_xticks(range(0, size, 1 + size // 33))
    axes.set_xticks(np.arange(size + 1) - 0.5, minor=True)
    axes.set_yticks(middles, list(windows))
    axes.tick_params(which="both", length=0)
    axes.grid(axis="x", which="minor", color="0.88")
    axes.set_axisbelow(True)
    figure.set_size_inches(min(WIDTH, 3.5 + 0.4 * size), 0.7 + 0.27 * top)
    return figure


def draw_arrays(
    arrays: Mapping[str, Any], marked: Mapping[str, Any] | None = None, caption: str = ""
) -> Picture:
    """Draw titled 1d or 2d arrays. `marked` gives, by title, flat indices to highlight."""
    planes = {title: np.atleast_2d(array) for title, array in arrays.items()}
    for title, plane in planes.items():
        if plane.ndim != 2:
            raise ValueError(f"draw_arrays: {title} has shape {plane.shape}: pick one plane of it.")
    extents = {title: (range(len(p)), range(p.shape[1])) for title, p in planes.items()}
    figure, made = panels(extents, caption)
    for panel, (title, plane) in zip(made, planes.items(), strict=True):
        indices = np.unique((marked or {}).get(title, []))
        cells = [divmod(int(index), plane.shape[1]) for index in indices]
        panel.keep((row, column) for row, column in np.ndindex(plane.shape))
        panel.fill({cell: [WRITTEN] for cell in cells})
        panel.outline(cells)
        for (row, column), value in np.ndenumerate(plane):
            panel.write_number((row, column), value)
    return figure


def draw_grid(trace: Trace | Verdict | None) -> Picture:
    """Draw a launch's first 24 blocks, a box for each thread, and cross out the idle ones."""
    if (trace := launch_in(trace)) is None:
        return nothing_to_draw()
    width, threads = trace.block[0], places(trace.block)
    width = width if len(threads) > width else min(width, WARP)
    blocks, idle = places(trace.grid)[:_MOST_BLOCKS], set(trace.idle)
    rows = math.ceil(len(threads) / width)
    across = min(trace.grid[0], len(blocks), max(72 // (width + 1), 1))
    cell = min(0.3, (WIDTH - 0.4) / (across * (width + 1)))
    step = width + 1, rows + 0.34 / cell
    figure, axes = subplots()
    for count, block in enumerate(blocks):
        left, top = count % across * step[0], count // across * step[1]
        axes.text(left, top - 0.05 / cell, f"block {short(block)}", size=9)
        spare = np.array([(block, thread) in idle for thread in threads])
        y, x = np.divmod(np.arange(len(threads)), width)
        state = np.full(rows * width, np.nan)
        state[: len(threads)] = spare
        edges = left + np.arange(width + 1), top + np.arange(rows + 1)
        colours = np.where(state[:, None] == 0, READ, 1.0).reshape(rows, width, 3)
        axes.pcolormesh(*edges, colours, edgecolors=LINE, linewidth=0.3, antialiased=True)
        marks = left + x[spare] + 0.5, top + y[spare] + 0.5
        axes.plot(*marks, "x", color="0.45", markersize=cell * 28, markeredgewidth=0.7)
        if cell >= 0.24:
            for n in np.flatnonzero(~spare):
                place = left + x[n] + 0.5, top + y[n] + 0.5
                label = str(count * len(threads) + n)  # as `draw_touches` numbers it
                axes.text(*place, label, ha="center", va="center", fontsize=7.5)
    height = math.ceil(len(blocks) / across) * step[1]
    axes.set(xlim=(-0.1, across * step[0]), ylim=(height - 0.3 / cell, -0.3 / cell), aspect=1)
    axes.set_axis_off()
    axes.set_anchor("W")
    shown = f"; first {len(blocks)} blocks shown" if len(blocks) < math.prod(trace.grid) else ""
    title = (
        f"{trace.kernel.__name__}: grid {trace.grid}, block {trace.block}\n"
        f"A box is a thread. {len(idle):,} of {trace.threads:,} are idle (\u00d7){shown}"
    )
    axes.set_title(title, loc="left", fontsize=10)
    figure.set_size_inches(WIDTH, height * cell + 0.55)
    return figure


def draw_sectors(traces: Mapping[str, Any], array: str, request: int = 0) -> Picture:
    """Draw one request for `array` from each labelled trace: the bytes each thread wanted."""
    figure, rows = subplots(len(traces), 1, (WIDTH, 1.45 * len(traces) + 0.3))
    chosen = []
    for label, subject in traces.items():
        if (trace := launch_in(subject)) is None:
            return nothing_to_draw()
        requests = trace.sectors(array).requests
        if not 0 <= request < len(requests):
            raise ValueError(f"draw_sectors: {label} has {len(requests)} requests for {array}.")
        chosen.append(requests[request])
    # Sectors that were not fetched shrink to a gap, or the others would be too small to see.
    lefts = [_side_by_side(sorted(one.sectors)) for one in chosen]
    span = max(max(left.values()) for left in lefts) + SECTOR
    for axes, label, one, left in zip(np.atleast_1d(rows), traces, chosen, lefts, strict=True):
        margin = (span - max(left.values()) - SECTOR) // 2
        left = {sector: start + margin for sector, start in left.items()}
        starts = {lane: left[at // SECTOR] + at % SECTOR for lane, at in one.offsets.items()}
        wanted = [(start, one.itemsize) for start in set(starts.values())]
        fetched = [(start, SECTOR) for start in left.values()]
        axes.broken_barh(fetched, (0, 1), fc=tint(COLOURS[1], 0.35), ec="0.2", lw=0.7)
        axes.broken_barh(wanted, (0.2, 0.6), fc=COLOURS[0], lw=0)
        for lane, start in starts.items():
            x = span * (lane + 0.5) / WARP
            axes.text(x, 2.45, str(lane), ha="center", va="bottom", fontsize=7.5)
            axes.plot([x, start + one.itemsize / 2], [2.4, 1], color="0.5", lw=0.6)
        used = len(wanted) * one.itemsize / (len(fetched) * SECTOR)
        title = f"{label}: {counted(len(fetched), 'sector')}, {used:.0%} of their bytes used"
        axes.set_title(title, loc="left", fontsize=10)
        axes.set(xlim=(-span * 0.003, span * 1.003), ylim=(-0.1, 3.1))
        axes.set_xticks([start + SECTOR / 2 for start in left.values()], list(map(str, left)))
        axes.set_yticks([0.5, 2.7], ["memory", "lane"])
        axes.tick_params(labelsize=8, length=0)
        axes.spines[:].set_visible(False)
    axes.set_xlabel(f"Numbered boxes: the sectors of {array} that are fetched. Dark: bytes wanted.")
    return figure


def _side_by_side(sectors: list[int]) -> dict[int, int]:
    steps = np.where(np.diff(sectors) > 1, SECTOR + SECTOR // 4, SECTOR)
    return dict(zip(sectors, [0, *np.cumsum(steps).tolist()], strict=True))


def draw_times(title: str, times: Mapping[str, float], floor: float) -> Picture:
    """Draw times in milliseconds as bars, and the memory-bandwidth limit `floor` as a line."""
    figure, axes = subplots(size=(8, 1.2 + 0.42 * len(times)))
    bars = axes.barh(list(times), list(times.values()), color=COLOURS[4])
    labels = [f"{value:.3g} ms, {value / floor:.2f} \u00d7 limit" for value in times.values()]
    backing = {"facecolor": "white", "linewidth": 0, "pad": 1}
    axes.bar_label(bars, labels, padding=4, fontsize=9, bbox=backing)
    axes.axvline(floor, color="black", linestyle="--")
    axes.invert_yaxis()
    axes.set_xlabel(f"milliseconds (the dashed line is the memory-bandwidth limit, {floor:.3g} ms)")
    axes.set_xlim(0, 1.4 * max(floor, *times.values()))
    axes.set_title(title, loc="left", fontsize=11)
    return figure
