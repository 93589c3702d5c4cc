"""Write an operator once, and get its public functions for 1d, 2d and 3d.

Each takes the same three steps at every call: describe the arrays, get the plan, and run it.
"""

import importlib
import inspect
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from . import memo, outs
from .arrays.libraries import Found, adopt
from .errors import Refusal
from .operator import Job
from .plan import plan
from .request import Function
from .settings import settings

Public = Callable[..., Any]  # __init__.pyi has the exact types

_SHARED_DOCS = {
    "check_indices": """check_indices : bool
    Raise IndexError for an index outside the plane. On a GPU that waits for the device; with
    False nothing waits, and such an index is ignored.""",
    "channels_last": """channels_last : bool, optional
    Whether shapes are ``(..., *pooled, channels)``. By default only a PIL image's is.""",
    "out": """out : array, optional
    Where to put the result; ``(values, indices)`` if there are two. May not overlap an input.""",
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
                drawn = kwargs.pop("random_samples", None), kwargs.pop("rng", None)
        arrays, rest = args[:count], args[count:]
        if "dask.array" in sys.modules and any(map(is_lazy, arrays)):
            return _lazily(function, arrays, rest, kwargs, drawn, out)

        try:
            found = list(map(adopt, names, arrays))
            targets = [] if count == 1 and out is None else _companions(names, found, drawn, out)
        except Refusal as refusal:
            raise refusal.error(function.name) from None
        descriptions = [array[3] for array in found + targets]
        choice = settings.choice
        head = function, choice, *descriptions
        planned = None if function.bulky else memo.recall(head, (rest, kwargs))
        planned = planned or memo.remember(
            head,
            (rest, kwargs),
            lambda: plan(
                function.read(descriptions[:count], rest, kwargs), choice, descriptions[count:]
            ),
        )

        if planned.warning:
            warnings.warn(planned.warning, stacklevel=2)
        sources = [array[1:3] for array in found]
        if drawn:
            sources.append(drawn)
        home = found[0][0]
        filled = [(each[2], each[1]) for each in targets] if targets else ()
        result = planned.run(home, sources, filled)
        if targets or home.gpu is not None:
            hand_back(found, targets)
        return result

    public.__name__ = public.__qualname__ = function.name
    public.__module__ = function.pool_nd.__module__
    public.__doc__ = _document(function)
    vars(public).update(__signature__=function.signature, __wrapped__=function.pool_nd)
    return public


def hand_back(inputs: Sequence[Found], targets: Sequence[Found]) -> None:
    """Leave a call's arrays safe for their libraries to use, and to free."""
    home = inputs[0][0]
    for place, _, array, _ in targets:
        place.written(array)
    if home.gpu is not None:
        for found in (*inputs, *targets):
            if not home.keeps(found[0]):
                home.gpu.wait(home.stream)
                break


def is_lazy(array: Any) -> bool:
    # Another thread may be halfway through importing Dask.
    return isinstance(array, getattr(sys.modules.get("dask.array"), "Array", ()))


def _lazily(function: Function, arrays: Any, rest: Any, kwargs: Any, drawn: Any, out: Any) -> Any:
    from .dask import graph

    subject: Any = (function.name,)
    try:
        descriptions, arrays = graph.describe(function.arrays, arrays, out)
        request = function.read(descriptions, rest, kwargs)
        if request.warning:
            warnings.warn(request.warning, stacklevel=3)
        subject = request.subject
        return graph.pool_lazily(request, arrays, drawn)
    except Refusal as refusal:
        raise refusal.error(*subject) from None


def _companions(names: Sequence[str], found: list[Found], drawn: Any, out: Any) -> list[Found]:
    """Find the arrays in `out`, and check that all the arrays can take part in one call."""
    inputs = dict(zip(names, found, strict=True))
    read = dict(inputs)
    if out is not None and drawn and drawn[0] is not None:
        read["random_samples"] = adopt("random_samples", drawn[0])
    targets = {} if out is None else outs.adopted(out, read)
    check_one_device(inputs | targets)
    return list(targets.values())


def check_one_device(arrays: dict[str, Found]) -> None:
    (first, (home, *_)), *others = arrays.items()
    for name, (place, *_) in others:
        if place.gpu is not home.gpu:
            there, here = (p.gpu.name if p.gpu else "the CPU" for p in (place, home))
            raise Refusal(ValueError, f"{name} is on {there}, but {first} is on {here}")


def _document(function: Function) -> str:
    text = re.sub(r"\bN\b", str(function.rank), inspect.getdoc(function.pool_nd) or "")
    text = re.sub(r"(?<=pool)Nd", f"{function.rank}d", text)
    shared = [doc for name, doc in _SHARED_DOCS.items() if name in function.signature.parameters]
    return text.replace("\n\nReturns\n", "\n".join(["", *shared, "", "Returns\n"]))
