"""Where the windows lie: which axes are pooled, and the windows along each."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from .._engine import checks as check
from .._engine.arrays.libraries import Described
from .._engine.arrays.views import Shape
from .._engine.axes import Axis, adaptive_axis, unpooled_axis
from .._engine.errors import Refusal, show
from .._engine.placing import Target, check_edges, fit_adaptive, fit_regions, fit_strided
from .._engine.signatures import looks_like_photo
from ..reducers import Reducer, WindowFunction

MOST_AXES = 3
FINEST = 2**24  # the largest denominator that a fractional size is read with
COLOURS = "If the last axis holds colours, name the others, as in axis=(0, 1)."

# The windows along each pooled axis, in the order in which a window is read.
Along = dict[int, Axis]
# The arguments that place windows, by name and as the caller gave them.
Arguments = dict[str, Any]


class Placed(NamedTuple):
    """The windows of a call."""

    along: Along
    elements: int  # in a window as the caller gave it, before any of it was found to be padding
    footprint: np.ndarray | None = None  # of bools or weights, with those axes in that order
    cval: Any = 0


def place_windows(array: Described, arguments: Arguments, reducer: Reducer) -> Placed:
    """Read the arguments of `reduce_windows`."""
    axes = pooled_axes(array, arguments)
    along = Placement(**arguments | {"axis": axes}).along(array.spec.shape)
    return as_placed(array, {"along": along}, reducer)


def as_placed(array: Described, arguments: Arguments, reducer: Reducer) -> Placed:
    """Take the windows in ``arguments["along"]``. Only a function sees axes that they just copy."""
    shape, along, own = array.spec.shape, arguments["along"], isinstance(reducer, WindowFunction)
    changed = {number: axis for number, axis in along.items() if own or axis.changes}
    elements = math.prod(axis.kernel for axis in along.values())
    return Placed(changed or {len(shape) - 1: unpooled_axis(shape[-1])}, elements)


@dataclass(frozen=True)
class Placement:
    """The `Arguments` of `reduce_windows`, of which only `axis` has been checked."""

    axis: Shape
    size: Any
    stride: Any
    padding: Any
    dilation: Any
    ceil_mode: Any
    output_size: Any
    edges: Any

    def along(self, shape: Shape) -> Along:
        """Check the arguments against an array, and give the windows along each pooled axis."""
        axes = self.axis
        kinds = [k for k in ("size", "output_size", "edges") if getattr(self, k) is not None]
        if len(kinds) != 1:
            given = " and ".join(kinds) or "none"
            raise Refusal(ValueError, f"give one of size, output_size and edges, not {given}")
        sizes = [] if self.size is None else read_sizes(self.size, len(axes))
        fractions = any(map(is_fraction, sizes))
        if self.size is not None and not fractions:
            return dict(sorted(zip(axes, self._strided(shape, axes), strict=True)))

        self._check_unstrided("a size that is not whole" if fractions else kinds[0])
        given = getattr(self, kinds[0])
        if self.edges is not None:
            given = _each_edges(given, len(axes))
        along = {}
        for axis, value in zip(axes, check.per_axis(kinds[0], given, len(axes)), strict=True):
            length, target = shape[axis], _target(shape, axis)
            if value is None and not fractions:
                along[axis] = unpooled_axis(length)
            elif length == 0:
                along[axis] = _empty_axis(axis, is_kept=fractions and value == 1)
            elif fractions:
                along[axis] = self._fractional(length, value, target)
            elif self.edges is None:
                along[axis] = fit_adaptive(length, value)
            else:
                along[axis] = fit_regions(length, check_edges(length, value, target), False)
        return dict(sorted(along.items()))

    @property
    def _keeps_remainder(self) -> bool:
        return self.ceil_mode is not None and check.flag("ceil_mode", self.ceil_mode)

    def _strided(self, shape: Shape, axes: Shape) -> list[Axis]:
        count = len(axes)
        sizes = check.sizes("size", read_sizes(self.size, count), count)
        strides, paddings = check.strides(self.stride, sizes), _paddings(self.padding, count)
        dilations, fitted = check.sizes("dilation", self.dilation, count), []
        for axis, size, stride, padding in zip(axes, sizes, strides, paddings, strict=True):
            if size == 1 < max(sizes) and stride > 1 and shape[axis] > 1:
                self._check_unambiguous("stride", sizes, axis)
            if size == 1 < max(sizes) and padding not in (None, (0, 0)):
                self._check_unambiguous("padding", sizes, axis)
        each = zip(axes, sizes, strides, paddings, dilations, strict=True)
        for axis, size, stride, padding, dilation in each:
            if shape[axis] == 0:
                fitted.append(_empty_axis(axis, is_kept=size == 1))
                continue
            rest = self._keeps_remainder, f"size {size}", _target(shape, axis)
            fitted.append(fit_strided(shape[axis], size, stride, padding, dilation, *rest))
        return fitted

    def _fractional(self, length: int, size: Any, target: Target) -> Axis:
        """Place windows end to end, each `size` elements wide."""
        number = check.real("size", size)
        if not 1 / FINEST <= number < check.LIMIT:
            raise Refusal(ValueError, f"size must be above 0 and below 2**31, not {show(size)}")
        width = as_fraction(size if isinstance(size, np.floating) else number)
        count = math.ceil(length / width) if self._keeps_remainder else math.floor(length / width)
        if count < 1:
            raise target.misfit(f"size {show(size)}")
        return adaptive_axis(length, count, width.numerator, width.denominator)

    def _check_unambiguous(self, name: str, sizes: Shape, axis: int) -> None:
        """Refuse one value for all axes, if it would change an `axis` whose size is 1."""
        value = getattr(self, name)
        if not check.is_sequence(value) or len(value) == 1:
            problem = f"{name} {show(value)} is ambiguous with size {sizes}"
            hint = f"Give a {name} for each axis, or name the pooled ones with axis."
            raise Refusal(ValueError, f"{problem}: it would change axis {axis} too", hint)

    def _check_unstrided(self, kind: str) -> None:
        defaults: dict[str, list[object]] = {"stride": [None], "dilation": [1]}
        defaults["padding"] = [0, "valid"]
        if self.size is None:
            defaults["ceil_mode"] = [None, False]
        for name, allowed in defaults.items():
            value = getattr(self, name)
            if check.is_sequence(value) or value not in allowed:
                goes_with = "size" if self.size is None else "a whole size"
                problem = f"{name} {show(value)} goes with {goes_with}, not with {kind}"
                raise Refusal(ValueError, problem)


def as_fraction(size: float | np.floating) -> Fraction:
    """10 / 3 is no float, but its windows must end where those of the fraction do."""
    return Fraction(str(size) if isinstance(size, np.floating) else size).limit_denominator(FINEST)


def is_fraction(size: Any) -> bool:
    return isinstance(size, numbers.Real) and not isinstance(size, numbers.Integral)


def read_sizes(size: Any, count: int) -> list[Any]:
    """Give the size along each axis. One that is whole becomes an int, as in ``20 / 10``."""
    sizes = check.per_axis("size", size, count)
    return [int(each) if is_fraction(each) and each % 1 == 0 else each for each in sizes]


def _target(shape: Shape, axis: int) -> Target:
    looks_like_colours = axis == len(shape) - 1 > 1 and shape[axis] <= 4
    return Target(f"axis {axis}", COLOURS if looks_like_colours else "")


def _empty_axis(axis: int, is_kept: bool) -> Axis:
    if not is_kept:
        raise Refusal(ValueError, f"axis {axis} has length 0, and cannot be pooled")
    return unpooled_axis(0)


def pooled_axes(array: Described, arguments: Arguments) -> Shape:
    """Read `axis`. Without it every axis is pooled, unless that would mix columns or colours."""
    shape = array.spec.shape
    if any(isinstance(value, Mapping) for value in arguments.values()):
        hint = "For other arrays, pass axis and a tuple."
        raise Refusal(TypeError, "only xarray's arrays take a dict of dimensions", hint)
    if arguments["axis"] is None:
        if array.last_axis == "bands":
            return tuple(range(len(shape) - 1))
        if array.last_axis == "columns":
            check_columns(arguments)
        check_photo(shape, arguments)
    return read_axes(arguments["axis"], len(shape))


def check_columns(arguments: Arguments) -> None:
    """Refuse a call on a table without `axis`, unless its windows leave the columns as they are."""
    for name, as_it_is in ("size", 1), ("output_size", None), ("edges", None):
        given: Any = arguments.get(name)
        is_pair = isinstance(given, tuple | list) and len(given) == 2
        if is_pair and not check.is_sequence(given[1]) and given[1] == as_it_is:
            return
    hint = "Pass axis=0 to pool each column by itself, or axis=(0, 1) if you mean it."
    raise Refusal(ValueError, "a DataFrame needs an axis, or its columns would be mixed", hint)


def check_photo(shape: Shape, arguments: Arguments) -> None:
    """Refuse one number for all the axes of what looks like a photo, with bands first or last."""
    if len(shape) < 3 or not (size := one_size_for_all(arguments)):
        return
    first, last = len(shape) - 3, len(shape) - 1
    for bands, others in (last, (first, first + 1)), (first, (last - 1, last)):
        if looks_like_photo((*[shape[axis] for axis in others], shape[bands])):
            problem = f"{size} is ambiguous: the array looks like a photo"
            hint = f"If axis {bands} holds colours, pass axis={others}. If not, name every axis."
            raise Refusal(ValueError, f"{problem}, whose colours would be mixed", hint)


def one_size_for_all(arguments: Arguments) -> str | None:
    """If `size` or `output_size` is one number for all axes, quote it for an error message."""
    for name in "size", "output_size":
        value: Any = arguments.get(name)
        if isinstance(value, numbers.Real) or (check.is_sequence(value) and len(value) == 1):
            return f"{name} {show(value)}"
    return None


def read_axes(axis: Any, ndim: int) -> Shape:
    """Count the axes from the first one. None stands for all of them."""
    given = range(ndim) if axis is None else axis
    if not check.is_sequence(given):
        given = [given]
    # One more than there are is sure to be refused, so a long sequence is read no further.
    axes = [check.integer("axis", each, -check.LIMIT) for each in given[: ndim + 1]]
    if not axes:
        raise Refusal(ValueError, f"there is no axis to pool, with axis={show(axis)}")
    if outside := [each for each in axes if not -ndim <= each < ndim]:
        raise Refusal(ValueError, f"axis {outside[0]} is out of bounds")
    if len({each % ndim for each in axes}) < len(axes):
        raise Refusal(ValueError, f"axis {show(axis)} names an axis twice")
    return tuple(each % ndim for each in axes)


def _paddings(padding: Any, count: int) -> list[tuple[int, int] | None]:
    """Give ``(before, after)`` for each axis, or None for "same", which one axis may ask for."""
    if check.is_sequence(padding) and len(padding) == count:
        each = [check.paddings(one if isinstance(one, str) else [one], 1) for one in padding]
        return [None if pairs is None else pairs[0] for pairs in each]
    return list(check.paddings(padding, count) or [None] * count)


def _each_edges(edges: Any, count: int) -> Any:
    if not check.is_sequence(edges):
        raise Refusal(TypeError, f"edges must hold a sequence for each axis, not {show(edges)}")
    are_sequences = (each is None or check.is_sequence(each) for each in edges)
    nested = getattr(edges, "ndim", 2) > 1 and all(are_sequences)
    if nested and len(edges) == count:
        return edges
    if count == 1 and not (nested and len(edges)):
        return [edges]
    problem = f"edges must hold a sequence, or None, for each of the {count} pooled axes"
    raise Refusal(ValueError, f"{problem}, not {show(edges)}")
