"""Count the 32-byte sectors of global memory that each warp asks for."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..intervals import Triple
from ._events import SECTOR, WARP, Event, number


class WarpRequest(NamedTuple):
    """One load, store or atomic instruction, as one warp runs it."""

    array: str
    kind: str
    block: Triple
    warp: int
    itemsize: int
    offsets: dict[int, int]  # for each lane that takes part, its byte in the allocation

    @property
    def sectors(self) -> set[int]:
        return {offset // SECTOR for offset in self.offsets.values()}


@dataclass(frozen=True, repr=False)
class Sectors:
    """How well a launch's accesses to global memory coalesce, as `Trace.sectors` reports it.

    A GPU fetches memory in sectors of 32 bytes. A request is one access by all the threads of a
    warp, and the fewer sectors it needs, the better. This prints as a table, by array.
    """

    requests: list[WarpRequest]

    @property
    def total(self) -> int:
        """The sectors of all requests. One that is asked for twice counts twice."""
        return sum(len(request.sectors) for request in self.requests)

    @property
    def per_warp(self) -> dict[tuple[Triple, int], int]:
        """`total` for each ``(block, warp)``."""
        counts: Counter[tuple[Triple, int]] = Counter()
        for request in self.requests:
            counts[request.block, request.warp] += len(request.sectors)
        return dict(counts)

    @property
    def used(self) -> float:
        """The share of the requested sectors' bytes that some thread wanted; 1 if none."""
        wanted = sum(len(set(r.offsets.values())) * r.itemsize for r in self.requests)
        return wanted / (self.total * SECTOR) if self.requests else 1.0

    def __repr__(self) -> str:
        def row(requests: list[WarpRequest]) -> str:
            own = Sectors(requests)
            per_request, per_warp = own.total / len(requests), own.total / len(own.per_warp)
            return f"{own.total:7,}  {per_request:11.1f}  {per_warp:8.1f}  {own.used:10.0%}"

        return table(self.requests, "sectors  per request  per warp  bytes used", row)


def table(
    requests: list[WarpRequest], heading: str, row: Callable[[list[WarpRequest]], str]
) -> str:
    """Give a line for each kind of access to each array: its requests, and then its `row`."""
    groups = defaultdict(list)
    for request in requests:
        groups[f"{request.kind} {request.array}"].append(request)
    width = max(map(len, groups), default=0)
    lines = [f"{name:{width}}  {len(own):8,}  {row(own)}" for name, own in groups.items()]
    return "\n".join([f"{'':{width}}  requests  {heading}", *lines])


def find_requests(
    events: Iterable[Event], block: Triple, starts: dict[str, int]
) -> list[WarpRequest]:
    """Group the accesses to some arrays, whose allocations' addresses are in `starts`."""
    requests: dict[tuple[object, ...], WarpRequest] = {}
    for event in events:
        if event.array in starts:
            warp, lane = divmod(number(event.thread, block), WARP)
            key = event.block, warp, event.array, event.kind, event.step
            if key not in requests:
                size = event.value.itemsize
                requests[key] = WarpRequest(event.array, event.kind, event.block, warp, size, {})
            request, offset = requests[key], event.address - starts[event.array]
            # A lane that comes again in one step is taking several neighbours at once.
            width = offset - request.offsets.setdefault(lane, offset) + event.value.itemsize
            if width > request.itemsize:
                requests[key] = request._replace(itemsize=width)
    return list(requests.values())
