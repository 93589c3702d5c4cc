"""A teacher's own exercise gets the course's checks, and a mistake in it is explained."""

import numpy as np
import pytest
from numba import cuda, prange

from numba_pool import learn

ROW = np.array([3, 0, 4, 1, 5, 9, 2], np.float32)


def exercise(reference, input=ROW, *, case=(), **options):
    launch = dict(case) or {"block": 4}
    return learn.Exercise(
        "own", reference, [learn.Case("a", {"input": input}, **launch)], **options
    )


def elementwise(function, skip=lambda value: False):
    function, skip = (cuda.jit(device=True)(f) for f in (function, skip))

    @cuda.jit
    def kernel(input, output):
        index = cuda.grid(1)
        if index < output.size and not skip(input[index]):
            output[index] = function(input[index])

    return kernel


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.float16, np.int64, np.float64])
def test_outputs_of_any_type(dtype):
    own = exercise(lambda input: input.astype(dtype))
    assert learn.check(own, elementwise(lambda x: x))
    assert not learn.check(own, elementwise(lambda x: x + 1))
    skipping = learn.check(own, elementwise(lambda x: x, skip=lambda x: x > 0))
    assert "output[0] was never written" in skipping.message


def test_floats_may_be_rounded_but_small_ones_and_integers_count():
    assert learn.check(exercise(lambda input: input / 7), elementwise(lambda x: x * (1 / 7)))
    assert not learn.check(exercise(lambda input: input * 1e-9), elementwise(lambda x: 0))
    large = exercise(lambda input: input, np.array([10**9]))
    assert not learn.check(large, elementwise(lambda x: x + 1))


def test_the_teachers_arrays_are_safe_from_the_reference_and_the_answer():
    def doubles_in_place(input):
        input *= 2
        return input

    def spoils(input, output):
        input[0] = 0

    own = exercise(doubles_in_place, row := ROW.copy())
    assert "input was changed" in learn.check(own, spoils).message
    assert learn.check(own, elementwise(lambda x: 2 * x))
    np.testing.assert_array_equal(row, ROW)


def test_arrays_come_first_then_outputs_then_numbers():
    def kernel(input, low, high, shift):
        if cuda.grid(1) == 0:
            low[0], high[0] = input[1] + shift, input[5] + shift

    case = learn.Case("a", {"shift": 2, "input": ROW[::1]}, block=1)
    ends = lambda shift, input: (input.min() + shift, input.max() + shift)  # noqa: E731
    assert learn.check(learn.Exercise("ends", ends, [case], outputs=("low", "high")), kernel)


def test_a_given_grid_is_shared_evenly():
    def strides(input, output):
        (x, y), (across, down) = cuda.grid(2), cuda.gridsize(2)
        for row in range(y, output.shape[0], down):
            for column in range(x, output.shape[1], across):
                output[row, column] = -input[row, column]

    def alone(input, output):
        if cuda.grid(2) == (0, 0):
            for at in np.ndindex(output.shape):
                output[at] = -input[at]

    own = exercise(np.negative, np.ones((5, 7)), case={"grid": (1, 2), "block": (3, 2)})
    assert learn.check(own, strides)
    assert "writes 35 elements of output, and its share is at most 6" in repr(
        learn.check(own, alone)
    )


def test_a_goal_sees_a_cpu_kernel_too():
    def kernel(source, target):
        for index in prange(target.size):
            target[index] = -source[index] * (source[index] == source[index])

    def reads_once(run):
        if (reads := len(run.events("input", "read"))) > run.arguments["input"].size:
            raise learn.Mistake(f"{reads} reads of {run.names['input']}", "Less. ||A variable.||")

    own = exercise(np.negative, case={"hint": ""}, kind="cpu", goals=[reads_once])
    assert "21 reads of source\n  hint   Less.\n" in learn.check(own, kernel).message


def in_place(reference, input=ROW, **options):
    return exercise(reference, input, outputs="input", in_place=True, **options)


def test_a_kernel_in_place_need_write_only_what_changes():
    def clip(array):
        index = cuda.grid(1)
        if index < array.size and array[index] > 3:
            array[index] = 3

    own = in_place(lambda input: input.clip(max=3), row := ROW.copy())
    assert learn.check(own, clip) and learn.check(own, clip)
    np.testing.assert_array_equal(row, ROW)
    untouched = learn.check(own, lambda array: None).message
    assert "input = [3, 0, 4, 1, 5, 9, 2]" in untouched
    assert "input[2] was never written, and should be 3" in untouched


def test_a_kernel_in_place_is_checked_for_races_and_for_shared_work():
    def make_reverse(wait):
        def reverse(array):
            value = array[6 - cuda.threadIdx.x]
            array[6 - cuda.threadIdx.x] = 0  # another thread overwrites this after the barrier
            if wait:
                cuda.syncthreads()
            array[cuda.threadIdx.x] = value

        return reverse

    def alone(array):
        for index in range(3 if cuda.grid(1) == 0 else 0):
            array[index], array[6 - index] = array[6 - index], array[index]

    own = in_place(np.flip, case={"block": 7, "writes": 2})
    assert learn.check(own, make_reverse(True))
    assert "put a barrier between them" in learn.check(own, make_reverse(False)).message
    assert "writes 6 elements" in learn.check(own, alone).message
    no_reads = in_place(np.flip, case={"block": 7, "writes": 2, "reads": 0})
    assert "reads 1 elements" in learn.check(no_reads, make_reverse(True)).message


def test_a_cpu_kernel_in_place_can_have_another_output_too():
    def kernel(array, was_large):
        for index in prange(array.size):
            was_large[index] = array[index] > 3
            array[index] += 1

    own = exercise(
        lambda input: (input + 1, input > 3),
        case={"hint": ""},
        kind="cpu",
        outputs=("input", "was_large"),
        in_place=True,
    )
    assert learn.check(own, kernel)


def unguarded(input, output):
    output[cuda.grid(1)] = input[cuda.grid(1)] / 7


def races_in_shared_memory(input, output):
    tile = cuda.shared.array(1, np.float32)
    tile[0] = cuda.threadIdx.x


def reads_shared_memory_early(input, output):
    tile = cuda.shared.array(4, np.float32)
    tile[cuda.threadIdx.x] = tile[3 - cuda.threadIdx.x]


def races_in_the_input(input, output):
    input[0] = cuda.threadIdx.x


def overruns_shared_memory(input, output):
    tile = cuda.shared.array(1, np.float32)
    tile[cuda.threadIdx.x] = 0


@pytest.mark.parametrize(
    ("kernel", "field", "built_in"),
    [
        (elementwise(lambda x: x / 14), "what", "0.5 times what it should be"),
        (elementwise(lambda x: x // 7), "what", "The fractions are lost"),
        (elementwise(lambda x: x * np.nan), "what", "NaN comes from"),
        (unguarded, "edge", "spare thread"),
        (overruns_shared_memory, "edge", "long enough"),
        (races_in_shared_memory, "race", "only one thread may write"),
        (reads_shared_memory_early, "race", "waited in between"),
        (races_in_the_input, "race", "Only read input"),
    ],
)
def test_a_built_in_hint_never_replaces_the_teachers(kernel, field, built_in):
    own = exercise(lambda input: input / 7, **{field: "See page 12."})
    message = learn.check(own, kernel).message
    assert built_in in message and "See page 12." in message


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: learn.Exercise(np.diff, [], []), TypeError, "the name comes first"),
        (lambda: exercise(ROW), TypeError, "reference must be a function"),
        (lambda: exercise(np.diff, kind="gpu"), ValueError, "kind must be one of"),
        (lambda: learn.Exercise("own", np.diff, []), TypeError, "at least one learn.Case"),
        (lambda: learn.Exercise("own", np.diff, [learn.Case("a", ROW)]), TypeError, "be a dict"),
        (lambda: exercise(np.diff, case={"grid": 2}), ValueError, "'a': a block is needed"),
        (lambda: exercise(np.diff, kind="host"), ValueError, "and only for one"),
        (lambda: exercise(np.diff, [1, 2]), TypeError, "input must be a NumPy array"),
        (lambda: exercise(np.diff, outputs="input"), ValueError, "input is an output.*in_place"),
        (lambda: exercise(np.negative, in_place=True), ValueError, "must name the input array"),
        (lambda: in_place(np.negative, 3.0), ValueError, "must name the input array"),
        (lambda: in_place(np.negative, kind="host"), ValueError, "in_place is for the kinds"),
        (lambda: in_place(np.diff), ValueError, r"shape \(6,\), which does not fit in input"),
        (lambda: in_place(np.sqrt, np.arange(3)), ValueError, "does not fit in input: int"),
        (lambda: exercise(lambda input: None), TypeError, "must return real numbers for output"),
        (lambda: exercise(np.modf), TypeError, "must return real numbers for output"),
        (lambda: exercise(np.diff, case={"block": (2, 2)}), ValueError, "Give `threads`"),
        (lambda: exercise(np.diff, case={"block": 2048}), ValueError, "'a': a GPU would refuse"),
        (lambda: exercise(np.diff, case={"block": 0}), ValueError, "'a': a GPU would refuse"),
        (lambda: exercise(lambda input: 1 // 0), ZeroDivisionError, "by zero"),
    ],
)
def test_a_mistake_in_the_exercise_is_not_blamed_on_the_answer(mistake, error, words):
    with pytest.raises(error, match=words):
        learn.check(mistake(), elementwise(lambda x: x))
