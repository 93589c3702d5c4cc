"""The sizes of a result's pooled axes, for a tracer that has no data and maybe no numbers.

Each function takes the first tensor's pooled sizes and the options, decoded from a schema. None
branches on a size, which would tie the compiled code to it.
"""

from collections.abc import Sequence
from typing import Any

import torch

from .._statistics.placement import as_fraction
from ._schema import Options

Sizes = Sequence[Any]


def strided(pooled: Sizes, options: Options) -> Sizes:
    kernel, rank = options["kernel_size"], len(pooled)
    stride = options["stride"] or kernel
    padding = options.get("padding", [(0, 0)] * rank)
    counts = []
    for axis, gap in enumerate(options.get("dilation", [1] * rank)):
        if padding == "same" or padding[axis] == "same":
            counts.append((pooled[axis] + stride[axis] - 1) // stride[axis])
            continue
        before, after = padding[axis]
        # The last window starts at most this far from the end of the real elements.
        last_start = after - gap * (kernel[axis] - 1) - 1
        if options["ceil_mode"]:
            last_start = torch.sym_min(last_start + stride[axis] - 1, -1)
        counts.append((before + pooled[axis] + last_start) // stride[axis] + 1)
    return counts


def given(pooled: Sizes, options: Options) -> Sizes:
    wanted = options["output_size"] or pooled
    return [size if count is None else count for size, count in zip(pooled, wanted, strict=True)]


def fractional(pooled: Sizes, options: Options) -> Sizes:
    if (options["output_size"] is None) == (options["output_ratio"] is None):
        raise ValueError("fractional_max_pool: give one of output_size and output_ratio.")
    if options["output_ratio"] is None:
        return given(pooled, options)
    ratios = zip(pooled, options["output_ratio"], strict=True)
    return [torch.sym_int(size * ratio) for size, ratio in ratios]


def regions(pooled: Sizes, options: Options) -> Sizes:
    axes = zip(pooled, options["edges"], strict=True)
    return [size if edges is None else edges.shape[0] - 1 for size, edges in axes]


def any_windows(pooled: Sizes, options: Options) -> Sizes:
    """Give the sizes after `reduce_windows`."""
    if options["size"] is not None:
        return strided(pooled, options | {"kernel_size": options["size"]})
    if options["fractional_size"] is None:
        return (regions if options["edges"] else given)(pooled, options)
    counts = []
    for size, width in zip(pooled, map(as_fraction, options["fractional_size"]), strict=True):
        rounding = width.numerator - 1 if options["ceil_mode"] else 0
        counts.append((size * width.denominator + rounding) // width.numerator)
    return counts


def unpooled(pooled: Sizes, options: Options) -> Sizes:
    kernel, padding = options["kernel_size"], options["padding"]
    if options["output_size"] is not None:
        return options["output_size"]
    if padding == "same":
        raise ValueError('max_unpool: give output_size, or a padding other than "same".')
    axes = zip(pooled, options["stride"] or kernel, kernel, padding, strict=True)
    return [(size - 1) * step + taps - sum(sides) for size, step, taps, sides in axes]
