"""Every private name of Numba, numba-cuda and PyTorch that the package leans on.

When a new version of one of them breaks the package, the tests here say which name has moved.
"""

import importlib.util
import operator
import pkgutil

import numba
import pytest

PYTORCH = [
    "torch:_check_value",
    "torch:_unpack_dual",
    "torch:Tensor._is_zerotensor",
    "torch._C:_any_requires_grad",
    "torch._C:_are_functorch_transforms_active",
    "torch._C:_AutoDispatchBelowAutograd",
    "torch._C:_dispatch_isTensorSubclassLike",
    "torch._C:_is_tracing",
    "torch._C:_dynamo.guards._empty_strided_cpu",
    "torch._C:_dynamo.guards._empty_strided_cuda",
    "torch._C:_dynamo.eval_frame._FrameAction.SKIP",
    "torch._C:_dynamo.eval_frame._FrameExecStrategy",
    "torch._C:_dynamo.eval_frame.set_code_exec_strategy",
    "torch._functorch.utils:enable_single_level_autograd_function",
    "torch.autograd.forward_ad:_current_level",
    "torch.autograd.forward_ad:_is_fwd_grad_enabled",
    "torch.autograd.forward_ad:_set_fwd_grad_enabled",
    "torch.autograd.function:_SingleLevelFunction",
    "torch.autograd.function:Function._compiled_autograd_key",
]
NUMBA = [
    "numba.core:cgutils",
    "numba.core.bytecode:FunctionIdentity._unique_ids",
    "numba.core.compiler:run_frontend",
    "numba.core.errors:UnsupportedBytecodeError",
    "numba.core.ir:Expr",
    "numba.core.ir_utils:build_definitions",
    "numba.core.registry:CPUDispatcher",
    "numba.core.ssa:reconstruct_ssa",
    "numba.core.typing.templates:builtin_registry",
    "numba.core.compiler_lock:global_compiler_lock.acquire",
    "numba.core.imputils:lower_builtin",
    "numba.core.serialize:dumps",
    "numba.core.typing.templates:AbstractTemplate",
    "numba.core.typing.templates:infer_global",
    "numba.np.arrayobj:populate_array",
    "numba.np.arrayobj:reshape_unchecked",
    "numba.np.ufunc.dufunc:DUFunc._frozen",
]
NUMBA_CUDA = [
    "numba.cuda.codegen:CUDACodeLibrary.get_cufunc",
    "numba.cuda.cudadrv.devicearray:DeviceNDArray.__cuda_ndarray__",
    "numba.cuda.np.numpy_support:from_dtype",
]
CACHE = [f"_cache._cache_file.{name}" for name in ("_index_name", "flush", "load", "save")]


def nothing():
    pass


@pytest.fixture
def numba_cuda():
    if not importlib.util.find_spec("numba_cuda") or numba.config.ENABLE_CUDASIM:
        pytest.skip("needs numba-cuda, without the simulator")
    from numba_pool._engine.devices.cuda import numba_cuda

    return numba_cuda()


@pytest.mark.parametrize("name", PYTORCH)
def test_pytorch_has(name):
    pytest.importorskip("torch")
    assert pkgutil.resolve_name(name) is not None


@pytest.mark.parametrize("name", ["_cuda_getCurrentRawStream", "_cuda_getDevice"])
def test_pytorch_with_cuda_has(name):
    torch = pytest.importorskip("torch")
    assert hasattr(torch._C, name) == torch.backends.cuda.is_built()


@pytest.mark.parametrize("name", NUMBA)
def test_numba_has(name):
    assert pkgutil.resolve_name(name) is not None


@pytest.mark.parametrize("name", CACHE)
def test_a_numba_dispatcher_has(name):
    assert operator.attrgetter(name)(numba.njit(nothing, cache=True))


def test_a_numba_dispatcher_compiles_through_its_compile_attribute():
    dispatcher, seen = numba.njit(nothing), []
    compile = dispatcher.compile
    dispatcher.compile = lambda signature: seen.append(signature) or compile(signature)
    dispatcher()
    assert seen == [()]
    compiled = dispatcher.overloads[()]
    assert compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@pytest.mark.parametrize("name", NUMBA_CUDA)
def test_numba_cuda_has(name, numba_cuda):
    assert pkgutil.resolve_name(name) is not None


@pytest.mark.parametrize("name", CACHE)
def test_a_numba_cuda_dispatcher_has(name, numba_cuda):
    assert operator.attrgetter(name)(numba_cuda.jit(nothing, cache=True))


def test_numpy_keeps_an_arrays_address_after_the_object_header():
    import numpy as np

    from numba_pool._engine.arrays.libraries import adopt

    array = np.zeros(9)[3:]
    assert adopt("input", array)[1] == array.ctypes.data
