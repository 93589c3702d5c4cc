"""From a request to a plan: which kernel runs, and in what form it gets each array.

This is pure. It sees no array's contents, and remembers no earlier call.
"""

import functools
import importlib.machinery
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .. import launch
from .._backend.arrays import Description, Place, too_large
from .._backend.dtypes import BITS, FLOAT32, HALVES, INT64
from .._backend.errors import Refusal
from .._backend.transfer import plan_copy
from .._backend.views import NOTHING, Shape, Spec, View, packed
from . import outs, samples
from .indices import checking
from .layout import Planes
from .operator import Problem
from .request import Request
from .run import Feed, Plan, Result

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
        problem = _problem(request, interleaved, reads, writes)
        kernel, reason = _tuned_kernel(problem, choice, max(first.spec.size, results[0].size))
    tuned = kernel is not None
    if kernel is None:
        kernel = _reference_kernel(request, len(reads) + request.sampled)
        if not job.operator.moves_bits:  # the twins know no 16-bit floats
            reads, writes = ([FLOAT32 if d in HALVES else d for d in ds] for ds in (reads, writes))
    if job.return_indices is False:
        kernel = _without_indices(kernel)
    if request.check_indices:
        # A tuned CPU kernel notices stray indices as it goes, which saves a pass over them. That
        # is too late for `out`, which a refused call must leave untouched.
        kernel = checking(kernel, request, afterwards=tuned and not (on_gpu or out))

    feeds = [
        _feed(request, array, dtype, order, dense=tuned or (on_gpu and array.name == "indices"))
        for array, dtype in zip(request.arrays, reads, strict=True)
    ]
    if request.sampled:
        feeds.append(functools.partial(samples.feed, first))
    written = [_result(request, *pair, order) for pair in zip(targets, writes, strict=True)]
    return Plan(tuple(feeds), tuple(written), kernel, reason, request.subject, request.warning)


def _problem(
    request: Request, interleaved: bool, reads: list[np.dtype], writes: list[np.dtype]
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
    )


def _tuned_kernel(problem: Problem | None, choice: str, size: int) -> tuple[Kernel | None, str]:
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


def _without_indices(kernel: Kernel) -> Kernel:
    return lambda *views: kernel(*views, NOTHING)


def _as_kernel_sees(request: Request, spec: Spec, is_data: bool) -> Any:
    if is_data and request.job.operator.moves_bits:
        spec = replace(spec, dtype=BITS[spec.dtype.itemsize])
    return request.arrays[0].five_axes(spec)


def _feed(request: Request, array: Planes, dtype: np.dtype, order: Shape, dense: bool) -> Feed:
    """Give a kernel the array where it lies if it can, and else a copy without gaps."""
    given, is_data = array.spec, array.name != "indices"
    if given.dtype == np.uint64 and not is_data:  # those past 2**63 are outside either way
        given = replace(given, dtype=INT64)
    clean = packed(given.shape, dtype, order)
    usable = given.stored_like(clean) if dense else given.regular and given.dtype == dtype
    if usable and (seen := _as_kernel_sees(request, given, is_data)):
        return functools.partial(View, seen)
    copy, seen = plan_copy(given, clean, request.on_gpu), _as_kernel_sees(request, clean, is_data)

    def feed(place: Place, pointer: int, owner: object) -> View:
        scratch = place.scratch(clean)
        copy(View(given, place, pointer, owner), scratch)
        return scratch.seen_as(seen)

    return feed


def _result(request: Request, target: Spec, dtype: np.dtype, order: Shape) -> Result:
    clean = packed(target.shape, dtype, order)
    written = _as_kernel_sees(request, clean, True)
    if target.stored_like(clean):
        return Result(target, written)
    return Result(target, written, clean, plan_copy(clean, target, request.on_gpu))
