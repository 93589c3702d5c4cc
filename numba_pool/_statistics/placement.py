"""Where the windows lie: which axes are pooled, and the windows along each."""

from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .._engine import checks as check
from .._engine.arrays.libraries import Description
from .._engine.arrays.views import Shape, Spec
from .._engine.errors import SHAPE, Refusal, show
from .._engine.layout import triple
from .._engine.request import looks_like_photo
from .._engine.windows import (
    Adaptive,
    Footprint,
    Regions,
    Strided,
    Windows,
    adaptive,
    between,
    regions,
    strided,
)

MOST_AXES = 3
COLOURS = "If the last axis holds colours, name the others, as in axis=(0, 1)."

# For each pooled axis, in the order in which a window is read, its windows as if it were alone.
Along = dict[int, Any]


class Border(NamedTuple):
    """What a copy of the array has around it along one axis, and how much."""

    kind: str
    before: int
    after: int


class Placed(NamedTuple):
    """The windows of a call. If it has `borders`, they lie on a copy of the array that has them."""

    along: Along
    footprint: np.ndarray | None = None  # of bools, with those axes in that order
    warning: str = ""
    elements: int = 0  # in a window as the caller gave it, if `along` may have cut it short
    borders: dict[int, Border] = {}  # noqa: RUF012 (it is never changed)
    cval: Any = 0


def place_windows(description: Description, arguments: dict[str, Any], own: bool) -> Placed:
    """Read `reduce_windows`' arguments. `own` says that the reducer is the user's function."""
    spec, given = Spec(*description[0]), dict(arguments)
    axis, last, warning = given.pop("axis"), len(spec.shape) - 1, ""
    check_columns(description, axis, given["size"], given["output_size"], given["edges"])
    along = Placement(**given).along(spec.shape, read_axes(axis, len(spec.shape), description[2]))
    if axis is None and last in along and changes(along[last]) and looks_like_photo(spec):
        problem = f"array of shape {spec.shape} looks like a photo, whose colours would be pooled"
        warning = f"{problem}. {COLOURS} If not, name them all."
    return as_placed(description, {"along": along}, own)._replace(warning=warning)


def as_placed(description: Description, arguments: dict[str, Any], own: bool) -> Placed:
    """Take the windows in ``arguments["along"]``. Only a function sees axes that they just copy."""
    shape = description[0][0]
    changed = {axis: each for axis, each in arguments["along"].items() if own or changes(each)}
    return Placed(changed or {len(shape) - 1: _as_it_is(shape[-1])})


@dataclass(frozen=True)
class Placement:
    """The arguments that place windows, as the caller gave them."""

    size: Any
    stride: Any
    padding: Any
    dilation: Any
    ceil_mode: Any
    output_size: Any
    edges: Any

    def along(self, shape: Shape, axes: Shape) -> Along:
        """Check the arguments against an array, and give the windows of each of its `axes`."""
        kinds = [k for k in ("size", "output_size", "edges") if getattr(self, k) is not None]
        if len(kinds) != 1:
            given = " and ".join(kinds) or "none"
            raise Refusal(ValueError, f"give one of size, output_size and edges, not {given}")
        if any(isinstance(value, dict) for value in vars(self).values()):
            hint = "For other arrays, pass axis and a tuple."
            raise Refusal(TypeError, "only xarray's arrays take a dict of dimensions", hint)
        make: Any
        if self.size is not None:
            make, arguments = strided, self._strided(shape, axes)
        else:
            self._check_unstrided(kinds[0])
            make = adaptive if self.edges is None else _regions
            given = self.output_size if self.edges is None else _each_edges(self.edges, len(axes))
            arguments = [(each,) for each in check.per_axis(kinds[0], given, len(axes))]
        each = zip(axes, arguments, strict=True)
        return dict(sorted((axis, _one_axis(make, shape, axis, rest)) for axis, rest in each))

    def _strided(self, shape: Shape, axes: Shape) -> list[tuple[Any, ...]]:
        count = len(axes)
        sizes = check.sizes("size", self.size, count)
        strides, paddings = check.strides(self.stride, sizes), _paddings(self.padding, count)
        dilations = check.sizes("dilation", self.dilation, count)
        for place, axis in enumerate(axes):
            changes = {
                "stride": strides[place] > 1 and shape[axis] > 1,
                "padding": paddings[place] not in (None, ((0, 0),)),
            }
            for name, changed in changes.items():
                value = getattr(self, name)
                one = not check.is_sequence(value) or len(value) == 1
                if changed and one and sizes[place] == 1 < max(sizes):
                    problem = f"{name} {show(value)} is ambiguous with size {sizes}"
                    hint = f"Give a {name} for each axis, or name the pooled ones with axis."
                    raise Refusal(ValueError, f"{problem}: it would change axis {axis} too", hint)
        pads = [each or "same" for each in paddings]
        ceil_modes = [check.flag("ceil_mode", self.ceil_mode)] * count
        return list(zip(sizes, strides, pads, dilations, ceil_modes, strict=True))

    def _check_unstrided(self, kind: str) -> None:
        defaults: Any = {
            "stride": [None],
            "padding": [0, "valid"],
            "dilation": [1],
            "ceil_mode": [0],
        }
        for name, allowed in defaults.items():
            value = getattr(self, name)
            if check.is_sequence(value) or value not in allowed:
                raise Refusal(ValueError, f"{name} {show(value)} goes with size, not with {kind}")


def check_columns(description: Description, axis: Any, size: Any, *others: Any) -> None:
    """Refuse a table without `axis`, unless `size`, or one of the `others`, keeps its columns."""
    if axis is not None or description[2] is not None:
        return
    for given, as_it_is in zip((size, *others), (1, None, None), strict=False):
        last = given[1] if isinstance(given, tuple | list) and len(given) == 2 else 0
        if not check.is_sequence(last) and last == as_it_is:
            return
    hint = "Pass axis=0 to pool each column by itself, or axis=(0, 1) if you mean it."
    raise Refusal(ValueError, "a DataFrame needs an axis, or its columns would be mixed", hint)


def read_axes(axis: Any, ndim: int, has_bands: bool | None) -> Shape:
    given = (
        range(ndim - bool(has_bands))
        if axis is None
        else axis
        if check.is_sequence(axis)
        else [axis]
    )
    axes = [check.integer("axis", each, -check.LIMIT) for each in islice(given, ndim + 1)]
    if not axes:
        raise Refusal(ValueError, f"there is no axis to pool, with axis={show(axis)} and {SHAPE}")
    if outside := [each for each in axes if not -ndim <= each < ndim]:
        raise Refusal(ValueError, f"axis {outside[0]} is out of bounds for {SHAPE}")
    if len({each % ndim for each in axes}) < len(axes):
        raise Refusal(ValueError, f"axis {show(axis)} names an axis twice")
    return tuple(each % ndim for each in axes)


def _paddings(padding: Any, count: int) -> list[Any]:
    """Give each axis's padding by itself, with None for "same", which one axis may ask for."""
    if check.is_sequence(padding) and len(padding) == count:
        return [check.paddings(each if isinstance(each, str) else [each], 1) for each in padding]
    pairs = check.paddings(padding, count)
    return [pairs and (pairs[place],) for place in range(count)]


def _each_edges(edges: Any, count: int) -> Any:
    if not check.is_sequence(edges):
        raise Refusal(TypeError, f"edges must hold a sequence for each axis, not {show(edges)}")
    nested = getattr(edges, "ndim", 2) > 1 and all(
        each is None or check.is_sequence(each) for each in edges
    )
    if nested and len(edges) == count:
        return edges
    if count == 1 and not (nested and len(edges)):
        return [edges]
    problem = f"edges must hold a sequence, or None, for each of the {count} pooled axes"
    raise Refusal(ValueError, f"{problem}, not {show(edges)}")


def _regions(pooled: Shape, edges: Any) -> Windows:
    return adaptive(pooled, None) if edges is None else regions(pooled, [edges], False)


def _one_axis(make: Any, shape: Shape, axis: int, arguments: tuple[Any, ...]) -> Windows:
    length = shape[axis]
    if length == 0:
        if arguments[0] is None or (make is strided and arguments[0] == 1):
            return _as_it_is(0) if make is strided else adaptive((0,), None)
        raise Refusal(ValueError, f"axis {axis} of {SHAPE} has length 0, and cannot be pooled")
    try:
        return make((length,), *arguments)
    except Refusal as refusal:
        problem = refusal.problem.replace("kernel_size", "size")
        problem = problem.replace(f"the pooled axes {(length,)}", f"axis {axis}")
        colours = axis == len(shape) - 1 > 1 and length <= 4 and f"axis {axis}" in problem
        raise Refusal(refusal.kind, problem, COLOURS if colours else refusal.hint) from None


def _as_it_is(length: int) -> Strided:
    return at_every_element(length, 0, 0, True)


def at_every_element(length: int, before: int, after: int, padded: bool) -> Strided:
    """Give windows that reach so far to each side: over padding, or else over a border."""
    shape, kernel = (1, 1, length if padded else before + length + after), before + 1 + after
    padding, ones = ((0, 0, before * padded), (0, 0, after * padded)), (1, 1, 1)
    return Strided(1, shape, (1, 1, length), (1, 1, kernel), ones, *padding, ones)


def changes(windows: Windows) -> bool:
    """Tell whether the windows of one axis do anything but copy it."""
    (length,), (count,) = windows.plane, windows.pooled
    return count != length or min(length, windows.kernel[2]) > 1


def stacked(placed: Placed) -> Windows:
    """Put the windows of up to three single axes together."""
    axes = list(placed.along.values())

    def gather(name: str, spare: int = 1) -> dict[str, Any]:
        return {name: triple(tuple(getattr(axis, name)[2] for axis in axes), spare)}

    if any(isinstance(axis, Regions) for axis in axes):  # the others are left as they are
        edges = [a.edges[2] if isinstance(a, Regions) else np.arange(a.shape[2] + 1) for a in axes]
        return between(tuple(axis.shape[2] for axis in axes), edges, (0,) * len(axes))
    fields: dict[str, Any] = {"rank": len(axes)}
    fields |= gather("shape") | gather("out_shape") | gather("kernel")
    if not isinstance(axes[0], Strided):
        return Adaptive(**fields)
    fields |= gather("stride") | gather("dilation") | gather("before", 0) | gather("after", 0)
    if placed.footprint is None:
        return Strided(**fields)
    return Footprint(
        **fields, picked=np.ascontiguousarray(placed.footprint).reshape(fields["kernel"])
    )
