"""Sizes that `torch.jit.trace` follows, as in ``avg_pool2d(x, x.shape[2:])``.

That tracer makes each size a tensor, but would store an operator's integers as constants. So such
a call is recorded as ``numba_pool::with_traced_sizes``. It takes all the tensors, and the rest as
JSON in which each tensor is ``{}``, and calls the operator with the sizes of each run.
"""

import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_LIBRARY = torch.library.Library("numba_pool", "FRAGMENT")


def record(name: str, flat: Sequence[Any]) -> Any:
    """Call the operator `name`, some of whose numbers are tensors."""
    tensors: list[Tensor] = []

    def set_aside(tensor: Tensor) -> dict[str, Any]:
        tensors.append(tensor)
        return {}

    arguments = json.dumps(flat, default=set_aside)
    results = torch.ops.numba_pool.with_traced_sizes(name, arguments, tensors)
    return results[0] if len(results) == 1 else tuple(results)


def _replay(name: str, arguments: str, tensors: list[Tensor]) -> list[Tensor]:
    remaining = iter(tensors)
    flat = json.loads(arguments, object_hook=lambda _: next(remaining))
    results = getattr(torch.ops.numba_pool, name).default(*flat)  # which reads them as numbers
    return [results] if isinstance(results, Tensor) else list(results)


_LIBRARY.define("with_traced_sizes(str name, str arguments, Tensor[] tensors) -> Tensor[]")
_LIBRARY.impl("with_traced_sizes", _replay, "CompositeImplicitAutograd")
