"""The region functions against TensorFlow's fractional pooling, on the edges that it draws."""

import numpy as np
import pytest
from cases import assert_same

tf = pytest.importorskip("tensorflow")


@pytest.mark.parametrize("overlapping", [False, True], ids=["disjoint", "overlapping"])
@pytest.mark.parametrize("pseudorandom", [False, True], ids=["random", "pseudorandom"])
@pytest.mark.parametrize("reduction", ["max", "avg"])
def test_fractional_pooling_and_its_gradient(backend, reduction, pseudorandom, overlapping):
    theirs = getattr(tf.nn, f"fractional_{reduction}_pool")
    generator = np.random.default_rng(0)
    for seed in range(1, 4 if backend.simulated else 26):
        height, width = generator.integers(4, 12 if backend.simulated else 60, 2).tolist()
        ratios = generator.uniform(1, 3.5, 2).tolist()
        x = generator.normal(size=(2, height, width, 3)).astype(np.float32)
        with tf.GradientTape() as tape:
            tape.watch(leaf := tf.constant(x))
            output, *edges = theirs(leaf, [1, *ratios, 1], pseudorandom, overlapping, seed)
        grad_output = generator.normal(size=output.shape).astype(np.float32)
        gradient = tape.gradient(output, leaf, tf.constant(grad_output))

        regions = {
            "edges": [axis.numpy() for axis in edges],
            "overlapping": overlapping,
            "channels_last": True,
        }
        if reduction == "max":
            result, indices = backend.region_max_pool2d(x, return_indices=True, **regions)
            ours = backend.region_max_pool2d_backward(grad_output, indices, x.shape, **regions)
        else:
            result = backend.region_avg_pool2d(x, **regions)
            ours = backend.region_avg_pool2d_backward(grad_output, x.shape, **regions)
        assert_same(result, output.numpy(), exact=reduction == "max")
        assert_same(ours, gradient.numpy(), exact=False)
