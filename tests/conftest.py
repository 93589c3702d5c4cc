"""Choose between a real GPU and the CUDA simulator, and provide the backends as fixtures."""

import ctypes
import gc
import os
import sys

import pytest


def _driver_sees_a_gpu():
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int(0)
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return not failed and count.value > 0


# Numba reads this once, when it is imported.
if "NUMBA_ENABLE_CUDASIM" not in os.environ:
    os.environ["NUMBA_ENABLE_CUDASIM"] = "0" if _driver_sees_a_gpu() else "1"

# The compiler makes objects by the million, and each full collection walks all of PyTorch's too.
gc.set_threshold(100_000, 20, 100)

pytest.register_assert_rewrite("backends", "cases", "pages", "tuned_checks")

import backends  # noqa: E402


def pytest_configure(config):
    if getattr(config.option, "dist", None) == "load":
        # Neighbouring tests need the same kernels, which two workers would each compile.
        config.option.dist = "worksteal"
    config.addinivalue_line("markers", "gpu: needs a real GPU, not the simulator")
    if backends.SIMULATED:  # it computes with NumPy scalars, which warn about inf - inf
        config.addinivalue_line("filterwarnings", "ignore:.* encountered in scalar:RuntimeWarning")


def pytest_report_header():
    return f"CUDA kernels run {'in the simulator' if backends.SIMULATED else 'on a real GPU'}"


def pytest_runtest_setup(item):
    if backends.SIMULATED and item.get_closest_marker("gpu"):
        pytest.skip("needs a real GPU")


@pytest.fixture
def reference_kernels():
    """For tests of what surrounds the kernels. Tuned ones would compile for each new window."""
    from numba_pool import use_kernels

    with use_kernels("reference"):
        yield


@pytest.fixture(params=backends.BACKENDS, ids=str)
def backend(request):
    """Each device with each choice of kernels."""
    return request.param


@pytest.fixture(params=backends.DEVICES, ids=str)
def device(request):
    """Each device with the default kernels: for what happens before a kernel is picked."""
    return request.param
