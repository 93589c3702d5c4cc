from numba import cuda

from numba_pool.learn import check


@cuda.jit
def clamped_max(input, output, height, width):
    point = cuda.grid(1)
    if point < output.size:
        out_width = (width + 1) // 2
        centre_row, centre_column = 2 * (point // out_width), 2 * (point % out_width)
        best = input[centre_row * width + centre_column]  # the centre is never padding
        for down in range(-1, 2):
            # A clamped tap lands on an element of the same window: it cannot change the maximum.
            row = min(max(centre_row + down, 0), height - 1)
            for across in range(-1, 2):
                column = min(max(centre_column + across, 0), width - 1)
                value = input[row * width + column]
                best = value if (value > best) | (value != value) else best
        output[point] = best


if __name__ == "__main__":
    print(check("clamp", clamped_max))
