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
from ...._engine.reduction import Numbers
from ...steps import State
from .access import Access, Line, line_reader
from .states import Buffer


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
    ignoring_border = _folder(access, length, segments, False)
    if not access.has_border:
        return ignoring_border
    following_border = _folder(access, length, segments, True)

    @register_jitable
    def fold_segments(
        windows: Buffer, line: Line, kernel: int, known: Core, numbers: Numbers
    ) -> None:
        if line.start >= 0 and line.start + segments * length + kernel <= line.dimension.axis.size:
            ignoring_border(windows, line, kernel, known, numbers)
        else:
            following_border(windows, line, kernel, known, numbers)

    return fold_segments


def _folder(
    access: Access, length: int, segments: int, follows_border: bool
) -> Callable[..., None]:
    read_tap, merge, empty = line_reader(access, follows_border), access.merge, access.steps.empty
    get, put = access.buffers.get, access.buffers.put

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
