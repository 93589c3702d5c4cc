"""A case's data, and the call that each contender makes on it: ours, PyTorch's and the peers'."""

import functools
import importlib
import math

import numba
import numpy as np
import torch
import torch.nn.functional as functional

import numba_pool

NORM = 2  # of Lp pooling

aten = torch.ops.aten


class Contest:
    """Makes the arrays of one case. `call(name)` gives a contender, as a function of nothing."""

    def __init__(self, case, device):
        self.case = case
        torch.manual_seed(0)
        dtype = getattr(torch, case.dtype)
        if dtype.is_floating_point:
            input = torch.randn(case.shape, dtype=dtype, device=device)
        else:
            input = torch.randint(256, case.shape, dtype=dtype, device=device)
        if case.channels_last:
            input = input.contiguous(memory_format=torch.channels_last)
        describe = _unpool if case.operator == "unpool" else _pool
        self.arrays, self.ours, self.pytorch = describe(case, input)

    @functools.cached_property
    def expected(self):
        return as_tuple(self.pytorch(*self.arrays))

    @property
    def bytes_moved(self):
        return sum(array.nbytes for array in (*self.arrays, *self.expected))

    def call(self, name):
        """Give None for a peer that cannot do the case. One that is absent raises ImportError."""
        if name in ("ours", "reference"):
            call = functools.partial(self.ours, *map(self._as_ours, self.arrays))
            return call if name == "ours" else lambda: _on_reference_kernels(call)
        if name == "PyTorch":
            return functools.partial(self.pytorch, *self.arrays)
        if name == "torch.compile":
            torch.compiler.reset()  # after a few cases it would fall back to eager, unannounced
            compiled = torch.compile(self.pytorch, fullgraph=True, dynamic=False)
            return functools.partial(compiled, *self.arrays)
        peer = {"oneDNN": _onednn, "ONNX Runtime": _onnx_runtime, "OpenCV": _opencv}[name]
        return None if self.case.backward else peer(self)

    def check(self, name, results):
        """Raise unless the results are PyTorch's. The data holds no NaN, so any NaN fails."""
        case = self.case
        sums = case.backward or case.operator in ("avg", "adaptive_avg", "lp")
        tolerance = 2e-3 if case.dtype == "float16" else 1e-5
        for result, expected in zip(as_tuple(results), self.expected, strict=True):
            result = result.to_dense() if torch.is_tensor(result) else torch.from_dlpack(result)
            if name == "ONNX Runtime" and result.dtype == torch.int64:
                result = result % math.prod(case.shape[2:])  # it counts through all the planes
            alike = (result.shape, result.dtype) == (expected.shape, expected.dtype)
            if not alike or not (
                torch.equal(result, expected)
                or (sums and torch.allclose(result, expected, tolerance, tolerance))
            ):
                raise AssertionError(f"{name}: the result is not PyTorch's")

    def _as_ours(self, tensor):
        if self.case.cupy:
            return importlib.import_module("cupy").from_dlpack(tensor)
        return tensor if self.case.on_gpu else tensor.numpy()


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def _on_reference_kernels(call):
    with numba_pool.use_kernels("reference"):
        return call()


def _window(case):
    """The arguments after the input, which are the same for us and for PyTorch."""
    if case.operator in ("max", "avg"):
        return case.kernel, case.stride or case.kernel, case.padding
    special = {"fractional": (case.kernel, case.to), "lp": (NORM, case.kernel)}
    return special.get(case.operator, (case.to,))


def _name(case):
    return f"{case.operator.replace('fractional', 'fractional_max')}_pool{case.rank}d"


def _pool(case, input):
    """Give the arrays that the call reads, then our function of them and PyTorch's."""
    ours, theirs = getattr(numba_pool, _name(case)), getattr(functional, _name(case))
    window, options = _window(case), {"return_indices": True} if case.indices else {}
    if case.operator == "fractional":
        forward = (
            (input, torch.rand(*case.shape[:2], case.rank, device=input.device)),
            lambda input, samples: ours(input, *window, **options, random_samples=samples),
            lambda input, samples: theirs(input, *window, **options, _random_samples=samples),
        )
    else:
        forward = (
            (input,),
            lambda input: ours(input, *window, **options),
            lambda input: theirs(input, *window, **options),
        )
    if not case.backward:
        return forward

    values, *indices = as_tuple(forward[2](*forward[0]))
    backward = getattr(numba_pool, f"{_name(case)}_backward")
    rest = {"fractional": window[:1], "max": window, "avg": window}.get(case.operator, ())
    unchecked = {"check_indices": False} if case.on_gpu and indices else {}
    return (
        (torch.randn_like(values), *indices),
        lambda *arrays: backward(*arrays, case.shape, *rest, **unchecked),
        _pytorch_backward(case, input),
    )


def _pytorch_backward(case, input):
    """The operator that autograd would run, without autograd's own overhead."""
    if case.operator == "adaptive_avg":
        if set(case.to) == {1}:  # PyTorch takes a mean instead
            shape, count = case.shape, math.prod(case.shape[2:])
            return lambda gradient: gradient.expand(shape) / count
        name, rest = f"_{_name(case)}_backward", ()
    elif case.operator == "adaptive_max":
        name, rest = f"{_name(case)}_backward", ()
    elif case.operator == "fractional":
        name, rest = f"{_name(case)}_backward", ([case.kernel] * case.rank, list(case.to))
    else:
        window = [[size] * case.rank for size in _window(case)]
        name, rest = {
            "max": (f"{_name(case)}_with_indices_backward", (*window, [1] * case.rank, False)),
            "avg": (f"{_name(case)}_backward", (*window, False, True, None)),
        }[case.operator]
    operator = getattr(aten, name).default
    return lambda gradient, *indices: operator(gradient, input, *rest, *indices)


def _unpool(case, unpooled):
    name, kernel, plane = f"max_unpool{case.rank}d", case.kernel, case.shape[2:]
    pool = getattr(functional, f"max_pool{case.rank}d")
    values, indices = pool(unpooled, kernel, return_indices=True)
    unchecked = {"check_indices": False} if case.on_gpu else {}
    if case.backward:

        def gather(gradient, indices):  # what autograd runs
            return gradient.flatten(2).gather(2, indices.flatten(2)).view(indices.shape)

        ours = functools.partial(getattr(numba_pool, f"{name}_backward"), **unchecked)
        return (unpooled, indices), ours, gather
    ours, theirs = getattr(numba_pool, name), getattr(functional, name)
    return (
        (values, indices),
        lambda values, indices: ours(values, indices, kernel, output_size=plane, **unchecked),
        lambda values, indices: theirs(values, indices, kernel, output_size=plane),
    )


def _even_window(case):
    """The one window of an adaptive average whose output divides its input, or else None."""
    pairs = [divmod(size, to) for size, to in zip(case.shape[2:], case.to, strict=True)]
    return None if any(left for _, left in pairs) else [size for size, _ in pairs]


def _onednn(contest):
    case = contest.case
    able = (
        _even_window(case) if case.operator == "adaptive_avg" else case.operator in ("max", "avg")
    )
    if not able or case.rank == 1 or case.indices or case.dtype != "float32":
        return None
    if not torch.backends.mkldnn.is_available():
        raise ImportError("this PyTorch was built without oneDNN")
    return functools.partial(contest.pytorch, contest.arrays[0].to_mkldnn())


def _onnx_runtime(contest):
    import onnxruntime
    from onnx import helper

    case = contest.case
    kinds = {"max": "MaxPool", "avg": "AveragePool", "lp": "LpPool", "unpool": "MaxUnpool"}
    if case.operator in kinds:
        kind, kernel = kinds[case.operator], [case.kernel] * case.rank
    elif case.operator == "adaptive_avg" and _even_window(case):
        kind, kernel = "AveragePool", _even_window(case)
    else:
        return None
    strides = [case.stride] * case.rank if case.stride else kernel
    window = {"kernel_shape": kernel, "strides": strides, "pads": [case.padding] * 2 * case.rank}
    if case.operator == "avg":
        window["count_include_pad"] = 1
    if case.operator == "adaptive_avg" and set(case.to) == {1}:
        kind, window = "GlobalAveragePool", {}

    feeds = {f"in{i}": array.contiguous().numpy() for i, array in enumerate(contest.arrays)}
    if case.operator == "unpool":  # it counts through all the planes
        if any(size % case.kernel for size in case.shape[2:]):
            return None
        planes = np.arange(math.prod(case.shape[:2])).reshape(*case.shape[:2], *[1] * case.rank)
        feeds["in1"] = feeds["in1"] + planes * math.prod(case.shape[2:])
    results = {f"out{i}": array.numpy() for i, array in enumerate(contest.expected)}

    def declare(arrays):
        return [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in arrays.items()
        ]

    node = helper.make_node(kind, list(feeds), list(results), **window)
    graph = helper.make_graph([node], kind, declare(feeds), declare(results))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = numba.get_num_threads()
    # Its threads would go on spinning through the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return functools.partial(session.run, None, feeds)


def _opencv(contest):
    import cv2

    case = contest.case
    if case.operator not in ("max", "avg") or case.indices or case.shape[:-2] != (1, 1):
        return None
    cv2.setNumThreads(numba.get_num_threads())
    image, (kernel, stride, padding) = contest.arrays[0].numpy()[0, 0], _window(case)
    element, (rows, columns) = np.ones((kernel, kernel), np.uint8), contest.expected[0].shape[2:]

    def pool():
        anchor = padding, padding
        if case.operator == "max":
            dense = cv2.dilate(image, element, anchor=anchor)
        else:
            dense = cv2.blur(image, element.shape, anchor=anchor, borderType=cv2.BORDER_CONSTANT)
        return np.ascontiguousarray(dense[::stride, ::stride][None, None, :rows, :columns])

    return pool
