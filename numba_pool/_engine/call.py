"""The one path of every call: describe the arrays, get a plan, and run it.

The pooling functions, `reduce_windows`, `moving`, `numba_pool.torch` and Dask's tasks all come
here. They differ only in their `Reader`, which checks their own arguments.
"""

import sys
import warnings
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, Protocol

from . import memo
from .arrays import outs
from .arrays.libraries import Array, Found, adopt, described
from .errors import Refusal
from .plan import plan
from .request import SECOND, Reader
from .run import Plan
from .settings import settings


class Extra(Protocol):
    """An input that is made anew at each call, such as random samples. No plan depends on it."""

    @property
    def arrays(self) -> dict[str, Found]: ...


def call(
    read: Reader,
    caller: Hashable,
    arguments: Any,
    names: Sequence[str],
    arrays: Collection[Array],
    extra: Extra | None = None,
    out: Any = None,
    choice: str = "",
    describe: Callable[[str, Array], Found] = adopt,
) -> Any:
    """Pool `arrays`, which are called `names`, and give the result or the pair of results.

    What `read` gives may depend only on the arrays' descriptions, `caller` and `arguments`, since
    the plan is kept under those. If `caller` is None, it is not kept.
    """
    if "dask.array" in sys.modules and any(map(is_lazy, arrays)):
        from .dask import graph

        request, lazy = graph.read_lazily(read, dict(zip(names, arrays, strict=True)), out)
        _warn(request.warning)
        return graph.pool_lazily(call, request, lazy, extra)

    choice = choice or settings.choice
    key: tuple[Hashable, ...] = caller, choice
    inputs: list[Found] = []
    for array in arrays:  # for one or two arrays, this loop is much quicker than `map` or `zip`
        found = describe(names[len(inputs)], array)
        inputs.append(found)
        key += found[3]
    # Without `out`, there is nothing to check for one input, or for two that share a `Place`.
    targets: Sequence[Found] = ()
    if out is not None or inputs[0][0] is not found[0] or len(inputs) > 2:
        targets = _targets(names, inputs, extra, out)
        for target in targets:
            key += target[3]

    planned = memo.recall(key, arguments)
    if planned is None:
        planned = _new_plan(read, choice, dict(zip(names, inputs, strict=True)), targets)
        if caller is not None:
            memo.keep(key, arguments, planned)
    if planned.warning:
        _warn(planned.warning)

    result = planned.run(inputs, extra, targets)
    if targets or inputs[0][0].gpu is not None:
        _hand_back([*inputs, *_lent(planned, extra)], targets)
    return result


def is_lazy(array: Any) -> bool:
    # Another thread may be halfway through importing Dask.
    return isinstance(array, getattr(sys.modules.get("dask.array"), "Array", ()))


def check_one_device(on_gpu: Mapping[str, Any]) -> None:
    """Refuse arrays, given by name with their GPU or None, that cannot take part in one call."""
    (first, home), *others = on_gpu.items()
    for name, gpu in others:
        if gpu is not home and not (name in SECOND and gpu is None):  # which is uploaded
            there, here = (each.name if each else "the CPU" for each in (gpu, home))
            raise Refusal(ValueError, f"{name} is on {there}, but {first} is on {here}")


def _new_plan(
    read: Reader, choice: str, inputs: dict[str, Found], targets: Sequence[Found]
) -> Plan:
    request = read({name: described(found[3]) for name, found in inputs.items()})
    return plan(request, choice, [described(found[3]) for found in targets])


def _targets(
    names: Sequence[str], found: list[Found], extra: Extra | None, out: Any
) -> list[Found]:
    """Find the arrays in `out`, and check that all the arrays can take part in one call."""
    inputs = dict(zip(names, found, strict=True))
    targets = {} if out is None else outs.adopted(out, inputs | (extra.arrays if extra else {}))
    check_one_device({name: place.gpu for name, (place, *_) in (inputs | targets).items()})
    return list(targets.values())


def _lent(planned: Plan, extra: Extra | None) -> list[Found]:
    """List the arrays among a function's `args`. Samples see to their own lifetime."""
    return list(extra.arrays.values()) if extra and planned.holds_function else []


def _hand_back(inputs: Sequence[Found], targets: Sequence[Found]) -> None:
    """Leave a call's arrays safe for their libraries to use, and to free."""
    home = inputs[0][0]
    for place, _, array, _ in targets:
        place.written(array)
    if home.gpu is not None:
        for place, *_ in (*inputs, *targets):
            if place.gpu is not None and not home.keeps(place):
                home.gpu.wait(home.stream)
                break


def _warn(warning: str) -> None:
    """Blame the first caller outside the package."""
    if warning:
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("numba_pool."):
            frame, level = frame.f_back, level + 1
        warnings.warn(warning, stacklevel=level)
