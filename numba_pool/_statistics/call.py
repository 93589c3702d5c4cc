"""A call in NumPy's words: describe the arrays, get the plan, and run it."""

import math
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._engine import masks, memo, outs
from .._engine.arrays.dtypes import native
from .._engine.arrays.libraries import Array, Description, Found
from .._engine.arrays.protocols import has_palette
from .._engine.arrays.views import Spec
from .._engine.errors import Refusal, show
from .._engine.layout import Planes
from .._engine.operator import Job
from .._engine.plan import plan
from .._engine.public import check_one_device, hand_back, is_lazy
from .._engine.reduction import FUNCTIONS
from .._engine.request import Request, Subject
from .._engine.run import Plan
from .._engine.settings import settings
from ..reducers import Commonest, Fold, Reducer, Whole
from . import borders
from .placement import MOST_AXES, Placed, stacked
from .reducer_arguments import Statistic, read_reduction, resolved
from .reference import ANY_REDUCER

MOST_SORTED = 2**16  # elements in a window that one GPU thread has to sort

# Places windows on an array, given its description, the arguments for that, and whether the
# reducer is the user's own function.
Placer = Callable[[Description, Any, bool], Placed]


def call(
    name: str,
    array: Array,
    place: Placer,
    arguments: Any,
    given: Statistic,
    out: Any,
    called: str = "array",
) -> Array:
    """Apply a statistic to the windows of an array without labels, on behalf of function `name`."""
    reducer, given, values = resolved(given)
    if (
        given.dtype == "bfloat16"
        and "ml_dtypes" not in sys.modules
        and not hasattr(array, "data_ptr")
    ):
        raise Refusal(TypeError, "dtype bfloat16 needs a tensor, or ml_dtypes to be imported")
    if isinstance(reducer, Commonest) and has_palette(array):  # of colours or of labels alike
        array = sys.modules["PIL.Image"].fromarray(np.asarray(array))

    def read(descriptions: list[Description]) -> tuple[Request, list[borders.Bordered]]:
        """`descriptions` are those of the array and, if it has one, of its mask."""
        specs, on_gpu = [Spec(*each[0]) for each in descriptions], descriptions[0][1]
        subject = name, called, specs[0].shape
        try:
            placed = place(descriptions[0], arguments, isinstance(reducer, Whole))
            copies = borders.bordered(specs, placed, given.nodata)
            specs = [copy.spec for copy in copies] or specs
            return _request(subject, specs, on_gpu, placed, reducer, given), copies
        except Refusal as refusal:
            raise refusal.error(*subject) from None

    if is_lazy(array):
        from .._engine.dask import graph

        request, copies = read(graph.describe((called,), (array,), out, masks=True)[0])
        _warn(request.warning)
        source = borders.lazily(array, copies) if copies else array
        return graph.pool_lazily(request, [source], values, array.chunks if copies else None)

    inputs = masks.split(array, called)
    targets = (
        [] if out is None else _targets(array, inputs | (values.arrays if values else {}), out)
    )
    descriptions, choice = [found[3] for found in (*inputs.values(), *targets)], settings.choice

    def make() -> Plan:
        request, copies = read(descriptions[: len(inputs)])
        planned = plan(request, choice, descriptions[len(inputs) :])
        feeds = map(borders.feed, copies, [request.on_gpu] * 2, planned.feeds)
        return replace(planned, feeds=(*feeds, *planned.feeds[len(copies) :]))

    head, key = (place, reducer, called, choice, len(inputs), *descriptions), (arguments, (*given,))
    known = None if arguments.get("edges") is not None else memo.recall(head, key)
    # A plan keeps its function and all that this reads, so only a few such may stay.
    weight = 0 if values is None else memo.MOST_BYTES // FUNCTIONS
    planned = known or memo.remember(head, key, make, weight)
    _warn(planned.warning)

    sources = [found[1:3] for found in inputs.values()] + [(values, None)] * (values is not None)
    result = planned.run(inputs[called][0], sources, [(each[2], each[1]) for each in targets])
    hand_back([*inputs.values(), *(values.arrays.values() if values else ())], targets)
    if len(inputs) == 1 and not masks.is_masked(out):
        return result
    if out is None:
        return masks.joined(array, *result)
    masks.put_mask(out, result[1] if len(inputs) > 1 else np.zeros(out.shape, bool))
    return out


def _request(
    subject: Subject,
    specs: list[Spec],
    on_gpu: bool,
    placed: Placed,
    reducer: Reducer,
    given: Statistic,
) -> Request:
    if len(placed.along) > MOST_AXES:
        problem = (
            f"at most {MOST_AXES} axes can be pooled, not the axes {show(tuple(placed.along))}"
        )
        raise Refusal(ValueError, problem, "Name the ones to pool with axis.")
    windows = stacked(placed)
    largest = math.prod(map(min, windows.kernel, windows.shape))
    if on_gpu and not isinstance(reducer, Fold | Whole) and largest > MOST_SORTED:
        problem = f"on a GPU a {given.reducer} takes windows of at most {MOST_SORTED} elements"
        raise Refusal(ValueError, f"{problem}, not {largest}", "The CPU has no such limit.")
    reduction, dtype = read_reduction(
        reducer, given, native(specs[0].dtype), len(specs) > 1, windows, placed
    )
    return Request(
        job=Job(ANY_REDUCER, windows, (reduction,), dtype=dtype),
        arrays=(Planes("input", specs[0], windows.rank, False, tuple(placed.along)),),
        on_gpu=on_gpu,
        subject=subject,
        warning=placed.warning and f"{subject[0]}: {placed.warning}",
        extra="words" * isinstance(reducer, Whole),
        keeps_order=True,
    ).applied_to(specs)


def _warn(warning: str) -> None:
    """Blame the first caller outside the package."""
    if warning:
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("numba_pool."):
            frame, level = frame.f_back, level + 1
        warnings.warn(warning, stacklevel=level)


def _targets(array: Array, inputs: dict[str, Found], out: Any) -> list[Found]:
    if masks.is_masked(array) and not masks.is_masked(out):
        raise Refusal(TypeError, "out must be a masked array too, or the mask would be lost")
    targets = outs.adopted(out.data if masks.is_masked(out) else out, inputs)
    if masks.is_masked(out) and masks.is_part(out):
        outs.adopted(out._mask, inputs)  # which will be written too
    check_one_device(dict([next(iter(inputs.items()))]) | targets)
    return list(targets.values())
