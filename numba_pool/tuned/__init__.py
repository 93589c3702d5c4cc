"""The fast kernels. They give the reference kernels' results, and the package works without them.

Start at `cpu.table` or `cuda.table`, which say when each kernel applies. A few general kernels
serve all the operators, because `axes` hides how windows are placed.

Kernels here see an array as flat memory without gaps, in the order ``(sheet, depth, height,
width, inner)``. For planar data a *sheet* is one plane and `inner` is 1. For channels-last data a
sheet is one item of the batch and `inner` counts the channels.
"""
