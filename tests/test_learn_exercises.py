"""Every solution passes its checker, and typical mistakes fail with a message that helps."""

import functools
import json
import re

import numpy as np
import pytest
from backends import ROOT

learn = pytest.importorskip("numba_pool.learn")
from numba_pool.learn._exercises import _EXERCISES  # noqa: E402

NOTEBOOKS = ROOT / "notebooks"
CHECK = re.compile(r'check\("(\w+)", (\w+)\)')
SOLUTIONS = {
    exercise: (path, function)
    for path in sorted((NOTEBOOKS / "solutions").glob("*.py"))
    for exercise, function in CHECK.findall(path.read_text(encoding="utf-8"))
}


def solution(exercise, right="", wrong=""):
    """Load a solution, with a mistake put into it if one is given."""
    path, function = SOLUTIONS[exercise]
    text = path.read_text(encoding="utf-8")
    assert right in text
    if wrong:  # a wrong answer need not be compiled to be found out
        text = text.replace(right, wrong).replace("@njit(parallel=True)", "")
    names = {"__name__": path.stem}
    exec(compile(text, str(path), "exec"), names)
    return names[function]


@functools.cache
def attempts():
    """Give the exercises' cells, by the name of the exercise."""
    return {
        CHECK.search("".join(cell["source"]))[1]: cell
        for path in NOTEBOOKS.glob("*.ipynb")
        for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]
        if "exercise" in cell["metadata"].get("tags", ())
    }


def test_every_exercise_has_a_lesson_a_solution_and_a_mistake():
    assert set(_EXERCISES) == set(attempts()) == set(SOLUTIONS) == {row[0] for row in MISTAKES}


@pytest.mark.parametrize("exercise", _EXERCISES)
def test_the_solution_passes(exercise):
    verdict = learn.check(exercise, solution(exercise))
    assert verdict, verdict.message
    assert (learn.gpu_name() or "") in verdict.message or "tracer" not in verdict.message


@pytest.mark.parametrize("exercise", _EXERCISES)
def test_the_lesson_does_not_give_the_answer_away(exercise):
    assert "".join(attempts()[exercise]["outputs"][-1]["data"]["text/plain"]).startswith("Not yet")


NAN = " or value != value"
ROUND_UP = "((index + 1) * size + count - 1) // count"
MISTAKES = [
    ("adaptive_max", ROUND_UP, "(index + 1) * size // count", r"result\[0\] is 1, and .*round"),
    ("adaptive_max", ROUND_UP, "int(np.ceil((index + 1) * (size / count)))", "Stay in integers"),
    ("adaptive_max", "row[start:stop].max()", "max(row[start:stop])", "should be nan"),
    ("adaptive_max", "return output", "pass", "returned None"),
    ("adaptive_max", "return output", "return output[1:]", r"not numbers of shape \(3,\)"),
    (
        "first_kernel",
        "index < output.size",
        "True",
        r"thread 1 of block 1 reads input\[11\].*spare",
    ),
    (
        "first_kernel",
        "cuda.grid(1)",
        "cuda.threadIdx.x",
        r"output\[4\] was never written.*grid\(1\)",
    ),
    ("first_kernel", "= input[start] ", "= max(input[start], 0) ", "is 0, and should be -1.*first"),
    ("first_kernel", NAN, " ", "should be nan .thread 0 of block 0 wrote it.*value != value"),
    ("first_kernel", "= best\n", "= input[start] = best\n", "input was changed"),
    ("first_kernel", "size, stride)", "size)", "takes .input, output, size.: too many"),
    ("any_grid", "threads_down):", "output.shape[0]):", "too few threads down.*gridsize"),
    ("any_grid", "first_column, first_row =", "first_row, first_column =", "differ in column"),
    ("indices", "value > best", "value >= best", r"ties.*indices\[0, 0\] is 5, and should be 1"),
    ("indices", "input.shape[1]", "input.shape[0]", "not square.*whole input"),
    ("indices", "input[top, left], top * width + left", "-1e38, -1", "a window of -inf"),
    ("gather", "// stride + 1, 0)", "// stride + 1, -9)", "overlapping.*negative index"),
    ("gather", "(position - size) // stride + 1", "position // stride", "Solve for i"),
    (
        "gather",
        "grad_input[position] =",
        "if total: grad_input[position] =",
        "never written.*no window",
    ),
    (
        "gather",
        "grad_input[position] = total / size",
        "grad_input[position] = 0; cuda.atomic.add(grad_input, position, total / size)",
        "needs no atomics",
    ),
    (
        "coalesce",
        "        best = input[",
        "        channel, row, column = np.unravel_index(thread, (channels, len(output), width))\n"
        "        best = input[",
        "the result is right, but only 50% of the bytes",
    ),
    ("shared_tile", "cuda.syncthreads()", "pass", r"reads tile\[1\].*syncthreads"),
    ("shared_tile", "BLOCK + size - 1, input", "BLOCK, input", r"reads tile\[16\].*Fill every"),
    ("shared_tile", "tile[thread + tap]", "input[first + thread + tap]", "the goal is once"),
    (
        "shared_tile",
        "cuda.syncthreads()",
        "if first + thread < output.size: cuda.syncthreads()",
        "ragged grid.*same cuda.syncthreads",
    ),
    ("clamp", "max(centre_column + across, 0)", "centre_column + across", "negative index.*Clamp"),
    (
        "clamp",
        "value = input[row * width + column]",
        "value = input[row * width + column] if column == centre_column + across else best",
        "the result is right, but thread . of block 0 makes 7 reads",
    ),
    ("random_edges", "rng.permutation(steps)", "steps", "1 of the 6 ways.*Shuffle"),
    (
        "random_edges",
        "rng.permutation(steps)",
        "rng.choice(steps, count)",
        "do not run from 0 to 6",
    ),
    ("random_edges", "[: size % count] += 1", "[0] += size % count", "has length 3"),
    (
        "logsumexp_cpu",
        "if math.isinf(largest)",
        "if False",
        "is nan, and should be -inf.*inf - inf",
    ),
    ("logsumexp_cpu", "column] - largest)", "column]) / math.exp(largest)", "large.*exp overflows"),
    ("logsumexp_cuda", "thread // width % height", "thread // width", "planes.*out of bounds"),
    (
        "logsumexp_backward_cpu",
        "                grad_input[plane, row, column] =",
        "                grad_input[0, row, column] +=",
        "race.*prange",
    ),
    ("logsumexp_backward_cuda", "total += gradients", "total = gradients", "overlapping.*the sum"),
]


@pytest.mark.parametrize(("exercise", "right", "wrong", "words"), MISTAKES)
def test_a_typical_mistake_is_explained(exercise, right, wrong, words):
    verdict = learn.check(exercise, solution(exercise, right, wrong))
    assert not verdict
    assert re.search(words, verdict.message, re.DOTALL), verdict.message


def test_a_cpu_answer_may_use_numpy_on_whole_windows():
    def answer(input, output, size, stride):
        for plane, row, column in np.ndindex(output.shape):
            window = input[plane, row * stride :, column * stride :][:size, :size]
            output[plane, row, column] = np.logaddexp.reduce(window, axis=None)

    assert learn.check("logsumexp_cpu", answer)


def test_a_failed_launch_can_be_drawn():
    verdict = learn.check("first_kernel", solution("first_kernel", "index < output.size", "True"))
    assert verdict.trace.out_of_bounds
    assert len(learn.draw_touches(verdict.trace).axes) == 2


def test_an_unknown_exercise_or_answer_is_refused():
    with pytest.raises(ValueError, match=r"no exercise 'scatter'\. Try adaptive_max"):
        learn.check("scatter", print)
    with pytest.raises(TypeError, match="answer must be a function"):
        learn.check("gather", [1, 2])
