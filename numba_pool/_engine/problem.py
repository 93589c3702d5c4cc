"""A request as tuned kernels see it: on arrays without gaps, in the order of memory.

In that order the axes that are not pooled merge into four *runs*, around the three that are::

    sheets   depth   gap   height   gap   width   inner

Planar data has only sheets, and channels-last data has `inner` too. In a Fortran-ordered
``(C, H, W)`` the slowest axis is W and the fastest C, so that is one sheet of W by H points with C
inner elements, and the windows' axes change places to match.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..intervals import Triple
from .arrays.dtypes import BITS
from .arrays.views import Shape, Spec
from .operator import Family
from .reduction import Numbers
from .request import Request
from .windows import Footprint, rearranged


@dataclass(frozen=True)
class KernelProblem:
    """All that the choice of a tuned kernel depends on.

    Attributes
    ----------
    arrays
        The dtype of each array that the kernel is called with, in order, by name. Going forward
        these are "input", maybe "mask" and "samples" or "words", "output", and maybe "indices"
        or "vacant", which is the result's mask.
    trusted
        Indices that are read may be taken to lie in their windows.
    aligned
        Every array starts where the widest load may.
    scan
        The windows' axes, in the caller's order.
    copied
        For a copy: its source and its target.
    part_of
        The problem of which this is the first stage. Its "output" is then the bytes of states.
    """

    family: Family
    on_gpu: bool
    arrays: dict[str, np.dtype]
    windows: Any
    reduction: Any = None
    sheets: int = 1
    gaps: tuple[int, int] = (1, 1)
    inner: int = 1
    trusted: bool = True
    aligned: bool = False
    scan: Triple = (0, 1, 2)
    copied: tuple[Spec, ...] = ()
    part_of: "KernelProblem | None" = None

    @property
    def source(self) -> np.dtype:
        return next(iter(self.arrays.values()))

    @property
    def target(self) -> np.dtype:
        return self.arrays["output"]

    @property
    def reducer(self) -> Any:
        return self.reduction and self.reduction.reducer

    @property
    def numbers(self) -> Numbers:
        return self.reduction.typed_numbers(self.source, self.target)

    @property
    def interleaved(self) -> bool:
        return self.inner > 1

    @property
    def planes(self) -> int:
        return self.sheets * math.prod(self.gaps) * self.inner

    @property
    def with_indices(self) -> bool:
        """Whether indices are a result."""
        return self.family is Family.FORWARD and "indices" in self.arrays

    @property
    def masked(self) -> bool:
        return "mask" in self.arrays

    @property
    def skips(self) -> bool:
        """Whether a window's count depends on its elements, and not just on where it is."""
        return self.masked or self.reduction.skips

    @property
    def footprint(self) -> np.ndarray | None:
        return self.windows.picked if isinstance(self.windows, Footprint) else None

    def places(self, *names: str) -> tuple[int | None, ...]:
        """Find some arrays among the kernel's arguments. One that the call lacks is at None."""
        given = list(self.arrays)
        return tuple(given.index(name) if name in given else None for name in names)


def restated(
    request: Request, arrays: dict[str, np.dtype], order: Shape, aligned: bool
) -> KernelProblem | None:
    """Describe a request for arrays that are stored in `order`, unless that would show."""
    job, first = request.job, request.arrays[0]
    if job.operator.family is None:
        return None
    runs, turned = [1], []
    for axis in order:
        if axis in first.pooled_axes:
            runs.append(1)
            turned.append(3 - first.rank + first.pooled_axes.index(axis))
        else:
            runs[-1] *= first.shape[axis]
    sheets, *gaps, inner = runs[0], *[1] * (3 - first.rank), *runs[1:]
    turned = [*range(3 - first.rank), *turned]

    # Indices and samples belong to the caller's order of the axes, and so do the ties of floats.
    spanned = [axis for axis in turned if job.windows.kernel[axis] > 1]
    if (turned != [0, 1, 2] or gaps != [1, 1]) and (job.return_indices or request.sampled):
        return None
    planes = [axis for axis in order if axis not in first.pooled_axes and first.shape[axis] > 1]
    if request.sampled and planes != sorted(planes):
        return None
    if spanned != sorted(spanned) and job.reduction.ordered and first.dtype.kind not in "iub":
        return None
    if job.operator.moves_bits:
        arrays = arrays | dict.fromkeys((first.name, "output"), BITS[first.dtype.itemsize])
    depth, height, width = map(turned.index, range(3))
    return KernelProblem(
        family=job.operator.family,
        on_gpu=request.on_gpu,
        arrays=arrays,
        windows=rearranged(job.windows, turned),
        reduction=job.reduction,
        sheets=sheets,
        gaps=(gaps[0], gaps[1]),
        inner=inner,
        trusted=not request.check_indices,
        aligned=aligned,
        scan=(depth, height, width),
    )
