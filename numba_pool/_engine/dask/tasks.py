"""What a worker runs: cut parts from chunks, join them into a block, and pool the block."""

from typing import Any

import numpy as np

from ...intervals import Triple, ravel
from .. import masks
from ..arrays.libraries import HOST, adopt, view_of
from ..arrays.views import Shape
from ..errors import Refusal
from ..layout import triple
from ..plan import plan
from ..request import Request
from ..settings import setting
from .splitting import Share

Slices = tuple[slice, ...]


def check_chunk(name: str, chunk: Any) -> None:
    if not isinstance(chunk, np.ndarray):
        kind = f"{type(chunk).__module__}.{type(chunk).__name__}"
        raise Refusal(TypeError, f"the chunks of {name} must be NumPy arrays, not {kind}")
    adopt(name, chunk)


def cut(
    request: Request, name: str, dtype: np.dtype, shape: Shape, part: Slices, chunk: Any
) -> np.ndarray:
    """Take a part of a chunk, once it has proved to be what its array declared."""
    try:
        takes_masks = "mask" in request.job.operator.takes
        name = request.subject[1] if takes_masks else name
        check_chunk(name, chunk.data if takes_masks and masks.is_masked(chunk) else chunk)
        if chunk.shape != shape or dtype not in (chunk.dtype, chunk.dtype.newbyteorder()):
            problem = f"{name} declares a chunk of {dtype} {shape}"
            raise Refusal(ValueError, f"{problem} that turned out {chunk.dtype} {chunk.shape}")
    except Refusal as refusal:
        raise refusal.error(request.subject[0]) from None
    view = chunk[part]
    # A view of a border would keep the whole chunk in memory while it waits for its task.
    return view.copy() if 2 * view.size <= chunk.size else view


def join(places: list[Slices], parts: list[np.ndarray]) -> np.ndarray:
    if len(parts) == 1:
        return parts[0]
    block = np.empty([axis.stop for axis in places[-1]], parts[0].dtype.newbyteorder("="))
    for place, part in zip(places, parts, strict=True):
        block[place] = part
    if not (masked := list(filter(masks.is_masked, parts))):  # declared or not
        return block
    return masks.joined(masked[0], block, join(places, list(map(np.ma.getmaskarray, parts))))


def pool(
    request: Request,
    choice: str,
    plane: Triple,
    shares: tuple[Share, ...],
    extra: Any,
    places: tuple[list[Slices], ...],
    *parts: list[np.ndarray],
) -> Any:
    """Make one chunk of the result. Each array argument comes as parts, with their `places`.

    `request` has this task's windows, and `plane` is the shape of a whole one.
    """
    blocks = list(map(join, places, parts))
    if request.masked:
        blocks = [np.ma.asanyarray(blocks[0])]
    views = [view_of(found) for block in blocks for found in masks.split(block).values()]
    request = request.applied_to([view.spec for view in views])
    sources = [(view.pointer, view.owner) for view in views] + [(extra, None)] * bool(request.extra)
    with setting("most_threads", 1):  # Dask already runs one task on each core
        result = plan(request, choice).run(HOST, sources)
    if request.job.return_indices:
        _reindex(result[1], shares, plane)
    return masks.joined(blocks[0], *result) if request.masked else result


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
