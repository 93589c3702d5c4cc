"""How each array of a call reaches its kernel: as it is, or as a copy in the form that it needs."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .arrays.dtypes import BITS, INT64
from .arrays.libraries import HOST, Place
from .arrays.transfer import Copy, plan_copy, upload
from .arrays.views import Shape, Spec, View, packed
from .broadcasting import stored_shape, stretched
from .layout import Planes
from .request import Request
from .run import Feed, Result


@dataclass(frozen=True)
class Storage:
    """The form in which one kernel takes its arrays.

    Attributes
    ----------
    order
        The axes, from the slowest in memory to the fastest.
    any_strides
        The kernel can also read an input that is stored otherwise.
    stands_in
        The kernel writes a stand-in for every result, even for one that it could write itself.
    """

    request: Request
    order: Shape
    plan_copy: Callable[[Spec, Spec], Copy]
    any_strides: bool
    stands_in: bool

    def feed(self, array: Planes, dtype: np.dtype) -> Feed:
        given, is_data = array.spec, array.name != "indices"
        if given.dtype == np.uint64 and not is_data:  # those past 2**63 are outside either way
            given = replace(given, dtype=INT64)
        clean = packed(given.shape, dtype, self.order)
        # A GPU's check of indices needs them without gaps.
        any_strides = self.any_strides and (is_data or not self.request.on_gpu)
        readable = given.regular and given.dtype == dtype and array.five_axes(given)
        if given.stored_like(clean) or (any_strides and readable):
            return functools.partial(View, self._seen(given, is_data))
        return _by_copy(given, clean, self._seen(clean, is_data), self.plan_copy(given, clean))

    def feed_second(
        self, array: Planes, dtype: np.dtype, runs: Sequence[Shape], order: Shape
    ) -> Feed:
        """Give weights or `other` as flat memory, in the shape that `broadcasting` chooses."""
        shape = stored_shape(self.request.first.shape, array.spec, runs)
        given, clean = stretched(array.spec, shape), packed(shape, dtype, order)
        flat = packed((clean.size,), dtype)
        if not self.request.first.spec.size:
            return functools.partial(View, packed((0,), dtype))
        if array.on_gpu == self.request.on_gpu:
            if given.stored_like(clean):
                return functools.partial(View, flat)
            return _by_copy(given, clean, flat, self.plan_copy(given, clean))
        on_host = _by_copy(given, clean, flat, plan_copy(given, clean, False))
        return lambda place, pointer, owner: upload(place, on_host(HOST, pointer, owner).numpy())

    def result(self, target: Spec, dtype: np.dtype) -> Result:
        clean = packed(target.shape, dtype, self.order)
        if target.stored_like(clean) and not self.stands_in:
            return Result(target, self._seen(clean))
        return Result(target, self._seen(clean), clean, self.plan_copy(clean, target))

    def _seen(self, spec: Spec, is_data: bool = True) -> Spec:
        """Give five axes. An array may have none such, if its kernel wants only memory."""
        if is_data and self.request.job.operator.moves_bits:
            spec = replace(spec, dtype=BITS[spec.dtype.itemsize])
        return self.request.first.five_axes(spec) or packed((spec.size,), spec.dtype)


def _by_copy(given: Spec, clean: Spec, seen: Spec, copy: Copy) -> Feed:
    def feed_a_copy(place: Place, pointer: int, owner: object) -> View:
        scratch = place.scratch(clean)
        copy(View(given, place, pointer, owner), scratch)
        return scratch.seen_as(seen)

    return feed_a_copy
