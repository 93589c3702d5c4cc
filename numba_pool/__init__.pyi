# Written by tests/scripts/write_stubs.py, from the operators' modules. Do not edit.
from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeVar, overload

from numpy.typing import NDArray

from numba_pool._engine.checks import OutputSize, Padding, Size
from numba_pool._engine.placing import Edges
from numba_pool._modules import Fold as Fold
from numba_pool._engine.control import explain as explain
from numba_pool.region_pool import fractional_edges as fractional_edges
from numba_pool._statistics.moving import moving as moving
from numba_pool._statistics.reduce_windows import reduce_windows as reduce_windows
from numba_pool._engine.control import use_kernels as use_kernels

__all__ = ['Fold', 'adaptive_avg_pool1d', 'adaptive_avg_pool1d_backward', 'adaptive_avg_pool2d',
    'adaptive_avg_pool2d_backward', 'adaptive_avg_pool3d', 'adaptive_avg_pool3d_backward',
    'adaptive_max_pool1d', 'adaptive_max_pool1d_backward', 'adaptive_max_pool2d',
    'adaptive_max_pool2d_backward', 'adaptive_max_pool3d', 'adaptive_max_pool3d_backward',
    'avg_pool1d', 'avg_pool1d_backward', 'avg_pool2d', 'avg_pool2d_backward', 'avg_pool3d',
    'avg_pool3d_backward', 'explain', 'fractional_edges', 'fractional_max_pool1d',
    'fractional_max_pool1d_backward', 'fractional_max_pool2d', 'fractional_max_pool2d_backward',
    'fractional_max_pool3d', 'fractional_max_pool3d_backward', 'lp_pool1d', 'lp_pool1d_backward',
    'lp_pool2d', 'lp_pool2d_backward', 'lp_pool3d', 'lp_pool3d_backward', 'max_pool1d',
    'max_pool1d_backward', 'max_pool2d', 'max_pool2d_backward', 'max_pool3d', 'max_pool3d_backward',
    'max_unpool1d', 'max_unpool1d_backward', 'max_unpool2d', 'max_unpool2d_backward',
    'max_unpool3d', 'max_unpool3d_backward', 'moving', 'reduce_windows', 'region_avg_pool1d',
    'region_avg_pool1d_backward', 'region_avg_pool2d', 'region_avg_pool2d_backward',
    'region_avg_pool3d', 'region_avg_pool3d_backward', 'region_max_pool1d',
    'region_max_pool1d_backward', 'region_max_pool2d', 'region_max_pool2d_backward',
    'region_max_pool3d', 'region_max_pool3d_backward', 'use_kernels']

__version__: str

class _Tensor(Protocol):
    def data_ptr(self) -> int: ...

class _Lazy(Protocol):
    def __dask_graph__(self) -> Any: ...

class _OnGpu(Protocol):
    @property
    def __cuda_array_interface__(self) -> Any: ...

# These give a result of their own kind. Anything else gives a NumPy array.
_Own = TypeVar("_Own", bound=_Tensor | _Lazy | _OnGpu)

@overload
def adaptive_avg_pool1d(input: _Own, output_size: OutputSize, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Average the last 1 axes down, or up, to a given size.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    output_size : int or one per axis
        The size of the result. None leaves an axis as it is.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> adaptive_avg_pool1d([1, 3, 5, 7, 9], 3)
    array([2., 5., 8.])
    """
@overload
def adaptive_avg_pool1d(input: object, output_size: OutputSize, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Average the last 1 axes down, or up, to a given size.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    output_size : int or one per axis
        The size of the result. None leaves an axis as it is.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> adaptive_avg_pool1d([1, 3, 5, 7, 9], 3)
    array([2., 5., 8.])
    """

@overload
def adaptive_avg_pool1d_backward(grad_output: _Own, input_shape: Size, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `adaptive_avg_pool1d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> adaptive_avg_pool1d_backward([2.0, 3.0, 2.0], (5,))
    array([1., 2., 1., 2., 1.])
    """
@overload
def adaptive_avg_pool1d_backward(grad_output: object, input_shape: Size, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `adaptive_avg_pool1d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> adaptive_avg_pool1d_backward([2.0, 3.0, 2.0], (5,))
    array([1., 2., 1., 2., 1.])
    """

@overload
def adaptive_avg_pool2d(input: _Own, output_size: OutputSize, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Average the last 2 axes down, or up, to a given size.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    output_size : int or one per axis
        The size of the result. None leaves an axis as it is.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> adaptive_avg_pool1d([1, 3, 5, 7, 9], 3)
    array([2., 5., 8.])
    """
@overload
def adaptive_avg_pool2d(input: object, output_size: OutputSize, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Average the last 2 axes down, or up, to a given size.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    output_size : int or one per axis
        The size of the result. None leaves an axis as it is.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> adaptive_avg_pool1d([1, 3, 5, 7, 9], 3)
    array([2., 5., 8.])
    """

@overload
def adaptive_avg_pool2d_backward(grad_output: _Own, input_shape: Size, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `adaptive_avg_pool2d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> adaptive_avg_pool1d_backward([2.0, 3.0, 2.0], (5,))
    array([1., 2., 1., 2., 1.])
    """
@overload
def adaptive_avg_pool2d_backward(grad_output: object, input_shape: Size, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `adaptive_avg_pool2d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> adaptive_avg_pool1d_backward([2.0, 3.0, 2.0], (5,))
    array([1., 2., 1., 2., 1.])
    """

@overload
def adaptive_avg_pool3d(input: _Own, output_size: OutputSize, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Average the last 3 axes down, or up, to a given size.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    output_size : int or one per axis
        The size of the result. None leaves an axis as it is.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> adaptive_avg_pool1d([1, 3, 5, 7, 9], 3)
    array([2., 5., 8.])
    """
@overload
def adaptive_avg_pool3d(input: object, output_size: OutputSize, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Average the last 3 axes down, or up, to a given size.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    output_size : int or one per axis
        The size of the result. None leaves an axis as it is.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> adaptive_avg_pool1d([1, 3, 5, 7, 9], 3)
    array([2., 5., 8.])
    """

@overload
def adaptive_avg_pool3d_backward(grad_output: _Own, input_shape: Size, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `adaptive_avg_pool3d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> adaptive_avg_pool1d_backward([2.0, 3.0, 2.0], (5,))
    array([1., 2., 1., 2., 1.])
    """
@overload
def adaptive_avg_pool3d_backward(grad_output: object, input_shape: Size, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `adaptive_avg_pool3d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> adaptive_avg_pool1d_backward([2.0, 3.0, 2.0], (5,))
    array([1., 2., 1., 2., 1.])
    """

@overload
def adaptive_max_pool1d(input: _Own, output_size: OutputSize, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Take maxima over the last 1 axes, so that the result has a given size.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    output_size : int or one per axis
        The size of the result. None leaves an axis as it is.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> adaptive_max_pool1d([1, 9, 5, 7, 3], 3)
    array([9, 9, 7])
    """
@overload
def adaptive_max_pool1d(input: _Own, output_size: OutputSize, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[_Own, _Own]:
    """Take maxima over the last 1 axes, so that the result has a given size."""
@overload
def adaptive_max_pool1d(input: object, output_size: OutputSize, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Take maxima over the last 1 axes, so that the result has a given size."""
@overload
def adaptive_max_pool1d(input: object, output_size: OutputSize, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Take maxima over the last 1 axes, so that the result has a given size."""
@overload
def adaptive_max_pool1d(input: object, output_size: OutputSize, return_indices: bool = False, *, channels_last: bool | None = None, out: Any = None) -> Any:
    """Take maxima over the last 1 axes, so that the result has a given size.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    output_size : int or one per axis
        The size of the result. None leaves an axis as it is.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> adaptive_max_pool1d([1, 9, 5, 7, 3], 3)
    array([9, 9, 7])
    """

@overload
def adaptive_max_pool1d_backward(grad_output: _Own, indices: Any, input_shape: Size, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `adaptive_max_pool1d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> adaptive_max_pool1d_backward([1.0, 2.0, 4.0], [1, 1, 3], (5,))
    array([0., 3., 0., 4., 0.])
    """
@overload
def adaptive_max_pool1d_backward(grad_output: object, indices: Any, input_shape: Size, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `adaptive_max_pool1d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> adaptive_max_pool1d_backward([1.0, 2.0, 4.0], [1, 1, 3], (5,))
    array([0., 3., 0., 4., 0.])
    """

@overload
def adaptive_max_pool2d(input: _Own, output_size: OutputSize, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Take maxima over the last 2 axes, so that the result has a given size.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    output_size : int or one per axis
        The size of the result. None leaves an axis as it is.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> adaptive_max_pool1d([1, 9, 5, 7, 3], 3)
    array([9, 9, 7])
    """
@overload
def adaptive_max_pool2d(input: _Own, output_size: OutputSize, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[_Own, _Own]:
    """Take maxima over the last 2 axes, so that the result has a given size."""
@overload
def adaptive_max_pool2d(input: object, output_size: OutputSize, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Take maxima over the last 2 axes, so that the result has a given size."""
@overload
def adaptive_max_pool2d(input: object, output_size: OutputSize, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Take maxima over the last 2 axes, so that the result has a given size."""
@overload
def adaptive_max_pool2d(input: object, output_size: OutputSize, return_indices: bool = False, *, channels_last: bool | None = None, out: Any = None) -> Any:
    """Take maxima over the last 2 axes, so that the result has a given size.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    output_size : int or one per axis
        The size of the result. None leaves an axis as it is.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> adaptive_max_pool1d([1, 9, 5, 7, 3], 3)
    array([9, 9, 7])
    """

@overload
def adaptive_max_pool2d_backward(grad_output: _Own, indices: Any, input_shape: Size, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `adaptive_max_pool2d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> adaptive_max_pool1d_backward([1.0, 2.0, 4.0], [1, 1, 3], (5,))
    array([0., 3., 0., 4., 0.])
    """
@overload
def adaptive_max_pool2d_backward(grad_output: object, indices: Any, input_shape: Size, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `adaptive_max_pool2d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> adaptive_max_pool1d_backward([1.0, 2.0, 4.0], [1, 1, 3], (5,))
    array([0., 3., 0., 4., 0.])
    """

@overload
def adaptive_max_pool3d(input: _Own, output_size: OutputSize, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Take maxima over the last 3 axes, so that the result has a given size.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    output_size : int or one per axis
        The size of the result. None leaves an axis as it is.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> adaptive_max_pool1d([1, 9, 5, 7, 3], 3)
    array([9, 9, 7])
    """
@overload
def adaptive_max_pool3d(input: _Own, output_size: OutputSize, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[_Own, _Own]:
    """Take maxima over the last 3 axes, so that the result has a given size."""
@overload
def adaptive_max_pool3d(input: object, output_size: OutputSize, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Take maxima over the last 3 axes, so that the result has a given size."""
@overload
def adaptive_max_pool3d(input: object, output_size: OutputSize, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Take maxima over the last 3 axes, so that the result has a given size."""
@overload
def adaptive_max_pool3d(input: object, output_size: OutputSize, return_indices: bool = False, *, channels_last: bool | None = None, out: Any = None) -> Any:
    """Take maxima over the last 3 axes, so that the result has a given size.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    output_size : int or one per axis
        The size of the result. None leaves an axis as it is.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> adaptive_max_pool1d([1, 9, 5, 7, 3], 3)
    array([9, 9, 7])
    """

@overload
def adaptive_max_pool3d_backward(grad_output: _Own, indices: Any, input_shape: Size, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `adaptive_max_pool3d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> adaptive_max_pool1d_backward([1.0, 2.0, 4.0], [1, 1, 3], (5,))
    array([0., 3., 0., 4., 0.])
    """
@overload
def adaptive_max_pool3d_backward(grad_output: object, indices: Any, input_shape: Size, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `adaptive_max_pool3d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> adaptive_max_pool1d_backward([1.0, 2.0, 4.0], [1, 1, 3], (5,))
    array([0., 3., 0., 4., 0.])
    """

@overload
def avg_pool1d(input: _Own, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None, *, dilation: Size = 1, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Average evenly spaced windows over the last 1 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size, stride, padding, ceil_mode, dilation
        As in `max_pool1d`. Padding holds zeros.
    count_include_pad : bool
        Count the padding when dividing. What `ceil_mode` adds beyond it never counts.
    divisor_override : int, optional
        Divide by this instead. With 1 the result is each window's sum.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> avg_pool1d([1, 3, 5, 7, 9], 2, ceil_mode=True)
    array([2., 6., 9.])
    """
@overload
def avg_pool1d(input: object, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None, *, dilation: Size = 1, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Average evenly spaced windows over the last 1 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size, stride, padding, ceil_mode, dilation
        As in `max_pool1d`. Padding holds zeros.
    count_include_pad : bool
        Count the padding when dividing. What `ceil_mode` adds beyond it never counts.
    divisor_override : int, optional
        Divide by this instead. With 1 the result is each window's sum.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> avg_pool1d([1, 3, 5, 7, 9], 2, ceil_mode=True)
    array([2., 6., 9.])
    """

@overload
def avg_pool1d_backward(grad_output: _Own, input_shape: Size, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None, *, dilation: Size = 1, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `avg_pool1d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, dilation
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> avg_pool1d_backward([2.0, 4.0], (5,), 2)
    array([1., 1., 2., 2., 0.])
    """
@overload
def avg_pool1d_backward(grad_output: object, input_shape: Size, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None, *, dilation: Size = 1, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `avg_pool1d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, dilation
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> avg_pool1d_backward([2.0, 4.0], (5,), 2)
    array([1., 1., 2., 2., 0.])
    """

@overload
def avg_pool2d(input: _Own, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None, *, dilation: Size = 1, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Average evenly spaced windows over the last 2 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size, stride, padding, ceil_mode, dilation
        As in `max_pool2d`. Padding holds zeros.
    count_include_pad : bool
        Count the padding when dividing. What `ceil_mode` adds beyond it never counts.
    divisor_override : int, optional
        Divide by this instead. With 1 the result is each window's sum.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> avg_pool1d([1, 3, 5, 7, 9], 2, ceil_mode=True)
    array([2., 6., 9.])
    """
@overload
def avg_pool2d(input: object, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None, *, dilation: Size = 1, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Average evenly spaced windows over the last 2 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size, stride, padding, ceil_mode, dilation
        As in `max_pool2d`. Padding holds zeros.
    count_include_pad : bool
        Count the padding when dividing. What `ceil_mode` adds beyond it never counts.
    divisor_override : int, optional
        Divide by this instead. With 1 the result is each window's sum.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> avg_pool1d([1, 3, 5, 7, 9], 2, ceil_mode=True)
    array([2., 6., 9.])
    """

@overload
def avg_pool2d_backward(grad_output: _Own, input_shape: Size, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None, *, dilation: Size = 1, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `avg_pool2d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, dilation
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> avg_pool1d_backward([2.0, 4.0], (5,), 2)
    array([1., 1., 2., 2., 0.])
    """
@overload
def avg_pool2d_backward(grad_output: object, input_shape: Size, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None, *, dilation: Size = 1, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `avg_pool2d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, dilation
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> avg_pool1d_backward([2.0, 4.0], (5,), 2)
    array([1., 1., 2., 2., 0.])
    """

@overload
def avg_pool3d(input: _Own, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None, *, dilation: Size = 1, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Average evenly spaced windows over the last 3 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size, stride, padding, ceil_mode, dilation
        As in `max_pool3d`. Padding holds zeros.
    count_include_pad : bool
        Count the padding when dividing. What `ceil_mode` adds beyond it never counts.
    divisor_override : int, optional
        Divide by this instead. With 1 the result is each window's sum.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> avg_pool1d([1, 3, 5, 7, 9], 2, ceil_mode=True)
    array([2., 6., 9.])
    """
@overload
def avg_pool3d(input: object, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None, *, dilation: Size = 1, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Average evenly spaced windows over the last 3 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size, stride, padding, ceil_mode, dilation
        As in `max_pool3d`. Padding holds zeros.
    count_include_pad : bool
        Count the padding when dividing. What `ceil_mode` adds beyond it never counts.
    divisor_override : int, optional
        Divide by this instead. With 1 the result is each window's sum.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> avg_pool1d([1, 3, 5, 7, 9], 2, ceil_mode=True)
    array([2., 6., 9.])
    """

@overload
def avg_pool3d_backward(grad_output: _Own, input_shape: Size, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None, *, dilation: Size = 1, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `avg_pool3d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, dilation
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> avg_pool1d_backward([2.0, 4.0], (5,), 2)
    array([1., 1., 2., 2., 0.])
    """
@overload
def avg_pool3d_backward(grad_output: object, input_shape: Size, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None, *, dilation: Size = 1, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `avg_pool3d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, dilation
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> avg_pool1d_backward([2.0, 4.0], (5,), 2)
    array([1., 1., 2., 2., 0.])
    """

@overload
def fractional_max_pool1d(input: _Own, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[False] = False, random_samples: Any = None, *, rng: Any = None, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Take the maximum of pseudorandomly spaced windows over the last 1 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size : int or one per axis
        The size of a window.
    output_size : int or one per axis, optional
        The number of windows. An axis of length n has room for ``n - kernel_size + 1``.
    output_ratio : float or one per axis, optional
        Give this instead of `output_size`, for ``int(n * output_ratio)`` windows.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    random_samples : array, optional
        Numbers in [0, 1) that place the windows, of shape ``(*planes, 1)`` or one that broadcasts
        to it. The last axis is ordered as in PyTorch: (W, H) in 2d, (T, H, W) in 3d.
    rng : int or numpy.random.Generator, optional
        Draws the samples if none are given. A seed gives the same windows on every device.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> fractional_max_pool1d([3, 1, 4, 1, 5, 9, 2, 6], 2, 5, random_samples=[0.4])
    array([3, 4, 5, 9, 6])
    """
@overload
def fractional_max_pool1d(input: _Own, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[True] = ..., random_samples: Any = None, *, rng: Any = None, channels_last: bool | None = None, out: Any = None) -> tuple[_Own, _Own]:
    """Take the maximum of pseudorandomly spaced windows over the last 1 axes."""
@overload
def fractional_max_pool1d(input: object, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[False] = False, random_samples: Any = None, *, rng: Any = None, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Take the maximum of pseudorandomly spaced windows over the last 1 axes."""
@overload
def fractional_max_pool1d(input: object, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[True] = ..., random_samples: Any = None, *, rng: Any = None, channels_last: bool | None = None, out: Any = None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Take the maximum of pseudorandomly spaced windows over the last 1 axes."""
@overload
def fractional_max_pool1d(input: object, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: bool = False, random_samples: Any = None, *, rng: Any = None, channels_last: bool | None = None, out: Any = None) -> Any:
    """Take the maximum of pseudorandomly spaced windows over the last 1 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size : int or one per axis
        The size of a window.
    output_size : int or one per axis, optional
        The number of windows. An axis of length n has room for ``n - kernel_size + 1``.
    output_ratio : float or one per axis, optional
        Give this instead of `output_size`, for ``int(n * output_ratio)`` windows.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    random_samples : array, optional
        Numbers in [0, 1) that place the windows, of shape ``(*planes, 1)`` or one that broadcasts
        to it. The last axis is ordered as in PyTorch: (W, H) in 2d, (T, H, W) in 3d.
    rng : int or numpy.random.Generator, optional
        Draws the samples if none are given. A seed gives the same windows on every device.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> fractional_max_pool1d([3, 1, 4, 1, 5, 9, 2, 6], 2, 5, random_samples=[0.4])
    array([3, 4, 5, 9, 6])
    """

@overload
def fractional_max_pool1d_backward(grad_output: _Own, indices: Any, input_shape: Size, kernel_size: Size, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `fractional_max_pool1d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size : int or one per axis
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> fractional_max_pool1d_backward([1.0, 2.0, 4.0], [0, 2, 2], (4,), 2)
    array([1., 0., 6., 0.])
    """
@overload
def fractional_max_pool1d_backward(grad_output: object, indices: Any, input_shape: Size, kernel_size: Size, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `fractional_max_pool1d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size : int or one per axis
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> fractional_max_pool1d_backward([1.0, 2.0, 4.0], [0, 2, 2], (4,), 2)
    array([1., 0., 6., 0.])
    """

@overload
def fractional_max_pool2d(input: _Own, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[False] = False, random_samples: Any = None, *, rng: Any = None, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Take the maximum of pseudorandomly spaced windows over the last 2 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size : int or one per axis
        The size of a window.
    output_size : int or one per axis, optional
        The number of windows. An axis of length n has room for ``n - kernel_size + 1``.
    output_ratio : float or one per axis, optional
        Give this instead of `output_size`, for ``int(n * output_ratio)`` windows.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    random_samples : array, optional
        Numbers in [0, 1) that place the windows, of shape ``(*planes, 2)`` or one that broadcasts
        to it. The last axis is ordered as in PyTorch: (W, H) in 2d, (T, H, W) in 3d.
    rng : int or numpy.random.Generator, optional
        Draws the samples if none are given. A seed gives the same windows on every device.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> fractional_max_pool1d([3, 1, 4, 1, 5, 9, 2, 6], 2, 5, random_samples=[0.4])
    array([3, 4, 5, 9, 6])
    """
@overload
def fractional_max_pool2d(input: _Own, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[True] = ..., random_samples: Any = None, *, rng: Any = None, channels_last: bool | None = None, out: Any = None) -> tuple[_Own, _Own]:
    """Take the maximum of pseudorandomly spaced windows over the last 2 axes."""
@overload
def fractional_max_pool2d(input: object, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[False] = False, random_samples: Any = None, *, rng: Any = None, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Take the maximum of pseudorandomly spaced windows over the last 2 axes."""
@overload
def fractional_max_pool2d(input: object, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[True] = ..., random_samples: Any = None, *, rng: Any = None, channels_last: bool | None = None, out: Any = None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Take the maximum of pseudorandomly spaced windows over the last 2 axes."""
@overload
def fractional_max_pool2d(input: object, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: bool = False, random_samples: Any = None, *, rng: Any = None, channels_last: bool | None = None, out: Any = None) -> Any:
    """Take the maximum of pseudorandomly spaced windows over the last 2 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size : int or one per axis
        The size of a window.
    output_size : int or one per axis, optional
        The number of windows. An axis of length n has room for ``n - kernel_size + 1``.
    output_ratio : float or one per axis, optional
        Give this instead of `output_size`, for ``int(n * output_ratio)`` windows.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    random_samples : array, optional
        Numbers in [0, 1) that place the windows, of shape ``(*planes, 2)`` or one that broadcasts
        to it. The last axis is ordered as in PyTorch: (W, H) in 2d, (T, H, W) in 3d.
    rng : int or numpy.random.Generator, optional
        Draws the samples if none are given. A seed gives the same windows on every device.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> fractional_max_pool1d([3, 1, 4, 1, 5, 9, 2, 6], 2, 5, random_samples=[0.4])
    array([3, 4, 5, 9, 6])
    """

@overload
def fractional_max_pool2d_backward(grad_output: _Own, indices: Any, input_shape: Size, kernel_size: Size, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `fractional_max_pool2d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size : int or one per axis
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> fractional_max_pool1d_backward([1.0, 2.0, 4.0], [0, 2, 2], (4,), 2)
    array([1., 0., 6., 0.])
    """
@overload
def fractional_max_pool2d_backward(grad_output: object, indices: Any, input_shape: Size, kernel_size: Size, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `fractional_max_pool2d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size : int or one per axis
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> fractional_max_pool1d_backward([1.0, 2.0, 4.0], [0, 2, 2], (4,), 2)
    array([1., 0., 6., 0.])
    """

@overload
def fractional_max_pool3d(input: _Own, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[False] = False, random_samples: Any = None, *, rng: Any = None, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Take the maximum of pseudorandomly spaced windows over the last 3 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size : int or one per axis
        The size of a window.
    output_size : int or one per axis, optional
        The number of windows. An axis of length n has room for ``n - kernel_size + 1``.
    output_ratio : float or one per axis, optional
        Give this instead of `output_size`, for ``int(n * output_ratio)`` windows.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    random_samples : array, optional
        Numbers in [0, 1) that place the windows, of shape ``(*planes, 3)`` or one that broadcasts
        to it. The last axis is ordered as in PyTorch: (W, H) in 2d, (T, H, W) in 3d.
    rng : int or numpy.random.Generator, optional
        Draws the samples if none are given. A seed gives the same windows on every device.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> fractional_max_pool1d([3, 1, 4, 1, 5, 9, 2, 6], 2, 5, random_samples=[0.4])
    array([3, 4, 5, 9, 6])
    """
@overload
def fractional_max_pool3d(input: _Own, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[True] = ..., random_samples: Any = None, *, rng: Any = None, channels_last: bool | None = None, out: Any = None) -> tuple[_Own, _Own]:
    """Take the maximum of pseudorandomly spaced windows over the last 3 axes."""
@overload
def fractional_max_pool3d(input: object, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[False] = False, random_samples: Any = None, *, rng: Any = None, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Take the maximum of pseudorandomly spaced windows over the last 3 axes."""
@overload
def fractional_max_pool3d(input: object, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: Literal[True] = ..., random_samples: Any = None, *, rng: Any = None, channels_last: bool | None = None, out: Any = None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Take the maximum of pseudorandomly spaced windows over the last 3 axes."""
@overload
def fractional_max_pool3d(input: object, kernel_size: Size, output_size: Size | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: bool = False, random_samples: Any = None, *, rng: Any = None, channels_last: bool | None = None, out: Any = None) -> Any:
    """Take the maximum of pseudorandomly spaced windows over the last 3 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size : int or one per axis
        The size of a window.
    output_size : int or one per axis, optional
        The number of windows. An axis of length n has room for ``n - kernel_size + 1``.
    output_ratio : float or one per axis, optional
        Give this instead of `output_size`, for ``int(n * output_ratio)`` windows.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    random_samples : array, optional
        Numbers in [0, 1) that place the windows, of shape ``(*planes, 3)`` or one that broadcasts
        to it. The last axis is ordered as in PyTorch: (W, H) in 2d, (T, H, W) in 3d.
    rng : int or numpy.random.Generator, optional
        Draws the samples if none are given. A seed gives the same windows on every device.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> fractional_max_pool1d([3, 1, 4, 1, 5, 9, 2, 6], 2, 5, random_samples=[0.4])
    array([3, 4, 5, 9, 6])
    """

@overload
def fractional_max_pool3d_backward(grad_output: _Own, indices: Any, input_shape: Size, kernel_size: Size, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `fractional_max_pool3d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size : int or one per axis
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> fractional_max_pool1d_backward([1.0, 2.0, 4.0], [0, 2, 2], (4,), 2)
    array([1., 0., 6., 0.])
    """
@overload
def fractional_max_pool3d_backward(grad_output: object, indices: Any, input_shape: Size, kernel_size: Size, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `fractional_max_pool3d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size : int or one per axis
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> fractional_max_pool1d_backward([1.0, 2.0, 4.0], [0, 2, 2], (4,), 2)
    array([1., 0., 6., 0.])
    """

@overload
def lp_pool1d(input: _Own, norm_type: float, kernel_size: Size, stride: Size | None = None, ceil_mode: bool = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Take ``sum(x**p) ** (1/p)`` of evenly spaced windows over the last 1 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    norm_type : float
        The power p, not 0. ``inf`` gives the largest ``|x|`` and ``-inf`` the smallest.
    kernel_size, stride, ceil_mode
        As in `max_pool1d`.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> lp_pool1d([3, 4, 5, 12], 2, 2)
    array([ 5., 13.])
    """
@overload
def lp_pool1d(input: object, norm_type: float, kernel_size: Size, stride: Size | None = None, ceil_mode: bool = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Take ``sum(x**p) ** (1/p)`` of evenly spaced windows over the last 1 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    norm_type : float
        The power p, not 0. ``inf`` gives the largest ``|x|`` and ``-inf`` the smallest.
    kernel_size, stride, ceil_mode
        As in `max_pool1d`.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> lp_pool1d([3, 4, 5, 12], 2, 2)
    array([ 5., 13.])
    """

@overload
def lp_pool1d_backward(grad_output: _Own, input: Any, norm_type: float, kernel_size: Size, stride: Size | None = None, ceil_mode: bool = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `lp_pool1d` with respect to its input.

    A window whose powers sum to zero passes no gradient.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    input, norm_type, kernel_size, stride, ceil_mode
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the input's shape, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> lp_pool1d_backward([5.0], [3.0, 4.0], 2, 2)
    array([3., 4.])
    """
@overload
def lp_pool1d_backward(grad_output: object, input: Any, norm_type: float, kernel_size: Size, stride: Size | None = None, ceil_mode: bool = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `lp_pool1d` with respect to its input.

    A window whose powers sum to zero passes no gradient.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    input, norm_type, kernel_size, stride, ceil_mode
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the input's shape, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> lp_pool1d_backward([5.0], [3.0, 4.0], 2, 2)
    array([3., 4.])
    """

@overload
def lp_pool2d(input: _Own, norm_type: float, kernel_size: Size, stride: Size | None = None, ceil_mode: bool = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Take ``sum(x**p) ** (1/p)`` of evenly spaced windows over the last 2 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    norm_type : float
        The power p, not 0. ``inf`` gives the largest ``|x|`` and ``-inf`` the smallest.
    kernel_size, stride, ceil_mode
        As in `max_pool2d`.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> lp_pool1d([3, 4, 5, 12], 2, 2)
    array([ 5., 13.])
    """
@overload
def lp_pool2d(input: object, norm_type: float, kernel_size: Size, stride: Size | None = None, ceil_mode: bool = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Take ``sum(x**p) ** (1/p)`` of evenly spaced windows over the last 2 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    norm_type : float
        The power p, not 0. ``inf`` gives the largest ``|x|`` and ``-inf`` the smallest.
    kernel_size, stride, ceil_mode
        As in `max_pool2d`.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> lp_pool1d([3, 4, 5, 12], 2, 2)
    array([ 5., 13.])
    """

@overload
def lp_pool2d_backward(grad_output: _Own, input: Any, norm_type: float, kernel_size: Size, stride: Size | None = None, ceil_mode: bool = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `lp_pool2d` with respect to its input.

    A window whose powers sum to zero passes no gradient.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    input, norm_type, kernel_size, stride, ceil_mode
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the input's shape, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> lp_pool1d_backward([5.0], [3.0, 4.0], 2, 2)
    array([3., 4.])
    """
@overload
def lp_pool2d_backward(grad_output: object, input: Any, norm_type: float, kernel_size: Size, stride: Size | None = None, ceil_mode: bool = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `lp_pool2d` with respect to its input.

    A window whose powers sum to zero passes no gradient.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    input, norm_type, kernel_size, stride, ceil_mode
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the input's shape, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> lp_pool1d_backward([5.0], [3.0, 4.0], 2, 2)
    array([3., 4.])
    """

@overload
def lp_pool3d(input: _Own, norm_type: float, kernel_size: Size, stride: Size | None = None, ceil_mode: bool = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Take ``sum(x**p) ** (1/p)`` of evenly spaced windows over the last 3 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    norm_type : float
        The power p, not 0. ``inf`` gives the largest ``|x|`` and ``-inf`` the smallest.
    kernel_size, stride, ceil_mode
        As in `max_pool3d`.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> lp_pool1d([3, 4, 5, 12], 2, 2)
    array([ 5., 13.])
    """
@overload
def lp_pool3d(input: object, norm_type: float, kernel_size: Size, stride: Size | None = None, ceil_mode: bool = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Take ``sum(x**p) ** (1/p)`` of evenly spaced windows over the last 3 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    norm_type : float
        The power p, not 0. ``inf`` gives the largest ``|x|`` and ``-inf`` the smallest.
    kernel_size, stride, ceil_mode
        As in `max_pool3d`.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> lp_pool1d([3, 4, 5, 12], 2, 2)
    array([ 5., 13.])
    """

@overload
def lp_pool3d_backward(grad_output: _Own, input: Any, norm_type: float, kernel_size: Size, stride: Size | None = None, ceil_mode: bool = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `lp_pool3d` with respect to its input.

    A window whose powers sum to zero passes no gradient.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    input, norm_type, kernel_size, stride, ceil_mode
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the input's shape, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> lp_pool1d_backward([5.0], [3.0, 4.0], 2, 2)
    array([3., 4.])
    """
@overload
def lp_pool3d_backward(grad_output: object, input: Any, norm_type: float, kernel_size: Size, stride: Size | None = None, ceil_mode: bool = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `lp_pool3d` with respect to its input.

    A window whose powers sum to zero passes no gradient.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    input, norm_type, kernel_size, stride, ceil_mode
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the input's shape, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> lp_pool1d_backward([5.0], [3.0, 4.0], 2, 2)
    array([3., 4.])
    """

@overload
def max_pool1d(input: _Own, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Take the maximum of evenly spaced windows over the last 1 axes.

    NaN beats every number, and a tie goes to the first element.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size : int or one per axis
        The number of elements in a window.
    stride : int or one per axis, optional
        The step between windows. The default is `kernel_size`.
    padding : int, one int or (before, after) pair per axis, "valid" or "same"
        How far windows may hang over the ends. Every window must hold a real element.
    dilation : int or one per axis
        The step between the elements of one window.
    ceil_mode : bool
        Keep a last window that runs past the end of an axis.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> max_pool1d([4, 1, 7, 7, 2], 3, stride=2, padding=1, return_indices=True)
    (array([4, 7, 7]), array([0, 2, 3]))
    """
@overload
def max_pool1d(input: _Own, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[_Own, _Own]:
    """Take the maximum of evenly spaced windows over the last 1 axes."""
@overload
def max_pool1d(input: object, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Take the maximum of evenly spaced windows over the last 1 axes."""
@overload
def max_pool1d(input: object, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Take the maximum of evenly spaced windows over the last 1 axes."""
@overload
def max_pool1d(input: object, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: bool = False, *, channels_last: bool | None = None, out: Any = None) -> Any:
    """Take the maximum of evenly spaced windows over the last 1 axes.

    NaN beats every number, and a tie goes to the first element.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size : int or one per axis
        The number of elements in a window.
    stride : int or one per axis, optional
        The step between windows. The default is `kernel_size`.
    padding : int, one int or (before, after) pair per axis, "valid" or "same"
        How far windows may hang over the ends. Every window must hold a real element.
    dilation : int or one per axis
        The step between the elements of one window.
    ceil_mode : bool
        Keep a last window that runs past the end of an axis.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> max_pool1d([4, 1, 7, 7, 2], 3, stride=2, padding=1, return_indices=True)
    (array([4, 7, 7]), array([0, 2, 3]))
    """

@overload
def max_pool1d_backward(grad_output: _Own, indices: Any, input_shape: Size, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `max_pool1d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size, stride, padding, dilation, ceil_mode
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> max_pool1d_backward([1.0, 10.0], [1, 1], (3,), 2, stride=1)
    array([ 0., 11.,  0.])
    """
@overload
def max_pool1d_backward(grad_output: object, indices: Any, input_shape: Size, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `max_pool1d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size, stride, padding, dilation, ceil_mode
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> max_pool1d_backward([1.0, 10.0], [1, 1], (3,), 2, stride=1)
    array([ 0., 11.,  0.])
    """

@overload
def max_pool2d(input: _Own, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Take the maximum of evenly spaced windows over the last 2 axes.

    NaN beats every number, and a tie goes to the first element.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size : int or one per axis
        The number of elements in a window.
    stride : int or one per axis, optional
        The step between windows. The default is `kernel_size`.
    padding : int, one int or (before, after) pair per axis, "valid" or "same"
        How far windows may hang over the ends. Every window must hold a real element.
    dilation : int or one per axis
        The step between the elements of one window.
    ceil_mode : bool
        Keep a last window that runs past the end of an axis.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> max_pool1d([4, 1, 7, 7, 2], 3, stride=2, padding=1, return_indices=True)
    (array([4, 7, 7]), array([0, 2, 3]))
    """
@overload
def max_pool2d(input: _Own, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[_Own, _Own]:
    """Take the maximum of evenly spaced windows over the last 2 axes."""
@overload
def max_pool2d(input: object, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Take the maximum of evenly spaced windows over the last 2 axes."""
@overload
def max_pool2d(input: object, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Take the maximum of evenly spaced windows over the last 2 axes."""
@overload
def max_pool2d(input: object, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: bool = False, *, channels_last: bool | None = None, out: Any = None) -> Any:
    """Take the maximum of evenly spaced windows over the last 2 axes.

    NaN beats every number, and a tie goes to the first element.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size : int or one per axis
        The number of elements in a window.
    stride : int or one per axis, optional
        The step between windows. The default is `kernel_size`.
    padding : int, one int or (before, after) pair per axis, "valid" or "same"
        How far windows may hang over the ends. Every window must hold a real element.
    dilation : int or one per axis
        The step between the elements of one window.
    ceil_mode : bool
        Keep a last window that runs past the end of an axis.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> max_pool1d([4, 1, 7, 7, 2], 3, stride=2, padding=1, return_indices=True)
    (array([4, 7, 7]), array([0, 2, 3]))
    """

@overload
def max_pool2d_backward(grad_output: _Own, indices: Any, input_shape: Size, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `max_pool2d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size, stride, padding, dilation, ceil_mode
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> max_pool1d_backward([1.0, 10.0], [1, 1], (3,), 2, stride=1)
    array([ 0., 11.,  0.])
    """
@overload
def max_pool2d_backward(grad_output: object, indices: Any, input_shape: Size, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `max_pool2d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size, stride, padding, dilation, ceil_mode
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> max_pool1d_backward([1.0, 10.0], [1, 1], (3,), 2, stride=1)
    array([ 0., 11.,  0.])
    """

@overload
def max_pool3d(input: _Own, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Take the maximum of evenly spaced windows over the last 3 axes.

    NaN beats every number, and a tie goes to the first element.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size : int or one per axis
        The number of elements in a window.
    stride : int or one per axis, optional
        The step between windows. The default is `kernel_size`.
    padding : int, one int or (before, after) pair per axis, "valid" or "same"
        How far windows may hang over the ends. Every window must hold a real element.
    dilation : int or one per axis
        The step between the elements of one window.
    ceil_mode : bool
        Keep a last window that runs past the end of an axis.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> max_pool1d([4, 1, 7, 7, 2], 3, stride=2, padding=1, return_indices=True)
    (array([4, 7, 7]), array([0, 2, 3]))
    """
@overload
def max_pool3d(input: _Own, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[_Own, _Own]:
    """Take the maximum of evenly spaced windows over the last 3 axes."""
@overload
def max_pool3d(input: object, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Take the maximum of evenly spaced windows over the last 3 axes."""
@overload
def max_pool3d(input: object, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Take the maximum of evenly spaced windows over the last 3 axes."""
@overload
def max_pool3d(input: object, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, return_indices: bool = False, *, channels_last: bool | None = None, out: Any = None) -> Any:
    """Take the maximum of evenly spaced windows over the last 3 axes.

    NaN beats every number, and a tie goes to the first element.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    kernel_size : int or one per axis
        The number of elements in a window.
    stride : int or one per axis, optional
        The step between windows. The default is `kernel_size`.
    padding : int, one int or (before, after) pair per axis, "valid" or "same"
        How far windows may hang over the ends. Every window must hold a real element.
    dilation : int or one per axis
        The step between the elements of one window.
    ceil_mode : bool
        Keep a last window that runs past the end of an axis.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> max_pool1d([4, 1, 7, 7, 2], 3, stride=2, padding=1, return_indices=True)
    (array([4, 7, 7]), array([0, 2, 3]))
    """

@overload
def max_pool3d_backward(grad_output: _Own, indices: Any, input_shape: Size, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `max_pool3d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size, stride, padding, dilation, ceil_mode
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> max_pool1d_backward([1.0, 10.0], [1, 1], (3,), 2, stride=1)
    array([ 0., 11.,  0.])
    """
@overload
def max_pool3d_backward(grad_output: object, indices: Any, input_shape: Size, kernel_size: Size, stride: Size | None = None, padding: Padding = 0, dilation: Size = 1, ceil_mode: bool = False, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `max_pool3d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    kernel_size, stride, padding, dilation, ceil_mode
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> max_pool1d_backward([1.0, 10.0], [1, 1], (3,), 2, stride=1)
    array([ 0., 11.,  0.])
    """

@overload
def max_unpool1d(input: _Own, indices: Any, kernel_size: Size | None = None, stride: Size | None = None, padding: Padding = 0, output_size: Size | None = None, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Write each value at its index in a plane of zeros, over the last 1 axes.

    Where indices repeat, the last in row-major order wins.

    Parameters
    ----------
    input : array
        Pooled values: floats, integers or bools.
    indices : array of integers
        Positions in the flattened plane, of the input's shape, as max pooling returns them.
    kernel_size, stride, padding : optional
        As in the pooling call. They serve only to work out the plane's size:
        ``(size - 1) * stride + kernel_size - before - after`` along each axis.
    output_size : int, one per axis, or a whole shape, optional
        The plane's size. Give it if pooling dropped some elements, as it does from an odd size.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> max_unpool1d([4, 7, 2], [0, 3, 4], 2)
    array([4, 0, 0, 7, 2, 0])
    """
@overload
def max_unpool1d(input: object, indices: Any, kernel_size: Size | None = None, stride: Size | None = None, padding: Padding = 0, output_size: Size | None = None, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Write each value at its index in a plane of zeros, over the last 1 axes.

    Where indices repeat, the last in row-major order wins.

    Parameters
    ----------
    input : array
        Pooled values: floats, integers or bools.
    indices : array of integers
        Positions in the flattened plane, of the input's shape, as max pooling returns them.
    kernel_size, stride, padding : optional
        As in the pooling call. They serve only to work out the plane's size:
        ``(size - 1) * stride + kernel_size - before - after`` along each axis.
    output_size : int, one per axis, or a whole shape, optional
        The plane's size. Give it if pooling dropped some elements, as it does from an odd size.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> max_unpool1d([4, 7, 2], [0, 3, 4], 2)
    array([4, 0, 0, 7, 2, 0])
    """

@overload
def max_unpool1d_backward(grad_output: _Own, indices: Any, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `max_unpool1d` with respect to its input.

    As in PyTorch, inputs that share an index all get its gradient.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the unpooled array.
    indices : array of integers
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape of `indices`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> max_unpool1d_backward([0.1, 0.2, 0.3, 0.4], [0, 3])
    array([0.1, 0.4])
    """
@overload
def max_unpool1d_backward(grad_output: object, indices: Any, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `max_unpool1d` with respect to its input.

    As in PyTorch, inputs that share an index all get its gradient.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the unpooled array.
    indices : array of integers
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape of `indices`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> max_unpool1d_backward([0.1, 0.2, 0.3, 0.4], [0, 3])
    array([0.1, 0.4])
    """

@overload
def max_unpool2d(input: _Own, indices: Any, kernel_size: Size | None = None, stride: Size | None = None, padding: Padding = 0, output_size: Size | None = None, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Write each value at its index in a plane of zeros, over the last 2 axes.

    Where indices repeat, the last in row-major order wins.

    Parameters
    ----------
    input : array
        Pooled values: floats, integers or bools.
    indices : array of integers
        Positions in the flattened plane, of the input's shape, as max pooling returns them.
    kernel_size, stride, padding : optional
        As in the pooling call. They serve only to work out the plane's size:
        ``(size - 1) * stride + kernel_size - before - after`` along each axis.
    output_size : int, one per axis, or a whole shape, optional
        The plane's size. Give it if pooling dropped some elements, as it does from an odd size.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> max_unpool1d([4, 7, 2], [0, 3, 4], 2)
    array([4, 0, 0, 7, 2, 0])
    """
@overload
def max_unpool2d(input: object, indices: Any, kernel_size: Size | None = None, stride: Size | None = None, padding: Padding = 0, output_size: Size | None = None, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Write each value at its index in a plane of zeros, over the last 2 axes.

    Where indices repeat, the last in row-major order wins.

    Parameters
    ----------
    input : array
        Pooled values: floats, integers or bools.
    indices : array of integers
        Positions in the flattened plane, of the input's shape, as max pooling returns them.
    kernel_size, stride, padding : optional
        As in the pooling call. They serve only to work out the plane's size:
        ``(size - 1) * stride + kernel_size - before - after`` along each axis.
    output_size : int, one per axis, or a whole shape, optional
        The plane's size. Give it if pooling dropped some elements, as it does from an odd size.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> max_unpool1d([4, 7, 2], [0, 3, 4], 2)
    array([4, 0, 0, 7, 2, 0])
    """

@overload
def max_unpool2d_backward(grad_output: _Own, indices: Any, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `max_unpool2d` with respect to its input.

    As in PyTorch, inputs that share an index all get its gradient.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the unpooled array.
    indices : array of integers
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape of `indices`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> max_unpool1d_backward([0.1, 0.2, 0.3, 0.4], [0, 3])
    array([0.1, 0.4])
    """
@overload
def max_unpool2d_backward(grad_output: object, indices: Any, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `max_unpool2d` with respect to its input.

    As in PyTorch, inputs that share an index all get its gradient.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the unpooled array.
    indices : array of integers
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape of `indices`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> max_unpool1d_backward([0.1, 0.2, 0.3, 0.4], [0, 3])
    array([0.1, 0.4])
    """

@overload
def max_unpool3d(input: _Own, indices: Any, kernel_size: Size | None = None, stride: Size | None = None, padding: Padding = 0, output_size: Size | None = None, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Write each value at its index in a plane of zeros, over the last 3 axes.

    Where indices repeat, the last in row-major order wins.

    Parameters
    ----------
    input : array
        Pooled values: floats, integers or bools.
    indices : array of integers
        Positions in the flattened plane, of the input's shape, as max pooling returns them.
    kernel_size, stride, padding : optional
        As in the pooling call. They serve only to work out the plane's size:
        ``(size - 1) * stride + kernel_size - before - after`` along each axis.
    output_size : int, one per axis, or a whole shape, optional
        The plane's size. Give it if pooling dropped some elements, as it does from an odd size.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> max_unpool1d([4, 7, 2], [0, 3, 4], 2)
    array([4, 0, 0, 7, 2, 0])
    """
@overload
def max_unpool3d(input: object, indices: Any, kernel_size: Size | None = None, stride: Size | None = None, padding: Padding = 0, output_size: Size | None = None, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Write each value at its index in a plane of zeros, over the last 3 axes.

    Where indices repeat, the last in row-major order wins.

    Parameters
    ----------
    input : array
        Pooled values: floats, integers or bools.
    indices : array of integers
        Positions in the flattened plane, of the input's shape, as max pooling returns them.
    kernel_size, stride, padding : optional
        As in the pooling call. They serve only to work out the plane's size:
        ``(size - 1) * stride + kernel_size - before - after`` along each axis.
    output_size : int, one per axis, or a whole shape, optional
        The plane's size. Give it if pooling dropped some elements, as it does from an odd size.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> max_unpool1d([4, 7, 2], [0, 3, 4], 2)
    array([4, 0, 0, 7, 2, 0])
    """

@overload
def max_unpool3d_backward(grad_output: _Own, indices: Any, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `max_unpool3d` with respect to its input.

    As in PyTorch, inputs that share an index all get its gradient.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the unpooled array.
    indices : array of integers
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape of `indices`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> max_unpool1d_backward([0.1, 0.2, 0.3, 0.4], [0, 3])
    array([0.1, 0.4])
    """
@overload
def max_unpool3d_backward(grad_output: object, indices: Any, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `max_unpool3d` with respect to its input.

    As in PyTorch, inputs that share an index all get its gradient.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the unpooled array.
    indices : array of integers
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape of `indices`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> max_unpool1d_backward([0.1, 0.2, 0.3, 0.4], [0, 3])
    array([0.1, 0.4])
    """

@overload
def region_avg_pool1d(input: _Own, edges: Edges, overlapping: bool = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Average the regions between given edges, over the last 1 axes.

    Parameters
    ----------
    input, edges, overlapping
        As in `region_max_pool1d`.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> region_avg_pool1d([3, 1, 4, 1, 5], [0, 2, 3, 5])
    array([2., 4., 3.])
    """
@overload
def region_avg_pool1d(input: object, edges: Edges, overlapping: bool = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Average the regions between given edges, over the last 1 axes.

    Parameters
    ----------
    input, edges, overlapping
        As in `region_max_pool1d`.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> region_avg_pool1d([3, 1, 4, 1, 5], [0, 2, 3, 5])
    array([2., 4., 3.])
    """

@overload
def region_avg_pool1d_backward(grad_output: _Own, input_shape: Size, edges: Edges, overlapping: bool = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `region_avg_pool1d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    edges, overlapping
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> region_avg_pool1d_backward([2.0, 6.0], (5,), [0, 2, 5])
    array([1., 1., 2., 2., 2.])
    """
@overload
def region_avg_pool1d_backward(grad_output: object, input_shape: Size, edges: Edges, overlapping: bool = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `region_avg_pool1d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    edges, overlapping
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> region_avg_pool1d_backward([2.0, 6.0], (5,), [0, 2, 5])
    array([1., 1., 2., 2., 2.])
    """

@overload
def region_avg_pool2d(input: _Own, edges: Edges, overlapping: bool = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Average the regions between given edges, over the last 2 axes.

    Parameters
    ----------
    input, edges, overlapping
        As in `region_max_pool2d`.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> region_avg_pool1d([3, 1, 4, 1, 5], [0, 2, 3, 5])
    array([2., 4., 3.])
    """
@overload
def region_avg_pool2d(input: object, edges: Edges, overlapping: bool = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Average the regions between given edges, over the last 2 axes.

    Parameters
    ----------
    input, edges, overlapping
        As in `region_max_pool2d`.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> region_avg_pool1d([3, 1, 4, 1, 5], [0, 2, 3, 5])
    array([2., 4., 3.])
    """

@overload
def region_avg_pool2d_backward(grad_output: _Own, input_shape: Size, edges: Edges, overlapping: bool = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `region_avg_pool2d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    edges, overlapping
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> region_avg_pool1d_backward([2.0, 6.0], (5,), [0, 2, 5])
    array([1., 1., 2., 2., 2.])
    """
@overload
def region_avg_pool2d_backward(grad_output: object, input_shape: Size, edges: Edges, overlapping: bool = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `region_avg_pool2d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    edges, overlapping
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> region_avg_pool1d_backward([2.0, 6.0], (5,), [0, 2, 5])
    array([1., 1., 2., 2., 2.])
    """

@overload
def region_avg_pool3d(input: _Own, edges: Edges, overlapping: bool = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Average the regions between given edges, over the last 3 axes.

    Parameters
    ----------
    input, edges, overlapping
        As in `region_max_pool3d`.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> region_avg_pool1d([3, 1, 4, 1, 5], [0, 2, 3, 5])
    array([2., 4., 3.])
    """
@overload
def region_avg_pool3d(input: object, edges: Edges, overlapping: bool = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Average the regions between given edges, over the last 3 axes.

    Parameters
    ----------
    input, edges, overlapping
        As in `region_max_pool3d`.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        The same kind of array as the input. Floats keep their dtype, and the rest give float64.

    Examples
    --------
    >>> region_avg_pool1d([3, 1, 4, 1, 5], [0, 2, 3, 5])
    array([2., 4., 3.])
    """

@overload
def region_avg_pool3d_backward(grad_output: _Own, input_shape: Size, edges: Edges, overlapping: bool = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `region_avg_pool3d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    edges, overlapping
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> region_avg_pool1d_backward([2.0, 6.0], (5,), [0, 2, 5])
    array([1., 1., 2., 2., 2.])
    """
@overload
def region_avg_pool3d_backward(grad_output: object, input_shape: Size, edges: Edges, overlapping: bool = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `region_avg_pool3d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the averages.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    edges, overlapping
        As in the forward call.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> region_avg_pool1d_backward([2.0, 6.0], (5,), [0, 2, 5])
    array([1., 1., 2., 2., 2.])
    """

@overload
def region_max_pool1d(input: _Own, edges: Edges, overlapping: bool = False, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Take the maximum of the regions between given edges, over the last 1 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    edges : one sequence of ints per axis
        Region ``i`` is ``edges[i]:edges[i + 1]``. The edges must increase, and lie between 0 and
        the axis's length. None leaves an axis as it is.
    overlapping : bool
        Let a region also take the element at its far edge.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> region_max_pool1d([3, 1, 4, 1, 5], [0, 2, 3, 5], overlapping=True)
    array([4, 4, 5])
    """
@overload
def region_max_pool1d(input: _Own, edges: Edges, overlapping: bool = False, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[_Own, _Own]:
    """Take the maximum of the regions between given edges, over the last 1 axes."""
@overload
def region_max_pool1d(input: object, edges: Edges, overlapping: bool = False, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Take the maximum of the regions between given edges, over the last 1 axes."""
@overload
def region_max_pool1d(input: object, edges: Edges, overlapping: bool = False, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Take the maximum of the regions between given edges, over the last 1 axes."""
@overload
def region_max_pool1d(input: object, edges: Edges, overlapping: bool = False, return_indices: bool = False, *, channels_last: bool | None = None, out: Any = None) -> Any:
    """Take the maximum of the regions between given edges, over the last 1 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    edges : one sequence of ints per axis
        Region ``i`` is ``edges[i]:edges[i + 1]``. The edges must increase, and lie between 0 and
        the axis's length. None leaves an axis as it is.
    overlapping : bool
        Let a region also take the element at its far edge.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> region_max_pool1d([3, 1, 4, 1, 5], [0, 2, 3, 5], overlapping=True)
    array([4, 4, 5])
    """

@overload
def region_max_pool1d_backward(grad_output: _Own, indices: Any, input_shape: Size, edges: Edges, overlapping: bool = False, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `region_max_pool1d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    edges, overlapping
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> region_max_pool1d_backward([1.0, 2.0], [0, 4], (5,), [0, 2, 5])
    array([1., 0., 0., 0., 2.])
    """
@overload
def region_max_pool1d_backward(grad_output: object, indices: Any, input_shape: Size, edges: Edges, overlapping: bool = False, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `region_max_pool1d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    edges, overlapping
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> region_max_pool1d_backward([1.0, 2.0], [0, 4], (5,), [0, 2, 5])
    array([1., 0., 0., 0., 2.])
    """

@overload
def region_max_pool2d(input: _Own, edges: Edges, overlapping: bool = False, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Take the maximum of the regions between given edges, over the last 2 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    edges : one sequence of ints per axis
        Region ``i`` is ``edges[i]:edges[i + 1]``. The edges must increase, and lie between 0 and
        the axis's length. None leaves an axis as it is.
    overlapping : bool
        Let a region also take the element at its far edge.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> region_max_pool1d([3, 1, 4, 1, 5], [0, 2, 3, 5], overlapping=True)
    array([4, 4, 5])
    """
@overload
def region_max_pool2d(input: _Own, edges: Edges, overlapping: bool = False, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[_Own, _Own]:
    """Take the maximum of the regions between given edges, over the last 2 axes."""
@overload
def region_max_pool2d(input: object, edges: Edges, overlapping: bool = False, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Take the maximum of the regions between given edges, over the last 2 axes."""
@overload
def region_max_pool2d(input: object, edges: Edges, overlapping: bool = False, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Take the maximum of the regions between given edges, over the last 2 axes."""
@overload
def region_max_pool2d(input: object, edges: Edges, overlapping: bool = False, return_indices: bool = False, *, channels_last: bool | None = None, out: Any = None) -> Any:
    """Take the maximum of the regions between given edges, over the last 2 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    edges : one sequence of ints per axis
        Region ``i`` is ``edges[i]:edges[i + 1]``. The edges must increase, and lie between 0 and
        the axis's length. None leaves an axis as it is.
    overlapping : bool
        Let a region also take the element at its far edge.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> region_max_pool1d([3, 1, 4, 1, 5], [0, 2, 3, 5], overlapping=True)
    array([4, 4, 5])
    """

@overload
def region_max_pool2d_backward(grad_output: _Own, indices: Any, input_shape: Size, edges: Edges, overlapping: bool = False, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `region_max_pool2d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    edges, overlapping
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> region_max_pool1d_backward([1.0, 2.0], [0, 4], (5,), [0, 2, 5])
    array([1., 0., 0., 0., 2.])
    """
@overload
def region_max_pool2d_backward(grad_output: object, indices: Any, input_shape: Size, edges: Edges, overlapping: bool = False, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `region_max_pool2d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    edges, overlapping
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> region_max_pool1d_backward([1.0, 2.0], [0, 4], (5,), [0, 2, 5])
    array([1., 0., 0., 0., 2.])
    """

@overload
def region_max_pool3d(input: _Own, edges: Edges, overlapping: bool = False, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Take the maximum of the regions between given edges, over the last 3 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    edges : one sequence of ints per axis
        Region ``i`` is ``edges[i]:edges[i + 1]``. The edges must increase, and lie between 0 and
        the axis's length. None leaves an axis as it is.
    overlapping : bool
        Let a region also take the element at its far edge.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> region_max_pool1d([3, 1, 4, 1, 5], [0, 2, 3, 5], overlapping=True)
    array([4, 4, 5])
    """
@overload
def region_max_pool3d(input: _Own, edges: Edges, overlapping: bool = False, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[_Own, _Own]:
    """Take the maximum of the regions between given edges, over the last 3 axes."""
@overload
def region_max_pool3d(input: object, edges: Edges, overlapping: bool = False, return_indices: Literal[False] = False, *, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Take the maximum of the regions between given edges, over the last 3 axes."""
@overload
def region_max_pool3d(input: object, edges: Edges, overlapping: bool = False, return_indices: Literal[True] = ..., *, channels_last: bool | None = None, out: Any = None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Take the maximum of the regions between given edges, over the last 3 axes."""
@overload
def region_max_pool3d(input: object, edges: Edges, overlapping: bool = False, return_indices: bool = False, *, channels_last: bool | None = None, out: Any = None) -> Any:
    """Take the maximum of the regions between given edges, over the last 3 axes.

    Parameters
    ----------
    input : array
        Floats, integers or bools. Any number of axes may come before the pooled ones.
    edges : one sequence of ints per axis
        Region ``i`` is ``edges[i]:edges[i + 1]``. The edges must increase, and lie between 0 and
        the axis's length. None leaves an axis as it is.
    overlapping : bool
        Let a region also take the element at its far edge.
    return_indices : bool
        Also return where each maximum was, as an int64 position in the flattened plane.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array, or (values, indices)
        The same kind of array as the input, on the same device and with the same dtype.

    Examples
    --------
    >>> region_max_pool1d([3, 1, 4, 1, 5], [0, 2, 3, 5], overlapping=True)
    array([4, 4, 5])
    """

@overload
def region_max_pool3d_backward(grad_output: _Own, indices: Any, input_shape: Size, edges: Edges, overlapping: bool = False, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> _Own:
    """Give the gradient of `region_max_pool3d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    edges, overlapping
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> region_max_pool1d_backward([1.0, 2.0], [0, 4], (5,), [0, 2, 5])
    array([1., 0., 0., 0., 2.])
    """
@overload
def region_max_pool3d_backward(grad_output: object, indices: Any, input_shape: Size, edges: Edges, overlapping: bool = False, *, check_indices: bool = True, channels_last: bool | None = None, out: Any = None) -> NDArray[Any]:
    """Give the gradient of `region_max_pool3d` with respect to its input.

    Parameters
    ----------
    grad_output : array of floats
        The gradient with respect to the pooled values.
    indices : array of integers
        As the forward call returned them.
    input_shape : tuple of int
        The whole shape of the forward call's input.
    edges, overlapping
        As in the forward call.
    check_indices : bool
        Raise IndexError for an index outside the plane. On a GPU that check waits for the device. With
        False the call does not wait, and such an index is ignored.
    channels_last : bool, optional
        Pass True if the last axis holds channels, as in a photo of shape ``(H, W, 3)``. The pooled axes
        are then those before it. By default it is True only for a PIL image with several bands.
    out : array, optional
        Where to put the result, or ``(values, indices)`` for two. It must not overlap an input.

    Returns
    -------
    array
        It has the shape `input_shape`, and the dtype and memory order of `grad_output`.

    Examples
    --------
    >>> region_max_pool1d_backward([1.0, 2.0], [0, 4], (5,), [0, 2, 5])
    array([1., 0., 0., 0., 2.])
    """
