"""Watch CUDA kernels run without a GPU: a tracer, pictures of what it saw, and exercises.

Importing this module also readies `numba.cuda` for kernels of your own, on any NumPy.
"""

from .._engine.devices.cuda import numba_cuda as _numba_cuda
from ._banks import Banks
from ._calls import explain_cuda, trace_call
from ._cases import Case, Exercise, Run
from ._checker import Verdict
from ._events import Event, Problem
from ._exercises import check
from ._gpu import gpu_name, gpu_results, time_on_gpu
from ._machine import KernelError
from ._sectors import Sectors
from ._source import source
from ._trace import Trace
from ._tracer import trace
from ._trials import Mistake

try:
    from ._figure import subplots
    from ._hardware import draw_gpu
    from ._pictures import draw_arrays, draw_grid, draw_sectors, draw_times, draw_windows
    from ._shuffles import draw_shared, draw_shuffles
    from ._touches import draw_thread, draw_touches
except ModuleNotFoundError as _error:  # only the pictures need more than a plain install has
    _missing = _error.name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        raise ModuleNotFoundError(
            f"numba_pool.learn.{name} needs {_missing}: install the extra numba-pool[plot], or "
            "numba-pool[course] for the lessons.",
            name=_missing,
        )


_numba_cuda()

__all__ = [
    "Banks",
    "Case",
    "Event",
    "Exercise",
    "KernelError",
    "Mistake",
    "Problem",
    "Run",
    "Sectors",
    "Trace",
    "Verdict",
    "check",
    "draw_arrays",
    "draw_gpu",
    "draw_grid",
    "draw_sectors",
    "draw_shared",
    "draw_shuffles",
    "draw_thread",
    "draw_times",
    "draw_touches",
    "draw_windows",
    "explain_cuda",
    "gpu_name",
    "gpu_results",
    "source",
    "subplots",
    "time_on_gpu",
    "trace",
    "trace_call",
]
