"""What a worker runs: cut parts from chunks, join them into a block, and pool the block."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ...intervals import Triple, ravel
from ..arrays import masks
from ..arrays.libraries import Array, adopt
from ..arrays.views import Shape
from ..errors import Refusal
from ..layout import triple
from ..request import Request
from ..settings import setting
from .splitting import Share

Slices = tuple[slice, ...]


def check_chunk(name: str, chunk: Array) -> bool:
    """Refuse a chunk that cannot be pooled, or tell whether it is on a GPU."""
    if not isinstance(chunk, (np.ndarray, getattr(sys.modules.get("cupy"), "ndarray", ()))):
        kind = f"{type(chunk).__module__}.{type(chunk).__name__}"
        raise Refusal(TypeError, f"the chunks of {name} must be NumPy or CuPy arrays, not {kind}")
    return adopt(name, chunk)[0].gpu is not None


def cut(
    request: Request, name: str, dtype: np.dtype, shape: Shape, part: Slices, chunk: Array
) -> Array:
    """Take a part of a chunk, once it has proved to be what its array declared."""
    try:
        takes_masks = "mask" in request.job.operator.takes
        name = request.subject[1] if takes_masks and name == "input" else name
        check_chunk(name, chunk.data if takes_masks and masks.is_masked(chunk) else chunk)
        if chunk.shape != shape or dtype not in (chunk.dtype, chunk.dtype.newbyteorder()):
            problem = f"{name} declares a chunk of {dtype} {shape}"
            raise Refusal(ValueError, f"{problem} that turned out {chunk.dtype} {chunk.shape}")
    except Refusal as refusal:
        raise refusal.error(request.subject[0]) from None
    view = chunk[part]
    # A view of a thin edge would keep the whole chunk in memory while it waits for its task.
    return view.copy() if 2 * view.size <= chunk.size else view


def join(targets: list[Slices], parts: list[Array]) -> Array:
    """Put parts together into one block, on their own device."""
    if len(parts) == 1:
        return parts[0]
    shape, dtype = [axis.stop for axis in targets[-1]], parts[0].dtype.newbyteorder("=")
    like = parts[0].data if masks.is_masked(parts[0]) else parts[0]
    block = np.empty(shape, dtype, like=like)
    for target, part in zip(targets, parts, strict=True):
        block[target] = part
    if not (masked := list(filter(masks.is_masked, parts))):  # declared or not
        return block
    return masks.joined(masked[0], block, join(targets, list(map(np.ma.getmaskarray, parts))))


def pool(
    call: Callable[..., Any],
    request: Request,
    choice: str,
    plane: Triple,
    shares: tuple[Share, ...],
    extra: Any,
    targets: tuple[list[Slices], ...],
    *parts: list[Array],
) -> Any:
    """Make one chunk of the result. Each array argument comes as parts, with their `targets`.

    `request` has this task's windows, and `plane` is the shape of a whole one.
    """
    blocks = list(map(join, targets, parts))
    if request.masked:
        blocks[0] = np.ma.asanyarray(blocks[0])
    arrays = masks.split(
        {each.name: block for each, block in zip(request.inputs, blocks, strict=False)}
    )
    try:
        with setting("most_threads", 1):  # Dask already runs one task on each core
            result = call(
                request.applied_to, None, None, [*arrays], [*arrays.values()], extra, choice=choice
            )
    except Refusal as refusal:
        raise refusal.error(request.subject[0]) from None
    if request.job.return_indices:
        _reindex(result[1], shares, plane)
    return masks.joined(blocks[0], *result) if "mask" in arrays else result


def _reindex(indices: np.ndarray, shares: tuple[Share, ...], plane: Triple) -> None:
    """Turn indices into the block that was read into indices into the whole plane."""
    _, height, width = block = triple(tuple(len(share.inputs) for share in shares))
    if block[1:] != plane[1:]:
        # Each row that precedes an element is longer in the plane, and each slice has more rows.
        rows = indices // width
        indices += rows * (plane[2] - width)
        if block[0] > 1:
            indices += rows // height * ((plane[1] - height) * plane[2])
    indices += ravel(triple(tuple(share.inputs.start for share in shares), 0), plane)
