import numpy as np

from numba_pool.learn import check


def adaptive_max(row, count):
    size = len(row)
    output = np.empty(count, row.dtype)
    for index in range(count):
        start = index * size // count
        stop = ((index + 1) * size + count - 1) // count  # rounds up, without a float
        output[index] = row[start:stop].max()
    return output


if __name__ == "__main__":
    print(check("adaptive_max", adaptive_max))
