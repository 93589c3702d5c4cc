"""Ways to store the same values in memory."""

import numpy as np
from cases import call


def _filled(view, array):
    view[...] = array
    return view


def _sliced(array):
    padded = np.ones([2 * size + 1 for size in array.shape], array.dtype)
    return _filled(padded[(slice(1, None, 2),) * array.ndim], array)


def _cropped(array):
    padded = np.ones([size + 1 for size in array.shape], array.dtype)
    return _filled(padded[(slice(1, None),) * array.ndim], array)


def _offset(array):
    return _filled(np.ones(array.size + 1, array.dtype)[1:].reshape(array.shape), array)


def _unaligned(array):
    return _filled(np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), 1), array)


def _read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def _big_endian(array):
    return array if array.dtype.kind == "V" else array.astype(array.dtype.newbyteorder(">"))


def stored_channels_last(array):
    if array.ndim < 3:
        return array
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


LAYOUTS = {
    "sliced": _sliced,
    "cropped": _cropped,
    "offset": _offset,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "fortran": np.asfortranarray,
    "channels-last": stored_channels_last,
}
# A device array cannot be any of these.
HOST_LAYOUTS = LAYOUTS | {
    "read-only": _read_only,
    "unaligned": _unaligned,
    "big-endian": _big_endian,
}


def stored(layout, arguments):
    """Return the named arguments with `layout` applied to the input, gradient and indices."""
    names = {"input", "grad_output", "indices"} & set(arguments)
    return arguments | {name: layout(arguments[name]) for name in sorted(names)}


def channels_last_call(library, name, arguments, rank, layout=np.ascontiguousarray):
    """Make a channels-first call through `channels_last=True`, and move the channels back."""
    channel = -rank - 1
    arguments = stored(lambda array: layout(np.moveaxis(array, channel, -1)), arguments)
    if "input_shape" in arguments:
        shape = arguments["input_shape"]
        arguments["input_shape"] = (*shape[:channel], *shape[-rank:], shape[channel])
    result = call(library, name, arguments | {"channels_last": True})
    if isinstance(result, tuple):
        return tuple(np.moveaxis(part, -1, channel) for part in result)
    return np.moveaxis(result, -1, channel)
