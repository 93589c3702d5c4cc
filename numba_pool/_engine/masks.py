"""A masked array enters a plan as two arrays, and its result leaves as one."""

import sys
from typing import Any

import numpy as np

from .arrays.libraries import Array, Found, adopt


def is_masked(array: Array) -> bool:
    return isinstance(array, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def split(array: Array, name: str = "array") -> dict[str, Found]:
    if not is_masked(array):
        return {name: adopt(name, array)}
    data = adopt(name, array.data)
    mask = np.zeros_like(data[2], bool) if array.mask is np.ma.nomask else array.mask
    return {name: data, "its mask": adopt("mask", mask)}


def joined(source: Any, values: np.ndarray, mask: Any) -> Any:
    """Make the result of a masked `source`, whose fill value it keeps if it has the same type."""
    same = source.dtype.newbyteorder("=") == values.dtype
    return np.ma.MaskedArray(values, mask, fill_value=source._fill_value if same else None)


def is_part(out: Any) -> bool:
    """Tell whether a masked array is a view of another, which must then see its new mask."""
    if out._sharedmask and out._mask.base is not None:  # a slice, which keeps no link to the whole
        return True
    whole: Any = out
    while (whole := getattr(whole, "base", None)) is not None:
        if is_masked(whole) and np.may_share_memory(whole._mask, out._mask):
            return True
    return False


def put_mask(out: Any, mask: np.ndarray) -> None:
    """Give `out` a mask. Its old one may belong to other data too, as that of ``-x`` does to x."""
    if is_part(out):
        out._mask[...] = mask
    else:
        out._mask, out._sharedmask = mask, False
