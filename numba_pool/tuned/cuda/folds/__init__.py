"""The GPU's kernels for any `FoldReducer`. `direct` is the one to read first.

    direct           small windows, in image after image, and `fractional` ones
    thread_groups    wide windows, or few
    sliding          windows that overlap, one axis at a time, in `segments` and `passes`
    strips           the same over an image, in one launch
    footprints       windows of any shape, with or without weights
    chords           large footprints, in strips

All of them reach their arrays through `access`, and keep their `states` in the same way.
"""
