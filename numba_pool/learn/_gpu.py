"""Whether there is a real GPU for a lesson to use."""

import functools

from .._backend.cuda import drives_gpus, numba_cuda


@functools.cache
def gpu_name() -> str | None:
    """Name the card that kernels would run on; None if there is none, or no numba-cuda."""
    cuda = numba_cuda()
    try:
        if not (drives_gpus(cuda) and cuda.is_available()):
            return None
        name = cuda.get_current_device().name
    except Exception:  # each missing part of a CUDA install has its own error type
        return None
    return name.decode() if isinstance(name, bytes) else str(name)
