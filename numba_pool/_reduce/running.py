"""Running a plan on an array in memory. A masked one enters as two arrays, and leaves as one."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._backend.arrays import Array, Found, adopt
from .._backend.views import Spec
from .._core.ranks import hand_back
from .._core.run import Plan
from .plan import Request, plan


def is_masked(array: Array) -> bool:
    return isinstance(array, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def split(array: Array) -> dict[str, Found]:
    if not is_masked(array):
        return {"array": adopt("array", array)}
    data = adopt("array", array.data)
    mask = np.zeros_like(data[2], bool) if array.mask is np.ma.nomask else array.mask
    return {"array": data, "its mask": adopt("mask", mask)}


def run(
    planned: Plan,
    array: Array,
    inputs: dict[str, Found],
    out: Any = None,
    targets: Sequence[Found] = (),
) -> Array:
    home = inputs["array"][0]
    outs = [(found[2], found[1]) for found in targets]
    if outs and is_masked(array):
        outs.append(home.empty(planned.results[1].spec))
    result = planned.run(home, [found[1:3] for found in inputs.values()], outs)
    hand_back(list(inputs.values()), targets)
    if not is_masked(array):
        return result
    if out is not None:
        out.mask = result[1]
        return out
    fill_value = array._fill_value if array.dtype == result[0].dtype else None
    return np.ma.MaskedArray(result[0], result[1], fill_value=fill_value)


def run_request(request: Request, choice: str, array: Array) -> Array:
    """Apply a request to any array of its shape and type."""
    inputs = split(array)
    spec, *mask = (Spec(*found[3][0]) for found in inputs.values())
    return run(
        plan(replace(request, spec=spec), choice, mask[0] if mask else None, ()), array, inputs
    )
