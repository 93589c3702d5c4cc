"""From the arguments of `reduce_windows` to a plan. Like `_core.plan`, this is pure.

Kernels work on an array without gaps, in the order of its strides. There the axes that are not
pooled merge into at most four *runs*: before, between and after the three that are.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._backend.arrays import Description, too_large
from .._backend.dtypes import BOOL, FLOAT32, HALVES, native
from .._backend.errors import Refusal, show
from .._backend.transfer import plan_copy
from .._backend.views import Shape, Spec, View, packed
from .._core import outs
from .._core.operator import Problem
from .._core.plan import Kernel, copying_feed, tuned_kernel
from .._core.request import looks_like_photo
from .._core.run import Feed, Plan, Result
from .._core.windows import strided
from .axes import COLOURS, MOST_AXES, Along, Placement, changes, read_axes, stacked
from .reduction import Points, Reducer, Reduction, read_reduction
from .rounding import stored

NAME = "reduce_windows"
MOST_SORTED = 2**16  # elements in a window that one GPU thread has to sort
_NO_MASK = View(packed((1, 1, 1, 1, 0, 0, 0), BOOL), None, 0, None)


@dataclass(frozen=True)
class Request:
    """A call whose arguments are all in order."""

    spec: Spec
    on_gpu: bool
    along: Along
    reduction: Reduction
    warning: str = ""

    @property
    def out_shape(self) -> Shape:
        sizes = enumerate(self.spec.shape)
        return tuple(self.along[axis].pooled[0] if axis in self.along else n for axis, n in sizes)


def read(
    description: Description,
    masked: bool,
    reducer: Reducer,
    dtype: np.dtype | None,
    arguments: dict[str, Any],
) -> Request:
    fields, on_gpu, has_bands = description
    spec, given = Spec(*fields), dict(arguments)
    axis, skipna, nodata = given.pop("axis"), given.pop("skipna"), given.pop("nodata")
    reduction = read_reduction(reducer, native(spec.dtype), masked, skipna, nodata, dtype)
    along = Placement(**given).along(spec.shape, read_axes(axis, len(spec.shape), has_bands))

    changed, warning = {axis: each for axis, each in along.items() if changes(each)}, ""
    if axis is None and len(spec.shape) - 1 in changed and looks_like_photo(spec):
        problem = f"array of shape {spec.shape} looks like a photo, whose colours would be pooled"
        warning = f"{NAME}: {problem}. {COLOURS} If not, name them all."
    along = changed if reducer.name else along
    if len(along) > MOST_AXES:
        problem = f"at most {MOST_AXES} axes can be pooled, not the axes {show(tuple(along))}"
        raise Refusal(ValueError, problem, "Name the ones to pool with axis.")
    largest = math.prod(min(each.kernel[2], each.shape[2]) for each in along.values())
    if on_gpu and reducer.name in ("median", "mode") and largest > MOST_SORTED:
        problem = f"on a GPU a {reducer.name} takes windows of at most {MOST_SORTED} elements"
        raise Refusal(ValueError, f"{problem}, not {largest}", "The CPU has no such limit.")
    return Request(spec, on_gpu, along, reduction, warning)


def plan(request: Request, choice: str, mask: Spec | None, out: Sequence[Description]) -> Plan:
    """The plan takes the array, and its `mask` if it has one. Then it gives a mask too."""
    spec, reduction, order = request.spec, request.reduction, _order(request.spec)
    reduction = replace(reduction, masked=mask is not None)
    result = packed(request.out_shape, reduction.target, order)
    target = outs.checked(out, [result])[0] if out else result
    if result.size * result.dtype.itemsize >= 2**62:
        raise too_large(result)

    kernel, reason, dtype = _nothing, "there is nothing to pool", reduction.source
    along = request.along or {order[-1]: strided((spec.shape[order[-1]] or 1,), 1)}
    runs = _runs(order, along)
    if result.size:
        problem = _problem(request, reduction, along, order, runs)
        # A function of the user's is compiled into one kernel, whatever the array's size.
        size = max(spec.size, result.size) if reduction.reducer.name else 2**62
        tuned, reason = tuned_kernel(problem, choice, size)
        if dtype in HALVES and not (tuned and reduction.reducer.name):
            dtype = FLOAT32  # neither the twins nor a user's function know 16-bit floats
        if tuned is None:
            points = _seven_axes(result, runs, along)
            tuned = _twins(reduction, along, Points(points.shape, points.steps), request.on_gpu)
        kernel = tuned

    def feed(given: Spec, dtype: np.dtype) -> Feed:
        clean = packed(given.shape, dtype, order)
        seen = _seven_axes(clean, runs, along)
        if given.stored_like(clean):
            return functools.partial(View, seen)
        return copying_feed(given, clean, seen, plan_copy(given, clean, request.on_gpu))

    written = packed((result.size,), stored(result.dtype))
    # A function that raises halfway must leave `out` as it was.
    if target.stored_like(result) and (reduction.reducer.name or request.on_gpu or not out):
        results = [Result(target, written)]
    else:
        results = [Result(target, written, result, plan_copy(result, target, request.on_gpu))]
    feeds = [feed(spec, dtype)]
    if mask is None:
        kernel = _without_masks(kernel)
    else:
        feeds.append(feed(mask, BOOL))
        results.append(Result(packed(result.shape, BOOL, order), packed((result.size,), BOOL)))
    subject = NAME, "array", spec.shape
    return Plan(tuple(feeds), tuple(results), kernel, reason, subject, request.warning)


def _order(spec: Spec) -> Shape:
    """List the axes from the slowest to the fastest. One that takes no room keeps its place."""
    moving = [axis for axis in spec.order if spec.shape[axis] > 1 and spec.strides[axis]]
    slowest_first = iter(moving)
    return tuple(next(slowest_first) if axis in moving else axis for axis in range(len(spec.shape)))


def _runs(order: Shape, along: Along) -> list[list[int]]:
    runs: list[list[int]] = [[]]
    for axis in order:
        if axis in along:
            runs.append([])
        else:
            runs[-1].append(axis)
    return [runs[0], *[[]] * (MOST_AXES - len(along)), *runs[1:]]


def _seven_axes(spec: Spec, runs: list[list[int]], along: Along) -> Spec:
    """See an array without gaps as its four runs, and then its pooled axes in their own order."""
    groups = [*runs, *[[]] * (MOST_AXES - len(along)), *([axis] for axis in along)]
    shape = tuple(math.prod(spec.shape[axis] for axis in group) for group in groups)
    strides = tuple(spec.strides[group[-1]] if group else spec.dtype.itemsize for group in groups)
    return Spec(shape, strides, spec.dtype)


def _problem(
    request: Request, reduction: Reduction, along: Along, order: Shape, runs: list[list[int]]
) -> Problem | None:
    family = reduction.reducer.operator.family
    pooled = [axis for axis in order if axis in along]
    lengths = tuple(math.prod(request.spec.shape[axis] for axis in run) for run in runs)
    spare = MOST_AXES - len(pooled)
    depth, height, width = *range(spare), *(spare + pooled.index(axis) for axis in along)
    return family and Problem(
        family=family,
        on_gpu=request.on_gpu,
        batches=math.prod(lengths[:-1]),
        channels=lengths[-1],
        interleaved=lengths[-1] > 1,
        dtypes=(reduction.source, reduction.target),
        with_indices=False,
        trusted=True,
        windows=stacked([along[axis] for axis in pooled]),
        options=(reduction, lengths),
        scan=(depth, height, width),
    )


def _twins(reduction: Reduction, along: Along, points: Points, on_gpu: bool) -> Kernel:
    windows = stacked(list(along.values()))

    def run(*views: View) -> None:
        arrays: Sequence[Any] = views
        if not on_gpu:
            arrays = [view.numpy(read_only=place < 2) for place, view in enumerate(views)]
        reduction.reducer.operator.launch(*arrays, windows, reduction, points)

    return run


def _without_masks(kernel: Kernel) -> Kernel:
    no_flags = _NO_MASK.flat()
    return lambda input, output: kernel(input, _NO_MASK, output, no_flags)


def _nothing(*views: View) -> None:
    pass
