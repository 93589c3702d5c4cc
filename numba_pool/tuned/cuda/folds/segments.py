"""Folding a few neighbouring windows along one axis, so that they share most of their work.

Take the windows that start in one short *segment* of the axis. Each is a *suffix* of that segment,
then a *core* that they all have, then a *prefix* of what follows the core. Here the segment is 4
long, and a window is 9::

    elements    a b c d e f g h i j k l
    window 0    a b c d|e f g h i|
    window 1      b c d|e f g h i|j
    window 2        c d|e f g h i|j k
    window 3          d|e f g h i|j k l

So a thread folds the core once. It scans backwards from the core, which gives each window's suffix
and core. It then scans forwards for the prefixes. Apart from the core, that is three merges for
each window. They are all in order, and nothing is subtracted.

This is the method of van Herk, and of Gil and Werman. Their segments are as long as the window, so
they have no core. These are short, so that a thread can keep its windows in registers.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numba.extending import register_jitable

from ...._engine.arrays.dtypes import like
from ...._engine.devices.cuda import cuda
from ...._engine.reduction import Numbers
from ...steps import State
from ..indexing import Index, is_within
from ..layout import Dimension, Tap, move, only_if
from .access import Access, Pair
from .states import Buffer


class Line(NamedTuple):
    """The taps along one axis, at one position of all the others. Tap 0 is at `start`."""

    source: Pair
    plane: Tap
    dimension: Dimension
    start: Index


class Core(NamedTuple):
    """The start of a core, which is folded already: its state, and its number of taps."""

    state: State
    taps: int


@functools.cache
def segment_folder(access: Access, length: int, segments: int = 1) -> Callable[..., None]:
    """Give ``fold_segments(windows, line, kernel, known, numbers)``.

    It fills the buffer `windows` with the states of ``segments * length`` windows of `kernel` taps,
    which start at taps 0, 1, 2 and so on. `known` is a `Core`.
    """
    with_padding = _folder(access, length, segments, False)
    if not access.has_border:
        return with_padding
    with_border, buffers = _folder(access, length, segments, True), access.buffers
    get, put, part_type, integer_type = (
        buffers.get,
        buffers.put,
        buffers.part_type,
        buffers.integer_type,
    )
    parts, integers = buffers.lengths(segments * length)

    @cuda.jit(device=True)
    def fold_segments(
        windows: Buffer, line: Line, kernel: int, known: Core, numbers: Numbers
    ) -> None:
        if line.start >= 0 and line.start + segments * length + kernel <= line.dimension.axis.size:
            with_padding(windows, line, kernel, known, numbers)
            return
        # Following a border takes too many branches for the loops to be unrolled. So it gets a
        # buffer of its own, and `windows` can stay in registers.
        at_edge = cuda.local.array(parts, part_type), cuda.local.array(integers, integer_type)
        with_border(at_edge, line, kernel, known, numbers)
        for window in range(segments * length):
            put(windows, window, get(at_edge, window))

    return fold_segments


def _folder(access: Access, length: int, segments: int, has_border: bool) -> Callable[..., None]:
    read, merge, empty = access.read, access.merge, access.steps.empty
    get, put = access.buffers.get, access.buffers.put

    @register_jitable
    def read_tap(line: Line, number: int, numbers: Numbers) -> State:
        axis = line.dimension.axis
        position = like(line.start + number * axis.dilation, line.start)
        tap = move(line.plane, line.dimension, position, has_border)
        on_array = is_within(position, axis.size)
        return read(line.source, only_if(tap, on_array | has_border), numbers)

    @register_jitable
    def fold_segments(
        windows: Buffer, line: Line, kernel: int, known: Core, numbers: Numbers
    ) -> None:
        for first in range(0, segments * length, length):
            state, tap = known.state, like(length + known.taps, line.start)
            while tap < like(kernel, tap):  # the rest of the core
                state = merge(state, read_tap(line, first + tap, numbers))
                tap = like(tap + 1, tap)

            for window in range(first + length - 1, first - 1, -1):  # the suffixes
                state = merge(read_tap(line, window, numbers), state)
                put(windows, window, state)

            prefix = empty
            for window in range(first + 1, first + length):
                prefix = merge(prefix, read_tap(line, window + kernel - 1, numbers))
                put(windows, window, merge(get(windows, window), prefix))

    return fold_segments
