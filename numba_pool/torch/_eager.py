"""Pooling tensors that have memory: describe them, get the plan, and run it."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._backend.arrays import Place, adopt, too_large
from .._backend.errors import Refusal
from .._backend.settings import settings
from .._backend.views import ALIGNMENT
from .._core import memo
from .._core.operator import Job
from .._core.plan import plan
from .._core.ranks import check_one_device
from .._core.request import Function
from .._core.run import Plan
from ._private import hide_from_dynamo
from ._schema import Options

Run = Callable[..., Any]  # a plan in its place, which lacks only the tensors
_PACKAGE_HINT = "pass channels_last=True"


class Setting(NamedTuple):
    """What a call shares with all of its derivatives."""

    rank: int
    channels_last: bool  # the memory order of results, which is PyTorch's: a model may `view` them
    kernels: str  # the `use_kernels` choice at the call


class Pooling:
    """One of the package's operators, which is given these `parameters` and `fixed` arguments.

    `private` indices only pass from a maximum to its backward pass, and need not be int64.
    """

    def __init__(
        self,
        pool_nd: Callable[..., Job],
        parameters: Sequence[str],
        private: bool = False,
        **fixed: Any,
    ) -> None:
        self.pool_nd, self.parameters, self.private, self.fixed = (
            pool_nd,
            parameters,
            private,
            fixed,
        )
        function = Function(pool_nd, 1)
        self.sampled, self.bulky = function.sampled, function.bulky

    @hide_from_dynamo
    def run(self, setting: Setting, options: Options, tensors: Sequence[Tensor]) -> Any:
        head: tuple[Any, ...] = self, setting
        tensors = [tensor.resolve_neg() if tensor.is_neg() else tensor for tensor in tensors]
        described = tensors[:1] if self.sampled else tensors
        for tensor in described:
            where = pointer % ALIGNMENT if (pointer := tensor.data_ptr()) else None
            head += (tensor.shape, tensor.stride(), tensor.dtype, tensor.device, where)
        run = None if self.bulky else memo.recall(head, options)
        run = run or memo.remember(head, options, lambda: self.plan(setting, options, described))
        return run(*tensors)

    def plan(self, setting: Setting, options: Options, tensors: Sequence[Tensor]) -> Run:
        function, rank = Function(self.pool_nd, setting.rank), setting.rank
        arguments = {name: options[name] for name in self.parameters} | self.fixed
        if "input_shape" in function.signature.parameters:
            arguments["input_shape"] = *tensors[0].shape[:-rank], *arguments.pop("output_size")
        try:
            with torch.no_grad():
                found = dict(
                    zip(function.arrays, map(adopt, function.arrays, tensors), strict=True)
                )
            check_one_device(found)
            descriptions = [array[3] for array in found.values()]
            request = function.read(descriptions, (), arguments | {"channels_last": False})
        except Refusal as refusal:
            raise refusal.error(function.name) from None
        except ValueError as error:  # the functions here have no such argument
            advice = f"pass input.movedim(-1, {-rank - 1})"
            error.args = (str(error).replace(_PACKAGE_HINT, advice),)
            raise
        if self.private:
            # Kernels move fewer bytes, and the model holds on to fewer until its backward pass.
            points, least = math.prod(request.job.windows.shape), 2 if request.on_gpu else 4
            fitting = (size for size in (least, 4, 8) if points < 2 ** (8 * size - 1))
            narrow = np.dtype(f"i{next(fitting)}")
            if len(tensors) == 1 or request.arrays[1].dtype == narrow:
                request = replace(request, index_type=narrow)
        planned = plan(request, setting.kernels, interleaved=setting.channels_last)
        place = found[function.arrays[0]][0]
        run = functools.partial(self._run_plan, planned, place)
        launch = planned.lone_launch
        return _queueing(planned, place, launch.bound, run) if launch else run

    def _run_plan(self, planned: Plan, place: Place, *tensors: Tensor) -> Any:
        if self.sampled:
            sources: list[Any] = [(tensors[0].data_ptr(), tensors[0]), (tensors[1], None)]
        else:
            sources = [(tensor.data_ptr(), tensor) for tensor in tensors]
        usual, settings.most_threads = settings.most_threads, torch.get_num_threads()
        try:
            return planned.run(place, sources)
        finally:
            settings.most_threads = usual


def _queueing(planned: Plan, place: Any, bound: dict[int, Any], run: Run) -> Run:
    """Do what `run` does, for a plan that is one launch, in as few steps of Python as can be.

    Between a model's other layers this code is out of the CPU's caches, and each call that it made
    would cost microseconds.
    """
    specs = [result.spec for result in planned.results]
    layouts = [(spec.shape, spec.steps, place.dtypes[spec.dtype]) for spec in specs]
    make, current, stream_of, index = place.make, place.current, place.stream_of, place.index
    spare, address = [0] * len(planned.spare), Tensor.data_ptr

    def queue(*tensors: Tensor) -> Any:
        start = bound.get(index)  # which is there once `run` has loaded the kernel
        if start is None or settings.launches is not None or current() != index:
            return run(*tensors)
        try:
            results = tuple(starmap(make, layouts))
        except torch.OutOfMemoryError:
            raise too_large(specs[0]).error(*planned.subject) from None
        start(stream_of(index), *map(address, tensors + results), *spare)
        return results if len(results) > 1 else results[0]

    return queue
