"""A GPU's kernels for medians, quantiles and modes.

    network      small windows               a thread sorts a window in its registers
    overlapping  ranks of windows that       a block sorts a tile once, and threads slide windows
                 overlap a lot               through it
    selection    any other rank              a block finds the value one digit at a time
    hashing      any other mode              a block counts the values in a hash table

All of them read taps and write results through `ordering`.
"""
