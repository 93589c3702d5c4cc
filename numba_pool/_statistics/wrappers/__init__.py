"""Libraries that wrap an array: taking the wrapper off, and putting it back.

If a wrapper says something about its numbers, a call honours it or is refused by name::

    labelled.py, tables.py     match labels, and hand over one variable or column at a time
    rule.py                    applies what the wrapper said: fill values, packing and units
    holders.py                 takes units and masks off, and puts them back
    ../call.py                 reduces the bare array
"""

import numpy as np

from ..._engine.arrays.columns import has_columns
from ..._engine.arrays.libraries import Array
from ..._engine.arrays.metadata import Wrapped, classes_of
from ..._engine.errors import Refusal
from ..call import Call
from . import labelled, tables
from .holders import take_off
from .rule import reduce

# The usual arguments, which say nothing about their numbers. A subclass of one of them may.
_BARE = {"numpy.ndarray", "torch.Tensor", "cupy.ndarray", "dask.Array", "builtins.list"}


def apply(array: Wrapped, call: Call) -> Array:
    """Do a call of `reduce_windows` or `moving` on any array."""
    try:
        alone = call.statistic.weights is None and call.statistic.other is None
        are_bare = _is_bare(array) and (alone or all(map(_is_bare, call.seconds.values())))
        if are_bare and (call.out is None or _is_bare(call.out)):
            return call.on(array)
        if route := labelled.route_of(array):
            return route(array, call)
        if has_columns(array):
            return tables.reduce_table(array, call)
        return reduce(take_off(call.called, array), call).values
    except Refusal as refusal:
        raise refusal.error(call.name, *_subject(array)) from None


def _is_bare(array: Wrapped) -> bool:
    return type(array) is np.ndarray or classes_of(array)[0] in _BARE


def _subject(array: Wrapped) -> tuple[str, object]:
    """Say what an error message calls the first argument, and give its shape if that is known."""
    if "xarray.Dataset" in classes_of(array):
        return "the Dataset", dict(array.sizes)
    shape = getattr(array, "shape", None)
    if isinstance(shape, tuple) and all(isinstance(size, int | float) for size in shape):
        return "array", tuple(shape)
    return "array", None
