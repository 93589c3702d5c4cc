"""Count the 32-byte sectors of global memory that each warp asks for."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..intervals import Triple
from ._events import SECTOR, WARP, Event, number


class Request(NamedTuple):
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
    """The requests of a launch. It prints as a table with a row for each array."""

    requests: list[Request]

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
        rows = defaultdict(list)
        for request in self.requests:
            rows[f"{request.kind} {request.array}"].append(request)
        width = max(map(len, rows), default=0)
        lines = [f"{'':{width}}  requests  sectors  per request  per warp  bytes used"]
        for name, requests in rows.items():
            row = Sectors(requests)
            lines.append(
                f"{name:{width}}  {len(requests):8,}  {row.total:7,}  "
                f"{row.total / len(requests):11.1f}  {row.total / len(row.per_warp):8.1f}  "
                f"{row.used:10.0%}"
            )
        return "\n".join(lines)


def find_requests(events: Iterable[Event], block: Triple, starts: dict[str, int]) -> list[Request]:
    """Group the accesses to some arrays, whose allocations' addresses are in `starts`."""
    requests: dict[tuple[object, ...], Request] = {}
    for event in events:
        if event.array in starts:
            warp, lane = divmod(number(event.thread, block), WARP)
            key = event.block, warp, event.array, event.kind, event.step
            if key not in requests:
                size = event.value.itemsize
                requests[key] = Request(event.array, event.kind, event.block, warp, size, {})
            request, offset = requests[key], event.address - starts[event.array]
            # A lane that comes again in one step is taking several neighbours at once.
            width = offset - request.offsets.setdefault(lane, offset) + event.value.itemsize
            if width > request.itemsize:
                requests[key] = request._replace(itemsize=width)
    return list(requests.values())
