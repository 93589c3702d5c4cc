"""Every fold on the CPU, as a few short passes over a tile that stays in cache.

A fold over a box can be taken one axis at a time. Each *pass* is a short loop nest whose innermost
loop LLVM vectorises by itself. A thread takes one tile of the result, and runs the passes in turn::

    input --load--> states --slide--> states --shifted--> states --across--> output
          borders          15 rows           15 columns          finishes

The first pass lifts the input's values to states, and the last one finishes them. Each pass is
compiled once for a fold, whatever the windows, and plain Python decides which ones a call gets.

    load        lifts a tile, with its borders, mask and second input
    across      any windows, along an axis whose rows are long
    along       small windows that lie end to end along a row
    shifted     a row merged with itself at a few offsets: moving windows, and weighted taps
    footprints  any other footprint, as runs of taps that `shifted` merges
    slide       moving windows of any length, in three merges each
    reduce      wide windows along a row, one at a time
    sideways    transposes a tile, so that short rows become long ones
    fractional  windows that differ from plane to plane

`buffers` says how a pass reads and writes. The other files are the plain Python that plans a call:

    stages      begins here, and splits windows that no tile can hold (see also `long_windows`)
    methods     chooses a pass for each axis
    tiling      chooses the shape of the tiles, and `tiles` and `counts` list what is in them
    passes      puts the passes in order, as a `program` for the launcher
"""
