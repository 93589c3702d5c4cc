"""Pooling tensors that have memory, by way of the package's one call path."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._engine.arrays.libraries import Described, adopt, adopt_tensor, described
from .._engine.call import call
from .._engine.errors import Refusal
from .._engine.memo import Bulky
from .._engine.request import Request
from .._engine.samples import Samples
from .._engine.settings import settings
from .._engine.signatures import Function
from ._private import hide_from_dynamo
from ._schema import Options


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
        # A plan is found by the parameters' values alone, which is quicker than with their names.
        self.values_of = itemgetter(*parameters) if parameters else lambda options: ()

    def name(self, rank: int) -> str:
        """Name the package's function that does the work."""
        return self.pool_nd.__name__.replace("_nd", f"{rank}d")

    @hide_from_dynamo
    def run(self, setting: Setting, options: Options, tensors: Sequence[Tensor]) -> Any:
        count = len(self.arrays)
        samples = Samples(tensors[count]) if len(tensors) > count else None
        read = partial(self._read, setting.rank, setting.channels_last, options)
        values = self.values_of(options)
        usual, settings.most_threads = settings.most_threads, torch.get_num_threads()
        try:
            return call(
                read,
                (self, setting),
                Bulky([values]) if "edges" in options else values,
                self.arrays,
                tensors[:count],
                samples,
                choice=setting.kernels,
                describe=adopt_tensor,
            )
        except Refusal as refusal:
            raise refusal.error(self.name(setting.rank)) from None
        finally:
            settings.most_threads = usual

    def check(self, rank: int, options: Options, tensors: Sequence[Tensor]) -> None:
        """Refuse what `run` would, from the shapes alone: these tensors may have no memory."""
        arrays = {}
        for name, tensor in zip(self.arrays, tensors, strict=False):
            element = np.zeros((), np.float32 if tensor.is_floating_point() else np.int64)
            arrays[name] = described(adopt(name, np.broadcast_to(element, tensor.shape))[3])
        self._read(rank, False, options, arrays)

    def _read(
        self, rank: int, channels_last: bool, options: Options, arrays: Mapping[str, Described]
    ) -> Request:
        arguments = {name: options[name] for name in self.parameters} | self.fixed
        if "input_shape" in inspect.signature(self.pool_nd).parameters:
            planes = arrays[self.arrays[0]].spec.shape[:-rank]
            arguments["input_shape"] = *planes, *arguments.pop("output_size")
        arguments["channels_last"] = False
        hint = f"If the last axis holds channels, pass input.movedim(-1, {-rank - 1})."
        request = Function(self.pool_nd, rank, hint).read((), arguments, arrays)
        return replace(request, interleaved=channels_last)
