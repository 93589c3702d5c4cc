"""What a worker runs: cut parts from chunks, join them into a block, and pool the block."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit, prange

from .. import launch
from .._arrays import View, adopt
from .._call import Call
from .._checks import Refusal
from .._control import setting
from .._dtypes import as_bits, internal
from .._layout import Shape, triple
from .._windows import Fractional, Windows
from ..fractional_max_pool import window_max_from
from ..intervals import Triple, fractional_corner, ravel
from ..region_pool import region_avg_pool_cpu, region_max_pool_cpu
from .splitting import Excerpt, Share

Slices = tuple[slice, ...]


@dataclass(frozen=True)
class Job:
    """All that the tasks of one call have in common. It holds no array, and pickles."""

    name: str
    rank: int
    channels_last: bool
    choice: str
    operation: str
    reference: Callable[..., None]
    options: tuple[Any, ...]
    plane: Triple  # that the indices of the whole array point into
    arguments: tuple[tuple[str, np.dtype], ...]  # the name and dtype of each array that is read
    dtype: np.dtype  # of the result
    with_indices: bool
    index_hint: str | None  # for the error about a stray index; None if they go unchecked

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            raise refusal.error(self.name) from None


def check_chunk(name: str, chunk: Any) -> None:
    if not isinstance(chunk, np.ndarray):
        kind = f"{type(chunk).__module__}.{type(chunk).__name__}"
        raise Refusal(TypeError, f"the chunks of {name} must be NumPy arrays, not {kind}")
    adopt(name, chunk)


def cut(job: Job, argument: int, shape: Shape, part: Slices, chunk: Any) -> np.ndarray:
    """Take a part of a chunk, once it has proved to be what its array declared."""
    name, dtype = job.arguments[argument]
    with job.reporting():
        check_chunk(name, chunk)
        if chunk.shape != shape or dtype not in (chunk.dtype, chunk.dtype.newbyteorder()):
            problem = f"{name} declares a chunk of {dtype} {shape}"
            raise Refusal(ValueError, f"{problem} that turned out {chunk.dtype} {chunk.shape}")
    view = chunk[part]
    # A view of a border would keep the whole chunk in memory while it waits for its task.
    return view.copy() if 2 * view.size <= chunk.size else view


def _join(places: list[Slices], parts: list[np.ndarray]) -> np.ndarray:
    if len(parts) == 1:
        return parts[0]
    block = np.empty([axis.stop for axis in places[-1]], parts[0].dtype.newbyteorder("="))
    for place, part in zip(places, parts, strict=True):
        block[place] = part
    return block


def pool(
    job: Job,
    windows: Windows | Excerpt,
    shares: tuple[Share, ...],
    samples: np.ndarray | None,
    places: tuple[list[Slices], ...],
    *parts: list[np.ndarray],
) -> Any:
    """Make one chunk of the result. Each array argument comes as parts, with their `places`."""
    blocks = list(map(_join, places, parts))
    reference, choice = job.reference, job.choice
    if isinstance(windows, Excerpt):
        reference, choice = _launch_excerpt, "reference"  # no tuned kernel knows such windows

    call = Call(job.name, job.rank)
    # Dask already runs one task on each core.
    with job.reporting(), setting("choice", choice), setting("serial", True):
        inputs = _read(call, job, blocks, samples)
        pooled, dtype = tuple(len(share.outputs) for share in shares), internal(job.dtype)
        outputs: tuple[View, ...]
        if job.operation == "max":
            outputs = call.max_results(None, pooled, dtype, job.with_indices)
        else:
            outputs = (call.result(None, pooled, dtype),)
        if job.operation.startswith("unpool"):
            inputs[0], outputs = as_bits(inputs[0]), (as_bits(outputs[0]),)
        rest: tuple[Any, ...] = windows, *job.options
        result = call.run(job.operation, reference, tuple(inputs), outputs, *rest)
    if job.with_indices:
        _reindex(result[1], shares, job.plane)
    return result


def _read(call: Call, job: Job, blocks: list[np.ndarray], samples: np.ndarray | None) -> list[View]:
    names = [name for name, _ in job.arguments]
    inputs = [call.input(blocks[0], job.channels_last, names[0])]
    if samples is not None:
        inputs.append(samples.copy().reshape(*inputs[0].shape[:2], job.rank))
    elif names[1:] == ["indices"]:
        checked, hint = job.index_hint is not None, job.index_hint or ""
        inputs.append(call.indices(blocks[1], None, job.plane, checked, hint))
    elif names[1:]:
        inputs.append(call.another(names[1], blocks[1]))
    return inputs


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


@njit(parallel=True)
def fractional_excerpt_cpu(
    input: np.ndarray,
    samples: np.ndarray,
    output: np.ndarray,
    indices: np.ndarray,
    geometry: tuple[Triple, Triple, Triple],
    first: Triple,
    origin: Triple,
) -> None:
    """Pool the windows from `first` on, of a larger plane in which `input` starts at `origin`."""
    batches, channels = input.shape[:2]
    shape, out_shape, kernel = geometry
    counts = output.shape[2:]
    for plane in prange(batches * channels):
        batch, channel = plane // channels, plane % channels
        source, sample = input[batch, channel], samples[batch, channel]
        starts = np.empty((3, max(counts)), np.int64)
        for step in range(max(counts)):
            window = (
                first[0] + min(step, counts[0] - 1),
                first[1] + min(step, counts[1] - 1),
                first[2] + min(step, counts[2] - 1),
            )
            corner = fractional_corner(window, sample, shape, out_shape, kernel)
            for axis in range(3):
                starts[axis, step] = corner[axis] - origin[axis]
        for depth, row, column in np.ndindex(counts):
            corner = starts[0, depth], starts[1, row], starts[2, column]
            best, index = window_max_from(source, corner, kernel)
            output[batch, channel, depth, row, column] = best
            if indices.size:
                indices[batch, channel, depth, row, column] = index


def _launch_excerpt(input: View, *rest: Any) -> None:
    *arrays, excerpt = rest
    whole = excerpt.whole
    if isinstance(whole, Fractional):
        geometry = whole.shape, whole.out_shape, whole.kernel
        first = tuple(share.outputs.start for share in excerpt.shares)
        origin = tuple(share.inputs.start for share in excerpt.shares)
        launch.run_cpu(fractional_excerpt_cpu, input, *arrays, geometry, first, origin)
    else:
        kernel = region_max_pool_cpu if len(arrays) == 2 else region_avg_pool_cpu
        launch.run_cpu(kernel, input, excerpt.bounds(), *arrays)
