"""The gradient of `reduce_windows` or `moving`, as calls on the same windows as the forward one."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

from .._engine.arrays.dtypes import FLOAT64, FLOATS
from .._engine.arrays.libraries import Array, Described
from .._engine.call import call as call_engine
from .._engine.errors import Refusal
from .._engine.operator import TERMS, Job
from .._engine.request import Reader, Request
from .backward import FOLD_BACKWARD, RANK_BACKWARD
from .call import Call
from .slopes import AS_QUANTILE, DERIVATIVES, RANK, Finish


def gradient(call: Call, array: Array, grad_output: Array, result: Array = None) -> Array:
    """Give the gradient of ``call.on(array)`` with respect to `array`.

    The reducer must be one of `DERIVATIVES`, and there must be no `nodata`. For `keep_missing`,
    pass a `grad_output` that is 0 at the holes. A rank is computed again unless its `result` is
    given, in the array's own dtype.
    """
    arrays = {"array": array} | call.seconds
    call = call.changed(weights=None, other=None, dtype=None, keep_missing=False)
    given = call.statistic
    derivative = DERIVATIVES[given.reducer]

    def read_forward(described: Mapping[str, Described]) -> Request:
        return call.read({key: described[key] for key in arrays})

    def read_backward(described: Mapping[str, Described]) -> Request:
        pooled = {key: each for key, each in described.items() if key not in arrays}
        return _backward_request(read_forward(described), given.reducer, pooled)

    def run(read: Reader, step: Hashable, inputs: dict[str, Array]) -> Array:
        caller, key = (call.name, call.place, step, *inputs), (call.arguments, (*given,))
        return call_engine(read, caller, key, [*inputs], [*inputs.values()])

    def term(finish: Finish) -> Array:
        return run(lambda described: _term_request(read_forward(described), finish), finish, arrays)

    pooled = {"grad_output": grad_output}
    if derivative is not RANK:
        pooled |= zip(TERMS, map(term, derivative.finishes), strict=False)
    elif result is None:
        pooled["result"] = call.on(array)
    else:
        pooled["result"] = result
    return run(read_backward, "backward", arrays | pooled)


def _term_request(forward: Request, finish: Finish) -> Request:
    """Ask for the forward fold with another `finish`, and with 0 for a missing window."""
    reduction = forward.job.reduction
    fold = replace(reduction.reducer, finish=finish)
    reduction = replace(reduction, reducer=fold, numbers=reduction.numbers._replace(fill=0.0))
    return replace(forward, job=replace(forward.job, options=(reduction,), dtype=FLOAT64))


def _backward_request(forward: Request, reducer: str, pooled: Mapping[str, Described]) -> Request:
    """`pooled` describes the arrays that have an element for each window."""
    shape, inputs = forward.results()["output"].shape, list(forward.inputs)
    for name, each in pooled.items():
        if each.spec.shape != shape:
            problem = f"{name} has shape {each.spec.shape}, but the forward call gives {shape}"
            raise Refusal(ValueError, problem)
        inputs.append(replace(forward.first, name=name, spec=each.spec))
    if forward.first.dtype not in FLOATS:
        raise Refusal(TypeError, "only an array of floats has a gradient")

    reduction, derivative = forward.job.reduction, DERIVATIVES[reducer]
    if derivative is RANK:
        q = AS_QUANTILE.get(reducer, reduction.numbers.parameter)
        numbers = reduction.numbers._replace(parameter=q)
        reduction = replace(reduction, numbers=numbers, ordered=True)  # the first of a tie wins
    operator = RANK_BACKWARD if derivative is RANK else FOLD_BACKWARD
    job = Job(operator, forward.job.windows, (reduction, derivative))
    return replace(forward, job=job, inputs=tuple(inputs))
