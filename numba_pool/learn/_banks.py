"""Count the extra passes that shared memory needs when a warp's lanes want the same bank."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from ._events import WARP
from ._sectors import WarpRequest, table

BANKS = 32
WORD = 4  # bytes. Consecutive words are in consecutive banks.


def conflicts(request: WarpRequest) -> int:
    """A bank gives one word in a pass, to as many lanes as want that word."""
    # Elements of two words are served to half a warp at a time, and so on.
    together = WARP * WORD // max(request.itemsize, WORD)
    words = defaultdict(set)
    for lane, offset in request.offsets.items():
        words[lane // together].add(offset // WORD)
    queues = [Counter(word % BANKS for word in wanted) for wanted in words.values()]
    return sum(max(queue.values()) - 1 for queue in queues)


@dataclass(frozen=True, repr=False)
class Banks:
    """A launch's bank conflicts in shared memory, as `Trace.banks` reports them.

    This prints as a table with a row for each array.
    """

    requests: list[WarpRequest]

    @property
    def conflicts(self) -> int:
        """The number of extra passes through shared memory that the conflicts cost."""
        return sum(map(conflicts, self.requests))

    def __repr__(self) -> str:
        def row(requests: list[WarpRequest]) -> str:
            return f"{Banks(requests).conflicts:9,}  {max(map(conflicts, requests)):11}"

        return table(self.requests, "conflicts  most in one", row)
