"""The sizes of a result's pooled axes, for a tracer that has no data and maybe no numbers.

Each function takes the first tensor's pooled sizes and the options, decoded from a schema. None
branches on a size, which would tie the compiled code to it.
"""

from collections.abc import Sequence
from typing import Any

import torch

from ._schema import Options

Sizes = Sequence[Any]


def strided(pooled: Sizes, options: Options) -> Sizes:
    kernel, rank = options["kernel_size"], len(pooled)
    stride = options["stride"] or kernel
    padding = options.get("padding", [(0, 0)] * rank)
    if padding == "same":
        return [(size + step - 1) // step for size, step in zip(pooled, stride, strict=True)]
    counts = []
    for axis, gap in enumerate(options.get("dilation", [1] * rank)):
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


def unpooled(pooled: Sizes, options: Options) -> Sizes:
    kernel, padding = options["kernel_size"], options["padding"]
    if options["output_size"] is not None:
        return options["output_size"]
    if padding == "same":
        raise ValueError('max_unpool: give output_size, or a padding other than "same".')
    axes = zip(pooled, options["stride"] or kernel, kernel, padding, strict=True)
    return [(size - 1) * step + taps - sum(sides) for size, step, taps, sides in axes]
