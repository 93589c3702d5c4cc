"""Choosing among the kernels for ranks and modes.

Each kernel estimates its own work for a call, and the least wins. Two kernels then take about as
long as each other where the choice changes, so a slightly different window is never much slower.
"""

from ...._engine.problem import KernelProblem
from ...._engine.run import Kernel
from . import column_histograms, network, rank_set, selection, sliding_histogram, unrolled_network

KERNELS = unrolled_network, network, column_histograms, rank_set, sliding_histogram, selection


def plan(problem: KernelProblem) -> Kernel | None:
    proposals = [proposal for kernel in KERNELS if (proposal := kernel.propose(problem))]
    return min(proposals, key=lambda proposal: proposal.cycles).plan() if proposals else None
