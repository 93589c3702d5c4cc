"""Bad input: the right type of error, a message that names the cause, and `out` untouched."""

import inspect
import itertools
import math
import re

import numpy as np
import oracle
import pytest
from backends import CPU, CUDA
from cases import DIRECTIONS, MAXIMA, RANKS, TYPICAL, assert_same, call, typical

import numba_pool

CALLS = list(itertools.product(TYPICAL, DIRECTIONS))


def calls_with(*names, operators=None):
    """Parametrize over every function, in every rank and direction, that takes these arguments."""

    def takes(case, direction):
        function = getattr(numba_pool, case.name + ("_backward" if direction == "backward" else ""))
        return set(names) <= set(inspect.signature(function).parameters)

    chosen = [
        pytest.param(case, direction, id=f"{case.name}-{direction}")
        for case, direction in CALLS
        if takes(case, direction) and (operators is None or case.operator in operators)
    ]
    return pytest.mark.parametrize(("case", "direction"), chosen)


def parts(value):
    return value if isinstance(value, tuple) else (value,)


def sevens(result):
    return tuple(map(sevens, result)) if isinstance(result, tuple) else np.full_like(result, 7)


class Refusals:
    """A valid call, to be spoiled one argument at a time."""

    def __init__(self, case, direction, backend=CPU):
        self.name, self.arguments = case.call(direction)
        self.backend = backend
        self.first = "input" if direction == "forward" else "grad_output"
        self.blank = sevens(call(oracle, self.name, self.arguments))

    def check(self, error, *words, **changes):
        """Assert the error. Its message must hold `words`, or else the changed arguments' names."""
        arguments = self.backend.place(self.arguments | {"out": sevens(self.blank)} | changes)
        with pytest.raises(error) as caught, self.backend.active():
            call(numba_pool, self.name, arguments)
        assert caught.type is error  # Numba's typing errors are TypeErrors too
        message = str(caught.value)
        assert message.startswith(f"{self.name}: ")
        for word in words or changes:
            assert re.search(word, message), message
        if "out" not in changes:
            assert_same(self.backend.download(arguments["out"]), self.blank)


def on_one_axis(case, bad, good):
    return (*[good] * (case.rank - 1), bad)


WINDOW_ARGUMENTS = ["kernel_size", "stride", "padding", "dilation"]


def bad_window_values(argument):
    @calls_with(argument)
    def test(case, direction):
        refusals = Refusals(case, direction)
        lowest = 0 if argument == "padding" else 1
        for bad in (lowest - 1, -3, 2**31, 2**40, 2**62, 2**64):
            refusals.check(ValueError, argument, str(bad), **{argument: bad})
            refusals.check(ValueError, **{argument: on_one_axis(case, bad, lowest)})
        refusals.check(ValueError, **{argument: (1, 1, 1, 1)})
        for bad in (2.5, 2.0, np.float32(2), on_one_axis(case, 1.5, 1), 1j, object(), {1: 1}):
            refusals.check(TypeError, **{argument: bad})

    return test


test_kernel_size = bad_window_values("kernel_size")
test_stride = bad_window_values("stride")
test_padding = bad_window_values("padding")
test_dilation = bad_window_values("dilation")


@calls_with("padding")
def test_padding_pairs_and_names(case, direction):
    refusals = Refusals(case, direction)
    for bad in ("full", "", [(0, -1)] * case.rank, [(0, 0, 0)] * case.rank, [(0, 2**31)]):
        refusals.check(ValueError, padding=bad)
    refusals.check(TypeError, padding=[(0, 0.5)] * case.rank)


@calls_with("kernel_size", operators=["max_pool", "avg_pool", "lp_pool", "fractional_max_pool"])
def test_a_window_larger_than_the_input(case, direction):
    Refusals(case, direction).check(
        ValueError, "kernel_size", "50", re.escape(str(case.shape)), kernel_size=50
    )


def test_a_photo_pooled_over_its_colours_is_told_the_fix():
    with pytest.raises(ValueError, match=r"(?s)\(12, 224, 3\).*channels_last=True"):
        numba_pool.max_pool2d(np.zeros((12, 224, 3), np.float32), 5)


@calls_with("padding", "dilation")
def test_a_window_with_no_real_element(case, direction):
    refusals = Refusals(case, direction)
    size = case.shape[-1]
    for padding, dilation in [((2, 0), 1), ((0, 2), 1), ((1, 1), size + 1), ((3, 3), size + 1)]:
        refusals.check(
            ValueError,
            "padding",
            kernel_size=on_one_axis(case, 2, 1),
            stride=1,
            padding=on_one_axis(case, padding, 0),
            dilation=on_one_axis(case, dilation, 1),
        )


def test_the_reported_window_with_no_real_element(device):
    with pytest.raises(ValueError, match=r"^max_pool1d: .*padding"):
        device.max_pool1d(np.float32([1]), 2, 1, 1, 2)


@calls_with("divisor_override")
def test_divisor_override(case, direction):
    refusals = Refusals(case, direction)
    refusals.check(ValueError, divisor_override=0)
    refusals.check(TypeError, divisor_override=2.5)
    refusals.check(TypeError, divisor_override="2")


@calls_with("norm_type")
def test_norm_type(case, direction):
    refusals = Refusals(case, direction)
    for bad in (0, 0.0, math.nan):
        refusals.check(ValueError, norm_type=bad)
    for bad in ("2", None, 2j, (2, 2)):
        refusals.check(TypeError, norm_type=bad)


@calls_with("output_size")
def test_output_size(case, direction):
    refusals = Refusals(case, direction)
    refusals.check(ValueError, "output_size", "-1", output_size=-1)
    refusals.check(ValueError, output_size=on_one_axis(case, -2, 2))
    refusals.check(ValueError, output_size=2**70)
    refusals.check(TypeError, output_size=2.5)
    refusals.check(TypeError, output_size=on_one_axis(case, "2", 2))
    if case.operator != "max_unpool":
        refusals.check(ValueError, output_size=(2, 2, 2, 2))
    if not case.operator.startswith("adaptive"):
        refusals.check(ValueError, output_size=on_one_axis(case, 0, 2))


@calls_with("output_ratio")
def test_the_fractional_size(case, direction):
    refusals = Refusals(case, direction)
    refusals.check(ValueError, "output_size", "output_ratio", output_ratio=0.5)
    refusals.check(ValueError, "output_size", "output_ratio", output_size=None)
    for bad in (0.01, 0.0, -0.5, 1.5, math.nan, math.inf, 1e308, (0.5,) * 4):
        refusals.check(ValueError, "output_ratio", output_size=None, output_ratio=bad)
    refusals.check(TypeError, "output_ratio", output_size=None, output_ratio="half")
    one_too_many = on_one_axis(case, case.shape[-1], 1)
    refusals.check(ValueError, output_size=one_too_many, kernel_size=2)


@calls_with("random_samples")
def test_random_samples(device, case, direction):
    refusals = Refusals(case, direction, device)
    refusals.arguments["rng"] = None
    for bad in (1.0, -0.1, math.nan, math.inf):
        samples = np.full((*case.planes, case.rank), 0.5)
        samples.flat[-1] = bad
        refusals.check(ValueError, random_samples=samples)
    for shape in [(5, case.rank), (*case.planes, 4), (2, *case.planes, case.rank)]:
        refusals.check(ValueError, random_samples=np.zeros(shape))
    for bad in (np.zeros(case.rank, complex), ["a"] * case.rank):
        refusals.check(TypeError, random_samples=bad)


@calls_with("rng")
def test_rng(case, direction):
    refusals = Refusals(case, direction)
    refusals.check(TypeError, rng="seed")
    refusals.check(ValueError, rng=-1)


@calls_with("edges")
def test_edges(case, direction):
    refusals = Refusals(case, direction)
    size = case.shape[-1]
    for bad in ([0, 2, 2], [0, 3, 1], [-1, 2], [0, size + 1], [0], [], np.uint8([3, 1])):
        refusals.check(ValueError, edges=on_one_axis(case, bad, [0, 1]))
    refusals.check(ValueError, edges=[[0, 1]] * (case.rank + 1))
    for bad in (on_one_axis(case, [0, 1.5], [0, 1]), None, 3):
        refusals.check(TypeError, edges=bad)


@pytest.mark.parametrize("rank", RANKS)
def test_an_unpooled_size_that_cannot_be_known(rank):
    refusals = Refusals(typical("max_unpool", rank), "forward")
    refusals.check(ValueError, output_size=None, kernel_size=None)
    refusals.check(ValueError, "output_size", "same", output_size=None, padding="same")
    refusals.check(ValueError, "padding", output_size=None, padding=50)


@calls_with()
def test_arrays_of_the_wrong_kind(case, direction):
    refusals = Refusals(case, direction)
    for argument in {"input", "grad_output", "indices"} & set(refusals.arguments):
        good = refusals.arguments[argument]
        kinds = [np.zeros(good.shape, kind) for kind in (complex, object, "U1", "M8[s]", "i4,i4")]
        for bad in [*kinds, np.ma.masked_array(good), None, "photo.png"]:
            refusals.check(TypeError, **{argument: bad})


@calls_with("input")
def test_a_ragged_list(case, direction):
    Refusals(case, direction).check(ValueError, input=[[1.0, 2.0], [3.0]])


@calls_with("grad_output")
def test_a_gradient_must_be_a_float(case, direction):
    refusals = Refusals(case, direction)
    refusals.check(TypeError, grad_output=refusals.arguments["grad_output"].astype(np.int32))


@calls_with()
def test_too_few_axes_or_an_empty_pooled_axis(device, case, direction):
    refusals = Refusals(case, direction, device)

    def reshaped(shape, names):
        given = {name: refusals.arguments[name] for name in names if name in refusals.arguments}
        return {
            name: shape if name == "input_shape" else np.zeros(shape, value.dtype)
            for name, value in given.items()
        }

    everything = ("input", "grad_output", "indices", "input_shape")
    if case.rank > 1 or device is CPU:
        refusals.check(ValueError, "shape", **reshaped((4,) * (case.rank - 1), everything))
    if (case.operator, direction) != ("max_unpool", "backward"):
        names = ("input", "indices") if direction == "forward" else ("input", "input_shape")
        refusals.check(ValueError, "shape", **reshaped((*case.shape[:-1], 0), names))


@calls_with("input_shape")
def test_input_shape(case, direction):
    refusals = Refusals(case, direction)
    pooled = case.shape[-case.rank :]
    for bad in [(5, 5, *pooled), (math.prod(case.planes), *pooled), pooled, (*case.shape[:-1], -4)]:
        refusals.check(ValueError, input_shape=bad)
    for bad in [(*case.shape[:-1], 9.5), None]:
        refusals.check(TypeError, input_shape=bad)


@calls_with("grad_output")
def test_a_gradient_of_the_wrong_shape(device, case, direction):
    refusals = Refusals(case, direction, device)
    good = refusals.arguments["grad_output"]
    wrong = [good[:, :1], good.swapaxes(0, 1), good[0]]
    if case.operator not in ("adaptive_avg_pool", "max_unpool"):  # these take any pooled size
        wrong.append(good[..., :-1])
    for bad in wrong:
        refusals.check(
            ValueError, "grad_output|indices", re.escape(str(bad.shape)), grad_output=bad
        )


@calls_with("indices")
def test_indices_of_the_wrong_shape_or_type(device, case, direction):
    refusals = Refusals(case, direction, device)
    good = refusals.arguments["indices"]
    wrong = [good[:, :1], good.swapaxes(0, 1), good[0]]
    if (case.operator, direction) != ("max_unpool", "backward"):
        wrong.append(good[..., :-1])
    for bad in wrong:
        refusals.check(ValueError, "indices", re.escape(str(bad.shape)), indices=bad)
    for dtype in (np.float32, bool):
        refusals.check(TypeError, indices=good.astype(dtype))


@calls_with("indices")
def test_an_index_outside_the_plane(backend, case, direction):
    refusals = Refusals(case, direction, backend)
    unpooling = case.operator == "max_unpool"
    plane = case.arguments["output_size"] if unpooling else case.shape[-case.rank :]
    hints = ["output_size"] if unpooling and direction == "forward" else []
    for position, bad in [(0, -1), (-1, 2**40), (7, math.prod(plane))]:
        indices = refusals.arguments["indices"].copy()
        indices.flat[position] = bad
        refusals.check(IndexError, "indices|index", str(bad), *hints, indices=indices)
        # Without `out` to protect, a kernel may find the index only as it goes.
        refusals.check(IndexError, str(bad), indices=indices, out=None)


def test_an_unsigned_index_too_large_for_int64(backend):
    with pytest.raises(IndexError, match=r"^max_unpool1d: "):
        backend.max_unpool1d(np.float32([1]), np.uint64([2**64 - 1]), output_size=4)


@calls_with()
def test_out_of_the_wrong_shape_or_dtype(device, case, direction):
    refusals = Refusals(case, direction, device)
    good = parts(refusals.blank)
    for position, part in enumerate(good):
        for bad in (part[..., :-1], part[0], part.reshape(-1), part.astype(np.float64)):
            out = device.upload((*good[:position], bad, *good[position + 1 :]))
            refusals.check(ValueError, out=out if len(good) == 2 else out[0])
            assert all((written == 7).all() for written in device.download(out))


@calls_with()
def test_out_that_cannot_be_written(case, direction):
    refusals = Refusals(case, direction)
    values, *indices = parts(refusals.blank)

    def out(bad):
        return (bad, *indices) if indices else bad

    refusals.check(TypeError, out=out(values.tolist()))
    refusals.check(TypeError, out=out(np.ma.masked_array(values)))
    read_only = values.copy()
    read_only.flags.writeable = False
    refusals.check(ValueError, out=out(read_only))
    one_cell = np.lib.stride_tricks.as_strided(values, strides=[0] * values.ndim)
    refusals.check(ValueError, out=out(one_cell))


@calls_with("return_indices")
def test_out_must_be_a_pair_exactly_when_indices_are_returned(case, direction):
    name, arguments = case.call(direction)
    values, indices = sevens(call(oracle, name, arguments))
    for out, return_indices in [(values, True), ((values, indices), False), ((values,), True)]:
        with pytest.raises((TypeError, ValueError), match=rf"^{name}: .*out"):
            call(numba_pool, name, arguments | {"out": out, "return_indices": return_indices})
    assert (values == 7).all()


@calls_with()
def test_out_may_not_overlap_an_input(device, case, direction):
    refusals = Refusals(case, direction, device)
    values, *indices = parts(refusals.blank)
    for argument in {"input", "grad_output"} & set(refusals.arguments):
        source = refusals.arguments[argument]
        memory = device.upload(np.zeros(source.size + values.size, np.float32))
        shared = memory[: source.size].reshape(source.shape)
        out = memory[source.size - 1 : -1].reshape(values.shape)  # by a single element
        out = (out, *device.upload(tuple(indices))) if indices else out
        refusals.check(ValueError, "out", "overlap", **{argument: shared}, out=out)


@pytest.mark.parametrize("operator", MAXIMA)
def test_the_two_parts_of_out_may_not_overlap(operator):
    refusals = Refusals(typical(operator, 2), "forward")
    indices = refusals.blank[1]
    values = indices.view(np.float32)[..., ::2]
    refusals.check(ValueError, "out", "overlap", out=(values, indices))


@calls_with()
@pytest.mark.parametrize(("here", "there"), [(CPU, CUDA), (CUDA, CPU)], ids=["cpu", "cuda"])
def test_arrays_on_different_devices(case, direction, here, there):
    refusals = Refusals(case, direction)
    everything = refusals.arguments | {"out": refusals.blank}
    placed, misplaced = here.place(everything), there.place(everything)
    for argument in {"indices", "input", "out"} & set(everything) - {refusals.first}:
        refusals.check(ValueError, argument, **placed | {argument: misplaced[argument]})
    assert_same(here.download(placed["out"]), sevens(refusals.blank))


@pytest.mark.parametrize("size", [2**46, 2**62])
def test_a_result_too_large_to_allocate(device, size):
    x, indices = np.ones((2, 1, 1), np.float32), np.zeros((2, 1, 1), np.int64)
    for name, arguments in [
        ("adaptive_avg_pool1d", (x, size)),
        ("adaptive_max_pool2d", (x, (size, 2))),
        ("max_unpool2d", (x, indices, None, None, 0, (size, 2))),
        ("adaptive_avg_pool2d_backward", (x, (2, size, 2))),
        ("adaptive_max_pool1d_backward", (x, indices, (2, 1, size))),
    ]:
        with pytest.raises(MemoryError, match=rf"^{name}: "):
            device.run(name, *arguments)


def test_padding_that_makes_the_result_too_large_to_allocate(device):
    for name in ("max_pool3d", "avg_pool3d"):
        with pytest.raises(MemoryError, match=rf"^{name}: "):
            device.run(name, np.ones((1, 1, 1), np.float32), 2**31 - 1, 1, 2**31 - 2)
