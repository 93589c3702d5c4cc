"""`moving` against its oracle on every backend, and against SciPy's filters."""

import numpy as np
import pytest
from backends import CPU, CUDA_TUNED
from cases import assert_same
from drawing import check_drawn
from layouts import HOST_LAYOUTS, LAYOUTS
from reduce_checks import (
    BORDERS,
    assert_agrees,
    assert_stored_alike,
    check,
    draw_moving,
    expected_of,
    kernels,
    nan,
    run,
    values,
    with_kinds,
)

from numba_pool import moving


@with_kinds
@pytest.mark.slow
def test_drawn_calls(backend, kind):
    def test(draw):
        array, arguments = draw_moving(draw, kind, 6 if backend.simulated else 50)
        assert_stored_alike(check(backend, moving, array, **arguments), array)

    check_drawn(backend, 30, test)


@pytest.mark.parametrize(
    ("border", "before"),
    [
        ("reflect", "aabcddcba"),
        ("mirror", "dcbabcdcb"),
        ("nearest", "aaaaaaaaa"),
        ("wrap", "dabcdabcd"),
        ("constant", "zzzzzzzzz"),
    ],
)
def test_what_lies_before_and_after_the_array(device, border, before):
    letters, cval = np.array(list(b"abcd"), np.int64), ord("z")
    for array, place in (letters, 0), (letters[::-1], -1):
        seen = []
        for tap in np.eye(19, dtype=bool)[:9]:
            footprint = tap[::-1] if place else tap
            result = run(
                device, moving, array, "sum", footprint=footprint, border=border, cval=cval
            )
            seen.append(result[place])
        assert bytes(seen).decode() == before


def test_omit_covers_constant_in_a_corner_and_that_the_rest(device):
    array, corner = np.full((1, 1, 1), 4, np.float32), np.zeros((3, 3, 3), bool)
    corner[0, 0, 0] = True
    for borders, expected in [
        (("constant", "omit", "wrap"), nan),
        (("omit", "nearest", "constant"), nan),
        (("constant", "reflect", "wrap"), 9),
        (("mirror", "wrap", "constant"), 9),
    ]:
        result = run(device, moving, array, "max", footprint=corner, border=borders, cval=9)
        assert_same(result.ravel(), np.float32([expected]))


@pytest.mark.parametrize("size", [10**9, 2**31 + 1, 10**30])
def test_with_omit_any_size_works_and_nothing_is_copied(backend, size):
    array, holes = values((3, 4), "float32", specials=0), {"nodata": 1}
    for reducer, align in ("mean", "center"), ("median", "trailing"):
        result = run(backend, moving, array, reducer, size, align=align, **holes)
        assert_agrees(result, expected_of(moving, array, reducer, 9, align=align, **holes))
    assert not any(
        "copy" in name for name in kernels(backend, moving, array, "mean", size, **holes)
    )
    assert (run(backend, moving, array, "mean", size, min_count=10**9, **holes) == 1).all()


def test_a_border_is_read_in_place(backend):
    array = values((3,), "float32", specials=0)
    assert len(set(kernels(backend, moving, array, "max", 41, border="reflect"))) == 1


def test_any_storage_gives_the_result_of_a_clean_copy(device):
    array = values((2, 3, 4), "float32")
    arguments = {"size": (2, 3), "axis": (2, 1), "border": ("mirror", "constant"), "cval": 3}
    expected = expected_of(moving, array, "max", **arguments)
    for layout in (HOST_LAYOUTS if device.device == "cpu" else LAYOUTS).values():
        assert_agrees(run(device, moving, layout(array), "max", **arguments), expected)
    check(device, moving, np.broadcast_to(array[0, 0], array.shape), "max", **arguments)


@pytest.mark.parametrize("border", ["omit", "wrap"])
def test_out_and_empty_arrays(device, border):
    array = values((4, 3), "float32")
    out = device.upload(np.zeros((3, 8), np.float32).T[::2])
    assert moving(device.upload(array), "max", 2, border=border, out=out) is out
    assert_agrees(device.download(out), expected_of(moving, array, "max", 2, border=border))
    for window in {"size": 10**12}, {"footprint": np.eye(2)}, {"size": 2, "axis": 1}:
        assert run(device, moving, array[:0], "max", border=border, **window).shape == (0, 3)


def test_a_footprint_is_read_at_every_call():
    array, footprint = np.arange(4), np.array([True, False, False])
    assert moving(array, "sum", footprint=footprint).tolist() == [0, 0, 1, 2]
    footprint[:] = False, False, True
    assert moving(array, "sum", footprint=footprint).tolist() == [1, 2, 3, 0]
    assert moving(array, "sum", footprint=[True, False, False]).tolist() == [0, 0, 1, 2]


def test_a_footprint_that_picks_everything_is_a_box(device):
    array = values((3, 4), "float32")
    boxed = kernels(device, moving, array, "max", 3)
    assert kernels(device, moving, array, "max", footprint=np.ones((3, 3))) == boxed


def test_a_window_that_is_never_short_needs_no_nodata():
    counts = np.arange(4)
    assert moving(counts, "sum", 3, min_count=2).tolist() == [1, 3, 6, 5]
    assert moving(counts, "sum", 3, min_count=3, border="nearest").tolist() == [1, 3, 6, 8]


@pytest.mark.parametrize("backend", [CPU, pytest.param(CUDA_TUNED, marks=pytest.mark.gpu)], ids=str)
@pytest.mark.parametrize("border", BORDERS[1:])
@pytest.mark.slow
def test_against_scipy(backend, border):
    ndimage = pytest.importorskip("scipy.ndimage")
    image = np.random.default_rng(0).random((70, 90), np.float32)
    footprint = np.random.default_rng(1).random((4, 5)) < 0.5
    footprint[0, 0] ^= footprint.sum() % 2 == 0  # SciPy takes the upper of two middles
    for reducer, theirs, window in [
        ("mean", ndimage.uniform_filter, {"size": (8, 13)}),
        ("median", ndimage.median_filter, {"size": (3, 5)}),
        ("median", ndimage.median_filter, {"footprint": footprint}),
    ]:
        result = run(backend, moving, image, reducer, **window, border=border, cval=2, nodata=-1)
        assert_same(result, theirs(image, **window, mode=border, cval=2), exact=False)
