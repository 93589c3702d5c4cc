"""Turn a call into a graph of tasks.

Its arguments are checked at once, against the shapes and dtypes of its arrays, and by the same code
as always. Each task then plans and runs the same job on a part of the windows.
"""

import math
import operator
import sys
from collections import UserDict
from collections.abc import Callable, Iterator, Sequence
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

from ..arrays.dtypes import BFLOAT16, BOOL, INT64, external
from ..arrays.libraries import Array, Described, adopt, described
from ..arrays.masks import is_masked, joined
from ..arrays.transfer import to_numpy
from ..arrays.views import Shape, Spec
from ..errors import Refusal
from ..layout import Planes
from ..request import SECOND, Reader, Request
from ..samples import Samples, on_host
from ..settings import settings
from . import tasks
from .cutting import Cutter
from .excerpts import share_of, takes_excerpts
from .splitting import Share, split_planes, split_pooled


def read_lazily(read: Reader, arrays: dict[str, Array], out: Any) -> tuple[Request, list[Array]]:
    """Make the request for arrays of which some are lazy. Give them back, the others as copies.

    A masked array comes with an input called "mask", which only says that the result is masked.
    """
    if out is not None:
        hint = "Store the lazy result instead, with dask.array.store or to_zarr."
        raise Refusal(TypeError, "out cannot be used with a Dask array", hint)
    descriptions = {
        name: _describe(name, array, "mask" in arrays)
        for name, array in arrays.items()
        if name != "mask"
    }
    (first, home), *others = descriptions.items()
    for name, each in others:
        if each.on_gpu != home.on_gpu and not (name in SECOND and home.on_gpu):
            there, here = ("a GPU" if one.on_gpu else "the CPU" for one in (each, home))
            raise Refusal(ValueError, f"{name} is on {there}, but {first} is on {here}")
    kept = [_snapshot(name, arrays[name], len(home.spec.shape)) for name in descriptions]
    if "mask" in arrays:
        descriptions["mask"] = Described(replace(home.spec, dtype=BOOL), on_gpu=False)
    return read(descriptions), kept


def pool_lazily(call: Callable[..., Any], request: Request, arrays: list[Array], extra: Any) -> Any:
    """Give the lazy result, whose tasks each make a `call` of their own.

    `extra` is the random samples and their generator, or the `args` of a user's function.
    """
    first, output = request.first, request.results()["output"]
    source = da.utils.meta_from_array(arrays[0])
    like = source if request.on_gpu else np.empty(0)
    meta = np.empty((0,) * len(output.shape), external(output.dtype), like=like)
    if request.masked:
        meta = joined(source, meta, np.ma.nomask)
    if request.sampled:
        try:
            extra = np.array(on_host((*first.planes, first.rank), *extra))
        except Refusal as refusal:
            raise refusal.error(*request.subject) from None
    elif request.extra:
        extra = extra.kept()
    if not (first.spec.size and output.size):
        chunks = "auto" if output.size else -1
        values = da.zeros(output.shape, dtype=meta.dtype, chunks=chunks, meta=meta)
        return (values, values.astype(INT64)) if request.job.return_indices else values
    result = _graph(call, request, arrays, extra, meta)
    if request.job.return_indices:
        return _item(result, 0, "values", meta), _item(result, 1, "indices", meta.astype(INT64))
    return result.map_blocks(np.ma.asanyarray, meta=meta) if request.masked else result


def _describe(name: str, array: Array, takes_masks: bool) -> Described:
    is_lazy = isinstance(array, da.Array)
    sample = array._meta if is_lazy else array
    if (takes_masks or name in SECOND) and is_masked(sample):
        sample = sample.data
    if not is_lazy:
        return described(adopt(name, sample)[3])
    on_gpu = tasks.check_chunk(name, sample)
    if math.isnan(array.size):
        hint = f"Call {name}.compute_chunk_sizes() first."
        raise Refusal(ValueError, f"{name} has chunks of unknown size", hint)
    dtype = described(adopt(name, sample)[3]).spec.dtype
    return Described(Spec(array.shape, (0,) * array.ndim, dtype), on_gpu)


def _snapshot(name: str, array: Array, ndim: int) -> Array:
    """Copy an array that is not lazy, so that a later change to it does not count."""
    if not isinstance(array, da.Array):
        if adopt(name, array.data if is_masked(array) else array)[0].gpu is not None:
            if "cupy" not in sys.modules:
                raise Refusal(TypeError, f"{name} must be a CuPy array to join a Dask array")
            array = sys.modules["cupy"].asarray(array)
        elif not is_masked(array):
            host = to_numpy(name, array)
            array = np.asarray(array) if host.dtype == BFLOAT16 else host
        if name in SECOND:  # a broadcast view is not expanded
            array = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
        array = array.copy()
    return array[(None,) * (ndim - array.ndim)] if array.ndim < ndim else array


def _is_local(request: Request) -> bool:
    """Tell whether a result depends only on its window. Indices may point anywhere in a plane."""
    follows_indices = any(array.name == "indices" for array in request.inputs)
    return not (follows_indices or request.job.operator.spreads)


def _graph(
    call: Callable[..., Any], request: Request, given: list[Array], extra: Any, meta: Array
) -> da.Array:
    """Give the array whose chunks are what `tasks.pool` returns."""
    job, first, function = request.job, request.first, request.subject[0]
    arrays = [
        _settled(each if isinstance(each, da.Array) else da.from_array(each, asarray=False))
        for each in given
    ]
    leader = next(i for i, array in enumerate(given) if isinstance(array, da.Array))
    planes, shares = _split(request, arrays[leader])
    described = job.operator.launch, vars(job.windows), job.options, job.return_indices, job.anchor
    facts = first.pooled_axes, request.check_indices, settings.choice, meta.dtype
    token = tokenize(described, facts, arrays, extra, planes)
    name, graph = f"{function}-{token}", dict[Any, Any]()
    named = list(zip(arrays, request.inputs, strict=False))  # a mask comes in its array's chunks
    cutters = [
        Cutter(array, f"{function}-cut-{each.name}-{token}", partial(tasks.cut, request, each.name))
        for array, each in named
    ]
    for position, task_shares in _combinations(shares):
        task_job, reads = job, [list(map(range, each.pooled)) for _, each in named]
        if _is_local(request):
            task_job = share_of(job, task_shares)
            reads = [[share.inputs for share in task_shares]] * len(named)
        common = (
            replace(request, job=task_job, warning=""),
            settings.choice,
            job.windows.shape,
            task_shares,
        )
        for plane_position, task_planes in _combinations(planes):
            key, cuts = _in_order(first, plane_position, position), []
            for cutter, read, (array, each) in zip(cutters, reads, named, strict=True):
                box = _in_order(first, task_planes, read)
                if each.name in SECOND:
                    box = [range(1) if n == 1 else r for n, r in zip(array.shape, box, strict=True)]
                cuts.append(cutter.add_tasks(graph, key, box))
            targets, parts = zip(*cuts, strict=True)
            task_extra = Samples(extra[_slices(task_planes)]) if request.sampled else extra
            graph[(name, *key)] = (partial(tasks.pool, call, *common, task_extra, targets), *parts)

    written = [[share.outputs for share in axis] for axis in shares]
    chunks = [tuple(map(len, axis)) for axis in _in_order(first, planes, written)]
    return _from_tasks(name, graph, arrays, tuple(chunks), meta)


def _split(request: Request, leader: da.Array) -> tuple[list[list[range]], list[list[Share]]]:
    """Divide the work along each axis that is not pooled, and along each that is.

    It follows the chunks of the `leader`, except along an axis where that is broadcast.
    """
    first, windows = request.first, request.job.windows
    last = max(request.results().values(), key=lambda spec: spec.dtype.itemsize)
    chunks = [
        leader.chunks[axis] if leader.shape[axis] == first.shape[axis] else (first.shape[axis],)
        for axis in first.axes
    ]
    if _is_local(request):
        pooled = zip(windows.axes[-first.rank :], chunks[-first.rank :], strict=True)
        shares = [split_pooled(axis, sizes, takes_excerpts(request)) for axis, sizes in pooled]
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


def _settled(array: Any) -> Any:
    """With query planning, an array's tasks get their names and chunks when it is optimized."""
    return array.optimize() if hasattr(array, "expr") else array


def _combinations(axes: Sequence[Sequence[Any]]) -> Iterator[tuple[Shape, tuple[Any, ...]]]:
    """Yield every way to pick one item along each axis, after its position."""
    return zip(np.ndindex(*map(len, axes)), product(*axes), strict=True)


def _slices(box: Sequence[range]) -> tasks.Slices:
    return tuple(slice(axis.start, axis.stop) for axis in box)


def _item(pairs: da.Array, index: int, label: str, meta: Array) -> da.Array:
    """Take one half of each ``(values, indices)`` chunk."""
    function, token = pairs.name.rsplit("-", 1)
    name, take = f"{function}-{label}-{token}", operator.itemgetter(index)
    graph = {(name, *key): (take, (pairs.name, *key)) for key in np.ndindex(pairs.numblocks)}
    return _from_tasks(name, graph, [pairs], pairs.chunks, meta)


def _from_tasks(
    name: str, graph: Any, sources: list[Any], chunks: tuple[Shape, ...], meta: Array
) -> da.Array:
    layers = HighLevelGraph.from_collections(name, graph, dependencies=sources)
    if not hasattr(da.Array, "expr"):
        return da.Array(layers, name, chunks, meta=meta)
    # With query planning, the public way from tasks to an array is the one that `persist` takes.
    like = da.empty(
        tuple(map(sum, chunks)), chunks=chunks, dtype=meta.dtype, meta=meta, name=f"{name}-0"
    )
    rebuild, arguments = like.__dask_postpersist__()
    aliases = {key: (name, *key[1:]) for key in flatten(like.__dask_keys__())}
    return rebuild(_NamedTasks(name, dict(layers) | aliases), *arguments)


class _NamedTasks(UserDict[Any, Any]):
    """Tasks whose name says all about them, which saves Dask from hashing each one."""

    def __init__(self, name: str, tasks: dict[Any, Any]) -> None:
        self.name, self.data = name, tasks

    def __dask_tokenize__(self) -> str:
        return self.name
