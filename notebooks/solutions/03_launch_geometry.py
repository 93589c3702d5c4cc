from numba import cuda

from numba_pool.learn import check


@cuda.jit
def any_grid(input, output):
    first_column, first_row = cuda.grid(2)
    threads_across, threads_down = cuda.gridsize(2)
    # A spare thread starts past the end, so the loops are the guard too.
    for row in range(first_row, output.shape[0], threads_down):
        for column in range(first_column, output.shape[1], threads_across):
            top, left = 2 * row, 2 * column
            upper = input[top, left] + input[top, left + 1]
            lower = input[top + 1, left] + input[top + 1, left + 1]
            output[row, column] = (upper + lower) / 4


if __name__ == "__main__":
    print(check("any_grid", any_grid))
