"""Move arrays to and from the device that ``--device`` names."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._engine.devices.cuda import numba_cuda
from . import UserError


class Device(NamedTuple):
    upload: Callable[[np.ndarray], Any]
    download: Callable[[Any], np.ndarray]
    synchronize: Callable[[], None]


def open_device(name: str) -> Device:
    if name == "cpu":
        return Device(np.asarray, np.asarray, lambda: None)
    problem = (
        "--device cuda found no usable GPU: it needs an NVIDIA GPU, its driver "
        "and the extra numba-pool[cu12] or numba-pool[cu13]"
    )
    try:
        cuda = numba_cuda()
        if cuda.is_available():
            return Device(cuda.to_device, lambda array: array.copy_to_host(), cuda.synchronize)
    except Exception as error:  # Each part of a broken CUDA install has its own error type.
        raise UserError(f"{problem} ({error})") from error
    raise UserError(problem)
