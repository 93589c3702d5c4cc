import numpy as np

from numba_pool.learn import check


def random_edges(size, count, rng):
    steps = np.full(count, size // count)
    steps[: size % count] += 1  # these make up what the short steps leave over
    return np.concatenate([[0], np.cumsum(rng.permutation(steps))])


if __name__ == "__main__":
    print(check("random_edges", random_edges))
