"""The package's arguments as a `torch.library` schema spells them, and back.

An eager call never comes here: it hands its arguments to the package as they are. A traced call
needs plain lists of integers, some of them symbolic.
"""

from collections.abc import Sequence
from typing import Any

import torch

from .._engine import checks as check
from .._engine.errors import Refusal, show

Options = dict[str, Any]

TYPES = {
    "kernel_size": "SymInt[]",
    "stride": "SymInt[]",  # empty for kernel_size
    "padding": "SymInt[]",  # before and after for each axis in turn, or empty for "same"
    "dilation": "SymInt[]",
    "output_size": "SymInt[]?",  # KEEP stands for None
    "output_ratio": "float[]?",
    "edges": "Tensor[]",  # not integers, so that new edges at every step compile nothing new
    "norm_type": "float",
    "divisor_override": "int?",
    "ceil_mode": "bool",
    "count_include_pad": "bool",
    "overlapping": "bool",
    "check_indices": "bool",
}
KEEP = -1


def encode(name: str, value: Any, rank: int) -> Any:
    """Give an argument in its schema's type. What the type can hold is checked later."""
    kind = TYPES[name]
    if value is None and kind.endswith("?"):
        return None
    if kind == "bool":
        return check.flag(name, value)
    if name == "padding":
        return _encode_padding(value, rank)
    if name == "edges":
        return _encode_edges(value, rank)
    if name == "norm_type":
        return _real(name, value)
    if name == "divisor_override":
        return _whole(name, value, -(2**63))
    if name == "stride" and (value is None or (check.is_sequence(value) and len(value) == 0)):
        return []
    items = check.per_axis(name, value, rank)
    if name == "output_ratio":
        return [_real(name, item) for item in items]
    if name == "output_size":
        return [KEEP if item is None else _whole(name, item, 0) for item in items]
    return [_whole(name, item, 1) for item in items]


def decode(name: str, value: Any) -> Any:
    if name == "padding":
        return list(zip(value[::2], value[1::2], strict=True)) or "same"
    if name == "output_size" and value is not None:
        return [None if type(size) is int and size == KEEP else size for size in value]
    if name == "edges":
        return [axis if axis.dim() else None for axis in value]
    return value


def items(values: Sequence[Any]) -> list[Any]:
    """List what some encoded arguments hold."""
    lists = [value if isinstance(value, list | tuple) else [value] for value in values]
    return [item for each in lists for item in each]


def is_traced(item: Any) -> bool:
    """Tell whether this is a number that `torch.jit.trace` follows."""
    return isinstance(item, torch.Tensor) and item.dim() == 0 and torch.jit.is_tracing()


def is_known(item: Any) -> bool:
    """Tell whether a fake kernel can read this: it is no symbol, nor edges without memory."""
    if isinstance(item, torch.Tensor):
        return type(item) is torch.Tensor and item.is_cpu
    return not isinstance(item, torch.SymInt)


def _whole(name: str, value: Any, lowest: int) -> Any:
    # The full check would turn a symbolic size into a constant.
    if type(value) in (int, torch.SymInt) and value >= lowest:
        return value
    number = check.integer(name, value, lowest, 2**63)
    if is_traced(value) and name == "output_size":  # a later input must not turn it into KEEP
        return value - (value == KEEP).long()
    return value if is_traced(value) else number


def _real(name: str, value: Any) -> Any:
    if is_traced(value):
        return value
    return float(value) if type(value) in (int, float) else check.real(name, value)


def _encode_padding(value: Any, rank: int) -> list[Any]:
    if isinstance(value, str):
        return [] if check.paddings(value, rank) is None else [0, 0] * rank
    if rank == 1 and check.is_sequence(value) and len(value) == 2:
        value = (value,)
    sides: list[Any] = []
    for item in check.per_axis("padding", value, rank):
        sides.extend(item if check.is_sequence(item) else (item, item))
        if check.is_sequence(item) and len(item) != 2:
            check.paddings(value, rank)  # for its message
    return [_whole("padding", side, 0) for side in sides]


def _encode_edges(edges: Any, rank: int) -> list[torch.Tensor]:
    if check.is_sequence(edges) and len(edges) > 0:
        if rank == 1 and edges[0] is not None and not check.is_sequence(edges[0]):
            edges = [edges]
        if len(edges) == rank and all(axis is None or check.is_sequence(axis) for axis in edges):
            return [_as_tensor(axis) for axis in edges]
    problem = f"edges must hold a sequence for each of the {rank} pooled axes"
    raise Refusal(ValueError, f"{problem}, not {show(edges)}")


def _as_tensor(axis: Any) -> torch.Tensor:
    if isinstance(axis, torch.Tensor):
        return axis
    if axis is None:  # a tensor with no axes stands for it
        return torch.tensor(KEEP, device="cpu")
    if torch.jit.is_tracing() and isinstance(axis, list | tuple) and any(map(is_traced, axis)):
        edges = [edge if is_traced(edge) else torch.full((), edge, device="cpu") for edge in axis]
        return torch.stack(edges)
    return torch.as_tensor(list(axis) if isinstance(axis, range) else axis, device="cpu")
