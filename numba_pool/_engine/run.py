"""A plan, and running it: allocate the results, and launch the kernel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .arrays.libraries import Found, Place
from .arrays.transfer import Copy
from .arrays.views import Spec, View
from .errors import Refusal
from .settings import settings

# Takes a view of each input and then of each result. One that follows indices may return how many
# of them were outside their plane.
Kernel = Callable[..., Any]
# From a place, an address and its owner to what a kernel reads. Few feeds need to copy.
Feed = Callable[[Place, int, object], View]


class Result(NamedTuple):
    spec: Spec  # of the caller's array
    written: Spec  # of what the kernel writes
    # Where the kernel cannot write the caller's array: a stand-in, and the copy from it.
    stand_in: Spec | None = None
    copy: Copy | None = None


@dataclass(frozen=True, slots=True)
class Plan:
    """All that a call does, decided before any array is touched."""

    feeds: tuple[Feed, ...]
    feed_extra: Callable[[Place, Any], View] | None
    results: tuple[Result, ...]
    kernel: Kernel
    reason: str
    subject: tuple[Any, ...]  # for an error message
    warning: str
    holds_function: bool  # whether the reducer is the user's own

    def run(self, inputs: Sequence[Found], extra: Any, outs: Sequence[Found]) -> Any:
        """Give the result, or the pair of them. The first results go to `outs`."""
        if settings.launches is not None:
            settings.reason = self.reason
        place = inputs[0][0]
        arrays: list[Any] = []
        views: list[View] = []
        copies = []
        try:
            for _, pointer, owner, _ in inputs:
                views.append(self.feeds[len(views)](place, pointer, owner))
            if self.feed_extra:
                views.append(self.feed_extra(place, extra))
            for spec, written, stand_in, copy in self.results:
                if len(arrays) < len(outs):
                    _, pointer, array, _ = outs[len(arrays)]
                else:
                    array, pointer = place.empty(spec)
                arrays.append(array)
                if stand_in and copy:
                    scratch = place.scratch(stand_in)
                    views.append(scratch.seen_as(written))
                    copies.append((copy, scratch, View(spec, place, pointer, array)))
                else:
                    views.append(View(written, place, pointer, array))
            self.kernel(*views)
            for copy, scratch, target in copies:
                copy(scratch, target)
        except Refusal as refusal:
            raise refusal.error(*self.subject) from None
        except MemoryError as error:  # from a kernel that allocates, as a large median's does
            problem = "there is not enough memory to work on these windows"
            raise Refusal(MemoryError, problem).error(*self.subject) from error
        return arrays[0] if len(arrays) == 1 else tuple(arrays)
