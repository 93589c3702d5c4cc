"""A short cut for a call that is made over and over, as in a training loop.

Checking the arguments and choosing a kernel take longer than pooling a small array. Neither depends
on the array's contents, so a call that matches an earlier one in all else goes straight to that
call's tuned kernel.
"""

import marshal
from typing import Any

from ._arrays import adopt
from ._call import NO_INDICES, Call
from ._control import settings
from ._layout import is_packed
from ._transfer import is_regular

MOST = 256  # remembered calls of one function


class Replay:
    def __init__(self, call: Call) -> None:
        self.problem: Any = call.problem
        self.results = call.made
        self.tuned = call.tuned

    def run(self, place: Any, view: Any) -> Any:
        """Give the call's result, or None if it has to take the long way."""
        if not is_regular(view):
            return None
        if place.gpu is None:
            view = view.view()
            view.setflags(False)
        array, values = place.empty(*self.results[0])
        if self.problem.with_indices:
            other, indices = place.empty(*self.results[1])
            self.tuned(view, values, indices)
            return array, other
        if self.problem.operation == "max":
            self.tuned(view, values, NO_INDICES[place.gpu is not None])
        else:
            self.tuned(view, values)
        return array


class Replays:
    """What one public function remembers."""

    def __init__(self) -> None:
        self.kinds: set[type] = set()
        self.known: dict[tuple[Any, ...], Replay] = {}

    def attempt(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Replay the call, whose first argument is of one of `kinds`, or give None."""
        if kwargs.get("out") is not None:
            return None
        place, view = adopt("input", args[0])
        replay = self.known.get(_key(args, kwargs, place, view))
        return replay and replay.run(place, view)

    def learn(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Remember a finished call, if all that it did was to run a tuned kernel on one array."""
        if not call.tuned or call.warned or len(call.read) > 1 or not _plain((args[1:], kwargs)):
            return
        layout, view = call.layout, call.read[0][1]
        # A replay skips the step that turns an array into five axes, so that must be a formality.
        reordered = call.place.gpu is None and (layout.channels_last or layout.interleaved)
        strides, itemsize = layout.kernel_strides, view.dtype.itemsize
        packed = strides and is_packed(layout.kernel_shape, strides, itemsize, layout.interleaved)
        if packed and is_regular(view) and not reordered and args and hasattr(args[0], "dtype"):
            if len(self.known) >= MOST:
                self.known.clear()
            self.kinds.add(type(args[0]))
            self.known.setdefault(_key(args, kwargs, call.place, view), Replay(call))


def _key(args: tuple[Any, ...], kwargs: dict[str, Any], place: Any, view: Any) -> tuple[Any, ...]:
    try:
        # Unlike ==, this tells 2 from 2.0 and 1 from True, however deep in a tuple they are.
        rest = marshal.dumps((args[1:], kwargs), 2)
    except ValueError:
        return ()
    return rest, view.shape, view.strides, view.dtype, place.gpu, settings.choice


def _plain(value: Any) -> bool:
    if type(value) in (tuple, list, dict):
        return all(map(_plain, value.values() if type(value) is dict else value))
    return value is None or type(value) in (int, float, bool, str)
