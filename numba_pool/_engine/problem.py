"""A request as tuned kernels see it: on arrays without gaps, in the order of memory.

In that order, the axes that are not pooled merge into four runs, around the three that are::

    outer   depth   gap   height   gap   width   inner

Contiguous data has only `outer`, and channels-last data has `inner` too. In a Fortran-ordered
``(C, H, W)`` the slowest axis is W and the fastest is C. So that is one image of W by H points with
C inner elements, and the windows' axes change places to match.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..intervals import Triple
from ..reducers import FoldReducer, Reducer, WindowFunction
from .arrays.dtypes import BITS
from .arrays.views import Shape, Spec, packed
from .axes import OMIT, PADDING, Axis, unpooled_axis
from .broadcasting import Broadcast, along_runs, stored_shape
from .layout import triple
from .operator import TERMS, Family
from .reduction import Numbers
from .request import Request
from .windows import Windows

OUTER, DEPTH, HEIGHT, WIDTH, INNER = 0, 1, 3, 5, 6  # among the seven axes


@dataclass(frozen=True)
class KernelProblem:
    """All that the choice of a tuned kernel depends on.

    Attributes
    ----------
    arrays
        The dtype of each array that the kernel is called with, in order, by name. Going forward
        these are "input", maybe "second" and "mask", maybe "samples" or "packed_args", "output",
        and maybe "indices" or "output_mask".
    windows
        In the order of memory. Only a user's function gets an OMIT border. For other reducers it
        has become padding.
    broadcast
        How the second input is read along each of the seven axes.
    position_steps, position_origin
        The position of an element, for a fold that carries one or for the gradient of a rank, is
        `position_origin` plus its index along depth, height and width times these steps. An index
        into a border is not mapped onto the array first. Positions increase through a window in
        the caller's row-major order, and are not negative. In max pooling they are the indices.
    trusted
        Indices that are read may be taken to lie in their windows.
    aligned
        Every array starts where the widest load may.
    scan
        The windows' axes, in the caller's order.
    copied
        For a copy: its source and its target.
    """

    family: Family
    on_gpu: bool
    arrays: dict[str, np.dtype]
    windows: Windows
    reduction: Any = None
    outer: int = 1
    gaps: tuple[int, int] = (1, 1)
    inner: int = 1
    broadcast: tuple[Broadcast, ...] = (Broadcast(),) * 7
    position_steps: Triple = (0, 0, 1)
    position_origin: int = 0
    trusted: bool = True
    aligned: bool = False
    scan: Triple = (0, 1, 2)
    copied: tuple[Spec, ...] = ()
    asked: Windows | None = None  # the windows as the request has them

    @property
    def source(self) -> np.dtype:
        return next(iter(self.arrays.values()))

    @property
    def target(self) -> np.dtype:
        return self.arrays["output"]

    @property
    def reducer(self) -> Any:
        return self.reduction and self.reduction.reducer

    @property
    def numbers(self) -> Numbers:
        return self.reduction.typed_numbers(self.source, self.target, self.windows.most_taps)

    @property
    def interleaved(self) -> bool:
        return self.inner > 1

    @property
    def planes(self) -> int:
        return self.outer * math.prod(self.gaps) * self.inner

    @property
    def element_count(self) -> int:
        return self.planes * math.prod(self.windows.shape)

    @property
    def window_count(self) -> int:
        return self.planes * math.prod(self.windows.out_shape)

    @property
    def with_indices(self) -> bool:
        """Whether indices are a result."""
        return self.family is Family.FORWARD and "indices" in self.arrays

    @property
    def masked(self) -> bool:
        return "mask" in self.arrays

    @property
    def skips(self) -> bool:
        """Whether a window's count depends on its elements, and not just on where it is."""
        return self.masked or self.reduction.skips

    @property
    def footprint(self) -> np.ndarray | None:
        return self.windows.footprint

    @property
    def has_border(self) -> bool:
        return any(axis.overhangs for axis in self.windows.axes)

    @property
    def terms(self) -> list[str]:
        """Name an array for each term of a gradient. The first stands in for any that is unused."""
        return [name if name in self.arrays else TERMS[0] for name in TERMS]

    def seven_axes(self) -> tuple[list[Axis], np.ndarray]:
        """List the axes in the order of memory, as kernels take them, and give their table."""
        (depth, height, width), table = self.windows.for_kernels()
        outer, slow, fast, inner = map(unpooled_axis, (self.outer, *self.gaps, self.inner))
        return [outer, depth, slow, height, fast, width, inner], table

    def find(self, *names: str) -> tuple[int | None, ...]:
        """Find some arrays among the kernel's arguments. One that the call lacks is at None."""
        given = list(self.arrays)
        return tuple(given.index(name) if name in given else None for name in names)


def restated(
    request: Request, arrays: dict[str, np.dtype], order: Shape, aligned: bool
) -> KernelProblem | None:
    """Describe a request for arrays that are stored in `order`, unless that order would show."""
    job, first, reduction = request.job, request.first, request.job.reduction
    if job.operator.family is None:
        return None
    runs, spare = first.runs(order), 3 - first.rank
    outer, slow, fast, inner = (math.prod(first.shape[axis] for axis in run) for run in runs[::2])
    pooled = [spare + first.pooled_axes.index(axis) for axis in order if axis in first.pooled_axes]
    stored = [*range(spare), *pooled]  # the windows' axes, in the order of memory

    # Indices and samples belong to the caller's order of the axes, and so do the ties of floats.
    spanned = [axis for axis in stored if job.windows.kernel[axis] > 1]
    if (stored != [0, 1, 2] or slow * fast > 1) and (job.return_indices or request.sampled):
        return None
    planes = [axis for axis in order if axis not in first.pooled_axes and first.shape[axis] > 1]
    if request.sampled and planes != sorted(planes):
        return None
    if spanned != sorted(spanned) and reduction.ordered and first.dtype.kind not in "iub":
        return None

    if job.operator.moves_bits:
        arrays = arrays | dict.fromkeys((first.name, "output"), BITS[first.dtype.itemsize])
    reducer = reduction and reduction.reducer
    steps, origin = _positions(job.windows, job.operator.family, reducer)
    windows = job.windows if isinstance(reducer, WindowFunction) else _plain_borders(job.windows)
    problem = KernelProblem(
        family=job.operator.family,
        on_gpu=request.on_gpu,
        arrays=arrays,
        windows=windows.transposed(stored),
        reduction=reduction,
        outer=outer,
        gaps=(slow, fast),
        inner=inner,
        position_steps=triple(tuple(steps[axis] for axis in stored)),
        position_origin=origin,
        trusted=not request.check_indices,
        aligned=aligned,
        scan=triple(tuple(map(stored.index, range(3)))),
        asked=job.windows,
    )
    if second := request.second:
        spec = packed(stored_shape(first.shape, second.spec, runs), second.dtype, order)
        return replace(problem, broadcast=along_runs(first.shape, spec, runs))
    return problem


def _positions(windows: Windows, family: Family, reducer: Reducer | None) -> tuple[Triple, int]:
    """Number the elements row by row, in a box that starts some way before the plane.

    Padding may be so huge that its numbers would overflow, and a rank has no source there.
    """
    axes = list(windows.axes)
    if family is Family.RANK_BACKWARD:  # the plane and its border, without any padding
        axes = [axis if axis.overhangs else axis._replace(before=0, after=0) for axis in axes]
        lengths = [axis.with_padding().size for axis in axes]
    elif isinstance(reducer, FoldReducer) and reducer.gives_position:  # one window
        lengths = [axis.span for axis in axes]
    else:  # the plane alone
        axes = [axis._replace(before=0) for axis in axes]
        lengths = [axis.size for axis in axes]
    steps = lengths[1] * lengths[2], lengths[2], 1
    return steps, sum(axis.before * step for axis, step in zip(axes, steps, strict=True))


def _plain_borders(windows: Windows) -> Windows:
    """Treat a border as padding if it is left out, or if no window reaches it."""
    depth, height, width = (
        axis if axis.overhangs and axis.border != OMIT else axis._replace(border=PADDING)
        for axis in windows.axes
    )
    return replace(windows, axes=(depth, height, width))
