"""Pooling tensors that have memory: describe them, get the plan, and run it."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._engine import memo
from .._engine.arrays.libraries import Description, Place, adopt
from .._engine.arrays.views import ALIGNMENT
from .._engine.errors import Refusal
from .._engine.plan import plan
from .._engine.public import check_one_device
from .._engine.request import Function, Request
from .._engine.run import Plan
from .._engine.settings import settings
from ._private import hide_from_dynamo
from ._schema import Options

_PACKAGE_HINT = "pass channels_last=True"


class Setting(NamedTuple):
    """What a call shares with all of its derivatives."""

    rank: int
    channels_last: bool  # the memory order of results, which is PyTorch's: a model may `view` them
    kernels: str  # the `use_kernels` choice at the call


class TensorPool:
    """The package's `pool_nd`, which is given these `tensors`, `parameters` and `fixed` values."""

    def __init__(
        self,
        pool_nd: Callable[..., Any],
        tensors: Sequence[str],
        parameters: Sequence[str],
        fixed: Options,
    ) -> None:
        self.pool_nd, self.parameters, self.fixed = pool_nd, parameters, fixed
        # Samples differ from call to call, so no plan depends on them.
        self.arrays = [name for name in tensors if name != "random_samples"]
        self.bulky = "edges" in parameters  # too long, it may be, for a quick look-up

    def name(self, rank: int) -> str:
        """Name the package's function that does the work."""
        return self.pool_nd.__name__.replace("_nd", f"{rank}d")

    @hide_from_dynamo
    def run(self, setting: Setting, options: Options, tensors: Sequence[Tensor]) -> Any:
        head: tuple[Any, ...] = self, setting
        sources: list[tuple[Any, Any]] = []
        arrays = tensors[: len(self.arrays)]
        for tensor in arrays:
            where = pointer % ALIGNMENT if (pointer := tensor.data_ptr()) else None
            head += tensor.shape, tensor.stride(), tensor.dtype, tensor.device, where
            sources.append((pointer, tensor))
        if len(tensors) > len(arrays):
            sources.append((tensors[-1], None))  # samples, and no generator
        kept = None if self.bulky else memo.recall(head, options)
        planned, place = kept or memo.remember(
            head, options, partial(self._plan, setting, options, arrays)
        )
        usual, settings.most_threads = settings.most_threads, torch.get_num_threads()
        try:
            return planned.run(place, sources)
        finally:
            settings.most_threads = usual

    def check(self, rank: int, options: Options, tensors: Sequence[Tensor]) -> None:
        """Refuse what `run` would, from the shapes alone: these tensors may have no memory."""
        descriptions = []
        for name, tensor in zip(self.arrays, tensors, strict=False):
            element = np.zeros((), np.float32 if tensor.is_floating_point() else np.int64)
            descriptions.append(adopt(name, np.broadcast_to(element, tensor.shape))[3])
        self._read(rank, options, descriptions, tensors[0].shape[:-rank])

    def _plan(
        self, setting: Setting, options: Options, arrays: Sequence[Tensor]
    ) -> tuple[Plan, Place]:
        try:
            with torch.no_grad():
                found = list(map(adopt, self.arrays, arrays))
            check_one_device(dict(zip(self.arrays, found, strict=True)))
        except Refusal as refusal:
            raise refusal.error(self.name(setting.rank)) from None
        planes = arrays[0].shape[: -setting.rank]
        request = self._read(setting.rank, options, [array[3] for array in found], planes)
        return plan(request, setting.kernels, interleaved=setting.channels_last), found[0][0]

    def _read(
        self, rank: int, options: Options, descriptions: list[Description], planes: Sequence[int]
    ) -> Request:
        arguments = {name: options[name] for name in self.parameters} | self.fixed
        if "input_shape" in inspect.signature(self.pool_nd).parameters:
            arguments["input_shape"] = *planes, *arguments.pop("output_size")
        arguments["channels_last"] = False
        try:
            return Function(self.pool_nd, rank).read(descriptions, (), arguments)
        except ValueError as error:  # the functions here have no such argument
            advice = f"pass input.movedim(-1, {-rank - 1})"
            error.args = (str(error).replace(_PACKAGE_HINT, advice),)
            raise
