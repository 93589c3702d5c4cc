"""Tasks that cut a box out of an array's chunks, so that only the box is kept or sent."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, product
from typing import Any


class Cutter:
    """Its tasks are called `name`, and each does ``cut(dtype, chunk's shape, part, chunk)``."""

    def __init__(self, array: Any, name: str, cut: Callable[..., Any]) -> None:
        self.array, self.name, self.cut = array, name, cut
        self.ends = [[0, *accumulate(sizes)] for sizes in array.chunks]

    def add_tasks(self, graph: Any, key: Sequence[int], box: Sequence[range]) -> tuple[Any, Any]:
        """Give the place of each part in the box, and the keys of the tasks that make them."""
        places, parts = [], list[Any]()
        for chunk in product(*map(_touched, self.ends, box)):
            position, shape, part, place = zip(*chunk, strict=True)
            places.append(place)
            parts.append((self.name, *key, len(parts)))
            cut = partial(self.cut, self.array.dtype, shape, part)
            graph[parts[-1]] = (cut, (self.array.name, *position))
        return places, parts


def _touched(ends: list[int], wanted: range) -> Iterator[tuple[int, int, slice, slice]]:
    """Yield each chunk in a range: its number, its size, the part inside, and where that goes.

    A range that runs past an end of the axis goes on from the other end.
    """
    for shift in ends[-1], 0, -ends[-1]:
        first, last = max(wanted.start + shift, 0), min(wanted.stop + shift, ends[-1])
        for chunk in range(bisect_right(ends, first) - 1, bisect_left(ends, last)):
            low, high = ends[chunk : chunk + 2]
            start, stop = max(low, first), min(high, last)
            if start < stop:
                origin = wanted.start + shift
                target = slice(start - origin, stop - origin)
                yield chunk, high - low, slice(start - low, stop - low), target
