"""A large result's memory is used again, but never while anything can still see it."""

import numpy as np
import pytest

from numba_pool import _spare, max_pool1d


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(_spare, "LEAST", 64)
    monkeypatch.setattr(_spare, "MOST", 4096)
    _spare._spare.clear()


def pooled(value, size=100):
    return max_pool1d(np.full(size, value, np.float32), 1)


def test_a_dropped_result_is_reused():
    pooled(1)
    (block,) = _spare._spare
    result = pooled(2)
    assert np.shares_memory(result, block) and (result == 2).all()


@pytest.mark.parametrize("keep", [lambda y: y[3:], lambda y: y.view(np.int32).T[::2], memoryview])
def test_any_view_keeps_the_memory(keep):
    kept = keep(pooled(1))
    before = np.array(kept)
    for value in range(2, 5):
        assert not np.shares_memory(pooled(value), kept)
    np.testing.assert_array_equal(kept, before)


def test_a_tensor_keeps_the_memory():
    torch = pytest.importorskip("torch")
    kept = max_pool1d(torch.ones(100), 1)[3:]
    pooled(2)
    assert kept.eq(1).all()


def test_little_is_kept():
    results = [pooled(1) for _ in range(5)]
    del results
    assert len(_spare._spare) == 2
    other = pooled(1, 200)
    assert not _spare._spare
    del other
    pooled(1, 2000)
    assert not _spare._spare
