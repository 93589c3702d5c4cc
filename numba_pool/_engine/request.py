"""What a call asks for, once its arguments have been checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .arrays.dtypes import BOOL, INT64
from .arrays.libraries import Described
from .arrays.views import Spec, packed
from .layout import Planes
from .operator import Job

Subject = tuple[Any, ...]  # for an error message: the function's name, an array's, and its shape
SECOND = "weights", "other"  # the names of a second input that broadcasts to the first


@dataclass(frozen=True)
class Request:
    """A call whose arguments are all in order. Every public function makes one.

    Attributes
    ----------
    inputs
        The arrays that the kernel reads. A mask, if there is one, comes last.
    extra
        What the kernel takes after those, made anew at each call: "samples" for fractional
        pooling, or the "packed_args" of a user's function.
    keeps_order
        The results' axes are stored in the input's order, as NumPy's would be.
    interleaved
        Otherwise, whether they are stored channels-last. None means that they follow the input.
    """

    job: Job
    inputs: tuple[Planes, ...]
    on_gpu: bool
    subject: Subject
    warning: str = ""
    extra: str = ""
    check_indices: bool = False
    keeps_order: bool = False
    interleaved: bool | None = None

    @property
    def first(self) -> Planes:
        return self.inputs[0]

    @property
    def second(self) -> Planes | None:
        return next((array for array in self.inputs if array.name in SECOND), None)

    @property
    def masked(self) -> bool:
        return self.inputs[-1].name == "mask"

    @property
    def sampled(self) -> bool:
        return self.extra == "samples"

    def results(self) -> dict[str, Spec]:
        """Describe the values and, if there are any, their indices or their mask."""
        first, job = self.first, self.job
        shape = first.shape_with(job.windows.plane if job.operator.spreads else job.windows.pooled)
        interleaved = first.interleaved if self.interleaved is None else self.interleaved
        order = first.own_order if self.keeps_order else first.order(interleaved)
        dtype = job.operator.result_type(first.dtype) if job.dtype is None else job.dtype
        dtypes = {"output": dtype}
        if job.return_indices:
            dtypes["indices"] = INT64
        if self.masked:
            dtypes["output_mask"] = BOOL
        return {name: packed(shape, dtype, order) for name, dtype in dtypes.items()}

    def applied_to(self, arrays: Mapping[str, Described]) -> "Request":
        """Ask the same of other arrays, such as the chunks of lazy ones."""
        first = self.first
        inputs = [
            replace(first, name=name, spec=each.spec, on_gpu=each.on_gpu)
            for name, each in arrays.items()
        ]
        return replace(self, inputs=tuple(inputs), on_gpu=inputs[0].on_gpu)


# Checks a call's arguments against its arrays, which it is given by name, and makes the request.
Reader = Callable[[Mapping[str, Described]], Request]
