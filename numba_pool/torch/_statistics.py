"""`reduce_windows` and `moving` for tensors, with autograd."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import handle_torch_function

from .._engine.checks import OutputSize, Padding, Size
from .._engine.errors import Refusal, show
from .._engine.placing import Edges
from .._engine.settings import settings
from .._statistics.placement import is_fraction, read_axes, read_sizes
from .._statistics.reducer_arguments import dtype_name, name_of
from .._statistics.slopes import DERIVATIVES
from ..reducers import Fold
from . import _statistic_operators as operators
from ._private import has_tangent
from ._public import check_dense, is_overridden
from ._schema import Options, as_tensor
from ._strides import is_channels_last
from ._tensors import Setting

_FLOATS = "float16", "bfloat16", "float32", "float64"
_CONSTANT = "only the array and other have gradients"
_OWN = "a function or Fold of your own has no gradient"


def reduce_windows(
    array: Tensor,
    reducer: str | Fold | Callable[..., Any],
    size: Size | float | Sequence[float] | None = None,
    *,
    axis: int | Sequence[int] | None = None,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool | None = None,
    output_size: OutputSize = None,
    edges: Edges | None = None,
    weights: Tensor | None = None,
    other: Tensor | None = None,
    skipna: bool = False,
    min_count: int | None = None,
    q: float | None = None,
    ddof: float = 0,
    args: Sequence[Any] = (),
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Reduce each window of a tensor to one number.

    The differentiable form of `numba_pool.reduce_windows`, which describes the arguments. Every
    named reducer but "mode", "count", "argmax" and "argmin" has a gradient, for `array` and for
    `other`. A `dtype` must be a type of floats.

    Examples
    --------
    >>> x = torch.tensor([1.0, 9.0, 2.0, 3.0, 8.0, 5.0], requires_grad=True)
    >>> reduce_windows(x, "median", 3).sum().backward()
    >>> x.grad
    tensor([0., 0., 1., 0., 0., 1.])
    """
    given: Options = {
        "size": size,
        "axis": axis,
        "stride": stride,
        "padding": padding,
        "dilation": dilation,
        "ceil_mode": ceil_mode,
        "output_size": output_size,
        "edges": edges,
        "weights": weights,
        "other": other,
        "skipna": skipna,
        "min_count": min_count,
        "q": q,
        "ddof": ddof,
        "args": args,
        "dtype": dtype,
    }
    if is_overridden(array):
        return handle_torch_function(reduce_windows, (array,), array, reducer, **given)
    given["ceil_mode"], given["fractional_size"] = False if ceil_mode is None else ceil_mode, None
    return _apply(operators.reduce_windows, array, reducer, given)


def moving(
    array: Tensor,
    reducer: str | Fold | Callable[..., Any],
    size: Size | None = None,
    *,
    axis: int | Sequence[int] | None = None,
    align: str | int | Sequence[str | int | None] | None = None,
    border: str | Sequence[str | None] | None = None,
    cval: float | None = None,
    footprint: Any = None,
    weights: Tensor | None = None,
    other: Tensor | None = None,
    skipna: bool = False,
    min_count: int | None = None,
    keep_missing: bool = False,
    q: float | None = None,
    ddof: float = 0,
    args: Sequence[Any] = (),
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Replace each element of a tensor with a statistic of the window around it.

    The differentiable form of `numba_pool.moving`, which describes the arguments. Every named
    reducer but "mode", "count", "argmax" and "argmin" has a gradient, for `array` and for `other`.
    A `dtype` must be a type of floats.

    Examples
    --------
    >>> x = torch.tensor([1.0, 9.0, 2.0, 3.0], requires_grad=True)
    >>> moving(x, "min", 3, border="nearest").sum().backward()
    >>> x.grad
    tensor([2., 0., 2., 0.])
    """
    given: Options = {
        "size": size,
        "axis": axis,
        "align": align,
        "border": border,
        "cval": cval,
        "footprint": footprint,
        "weights": weights,
        "other": other,
        "skipna": skipna,
        "min_count": min_count,
        "keep_missing": keep_missing,
        "q": q,
        "ddof": ddof,
        "args": args,
        "dtype": dtype,
    }
    if is_overridden(array):
        return handle_torch_function(moving, (array,), array, reducer, **given)
    return _apply(operators.moving, array, reducer, given)


# A stored graph names its functions, and must open after this file has moved.
reduce_windows.__module__ = moving.__module__ = "numba_pool.torch"


def _apply(operator: Any, array: Tensor, reducer: Any, options: Options) -> Tensor:
    check_dense(operator.name, "array", array, operator.name)
    try:
        ndim, (name, skips_nan) = array.dim(), name_of(reducer)
        other, weights = _second("other", options, array), _second("weights", options, array)
        _refuse_gradient("weights", weights, _CONSTANT)
        for constant in "footprint", "cval", "q", "ddof":
            _refuse_gradient(constant, options.get(constant), _CONSTANT)
        options["axis"] = [each - ndim for each in read_axes(options["axis"], ndim)]
        options["dtype"] = _float_name(options["dtype"])
        if "fractional_size" in options and options["size"] is not None:
            sizes = options["size"] = read_sizes(options["size"], len(options["axis"]))
            if any(map(is_fraction, sizes)):  # a schema has no type for both kinds of number
                options["size"], options["fractional_size"] = None, sizes
        if name is None and (isinstance(reducer, Fold) or callable(reducer)):
            _refuse_gradient("array", array, _OWN)
            _refuse_gradient("other", other, _OWN)
    except Refusal as refusal:
        raise refusal.error(operator.name, "array", tuple(array.shape)) from None

    args, options["reducer"] = options.pop("args"), reducer if name is None else name
    if skips_nan:
        options["skipna"] = True
    channels_last = ndim > 2 and is_channels_last(array, ndim - 2)
    setting = Setting(len(options["axis"]), channels_last, settings.choice)
    if name is None or not (isinstance(args, tuple) and len(args) == 0):  # no schema can hold these
        run = operator.pool.run
        run = torch.compiler.disable(run) if torch.compiler.is_compiling() else run
        return run(setting, options, (array, other, weights), args=args)
    return operator(
        setting, options, array if name in DERIVATIVES else array.detach(), other, weights
    )


def _second(name: str, options: Options, array: Tensor) -> Tensor | None:
    """Take `other` or `weights` out of the options, as a tensor on the array's device."""
    if (given := options.pop(name)) is None:
        return None
    tensor = as_tensor(name, given)
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise Refusal(TypeError, f"{name} must be a dense tensor, not a sparse or nested one")
    return tensor.to(array.device) if tensor.is_cpu else tensor


def _refuse_gradient(name: str, value: Any, reason: str) -> None:
    if not isinstance(value, Tensor):
        return
    if value.requires_grad and torch.is_grad_enabled():
        raise Refusal(TypeError, f"{name} requires grad, but {reason}", f"Pass {name}.detach().")
    if has_tangent(value):
        raise Refusal(TypeError, f"{name} has a tangent, but {reason}", f"Pass {name}.detach().")


def _float_name(dtype: Any) -> str | None:
    name = (
        str(dtype).removeprefix("torch.") if isinstance(dtype, torch.dtype) else dtype_name(dtype)
    )
    if name is not None and name not in _FLOATS:
        hint = "Convert the result afterwards, or use the function of this name in numba_pool."
        raise Refusal(TypeError, f"dtype must be a type of floats, not {show(dtype)}", hint)
    return name
