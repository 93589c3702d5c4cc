"""What an operator's module tells the rest of the package."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..intervals import Triple
from .reduction import Reduction
from .windows import Windows

# The arrays in which a fold's backward kernel gets the numbers that describe each window.
TERMS = "scale", "term_1", "term_2", "term_3"


class Family(enum.Enum):
    """What a group of tuned kernels computes."""

    FORWARD = enum.auto()  # a reducer's result for each window
    MAX_BACKWARD = enum.auto()
    AVERAGE_BACKWARD = enum.auto()
    LP_BACKWARD = enum.auto()
    UNPOOL = enum.auto()
    UNPOOL_BACKWARD = enum.auto()
    RANK_BACKWARD = enum.auto()  # of a quantile, a minimum or a maximum among the statistics
    FOLD_BACKWARD = enum.auto()  # of any other statistic
    COPY = enum.auto()  # into another memory order


# The modules whose twins the tuned kernels are tested against. A copy of one still names its
# family, but was made in order to compute something else.
_MATCHED = {
    f"numba_pool.{name}"
    for name in (
        *("max_pool", "fractional_max_pool", "max_unpool"),
        *("avg_pool", "adaptive_avg_pool", "lp_pool", "region_pool"),
        *("_statistics.reference", "_statistics.backward"),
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
    takes
        The arrays that `launch` takes, by name, if a call may lack some. Those are then empty.
        Such a launch also takes `broadcast`, which says how to read the one called "second".
    index_hint
        Advice for a caller whose `indices` point outside the plane.
    tuned
        The family of tuned kernels that may stand in for the twins.
    reduction
        Tells those kernels, given ``(windows, *options)``, what the twins make of a window.
    """

    launch: Callable[..., None]
    result_type: Callable[[np.dtype], np.dtype] = np.dtype
    spreads: bool = False
    moves_bits: bool = False
    listed: bool = False
    takes: tuple[str, ...] = ()
    index_hint: str = ""
    tuned: Family | None = None
    reduction: Callable[..., Reduction] | None = None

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
    dtype: np.dtype | None = None  # of the result, if the caller chooses it
    # For `keep_missing`: the tap of each window that lies on the result's own element.
    anchor: Triple | None = None

    @property
    def reduction(self) -> Any:
        describe = self.operator.reduction
        return describe and describe(self.windows, *self.options)
