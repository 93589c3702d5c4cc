"""The pictures say what the trace says."""

import io
import re

import numpy as np
import pytest
from numba import cuda
from solutions import ATTEMPTS, answer, load

from numba_pool import learn

pytest.importorskip("matplotlib")


@cuda.jit
def spread(source, target):
    index = cuda.grid(1)
    if index < source.size:
        target[index] += source[index]
        target[index + 1] += source[index]


@pytest.fixture(scope="module")
def launch():
    return learn.trace(spread)[2, 2](np.array([1.0, 10.0, 100.0]), np.zeros(4))


def labels(axes):
    return [text.get_text() for text in sorted(axes.texts, key=lambda t: t.get_position()[::-1])]


def outlined(axes):
    return [round(path.vertices[:4, 0].mean()) for path in axes.collections[-1].get_paths()]


def test_touches(launch):
    source, target = learn.draw_touches(launch, "source", "target").axes
    assert (labels(source), outlined(source)) == (["0", "1", "2"], [])
    assert (labels(target), outlined(target)) == (["0", "0\n1", "1\n2", "2"], [1, 2])
    for by in "block", "warp":
        assert labels(learn.draw_touches(launch, "target", by=by).axes[0])[2:] == ["0\n1", "1"]


def test_every_thread_has_one_number_and_the_caption_ties_it_to_the_messages():
    def kernel(array):
        column, row = cuda.grid(2)
        array[row, column] = 1

    launch = learn.trace(kernel)[(1, 2), (2, 2)](np.zeros((4, 2)))
    assert repr(launch.events[-1]).startswith("thread (1, 1) of block (0, 1) writes")
    figure = learn.draw_touches(launch)
    assert labels(figure.axes[0]) == list("01234567")
    assert "7 is thread (1, 1) of block (0, 1)" in figure.texts[0].get_text()
    assert "1 is block (0, 1)" in learn.draw_touches(launch, by="block").texts[0].get_text()
    assert labels(learn.draw_grid(launch).axes[0])[-5:] == ["block (0, 1)", "4", "5", "6", "7"]


def test_many_threads_on_one_element_are_a_range_or_a_count():
    def kernel(array):
        return array[0] + array[1 + cuda.grid(1) % 2]

    figure = learn.draw_touches(learn.trace(kernel)[2, 5](np.zeros(3)))
    assert labels(figure.axes[0]) == ["0-9", "5\u00d7", "5\u00d7"]
    assert "5\u00d7 stands for 5 different threads" in figure.texts[0].get_text()


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (
            "cuda.syncthreads() => if first + thread < output.size: cuda.syncthreads()",
            "thread 0 of block 2 waits at the barrier",
        ),
        ("total / size => total / size + (first == 32)", "thread 0 of block 2 wrote it"),
    ],
)
def test_the_picture_is_of_the_block_that_is_blamed(edit, words):
    verdict = learn.check("shared_tile", answer("shared_tile", edit))
    assert words in verdict.message
    touches = learn.draw_touches(verdict, "tile")
    for figure in touches, learn.draw_shared(verdict, "tile"):
        assert all(axes.get_title("left").startswith("tile of block 2") for axes in figure.axes)
    if "barrier" in words:
        assert words in touches.texts[0].get_text()
        assert "block 2" in learn.draw_shared(verdict.trace, "tile").axes[0].get_title("left")


def test_the_picture_is_of_the_plane_that_is_wrong():
    verdict = learn.check("fractional_max", answer("fractional_max", "[plane, 1] => [0, 1]"))
    assert "wrong  output[1, " in verdict.message
    assert learn.draw_touches(verdict, "output").axes[0].get_title("left").startswith("output[1]")


@pytest.mark.parametrize(
    "exercise", ["own_launch", "planes", "halo", "count_positive", "convolution", "logsumexp_cuda"]
)
def test_a_verdict_can_be_drawn(exercise):
    verdict = learn.check(exercise, load(*ATTEMPTS[exercise]))
    [caption] = learn.draw_touches(verdict).texts
    assert ("Each element shows" in caption.get_text()) == (verdict.trace is not None)


def test_touches_of_one_plane_and_of_shared_memory():
    def kernel(array):
        tile = cuda.shared.array(2, np.float32)
        tile[cuda.threadIdx.x] = 1
        array[cuda.blockIdx.x, 0, cuda.threadIdx.x] = 1

    tile, array = learn.draw_touches(learn.trace(kernel)[2, 2](np.zeros((2, 1, 2))), plane=1).axes
    assert (labels(tile), labels(array)) == (["0", "1"], ["2", "3"])


def test_one_thread(launch):
    target, source = learn.draw_thread(launch, 0, block=1).axes
    assert (labels(target), outlined(target)) == (["1", "11", "110", "100"], [2, 3])
    assert not outlined(source)


def hatched(axes):
    [boxes] = [boxes for boxes in axes.collections if boxes.get_hatch()]
    return [tuple(path.vertices[:4].mean(axis=0).round()[::-1]) for path in boxes.get_paths()]


def test_turns(launch):
    assert labels(learn.draw_touches(launch, "source", by="turn").axes[0]) == ["0"] * 3
    assert labels(learn.draw_touches(launch, "target", by="turn").axes[0])[::3] == ["0", "1"]


@pytest.mark.parametrize(
    ("shape", "element", "box"),
    [
        (3, (3,), (0, 3)),
        (3, (900,), (0, 6)),
        (32, (33,), (2, 1)),  # a long row is folded
        ((2, 2), (2, -7), (2, -4)),
        ((3, 2, 2), (2, 0, 2), (0, 2)),  # not in the first plane
        ((3, 2, 2), (3, 0, 0), None),  # not in any
    ],
)
def test_an_access_out_of_bounds_is_in_the_picture(shape, element, box):
    launch = learn.trace(lambda array: array[element])[1, 1](np.zeros(shape))
    for figure in learn.draw_touches(launch), learn.draw_thread(launch, 0):
        assert launch.out_of_bounds[0].message in figure.texts[0].get_text()
        if box:
            [axes] = figure.axes
            assert hatched(axes) == [box]
            assert axes.get_xlim()[0] < box[1] < axes.get_xlim()[1]


@pytest.mark.parametrize(
    "draw",
    [
        learn.draw_touches,
        learn.draw_grid,
        learn.draw_shuffles,
        lambda subject: learn.draw_thread(subject, 0),
        lambda subject: learn.draw_shared(subject, "tile"),
        lambda subject: learn.draw_sectors({"it": subject}, "input"),
    ],
)
def test_a_verdict_without_a_launch_can_be_drawn(draw):
    verdict = learn.check("winner", len)
    for subject in verdict, verdict.trace:
        assert "no launch to draw" in draw(subject).texts[0].get_text()


@cuda.jit
def add_up(values):
    tile = cuda.shared.array(4, np.int64)
    thread = cuda.threadIdx.x
    tile[thread] = total = values[thread]
    for half in 2, 1:
        cuda.syncthreads()
        if thread < half:
            tile[thread] += tile[thread + half]
        total += cuda.shfl_xor_sync(0xF, total, half)


@pytest.fixture(scope="module")
def tree():
    return learn.trace(add_up)[1, 4](np.array([1, 2, 4, 8]))


def test_shared_memory_at_each_barrier(tree):
    [axes] = learn.draw_shared(tree, "tile").axes
    assert " ".join(labels(axes)) == "1 2 4 8 5 10 4 8 15 10 4 8"
    assert axes.get_yticklabels()[-1].get_text() == "at the end"
    lines = sorted(tuple(line.get_xdata()) for line in axes.lines)
    assert lines == [(0, 0), (0, 0), (1, 0), (1, 1), (2, 0), (3, 1)]
    phases = [" ".join(labels(axes)) for axes in learn.draw_touches(tree, "tile").axes]
    assert phases == ["0 1 2 3", "0 1 0 1", "0 0"]


def test_shuffles(tree):
    [axes] = learn.draw_shuffles(tree).axes
    assert " ".join(labels(axes)) == "1 2 4 8 5 10 5 10 10 5 10 5"
    assert all(source ^ target in (1, 2) for source, target in (n.get_xdata() for n in axes.lines))


def test_a_shuffle_picture_ends_on_the_result_that_is_written():
    def warp_sum(values, output):
        total = values[cuda.laneid]
        for distance in 2, 1:
            total += cuda.shfl_down_sync(0xF, total, distance)
        if cuda.laneid == 0:
            output[0] = total

    launch = learn.trace(warp_sum)[1, 4](np.array([1, 2, 4, 8]), np.zeros(1, int))
    [axes] = learn.draw_shuffles(launch).axes
    assert (axes.get_yticklabels()[-1].get_text(), labels(axes)[8:]) == ("then writes", ["15"])


def test_the_diagram_of_a_gpu_goes_from_warps_down_to_global_memory():
    [axes] = learn.draw_gpu().axes
    order = "multiprocessor.*block 0.*warp.*registers.*shared memory.*L2 cache.*global memory"
    assert re.search(order, " ".join(labels(axes)), re.DOTALL)


def test_times():
    [axes] = learn.draw_times("A card", {"version": 6.0}, 3.0).axes
    assert axes.texts[0].get_text() == "6 ms, 2.00 \u00d7 limit"


def test_the_grid_crosses_out_idle_threads(launch):
    [axes] = learn.draw_grid(launch).axes
    assert [len(line.get_xdata()) for line in axes.lines] == [0, 1]
    assert "1 of 4 are idle" in axes.get_title("left")


def test_sectors(launch):
    [axes] = learn.draw_sectors({"pairs": launch}, "source").axes
    assert axes.get_title("left") == "pairs: 1 sector, 50% of their bytes used"


def test_overlapping_windows_get_their_own_lines():
    [axes] = learn.draw_windows(5, {"adaptive": [(0, 2), (1, 4), (3, 5)]}).axes
    assert [text.get_position() for text in axes.texts] == [(0.5, 0), (2, 1), (3.5, 0)]


def test_a_picture_shows_itself_without_pyplot():
    from PIL import Image

    figure = learn.draw_arrays({"a $ b $": [[np.nan, 1100.0, 0.25]]}, {"a $ b $": [1]})
    assert (labels(figure.axes[0]), outlined(figure.axes[0])) == (["nan", "1100", "0.25"], [1])
    assert len(Image.open(io.BytesIO(figure._repr_png_())).getcolors()) > 2


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda launch: learn.draw_thread(launch, 1, 1), "thread 1 of block 1 touched no element"),
        (lambda launch: learn.draw_shared(launch, "source"), "not a 1d shared array"),
        (lambda launch: learn.draw_shuffles(launch), "made no shuffle"),
        (lambda launch: learn.draw_touches(launch, "input"), "has no array 'input'"),
        (lambda launch: learn.draw_touches(launch, by="lane"), "by must be"),
        (lambda launch: learn.draw_sectors({"it": launch}, "source", 9), "it has 4 requests"),
        (lambda launch: learn.draw_arrays({"x": np.zeros((999, 999))}), "Cannot draw x"),
        (lambda launch: learn.draw_arrays({"x": np.zeros((2, 2, 2))}), "pick one plane"),
    ],
)
def test_mistakes_are_explained(launch, mistake, words):
    with pytest.raises(ValueError, match=words):
        mistake(launch)
