"""From the arguments that place windows to `Windows`, checked against the plane they must fit."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..intervals import region_window, strided_count
from . import checks as check
from .arrays.transfer import to_numpy
from .arrays.views import Shape
from .axes import (
    FRACTIONAL,
    LISTED,
    Axis,
    adaptive_axis,
    listed_axis,
    strided_axis,
    unpooled_axis,
)
from .errors import Refusal, show
from .layout import Planes
from .windows import Windows

Edges = Sequence[int] | Sequence[Sequence[int] | np.ndarray | None] | np.ndarray
CHANNELS_LAST = "If the last axis holds channels, pass channels_last=True."
_PIECE = 2**16  # edges that are checked at a time


class Target(NamedTuple):
    """What an error message calls the axes that windows must fit, and its advice if they do not."""

    name: str
    hint: str = ""

    def misfit(self, windows: str) -> Refusal:
        return Refusal(ValueError, f"{windows} does not fit {self.name}", self.hint)


def _pooled_axes(pooled: Shape, hint: str = "") -> Target:
    looks_like_channels = len(pooled) > 1 and pooled[-1] <= 4 < pooled[-2]
    return Target(f"the pooled axes {pooled}", CHANNELS_LAST if looks_like_channels else hint)


def strided(
    pooled: Shape,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: Any = False,
) -> Windows:
    """Place the evenly spaced windows of max, average and Lp pooling."""
    rank = len(pooled)
    kernel = check.sizes("kernel_size", kernel_size, rank)
    strides, paddings = check.strides(stride, kernel), check.paddings(padding, rank)
    dilations = check.sizes("dilation", dilation, rank)
    shared = check.flag("ceil_mode", ceil_mode), f"kernel_size {kernel}", _pooled_axes(pooled)
    each = zip(pooled, kernel, strides, paddings or [None] * rank, dilations, strict=True)
    return Windows.along([fit_strided(*sizes, *shared) for sizes in each])


def fit_strided(
    size: int,
    kernel: int,
    stride: int,
    padding: tuple[int, int] | None,
    dilation: int,
    ceil_mode: bool,
    called: str,
    target: Target,
) -> Axis:
    """Place strided windows along one axis. A `padding` of None stands for "same"."""
    if padding is None:
        count = (size + stride - 1) // stride
        total = max((count - 1) * stride + dilation * (kernel - 1) + 1 - size, 0)
        before, after = total // 2, total - total // 2
    else:
        before, after = padding
        count = strided_count(size, kernel, stride, before, after, dilation, ceil_mode)
    if dilation > 1:
        called += f" with dilation {dilation}"
    if count < 1:
        raise target.misfit(called)
    if not _all_hold_an_element(size, count, kernel, stride, before, dilation):
        problem = f"padding {padding or 'same'!r} leaves a window of {called} with no real element"
        raise Refusal(ValueError, problem, "Use less padding, or less dilation.")
    return strided_axis(size, count, kernel, stride, before, after, dilation)


def _all_hold_an_element(
    size: int, count: int, kernel: int, stride: int, before: int, dilation: int
) -> bool:
    if dilation * (kernel - 1) < before or (count - 1) * stride - before >= size:
        return False
    if dilation <= size:
        return True
    # The taps of a window that starts in the padding can step over the whole axis. Where they
    # land repeats with a period, and within one no two agree, so size + 1 windows settle it.
    suspects = min(count, (before + stride - 1) // stride, size + 1)
    for first in range(0, suspects, 2**16):
        starts = np.arange(first, min(first + 2**16, suspects)) * stride - before
        if (starts % dilation >= size).any():
            return False
    return True


def fractional(pooled: Shape, kernel_size: Any, output_size: Any, output_ratio: Any) -> Windows:
    """Check fractional windows. Where they lie depends on each plane's random samples."""
    rank = len(pooled)
    kernel = check.sizes("kernel_size", kernel_size, rank)
    if (output_size is None) == (output_ratio is None):
        given = "neither" if output_size is None else "both"
        raise Refusal(ValueError, f"give one of output_size and output_ratio, not {given}")
    if output_size is not None:
        counts, source = check.sizes("output_size", output_size, rank, 1, check.MAX_SIZE), ""
    else:
        ratios = check.per_axis("output_ratio", output_ratio, rank)
        scaled = [n * check.real("output_ratio", r) for n, r in zip(pooled, ratios, strict=True)]
        if not all(1 <= size < math.inf for size in scaled):
            problem = f"output_ratio {show(output_ratio)} must leave a finite size of at least 1"
            raise Refusal(ValueError, f"{problem} on the pooled axes {pooled}")
        counts, source = tuple(map(int, scaled)), f" (from output_ratio {show(output_ratio)})"
    if any(m + k - 1 > n for n, k, m in zip(pooled, kernel, counts, strict=True)):
        hint = "Each axis needs output_size + kernel_size - 1 elements."
        called = f"kernel_size {kernel} with output_size {counts}{source}"
        raise _pooled_axes(pooled, hint).misfit(called)
    each = zip(pooled, counts, kernel, strict=True)
    return Windows.along([Axis(FRACTIONAL, size, count, taps) for size, count, taps in each])


def adaptive(pooled: Shape, output_size: Any) -> Windows:
    """Place `output_size` windows along each axis, as evenly as whole elements can."""
    counts = check.per_axis("output_size", output_size, len(pooled))
    return Windows.along(list(map(fit_adaptive, pooled, counts)))


def fit_adaptive(size: int, output_size: Any) -> Axis:
    if output_size is None:
        return unpooled_axis(size)
    count = check.integer("output_size", output_size, 0, check.MAX_SIZE)
    return adaptive_axis(size, count, size, count or size)


def regions(pooled: Shape, edges: Any, overlapping: Any) -> Windows:
    """Place a window between each pair of neighbouring `edges`."""
    rank, overlapping = len(pooled), check.flag("overlapping", overlapping)
    edges = _sliceable(edges)
    if not check.is_sequence(edges):
        raise Refusal(TypeError, f"edges must hold a sequence for each axis, not {show(edges)}")
    if getattr(edges, "ndim", 1) > 1:
        edges = to_numpy("edges", edges)
    if rank == 1 and not (len(edges[:1]) and not _is_flat_array(edges) and _is_axis(edges[0])):
        edges = [edges]
    if len(edges[: rank + 1]) != rank or _is_flat_array(edges) or not all(map(_is_axis, edges)):
        problem = f"edges must hold a sequence for each of the {rank} pooled axes"
        raise Refusal(ValueError, f"{problem}, not {show(edges)}")

    # The edges of all axes are checked before any are listed, which takes memory.
    target = _pooled_axes(pooled)
    checked = [check_edges(size, cuts, target) for size, cuts in zip(pooled, edges, strict=True)]
    each = zip(pooled, checked, strict=True)
    return Windows.along([fit_regions(size, cuts, overlapping) for size, cuts in each])


def fit_regions(size: int, edges: Any, overlapping: bool) -> Axis:
    """Place windows between the edges that `check_edges` has passed."""
    if edges is None:
        return unpooled_axis(size)
    cuts = to_numpy("edges", edges).astype(np.int64)
    bounds = region_window(np.arange(len(cuts) - 1), cuts, size, overlapping)
    return listed_axis(size, np.stack(bounds, axis=1))


def _sliceable(value: Any) -> Any:
    """Read an array that offers little more than a protocol. Leave anything else as it is."""
    offered = hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")
    whole = hasattr(value, "ndim") and hasattr(value, "__getitem__")
    return to_numpy("edges", value) if offered and not whole else value


def _is_flat_array(value: Any) -> bool:
    return getattr(value, "ndim", 0) == 1


def _is_axis(value: Any) -> bool:
    return value is None or check.is_sequence(_sliceable(value))


def check_edges(size: int, given: Any, target: Target) -> Any:
    """Check one axis's edges a piece at a time, since there may be very many, and return them."""
    if given is None:
        return None
    given = _sliceable(given)
    for start in itertools.count(0, _PIECE):
        cuts = to_numpy("edges", given[start : start + _PIECE + 2])
        if cuts.size and cuts.dtype.kind not in "iu":
            raise Refusal(TypeError, f"edges takes whole numbers, not {show(given)}")
        problem = "edges must be two or more strictly increasing numbers along each axis"
        if cuts.ndim != 1 or cuts.size < 2:
            raise Refusal(ValueError, f"{problem}, not {_quote(given, cuts, start)}")
        if (falls := cuts[1:] <= cuts[:-1]).any():
            at = int(falls.argmax()) + 1
            fault = f"{cuts[at]} follows {cuts[at - 1]} at position {start + at}"
            raise Refusal(ValueError, f"{problem}, but {fault}")
        if cuts[0] < 0 or int(cuts[-1]) > size:
            outside = cuts[0] if cuts[0] < 0 else cuts[-1]
            raise target.misfit(f"edges {_quote(given, cuts, start)}, which reaches {outside},")
        if cuts.size < _PIECE + 2:
            return given if start else cuts


def _quote(given: Any, cuts: np.ndarray, start: int) -> str:
    return show(cuts.tolist() if cuts.ndim == 1 and not start else given)


def unpooled(input: Planes, kernel_size: Any, stride: Any, padding: Any, size: Any) -> Windows:
    """Describe the pooling that an unpool undoes: from a plane of `size`, if given, to `input`."""
    pooled, rank = input.pooled, input.rank
    pads = check.paddings(padding, rank)
    if kernel_size is not None:
        kernel = check.sizes("kernel_size", kernel_size, rank)
        steps = check.strides(stride, kernel)
    else:
        check.strides(stride, pooled)
    if size is not None:
        if check.is_sequence(size) and len(size) > rank:  # a whole shape
            end = len(size) - input.channels_last
            size = size[end - rank : end]
        return plain(check.sizes("output_size", size, rank, 1, check.MAX_SIZE), pooled)
    if kernel_size is None or pads is None:
        lacking = "kernel_size" if kernel_size is None else 'a padding other than "same"'
        raise Refusal(ValueError, f"give output_size, or {lacking} to work it out from")
    axes = zip(pooled, steps, kernel, pads, strict=True)
    shape = tuple((n - 1) * step + taps - sum(pad) for n, step, taps, pad in axes)
    if min(shape) < 1:
        raise Refusal(ValueError, f"padding {show(padding)} leaves an output of size {shape}")
    return plain(shape, pooled)


def plain(shape: Shape, pooled: Shape) -> Windows:
    """Describe windows of which only the number is known, since indices say where they are."""
    each = zip(shape, pooled, strict=True)
    return Windows.along([Axis(LISTED, size, count, 1) for size, count in each])
