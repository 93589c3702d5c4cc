"""The ways to place windows, each checked against the plane that it has to fit."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..intervals import Triple, adaptive_window, region_window, strided_count
from . import checks as check
from .arrays.transfer import to_numpy
from .arrays.views import Shape
from .errors import SHAPE, Refusal, show
from .layout import Planes, triple

Edges = Sequence[int] | Sequence[Sequence[int] | np.ndarray | None] | np.ndarray
_PIECE = 2**16  # edges that are checked at a time


@dataclass(frozen=True, eq=False)
class Windows:
    """`out_shape` windows over a plane of `shape`, none longer than `kernel` along an axis."""

    rank: int
    shape: Triple
    out_shape: Triple
    kernel: Triple

    @property
    def pooled(self) -> Shape:
        """The sizes of the result's pooled axes."""
        return self.out_shape[-self.rank :]

    @property
    def plane(self) -> Shape:
        """The sizes of the input's."""
        return self.shape[-self.rank :]

    @property
    def reads(self) -> int:
        """How many elements the windows of one plane hold, at most."""
        return math.prod(self.out_shape) * math.prod(map(min, self.kernel, self.shape))


@dataclass(frozen=True, eq=False)
class Strided(Windows):
    stride: Triple
    before: Triple
    after: Triple
    dilation: Triple

    @property
    def geometry(self) -> tuple[Triple, Triple, Triple, Triple]:
        """The last four arguments of `strided_box`."""
        return self.kernel, self.stride, self.before, self.dilation

    def counted(self, count_padding: bool) -> tuple[Triple, Triple]:
        """Give the shape and the padding of the plane on which an average counts its taps."""
        if not count_padding:
            return self.shape, self.before
        padded = map(sum, zip(self.before, self.shape, self.after, strict=True))
        return triple(tuple(padded)), (0, 0, 0)


@dataclass(frozen=True, eq=False)
class Footprint(Strided):
    """Windows without dilation, in which only some taps count."""

    picked: np.ndarray  # of bools, in the shape of `kernel`


@dataclass(frozen=True, eq=False)
class Fractional(Windows):
    """Their places depend on each plane's samples, which travel with the arrays."""


@dataclass(frozen=True, eq=False)
class Adaptive(Windows):
    def bounds(self) -> np.ndarray:
        """List ``(start, stop)`` for the windows of depth, then of height, then of width."""
        axes = zip(self.shape, self.out_shape, strict=True)
        return _table([adaptive_window(np.arange(m), n, m) for n, m in axes])


@dataclass(frozen=True, eq=False)
class Regions(Windows):
    edges: tuple[np.ndarray, ...]
    overlapping: Triple  # 1 along an axis where a region takes the element at its far edge

    def bounds(self) -> np.ndarray:
        """List ``(start, stop)`` for the windows of depth, then of height, then of width."""
        axes = zip(self.out_shape, self.edges, self.shape, self.overlapping, strict=True)
        return _table([region_window(np.arange(m), e, n, bool(o)) for m, e, n, o in axes])


def rearranged(windows: Windows, axes: Sequence[int]) -> Windows:
    """Describe the same windows on a plane whose depth, height and width are these `axes`."""
    fields = {
        name: tuple(value[axis] for axis in axes)
        for name, value in vars(windows).items()
        if isinstance(value, tuple)
    }
    if isinstance(windows, Footprint):
        fields["picked"] = np.ascontiguousarray(windows.picked.transpose(axes))  # type: ignore[assignment]
    return replace(windows, **fields)  # type: ignore[arg-type]


def fewest_taps(windows: Any) -> int:
    """Count the taps that are on the plane, in the window which has fewest."""
    if not isinstance(windows, Strided):
        lengths = np.split(np.diff(windows.bounds()), np.cumsum(windows.out_shape[:2]))
        return math.prod(int(each.min(initial=check.MAX_SIZE - 1)) for each in lengths)
    spans = [_real_taps(windows, axis) for axis in range(3)]
    if not isinstance(windows, Footprint):
        return math.prod(int((stops - starts).min()) for starts, stops in spans)
    counts: Any = windows.picked
    for axis, (starts, stops) in enumerate(spans):
        sums = np.insert(counts.cumsum(axis), 0, 0, axis)
        counts = sums.take(stops, axis) - sums.take(starts, axis)
    return int(counts.min())


def _real_taps(windows: Strided, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the first tap on the plane, and the end of them, for windows near an axis's ends."""
    kernel, stride, before, gap = (each[axis] for each in windows.geometry)
    count = max(windows.out_shape[axis], 1)
    # Without gaps in them, windows only lose taps towards an end.
    near = np.arange(min(count, 1 if gap == 1 and type(windows) is Strided else gap * kernel))
    starts = np.union1d(near, count - 1 - near) * stride - before
    first, stop = -(starts // gap), -((starts - windows.shape[axis]) // gap)
    return np.maximum(first, 0), np.minimum(stop, kernel)


def _table(axes: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    return np.concatenate([np.stack(axis, axis=1) for axis in axes], dtype=np.int64)


def _misfit(what: str, pooled: Shape, hint: str = "") -> Refusal:
    if len(pooled) > 1 and pooled[-1] <= 4 < pooled[-2]:
        hint = "If the last axis holds channels, pass channels_last=True."
    return Refusal(ValueError, f"{what} does not fit the pooled axes {pooled} of {SHAPE}", hint)


def strided(
    pooled: Shape,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: Any = False,
) -> Strided:
    rank = len(pooled)
    kernel = check.sizes("kernel_size", kernel_size, rank)
    stride, padding = check.strides(stride, kernel), check.paddings(padding, rank)
    dilation, ceil_mode = (
        check.sizes("dilation", dilation, rank),
        check.flag("ceil_mode", ceil_mode),
    )
    axes = []
    for axis, size in enumerate(pooled):
        taps, step, gap = kernel[axis], stride[axis], dilation[axis]
        if padding is None:
            count = (size + step - 1) // step
            total = max((count - 1) * step + gap * (taps - 1) + 1 - size, 0)
            before, after = total // 2, total - total // 2
        else:
            before, after = padding[axis]
            count = strided_count(size, taps, step, before, after, gap, ceil_mode)
        what = f"kernel_size {kernel}" + (f" with dilation {dilation}" if gap > 1 else "")
        if count < 1:
            raise _misfit(what, pooled)
        if not _all_hold_an_element(size, count, taps, step, before, gap):
            problem = (
                f"padding {padding or 'same'!r} leaves a window of {what} with no real element"
            )
            raise Refusal(ValueError, problem, "Use less padding, or less dilation.")
        axes.append((count, before, after))
    counts, befores, afters = zip(*axes, strict=True)
    return Strided(
        rank=len(pooled),
        shape=triple(pooled),
        out_shape=triple(counts),
        kernel=triple(kernel),
        stride=triple(stride),
        before=triple(befores, 0),
        after=triple(afters, 0),
        dilation=triple(dilation),
    )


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


def fractional(pooled: Shape, kernel_size: Any, output_size: Any, output_ratio: Any) -> Fractional:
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
            raise Refusal(ValueError, f"{problem} on the pooled axes {pooled} of {SHAPE}")
        counts, source = tuple(map(int, scaled)), f" (from output_ratio {show(output_ratio)})"
    if any(m + k - 1 > n for n, k, m in zip(pooled, kernel, counts, strict=True)):
        hint = "Each axis needs output_size + kernel_size - 1 elements."
        raise _misfit(f"kernel_size {kernel} with output_size {counts}{source}", pooled, hint)
    return Fractional(len(pooled), triple(pooled), triple(counts), triple(kernel))


def adaptive(pooled: Shape, output_size: Any) -> Adaptive:
    wanted = check.per_axis("output_size", output_size, len(pooled))
    counts = tuple(
        size if count is None else check.integer("output_size", count, 0, check.MAX_SIZE)
        for size, count in zip(pooled, wanted, strict=True)
    )
    kernel = tuple(
        min(n // m + (2 if n % m else 0), n) if m else 0
        for n, m in zip(pooled, counts, strict=True)
    )
    return Adaptive(len(pooled), triple(pooled), triple(counts), triple(kernel))


def regions(pooled: Shape, edges: Any, overlapping: Any) -> Regions:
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

    axes = [
        None if given is None else _checked_edges(_sliceable(given), size, pooled)
        for size, given in zip(pooled, edges, strict=True)
    ]
    cuts = [
        np.arange(size + 1) if axis is None else to_numpy("edges", axis)
        for size, axis in zip(pooled, axes, strict=True)
    ]
    return between(pooled, cuts, tuple(int(overlapping and axis is not None) for axis in axes))


def between(pooled: Shape, edges: Sequence[np.ndarray], overlapping: Shape) -> Regions:
    """Describe the regions between edges that are known to be in order."""
    rank = len(pooled)
    axes = tuple(np.array(cuts, np.int64) for cuts in [*[(0, 1)] * (3 - rank), *edges])
    counts, further = triple(tuple(cuts.size - 1 for cuts in axes)), triple(overlapping, 0)
    longest = [
        int(np.diff(cuts).max(initial=0)) + more for cuts, more in zip(axes, further, strict=True)
    ]
    return Regions(rank, triple(pooled), counts, triple(tuple(longest)), axes, further)


def _sliceable(value: Any) -> Any:
    """Read an array that offers little more than a protocol. Leave anything else as it is."""
    offered = hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")
    whole = hasattr(value, "ndim") and hasattr(value, "__getitem__")
    return to_numpy("edges", value) if offered and not whole else value


def _is_flat_array(value: Any) -> bool:
    return getattr(value, "ndim", 0) == 1


def _is_axis(value: Any) -> bool:
    return value is None or check.is_sequence(_sliceable(value))


def _checked_edges(given: Any, size: int, pooled: Shape) -> Any:
    """Check one axis's edges a piece at a time, since there may be very many, and return them."""
    for start in itertools.count(0, _PIECE):
        cuts = to_numpy("edges", given[start : start + _PIECE + 2])
        if cuts.size and cuts.dtype.kind not in "iu":
            raise Refusal(TypeError, f"edges takes whole numbers, not {show(given)}")
        if cuts.ndim != 1 or cuts.size < 2 or (cuts[1:] <= cuts[:-1]).any():
            problem = "edges must be two or more strictly increasing numbers along each axis"
            raise Refusal(ValueError, f"{problem}, not {_quote(given, cuts, start)}")
        if cuts[0] < 0 or int(cuts[-1]) > size:
            raise _misfit(f"edges {_quote(given, cuts, start)}", pooled)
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
    """Describe windows of which only the number is known."""
    return Windows(len(shape), triple(shape), triple(pooled), (1, 1, 1))
