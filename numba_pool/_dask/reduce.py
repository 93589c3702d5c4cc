"""`reduce_windows` as a graph of tasks, each of which reduces the windows that begin in a chunk."""

from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize

from .._backend.dtypes import external
from .._backend.errors import Refusal
from .._backend.settings import setting, settings
from .._reduce.functions import compiled
from .._reduce.plan import NAME, Request
from .._reduce.running import is_masked, run_request
from . import graph as graphs
from . import tasks
from .cutting import Cutter
from .splitting import Share, restrict, split_pooled


def stand_in(array: da.Array) -> np.ndarray:
    """Give an array that is described as the lazy one would be, and takes no memory."""
    masked = is_masked(array._meta)
    graphs.check_array("array", array.map_blocks(np.ma.getdata) if masked else array)
    zeros = np.broadcast_to(np.zeros((), array.dtype), array.shape)
    return np.ma.MaskedArray(zeros) if masked else zeros


def reduce_lazily(request: Request, array: da.Array) -> da.Array:
    reduction, dtype = request.reduction, external(request.reduction.target)
    if not reduction.reducer.name:  # one that does not compile is refused now
        compiled(reduction.reducer.function, reduction.source, len(request.along), False)
    meta = (np.ma.empty if reduction.masked else np.empty)((0,) * array.ndim, dtype)
    if 0 in request.out_shape:
        return da.zeros(request.out_shape, dtype=dtype, chunks=-1, meta=meta)

    array = graphs.settled(array)
    pooled = {
        axis: split_pooled(each, -1, array.chunks[axis]) for axis, each in request.along.items()
    }
    others = [sizes for axis, sizes in enumerate(array.chunks) if axis not in pooled]
    planes = iter(graphs.fit_planes(array, others, list(pooled.values()), dtype))
    shares = [
        pooled.get(axis) or [Share(part, part) for part in next(planes)]
        for axis in range(array.ndim)
    ]
    parts_of = {
        axis: [restrict(windows, [share]) for share in shares[axis]]
        for axis, windows in request.along.items()
    }
    windows = {axis: vars(each) for axis, each in request.along.items()}
    chunks = tuple(tuple(len(share.outputs) for share in axis) for axis in shares)
    token = tokenize(array, windows, reduction, settings.choice, chunks)
    name, graph = f"{NAME}-{token}", dict[Any, Any]()
    cutter = Cutter(array, f"{NAME}-cut-{token}", _cut)
    for key, task_shares in graphs.combinations(shares):
        places, parts = cutter.add_tasks(graph, key, [share.inputs for share in task_shares])
        task = replace(request, along={axis: each[key[axis]] for axis, each in parts_of.items()})
        graph[(name, *key)] = (partial(_reduce, task, settings.choice, places), parts)
    result = graphs.from_tasks(name, graph, [array], chunks, dtype)
    return result.map_blocks(np.ma.asanyarray, meta=meta) if reduction.masked else result


def _cut(dtype: np.dtype, shape: tuple[int, ...], part: tasks.Slices, chunk: Any) -> np.ndarray:
    if not is_masked(chunk):
        return tasks.cut(NAME, "array", dtype, shape, part, chunk)
    data = tasks.cut(NAME, "array", dtype, shape, part, chunk.data)
    return np.ma.MaskedArray(data, np.ma.getmaskarray(chunk[part]).copy())


def _reduce(request: Request, choice: str, places: list[tasks.Slices], parts: list[Any]) -> Any:
    block = tasks.join(places, [np.asarray(part) for part in parts])
    try:
        if request.reduction.masked or any(map(is_masked, parts)):  # declared or not
            if not request.reduction.reducer.name:
                raise Refusal(TypeError, "a function of your own cannot take a masked array")
            masks = tasks.join(places, list(map(np.ma.getmaskarray, parts)))
            block = np.ma.MaskedArray(block, masks)
        with setting("most_threads", 1):  # Dask already runs one task on each core
            return run_request(request, choice, block)
    except Refusal as refusal:
        raise refusal.error(NAME) from None
