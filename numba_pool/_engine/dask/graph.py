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

from .. import samples as sampling
from ..arrays.dtypes import BFLOAT16, INT64, external
from ..arrays.libraries import adopt
from ..arrays.transfer import to_numpy
from ..arrays.views import Shape
from ..errors import Refusal
from ..layout import Planes
from ..masks import is_masked, joined
from ..reduction import compiled_function
from ..request import Request
from ..settings import settings
from . import tasks
from .cutting import Cutter
from .excerpts import excerpt_job
from .splitting import Excerpt, Share, restrict, split_planes, split_pooled


def describe(
    names: Sequence[str], arrays: Sequence[Any], out: Any, masks: bool = False
) -> tuple[list[Any], list[Any]]:
    """Describe arrays of which some are lazy, and give them back, the others as snapshots.

    If the call takes `masks`, an array that declares one has a second description, of that.
    """
    if out is not None:
        hint = "Store the lazy result instead, with dask.array.store or to_zarr."
        raise Refusal(TypeError, "out cannot be used with a Dask array", hint)
    descriptions, kept = [], list[Any]()
    for name, array in zip(names, arrays, strict=True):
        if isinstance(array, da.Array):
            masked = masks and is_masked(array._meta)
            _check_array(name, array, array._meta.data if masked else array._meta)
            for dtype in [array.dtype, *[bool] * masked]:
                descriptions.append(
                    adopt(name, np.broadcast_to(np.zeros((), dtype), array.shape))[3]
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


def pool_lazily(request: Request, arrays: list[Any], extra: Any, split: Any = None) -> Any:
    """`extra` is the random samples and their generator, or the `args` of a user's function.

    The work is divided as the chunks of the first lazy array are, or those in `split`.
    """
    first, output = request.arrays[0], request.results()["output"]
    meta = np.empty((0,) * len(output.shape), external(output.dtype))
    if request.masked:
        meta = joined(arrays[0]._meta, meta, np.ma.nomask)
    if request.sampled:
        extra = np.array(sampling.on_host((*first.planes, first.rank), *extra))
    elif request.extra:  # a function that does not compile is refused now
        compiled_function(request.job.reduction, request.job.windows, first.dtype, request.masked)
        extra = extra.kept()
    if not (first.spec.size and output.size):
        chunks = "auto" if output.size else -1
        values = da.zeros(output.shape, dtype=meta.dtype, chunks=chunks, meta=meta)
        return (values, values.astype(INT64)) if request.job.return_indices else values
    result = _graph(request, arrays, extra, meta.dtype, split)
    if request.job.return_indices:
        return _item(result, 0, "values", meta.dtype), _item(result, 1, "indices", INT64)
    return result.map_blocks(np.ma.asanyarray, meta=meta) if request.masked else result


def _is_local(request: Request) -> bool:
    """Tell whether a result depends only on its window. Indices may point anywhere in a plane."""
    return len(request.arrays) == 1 + request.masked and not request.job.operator.spreads


def _graph(request: Request, given: list[Any], extra: Any, dtype: np.dtype, split: Any) -> da.Array:
    """Give the array whose chunks are what `tasks.pool` returns."""
    job, first, function = request.job, request.arrays[0], request.subject[0]
    arrays = [_settled(da.asarray(array)) for array in given]
    leader = next(i for i, array in enumerate(given) if isinstance(array, da.Array))
    planes, shares = _split(request, arrays[leader], split or arrays[leader].chunks)
    described = job.operator.launch, vars(job.windows), job.options, job.return_indices, dtype
    facts = first.pooled_axes, request.check_indices, settings.choice
    token = tokenize(described, facts, arrays, extra, planes)
    name, graph = f"{function}-{token}", dict[Any, Any]()
    named = list(zip(arrays, request.arrays, strict=False))  # a mask comes in its array's chunks
    cutters = [
        Cutter(array, f"{function}-cut-{each.name}-{token}", partial(tasks.cut, request, each.name))
        for array, each in named
    ]
    for position, task_shares in _combinations(shares):
        task_job, reads = job, [list(map(range, each.pooled)) for _, each in named]
        if _is_local(request):
            task_job = replace(job, windows=restrict(job.windows, task_shares))
            reads = [[share.inputs for share in task_shares]]
        if isinstance(task_job.windows, Excerpt):
            task_job = replace(excerpt_job(job) or job, windows=task_job.windows)
        common = replace(request, job=task_job), settings.choice, job.windows.shape, task_shares
        for plane_position, task_planes in _combinations(planes):
            key = _in_order(first, plane_position, position)
            cuts = [
                cutter.add_tasks(graph, key, _in_order(first, task_planes, read))
                for cutter, read in zip(cutters, reads, strict=True)
            ]
            places, parts = zip(*cuts, strict=True)
            task_extra = extra[_slices(task_planes)] if request.sampled else extra
            graph[(name, *key)] = (partial(tasks.pool, *common, task_extra, places), *parts)

    written = [[share.outputs for share in axis] for axis in shares]
    chunks = [tuple(map(len, axis)) for axis in _in_order(first, planes, written)]
    return _from_tasks(name, graph, arrays, tuple(chunks), dtype)


def _split(
    request: Request, leader: da.Array, split: Sequence[Shape]
) -> tuple[list[list[range]], list[list[Share]]]:
    """Divide the work along each axis that is not pooled, and along each that is."""
    first, job = request.arrays[0], request.job
    last = max(request.results().values(), key=lambda spec: spec.dtype.itemsize)
    chunks = [split[axis] for axis in first.axes]
    if _is_local(request):
        excerpts = excerpt_job(job) is not None
        axes = enumerate(chunks[-first.rank :], -first.rank)
        shares = [split_pooled(job.windows, axis, sizes, excerpts) for axis, sizes in axes]
    else:
        sizes = zip(replace(first, spec=last).pooled, first.pooled, strict=True)
        shares = [[Share(range(written), range(read))] for written, read in sizes]
    return _fit_planes(leader, chunks[: -first.rank], shares, last.dtype), shares


def _fit_planes(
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


def _check_array(name: str, array: da.Array, meta: Any) -> None:
    tasks.check_chunk(name, meta)
    if math.isnan(array.size):
        hint = f"Call {name}.compute_chunk_sizes() first."
        raise Refusal(ValueError, f"{name} has chunks of unknown size", hint)


def _settled(array: Any) -> Any:
    """With query planning, an array's tasks get their names and chunks when it is optimized."""
    return array.optimize() if hasattr(array, "expr") else array


def _combinations(axes: Sequence[Sequence[Any]]) -> Iterator[tuple[Shape, tuple[Any, ...]]]:
    """Yield every way to pick one item along each axis, after its position."""
    return zip(np.ndindex(*map(len, axes)), product(*axes), strict=True)


def _slices(box: Sequence[range]) -> tasks.Slices:
    return tuple(slice(axis.start, axis.stop) for axis in box)


def _item(pairs: da.Array, index: int, label: str, dtype: np.dtype) -> da.Array:
    """Take one half of each ``(values, indices)`` chunk."""
    function, token = pairs.name.rsplit("-", 1)
    name, take = f"{function}-{label}-{token}", operator.itemgetter(index)
    graph = {(name, *key): (take, (pairs.name, *key)) for key in np.ndindex(pairs.numblocks)}
    return _from_tasks(name, graph, [pairs], pairs.chunks, dtype)


def _from_tasks(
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
