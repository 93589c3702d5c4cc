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
from ..reducers import Whole
from . import outs, samples
from .arrays.dtypes import BITS, FLOAT32, HALVES, INT64
from .arrays.libraries import Description, Place, too_large
from .arrays.transfer import Copy, plan_copy
from .arrays.views import NOTHING, Shape, Spec, View, packed
from .devices.signals import uninterrupted
from .errors import Refusal
from .indices import checking
from .layout import Planes
from .operator import Family
from .problem import KernelProblem, restated
from .request import Request
from .run import Feed, Plan, Result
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
    job, first = request.job, request.arrays[0]
    results = request.results(first.interleaved if interleaved is None else interleaved)
    output, targets = results["output"], list(results.values())
    if out:  # a mask is always made afresh
        targets[: len(out)] = outs.checked(out, targets[: len(targets) - request.masked])
    if output.size * max(spec.dtype.itemsize for spec in targets) >= 2**62:
        raise too_large(list(results.values())[bool(job.return_indices)])

    arrays = {each.name: INT64 if each.name == "indices" else each.dtype for each in request.arrays}
    if request.extra:
        arrays[request.extra] = samples.working_type(first) if request.sampled else INT64
    arrays |= {name: spec.dtype for name, spec in results.items()}
    aligned = not any(spec.misalignment for spec in (*(a.spec for a in request.arrays), *targets))

    kernel, reason = None, "there is nothing to pool"
    orders = _orders(request, output, interleaved)
    for order in orders if first.spec.size and output.size else ():
        problem = restated(request, arrays, order, aligned)
        kernel, reason = tuned_kernel(problem, choice, max(first.spec.size, output.size))
        if kernel:
            break
    tuned = kernel is not None
    if kernel is None:
        kernel, order = _twins(request, list(arrays)), _order_for_twins(request, orders, output)
        if not job.operator.moves_bits:  # they read no 16-bit floats, and only some write any
            kept = ["output"] * (job.dtype is not None)
            arrays |= {n: FLOAT32 for n, d in arrays.items() if d in HALVES and n not in kept}
    if request.check_indices:
        # A tuned CPU kernel notices stray indices as it goes, which saves a pass over them. That
        # is too late for `out`, which a refused call must leave untouched.
        kernel = checking(kernel, request, afterwards=tuned and not (request.on_gpu or out))

    # So must a user's function that raises halfway.
    risky = bool(out) and not request.on_gpu and request.extra == "words"
    storage = _Storage(request, order, choice if tuned else "reference", risky)
    feeds = [storage.feed(array, arrays[array.name]) for array in request.arrays]
    if request.extra:
        feeds.append(functools.partial(samples.feed, first) if request.sampled else _feed_words)
    written = tuple(map(storage.result, targets, map(arrays.__getitem__, results)))
    return Plan(tuple(feeds), written, kernel, reason, request.subject, request.warning)


def _orders(request: Request, output: Spec, interleaved: bool | None) -> list[Shape]:
    """List the memory orders that a kernel could work in, those which need least copying first."""
    first, spreads = request.arrays[0], request.job.operator.spreads
    # Kernels work in the order of the larger side, so that a copy is of the smaller one.
    if interleaved is None or not spreads:
        interleaved = first.interleaved
    orders = [first.order(interleaved and math.prod(first.planes[-1:]) > 1), first.order(False)]
    shrinks = 2 * output.size * output.dtype.itemsize <= first.spec.size * first.dtype.itemsize
    dense = first.spec.stored_like(packed(first.shape, first.dtype, first.own_order))
    usual = first.spec.stored_like(packed(first.shape, first.dtype, orders[0]))
    lone = len(request.arrays) == 1 and not spreads
    if request.keeps_order or (lone and shrinks and dense and not usual):
        orders.insert(0, first.own_order)
    return list(dict.fromkeys(orders))


def _order_for_twins(request: Request, orders: list[Shape], output: Spec) -> Shape:
    """The twins read any strides, so long as the axes that are not pooled make a batch."""
    first = request.arrays[0]
    for order in orders:
        given, made = (packed(shape, output.dtype, order) for shape in (first.shape, output.shape))
        if first.five_axes(given) and first.five_axes(made) and made.stored_like(output):
            return order
    return orders[-1]


def tuned_kernel(
    problem: KernelProblem | None, choice: str, size: int
) -> tuple[Kernel | None, str]:
    """Give a tuned kernel, or None for the reference twins, and say why."""
    if choice == "reference":
        return None, 'use_kernels("reference") asks for it'
    if problem is None:
        return None, "this operator has no tuned kernels"
    toy = size < TOY_SIZE and problem.planes * problem.windows.reads < TOY_READS
    # A user's function is never on disk, and should not be compiled into two kernels.
    if choice == "auto" and toy and not problem.on_gpu and not isinstance(problem.reducer, Whole):
        return None, "a toy input is not worth a longer compile"
    # The package is slower without that folder, but still right.
    if not importlib.machinery.PathFinder.find_spec("tuned", [os.path.dirname(launch.__file__)]):
        return None, "the tuned kernels are not installed"
    with uninterrupted():
        from ..tuned.choose import choose

    return choose(problem) or (None, "no tuned kernel takes these windows")


def _twins(request: Request, names: list[str]) -> Kernel:
    job, inputs = request.job, names.index("output")
    takes = job.operator.takes or [*names, *["indices"] * (job.return_indices is False)]
    places = [names.index(name) if name in names else -1 for name in takes]

    def run(*views: View) -> None:
        arrays: list[Any] = [*views, NOTHING]
        if not request.on_gpu:
            arrays = [view.numpy(read_only=place < inputs) for place, view in enumerate(arrays)]
        if views[0].size and views[inputs].size:
            job.operator.launch(*[arrays[place] for place in places], job.windows, *job.options)
        elif views[inputs].size:
            launch.fill_zero(arrays[inputs])

    return run


def _feed_words(place: Place, arguments: Any, owner: object) -> View:
    return arguments.words(place)


@dataclass(frozen=True)
class _Storage:
    """How arrays reach a kernel that works in the axis `order`: as they are, or as a copy."""

    request: Request
    order: Shape
    choice: str
    stands_in: bool  # for every result, even one that the kernel could write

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
        seen, copy = self._seen(clean, is_data), self._copy(given, clean)

        def feed_a_copy(place: Place, pointer: int, owner: object) -> View:
            scratch = place.scratch(clean)
            copy(View(given, place, pointer, owner), scratch)
            return scratch.seen_as(seen)

        return feed_a_copy

    def result(self, target: Spec, dtype: np.dtype) -> Result:
        clean = packed(target.shape, dtype, self.order)
        if target.stored_like(clean) and not self.stands_in:
            return Result(target, self._seen(clean))
        return Result(target, self._seen(clean), clean, self._copy(clean, target))

    def _seen(self, spec: Spec, is_data: bool = True) -> Spec:
        """Give five axes. An array may have none such, if its kernel wants only memory."""
        if is_data and self.request.job.operator.moves_bits:
            spec = replace(spec, dtype=BITS[spec.dtype.itemsize])
        return self.request.arrays[0].five_axes(spec) or packed((spec.size,), spec.dtype)

    def _copy(self, source: Spec, target: Spec) -> Copy:
        bits, on_gpu, size = BITS[source.dtype.itemsize], self.request.on_gpu, source.size
        arrays, windows = {"input": bits, "output": bits}, plain((size,), (size,))
        problem = KernelProblem(Family.COPY, on_gpu, arrays, windows, copied=(source, target))
        transpose = tuned_kernel(problem, self.choice, size)[0]
        if transpose is None:
            return plan_copy(source, target, on_gpu)
        read, written = replace(source, dtype=bits), replace(target, dtype=bits)
        return lambda source, target: transpose(source.seen_as(read), target.seen_as(written))
