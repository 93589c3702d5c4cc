"""Every fold on the CPU, as a few short passes over a tile that stays in cache.

A fold over a box can be taken one axis at a time. Each *pass* is a short loop nest whose innermost
loop LLVM vectorises by itself. A thread takes one tile of the result, and runs the passes in turn::

    input --load--> states --slide--> states --shifted--> states --across--> output
          borders          15 rows           15 columns          finishes

The first pass lifts the input's values to states, and the last one finishes them. Each pass is
compiled once for a fold, whatever the windows, and plain Python decides which ones a call gets.

    load        lifts a tile, with its borders, mask and second input
    across      any windows, along an axis whose rows are long
    along       narrow windows at a small stride, along a row
    shifted     a row merged with itself at a few offsets: moving windows, and footprints
    slide       moving windows of any length, in three merges each
    stripes     one wide window along a row
    sideways    transposes a tile, so that short rows become long ones
    fractional  windows that differ from plane to plane

`stages` plans a call, `passes` chooses the passes, and `tiles` cuts the arrays. A `program` lists
the passes for the launcher, and `buffers` says how a pass reads and writes.
"""
