"""The `args` of a user's function. They reach any kernel as one array of 8-byte words.

A number is one word. An array is its address, then its shape, then its strides.
"""

import numbers
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

from ..._engine.arrays.dtypes import FLOAT32, HALVES, INT64, native
from ..._engine.arrays.libraries import HOST, Found, Place, adopt, view_of
from ..._engine.arrays.transfer import plan_copy, to_numpy, upload
from ..._engine.arrays.views import Spec, View, packed
from ..._engine.devices.reads import digest
from ..._engine.errors import Refusal, show

_NO_WORDS = packed((0,), INT64)


class Kind(NamedTuple):
    """All that compiled code knows of an argument. A number has no `rank`."""

    dtype: str
    rank: int | None

    @property
    def words(self) -> int:
        return 1 + 2 * (self.rank or 0)

    @property
    def numba_type(self) -> Any:
        element = numba.from_dtype(np.dtype(self.dtype))
        if self.rank is None:
            return element
        return numba.types.Array(element, self.rank, "A", readonly=True)


class Arguments:
    """The values of `args`. `arrays` holds those that are arrays, by name."""

    def __init__(self, args: Sequence[Any]) -> None:
        if not isinstance(args, tuple | list):
            problem = f"args must be a tuple of numbers and arrays, not {show(args)}"
            raise Refusal(TypeError, problem, "For one value, write args=(value,).")
        self._values = {f"args[{n}]": _read(f"args[{n}]", value) for n, value in enumerate(args)}
        self.arrays: dict[str, Found] = {
            name: value for name, value in self._values.items() if isinstance(value, tuple)
        }

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(map(_kind_of, self._values.values()))

    def pack(self, place: Place) -> View:
        """Spell the values on the device of `place`. They are valid while the result lives."""
        if not self._values:
            return View(_NO_WORDS, place, 0, None)
        words, views = [], []
        for name, value in self._values.items():
            if name in self.arrays:
                views.append(view := _beside(place, name, view_of(value)))
                words += [view.pointer, *view.shape, *view.spec.strides]
            else:
                words += struct.unpack("q", _widened(value).tobytes())
        table = upload(place, np.array(words, INT64))
        return View(table.spec, place, table.pointer, (table.owner, views))

    def kept(self) -> "Arguments":
        """Copy the values for work that is done later, on the host, perhaps by another process."""
        return Arguments([value.copy() for value in self._on_host()])

    def _on_host(self) -> list[Any]:
        return [
            _beside(HOST, name, _downloaded(name, value)).numpy() if name in self.arrays else value
            for name, value in self._values.items()
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return Arguments, (self._on_host(),)

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        contents = [(value.shape, digest(value.tobytes())) for value in self._on_host()]
        return __name__, repr(self.kinds), contents


def _read(name: str, value: Any) -> Any:
    """Give a NumPy scalar of the type that the function will see, or an adopted array."""
    if isinstance(value, bool | np.bool_):
        return np.bool_(value)
    if isinstance(value, np.float32 | np.uint64):
        return value
    if isinstance(value, numbers.Integral) and not isinstance(value, np.timedelta64):
        if not -(2**63) <= int(value) < 2**64:
            raise Refusal(ValueError, f"{name} does not fit in 64 bits")
        return np.int64(int(value)) if int(value) < 2**63 else np.uint64(int(value))
    if isinstance(value, numbers.Real) and not isinstance(value, np.timedelta64):
        return np.float64(float(value))
    if value is None or callable(value) or isinstance(value, str | bytes | dict | numbers.Number):
        hint = "Bind other values to the function with functools.partial."
        problem = f"{name} must be a real number or an array, not {show(value)}"
        raise Refusal(TypeError, problem, hint)
    return adopt(name, value)


def _downloaded(name: str, array: Found) -> View:
    place, _, owner, _ = array
    return view_of(array) if place.gpu is None else upload(HOST, to_numpy(name, owner))


def _widened(number: np.generic) -> np.generic:
    return number.astype({"b": np.int64, "f": np.float64}.get(number.dtype.kind, number.dtype))


def _kind_of(value: Any) -> Kind:
    if isinstance(value, np.generic):
        return Kind(value.dtype.str, None)
    view = view_of(value)
    return Kind(_seen_as(view.dtype).str, len(view.shape))


def _seen_as(dtype: np.dtype) -> np.dtype:
    return FLOAT32 if native(dtype) in HALVES else native(dtype)


def _beside(place: Place, name: str, view: View) -> View:
    """Give an array as compiled code can read it on the device of `place`."""
    gpu, spec = view.place.gpu, packed(view.shape, _seen_as(view.dtype))
    if gpu is not None and gpu is not place.gpu:
        windows = "the CPU" if place.gpu is None else place.gpu.name
        raise Refusal(ValueError, f"{name} is on {gpu.name}, but the windows are on {windows}")
    uploading = gpu is not place.gpu
    if uploading or not view.spec.regular or view.dtype != spec.dtype:
        copy = (HOST if gpu is None else place).scratch(spec)
        # The copy is queued where the call's work is.
        source = View(view.spec, copy.place, view.pointer, view.owner)
        plan_copy(view.spec, spec, gpu is not None)(source, copy)
        view = View(spec, copy.place, copy.pointer, (copy.owner, view.owner))
    return upload(place, view.numpy()) if uploading else view


@intrinsic
def load_argument(typing: Any, words: Any, at: Any, wanted: Any) -> Any:
    """Make the value of type `wanted` that starts at ``words[at]``."""
    kind = wanted.instance_type

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        first = given[0]
        if isinstance(words, numba.types.Array):
            first = context.make_array(words)(context, builder, first).data

        def word(place: int) -> Any:
            return builder.load(builder.gep(first, [builder.add(given[1], given[1].type(place))]))

        if not isinstance(kind, numba.types.Array):
            wide = numba.float64 if isinstance(kind, numba.types.Float) else numba.int64
            number = builder.bitcast(word(0), context.get_value_type(wide))
            return context.cast(builder, number, wide, kind)
        array = context.make_array(kind)(context, builder)
        shape = [word(1 + axis) for axis in range(kind.ndim)]
        strides = [word(1 + kind.ndim + axis) for axis in range(kind.ndim)]
        data, size = builder.inttoptr(word(0), array.data.type), as_dtype(kind.dtype).itemsize
        populate_array(array, data, shape, strides, size, None)
        return array._getvalue()

    return kind(words, numba.int64, wanted), emit


def read_argument(words: Any, at: int, wanted: Any) -> Any:
    """Do `load_argument` in Python, for the simulator and for ``NUMBA_DISABLE_JIT``."""
    if not isinstance(wanted, numba.types.Array):
        dtype = as_dtype(wanted)
        return np.int64(words[at]).view(np.float64 if dtype.kind == "f" else INT64).astype(dtype)
    address, *sizes = (int(words[at + place]) for place in range(1 + 2 * wanted.ndim))
    spec = Spec(tuple(sizes[: wanted.ndim]), tuple(sizes[wanted.ndim :]), as_dtype(wanted.dtype))
    return View(spec, HOST, address, None).numpy(read_only=True)
