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
    sliding             other large moving windows: sorts the tile once, with `radix_sort`, then
      rank_set            slides a set of ranks, for a quantile
      sliding_histogram   slides a histogram, for a mode
    selection           large windows that share little: takes each by itself
"""

from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from . import column_histograms, network, selection, sliding, unrolled_network

KERNELS = unrolled_network, network, column_histograms, sliding, selection


def plan(problem: KernelProblem) -> Kernel | None:
    """Pick the kernel that estimates the least work for itself.

    Two kernels then take about as long as each other where the choice changes, so a slightly
    different window is never much slower.
    """
    proposals = [proposal for kernel in KERNELS if (proposal := kernel.propose(problem))]
    return min(proposals, key=lambda proposal: proposal.cycles).plan() if proposals else None
