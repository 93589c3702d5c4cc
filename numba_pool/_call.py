"""One call of a public function, from the caller's arrays to a kernel and back.

An operator reads its arrays through a `Call`, asks it for results, and has it run a kernel. What
the kernel gets is always ``(batch, channels, depth, height, width)``, aligned and native.
"""

import functools
import importlib
import importlib.machinery
import itertools
import math
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import _checks as check
from ._arrays import Array, Place, View, adopt
from ._checks import SHAPE, Refusal, show
from ._control import settings
from ._device import DeviceView
from ._dtypes import FLOAT32, FLOATS, HALVES, INT64, as_bits, describe
from ._indices import check_range
from ._layout import Layout, Shape, is_packed, layout_of, result_layout
from ._problem import Problem
from ._transfer import copy, is_regular
from ._windows import MAX_SIZE, Windows
from .launch import fill_zero

# Below both of these, "auto" keeps a CPU call on the reference kernel, which compiles sooner.
TUNED_SIZE = 2**18  # elements in the largest array
TUNED_READS = 2**20  # elements in all the windows together
HOT = 100  # calls, after which such a call is worth a tuned kernel, if that gives the same bits

# What a kernel is given for indices that are not wanted: on the CPU, and on a GPU.
NO_INDICES = np.empty((0,) * 5, INT64), DeviceView(0, (0,) * 5, (0,) * 5, INT64, None, None)


@functools.cache
def _tuned() -> Any:
    """Import the tuned kernels, without which the package is slower but still right."""
    name = f"{__package__}.tuned"
    found = importlib.machinery.PathFinder.find_spec(name, sys.modules[__package__].__path__)
    return found and importlib.import_module(name)


@functools.lru_cache(maxsize=1024)
def _counter(problem: Problem) -> Iterator[int]:
    return itertools.count()


class Call:
    place: Place
    layout: Layout  # of the first array, which the others must match
    pooled: Shape  # the sizes of its pooled axes
    # The array whose shape an error message quotes.
    subject = ""
    shape: Shape | None = None
    # Where indices are read and must be checked: they, the size of a plane, and a hint.
    suspects: tuple[View, int, str] | None = None
    with_indices = False
    warned = False
    # What `run` was asked, and the tuned function that did it, if one did.
    problem: Problem | None = None
    tuned: Any = None

    def __init__(self, name: str, rank: int) -> None:
        self.name, self.rank = name, rank
        self.read: list[tuple[str, View]] = []
        self.returned: list[Array] = []
        self.made: list[tuple[Shape, Shape, np.dtype]] = []  # shape, strides and dtype of each
        self.owed: list[tuple[Place, Array, View, View | None]] = []

    # ---- Arrays in

    def input(self, array: Array, channels_last: Any, name: str = "input") -> View:
        """Read the first array, which decides the device, the planes and the memory order."""
        self.place, view = adopt(name, array)
        self.subject, self.shape, rank = name, view.shape, self.rank
        if channels_last is None:
            channels_last = type(array) is not np.ndarray and _has_bands(array, view)
            if rank == 2 and not channels_last and _looks_like_photo(view.shape):
                self.warned = True
                warnings.warn(
                    f"{self.name}: {name} of shape {view.shape} looks like a photo, whose colours "
                    "would be pooled. Pass channels_last=True, or False if you mean it.",
                    stacklevel=5 if name == "grad_output" else 4,
                )
        else:
            channels_last = check.flag("channels_last", channels_last)
        if len(view.shape) < rank + channels_last:
            needs = f"{rank} to pool" + (" and one of channels" if channels_last else "")
            raise Refusal(ValueError, f"{name} of {SHAPE} has too few axes: it needs {needs}")
        self.layout = layout_of(view.shape, view.strides, rank, channels_last)
        self.pooled = self.layout.pooled
        if name == "input":
            self.refuse_empty_plane()
        self.read.append((name, view))
        return self._planes(view, self.layout)

    def refuse_empty_plane(self) -> None:
        if 0 in self.pooled:
            raise Refusal(ValueError, f"{self.subject} of {SHAPE} has a pooled axis of length 0")

    def gradient(self, grad_output: Array, channels_last: Any) -> View:
        """Read the first array of a backward function."""
        planes = self.input(grad_output, channels_last, "grad_output")
        if planes.dtype not in FLOATS:
            raise Refusal(TypeError, f"grad_output must hold floats, not {describe(planes.dtype)}")
        return planes

    def another(self, name: str, array: Array, pooled: Shape | None = None) -> View:
        """Read an array with the first one's planes and, if they are given, these pooled sizes."""
        view = self.same_device(name, array)[1]
        self._pooled_part(name, view.shape, pooled)
        self.read.append((name, view))
        layout = layout_of(view.shape, view.strides, self.rank, self.layout.channels_last)
        return self._planes(view, layout)

    def indices(
        self, array: Array, pooled: Shape | None, plane: Shape, check_indices: Any, hint: str = ""
    ) -> View:
        """Read indices into a plane of shape `plane`."""
        view = self.another("indices", array, pooled)
        if view.dtype.kind not in "iu":
            raise Refusal(TypeError, f"indices must hold integers, not {describe(view.dtype)}")
        if view.dtype == np.uint64:  # the same bits; those past 2**63 are outside either way
            view = view.view(INT64)
        if view.dtype != INT64 or self.place.gpu is not None:
            view = self._packed(view, INT64)
        if check.flag("check_indices", check_indices):
            self.suspects = view, math.prod(plane), hint
        return view

    def input_plane(self, input_shape: Any, name: str = "input_shape") -> Shape:
        """Read the `input_shape` of a backward function, and give its pooled sizes."""
        if not check.is_sequence(input_shape):
            raise Refusal(TypeError, f"input_shape must be a whole shape, not {show(input_shape)}")
        shape = tuple([check.integer("input_shape", size, 0, MAX_SIZE) for size in input_shape])
        pooled = self._pooled_part("input_shape", shape, None)
        if 0 in pooled:
            raise Refusal(ValueError, f"{name} has a pooled axis of length 0: {shape}")
        self.subject, self.shape = "the input", shape
        return pooled

    def expect(self, windows: Windows) -> None:
        """Refuse a `grad_output` that is not the shape of what these windows give."""
        if self.layout.pooled != windows.pooled:
            wanted = self.layout.shape_with(windows.pooled)
            problem = (
                f"grad_output has shape {self.layout.shape}, but pooling {SHAPE} gives {wanted}"
            )
            raise Refusal(ValueError, problem, "Pass the arguments that the forward call had.")

    def same_device(self, name: str, array: Array) -> tuple[Place, View]:
        place, view = adopt(name, array)
        if place.gpu is not self.place.gpu:
            there, here = (p.gpu.name if p.gpu else "the CPU" for p in (place, self.place))
            raise Refusal(ValueError, f"{name} is on {there}, but {self.read[0][0]} is on {here}")
        if place.gpu is not None:
            view.place = self.place  # one call, one stream
        return place, view

    def _pooled_part(self, name: str, shape: Shape, pooled: Shape | None) -> Shape:
        layout = self.layout
        end = len(shape) - layout.channels_last
        found = shape[end - self.rank : end]
        if len(shape) != len(layout.shape) or shape != layout.shape_with(pooled or found):
            where = "" if pooled else " outside the pooled axes"
            wanted = SHAPE if self.shape == layout.shape else f"shape {layout.shape}"
            other = f"{self.read[0][0]} of {wanted}{where}"
            raise Refusal(ValueError, f"{name} has shape {shape}, which must match {other}")
        return found

    def _planes(self, view: View, layout: Layout) -> View:
        """See an input as a kernel's five axes, copying it only if there is no other way."""
        if layout.kernel_strides is None or not is_regular(view):
            clean = result_layout(layout, layout.pooled, view.dtype.itemsize)
            dtype = view.dtype if view.dtype.isnative else view.dtype.newbyteorder("=")
            source, layout = view, clean
            view = self._scratch_as(clean, dtype)
            copy(source, view)
        view = _five_axes(view, layout)
        if self.place.gpu is None:
            view.setflags(False)  # Numba would compile writable and read-only inputs separately
        return view

    def _scratch_as(self, layout: Layout, dtype: np.dtype) -> View:
        return self.place.empty(layout.shape, layout.strides, dtype)[1]

    def _packed(self, view: View, dtype: np.dtype) -> View:
        """Give `view` as `dtype`, without gaps and in the call's memory order."""
        interleaved = self.layout.interleaved
        if view.dtype == dtype and is_packed(view.shape, view.strides, dtype.itemsize, interleaved):
            return view
        packed = self.place.scratch(view.shape, dtype, interleaved)
        copy(view, packed)
        if self.place.gpu is None:
            packed.setflags(False)
        return packed

    # ---- Arrays out

    def result(self, out: Array, pooled: Shape, dtype: np.dtype, name: str = "out") -> View:
        """Give a view without gaps for a kernel to fill: of a new array, or on behalf of `out`."""
        layout = result_layout(self.layout, pooled, dtype.itemsize)
        if out is None:
            array, view = self.place.empty(layout.shape, layout.strides, dtype)
            self.returned.append(array)
            self.made.append((layout.shape, layout.strides, dtype))
            return _five_axes(view, layout)

        place, view = self.same_device(name, _writable(name, out))
        if place.gpu is None and not view.flags.writeable:
            raise Refusal(ValueError, f"{name} is read-only")
        if view.shape != layout.shape:
            raise Refusal(ValueError, f"{name} must have shape {layout.shape}, not {view.shape}")
        if view.dtype not in (dtype, dtype.newbyteorder()):
            problem = f"{name} must have dtype {describe(dtype)}, not {describe(view.dtype)}"
            raise Refusal(ValueError, problem)
        if _repeats_itself(view):
            raise Refusal(ValueError, f"{name} is a broadcast view, whose elements overlap")
        for other_name, other in self.read:
            if _overlap(view, other):
                raise Refusal(ValueError, f"{name} overlaps {other_name} in memory")
        self.read.append((name, view))
        self.returned.append(out)

        pairs = zip(view.shape, view.strides, layout.strides, strict=True)
        direct = is_regular(view) and all(size == 1 or a == b for size, a, b in pairs)
        stand_in = None if direct else self._scratch_as(layout, dtype)
        self.owed.append((place, out, view, stand_in))
        return _five_axes(view if direct else stand_in, layout)

    def max_results(
        self, out: Any, pooled: Shape, dtype: np.dtype, return_indices: Any
    ) -> tuple[View, View]:
        """Give views for values and for indices. Unwanted indices are an empty array."""
        if not check.flag("return_indices", return_indices):
            return self.result(out, pooled, dtype), NO_INDICES[self.place.gpu is not None]
        self.with_indices = True
        if out is None:
            return self.result(None, pooled, dtype), self.result(None, pooled, INT64)
        if not isinstance(out, tuple | list) or len(out) != 2 or out[0] is None or out[1] is None:
            raise Refusal(TypeError, "with return_indices=True, out must be (values, indices)")
        return self.result(out[0], pooled, dtype, "out[0]"), self.result(
            out[1], pooled, INT64, "out[1]"
        )

    # ---- The kernel

    def run(
        self,
        operation: str,
        reference: Callable[..., None],
        inputs: tuple[View, ...],
        outputs: tuple[View, ...],
        windows: Windows,
        *options: Any,
    ) -> Any:
        """Fill the outputs, and return what the caller is owed.

        `operation` names the job for the tuned kernels. If none takes it, this calls
        ``reference(*inputs, *outputs, windows, *options)``.
        """
        read, written = inputs[0].size, outputs[0].size
        if not (read and written):
            if written:
                fill_zero(as_bits(outputs[0]))
        elif (tuned := self._pick(operation, inputs, outputs, windows, options)) is None:
            self._check_indices()
            self._run_reference(reference, inputs, outputs, (windows, *options))
        else:
            # A tuned CPU kernel notices stray indices as it goes, which saves a pass over them.
            # That is too late for `out`, which a refused call must leave untouched.
            if self.owed or self.place.gpu is not None:
                self._check_indices()
            if tuned(*[self._packed(view, view.dtype) for view in inputs], *outputs):
                self._check_indices()

        for place, array, view, stand_in in self.owed:
            if stand_in is not None:
                copy(stand_in, view)
            place.written(array)
        return tuple(self.returned) if self.with_indices else self.returned[0]

    def _pick(
        self,
        operation: str,
        inputs: tuple[View, ...],
        outputs: tuple[View, ...],
        windows: Windows,
        options: tuple[Any, ...],
    ) -> Any:
        choice, on_gpu = settings.choice, self.place.gpu is not None
        if choice == "reference":
            return None
        batches, channels = inputs[0].shape[:2]
        dtypes = tuple([view.dtype for view in inputs + outputs])
        planes = batches, channels, self.layout.interleaved
        flags = self.with_indices, self.suspects is None
        self.problem = Problem(operation, on_gpu, *planes, dtypes, *flags, windows, options)
        small = max(inputs[0].size, outputs[0].size) < TUNED_SIZE
        small = small and batches * channels * windows.reads < TUNED_READS
        if choice == "tuned" or on_gpu or not small:
            self.tuned = _tuned() and _tuned().plan(self.problem)
        elif next(_counter(self.problem)) >= HOT:
            self.tuned = _tuned() and _tuned().plan_same_bits(self.problem)
        return self.tuned

    def _check_indices(self) -> None:
        if self.suspects is not None:
            check_range(*self.suspects)

    def _run_reference(
        self,
        reference: Callable[..., None],
        inputs: tuple[View, ...],
        outputs: tuple[View, ...],
        rest: tuple[Any, ...],
    ) -> None:
        """Run a reference kernel. They know no 16-bit floats, and get float32 copies instead."""
        result = outputs[0]
        if result.dtype not in HALVES and inputs[-1].dtype not in HALVES:
            return reference(*inputs, *outputs, *rest)
        wide = [self._packed(v, FLOAT32) if v.dtype in HALVES else v for v in inputs]
        if result.dtype not in HALVES:
            return reference(*wide, *outputs, *rest)
        unrounded = self.place.scratch(result.shape, FLOAT32, self.layout.interleaved)
        reference(*wide, unrounded, *outputs[1:], *rest)
        copy(unrounded, result)


def _five_axes(view: View, layout: Layout) -> View:
    if not isinstance(view, np.ndarray):
        return view.restride(layout.kernel_shape, layout.kernel_strides)
    if layout.channels_last:
        view = view.transpose(layout.axes)
    return view.reshape(layout.kernel_shape)


def _has_bands(array: Array, view: View) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(array, pillow.Image) and view.ndim == 3


def _looks_like_photo(shape: Shape) -> bool:
    return len(shape) >= 3 and shape[-1] in (3, 4) and min(shape[-3:-1]) >= 16


def _writable(name: str, out: Array) -> Array:
    """Refuse an `out` that would be converted, since only the copy would be filled."""
    marks = ("data_ptr", "__cuda_ndarray__", "__cuda_array_interface__")
    if not isinstance(out, np.ndarray) and not any(hasattr(out, mark) for mark in marks):
        hint = "It is filled in place, which a list or a lazy array cannot be."
        raise Refusal(TypeError, f"{name} must be an array, not {type(out).__name__}", hint)
    return out


def _repeats_itself(view: View) -> bool:
    """Tell whether some axis steps by less than the axes inside it reach."""
    reach = view.dtype.itemsize
    for stride, size in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if size > 1:
            if stride < reach:
                return view.size > 0
            reach += stride * (size - 1)
    return False


def _overlap(first: View, second: View) -> bool:
    if isinstance(first, np.ndarray) != isinstance(second, np.ndarray):
        return False
    if not isinstance(first, np.ndarray):
        first, second = first.addresses(), second.addresses()
    try:
        return np.shares_memory(first, second, max_work=10_000)  # type: ignore[call-arg, arg-type]
    except np.exceptions.TooHardError:
        return True
