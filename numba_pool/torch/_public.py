"""Turn ``pool_nd(rank, input, ...)`` into the public functions."""

import inspect
from collections.abc import Callable
from typing import Any

from torch import Tensor, strided
from torch.compiler import is_compiling
from torch.overrides import handle_torch_function, has_torch_function_unary

Public = Callable[..., Any]  # __init__.pyi has the exact types


def each_rank(pool: Callable[..., Any]) -> tuple[Public, Public, Public]:
    return _with_rank(pool, 1), _with_rank(pool, 2), _with_rank(pool, 3)


def with_indices(pool: Callable[..., Any], rank: int) -> Public:
    """Give the form that takes `return_indices` and, as in PyTorch, returns them regardless."""
    return _with_rank(pool, rank, "_with_indices")


def is_overridden(input: Any) -> bool:
    """Tell whether a mode, a subclass or torch.fx must see a call, as they see PyTorch's own.

    Compiled code shows them the operator instead.
    """
    return has_torch_function_unary(input) and not (is_compiling() and isinstance(input, Tensor))


def check_dense(function: str, name: str, input: Any, for_arrays: str) -> None:
    """`for_arrays` names the function of `numba_pool` that takes other arrays."""
    if not isinstance(input, Tensor):
        raise TypeError(
            f"{function}: {name} must be a tensor, not {type(input).__name__}.\n"
            f"For other arrays, use numba_pool.{for_arrays}."
        )
    if input.layout is not strided or input.is_nested:
        raise TypeError(f"{function}: {name} must be a dense tensor, not a sparse or nested one.")


def _with_rank(pool: Callable[..., Any], rank: int, suffix: str = "") -> Public:
    plain_name = pool.__name__.replace("_nd", f"{rank}d")
    name, whole = plain_name + suffix, inspect.signature(pool)
    signature = whole.replace(parameters=list(whole.parameters.values())[1:])
    flag = list(signature.parameters).index("return_indices") - 1 if suffix else 0

    def function(input: Any, *args: Any, **kwargs: Any) -> Any:
        if is_overridden(input):
            return handle_torch_function(function, (input,), input, *args, **kwargs)
        check_dense(name, "input", input, plain_name)
        if suffix and len(args) > flag:
            args = *args[:flag], True, *args[flag + 1 :]
        elif suffix:
            kwargs["return_indices"] = True
        try:
            return pool(rank, input, *args, **kwargs)
        except TypeError as error:
            # Python's own message for a wrong call names the private function.
            error.args = (str(error).replace(f"{pool.__name__}()", f"{name}:"),)
            raise

    function.__name__ = function.__qualname__ = name
    function.__module__ = "numba_pool.torch"
    vars(function).update(__signature__=signature, __wrapped__=pool)
    function.__doc__ = (
        f"{pool.__doc__}\n\nThe differentiable form of `numba_pool.{plain_name}`, which describes "
        "the arguments." + (" Always returns ``(values, indices)``." if suffix else "")
    )
    return function
