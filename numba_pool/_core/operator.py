"""What an operator's module tells the rest of the package."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..intervals import Triple
from .windows import Windows


class Family(enum.Enum):
    """What a group of tuned kernels computes."""

    MAX = enum.auto()
    MAX_BACKWARD = enum.auto()
    AVERAGE = enum.auto()
    AVERAGE_BACKWARD = enum.auto()
    LP = enum.auto()
    LP_BACKWARD = enum.auto()
    UNPOOL = enum.auto()
    UNPOOL_BACKWARD = enum.auto()
    # These serve `reduce_windows`. The options are a `Reduction`, and the lengths of its four runs.
    FOLD = enum.auto()  # max, min, sum and mean, which merge two values at a time
    SORT = enum.auto()  # median and mode
    FUNCTION = enum.auto()
    COPY = enum.auto()  # into another memory order; the options describe both arrays


# The modules whose twins the tuned kernels are tested against. A copy of one still names its
# family, but was made in order to compute something else.
_MATCHED = {
    f"numba_pool.{name}"
    for name in (
        *("max_pool", "fractional_max_pool", "max_unpool"),
        *("avg_pool", "adaptive_avg_pool", "lp_pool", "region_pool", "reduce"),
    )
}


@dataclass(frozen=True)
class Operator:
    """One direction of one kind of pooling.

    Attributes
    ----------
    launch
        Runs the reference twins, as ``launch(*arrays, *results, windows, *options)``.
    result_type
        Gives the result's dtype from the first array's. By default they are the same.
    spreads
        The first array has an element for each window, and the result is a whole plane.
    moves_bits
        Elements are moved and never looked at, so kernels get them as unsigned integers.
    listed
        `launch` takes its windows from ``windows.bounds()``, so Dask may cut them anywhere.
    index_hint
        Advice for a caller whose `indices` point outside the plane.
    tuned
        The family of tuned kernels that may stand in for the twins.
    """

    launch: Callable[..., None]
    result_type: Callable[[np.dtype], np.dtype] = np.dtype
    spreads: bool = False
    moves_bits: bool = False
    listed: bool = False
    index_hint: str = ""
    tuned: Family | None = None

    @property
    def family(self) -> Family | None:
        return self.tuned if self.launch.__module__ in _MATCHED else None


@dataclass(frozen=True)
class Job:
    """What an operator makes of a call's arguments."""

    operator: Operator
    windows: Windows
    options: tuple[Any, ...] = ()
    return_indices: bool | None = None  # None if the kernels have no array for indices


class Problem(NamedTuple):
    """A job on arrays without gaps: all that the choice of a tuned kernel depends on."""

    family: Family
    on_gpu: bool
    batches: int
    channels: int
    interleaved: bool
    dtypes: tuple[np.dtype, ...]  # of the inputs and then the outputs
    with_indices: bool  # whether indices are a result
    trusted: bool  # whether indices that are read may be taken to lie in their windows
    windows: Any
    options: tuple[Any, ...]
    aligned: bool = False  # whether every array starts where the widest load may
    scan: Triple = (0, 1, 2)  # the windows' axes in the caller's order, which settles ties

    @property
    def averaging(self) -> tuple[Any, ...]:
        """Whether an average counts padding, and what it divides by, or 0 for its taps."""
        return self.options or (False, 0.0)

    @property
    def inner(self) -> int:
        """How many elements are stored together at each point."""
        return self.channels if self.interleaved else 1

    @property
    def sheets(self) -> int:
        """How many runs of points are stored one after another."""
        return self.batches * self.channels // self.inner
