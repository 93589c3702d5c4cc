"""The package's arguments as a `torch.library` schema spells them, and back.

An eager call never comes here: it hands its arguments to the package as they are. A traced call
needs plain lists of integers, some of them symbolic.
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch

from .._engine import checks as check
from .._engine.arrays.dtypes import native
from .._engine.arrays.transfer import to_numpy
from .._engine.errors import Refusal, show
from .._statistics.moving import check_border

Options = dict[str, Any]

# Stored models hold these types and codes, so none may change.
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
    # Those of `reduce_windows` and `moving`.
    "other": "Tensor?",
    "weights": "Tensor?",
    "result": "Tensor?",
    "footprint": "Tensor?",
    "axis": "int[]",
    "size": "SymInt[]?",
    "fractional_size": "float[]?",
    "align": "SymInt[]",  # with the codes in ALIGNMENTS
    "border": "str",  # a name for each axis, maybe empty, with commas between them
    "cval": "Scalar?",
    "reducer": "str",
    "skipna": "bool",
    "keep_missing": "bool",
    "min_count": "SymInt?",
    "q": "float?",
    "ddof": "float",
    "dtype": "str?",
}
KEEP = -1
SAME = -1  # on both sides of one axis's padding
ALIGNMENTS = {"center": -1, "trailing": -2}


def encode(name: str, value: Any, rank: int) -> Any:
    """Give an argument in its schema's type. What the type can hold is checked later."""
    kind = TYPES[name]
    if value is None and kind.endswith("?"):
        return None
    if kind == "bool":
        return check.flag(name, value)
    if name in ("axis", "reducer", "dtype"):  # which have been checked already
        return value
    if name == "padding":
        return _encode_padding(value, rank)
    if name == "edges":
        return _encode_edges(value, rank)
    if name == "footprint":
        return as_tensor(name, value)
    if name in ("norm_type", "q", "ddof") or (name == "cval" and not isinstance(value, Integral)):
        return _real(name, value)
    if name in ("divisor_override", "min_count", "cval"):
        return _whole(name, int(value) if name == "cval" else value, -(2**63))
    if name == "stride" and (value is None or (check.is_sequence(value) and len(value) == 0)):
        return []
    items = check.per_axis(name, value, rank)
    if name == "align":
        return [_encode_align(item) for item in items]
    if name == "border":
        return ",".join([_encode_border(item) for item in items])
    if name == "fractional_size":  # a float32 stands for the decimal that it prints as
        return [_real(name, float(str(e)) if isinstance(e, np.floating) else e) for e in items]
    if name == "output_ratio":
        return [_real(name, item) for item in items]
    if name == "output_size":
        return [KEEP if item is None else _whole(name, item, 0) for item in items]
    return [_whole(name, item, 1) for item in items]


def decode(name: str, value: Any) -> Any:
    if name == "padding":
        pairs = zip(value[::2], value[1::2], strict=True)
        return ["same" if _is_code(pair[0]) else pair for pair in pairs] or "same"
    if name == "align":
        names = {code: name for name, code in ALIGNMENTS.items()}
        return [names[item] if _is_code(item) else item for item in value]
    if name == "ddof":
        return value or 0  # other reducers take only the default, which is an int
    if name == "border":
        return [border or None for border in value.split(",")]
    if name == "output_size" and value is not None:
        return [None if type(size) is int and size == KEEP else size for size in value]
    if name == "edges":
        return [axis if axis.dim() else None for axis in value]
    return value


def as_tensor(name: str, value: Any) -> torch.Tensor:
    """Take an array of any library, or nested lists. Python's floats stay float64."""
    if isinstance(value, torch.Tensor):
        return value
    if torch.compiler.is_compiling():
        return torch.as_tensor(np.asarray(value))
    array = to_numpy(name, value)
    return torch.from_numpy(array.astype(native(array.dtype), order="C"))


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


def _is_code(item: Any) -> bool:
    return type(item) is int and item < 0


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


def _encode_align(align: Any) -> Any:
    if align is not None and not isinstance(align, str):
        return _whole("align", align, 0)
    if align not in (None, *ALIGNMENTS):
        problem = "align must be one of 'center', 'trailing', or a whole number"
        raise Refusal(ValueError, f"{problem}, not {show(align)}")
    return ALIGNMENTS[align or "center"]


def _encode_border(border: Any) -> str:
    check_border(border)
    return border or ""


def _encode_padding(value: Any, rank: int) -> list[Any]:
    if isinstance(value, str):
        return [] if check.paddings(value, rank) is None else [0, 0] * rank
    if rank == 1 and check.is_sequence(value) and len(value) == 2:
        value = (value,)
    sides: list[Any] = []
    for item in check.per_axis("padding", value, rank):
        if isinstance(item, str):
            sides += [SAME, SAME] if check.paddings(item, 1) is None else [0, 0]
            continue
        if check.is_sequence(item) and len(item) != 2:
            check.paddings(value, rank)  # for its message
        pair = item if check.is_sequence(item) else (item, item)
        sides += [_whole("padding", side, 0) for side in pair]
    return sides


def _encode_edges(edges: Any, rank: int) -> list[torch.Tensor]:
    if edges is None:
        return []
    if check.is_sequence(edges) and len(edges) > 0:
        if rank == 1 and edges[0] is not None and not check.is_sequence(edges[0]):
            edges = [edges]
        if len(edges) == rank and all(axis is None or check.is_sequence(axis) for axis in edges):
            return [_edges_as_tensor(axis) for axis in edges]
    problem = f"edges must hold a sequence for each of the {rank} pooled axes"
    raise Refusal(ValueError, f"{problem}, not {show(edges)}")


def _edges_as_tensor(axis: Any) -> torch.Tensor:
    if isinstance(axis, torch.Tensor):
        return axis
    if axis is None:  # a tensor with no axes stands for it
        return torch.tensor(KEEP, device="cpu")
    if torch.jit.is_tracing() and isinstance(axis, list | tuple) and any(map(is_traced, axis)):
        edges = [edge if is_traced(edge) else torch.full((), edge, device="cpu") for edge in axis]
        return torch.stack(edges)
    return torch.as_tensor(list(axis) if isinstance(axis, range) else axis, device="cpu")
