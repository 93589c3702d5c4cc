"""`reduce_windows` or `moving` on an array without labels: from its arguments to a request."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._engine.arrays import masks, outs
from .._engine.arrays.libraries import USE_AUTOGRAD, USE_FORWARD_MODE, Array, Described, adopt
from .._engine.arrays.metadata import check_opaque, has_palette
from .._engine.arrays.views import Spec
from .._engine.call import call, is_lazy
from .._engine.errors import Refusal, show
from .._engine.layout import Planes, triple
from .._engine.memo import Bulky
from .._engine.operator import Job
from .._engine.reduction import compiled_function
from .._engine.request import Request, Subject
from .._engine.windows import Windows
from ..reducers import Reducer, WindowFunction
from .placement import MOST_AXES, Arguments, Placed
from .reducer_arguments import Statistic, resolved
from .reduction import read_reduction
from .reference import ANY_REDUCER

# Places windows on an array, given its description, the arguments for that, and the reducer.
Placer = Callable[[Described, Arguments, Reducer], Placed]


class Call(NamedTuple):
    """A call of `reduce_windows` or `moving`, apart from its array."""

    name: str
    place: Placer
    arguments: Arguments  # those that `place` reads
    statistic: Statistic
    out: Array = None
    called: str = "array"  # what an error message calls the array

    @property
    def moves(self) -> bool:
        return self.name == "moving"

    @property
    def seconds(self) -> dict[str, Array]:
        """The second input, by the name of its argument."""
        given = {"weights": self.statistic.weights, "other": self.statistic.other}
        return {name: array for name, array in given.items() if array is not None}

    def changed(self, **fields: Any) -> "Call":
        """Give the same call with other fields in its `statistic`."""
        return self._replace(statistic=self.statistic._replace(**fields)) if fields else self

    def on(self, array: Array) -> Array:
        """Do the call on an array without labels."""
        name, place, arguments, given, out, called = self
        arrays, own, args, read = {called: array}, None, None, self.read
        if given.weights is not None or given.other is not None:
            if given.weights is not None and given.other is not None:
                raise Refusal(TypeError, "give weights or other, not both")
            arrays |= self.seconds
            given = given._replace(weights=None, other=None)
        # A name is checked when the plan is made. Anything else must first become part of its key.
        if type(given.reducer) is not str or given.dtype is not None:
            reducer, given, args = resolved(given)
            own = reducer if reducer.keyword == "args" else None
            read = partial(Call(name, place, arguments, given).read, own=own)
            if given.dtype == "bfloat16" and not _has_bfloat16(array):
                problem = "dtype bfloat16 needs a tensor, or ml_dtypes to be imported"
                raise Refusal(TypeError, problem)
        if given.reducer == "mode" and has_palette(array):  # of colours or of labels alike
            check_opaque(called, array)
            arrays[called] = sys.modules["PIL.Image"].fromarray(np.asarray(array))

        may_be_masked = type(array) is not np.ndarray or len(arrays) > 1 or out is not None
        inputs = _unmasked(arrays) if may_be_masked else arrays
        target = None if out is None else _unmasked_out(out, inputs)
        names = (*inputs,)
        # Each `place` is always given the same arguments in the same order, so values will do.
        caller, key = (name, place, own, names), (*arguments.values(), *given)
        if arguments.get("edges") is not None:
            key = Bulky(key)
        try:
            result = call(read, caller, key, names, inputs.values(), args, target)
        except Refusal as refusal:
            if refusal.hint in (USE_AUTOGRAD, USE_FORWARD_MODE):
                differentiable = f"numba_pool.torch.{name}"
                refusal.hint = f"Use {differentiable} for gradients, or pass tensor.detach()."
            raise
        if type(result) is np.ndarray and out is None:  # which is usual, and should be quick
            return result
        if is_lazy(result):  # chunks that are shorter than a moving window have shared a task
            return result.rechunk(array.chunks) if self.moves and is_lazy(array) else result
        return _with_mask(result, array, "mask" in inputs, out)

    def read(self, arrays: Mapping[str, Described], own: Reducer | None = None) -> Request:
        """Check the call against its `arrays`. `own` is the reducer, if it is the user's."""
        called, first = next(iter(arrays.items()))
        subject = self.name, called, first.spec.shape
        try:
            reducer = own or resolved(self.statistic)[0]
            placed = self.place(first, self.arguments, reducer)
            return _request(subject, arrays, placed, reducer, self.statistic)
        except Refusal as refusal:
            raise refusal.error(*subject) from None


def _with_mask(result: Array, array: Array, masked: bool, out: Array) -> Array:
    """Give what the caller gets. The `result` of a `masked` call is its values and their mask."""
    if out is None:
        return masks.joined(array, *result) if masked else result
    if masks.is_masked(out):
        masks.put_mask(out, result[1] if masked else np.zeros(out.shape, bool))
    return out


def _has_bfloat16(array: Array) -> bool:
    return "ml_dtypes" in sys.modules or hasattr(array, "data_ptr")


def _unmasked(arrays: dict[str, Array]) -> dict[str, Array]:
    """Make a mask an input of its own. Lazy arrays keep theirs until each task runs."""
    if not any(map(is_lazy, arrays.values())):
        return masks.split(arrays)
    samples = [getattr(each, "_meta", each) for name, each in arrays.items() if name != "weights"]
    return arrays | {"mask": None} if any(map(masks.is_masked, samples)) else arrays


def _unmasked_out(out: Array, inputs: dict[str, Array]) -> Array:
    if any(map(is_lazy, inputs.values())):
        return out  # which is refused
    if not masks.is_masked(out):
        if "mask" in inputs:
            raise Refusal(TypeError, "out must be a masked array too, or the mask would be lost")
        return out
    if masks.is_part(out):  # then its mask is written in place too
        outs.adopted(out._mask, {name: adopt(name, array) for name, array in inputs.items()})
    return out.data


def _request(
    subject: Subject,
    arrays: Mapping[str, Described],
    placed: Placed,
    reducer: Reducer,
    given: Statistic,
) -> Request:
    if len(placed.along) > MOST_AXES:
        axes = show(tuple(placed.along))
        problem = f"at most {MOST_AXES} axes can be pooled, not the axes {axes}"
        raise Refusal(ValueError, problem, "Name the ones to pool with axis.")
    windows = Windows.along(list(placed.along.values()), placed.footprint)
    (_, data), *others = arrays.items()
    if data.on_gpu and "mask" in arrays:
        raise Refusal(TypeError, "other is a masked array, which cannot join an array on a GPU")

    first = Planes("input", data.spec, windows.rank, False, tuple(placed.along), data.on_gpu)
    inputs = [first]
    for name, each in others:
        spec = _aligned(name, each.spec, first.shape)
        inputs.append(replace(first, name=name, spec=spec, on_gpu=each.on_gpu))
    dtypes = {array.name: array.dtype for array in inputs}
    reduction, dtype = read_reduction(reducer, given, dtypes, windows, placed, data.on_gpu)
    own = isinstance(reducer, WindowFunction)
    if own and first.spec.size:  # a function that does not compile is refused now, even if lazy
        compiled_function(reduction, windows, first.dtype, "mask" in arrays, data.on_gpu)
    anchor = triple(windows.each("before")) if given.keep_missing else None
    return Request(
        job=Job(ANY_REDUCER, windows, (reduction,), dtype=dtype, anchor=anchor),
        inputs=tuple(inputs),
        on_gpu=data.on_gpu,
        subject=subject,
        extra="packed_args" if own else "",
        keeps_order=True,
    )


def _aligned(name: str, spec: Spec, shape: tuple[int, ...]) -> Spec:
    """Give an input as many axes as the first has, if it broadcasts to that one's `shape`."""
    lacking = len(shape) - len(spec.shape)
    sizes, strides = (1,) * lacking + spec.shape, (0,) * lacking + spec.strides
    fits = (size in (1, wanted) for size, wanted in zip(sizes, shape, strict=True))
    if lacking < 0 or not all(fits):
        problem = f"{name} has shape {spec.shape}, which does not broadcast to the array"
        hint = "Axes are matched from the last. Add axes of length 1, as in x[:, None]."
        raise Refusal(ValueError, problem, hint)
    return replace(spec, shape=sizes, strides=strides)
