"""PyTorch's pooling functions and modules, and statistics of windows, with autograd."""

from .._engine.public import export as _export
from ._modules import replace_pooling
from ._restore import restore_pooling
from ._statistics import moving, reduce_windows

__all__ = ["moving", "reduce_windows", "replace_pooling", "restore_pooling"]

_export(globals(), "_functional", "_modules")
