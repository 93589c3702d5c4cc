"""Pooling tensors that have memory: describe them, get the plan, and run it."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._backend.arrays import adopt
from .._backend.errors import Refusal
from .._backend.settings import settings
from .._backend.views import ALIGNMENT
from .._core import memo
from .._core.operator import Job
from .._core.plan import plan
from .._core.ranks import check_one_device
from .._core.request import Function
from ._private import hide_from_dynamo
from ._schema import Options

Run = Callable[[Sequence[Any]], Any]  # a plan in its place, which lacks only the sources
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
    def run(
        self, setting: Setting, options: Options, tensors: Sequence[Tensor], token: object = None
    ) -> Any:
        """A `token` stands for the setting and the options, and is quicker to look up."""
        head: tuple[Any, ...] = self, token or setting
        sources: list[Any] = []
        for tensor in tensors[:1] if self.sampled else tensors:
            if tensor.is_neg():
                tensor = tensor.resolve_neg()
            pointer = tensor.data_ptr()
            where = pointer % ALIGNMENT if pointer else None
            head += (tensor.shape, tensor.stride(), tensor.dtype, tensor.device, where)
            sources.append((pointer, tensor))
        arguments = None if token else options
        run = (token or not self.bulky) and memo.recall(head, arguments)
        if not run:
            described = [tensor for _, tensor in sources]
            run = memo.remember(
                head, arguments, functools.partial(self.plan, setting, options, described)
            )
        if self.sampled:
            sources.append((tensors[1], None))
        return run(sources)  # type: ignore[operator]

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
        run = functools.partial(planned.run, found[function.arrays[0]][0])
        return run if request.on_gpu else functools.partial(_within_thread_limit, run)


def _within_thread_limit(run: Run, sources: Sequence[Any]) -> Any:
    usual, settings.most_threads = settings.most_threads, torch.get_num_threads()
    try:
        return run(sources)
    finally:
        settings.most_threads = usual
