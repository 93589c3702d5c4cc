"""PyTorch's pooling functions and modules, with autograd, on this package's kernels."""

from .._engine.public import export as _export
from ._modules import replace_pooling
from ._restore import restore_pooling

__all__ = ["replace_pooling", "restore_pooling"]

_export(globals(), "_functional", "_modules")
