"""The grid-stride loop that most kernels share: a thread keeps its window, and changes images.

Finding a window takes more instructions than pooling it does. But every image has the same
windows. So the grid covers only the first few images, and each thread then strides through the
rest. With a grid of two images::

    image      0   1   2   3   4   5   6   7
    thread     a   b   a   b   a   b   a   b

A thread takes several of its images `together`, and loads from all of them before it uses any.
A load takes hundreds of cycles to arrive, so the more that are in flight, the faster memory is.

An *image* is one index of the slowest axis: one plane, or with channels last, all the planes of a
sample. Any other axis whose windows differ only by a shift can serve too.
"""

import math
from collections.abc import Sequence

from numba.extending import register_jitable

from ..._engine.arrays.dtypes import like
from ..._engine.axes import unpooled_axis
from ..._engine.problem import OUTER
from ...launch import blocks_for
from .dimensions import POOLED, Dimension
from .indexing import Digit, Index
from .launching import FULL_GPU, SECTOR
from .layout import Layout, lay_out


def lay_out_across(
    dimensions: Sequence[Dimension],
    together: int,
    most_rounds: int,
    along: int = OUTER,
    pooled: Sequence[int] = POOLED,
    shape: Sequence[int] = (),
) -> tuple[Layout, Dimension]:
    """Share out the results, or a target of another `shape`, with images `along` one dimension.

    A thread goes round its loop about `most_rounds` times at most. The dimension that comes back
    steps from one image to the next, and the layout is that of the first image.
    """
    counts = shape or [dimension.axis.windows for dimension in dimensions]
    # A last wave of blocks takes as long nearly empty as full. So find how many images just fit in
    # the fewest waves, and then share the rounds out evenly.
    dimension, threads = dimensions[along], math.prod(counts)
    waves = blocks_for(threads, together * most_rounds * FULL_GPU)
    fitting = max(waves * FULL_GPU * counts[along] // threads, 1)
    # Stride by whole sectors, or most warps would write half a sector at each end.
    whole = SECTOR // math.gcd(dimension.target_step, SECTOR)
    whole = whole if min(fitting, counts[along] // together) > 4 * whole else 1
    rounds = blocks_for(counts[along], together * (fitting - fitting % whole))
    in_grid = blocks_for(counts[along], together * rounds * whole) * whole

    stride = dimension.axis.stride
    images = dimension._replace(
        axis=unpooled_axis(counts[along]),
        step=dimension.step * stride,
        position_step=dimension.position_step * stride,
        second=dimension.second._replace(step=dimension.second.step * stride),
        digit=Digit.of(math.prod(counts[along + 1 :]), in_grid),
    )
    first_image = [*dimensions]
    first_image[along] = dimension._replace(axis=dimension.axis._replace(windows=1))
    layout = lay_out(first_image, pooled, dict(enumerate(counts)) | {along: in_grid})
    # If the images lie along a pooled axis, every thread has the first window along it.
    pairs = zip(pooled, layout.pooled, strict=True)
    fixed = tuple(first_image[along] if number == along else each for number, each in pairs)
    return layout._replace(pooled=fixed), images


@register_jitable
def later_image(image: Index, strides: int, images: Dimension) -> Index:
    """Give the image that a thread comes to after so many strides. It may not exist."""
    return like(image + strides * images.digit.base.value, image)


@register_jitable
def exists(image: Index, images: Dimension) -> bool:
    return image < like(images.axis.size, image)


@register_jitable
def readable_image(image: Index, strides: int, images: Dimension) -> Index:
    """Do `later_image`, but stop at the last one, so that loads need no guard."""
    return min(later_image(image, strides, images), like(images.axis.size - 1, image))
