"""The pictures say what the trace says."""

import io

import numpy as np
import pytest
from numba import cuda

learn = pytest.importorskip("numba_pool.learn")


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
    assert (labels(target), outlined(target)) == (["0", "0 1", "1 2", "2"], [1, 2])
    for by in "block", "warp":
        assert labels(learn.draw_touches(launch, "target", by=by).axes[0]) == ["0", "0", "0 1", "1"]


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
