"""Write an operator once, and get its 1d, 2d and 3d functions."""

import inspect
import re
import sys
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

from numpy import ndarray

from ._call import Call
from ._checks import Refusal
from ._replay import Replays

Arguments = ParamSpec("Arguments")

_SHARED_DOCS = {
    "check_indices": """check_indices : bool
    Raise IndexError for an index outside the plane. On a GPU that waits for the device; with
    False nothing waits, and such an index is ignored.""",
    "channels_last": """channels_last : bool, optional
    Whether shapes are ``(..., *pooled, channels)``. By default only a PIL image's is.""",
    "out": """out : array, optional
    Where to put the result; ``(values, indices)`` if there are two. May not overlap an input.""",
}


def each_rank(
    operator: Callable[Concatenate[Call, Arguments], Any],
) -> tuple[Callable[Arguments, Any], Callable[Arguments, Any], Callable[Arguments, Any]]:
    """Turn ``pool_nd(call, ...)`` into ``pool1d(...)``, ``pool2d(...)`` and ``pool3d(...)``."""
    return _with_rank(operator, 1), _with_rank(operator, 2), _with_rank(operator, 3)


def _with_rank(
    operator: Callable[Concatenate[Call, Arguments], Any], rank: int
) -> Callable[Arguments, Any]:
    name = operator.__name__.replace("_nd", f"{rank}d")
    whole = inspect.signature(operator)
    signature = whole.replace(parameters=list(whole.parameters.values())[1:])
    # An operator's first parameters are its one or two arrays.
    arrays = [key for key in signature.parameters if key in ("grad_output", "input", "indices")]
    last = len(arrays) - 1
    replays = Replays()
    # Random samples are a second array, even when they are not passed.
    replayable = last == 0 and "rng" not in signature.parameters

    def function(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        call: Call | None = None
        try:
            if args and type(args[0]) in replays.kinds:
                result = replays.attempt(args, kwargs)
                if result is not None:
                    return result
            if "dask.array" in sys.modules:
                one: Any = args[0] if args else kwargs.get(arrays[0])
                other: Any = args[last] if len(args) > last else kwargs.get(arrays[last])
                if not (type(one) is type(other) is ndarray) and _meets_dask(one, other):
                    from ._dask import LazyCall

                    call = LazyCall(name, rank)
                    arguments = call.stand_in(signature.bind(*args, **kwargs).arguments)
                    return operator(call, **arguments)  # type: ignore[call-arg]
            call = Call(name, rank)
            result = operator(call, *args, **kwargs)
            if replayable:
                replays.learn(call, args, kwargs)
            return result
        except Refusal as refusal:
            met = (call.subject, call.shape) if call else ()
            raise refusal.error(name, *met) from None
        except TypeError:
            try:
                signature.bind(*args, **kwargs)
            except TypeError as mismatch:
                raise TypeError(f"{name}: {mismatch}.") from None
            raise

    function.__name__ = function.__qualname__ = name
    function.__module__ = operator.__module__
    function.__doc__ = _document(operator, rank, signature)
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


def _meets_dask(one: Any, other: Any) -> bool:
    lazy = getattr(sys.modules["dask.array"], "Array", ())  # another thread may be importing it
    return isinstance(one, lazy) or isinstance(other, lazy)


def _document(operator: Callable[..., Any], rank: int, signature: inspect.Signature) -> str:
    text = re.sub(r"\bN\b", str(rank), inspect.getdoc(operator) or "")
    shared = "\n".join(doc for name, doc in _SHARED_DOCS.items() if name in signature.parameters)
    text = re.sub(r"(?<=pool)Nd", f"{rank}d", text)
    return text.replace("\n\nReturns\n", f"\n{shared}\n\nReturns\n")
