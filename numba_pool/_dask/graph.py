"""A call that plans tasks where another would run a kernel.

The operator runs as usual, on stand-ins that have the shape and the dtype of the caller's arrays
but take no memory. So its arguments are checked at once, and by the same code as always.
"""

import dataclasses
import math
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, product
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.utils import parse_bytes

from .._arrays import Array, View, adopt
from .._call import Call
from .._checks import Refusal
from .._control import settings
from .._dtypes import BFLOAT16, INT64, external
from .._layout import Shape, triple
from .._windows import Fractional, Windows
from . import tasks
from .splitting import Share, restrict, split_planes, split_pooled


class LazyCall(Call):
    def stand_in(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Keep the arrays among an operator's arguments, and give it stand-ins for them."""
        if arguments.get("out") is not None:
            hint = "Store the lazy result instead, with dask.array.store or to_zarr."
            raise Refusal(TypeError, "out cannot be used with a Dask array", hint)
        self.arrays: dict[str, Any] = {}
        for name in ("grad_output", "input", "indices"):  # the order in which kernels take them
            if name not in arguments:
                continue
            array = arguments[name]
            if isinstance(array, da.Array):
                _check(name, array)
                native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
                self.arrays[name], arguments[name] = array, _hollow(array.shape, native)
                continue
            place, view = adopt(name, array)
            if place.gpu is not None:
                problem = f"{name} is on {place.gpu.name}, but Dask arrays are pooled on the CPU"
                raise Refusal(ValueError, problem)
            self.arrays[name] = np.array(array if view.dtype == BFLOAT16 else view)  # a snapshot
        return arguments

    def _packed(self, view: View, dtype: np.dtype) -> View:
        return _hollow(view.shape, dtype)

    def result(self, out: Array, pooled: Shape, dtype: np.dtype, name: str = "out") -> View:
        self.returned.append((pooled, external(dtype)))
        return _hollow((*self.layout.kernel_shape[:2], *triple(pooled)), dtype)

    def run(
        self,
        operation: str,
        reference: Callable[..., None],
        inputs: tuple[View, ...],
        outputs: tuple[View, ...],
        windows: Windows,
        *options: Any,
    ) -> Any:
        pooled, dtype = self.returned[0]
        if not (inputs[0].size and outputs[0].size):
            shape, chunks = self.layout.shape_with(pooled), "auto" if outputs[0].size else -1
            results = [da.zeros(shape, dtype=dtype, chunks=chunks) for _, dtype in self.returned]
            return tuple(results) if self.with_indices else results[0]

        job = tasks.Job(
            name=self.name,
            rank=self.rank,
            channels_last=self.layout.channels_last,
            choice=settings.choice,
            operation=operation,
            reference=reference,
            options=options,
            plane=windows.shape,
            arguments=tuple((name, array.dtype) for name, array in self.arrays.items()),
            dtype=dtype,
            with_indices=self.with_indices,
            index_hint=self.suspects[2] if self.suspects else None,
        )
        samples = None
        if operation == "max" and isinstance(windows, Fractional):
            samples = inputs[1].reshape(*self.layout.planes, self.rank)
        result = self._plan(job, windows, samples)
        if not self.with_indices:
            return result
        return _item(result, 0, "values", dtype), _item(result, 1, "indices", INT64)

    def _plan(self, job: tasks.Job, windows: Windows, samples: np.ndarray | None) -> da.Array:
        """Give the array whose chunks are what `tasks.pool` returns."""
        forward = job.operation in ("max", "average", "lp")
        arrays = list(map(da.asarray, self.arrays.values()))
        planes, shares = self._split(windows, forward)
        # Only the fields: what a Windows has cached must not change the name.
        described = [getattr(windows, field.name) for field in dataclasses.fields(windows)]
        token = tokenize(vars(job) | {"reference": None}, arrays, described, samples, planes)
        name, graph = f"{self.name}-{token}", dict[Any, Any]()
        borders = [[[0, *accumulate(sizes)] for sizes in array.chunks] for array in arrays]

        def gather(number: int, box: list[range], key: list[int]) -> tuple[list[Any], list[Any]]:
            """Add tasks that cut a box from an array, so that only the box is kept or sent."""
            places, parts = [], []
            for chunk, shape, part, place in _overlaps(borders[number], box):
                places.append(place)
                parts.append((f"{self.name}-cut-{token}", number, *key, *chunk))
                cut = partial(tasks.cut, job, number, shape, part)
                graph[parts[-1]] = (cut, (arrays[number].name, *chunk))
            return places, parts

        for position, task_shares in _grid(shares):
            if forward:
                task_windows = restrict(windows, task_shares)
                reads = [[share.inputs for share in task_shares]]
            else:
                task_windows = windows
                reads = [list(map(range, self._apart(array.shape)[1])) for array in arrays]
            for plane_position, task_planes in _grid(planes):
                key = self._in_order(plane_position, position)
                boxes = enumerate(self._in_order(task_planes, read) for read in reads)
                places, parts = zip(*(gather(*box, key) for box in boxes), strict=True)
                task_samples = None if samples is None else samples[_slices(task_planes)]
                task = partial(tasks.pool, job, task_windows, task_shares, task_samples, places)
                graph[(name, *key)] = (task, *parts)

        written = [[share.outputs for share in axis] for axis in shares]
        chunks = [tuple(map(len, axis)) for axis in self._in_order(planes, written)]
        return _array(name, graph, arrays, tuple(chunks), job.dtype)

    def _split(
        self, windows: Windows, forward: bool
    ) -> tuple[list[list[range]], list[list[Share]]]:
        """Divide the work along each axis that is not pooled, and along each that is."""
        leader = next(array for array in self.arrays.values() if isinstance(array, da.Array))
        plane_chunks, pooled_chunks = self._apart(leader.chunks)
        if forward:
            axes = enumerate(pooled_chunks, -self.rank)
            shares = [split_pooled(windows, axis, chunks) for axis, chunks in axes]
        else:
            sizes = zip(self.returned[0][0], self.pooled, strict=True)
            shares = [[Share(range(written), range(read))] for written, read in sizes]

        # A task that takes more of a plane than a chunk holds makes up for it with fewer planes.
        read = math.prod(max(len(share.inputs) for share in axis) for axis in shares)
        written = math.prod(max(len(share.outputs) for share in axis) for axis in shares)
        plane_bytes = max(read * leader.itemsize, written * self.returned[-1][1].itemsize)
        chunk_bytes = int(math.prod(leader.chunksize)) * leader.itemsize
        budget = max(parse_bytes(dask.config.get("array.chunk-size")), 2 * chunk_bytes)
        return split_planes(plane_chunks, budget // plane_bytes), shares

    def _apart(self, per_axis: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """Sort one item per axis into those of the planes and those of the pooled axes."""
        items = [per_axis[axis] for axis in self.layout.axes]
        return items[: -self.rank], items[-self.rank :]

    def _in_order(self, planes: Any, pooled: Any) -> list[Any]:
        """Undo `_apart`."""
        items = [*planes, *pooled]
        return [items[self.layout.axes.index(axis)] for axis in range(len(items))]


def _check(name: str, array: da.Array) -> None:
    if hasattr(array, "expr"):  # Dask has no public way to make such an array from tasks
        hint = 'Set "array.query-planning" to False before importing dask.array.'
        raise Refusal(TypeError, f"{name} uses Dask's experimental query planning", hint)
    tasks.check_chunk(name, array._meta)
    if math.isnan(array.size):
        hint = f"Call {name}.compute_chunk_sizes() first."
        raise Refusal(ValueError, f"{name} has chunks of unknown size", hint)


def _hollow(shape: Shape, dtype: np.dtype) -> np.ndarray:
    return np.broadcast_to(np.zeros((), dtype), shape)


def _grid(axes: Sequence[Sequence[Any]]) -> Iterator[tuple[Shape, tuple[Any, ...]]]:
    """Yield every way to pick one item along each axis, after its position."""
    return zip(np.ndindex(*map(len, axes)), product(*axes), strict=True)


def _slices(box: Sequence[range]) -> tasks.Slices:
    return tuple(slice(axis.start, axis.stop) for axis in box)


def _overlaps(borders: list[list[int]], box: Sequence[range]) -> Iterator[tuple[Any, ...]]:
    """Yield each chunk in a box: its position, its shape, the part inside, and where that goes."""
    axes = []
    for edges, wanted in zip(borders, box, strict=True):
        touched = []
        for chunk in range(bisect_right(edges, wanted.start) - 1, bisect_left(edges, wanted.stop)):
            low, high = edges[chunk : chunk + 2]
            start, stop = max(low, wanted.start), min(high, wanted.stop)
            if start < stop:
                place = slice(start - wanted.start, stop - wanted.start)
                touched.append((chunk, high - low, slice(start - low, stop - low), place))
        axes.append(touched)
    return (tuple(zip(*chunk, strict=True)) for chunk in product(*axes))


def _item(pairs: da.Array, index: int, label: str, dtype: np.dtype) -> da.Array:
    """Take one half of each ``(values, indices)`` chunk."""
    function, token = pairs.name.split("-")
    name, take = f"{function}-{label}-{token}", operator.itemgetter(index)
    graph = {(name, *key): (take, (pairs.name, *key)) for key in np.ndindex(pairs.numblocks)}
    return _array(name, graph, [pairs], pairs.chunks, dtype)


def _array(
    name: str, graph: Any, sources: list[Any], chunks: tuple[Shape, ...], dtype: np.dtype
) -> da.Array:
    layers = HighLevelGraph.from_collections(name, graph, dependencies=sources)
    return da.Array(layers, name, chunks, meta=np.empty((0,) * len(chunks), dtype))
