"""Check a call's arguments against descriptions of its arrays, and say what it asks for."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._backend.arrays import Array, Description
from .._backend.dtypes import FLOATS, INT64, describe
from .._backend.errors import SHAPE, Refusal, show
from .._backend.views import Spec, packed
from . import checks as check
from .layout import Planes
from .operator import Job

Subject = tuple[Any, ...]  # for an error message: the function's name, an array's, and its shape


@dataclass(frozen=True)
class Request:
    """A call whose arguments are all in order."""

    job: Job
    arrays: tuple[Planes, ...]
    on_gpu: bool
    sampled: bool  # whether the kernels take random samples after those arrays
    check_indices: bool
    subject: Subject
    warning: str = ""

    def results(self, interleaved: bool) -> list[Spec]:
        """Describe the values and, if they are wanted, the indices."""
        first, operator, windows = self.arrays[0], self.job.operator, self.job.windows
        shape = first.shape_with(windows.plane if operator.spreads else windows.pooled)
        dtypes = [operator.result_type(first.dtype), INT64][: 2 if self.job.return_indices else 1]
        return [packed(shape, dtype, first.order(interleaved)) for dtype in dtypes]


class Function:
    """An operator's ``pool_nd`` for one rank.

    Its leading parameters of type `Planes` are the arrays, and so is `input_shape` to `pool_nd`.
    `check_indices`, `channels_last` and `out` are the same for all, and are added here.
    """

    def __init__(self, pool_nd: Callable[..., Job], rank: int) -> None:
        self.pool_nd, self.rank = pool_nd, rank
        self.name = pool_nd.__name__.replace("_nd", f"{rank}d")
        own = inspect.signature(pool_nd, eval_str=True).parameters
        described = [name for name in own if own[name].annotation is Planes]
        self.arrays = tuple(name for name in described if name != "input_shape")
        self.sampled = "random_samples" in own
        self.bulky = "edges" in own

        public = dict(own)
        for name in described:
            public[name] = own[name].replace(
                annotation=Array if name in self.arrays else check.Size
            )
        shared = [("check_indices", True, bool)] * ("indices" in own)
        for name, default, kind in (
            *shared,
            ("channels_last", None, bool | None),
            ("out", None, Any),
        ):
            public[name] = inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind
            )
        self.signature = inspect.Signature(list(public.values()), return_annotation=Array)

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        try:
            return self.signature.bind(*args, **kwargs).arguments
        except TypeError as mismatch:
            raise TypeError(f"{self.name}: {mismatch}.") from None

    def read(
        self, descriptions: Sequence[Description], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Request:
        """`args` and `kwargs` are what follows the arrays."""
        arguments = self.bind([*descriptions, *args], kwargs)
        fields, on_gpu, has_bands = descriptions[0]
        spec, name, warning = Spec(*fields), self.arrays[0], ""
        subject = self.name, name, spec.shape
        try:
            channels_last = arguments.pop("channels_last", None)
            if channels_last is None:
                channels_last = has_bands
                if self.rank == 2 and not has_bands and looks_like_photo(spec):
                    warning = (
                        f"{self.name}: {name} of shape {spec.shape} looks like a photo, whose "
                        "colours would be pooled. Pass channels_last=True, or False if you mean it."
                    )
            first = Planes(name, spec, self.rank, check.flag("channels_last", channels_last))
            _check_first(first)
            arguments[name] = whole = first
            for other in self.arrays[1:]:
                arguments[other] = _beside(first, other, Spec(*arguments[other][0]))
            if "input_shape" in arguments:
                shape = packed(_shape(arguments["input_shape"]), first.dtype)
                arguments["input_shape"] = _beside(first, "input_shape", shape)
            whole = arguments.get("input_shape") or arguments.get("input") or first
            if 0 in whole.pooled:
                raise Refusal(
                    ValueError, f"{whole.name} has a pooled axis of length 0: {whole.shape}"
                )
            if whole is not first:
                subject = self.name, "the input", whole.shape

            checked = check.flag("check_indices", arguments.pop("check_indices", True))
            job = self.pool_nd(**arguments)
            arrays = tuple(arguments[each] for each in self.arrays)
            if job.operator.spreads:
                _check_spreading(job, *arrays)
        except Refusal as refusal:
            raise refusal.error(*subject) from None
        checked = checked and "indices" in self.arrays
        return Request(job, arrays, on_gpu, self.sampled, checked, subject, warning)


def looks_like_photo(spec: Spec) -> bool:
    return len(spec.shape) >= 3 and spec.shape[-1] in (3, 4) and min(spec.shape[-3:-1]) >= 16


def _check_first(first: Planes) -> None:
    if len(first.shape) < first.rank + first.channels_last:
        needs = f"{first.rank} to pool" + (" and one of channels" if first.channels_last else "")
        raise Refusal(ValueError, f"{first.name} of {SHAPE} has too few axes: it needs {needs}")
    if first.name == "grad_output" and first.dtype not in FLOATS:
        raise Refusal(TypeError, f"grad_output must hold floats, not {describe(first.dtype)}")


def _shape(input_shape: Any) -> tuple[int, ...]:
    if not check.is_sequence(input_shape):
        raise Refusal(TypeError, f"input_shape must be a whole shape, not {show(input_shape)}")
    return tuple(check.integer("input_shape", size, 0, check.MAX_SIZE) for size in input_shape)


def _beside(first: Planes, name: str, spec: Spec) -> Planes:
    """Read another array, which must have the first one's planes."""
    other = replace(first, name=name, spec=spec)
    if len(other.shape) != len(first.shape) or other.planes != first.planes:
        problem = f"{name} has shape {other.shape}, which must match {first.name} of {SHAPE}"
        raise Refusal(ValueError, f"{problem} outside the pooled axes")
    if name == "indices" and other.dtype.kind not in "iu":
        raise Refusal(TypeError, f"indices must hold integers, not {describe(other.dtype)}")
    return other


def _check_spreading(job: Job, first: Planes, other: Planes | None = None) -> None:
    """Refuse arrays that do not have an element for each window."""
    if first.pooled != job.windows.pooled:
        wanted = first.shape_with(job.windows.pooled)
        problem = f"{first.name} has shape {first.shape}, but pooling {SHAPE} gives {wanted}"
        raise Refusal(ValueError, problem, "Pass the arguments that the forward call had.")
    if other is not None and other.name == "indices" and other.shape != first.shape:
        problem = f"indices has shape {other.shape}, which must match {first.name}"
        raise Refusal(ValueError, f"{problem} of shape {first.shape}")
