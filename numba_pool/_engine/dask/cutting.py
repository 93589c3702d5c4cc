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
        self.borders = [[0, *accumulate(sizes)] for sizes in array.chunks]

    def add_tasks(self, graph: Any, key: Sequence[int], box: Sequence[range]) -> tuple[Any, Any]:
        """Give the place of each part in the box, and the keys of the tasks that make them."""
        places, parts = [], []
        for chunk in product(*map(_touched, self.borders, box)):
            position, shape, part, place = zip(*chunk, strict=True)
            places.append(place)
            parts.append((self.name, *key, *position))
            cut = partial(self.cut, self.array.dtype, shape, part)
            graph[parts[-1]] = (cut, (self.array.name, *position))
        return places, parts


def _touched(borders: list[int], wanted: range) -> Iterator[tuple[int, int, slice, slice]]:
    """Yield each chunk in a range: its number, its size, the part inside, and where that goes."""
    for chunk in range(bisect_right(borders, wanted.start) - 1, bisect_left(borders, wanted.stop)):
        low, high = borders[chunk : chunk + 2]
        start, stop = max(low, wanted.start), min(high, wanted.stop)
        if start < stop:
            place = slice(start - wanted.start, stop - wanted.start)
            yield chunk, high - low, slice(start - low, stop - low), place
