"""Write an operator once, and get its public functions for 1d, 2d and 3d."""

import importlib
import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from .call import call
from .errors import Refusal
from .memo import Bulky
from .operator import Job
from .samples import Samples
from .signatures import Function

Public = Callable[..., Any]  # __init__.pyi has the exact types

_SHARED_DOCS = {
    "check_indices": """check_indices : bool
    Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
    False the call does not wait, and such an index is ignored.""",
    "channels_last": """channels_last : bool, optional
    Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
    are then those before it. By default it is True only for a PIL image with several bands.""",
    "out": """out : array, optional
    Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.""",
}


def each_rank(pool_nd: Callable[..., Job]) -> tuple[Public, Public, Public]:
    """Turn ``pool_nd`` into ``pool1d``, ``pool2d`` and ``pool3d``."""
    one, two, three = (_public(Function(pool_nd, rank)) for rank in (1, 2, 3))
    return one, two, three


def export(package: dict[str, Any], *modules: str) -> None:
    """Give a package, by its `globals`, what there is for each rank in some of its modules.

    An editor that could follow these names would stop at the bare assignment from `each_rank`.
    As it cannot, it shows the stub, which has each function's parameters and docstring.
    """
    for module in modules:
        members = vars(importlib.import_module(f".{module}", package["__name__"]))
        ranked = {
            name: members[name] for name in members if re.match("[a-zA-Z][a-zA-Z_]+[123]d", name)
        }
        package.update(ranked, __all__=sorted([*package["__all__"], *ranked]))


def _public(function: Function) -> Public:
    names, count = function.arrays, len(function.arrays)

    def public(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        drawn: Any = None
        if len(args) < count or function.sampled:
            kwargs = function.bind(args, kwargs)
            args = tuple([kwargs.pop(name) for name in names])
            if function.sampled:  # these differ from call to call, so no plan depends on them
                drawn = Samples(kwargs.pop("random_samples", None), kwargs.pop("rng", None))
        arguments: tuple[Any, ...] = args[count:], kwargs
        read = partial(function.read, *arguments)
        if function.takes_edges:
            arguments = Bulky(arguments)
        try:
            return call(read, function, arguments, names, args[:count], drawn, out)
        except Refusal as refusal:
            raise refusal.error(function.name) from None

    public.__name__ = public.__qualname__ = function.name
    public.__module__ = function.pool_nd.__module__
    public.__doc__ = _document(function)
    vars(public).update(__signature__=function.signature, __wrapped__=function.pool_nd)
    return public


def _document(function: Function) -> str:
    text = re.sub(r"\bN\b", str(function.rank), inspect.getdoc(function.pool_nd) or "")
    text = re.sub(r"(?<=pool)Nd", f"{function.rank}d", text)
    shared = [doc for name, doc in _SHARED_DOCS.items() if name in function.signature.parameters]
    return text.replace("\n\nReturns\n", "\n".join(["", *shared, "", "Returns\n"]))
