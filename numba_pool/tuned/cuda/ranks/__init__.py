"""A GPU's kernels for medians, quantiles and modes. `network` is the one to read first.

    network      small windows         a thread sorts a window in its registers
    overlapping  windows that          a block sorts a tile once, and threads slide windows through
                 overlap a lot         it. `tiles` has its geometry, and `histograms` finds modes.
    bisection    other ranks, of up    a few threads hold a window, and find the value bit by bit
                 to 16,384 elements
    selection    any other rank        blocks find the value one byte at a time
    hashing      any other mode        blocks count the values in a hash table

All of them read taps and write results through `ordering`. The last three share a window's taps
among threads through `visiting`.
"""
