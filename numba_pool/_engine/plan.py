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
from . import samples
from .arrays import outs
from .arrays.dtypes import BITS, FLOAT32, HALVES, INT64
from .arrays.libraries import Described, Place, too_large
from .arrays.transfer import Copy, plan_copy
from .arrays.views import NOTHING, Shape, Spec, View, packed
from .broadcasting import Broadcast, along_runs, stored_shape
from .devices.signals import uninterrupted
from .errors import Refusal
from .holes import keeping_missing
from .indices import checking
from .operator import Family
from .placing import plain
from .problem import KernelProblem, restated
from .request import SECOND, Request
from .run import Kernel, Plan
from .storage import Storage


def plan(request: Request, choice: str, out: Sequence[Described] = ()) -> Plan:
    """`choice` is that of `use_kernels`. The first results go to arrays like those in `out`."""
    try:
        return _plan(request, choice, out)
    except Refusal as refusal:
        raise refusal.error(*request.subject) from None
    except MemoryError:  # for a table of windows, which is about as long as the result
        raise too_large(request.results()["output"]).error(*request.subject) from None


def _plan(request: Request, choice: str, out: Sequence[Described]) -> Plan:
    job, first, results = request.job, request.first, request.results()
    output, targets = results["output"], list(results.values())
    if out:
        fillable = targets[:1] if request.masked else targets  # a mask is always made afresh
        targets[: len(out)] = outs.checked(out, fillable)
    if output.size * max(spec.dtype.itemsize for spec in targets) >= 2**62:
        raise too_large(results.get("indices", output))

    arrays = _kernel_arrays(request)
    aligned = not any(spec.misalignment for spec in (*(a.spec for a in request.inputs), *targets))
    kernel, reason = None, "there is nothing to pool"
    orders = _orders(request, output)
    is_empty = 0 in (first.spec.size, output.size, *job.windows.out_shape)
    for order in () if is_empty else orders:
        problem = restated(request, arrays, order, aligned)
        kernel, reason = tuned_kernel(problem, choice)
        if kernel:
            break

    tuned = kernel is not None
    if kernel is not None:
        second_runs, second_order = first.runs(order), order
    else:
        order = _order_for_twins(request, orders, output)
        second_runs = [first.axes[: -first.rank], *[()] * (3 - first.rank), *zip(first.pooled_axes)]
        second_order = first.axes
        kernel = _twins(request, list(arrays), second_runs)
        if not job.operator.moves_bits:  # they read no 16-bit floats, and only some write any
            kept = () if job.dtype is None else ("output",)
            arrays |= {n: FLOAT32 for n, d in arrays.items() if d in HALVES and n not in kept}
    if request.check_indices:
        # A tuned CPU kernel notices stray indices as it goes, which saves a pass over them. That
        # is too late for `out`, which a refused call must leave untouched.
        kernel = checking(kernel, request, afterwards=tuned and not (request.on_gpu or out))
    if job.anchor and not is_empty:
        kernel = keeping_missing(kernel, request, arrays, order)

    holds_function = bool(job.reduction) and job.reduction.reducer.keyword == "args"
    storage = Storage(
        request,
        order,
        functools.partial(_copy, choice if tuned else "reference", request.on_gpu),
        any_strides=not (tuned or job.anchor),
        # A user's function that raises halfway must leave `out` untouched too.
        stands_in=bool(out) and request.extra == "packed_args",
    )
    feeds = [
        storage.feed_second(array, arrays["second"], second_runs, second_order)
        if array.name in SECOND
        else storage.feed(array, arrays[array.name])
        for array in request.inputs
    ]
    return Plan(
        feeds=tuple(feeds),
        feed_extra=_feed_extra(request),
        results=tuple(map(storage.result, targets, map(arrays.__getitem__, results))),
        kernel=kernel,
        reason=reason,
        subject=request.subject,
        warning=request.warning,
        holds_function=holds_function,
    )


def _kernel_arrays(request: Request) -> dict[str, np.dtype]:
    """Give the name and the dtype of each array that the kernel is called with."""
    arrays = {}
    for array in request.inputs:
        name = "second" if array.name in SECOND else array.name
        arrays[name] = INT64 if name == "indices" else array.dtype
    if request.extra:
        arrays[request.extra] = samples.working_type(request.first) if request.sampled else INT64
    return arrays | {name: spec.dtype for name, spec in request.results().items()}


def _orders(request: Request, output: Spec) -> list[Shape]:
    """List the memory orders that a kernel could work in, those which need least copying first."""
    first, spreads, interleaved = request.first, request.job.operator.spreads, request.interleaved
    # Kernels work in the order of the larger side, so that a copy is of the smaller one.
    if interleaved is None or not spreads:
        interleaved = first.interleaved
    orders = [first.order(interleaved and math.prod(first.planes[-1:]) > 1), first.order(False)]
    shrinks = 2 * output.size * output.dtype.itemsize <= first.spec.size * first.dtype.itemsize
    dense = first.spec.stored_like(packed(first.shape, first.dtype, first.own_order))
    usual = first.spec.stored_like(packed(first.shape, first.dtype, orders[0]))
    lone = len(request.inputs) == 1 and not spreads
    if request.keeps_order or (lone and shrinks and dense and not usual):
        orders.insert(0, first.own_order)
    return list(dict.fromkeys(orders))


def _order_for_twins(request: Request, orders: list[Shape], output: Spec) -> Shape:
    """The twins read any strides, so long as the axes that are not pooled make a batch."""
    first = request.first
    for order in orders:
        given, made = (packed(shape, output.dtype, order) for shape in (first.shape, output.shape))
        if first.five_axes(given) and first.five_axes(made) and made.stored_like(output):
            return order
    return orders[-1]


def tuned_kernel(problem: KernelProblem | None, choice: str) -> tuple[Kernel | None, str]:
    """Give a tuned kernel, or None for the reference twins, and say why."""
    if choice == "reference":
        return None, 'use_kernels("reference") asks for it'
    if problem is None:
        return None, "this operator has no tuned kernels"
    # The package is slower without that folder, but still right.
    if not importlib.machinery.PathFinder.find_spec("tuned", [os.path.dirname(launch.__file__)]):
        return None, "the tuned kernels are not installed"
    with uninterrupted():
        from ..tuned.choose import choose

    return choose(problem) or (None, "no tuned kernel takes these windows")


def _twins(request: Request, names: list[str], second_runs: list[Shape]) -> Kernel:
    """Give the kernel that calls an operator's `launch`, which runs one of its twins."""
    job, first, inputs = request.job, request.first, names.index("output")
    takes = job.operator.takes or names
    if job.return_indices is False:
        takes = [*takes, "indices"]
    picks = [names.index(name) if name in names else -1 for name in takes]
    options = job.options
    if "second" in takes:
        broadcast = (Broadcast(),) * len(second_runs)
        if second := request.second:
            shape = stored_shape(first.shape, second.spec, second_runs)
            spec = packed(shape, second.dtype, first.axes)
            broadcast = along_runs(first.shape, spec, second_runs)
        options = *options, broadcast

    def run(*views: View) -> None:
        arrays: list[Any] = [*views, NOTHING]
        if not request.on_gpu:
            arrays = [view.numpy(read_only=index < inputs) for index, view in enumerate(arrays)]
        if views[0].size and views[inputs].size:
            job.operator.launch(*[arrays[index] for index in picks], job.windows, *options)
        elif views[inputs].size:
            launch.fill_zero(arrays[inputs])

    return run


def _feed_extra(request: Request) -> Callable[[Place, Any], View] | None:
    if request.sampled:
        return functools.partial(samples.feed, request.first)
    return (lambda place, arguments: arguments.pack(place)) if request.extra else None


def _copy(choice: str, on_gpu: bool, source: Spec, target: Spec) -> Copy:
    """Plan a copy into another order or type, with a tuned kernel if one applies."""
    bits, size = BITS[source.dtype.itemsize], source.size
    arrays, windows = {"input": bits, "output": bits}, plain((size,), (size,))
    problem = KernelProblem(Family.COPY, on_gpu, arrays, windows, copied=(source, target))
    transpose = tuned_kernel(problem, choice)[0]
    if transpose is None:
        return plan_copy(source, target, on_gpu)
    read, written = replace(source, dtype=bits), replace(target, dtype=bits)
    return lambda source, target: transpose(source.seen_as(read), target.seen_as(written))
