"""Taking the unit and the mask off an array, and putting them on a result.

A unit is kept as a *quantity*: any array of its library that has that unit. That also remembers
the class, and such things as pint's registry or the angle at which a longitude wraps.
"""

import sys
from collections.abc import Callable
from types import MappingProxyType, ModuleType
from typing import NamedTuple

import numpy as np

from ..._engine.arrays import columns, metadata
from ..._engine.arrays.libraries import Array
from ..._engine.arrays.masks import is_masked
from ..._engine.arrays.metadata import Attributes, Wrapped, classes_of, is_a, unit_of
from ..._engine.call import is_lazy


def with_unit(values: Array, quantity: Wrapped, same_grid: bool = True) -> Wrapped:
    """Give bare values the class and the unit of `quantity`, without a copy."""
    if quantity is None:
        return values
    if not isinstance(quantity, np.ndarray):  # pint's, which may hold any array
        return type(quantity)(values, quantity.units)
    if is_masked(values):
        return np.ma.MaskedArray(with_unit(values.data, quantity), values.mask)
    result = values.view(type(quantity))
    result.__array_finalize__(quantity)
    return result


class Bare(NamedTuple):
    """An array without its wrapper, and what the wrapper said.

    `put_back` takes a result's values, its quantity, and whether it lies on the array's grid.
    """

    values: Array  # which may be masked or lazy
    quantity: Wrapped = None
    attributes: Attributes = MappingProxyType({})
    put_back: Callable[[Array, Wrapped, bool], Wrapped] = with_unit


def take_off(name: str, array: Wrapped) -> Bare:
    """Unwrap the argument `name`. What is not known here is refused when the values are read."""
    if isinstance(array, Bare):
        return array
    if metadata.is_labelled(array):
        return take_off(name, array.data)._replace(attributes=array.attrs)
    for kind in classes_of(array):
        if kind in _HOLDERS:
            return _HOLDERS[kind](array)
    if is_a(array, "pandas.ExtensionArray"):  # as in a Dataset that was made from a DataFrame
        array = sys.modules["pandas"].Series(array)
    attributes = metadata.attributes_of(array)
    metadata.check_unpacked(name, attributes, array)  # since the result will lack the attributes
    if columns.has_columns(array):
        return Bare(columns.as_array(array), attributes=attributes)
    if any(key in attributes for key in metadata.FILL_ATTRIBUTES):
        return Bare(np.asanyarray(array), attributes=attributes)
    return without_unit(array)


def without_unit(array: Wrapped) -> Bare:
    if is_masked(array) and unit_of(array.data) is not None:
        return Bare(np.ma.MaskedArray(np.asarray(array.data), array.mask), array.data)
    if isinstance(array, np.ndarray) and unit_of(array) is not None:  # astropy, unyt and others
        if unit_of(with_unit(np.ones(1), array)) is not None:
            return Bare(array.view(np.ndarray), array)
    elif is_a(array, "pint.PlainQuantity"):
        return Bare(array.magnitude, array)
    return Bare(array)


def masks_for(values: Array) -> ModuleType:
    """Give `numpy.ma`, or its lazy twin."""
    return sys.modules["dask.array"].ma if is_lazy(values) else np.ma


def has_mask(values: Array) -> bool:
    return is_masked(getattr(values, "_meta", values))


# ---- astropy's holders


def _masked(array: Wrapped) -> Bare:
    def put_back(values: Array, quantity: Wrapped, same_grid: bool) -> Wrapped:
        masked = sys.modules["astropy.utils.masked"].Masked
        return masked(with_unit(values.data, quantity), values.mask)

    inner = without_unit(array.unmasked)
    return Bare(np.ma.MaskedArray(inner.values, array.mask), inner.quantity, put_back=put_back)


def _column(column: Wrapped) -> Bare:
    def put_back(values: Array, quantity: Wrapped, same_grid: bool) -> Wrapped:
        table = sys.modules["astropy.table"]
        kind = table.MaskedColumn if is_masked(values) else table.Column
        described = {"description": column.description, "meta": column.meta}
        return kind(values, column.name, unit=unit_of(quantity), **described)

    return Bare(column.data, _astropy_quantity(column.unit), put_back=put_back)


def _image(image: Wrapped) -> Bare:
    """An `NDData`. Its uncertainty does not describe a result, nor does its WCS another grid."""

    def put_back(values: Array, quantity: Wrapped, same_grid: bool) -> Wrapped:
        nddata, masks = sys.modules["astropy.nddata"], masks_for(values)
        kind = nddata.CCDData if isinstance(image, nddata.CCDData) else nddata.NDData
        unit = "" if quantity is None and image.unit is not None else unit_of(quantity)
        described = {"unit": unit, "meta": image.meta.copy()}
        if has_mask(values):
            values, described["mask"] = masks.getdata(values), masks.getmaskarray(values)
        return kind(values, wcs=image.wcs if same_grid else None, **described)

    values = image.data
    if image.mask is not None:
        values = masks_for(values).masked_array(values, image.mask)
    return Bare(values, _astropy_quantity(image.unit), put_back=put_back)


def _astropy_quantity(unit: Wrapped) -> Wrapped:
    return None if unit is None else sys.modules["astropy.units"].Quantity([1], unit, subok=True)


_HOLDERS = {"astropy.Masked": _masked, "astropy.BaseColumn": _column, "astropy.NDData": _image}
