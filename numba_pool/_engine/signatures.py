"""From the arguments of a pooling function, such as `max_pool2d`, to a `Request`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from . import checks as check
from .arrays.dtypes import FLOATS, describe
from .arrays.libraries import Array, Described
from .arrays.views import Spec, packed
from .errors import Refusal, show
from .layout import Planes
from .operator import Job
from .placing import CHANNELS_LAST
from .request import Request


class Function:
    """An operator's ``pool_nd`` for one rank.

    Its leading parameters of type `Planes` are the arrays, and so is `input_shape` to `pool_nd`.
    `check_indices`, `channels_last` and `out` are the same for all, and are added here.
    """

    def __init__(self, pool_nd: Callable[..., Job], rank: int, hint: str = CHANNELS_LAST) -> None:
        self.pool_nd, self.rank = pool_nd, rank
        self.channels_hint = hint  # for an array whose channels seem to come last
        self.name = pool_nd.__name__.replace("_nd", f"{rank}d")
        own = inspect.signature(pool_nd, eval_str=True).parameters
        described = [name for name in own if own[name].annotation is Planes]
        self.arrays = tuple(name for name in described if name != "input_shape")
        self.sampled, self.takes_edges = "random_samples" in own, "edges" in own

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
        self, args: Sequence[Any], kwargs: dict[str, Any], arrays: Mapping[str, Described]
    ) -> Request:
        """`args` and `kwargs` are what follows the arrays."""
        arguments = self.bind([*arrays.values(), *args], kwargs)
        name, warning = self.arrays[0], ""
        spec, on_gpu, last_axis = arrays[name]
        subject = self.name, name, spec.shape
        try:
            channels_last = arguments.pop("channels_last", None)
            if channels_last is None:
                channels_last = last_axis == "bands"
                if self.rank == 1 and last_axis == "columns":
                    problem = f"{name} is a DataFrame, whose columns would be pooled together"
                    hint = "Pass channels_last=True to keep them apart, or False if you mean it."
                    raise Refusal(ValueError, problem, hint)
                if self.rank == 2 and not channels_last and looks_like_photo(spec.shape):
                    problem = "looks like a photo, whose colours would be pooled"
                    hint = "Pass channels_last=True, or False if you mean it."
                    if len(spec.shape) == 3:
                        raise Refusal(ValueError, f"{name} {problem}", hint)
                    # With more axes it may well be a batch of narrow feature maps.
                    warning = f"{self.name}: {name} of shape {spec.shape} {problem}. {hint}"
            channels_last = check.flag("channels_last", channels_last)
            first = Planes(name, spec, self.rank, channels_last, on_gpu=on_gpu)
            _check_first(first)
            arguments[name] = whole = first
            for other in self.arrays[1:]:
                arguments[other] = _beside(first, other, arrays[other].spec)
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
            inputs = tuple(arguments[each] for each in self.arrays)
            if job.operator.spreads:
                _check_spreading(job, *inputs)
        except Refusal as refusal:
            if refusal.hint is CHANNELS_LAST:
                refusal.hint = self.channels_hint
            raise refusal.error(*subject) from None
        checked = checked and "indices" in self.arrays
        extra = "samples" if self.sampled else ""
        return Request(job, inputs, on_gpu, subject, warning, extra, checked)


def looks_like_photo(shape: tuple[int, ...]) -> bool:
    return len(shape) >= 3 and shape[-1] in (3, 4) and min(shape[-3:-1]) >= 16


def _check_first(first: Planes) -> None:
    if len(first.shape) < first.rank + first.channels_last:
        needs = f"{first.rank} to pool" + (" and one of channels" if first.channels_last else "")
        raise Refusal(ValueError, f"{first.name} has too few axes: it needs {needs}")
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
        problem = f"{name} has shape {other.shape}, which must match {first.name}"
        raise Refusal(ValueError, f"{problem} outside the pooled axes")
    if name == "indices" and other.dtype.kind not in "iu":
        raise Refusal(TypeError, f"indices must hold integers, not {describe(other.dtype)}")
    return other


def _check_spreading(job: Job, first: Planes, other: Planes | None = None) -> None:
    """Refuse arrays that do not have an element for each window."""
    if first.pooled != job.windows.pooled:
        wanted = first.shape_with(job.windows.pooled)
        problem = f"{first.name} has shape {first.shape}, but pooling gives {wanted}"
        raise Refusal(ValueError, problem, "Pass the arguments that the forward call had.")
    if other is not None and other.name == "indices" and other.shape != first.shape:
        problem = f"indices has shape {other.shape}, which must match {first.name}"
        raise Refusal(ValueError, f"{problem} of shape {first.shape}")
