"""A GPU's kernels for medians, quantiles and modes. `network` is the one to read first.

    network      small windows               a thread sorts a window in its registers
    overlapping  ranks of windows that       a block sorts a tile once, and threads slide windows
                 overlap a lot               through it. `tiles` has its geometry.
    selection    any other rank              a block finds the value one digit at a time
    hashing      any other mode              a block counts the values in a hash table

All of them read taps and write results through `ordering`.
"""
