"""Turn a call into a graph of tasks.

Its arguments are checked at once, against the shapes and dtypes of its arrays, and by the same code
as always. Each task then plans and runs the same job on a part of the windows.
"""

import math
import operator
from collections import UserDict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.utils import parse_bytes

from .._backend.arrays import adopt
from .._backend.dtypes import BFLOAT16, INT64, external
from .._backend.errors import Refusal
from .._backend.settings import settings
from .._backend.transfer import to_numpy
from .._backend.views import Shape
from .._core import samples as sampling
from .._core.layout import Planes
from .._core.request import Function, Request
from . import tasks
from .cutting import Cutter
from .excerpts import excerpt_operator
from .splitting import Excerpt, Share, restrict, split_planes, split_pooled


def describe(function: Function, arrays: Sequence[Any], out: Any) -> tuple[list[Any], list[Any]]:
    """Describe arrays of which some are lazy, and give them back, the others as snapshots."""
    if out is not None:
        hint = "Store the lazy result instead, with dask.array.store or to_zarr."
        raise Refusal(TypeError, "out cannot be used with a Dask array", hint)
    descriptions, kept = [], list[Any]()
    for name, array in zip(function.arrays, arrays, strict=True):
        if isinstance(array, da.Array):
            check_array(name, array)
            descriptions.append(
                adopt(name, np.broadcast_to(np.zeros((), array.dtype), array.shape))[3]
            )
            kept.append(array)
            continue
        place, _, _, description = adopt(name, array)
        if place.gpu is not None:
            problem = f"{name} is on {place.gpu.name}, but Dask arrays are pooled on the CPU"
            raise Refusal(ValueError, problem)
        descriptions.append(description)
        host = to_numpy(name, array)
        kept.append(np.array(array if host.dtype == BFLOAT16 else host))
    return descriptions, kept


def pool_lazily(request: Request, arrays: list[Any], drawn: Any) -> Any:
    """`drawn` is the random samples and the generator, for windows that have them."""
    first, results, samples = request.arrays[0], request.results(interleaved=False), None
    dtypes = [external(result.dtype) for result in results]
    if drawn:
        samples = np.array(sampling.on_host((*first.planes, first.rank), *drawn))
    if not (first.spec.size and results[0].size):
        shape, chunks = results[0].shape, "auto" if results[0].size else -1
        zeros = [da.zeros(shape, dtype=dtype, chunks=chunks) for dtype in dtypes]
        return tuple(zeros) if len(zeros) > 1 else zeros[0]
    result = _graph(request, arrays, samples, dtypes[0])
    if len(dtypes) == 1:
        return result
    return _item(result, 0, "values", dtypes[0]), _item(result, 1, "indices", INT64)


def _is_local(request: Request) -> bool:
    """Tell whether a result depends only on its window. Indices may point anywhere in a plane."""
    return len(request.arrays) == 1 and not request.job.operator.spreads


def _graph(request: Request, given: list[Any], samples: Any, dtype: np.dtype) -> da.Array:
    """Give the array whose chunks are what `tasks.pool` returns."""
    job, first, function = request.job, request.arrays[0], request.subject[0]
    arrays = [settled(da.asarray(array)) for array in given]
    leader = next(i for i, array in enumerate(given) if isinstance(array, da.Array))
    planes, shares = _split(request, arrays[leader])
    described = job.operator.launch, vars(job.windows), job.options, job.return_indices
    facts = first.channels_last, request.check_indices, settings.choice
    token = tokenize(described, facts, arrays, samples, planes)
    name, graph = f"{function}-{token}", dict[Any, Any]()
    cutters = [
        Cutter(
            array, f"{function}-cut-{each.name}-{token}", partial(tasks.cut, function, each.name)
        )
        for array, each in zip(arrays, request.arrays, strict=True)
    ]
    for position, task_shares in combinations(shares):
        task_job, reads = job, [list(map(range, array.pooled)) for array in request.arrays]
        if _is_local(request):
            task_job = replace(job, windows=restrict(job.windows, task_shares))
            reads = [[share.inputs for share in task_shares]]
        if isinstance(task_job.windows, Excerpt):
            task_job = replace(task_job, operator=excerpt_operator(job) or job.operator)
        common = replace(request, job=task_job), settings.choice, job.windows.shape, task_shares
        for plane_position, task_planes in combinations(planes):
            key = _in_order(first, plane_position, position)
            cuts = [
                cutter.add_tasks(graph, key, _in_order(first, task_planes, read))
                for cutter, read in zip(cutters, reads, strict=True)
            ]
            places, parts = zip(*cuts, strict=True)
            task_samples = None if samples is None else samples[_slices(task_planes)]
            graph[(name, *key)] = (partial(tasks.pool, *common, task_samples, places), *parts)

    written = [[share.outputs for share in axis] for axis in shares]
    chunks = [tuple(map(len, axis)) for axis in _in_order(first, planes, written)]
    return from_tasks(name, graph, arrays, tuple(chunks), dtype)


def _split(request: Request, leader: da.Array) -> tuple[list[list[range]], list[list[Share]]]:
    """Divide the work along each axis that is not pooled, and along each that is."""
    first, job, last = request.arrays[0], request.job, request.results(interleaved=False)[-1]
    chunks = [leader.chunks[axis] for axis in first.axes]
    if _is_local(request):
        excerpts = excerpt_operator(job) is not None
        axes = enumerate(chunks[-first.rank :], -first.rank)
        shares = [split_pooled(job.windows, axis, sizes, excerpts) for axis, sizes in axes]
    else:
        sizes = zip(replace(first, spec=last).pooled, first.pooled, strict=True)
        shares = [[Share(range(written), range(read))] for written, read in sizes]
    return fit_planes(leader, chunks[: -first.rank], shares, last.dtype), shares


def fit_planes(
    leader: da.Array, chunks: Sequence[Shape], shares: Sequence[list[Share]], dtype: np.dtype
) -> list[list[range]]:
    """A task that takes more of a plane than a chunk holds makes up for it with fewer planes."""
    read = math.prod(max(len(share.inputs) for share in axis) for axis in shares)
    written = math.prod(max(len(share.outputs) for share in axis) for axis in shares)
    plane_bytes = max(read * leader.dtype.itemsize, written * dtype.itemsize)
    chunk_bytes = int(math.prod(map(max, leader.chunks))) * leader.dtype.itemsize
    budget = max(parse_bytes(dask.config.get("array.chunk-size")), 2 * chunk_bytes)
    return split_planes(chunks, budget // plane_bytes)


def _in_order(array: Planes, planes: Any, pooled: Any) -> list[Any]:
    """Put items for the axes of the planes, and for the pooled ones, in the array's order."""
    items, axes = [*planes, *pooled], array.axes
    return [items[axes.index(axis)] for axis in range(len(items))]


def check_array(name: str, array: da.Array) -> None:
    tasks.check_chunk(name, array._meta)
    if math.isnan(array.size):
        hint = f"Call {name}.compute_chunk_sizes() first."
        raise Refusal(ValueError, f"{name} has chunks of unknown size", hint)


def settled(array: Any) -> Any:
    """With query planning, an array's tasks get their names and chunks when it is optimized."""
    return array.optimize() if hasattr(array, "expr") else array


def combinations(axes: Sequence[Sequence[Any]]) -> Iterator[tuple[Shape, tuple[Any, ...]]]:
    """Yield every way to pick one item along each axis, after its position."""
    return zip(np.ndindex(*map(len, axes)), product(*axes), strict=True)


def _slices(box: Sequence[range]) -> tasks.Slices:
    return tuple(slice(axis.start, axis.stop) for axis in box)


def _item(pairs: da.Array, index: int, label: str, dtype: np.dtype) -> da.Array:
    """Take one half of each ``(values, indices)`` chunk."""
    function, token = pairs.name.rsplit("-", 1)
    name, take = f"{function}-{label}-{token}", operator.itemgetter(index)
    graph = {(name, *key): (take, (pairs.name, *key)) for key in np.ndindex(pairs.numblocks)}
    return from_tasks(name, graph, [pairs], pairs.chunks, dtype)


def from_tasks(
    name: str, graph: Any, sources: list[Any], chunks: tuple[Shape, ...], dtype: np.dtype
) -> da.Array:
    layers = HighLevelGraph.from_collections(name, graph, dependencies=sources)
    if not hasattr(da.Array, "expr"):
        return da.Array(layers, name, chunks, meta=np.empty((0,) * len(chunks), dtype))
    # With query planning, the public way from tasks to an array is the one that `persist` takes.
    like = da.empty(tuple(map(sum, chunks)), chunks=chunks, dtype=dtype, name=f"{name}-0")
    rebuild, arguments = like.__dask_postpersist__()
    aliases = {key: (name, *key[1:]) for key in flatten(like.__dask_keys__())}
    return rebuild(_NamedTasks(name, dict(layers) | aliases), *arguments)


class _NamedTasks(UserDict[Any, Any]):
    """Tasks whose name says all about them, which saves Dask from hashing each one."""

    def __init__(self, name: str, tasks: dict[Any, Any]) -> None:
        self.name, self.data = name, tasks

    def __dask_tokenize__(self) -> str:
        return self.name
