"""The pooling modules of `torch.nn`, and `replace_pooling`.

Each is a subclass of PyTorch's with another `forward`, so it has the same constructor, attributes
and `state_dict`, and passes the same `isinstance` tests. Stored models depend on these attributes.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from torch import Tensor, nn

from .._engine.checks import Padding, Size
from .._engine.placing import Edges
from . import _functional as functions
from ._functional import Ratio

Model = TypeVar("Model", bound=nn.Module)

COUNTERPARTS: dict[type, Any] = {}  # for each public class here, PyTorch's or None


class _Pooling(nn.Module):
    _function: Callable[..., Any]

    def __init_subclass__(cls, function: Callable[..., Any] | None = None, **others: Any) -> None:
        super().__init_subclass__(**others)
        if function is not None:  # one of this file's public classes, not a user's subclass
            cls._function = staticmethod(function)  # type: ignore[assignment]
            cls.__module__ = "numba_pool.torch"  # the name that a pickle stores
            cls.__doc__ = f"A layer that applies `numba_pool.torch.{function.__name__}`."
            COUNTERPARTS[cls] = getattr(nn, cls.__name__, None)
            if len(cls.__bases__) > 1:
                cls.__doc__ += f"\n\nIt takes the arguments of ``torch.nn.{cls.__name__}``."


class _MaxPool(_Pooling):
    if TYPE_CHECKING:  # PyTorch's constructor, which stores whatever padding it is given

        def __init__(
            self,
            kernel_size: Size,
            stride: Size | None = None,
            padding: Padding = 0,
            dilation: Size = 1,
            return_indices: bool = False,
            ceil_mode: bool = False,
        ) -> None: ...

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return self._function(input, *window, self.ceil_mode, self.return_indices)


class _MaxUnpool(_Pooling):
    if TYPE_CHECKING:

        def __init__(
            self, kernel_size: Size, stride: Size | None = None, padding: Padding = 0
        ) -> None: ...

    def forward(self, input: Tensor, indices: Tensor, output_size: Size | None = None) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return self._function(input, indices, *window, output_size)


class _AvgPool(_Pooling):
    # For a replaced module, which may lack them.
    dilation: Any = 1
    divisor_override: Any = None

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        dilation: Size = 1,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)
        self.divisor_override, self.dilation = divisor_override, dilation
        if isinstance(padding, str):  # AvgPool1d has split it into letters
            self.padding: Any = padding

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        divisor = self.count_include_pad, self.divisor_override
        return self._function(input, *window, *divisor, dilation=self.dilation)

    def extra_repr(self) -> str:
        return super().extra_repr() + ("" if self.dilation == 1 else f", dilation={self.dilation}")


class _LPPool(_Pooling):
    def forward(self, input: Tensor) -> Tensor:
        return self._function(input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class _AdaptiveMaxPool(_Pooling):
    def forward(self, input: Tensor) -> Any:
        return self._function(input, self.output_size, self.return_indices)


class _AdaptiveAvgPool(_Pooling):
    def forward(self, input: Tensor) -> Tensor:
        return self._function(input, self.output_size)


class _FractionalMaxPool(_Pooling):
    def forward(self, input: Tensor) -> Any:
        sizes = self.kernel_size, self.output_size, self.output_ratio
        return self._function(input, *sizes, self.return_indices, self._random_samples)


class _RegionAvgPool(_Pooling):
    def __init__(self, edges: Edges, overlapping: bool = False) -> None:
        super().__init__()
        # Not a buffer: edges are read on the host, and would follow the model to its device.
        self.edges, self.overlapping = edges, overlapping

    def forward(self, input: Tensor) -> Tensor:
        return self._function(input, self.edges, self.overlapping)

    def extra_repr(self) -> str:
        return f"edges={self.edges}, overlapping={self.overlapping}"


class _RegionMaxPool(_RegionAvgPool):
    def __init__(
        self, edges: Edges, overlapping: bool = False, return_indices: bool = False
    ) -> None:
        super().__init__(edges, overlapping)
        self.return_indices = return_indices

    def forward(self, input: Tensor) -> Any:
        return self._function(input, self.edges, self.overlapping, self.return_indices)


class FractionalMaxPool1d(_FractionalMaxPool, function=functions.fractional_max_pool1d):
    def __init__(
        self,
        kernel_size: Size,
        output_size: Size | None = None,
        output_ratio: Ratio | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        if (output_size is None) == (output_ratio is None):
            raise ValueError("FractionalMaxPool1d: give one of output_size and output_ratio.")
        self.kernel_size, self.return_indices = kernel_size, return_indices
        self.output_size, self.output_ratio = output_size, output_ratio
        self.register_buffer("_random_samples", _random_samples)


class FractionalMaxPool2d(
    _FractionalMaxPool, nn.FractionalMaxPool2d, function=functions.fractional_max_pool2d
): ...


class FractionalMaxPool3d(
    _FractionalMaxPool, nn.FractionalMaxPool3d, function=functions.fractional_max_pool3d
): ...


class MaxPool1d(_MaxPool, nn.MaxPool1d, function=functions.max_pool1d): ...


class MaxPool2d(_MaxPool, nn.MaxPool2d, function=functions.max_pool2d): ...


class MaxPool3d(_MaxPool, nn.MaxPool3d, function=functions.max_pool3d): ...


class MaxUnpool1d(_MaxUnpool, nn.MaxUnpool1d, function=functions.max_unpool1d): ...


class MaxUnpool2d(_MaxUnpool, nn.MaxUnpool2d, function=functions.max_unpool2d): ...


class MaxUnpool3d(_MaxUnpool, nn.MaxUnpool3d, function=functions.max_unpool3d): ...


class AvgPool1d(_AvgPool, nn.AvgPool1d, function=functions.avg_pool1d): ...


class AvgPool2d(_AvgPool, nn.AvgPool2d, function=functions.avg_pool2d): ...


class AvgPool3d(_AvgPool, nn.AvgPool3d, function=functions.avg_pool3d): ...


class LPPool1d(_LPPool, nn.LPPool1d, function=functions.lp_pool1d): ...


class LPPool2d(_LPPool, nn.LPPool2d, function=functions.lp_pool2d): ...


class LPPool3d(_LPPool, nn.LPPool3d, function=functions.lp_pool3d): ...


class AdaptiveMaxPool1d(
    _AdaptiveMaxPool, nn.AdaptiveMaxPool1d, function=functions.adaptive_max_pool1d
): ...


class AdaptiveMaxPool2d(
    _AdaptiveMaxPool, nn.AdaptiveMaxPool2d, function=functions.adaptive_max_pool2d
): ...


class AdaptiveMaxPool3d(
    _AdaptiveMaxPool, nn.AdaptiveMaxPool3d, function=functions.adaptive_max_pool3d
): ...


class AdaptiveAvgPool1d(
    _AdaptiveAvgPool, nn.AdaptiveAvgPool1d, function=functions.adaptive_avg_pool1d
): ...


class AdaptiveAvgPool2d(
    _AdaptiveAvgPool, nn.AdaptiveAvgPool2d, function=functions.adaptive_avg_pool2d
): ...


class AdaptiveAvgPool3d(
    _AdaptiveAvgPool, nn.AdaptiveAvgPool3d, function=functions.adaptive_avg_pool3d
): ...


class RegionMaxPool1d(_RegionMaxPool, function=functions.region_max_pool1d): ...


class RegionMaxPool2d(_RegionMaxPool, function=functions.region_max_pool2d): ...


class RegionMaxPool3d(_RegionMaxPool, function=functions.region_max_pool3d): ...


class RegionAvgPool1d(_RegionAvgPool, function=functions.region_avg_pool1d): ...


class RegionAvgPool2d(_RegionAvgPool, function=functions.region_avg_pool2d): ...


class RegionAvgPool3d(_RegionAvgPool, function=functions.region_avg_pool3d): ...


def replace_pooling(model: Model) -> Model:
    """Turn the `torch.nn` pooling modules of `model` into this package's, and return `model`.

    The modules stay the same objects and only change class, so their hooks, buffers and training
    flags remain, and a shared module stays shared. A subclass of a pooling module is left alone,
    as is a call to `torch.nn.functional` in a `forward`.

    Examples
    --------
    >>> model = replace_pooling(nn.Sequential(nn.Conv2d(3, 8, 3), nn.MaxPool2d(2)))
    >>> type(model[1])
    <class 'numba_pool.torch.MaxPool2d'>
    """
    check_model("replace_pooling", model)
    replacements = {theirs: ours for ours, theirs in COUNTERPARTS.items()}
    for module in model.modules():
        if type(module) in replacements:
            module.__class__ = replacements[type(module)]
    return model


def check_model(function: str, model: Any) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"{function}: model must be a torch.nn.Module, not {type(model).__name__}.")
