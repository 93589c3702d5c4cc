"""A plan, and running it: allocate, launch, and hand back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .arrays.libraries import Place
from .arrays.transfer import Copy
from .arrays.views import Spec, View
from .errors import Refusal
from .settings import settings

# From a place, an address and its owner to what a kernel reads. Few feeds need to copy.
Feed = Callable[[Place, Any, Any], View]


class Result(NamedTuple):
    spec: Spec  # of the caller's array
    written: Spec  # of what the kernel writes
    # Where the kernel cannot write the caller's array: a stand-in, and the copy from it.
    stand_in: Spec | None = None
    copy: Copy | None = None


@dataclass(frozen=True)
class Plan:
    """All that a call does, decided before any array is touched."""

    feeds: tuple[Feed, ...]
    results: tuple[Result, ...]
    kernel: Callable[..., Any]  # of the inputs and then the results
    reason: str
    subject: tuple[Any, ...]  # for an error message
    warning: str

    def run(
        self, place: Place, sources: Sequence[tuple[Any, Any]], outs: Sequence[Any] = ()
    ) -> Any:
        """`sources` are each input's address and owner. `outs` are the first results, likewise."""
        if settings.launches is not None:
            settings.reason = self.reason
        try:
            arrays: list[Any] = []
            views: list[View] = []
            owed = []
            for pointer, owner in sources:
                views.append(self.feeds[len(views)](place, pointer, owner))
            for spec, written, stand_in, copy in self.results:
                array, pointer = outs[len(arrays)] if len(arrays) < len(outs) else place.empty(spec)
                arrays.append(array)
                if stand_in is None:
                    views.append(View(written, place, pointer, array))
                else:
                    scratch = place.scratch(stand_in)
                    views.append(scratch.seen_as(written))
                    owed.append((copy, scratch, View(spec, place, pointer, array)))
            self.kernel(*views)
            for copy, scratch, target in owed:
                copy(scratch, target)  # type: ignore[misc]
        except Refusal as refusal:
            raise refusal.error(*self.subject) from None
        return arrays[0] if len(arrays) == 1 else tuple(arrays)
