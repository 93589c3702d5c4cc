"""`fractional_edges`: Graham's random and pseudorandom sequences."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from numba_pool import fractional_edges

SIZES = [(size, count) for size in range(1, 30) for count in range(1, size + 1)]


@pytest.mark.parametrize("pseudorandom", [True, False])
def test_edges_span_the_axis_in_steps_of_two_lengths(pseudorandom):
    large = [(10**6 + 3, 70_001), (2**40 + 1, 1000), (2**62 + 5, 7)]
    for seed, (size, count) in enumerate(SIZES + large):
        edges = fractional_edges(size, count, pseudorandom=pseudorandom, rng=seed)
        assert (edges.dtype, edges.shape) == (np.int64, (count + 1,))
        assert (edges[0], edges[-1]) == (0, size)
        assert set(np.diff(edges).tolist()) <= {size // count, -(-size // count)}


@pytest.mark.parametrize(("size", "count"), [(21, 19), (25, 18), (7, 2), (10, 4)])
def test_pseudorandom_edges_are_exactly_the_sequences_of_the_formula(size, count):
    # The sequence changes only where `size * phase` passes a whole number.
    ratio = Fraction(size, count)
    possible = {
        tuple(math.ceil(ratio * (i + phase)) - math.ceil(ratio * phase) for i in range(count + 1))
        for phase in (Fraction(half, 2 * size) for half in range(2 * size))
    }
    drawn = {tuple(fractional_edges(size, count, rng=seed).tolist()) for seed in range(400)}
    assert drawn == possible


def test_random_edges_take_the_steps_in_every_order():
    drawn = {
        tuple(np.diff(fractional_edges(8, 5, pseudorandom=False, rng=seed)).tolist())
        for seed in range(200)
    }
    assert drawn == set(itertools.permutations([1, 1, 2, 2, 2]))


@pytest.mark.parametrize("pseudorandom", [True, False])
def test_a_seed_repeats_and_a_generator_moves_on(pseudorandom):
    def draw(rng):
        return fractional_edges(1000, np.int64(701), pseudorandom=pseudorandom, rng=rng).tolist()

    generator = np.random.default_rng(5)
    assert draw(5) == draw(5) == draw(generator) != draw(generator)


@pytest.mark.parametrize(
    ("sizes", "error", "argument"),
    [
        ((5, 0), ValueError, "output_size"),
        ((5, -1), ValueError, "output_size"),
        ((5, 6), ValueError, "output_size"),
        ((0, 1), ValueError, "input_size"),
        ((2**63, 2), ValueError, "input_size"),
        ((5.0, 2), TypeError, "input_size"),
        ((5, 2.5), TypeError, "output_size"),
        (((5, 5), 2), TypeError, "input_size"),
        ((2**60, 2**50), ValueError, "output_size"),
    ],
)
def test_bad_sizes(sizes, error, argument):
    with pytest.raises(error, match=rf"^fractional_edges: .*{argument}"):
        fractional_edges(*sizes)


def test_a_bad_seed():
    with pytest.raises(TypeError, match=r"^fractional_edges: .*rng"):
        fractional_edges(5, 2, rng="seed")
