"""A user's own function of a window, or `Fold`, as it is at one call.

`freeze` and `freeze_fold` copy the functions with all that they read, so that a later change cannot
reach a kernel or a lazy result. The copy's digest is its key in every cache.
"""

from .arguments import Arguments
from .folds import freeze_fold
from .frozen import Frozen, freeze

__all__ = ["Arguments", "Frozen", "freeze", "freeze_fold"]
