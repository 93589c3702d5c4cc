"""Turning this package's pooling modules back into PyTorch's."""

import math
import operator
from typing import Any

import torch
from torch import nn

from .._engine import checks as check
from .._engine.errors import Refusal
from ._modules import COUNTERPARTS, Model, check_model

_SIZES = "kernel_size", "stride", "dilation", "output_size"
_FLAGS = "ceil_mode", "count_include_pad", "return_indices"


def restore_pooling(model: Model) -> Model:
    """Turn this package's pooling modules in `model` into `torch.nn`'s, and return `model`.

    This undoes `replace_pooling`, so that the model can be scripted, or exported to run without
    this package. The modules stay the same objects, and your own subclasses are left alone.

    Raises
    ------
    ValueError
        Naming each layer that PyTorch cannot express. The model is then unchanged.
    """
    check_model("restore_pooling", model)
    changes, obstacles = [], []
    for name, module in model.named_modules():
        if type(module) in COUNTERPARTS:
            try:
                changes.append((module, _pytorchs_attributes(module)))
            except Refusal as refusal:
                obstacles.append(f"{name or 'model'} ({type(module).__name__}): {refusal.problem}")
    if obstacles:
        raise ValueError("\n".join(["restore_pooling: PyTorch cannot express", *obstacles]))
    for module, attributes in changes:
        vars(module).clear()
        vars(module).update(attributes)
        module.__class__ = COUNTERPARTS[type(module)]
    return model


restore_pooling.__module__ = "numba_pool.torch"  # the name that a pickle stores


def _pytorchs_attributes(module: nn.Module) -> dict[str, Any]:
    """Give a module's attributes as PyTorch spells them, or refuse what only this package has."""
    kind, attributes = type(module).__name__, dict(vars(module))
    family, rank = kind[:-2], int(kind[-2])
    if COUNTERPARTS[type(module)] is None:
        raise Refusal(ValueError, "torch.nn has no such layer")
    for name in attributes.keys() & _SIZES:
        attributes[name] = _plain_size(name, attributes[name], rank, family)
    for name in attributes.keys() & _FLAGS:
        attributes[name] = check.flag(name, attributes[name])
    if family == "AvgPool":
        if check.sizes("dilation", attributes.pop("dilation", 1), rank) != (1,) * rank:
            raise Refusal(ValueError, "a dilated average")
        divisor = attributes.pop("divisor_override", None)
        if rank > 1:
            attributes["divisor_override"] = divisor if divisor is None else operator.index(divisor)
        elif divisor is not None:
            raise Refusal(ValueError, "divisor_override in 1d")
    if (
        family.startswith("Adaptive")
        and rank == 1
        and attributes["output_size"] in ([None], (None,))
    ):
        raise Refusal(ValueError, "an output_size of None in 1d")
    if abs(attributes.get("norm_type", 0)) == math.inf and not _has_infinite_norms():
        raise Refusal(ValueError, f"an infinite norm_type, in version {torch.__version__}")
    if "padding" in attributes:
        attributes["padding"] = _plain_padding(attributes, rank, family)
    return attributes


def _plain_size(name: str, value: Any, rank: int, family: str) -> Any:
    """Give Python's own ints: one for all the axes, or one for each."""
    if name == "stride" and (value is None or (check.is_sequence(value) and not len(value))):
        return value if family != "LPPool" else None
    if value is None and not (name == "output_size" and family.startswith("Adaptive")):
        return None
    items = check.per_axis(name, value, rank)
    sizes = [None if size is None else check.integer(name, size, 0) for size in items]
    if rank == 1 and family == "LPPool":
        return sizes[0]
    if type(value) is list:
        return sizes
    return tuple(sizes) if value is None or check.is_sequence(value) else sizes[0]


def _plain_padding(attributes: dict[str, Any], rank: int, family: str) -> Any:
    given = attributes["padding"]
    kernel = check.sizes("kernel_size", attributes["kernel_size"], rank)
    pairs = check.paddings(given, rank)
    if pairs is None:
        if family == "MaxUnpool" or set(check.strides(attributes["stride"], kernel)) != {1}:
            raise Refusal(ValueError, 'padding "same", which here depends on the size of the input')
        gaps = check.sizes("dilation", attributes.get("dilation", 1), rank)
        totals = [gap * (taps - 1) for gap, taps in zip(gaps, kernel, strict=True)]
        pairs = tuple((total // 2, total - total // 2) for total in totals)
    for (before, after), taps in zip(pairs, kernel, strict=True):
        if before != after:
            raise Refusal(ValueError, f"padding {given!r}, which differs on the two sides")
        if before > taps // 2 and family != "MaxUnpool":
            raise Refusal(ValueError, f"padding {given!r}, which is over half of kernel_size")
    sizes = [before for before, _ in pairs]
    return given if type(given) is int else sizes if type(given) is list else tuple(sizes)


def _has_infinite_norms() -> bool:
    """Older versions of PyTorch accept one, and give 1 for every window."""
    window = torch.tensor([[2.0, 3.0]], device="cpu")
    return nn.functional.lp_pool1d(window, math.inf, 2).item() == 3
