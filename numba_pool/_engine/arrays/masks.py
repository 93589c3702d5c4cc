"""A masked array enters a plan as two arrays, and its result leaves as one."""

import contextlib
import sys
from typing import Any

import numpy as np

from .libraries import Array


def is_masked(array: Array) -> bool:
    return isinstance(array, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def split(arrays: dict[str, Array]) -> dict[str, Array]:
    """Take the masks off a call's arrays, and add one input that masks the first wherever any does.

    A masked weight is a weight of 0, which leaves its element out without masking the result.
    """
    (_, first), *others = arrays.items()
    plain = {name: each.data if is_masked(each) else each for name, each in arrays.items()}
    masks = [first.mask] if is_masked(first) else []
    for name, array in others:
        if is_masked(array) and name == "weights":
            plain[name] = array.filled(0)
        elif is_masked(array):
            masks.append(array.mask)
    if not masks:
        return plain
    if len(masks) == 1 and is_masked(first) and first.mask is not np.ma.nomask:
        return plain | {"mask": first.mask}
    # The first array may be on a GPU, or the shapes may not fit. The call is then refused later.
    if isinstance(first, np.ndarray):
        mask = np.zeros_like(first, bool, subok=False)
    else:
        mask = np.zeros(np.shape(first), bool)
    for each in masks:
        with contextlib.suppress(ValueError):
            mask |= each
    return plain | {"mask": mask}


def joined(source: Any, values: np.ndarray, mask: Any) -> Any:
    """Make the result of a masked `source`, whose fill value it keeps if it has the same type."""
    same = is_masked(source) and source.dtype.newbyteorder("=") == values.dtype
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
