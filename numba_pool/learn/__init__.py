"""Watch CUDA kernels run without a GPU: a tracer, pictures of what it saw, and exercises.

Importing this module also readies `numba.cuda` for kernels of your own, on any NumPy.
"""

from .._backend.cuda import numba_cuda as _numba_cuda

try:
    from ._figure import subplots
except ModuleNotFoundError as _error:
    raise ModuleNotFoundError(
        f"numba_pool.learn needs {_error.name}: install the extra numba-pool[plot].",
        name=_error.name,
    ) from None

from ._banks import Banks
from ._calls import explain_cuda, trace_call
from ._checker import Verdict
from ._events import Event, Problem
from ._exchanges import draw_shared, draw_shuffles
from ._exercises import check
from ._gpu import gpu_name
from ._machine import KernelError
from ._pictures import draw_arrays, draw_grid, draw_sectors, draw_windows
from ._sectors import Sectors
from ._source import source
from ._timing import draw_times, time_on_gpu
from ._touches import draw_thread, draw_touches
from ._trace import Trace
from ._tracer import trace

_numba_cuda()

__all__ = [
    "Banks",
    "Event",
    "KernelError",
    "Problem",
    "Sectors",
    "Trace",
    "Verdict",
    "check",
    "draw_arrays",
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
    "source",
    "subplots",
    "time_on_gpu",
    "trace",
    "trace_call",
]
