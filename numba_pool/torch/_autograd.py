"""A call in autograd's graph. Both routes record it here, so both save the same tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from ._private import OneLevelFunction, forward_mode, hide_from_dynamo, value_and_tangent
from ._schema import Options
from ._tensors import Setting

# The operator, the arguments besides its tensors, and what gives the result of its `recorded` form.
Step = tuple[Any, Setting, Options, Callable[[], Any]]

_CONSTANT = {int, bool, float, str, type(None)}


class Derivatives(OneLevelFunction):
    @staticmethod
    @hide_from_dynamo
    def forward(ctx: Any, step: Step, *tensors: Tensor) -> Any:  # type: ignore[override]
        operator, setting, options, compute = step
        result = compute()
        if saved := operator.recorded.saved(tensors, result, options):
            ctx.save_for_backward(*saved)
            ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)
        # Edges can be long, so the copy follows their check.
        kept = options.copy()
        for name, value in options.items():
            if type(value) not in _CONSTANT:
                kept[name] = _snapshot(value)
        kept["input_size"] = tuple(tensors[0].shape)[-setting.rank :]
        ctx.call = operator, setting, kept
        return result if operator.recorded is operator else result[0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None, *_: Any) -> Any:  # type: ignore[override]
        (operator, setting, options), gradients = ctx.call, ()
        if gradient is not None:
            gradients = operator.recorded.vjp(setting, options, gradient, *ctx.saved_tensors)
        return None, *gradients, *[None] * (len(operator.tensors) - len(gradients))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:  # type: ignore[override]
        operator, setting, options = ctx.call
        # Without forward mode, the tangent of this tangent would be zero at an outer level.
        with forward_mode(True):
            saved = [t if t is None else value_and_tangent(t)[0] for t in ctx.saved_tensors]
            tangent = operator.recorded.jvp(setting, options, tangents, *saved)
        return tangent if operator.results == 1 else (tangent, None)


def _snapshot(value: Any) -> Any:
    """Copy an argument that its owner could change before the backward pass."""
    if isinstance(value, (tuple, list)):
        return tuple([item if type(item) is int else _snapshot(item) for item in value])
    if isinstance(value, np.ndarray):
        return value.copy()
    return value.clone() if isinstance(value, Tensor) else value
