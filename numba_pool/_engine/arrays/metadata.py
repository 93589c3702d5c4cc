"""What a wrapper says about its numbers: a unit, a fill value, a packing, an alpha band, laziness.

`np.asarray` drops all of these without a word. Our rule is that a call honours them or is refused.
`reduce_windows` and `moving` honour them by taking the wrapper off first (`_statistics/wrappers`).
Any array that still says something when it is about to be read is refused by `check_bare`.

A library's objects are recognised by the names of their classes, so that no library is imported.
"""

import base64
import functools
import re
import struct
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ..errors import Refusal, show

Wrapped = Any  # an object of a library that we do not import, and whose types we cannot name
Attributes = Mapping[Hashable, Any]

# The first two are the CF conventions'. rioxarray reads the others too.
FILL_ATTRIBUTES = "_FillValue", "missing_value", "fill_value", "nodata", "nodatavals"
# With the value that means no packing. rioxarray writes the plurals if the bands differ.
PACKING_ATTRIBUTES = {"scale_factor": 1, "add_offset": 0, "scales": 1, "offsets": 0}

# Objects that stand for values still to be computed, and the call that works with each.
_DEFERRED = {
    r"dask\.\w*(GroupBy|Rolling|Resampler)": "Pass the column's to_dask_array(lengths=True).",
    r"dask\.(Series|DataFrame|Index)": "Pass its to_dask_array(lengths=True), which stays lazy.",
    r"dask\.(Delayed|Bag)": "Pass a Dask array, as dask.array.from_delayed makes.",
    r"polars\.Expr": "Use expression.map_batches(lambda series: moving(series, ...)).",
    r"polars\.LazyFrame": "Pass its collect().",
    r"polars\.\w*GroupBy": "Use pl.col(name).map_batches(lambda s: moving(s, ...)).over(key).",
    r"pandas\.(BaseWindow|Resampler)": "Pass the Series or DataFrame itself, and a size.",
    r"pandas\.\w*GroupBy": "Use groupby(...).transform(moving, ...).",
    r"xarray\.GroupBy": "Use groupby(...).map(lambda group: moving(group, ...)).",
    r"xarray\.(Rolling|RollingExp|Coarsen|Weighted)": "Pass the array itself, and a size.",
    r"pyarrow\.(Dataset|Scanner|Expression|RecordBatchReader|TableGroupBy)": "Pass a Table.",
}


@functools.lru_cache(256)
def _lineage(kind: type) -> tuple[str, ...]:
    return tuple(f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__)


def classes_of(value: object) -> tuple[str, ...]:
    """Name a value's class and its bases by package, as in ``("pandas.Series", ...)``."""
    return _lineage(type(value))  # type: ignore[arg-type]


def is_a(value: object, name: str) -> bool:
    """Tell whether a value is an instance of a class such as ``"xarray.DataArray"``."""
    return name in classes_of(value)


def is_labelled(value: object) -> bool:
    """Tell whether a value is one of xarray's arrays, which has `dims`, `data` and `attrs`."""
    return is_a(value, "xarray.DataArray") or is_a(value, "xarray.Variable")


def attributes_of(array: Wrapped) -> Attributes:
    """Give the `attrs` that xarray, pandas, h5py and Zarr keep beside an array."""
    attributes = getattr(array, "attrs", None)
    return attributes if isinstance(attributes, Mapping) else {}


def unit_of(array: Wrapped) -> object:
    """Give the unit of an array of astropy, pint, unyt or their like, or else None."""
    for name in "unit", "units":
        try:
            # Unlike getattr, this does not find a column, coordinate or attribute of that name.
            return object.__getattribute__(array, name)
        except AttributeError:
            pass
    return None


def fill_values(name: str, attributes: Attributes, dtype: np.dtype) -> list[int | float]:
    """List the numbers that the attributes call missing, of those that `dtype` can hold."""
    found = []
    for key in FILL_ATTRIBUTES:
        for value in np.ravel(attributes[key]).tolist() if key in attributes else ():
            if value is None:
                continue
            try:
                number = _as_number(value)
            except (TypeError, ValueError):
                problem = f"{name} has the {key} {show(value)}, which is not a number"
                raise Refusal(ValueError, problem, "Pass nodata to use in its place.") from None
            if number < 0 and dtype.kind == "u" and "_Unsigned" in attributes:
                number += 256**dtype.itemsize  # the file stored it signed, like the elements
            if _can_hold(dtype, number):  # which may round it
                found.append(np.array(number).astype(dtype).item())
    return list(dict.fromkeys(found))


def _as_number(value: Wrapped) -> int | float:
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z0-9+/]{11}=", value):
        return struct.unpack("<d", base64.b64decode(value))[0]  # as xarray writes a float to Zarr
    return value if isinstance(value, int) else float(value)


def _can_hold(dtype: np.dtype, number: int | float) -> bool:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min <= number <= np.iinfo(dtype).max and number == int(number)
    if dtype.kind == "b":  # a comparison inherits the attributes of the numbers that it compared
        return False
    largest = float(np.finfo(dtype if dtype.kind == "f" else np.float32).max)
    return abs(number) <= largest * (1 + 2**-25) or abs(number) == np.inf  # rounded, but not NaN


def packing(attributes: Attributes, dtype: np.dtype) -> list[str]:
    """Name the attributes that make the numbers stored as `dtype` stand for other ones."""
    found = [
        key
        for key, neutral in PACKING_ATTRIBUTES.items()
        if key in attributes and any(each != neutral for each in np.ravel(attributes[key]).tolist())
    ]
    is_unsigned = str(attributes.get("_Unsigned")).lower()
    if (is_unsigned, dtype.kind) in (("true", "i"), ("false", "u")):
        found.append("_Unsigned")
    return found


def check_unpacked(name: str, attributes: Attributes, array: Wrapped) -> None:
    if attributes and (packed := packing(attributes, element_type(array))):
        hint = "Decode it first, as with xarray.decode_cf, or open it with mask_and_scale=True."
        raise Refusal(ValueError, f"{name} is packed with {' and '.join(packed)}", hint)


def has_palette(value: Wrapped) -> bool:
    return is_a(value, "PIL.Image") and value.mode in ("P", "PA")


def check_bare(name: str, value: Wrapped) -> None:
    """Refuse an object that says more about its numbers than NumPy would read from it."""
    if hint := _advice_if_deferred(classes_of(value)):
        kind = classes_of(value)[0].replace(".", " ")
        raise Refusal(TypeError, f"{name} is a {kind}, which does not hold its values", hint)
    if is_a(value, "PIL.Image"):
        _check_picture(name, value)
    if is_labelled(value) and value.chunks is not None:
        problem = f"{name} is a lazy {type(value).__name__}, which would be computed at once"
        raise Refusal(TypeError, problem, "Pass its .data, or use reduce_windows.")
    if (unit := unit_of(value)) is not None:
        hint = "Pass the bare numbers, or pass one whole quantity to reduce_windows or moving."
        raise Refusal(TypeError, f"{name} has the unit {str(unit)!r}, which would be lost", hint)
    if attributes := attributes_of(value):
        check_unpacked(name, attributes, value)
        if fills := fill_values(name, attributes, element_type(value)):
            problem = f"{name} has the fill value {fills[0]}, which would count as a number"
            hint = "Use reduce_windows, which leaves it out, or pass the bare array."
            raise Refusal(ValueError, problem, hint)


def element_type(array: Wrapped) -> np.dtype:
    """Give an array's NumPy type, or float64 if it names none."""
    dtype = getattr(array, "dtype", None)
    return dtype if isinstance(dtype, np.dtype) else np.dtype(np.float64)


@functools.lru_cache(256)
def _advice_if_deferred(classes: tuple[str, ...]) -> str:
    for pattern, hint in _DEFERRED.items():
        if any(re.fullmatch(pattern, name) for name in classes):
            return hint
    return ""


def _check_picture(name: str, image: Wrapped) -> None:
    if has_palette(image):
        hint = 'For a picture, pass image.convert("RGB"). For labels, pass np.asarray(image).'
        raise Refusal(TypeError, f"{name} is a palette image, whose pixels are not colours", hint)
    check_opaque(name, image)


def check_opaque(name: str, image: Wrapped) -> None:
    convert = '.convert("La")' if image.mode == "LA" else '.convert("RGBa")'
    has_colour_key = "transparency" in image.info and image.mode in ("1", "L", "I", "I;16", "RGB")
    if has_colour_key or image.mode == "PA":
        image, convert = image.convert("RGBA"), '.convert("RGBA").convert("RGBa")'
    if image.mode in ("RGBA", "LA") and len(set(image.getchannel("A").getextrema() or ())) > 1:
        problem = f"{name} is a partly transparent image, whose hidden colours would be mixed in"
        hint = f"Pass image{convert}, which weights each colour by its alpha."
        raise Refusal(TypeError, problem, hint)
