"""Dask arrays in, Dask arrays out. Imported by the first call that meets one.

`graph` lets an operator check its arguments and then plans tasks, `splitting` shares the windows
out among them, and `tasks` is what a worker runs.
"""

from .graph import LazyCall

__all__ = ["LazyCall"]
