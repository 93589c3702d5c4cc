"""From a request to a plan: which kernel runs, and in what form it gets each array.

This is pure. It sees no array's contents, and remembers no earlier call.
"""

import functools
import importlib.machinery
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import launch
from .._backend.arrays import Description, Place, too_large
from .._backend.dtypes import BITS, FLOAT32, HALVES, INT64
from .._backend.errors import Refusal
from .._backend.signals import uninterrupted
from .._backend.transfer import Copy, plan_copy
from .._backend.views import NOTHING, Shape, Spec, View, packed
from . import outs, samples
from .indices import checking
from .layout import Planes
from .operator import Family, Problem
from .request import Request
from .run import Feed, Plan, Result
from .walk import along_strides
from .windows import plain

Kernel = Callable[..., Any]

# Below both of these, "auto" keeps a CPU call on the reference kernel, which compiles sooner.
TOY_SIZE = 2**12  # elements in the largest array
TOY_READS = 2**15  # elements in all the windows together


def plan(
    request: Request, choice: str, out: Sequence[Description] = (), interleaved: bool | None = None
) -> Plan:
    """Results go to arrays described by `out`, or are stored `interleaved`, or like the input."""
    try:
        return _plan(request, choice, out, interleaved)
    except Refusal as refusal:
        raise refusal.error(*request.subject) from None


def _plan(
    request: Request, choice: str, out: Sequence[Description], interleaved: bool | None
) -> Plan:
    job, first, on_gpu = request.job, request.arrays[0], request.on_gpu
    results = request.results(first.interleaved if interleaved is None else interleaved)
    targets = outs.checked(out, results) if out else results
    if results[0].size * results[-1].dtype.itemsize >= 2**62:
        raise too_large(results[-1])

    # Kernels work in the memory order of the larger side, so that a copy is of the smaller one.
    if interleaved is None or not job.operator.spreads:
        interleaved = first.interleaved
    interleaved = interleaved and math.prod(first.planes[-1:]) > 1
    order = first.order(interleaved)
    reads = [INT64 if array.name == "indices" else array.dtype for array in request.arrays]
    writes = [result.dtype for result in results]

    kernel, reason = None, "there is nothing to pool"
    if first.spec.size and results[0].size:
        problem = _problem(request, interleaved, reads, writes, targets)
        size = max(first.spec.size, results[0].size)
        if problem and (walked := _walked(request, problem, order, results[0])):
            kernel, reason = tuned_kernel(walked[0], choice, size)
            order = walked[1] if kernel else order
        if kernel is None:
            kernel, reason = tuned_kernel(problem, choice, size)
    tuned = kernel is not None
    if kernel is None:
        kernel = _reference_kernel(request, len(reads) + request.sampled)
        if not job.operator.moves_bits:  # the twins know no 16-bit floats
            reads, writes = ([FLOAT32 if d in HALVES else d for d in ds] for ds in (reads, writes))
    if request.check_indices:
        # A tuned CPU kernel notices stray indices as it goes, which saves a pass over them. That
        # is too late for `out`, which a refused call must leave untouched.
        kernel = checking(kernel, request, afterwards=tuned and not (on_gpu or out))

    storage = _Storage(request, order, choice if tuned else "reference")
    feeds = list(map(storage.feed, request.arrays, reads))
    if request.sampled:
        feeds.append(functools.partial(samples.feed, first))
    written = tuple(map(storage.result, targets, writes))
    spare = (NOTHING,) if job.return_indices is False else ()
    return Plan(tuple(feeds), written, kernel, reason, request.subject, request.warning, spare)


def _problem(
    request: Request,
    interleaved: bool,
    reads: list[np.dtype],
    writes: list[np.dtype],
    targets: list[Spec],
) -> Problem | None:
    job, planes = request.job, request.arrays[0].planes
    if job.operator.family is None:
        return None
    dtypes = [*reads, *writes]
    if job.operator.moves_bits:
        dtypes[0] = dtypes[-1] = BITS[reads[0].itemsize]
    return Problem(
        family=job.operator.family,
        on_gpu=request.on_gpu,
        batches=math.prod(planes[:-1]),
        channels=math.prod(planes[-1:]),
        interleaved=interleaved,
        dtypes=tuple(dtypes),
        with_indices=bool(job.return_indices),
        trusted=not request.check_indices,
        windows=job.windows,
        options=job.options,
        aligned=not any(
            spec.misalignment for spec in (*(a.spec for a in request.arrays), *targets)
        ),
    )


def _walked(
    request: Request, problem: Problem, order: Shape, result: Spec
) -> tuple[Problem, Shape] | None:
    """Pool an array that is not stored in `order` where it lies, if the result is less to copy.

    Indices and samples belong to the caller's order of the axes, so they rule that out.
    """
    first, job = request.arrays[0], request.job
    simple = len(request.arrays) == 1 and not (
        job.operator.spreads or job.return_indices or request.sampled
    )
    shrinks = 2 * result.size * result.dtype.itemsize <= first.spec.size * first.dtype.itemsize
    if simple and shrinks and not first.spec.stored_like(packed(first.shape, first.dtype, order)):
        return along_strides(problem, first.spec, first.axes[-first.rank :])
    return None


def tuned_kernel(problem: Problem | None, choice: str, size: int) -> tuple[Kernel | None, str]:
    """Give a tuned kernel, or None for the reference twins, and say why."""
    if choice == "reference":
        return None, 'use_kernels("reference") asks for it'
    if problem is None:
        return None, "this operator has no tuned kernels"
    reads = problem.batches * problem.channels * problem.windows.reads
    if choice == "auto" and not problem.on_gpu and size < TOY_SIZE and reads < TOY_READS:
        return None, "a toy input is not worth a longer compile"
    # The package is slower without that folder, but still right.
    if not importlib.machinery.PathFinder.find_spec("tuned", [os.path.dirname(launch.__file__)]):
        return None, "the tuned kernels are not installed"
    with uninterrupted():
        from ..tuned.choose import choose

    return choose(problem) or (None, "no tuned kernel takes these windows")


def _reference_kernel(request: Request, inputs: int) -> Kernel:
    job = request.job

    def run(*views: View) -> None:
        arrays: Sequence[Any] = views
        if not request.on_gpu:
            arrays = [view.numpy(read_only=place < inputs) for place, view in enumerate(views)]
        if views[0].size and views[inputs].size:
            job.operator.launch(*arrays, job.windows, *job.options)
        elif views[inputs].size:
            launch.fill_zero(arrays[inputs])

    return run


def copying_feed(given: Spec, clean: Spec, seen: Spec, copy: Copy) -> Feed:
    def feed(place: Place, pointer: int, owner: object) -> View:
        scratch = place.scratch(clean)
        copy(View(given, place, pointer, owner), scratch)
        return scratch.seen_as(seen)

    return feed


@dataclass(frozen=True)
class _Storage:
    """How arrays reach a kernel that works in the axis `order`: as they are, or as a copy."""

    request: Request
    order: Shape
    choice: str

    def feed(self, array: Planes, dtype: np.dtype) -> Feed:
        given, is_data = array.spec, array.name != "indices"
        if given.dtype == np.uint64 and not is_data:  # those past 2**63 are outside either way
            given = replace(given, dtype=INT64)
        clean = packed(given.shape, dtype, self.order)
        # The twins read any strides, but a GPU's check of indices does not.
        any_strides = self.choice == "reference" and (is_data or not self.request.on_gpu)
        readable = given.regular and given.dtype == dtype and array.five_axes(given)
        if given.stored_like(clean) or (any_strides and readable):
            return functools.partial(View, self._seen(given, is_data))
        return copying_feed(given, clean, self._seen(clean, is_data), self._copy(given, clean))

    def result(self, target: Spec, dtype: np.dtype) -> Result:
        clean = packed(target.shape, dtype, self.order)
        if target.stored_like(clean):
            return Result(target, self._seen(clean))
        return Result(target, self._seen(clean), clean, self._copy(clean, target))

    def _seen(self, spec: Spec, is_data: bool = True) -> Spec:
        """Give five axes. A walked array may have none such, and its kernel wants only memory."""
        if is_data and self.request.job.operator.moves_bits:
            spec = replace(spec, dtype=BITS[spec.dtype.itemsize])
        return self.request.arrays[0].five_axes(spec) or packed((spec.size,), spec.dtype)

    def _copy(self, source: Spec, target: Spec) -> Copy:
        bits, on_gpu, size = BITS[source.dtype.itemsize], self.request.on_gpu, source.size
        arrays = (bits, bits), False, True, plain((size,), (size,)), (source, target)
        transpose = tuned_kernel(
            Problem(Family.COPY, on_gpu, 1, 1, False, *arrays), self.choice, size
        )[0]
        if transpose is None:
            return plan_copy(source, target, on_gpu)
        read, written = replace(source, dtype=bits), replace(target, dtype=bits)
        return lambda source, target: transpose(source.seen_as(read), target.seen_as(written))
