"""The tuned CUDA kernels. Start at `table`, which says which kernel a call gets, and why.

Then read `folds.direct`, the kernel for the pooling in a network. The kernels are in::

    folds/           sums, means, maxima and any other fold
    ranks/           medians, quantiles and modes
    gradients/       backward passes, and unpooling
    function         a user's function of a window
    transpose        copying an array into another axis order

The other modules are what they share. Look into one when a kernel calls it::

    dimensions       a call's axes, and their steps in memory
    layout           which window a thread has
    taps             which element a position of that window reads, borders included
    boxes            a window as a numbered row of taps, for ranks and functions
    counts           what an average divides by
    across_images    the grid-stride loop over images
    vectors          loading several channels in one instruction
    indexing         32-bit arithmetic, and division by a constant
    launching        grids, blocks, and handing a kernel its arrays

A kernel is defined inside a cached function, whose arguments are constants to the compiler. Below
it, `applies` tells which calls it suits, and `plan` prepares its launch. `explain` shows the
constants that a kernel uses, but for those whose names start with an underscore.
"""
