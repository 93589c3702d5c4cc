"""Medians, quantiles and modes on the CPU.

A task copies the input under some neighbouring windows into a *tile*, finds their results there,
and stores them. Each step is a *pass*, which is compiled by itself and serves many calls::

    tiling              plans the tiles
    tiles               reads one, with its borders and missing elements
    passes              puts the steps together, and gives them scratch
    keys                turns elements into integers that sort alike, and keys into results

    network             small windows: sorts many at once, one in each vector lane
    unrolled_network    small moving medians: the same, without leaving the registers
    column_histograms   large boxes of bytes: adds and subtracts whole histograms
    rank_set            large moving windows: sorts the tile once, and slides a set of ranks
    sliding_histogram   their modes: counts the labels that enter and leave
    selection           large windows that share little: takes each by itself

`choice` picks the kernel that needs the least work. `radix_sort` and `rims` serve several.
"""
