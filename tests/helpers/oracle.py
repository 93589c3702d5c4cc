"""Every pooling function in plain NumPy slicing, one window at a time.

It imports nothing from the package, so that the two cannot share a mistake. The functions have the
package's names and arguments (`oracle.max_pool2d(input, 2)`), take channels-first arrays, sum in
float64, and raise `ValueError` for a geometry that has no result.
"""

import functools
import itertools
import math

import numpy as np

# Windows. Each helper returns, for every pooled axis, the list of positions that each output reads.


def _per_axis(value, rank):
    values = list(value) if isinstance(value, (tuple, list, np.ndarray)) else [value]
    values = values * rank if len(values) == 1 else values
    if len(values) != rank:
        raise ValueError(f"{value} is not one entry per axis")
    return values


def _pooled_axes(shape, rank):
    if len(shape) < rank or 0 in shape[-rank:]:
        raise ValueError(f"nothing to pool in {shape}")
    return tuple(shape[-rank:])


def _strides(stride, kernel_size, rank):
    unset = stride is None or (isinstance(stride, (tuple, list)) and not stride)
    return _per_axis(kernel_size if unset else stride, rank)


def _paddings(padding, rank):
    if isinstance(padding, str):
        return [{"valid": (0, 0), "same": "same"}[padding]] * rank
    if rank == 1 and isinstance(padding, (tuple, list)) and len(padding) == 2:
        return [tuple(padding)]
    return [tuple(_per_axis(entry, 2)) for entry in _per_axis(padding, rank)]


def _strided_axis(size, kernel, stride, padding, dilation, ceil_mode):
    """Return each window's real positions, and its number of taps inside the padded input."""
    if min(kernel, stride, dilation) < 1:
        raise ValueError("kernel, stride and dilation must be positive")
    span = dilation * (kernel - 1) + 1
    if padding == "same":
        count = -(-size // stride)
        total = max((count - 1) * stride + span - size, 0)
        before, after = total // 2, total - total // 2
    else:
        before, after = padding
        count = (size + before + after - span + (stride - 1 if ceil_mode else 0)) // stride + 1
        if ceil_mode and (count - 1) * stride >= size + before:
            count -= 1
    if min(before, after) < 0 or count < 1:
        raise ValueError("negative padding, or no window fits")
    taps = [i * stride - before + dilation * np.arange(kernel) for i in range(count)]
    real = [window[(window >= 0) & (window < size)] for window in taps]
    if any(window.size == 0 for window in real):
        raise ValueError("a window holds only padding")
    return real, [np.count_nonzero(window < size + after) for window in taps]


def _strided(rank, shape, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False):
    axes = zip(
        _pooled_axes(shape, rank),
        _per_axis(kernel_size, rank),
        _strides(stride, kernel_size, rank),
        _paddings(padding, rank),
        _per_axis(dilation, rank),
        strict=True,
    )
    return zip(*(_strided_axis(*axis, ceil_mode) for axis in axes), strict=True)


def _adaptive(rank, shape, output_size):
    windows = []
    for size, count in zip(_pooled_axes(shape, rank), _per_axis(output_size, rank), strict=True):
        count = size if count is None else count
        if count < 0:
            raise ValueError("negative output size")
        windows.append(
            [np.arange(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
        )
    return windows


def _regions(rank, shape, edges, overlapping):
    edges = [edges] if np.ndim(edges[0]) == 0 else edges
    windows = []
    for size, axis in zip(_pooled_axes(shape, rank), edges, strict=True):
        if len(axis) < 2 or axis[0] < 0 or axis[-1] > size or np.any(np.diff(axis) <= 0):
            raise ValueError("edges must increase within the axis")
        pairs = itertools.pairwise(int(edge) for edge in axis)
        windows.append([np.arange(start, min(end + overlapping, size)) for start, end in pairs])
    return windows


def fractional_starts(size, kernel, count, sample, real=np.float32):
    """Return where the windows of one axis start, with every step rounded to `real`."""
    sample = min(real(sample), np.nextafter(real(1), real(0)))
    alpha = real(size - kernel) / real(max(count - 1, 1))
    starts = [int((real(i) + sample) * alpha) - int(sample * alpha) for i in range(count - 1)]
    return [min(start, size - kernel) for start in starts] + [size - kernel]


# Reductions over those windows.


def _each_window(windows):
    """Yield the index of an output point and the index of its window, both for all planes."""
    for point in itertools.product(*(range(len(axis)) for axis in windows)):
        positions = (axis[i] for axis, i in zip(windows, point, strict=True))
        yield (..., *point), (..., *np.ix_(*positions))


def _result_shape(input, windows):
    return input.shape[: -len(windows)] + tuple(len(axis) for axis in windows)


def _flatten(input, rank):
    return input.reshape(*input.shape[:-rank], math.prod(input.shape[-rank:]))


def _gather(input, indices, rank):
    taken = np.take_along_axis(_flatten(input, rank), _flatten(indices, rank).astype(np.int64), -1)
    return taken.reshape(indices.shape)


def _argmax(input, windows):
    rank = len(windows)
    positions = np.arange(math.prod(input.shape[-rank:])).reshape(input.shape[-rank:])
    keys = input if input.dtype.kind in "iub" else input.astype(np.float64)
    indices = np.empty(_result_shape(input, windows), np.int64)
    for point, window in _each_window(windows):
        values = _flatten(keys[window], rank)
        is_nan = values != values
        last_nan = values.shape[-1] - 1 - is_nan[..., ::-1].argmax(-1)
        winner = np.where(is_nan.any(-1), last_nan, values.argmax(-1))
        indices[point] = positions[window].ravel()[winner]
    return indices


def _maximum(input, indices, rank, return_indices):
    values = _gather(input, indices, rank)
    return (values, indices) if return_indices else values


def _outer(counts):
    return functools.reduce(np.multiply.outer, [np.array(axis, np.float64) for axis in counts])


def _real_counts(windows):
    return _outer([[len(window) for window in axis] for axis in windows])


def _sums(input, windows):
    wide = input.astype(np.float64)
    sums = np.empty(_result_shape(input, windows))
    for point, window in _each_window(windows):
        sums[point] = _flatten(wide[window], len(windows)).sum(-1)
    return sums


def _spread(shares, input_shape, windows):
    gradient = np.zeros(input_shape)
    for point, window in _each_window(windows):
        gradient[window] += shares[point][(..., *[None] * len(windows))]
    return gradient


def _rounded(wide, like):
    return wide if like.dtype.kind in "iub" else wide.astype(like.dtype)


def _average(input, windows, divisors):
    return _rounded(_sums(input, windows) / divisors, input)


def _average_backward(grad_output, input_shape, windows, divisors):
    shares = grad_output.astype(np.float64) / divisors
    return _rounded(_spread(shares, input_shape, windows), grad_output)


def _max_backward(rank, grad_output, indices, input_shape, *geometry, **named_geometry):
    gradient = np.zeros(input_shape)
    for plane in np.ndindex(*input_shape[:-rank]):
        shares = grad_output[plane].astype(np.float64)
        np.add.at(gradient[plane].reshape(-1), indices[plane].astype(np.int64), shares)
    return _rounded(gradient, grad_output)


# The operators.


def _max_pool(
    rank,
    input,
    kernel_size,
    stride=None,
    padding=0,
    dilation=1,
    ceil_mode=False,
    return_indices=False,
):
    windows, _ = _strided(rank, input.shape, kernel_size, stride, padding, dilation, ceil_mode)
    return _maximum(input, _argmax(input, windows), rank, return_indices)


def _adaptive_max_pool(rank, input, output_size, return_indices=False):
    return _maximum(
        input, _argmax(input, _adaptive(rank, input.shape, output_size)), rank, return_indices
    )


def _region_max_pool(rank, input, edges, overlapping=False, return_indices=False):
    windows = _regions(rank, input.shape, edges, overlapping)
    return _maximum(input, _argmax(input, windows), rank, return_indices)


def _fractional_max_pool(
    rank,
    input,
    kernel_size,
    output_size=None,
    output_ratio=None,
    return_indices=False,
    random_samples=None,
    *,
    rng=None,
):
    planes, sizes = input.shape[:-rank], _pooled_axes(input.shape, rank)
    if (output_size is None) == (output_ratio is None):
        raise ValueError("give output_size or output_ratio")
    if output_size is None:
        ratios = _per_axis(output_ratio, rank)
        output_size = [int(size * ratio) for size, ratio in zip(sizes, ratios, strict=True)]
    counts = _per_axis(output_size, rank)
    axes = list(zip(sizes, _per_axis(kernel_size, rank), counts, strict=True))
    if any(min(kernel, count) < 1 or count + kernel - 1 > size for size, kernel, count in axes):
        raise ValueError("the windows do not fit")

    if random_samples is None:
        random_samples = np.random.default_rng(rng).random((*planes, rank), dtype=np.float32)
    samples = np.broadcast_to(random_samples, (*planes, rank))
    samples = samples[..., ::-1] if rank == 2 else samples  # 2d samples are ordered (W, H)
    real = np.float64 if input.dtype.name == "float64" else np.float32
    indices = np.empty((*planes, *counts), np.int64)
    for plane in np.ndindex(*planes):
        windows = [
            [np.arange(start, start + axis[1]) for start in fractional_starts(*axis, sample, real)]
            for axis, sample in zip(axes, samples[plane], strict=True)
        ]
        indices[plane] = _argmax(input[plane], windows)
    return _maximum(input, indices, rank, return_indices)


def _max_unpool(rank, input, indices, kernel_size=None, stride=None, padding=0, output_size=None):
    if output_size is not None:
        sizes = _per_axis(output_size[-rank:] if np.ndim(output_size) else output_size, rank)
    else:
        axes = zip(
            input.shape[-rank:],
            _per_axis(kernel_size, rank),
            _strides(stride, kernel_size, rank),
            _paddings(padding, rank),
            strict=True,
        )
        sizes = [(count - 1) * step + kernel - sum(pair) for count, kernel, step, pair in axes]
    result = np.zeros((*input.shape[:-rank], *sizes), input.dtype)
    for point in np.ndindex(*input.shape):
        result[point[:-rank]].reshape(-1)[indices[point]] = input[point]
    return result


def _max_unpool_backward(rank, grad_output, indices):
    return _gather(grad_output, indices, rank)


def _avg_geometry(
    rank,
    shape,
    kernel_size,
    stride=None,
    padding=0,
    ceil_mode=False,
    count_include_pad=True,
    divisor_override=None,
    *,
    dilation=1,
):
    windows, padded = _strided(rank, shape, kernel_size, stride, padding, dilation, ceil_mode)
    if divisor_override == 0:
        raise ValueError("cannot divide by zero")
    counts = _outer(padded) if count_include_pad else _real_counts(windows)
    return windows, divisor_override or counts


def _avg_pool(rank, input, *args, **kwargs):
    return _average(input, *_avg_geometry(rank, input.shape, *args, **kwargs))


def _avg_pool_backward(rank, grad_output, input_shape, *args, **kwargs):
    geometry = _avg_geometry(rank, input_shape, *args, **kwargs)
    return _average_backward(grad_output, input_shape, *geometry)


def _adaptive_avg_pool(rank, input, output_size):
    windows = _adaptive(rank, input.shape, output_size)
    return _average(input, windows, _real_counts(windows))


def _adaptive_avg_pool_backward(rank, grad_output, input_shape):
    windows = _adaptive(rank, input_shape, grad_output.shape[-rank:])
    return _average_backward(grad_output, input_shape, windows, _real_counts(windows))


def _region_avg_pool(rank, input, edges, overlapping=False):
    windows = _regions(rank, input.shape, edges, overlapping)
    return _average(input, windows, _real_counts(windows))


def _region_avg_pool_backward(rank, grad_output, input_shape, edges, overlapping=False):
    windows = _regions(rank, input_shape, edges, overlapping)
    return _average_backward(grad_output, input_shape, windows, _real_counts(windows))


def _lp_geometry(rank, shape, norm_type, kernel_size, stride, ceil_mode):
    """Return the windows, and the factor that scales a cut-off window up to a whole one."""
    if norm_type == 0:
        raise ValueError("there is no 0-norm")
    windows, _ = _strided(rank, shape, kernel_size, stride, ceil_mode=ceil_mode)
    return windows, math.prod(_per_axis(kernel_size, rank)) / _real_counts(windows)


def _lp_pool(rank, input, norm_type, kernel_size, stride=None, ceil_mode=False):
    windows, scale = _lp_geometry(rank, input.shape, norm_type, kernel_size, stride, ceil_mode)
    wide = input.astype(np.float64)
    if math.isinf(norm_type):
        winners = _argmax(np.copysign(wide, norm_type), windows)
        return _rounded(_gather(np.abs(wide), winners, rank), input)
    return _rounded((_sums(wide**norm_type, windows) * scale) ** (1 / norm_type), input)


def _lp_pool_backward(
    rank, grad_output, input, norm_type, kernel_size, stride=None, ceil_mode=False
):
    windows, scale = _lp_geometry(rank, input.shape, norm_type, kernel_size, stride, ceil_mode)
    wide, shares = input.astype(np.float64), grad_output.astype(np.float64)
    if math.isinf(norm_type):
        winners = _argmax(np.copysign(wide, norm_type), windows)
        shares = shares * np.sign(_gather(wide, winners, rank))
        return _rounded(_max_backward(rank, shares, winners, input.shape), grad_output)
    sums = _sums(wide**norm_type, windows) * scale
    shares = shares * scale * sums ** (1 / norm_type - 1)
    gradient = np.zeros(input.shape)
    for point, window in _each_window(windows):
        each_tap = (..., *[None] * rank)
        slopes = shares[point][each_tap] * wide[window] ** (norm_type - 1)
        gradient[window] += np.where(sums[point][each_tap] == 0, 0, slopes)
    return _rounded(gradient, grad_output)


_OPERATORS = {
    "fractional_max_pool": (_fractional_max_pool, _max_backward),
    "max_pool": (_max_pool, _max_backward),
    "max_unpool": (_max_unpool, _max_unpool_backward),
    "adaptive_avg_pool": (_adaptive_avg_pool, _adaptive_avg_pool_backward),
    "adaptive_max_pool": (_adaptive_max_pool, _max_backward),
    "avg_pool": (_avg_pool, _avg_pool_backward),
    "lp_pool": (_lp_pool, _lp_pool_backward),
    "region_max_pool": (_region_max_pool, _max_backward),
    "region_avg_pool": (_region_avg_pool, _region_avg_pool_backward),
}


def _quietly(function, *args, **kwargs):
    with np.errstate(all="ignore"):  # NaN and infinity are ordinary data here
        return function(*args, **kwargs)


globals().update(
    (f"{operator}{rank}d{suffix}", functools.partial(_quietly, function, rank))
    for operator, directions in _OPERATORS.items()
    for suffix, function in zip(("", "_backward"), directions, strict=True)
    for rank in (1, 2, 3)
)
