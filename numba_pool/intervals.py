"""Where windows start and stop.

Every kernel in the package takes its windows from here, and so can yours: each function runs as
plain Python, inside ``@njit``, inside ``@cuda.jit`` and in the CUDA simulator.

A *window* lies along one axis and is the half-open interval ``(start, stop)``. A *box* is a
window along each of depth, height and width, as three ``range`` objects. Kernels always see three
axes; 1d and 2d pooling give the spare ones a length of 1.

Nothing here checks its arguments, because a CUDA kernel has no way to report an error.
"""

from typing import Any

from numba.extending import register_jitable

__all__ = [
    "Box",
    "Triple",
    "adaptive_box",
    "adaptive_window",
    "fractional_corner",
    "fractional_start",
    "ravel",
    "region_window",
    "strided_box",
    "strided_count",
    "strided_window",
    "unravel",
    "volume",
]

Triple = tuple[int, int, int]
Box = tuple[range, range, range]


@register_jitable
def ravel(position: Triple, shape: Triple) -> int:
    """Turn ``(depth, row, column)`` into an index in the flattened plane.

    >>> ravel((1, 2, 3), (2, 4, 5))
    33
    """
    return (position[0] * shape[1] + position[1]) * shape[2] + position[2]


@register_jitable
def unravel(index: int, shape: Triple) -> Triple:
    """Turn an index in the flattened plane into ``(depth, row, column)``.

    >>> unravel(33, (2, 4, 5))
    (1, 2, 3)
    """
    line = index // shape[2]
    return line // shape[1], line % shape[1], index % shape[2]


@register_jitable
def volume(box: Box) -> float:
    """Count the elements of a box, as a float: it is there to divide by, and cannot overflow.

    >>> volume((range(1), range(2, 5), range(0, 4, 2)))
    6.0
    """
    return float(len(box[0])) * float(len(box[1])) * float(len(box[2]))


@register_jitable
def strided_count(
    size: int, kernel: int, stride: int, before: int, after: int, dilation: int, ceil_mode: bool
) -> int:
    """Count the strided windows along an axis that is padded `before` and `after`.

    `ceil_mode` keeps a last window that hangs over the end, unless it starts in the padding.

    >>> strided_count(5, 2, 2, 0, 0, 1, False), strided_count(5, 2, 2, 0, 0, 1, True)
    (2, 3)
    """
    room = size + before + after - (dilation * (kernel - 1) + 1)
    if not ceil_mode:
        return room // stride + 1
    count = (room + stride - 1) // stride + 1
    return count - 1 if (count - 1) * stride >= size + before else count


@register_jitable
def strided_window(
    index: int, size: int, kernel: int, stride: int, before: int, dilation: int
) -> tuple[int, int]:
    """Find strided window `index`, less its padding: it reads ``range(start, stop, dilation)``.

    >>> [strided_window(i, 5, 3, 2, 1, 1) for i in range(3)]
    [(0, 2), (1, 4), (3, 5)]
    """
    start = index * stride - before
    stop = min(start + dilation * (kernel - 1) + 1, size)
    if start < 0:
        start %= dilation  # the first tap that has left the padding
    return start, stop


@register_jitable
def strided_box(
    position: Triple,
    shape: Triple,
    kernel: Triple,
    stride: Triple,
    before: Triple,
    dilation: Triple,
) -> Box:
    """Find the real elements that the strided output at `position` reads from a plane."""
    front, back = strided_window(
        position[0], shape[0], kernel[0], stride[0], before[0], dilation[0]
    )
    top, bottom = strided_window(
        position[1], shape[1], kernel[1], stride[1], before[1], dilation[1]
    )
    left, right = strided_window(
        position[2], shape[2], kernel[2], stride[2], before[2], dilation[2]
    )
    return (
        range(front, back, dilation[0]),
        range(top, bottom, dilation[1]),
        range(left, right, dilation[2]),
    )


@register_jitable
def adaptive_window(index: Any, size: int, count: int, phase: int = 0) -> tuple[Any, Any]:
    """Find window `index` of the `count` that share an axis as evenly as whole elements can.

    `index` is an int or, outside a kernel, an array of them. A `phase` moves all the windows along
    by ``phase / count`` elements.

    >>> [adaptive_window(i, 5, 3) for i in range(3)]
    [(0, 2), (1, 4), (3, 5)]
    """
    start = index * size + phase
    return start // count, (start + size + count - 1) // count


@register_jitable
def adaptive_box(position: Triple, shape: Triple, out_shape: Triple) -> Box:
    """Find the elements that the adaptive output at `position` reads from a plane."""
    front, back = adaptive_window(position[0], shape[0], out_shape[0], 0)
    top, bottom = adaptive_window(position[1], shape[1], out_shape[1], 0)
    left, right = adaptive_window(position[2], shape[2], out_shape[2], 0)
    return range(front, back), range(top, bottom), range(left, right)


@register_jitable
def fractional_start(index: int, sample: Any, size: int, count: int, kernel: int) -> int:
    """Find where window `index` of `count` starts, in Graham's pseudorandom sequence.

    The arithmetic is done in the type of `sample`. Pass ``np.float32`` to get PyTorch's windows
    for all but float64 input. A sample outside [0, 1) is clamped.

    >>> [fractional_start(i, 0.4, 8, 5, 2) for i in range(5)]
    [0, 2, 3, 5, 6]
    """
    last = size - kernel
    if index == count - 1:
        return last

    # Every operand is wrapped, because `int + float32` is float32 in Python but float64 in
    # compiled code, and the two would disagree about some windows.
    real = type(sample)
    if not sample >= real(0):
        sample = real(0)
    if sample >= real(1):
        sample = real(1 - 2**-53) if real(1 - 2**-53) < real(1) else real(1 - 2**-24)

    step = real(last) / real(count - 1)
    start = int((real(index) + sample) * step) - int(sample * step)
    return min(start, last)  # rounding can overshoot


@register_jitable
def fractional_corner(
    position: Triple, samples: Any, shape: Triple, out_shape: Triple, kernel: Triple
) -> Triple:
    """Find the first element of the fractional window at `position`.

    `samples` holds the plane's samples in PyTorch's order: ``(W,)``, ``(W, H)`` or ``(T, H, W)``.
    """
    row_sample = samples[min(1, len(samples) - 1)]
    column_sample = samples[2 if len(samples) == 3 else 0]
    return (
        fractional_start(position[0], samples[0], shape[0], out_shape[0], kernel[0]),
        fractional_start(position[1], row_sample, shape[1], out_shape[1], kernel[1]),
        fractional_start(position[2], column_sample, shape[2], out_shape[2], kernel[2]),
    )


@register_jitable
def region_window(index: Any, edges: Any, size: int, overlapping: bool) -> tuple[Any, Any]:
    """Find the region between edges `index` and ``index + 1``.

    An `overlapping` region also takes the element at its far edge, if the axis has one there.
    `index` is an int or, outside a kernel, an array of them.

    >>> [region_window(i, (0, 2, 5), 5, True) for i in range(2)]
    [(0, 3), (2, 5)]
    """
    stop = edges[index + 1]
    return edges[index], stop + int(overlapping) * (stop < size)
