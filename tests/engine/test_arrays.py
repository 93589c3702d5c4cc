"""However an array is stored or spelled, it gives the result of its clean copy."""

import itertools
import warnings

import numpy as np
import oracle
import pytest
from backends import BACKENDS, DEVICES, cuda, with_typical_cases
from cases import DIRECTIONS, INTEGERS, MAXIMA, ONE_EACH, assert_same, call, typical
from layouts import HOST_LAYOUTS, LAYOUTS, channels_last_call, stored, stored_channels_last

import numba_pool

pytestmark = pytest.mark.slow


def each(function, value):
    return tuple(map(function, value)) if isinstance(value, tuple) else function(value)


def parts(value):
    return value if isinstance(value, tuple) else (value,)


def every_call(cases):
    pairs = itertools.product(cases, DIRECTIONS)
    return pytest.mark.parametrize(("case", "direction"), list(pairs), ids=str)


def layouts_for(backend, case):
    """Return the layouts that a device can hold. In the simulator, the operators take turns."""
    layouts = list((HOST_LAYOUTS if backend.device == "cpu" else LAYOUTS).values())
    return layouts[ONE_EACH.index(case) % 3 :: 3] if backend.simulated else layouts


@every_call(ONE_EACH)
def test_any_memory_order(backend, case, direction):
    name, arguments = case.call(direction)
    expected = call(oracle, name, arguments)
    for layout in layouts_for(backend, case):
        assert_same(call(backend, name, stored(layout, arguments)), expected, exact=False)


@every_call(ONE_EACH)
def test_broadcast_arrays(backend, case, direction):
    if case.operator == "fractional_max_pool":  # the repeated indices must suit every plane
        case = case.with_arguments(rng=None, random_samples=[0.5] * case.rank)
    name, arguments = case.call(direction)
    arguments = stored(lambda array: np.broadcast_to(array[:1, :1], array.shape), arguments)
    assert_same(call(backend, name, arguments), call(oracle, name, arguments), exact=False)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int64"])
def test_a_read_only_big_endian_array(dtype):
    case = typical("max_pool", 2)
    x = case.input(dtype)
    swapped = np.frombuffer(x.byteswap().tobytes(), x.dtype.newbyteorder()).reshape(x.shape)
    assert_same(case.forward(numba_pool, swapped), case.forward(oracle, x))


@every_call(ONE_EACH)
def test_inputs_are_left_as_they_were(backend, case, direction):
    name, arguments = case.call(direction)
    placed = backend.place(stored(np.copy, arguments))
    with backend.active():
        call(numba_pool, name, placed)
    for argument in {"input", "grad_output", "indices"} & set(arguments):
        assert_same(backend.download(placed[argument]), arguments[argument])


@pytest.mark.parametrize("direction", DIRECTIONS)
@with_typical_cases(DEVICES)
def test_channels_last_storage_gives_a_result_stored_the_same_way(backend, case, direction):
    name, arguments = case.with_planes(2, 2).call(direction)
    result = call(backend, name, stored(stored_channels_last, arguments))
    assert_same(result, call(oracle, name, arguments), exact=False)
    assert all(np.moveaxis(part, 1, -1).flags.c_contiguous for part in parts(result))


@every_call(ONE_EACH)
def test_dense_input_gives_a_dense_result_of_the_same_kind(device, case, direction):
    name, arguments = case.call(direction)
    placed = device.place(arguments)
    kind = type(placed["input" if direction == "forward" else "grad_output"])
    with device.active():
        result = call(numba_pool, name, placed)
    for part in parts(result):
        assert isinstance(part, kind)
        assert device.download(part).flags.c_contiguous


@pytest.mark.parametrize("direction", DIRECTIONS)
@with_typical_cases(BACKENDS)
def test_the_channels_last_argument(backend, case, direction):
    # A bare (*pooled, C) and a batch take turns.
    case = case.with_planes(3) if case.rank == 2 else case.with_planes(2, 2)
    name, arguments = case.call(direction)
    result = channels_last_call(backend, name, arguments, case.rank)
    assert_same(result, call(oracle, name, arguments), exact=False)


def test_unpooling_channels_last_to_a_full_shape(device):
    x = np.random.default_rng(0).normal(size=(2, 5, 7, 3)).astype(np.float32)
    values, indices = device.max_pool2d(x, 2, return_indices=True, channels_last=True)
    result = device.max_unpool2d(values, indices, output_size=x.shape, channels_last=True)
    assert_same(result, np.where(np.isin(x, values), x, 0))


@pytest.mark.parametrize("direction", DIRECTIONS)
@with_typical_cases(BACKENDS)
def test_out_is_filled_and_returned(backend, case, direction):
    name, arguments = case.call(direction)
    expected = call(oracle, name, arguments)
    out = backend.upload(each(lambda part: np.full_like(part, 7), expected))
    with backend.active():
        result = call(numba_pool, name, backend.place(arguments) | {"out": out})
    assert all(one is other for one, other in zip(parts(result), parts(out), strict=True))
    assert_same(backend.download(out), expected, exact=False)


@every_call(ONE_EACH)
def test_out_in_any_memory_order(device, case, direction):
    name, arguments = case.call(direction)
    expected = call(oracle, name, arguments)
    for layout in layouts_for(device, case):
        if layout is HOST_LAYOUTS["read-only"]:
            continue
        out = device.upload(each(layout, each(lambda part: np.full_like(part, 7), expected)))
        call(device, name, arguments | {"out": out})
        written = each(lambda part: part.astype(part.dtype.name), device.download(out))
        assert_same(written, expected, exact=False)


def test_out_of_a_16_bit_float(backend):
    case = typical("avg_pool", 2)
    x = case.input(np.float16)
    expected = case.forward(oracle, x)
    out = backend.upload(np.full_like(expected, 7))
    case.forward(backend, x, out=out)
    assert_same(backend.download(out), expected, exact=False)


def test_out_may_lie_next_to_the_input_and_its_neighbours_are_kept(backend):
    memory = backend.upload(np.float32([1, 4, 3, 2, 7, 7, 7]))
    with backend.active():
        numba_pool.max_pool1d(memory[:4], 2, out=memory[4:6])
    assert_same(backend.download(memory), np.float32([1, 4, 3, 2, 4, 3, 7]))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_indices_of_any_integer_type(device, dtype):
    readers = [("max_unpool", "forward"), ("max_unpool", "backward")]
    readers += [(operator, "backward") for operator in MAXIMA]
    operator, direction = readers[INTEGERS.index(dtype) % len(readers)]
    name, arguments = typical(operator, 2).call(direction)
    expected = call(oracle, name, arguments)
    arguments["indices"] = arguments["indices"].astype(dtype)
    assert_same(call(device, name, arguments), expected, exact=False)


@every_call(ONE_EACH)
def test_lists(case, direction):
    name, arguments = case.call(direction, np.float64)
    result = call(numba_pool, name, stored(np.ndarray.tolist, arguments))
    assert_same(result, call(oracle, name, arguments), exact=False)


@every_call(ONE_EACH)
def test_memory_mapped_files(tmp_path, case, direction):
    name, arguments = case.call(direction)
    paths = (tmp_path / f"{number}.npy" for number in itertools.count())

    def mapped(array):
        np.save(path := next(paths), array)
        return np.load(path, mmap_mode="r")

    result = call(numba_pool, name, stored(mapped, arguments))
    assert_same(result, call(oracle, name, arguments), exact=False)


def test_out_in_a_memory_mapped_file(tmp_path):
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.float32, (2,))
    assert numba_pool.max_pool1d(np.float32([1, 4, 3, 2]), 2, out=out) is out
    out.flush()
    assert_same(np.load(tmp_path / "out.npy"), np.float32([4, 3]))


def test_whatever_else_numpy_understands():
    class Wrapper:
        def __array__(self, dtype=None, copy=None):
            return np.array([1, 4, 3, 2])

    for x in (Wrapper(), (1, 4, 3, 2), memoryview(np.array([1, 4, 3, 2]))):
        assert_same(numba_pool.max_pool1d(x, 2), np.array([4, 3]))
    assert_same(numba_pool.max_pool1d(range(4), 2), np.array([1, 3]))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "RGB", "RGBA", "CMYK", "F"])
def test_a_pil_image_keeps_its_bands(mode):
    image_module = pytest.importorskip("PIL.Image")
    pixels = np.random.default_rng(0).integers(0, 256, (18, 22, 3), dtype=np.uint8)
    image = image_module.fromarray(pixels).convert(mode)
    array = np.array(image.convert("L")) > 0 if mode == "1" else np.asarray(image)
    expected = array.reshape(9, 2, 11, 2, *array.shape[2:]).max(axis=(1, 3))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_same(numba_pool.max_pool2d(image, 2), expected)


def test_channels_last_false_overrides_a_pil_image():
    image = pytest.importorskip("PIL.Image").new("RGBA", (22, 18))
    assert numba_pool.max_pool2d(image, 2, channels_last=False).shape == (18, 11, 2)


def warnings_of(function, shape, *args, **kwargs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(np.zeros(shape, np.float32), *args, **kwargs)
    return caught


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("fractional_max_pool2d", (2, 2)),
        ("max_pool2d", (2,)),
        ("adaptive_max_pool2d", (2,)),
        ("adaptive_avg_pool2d", (2,)),
        ("avg_pool2d", (2,)),
        ("lp_pool2d", (2, 2)),
        ("region_max_pool2d", ([[0, 2], [0, 2]],)),
        ("region_avg_pool2d", ([[0, 2], [0, 2]],)),
    ],
)
def test_pooling_the_colours_of_a_photo_is_refused_and_those_of_a_batch_warns(name, arguments):
    function = getattr(numba_pool, name)
    with pytest.raises(ValueError, match=rf"(?s)^{name}: .*like a photo.*channels_last=True"):
        function(np.zeros((16, 16, 3), np.float32), *arguments)
    (warning,) = warnings_of(function, (2, 20, 16, 4), *arguments)
    assert name in str(warning.message)
    assert "channels_last=True" in str(warning.message)
    assert warning.filename == __file__
    for shape in [(16, 16, 3), (2, 20, 16, 4)]:
        assert not warnings_of(function, shape, *arguments, channels_last=False)
        assert not warnings_of(function, shape, *arguments, channels_last=True)
    for shape in [(15, 16, 3), (16, 15, 3), (16, 16, 5), (16, 3)]:
        assert not warnings_of(function, shape, *arguments)


def test_only_2d_calls_warn_about_photos():
    assert not warnings_of(numba_pool.max_pool1d, (16, 16, 3), 2)
    assert not warnings_of(numba_pool.max_pool3d, (16, 16, 3), 2)


@pytest.mark.parametrize("kernels", ["reference", "tuned"])
def test_a_small_grid_raises_no_performance_warning(kernels):
    x = cuda().to_device(np.float32([1, 4, 3, 2]))
    with warnings.catch_warnings(record=True) as caught, numba_pool.use_kernels(kernels):
        warnings.simplefilter("always")
        numba_pool.max_pool1d(x, 2)
    assert not [warning for warning in caught if "Performance" in warning.category.__name__]
