"""A call in autograd's graph: what it keeps, and how its derivatives are taken."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_compiling

from .._core import memo
from ._eager import Setting
from ._private import (
    OneLevelFunction,
    below_autograd,
    forward_mode,
    hide_from_dynamo,
    likeness,
    value_and_tangent,
)
from ._schema import Options


class Step:
    """A call whose derivatives may be wanted, apart from its tensors.

    `flat` holds its arguments if it came through the dispatcher. A `planned` one is kept, and
    serves every call like it.
    """

    def __init__(
        self,
        called: Any,
        setting: Setting,
        options: Options,
        tensors: Sequence[Tensor],
        flat: Any = None,
        planned: bool = False,
    ) -> None:
        self.operator = operator = called.differentiable or called
        self.values_only, self.setting, self.flat = operator is not called, setting, flat
        self.options, self.pooled = options, tuple(tensors[0].shape)[-setting.rank :]
        self.pool = operator.private_pool if self.values_only else operator.pool
        self.run = self.pool.plan(setting, options, tensors) if planned else None
        if planned:
            self.copy_options()

    def copy_options(self) -> None:
        """Keep them for the derivatives. Edges can be long, so this follows their check."""
        self.options = {name: _snapshot(value) for name, value in self.options.items()}
        self.backward_options = self.options | {"output_size": self.pooled}

    @hide_from_dynamo
    def spread(self, tensors: Sequence[Tensor]) -> Tensor | None:
        """Give the input's gradient from the result's and the saved tensors, if they are plain."""
        head = self, *map(likeness, tensors)
        if None in head:
            return None
        if (run := memo.recall(head, None)) is None:
            plan, options = self.operator.transpose.pool.plan, self.backward_options
            run = memo.remember(head, None, partial(plan, self.setting, options, tensors))
        return run(*tensors)


class Derivatives(OneLevelFunction):
    @staticmethod
    def forward(ctx: Any, step: Step, *tensors: Tensor) -> Any:  # type: ignore[override]
        if step.run is not None:
            result = step.run(*tensors)
        elif step.flat is None:
            result = step.pool.run(step.setting, step.options, tensors)
        else:
            # Autograd has just switched both modes off, but outer levels still need them.
            with torch.enable_grad(), forward_mode(True), below_autograd():
                result = step.operator.op(*step.flat)
        if saved := step.operator.saved(tensors, result):
            ctx.save_for_backward(*saved)
        if step.run is None:
            step.copy_options()
            ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)
        ctx.step = step
        return result[0] if step.values_only else result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None, *_: Any) -> Any:  # type: ignore[override]
        step, gradients = ctx.step, ()
        if gradient is not None:
            tensors = gradient, *ctx.saved_tensors
            # Most backward passes are those of a planned call, and are not differentiated again.
            last = step.run is not None and not (is_compiling() or torch.is_grad_enabled())
            if last and (spread := step.spread(tensors)) is not None:
                return None, spread, None  # autograd drops a None too many
            gradients = step.operator.vjp(step.setting, step.backward_options, *tensors)
        return None, *gradients, *[None] * (len(step.operator.tensors) - len(gradients))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:  # type: ignore[override]
        step = ctx.step
        # Without forward mode, the tangent of this tangent would be zero at an outer level.
        with forward_mode(True):
            saved = [value_and_tangent(tensor)[0] for tensor in ctx.saved_tensors]
            tangent = step.operator.jvp(step.setting, step.options, tangents, *saved)
        return tangent if step.values_only or step.operator.results == 1 else (tangent, None)


def _snapshot(value: Any) -> Any:
    """Copy an argument that its owner could change before the backward pass."""
    if type(value) is int or type(value) is bool or value is None:
        return value
    if isinstance(value, tuple | list):
        return tuple([_snapshot(item) for item in value])
    if isinstance(value, np.ndarray):
        return value.copy()
    return value.clone() if isinstance(value, Tensor) else value
