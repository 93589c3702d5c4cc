"""Copying an array into another axis order, in tiles, for `cpu.transpose` and `cuda.transpose`.

Element by element, either the reads or the writes would each touch a cache line of their own. So
the axes are sorted into groups. Those *across* a tile are one run of the source, those *down* it
are one run of the target, and the *rest* count the tiles. Axes that are the fastest in both make
up the *inner* elements, which move together.
"""

import math
from typing import Any, NamedTuple

from numba.extending import register_jitable

from .._engine.arrays.transfer import merged_axes
from .._engine.arrays.views import packed
from .._engine.problem import KernelProblem

RUN = 64  # elements, from which a group needs no more axes
Group = tuple[int, ...]  # three axes, fastest first, each as its size and its step on both sides


class Transposition(NamedTuple):
    inner: int
    sizes: tuple[int, ...]  # of the three groups
    across: Group
    down: Group
    rest: Group


def describe(problem: KernelProblem) -> Transposition | None:
    """Group the axes of the two arrays of a copy, unless a plain copy does as well."""
    source, target = problem.copied
    if not all(
        spec.stored_like(packed(spec.shape, source.dtype, spec.order)) for spec in problem.copied
    ):
        return None
    axes = merged_axes(source, target)
    inner = axes.pop(0)[0] if axes and axes[0][1:] == (1, 1) else 1
    if inner >= RUN or not axes:
        return None

    groups: list[list[Any]] = [[], []]
    for _ in range(3):
        for side, group in enumerate(groups, start=1):
            run = inner * math.prod(axis[0] for axis in group)
            if run < RUN:
                group += [axis for axis in axes if axis[side] == run]
                axes = [axis for axis in axes if axis not in group]
    if len(axes) > 3:
        return None
    sizes = tuple(math.prod(axis[0] for axis in group) for group in (*groups, axes))
    padded = [sum([*group, *[(1, 0, 0)] * 3][:3], ()) for group in (*groups, axes)]
    return Transposition(inner, sizes, *padded)


@register_jitable
def offsets(index: int, group: Any) -> tuple[int, int]:
    """Give the place of a group's element `index` in the source, and in the target."""
    if group[3] == 1:
        return index * group[1], index * group[2]
    slower, fast = divmod(index, group[0])
    slow, middle = divmod(slower, group[3])
    return (
        fast * group[1] + middle * group[4] + slow * group[7],
        fast * group[2] + middle * group[5] + slow * group[8],
    )
