from numba import cuda

from numba_pool.learn import check


@cuda.jit
def max_with_indices(input, output, indices, size, stride):
    out_column, out_row = cuda.grid(2)
    if out_row < output.shape[0] and out_column < output.shape[1]:
        top, left, width = out_row * stride, out_column * stride, input.shape[1]
        # With the first element as the winner, a window of -inf has a real index too.
        best, winner = input[top, left], top * width + left
        for row in range(top, top + size):
            for column in range(left, left + size):
                value = input[row, column]
                if value > best or value != value:
                    best, winner = value, row * width + column
        output[out_row, out_column] = best
        indices[out_row, out_column] = winner


if __name__ == "__main__":
    print(check("indices", max_with_indices))
