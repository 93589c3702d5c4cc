"""What users of release 9f802ae rely on: saved models, signatures, and the strides of results.

Everything here goes through public names. The files `data/released*` record what the release did:
`data/record_release.py` wrote them, running a checkout of that commit on the CPU with PyTorch 2.11.
They stand for what people have saved and written since, so a failure is no reason to record again.
"""

import importlib
import inspect
import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import numba_pool

DATA = Path(__file__).parents[1] / "data"
MODULES = ["numba_pool", "numba_pool.intervals", "numba_pool.torch", "numba_pool.learn"]
OPERATORS = [
    "max_pool",
    "avg_pool",
    "lp_pool",
    "adaptive_max_pool",
    "adaptive_avg_pool",
    "fractional_max_pool",
    "region_max_pool",
    "region_avg_pool",
    "max_unpool",
]


def released(topic):
    return json.loads((DATA / f"released_{topic}.json").read_text())


def import_torch():
    torch = pytest.importorskip("torch")
    importlib.import_module("numba_pool.torch")
    return torch


def run_model(model, x):
    """Give each output and, for those that have one, the gradient of its squares' sum."""
    torch = import_torch()
    x = torch.tensor(x, requires_grad=True)
    found = {}
    for position, y in enumerate(model(x)):
        found[f"output {position}"] = y.detach().numpy()
        if y.is_floating_point():
            (gradient,) = torch.autograd.grad(y.square().sum(), x, retain_graph=True)
            found[f"gradient {position}"] = gradient.numpy()
    return found


@pytest.mark.slow
@pytest.mark.parametrize("name", ["released_trace.pt", "released_export.pt2"])
def test_a_saved_model_gives_the_same_values_and_gradients(name):
    torch, path = import_torch(), DATA / name
    model = torch.jit.load(path) if path.suffix == ".pt" else torch.export.load(path).module()
    with np.load(DATA / "released_values.npz") as file:
        wanted = dict(file)
    found = run_model(model, wanted.pop("input"))
    torch.testing.assert_close(found, wanted)


def test_schemas_only_gain_arguments_with_defaults():
    torch = import_torch()
    for text in released("schemas"):
        old = torch._C.parse_schema(text)
        new = getattr(torch.ops.numba_pool, old.name.split("::")[1]).default._schema
        arguments, results = text.split(") -> ")
        assert re.fullmatch(rf"{re.escape(arguments)}(, .*)?\) -> {re.escape(results)}", str(new))
        assert all(added.has_default_value() for added in new.arguments[len(old.arguments) :]), new


def parameters_of(thing):
    """Spell out each public parameter, such as ``stride=None``, ``keyword out=None``, ``*args``."""
    try:
        parameters = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):  # a type alias, or an exception
        return []
    kinds = {"KEYWORD_ONLY": "keyword ", "POSITIONAL_ONLY": "positional "}
    return [
        kinds.get(p.kind.name, "") + str(p.replace(annotation=p.empty))
        for p in parameters
        if not p.name.startswith("_") or p.name == "_random_samples"  # PyTorch's spelling
    ]


@pytest.mark.parametrize("module_name", MODULES)
def test_names_and_parameters_are_only_added(module_name):
    if module_name == "numba_pool.torch":
        import_torch()
    module = importlib.import_module(module_name)
    for path, old in released("signatures").items():
        owner, name = path.rsplit(".", 1)
        if owner == module_name:
            assert name in module.__all__
            new = parameters_of(getattr(module, name))
            by_position = [p for p in old if not p.startswith(("keyword ", "**"))]
            assert new[: len(by_position)] == by_position, name
            assert set(old) <= set(new), name
            assert all("=" in p or "*" in p for p in set(new) - set(old)), name


def transposed(order):
    """Store an array without gaps, with its axes in `order`, the slowest first."""
    return lambda array: array.transpose(order).copy().transpose(np.argsort(order))


def sliced(store):
    return lambda array: store(array.repeat(2, 0).repeat(2, -1))[::2, ..., ::2]


def broadcast(*axes):
    def store(array):
        array = array.copy()
        strides = [0 if axis in axes else step for axis, step in enumerate(array.strides)]
        view = as_strided(array, strides=strides)
        return view if np.array_equal(view, array) else array  # Indices must stay valid.

    return store


def layouts():
    """Yield a name, the sizes of the unpooled axes, those after pooling, and a way to store.

    Digits in a name, as in ``0231``, list the axes from the slowest in memory to the fastest.
    """
    for order in itertools.permutations(range(4)):
        yield "".join(map(str, order)), (2, 3), (2, 4), transposed(order)
    usual, last = transposed((0, 1, 2, 3)), transposed((0, 2, 3, 1))
    for name, store in {
        "sliced": sliced(usual),
        "sliced-0231": sliced(last),
        "sliced-0312": sliced(transposed((0, 3, 1, 2))),
        "reversed": lambda array: np.flip(np.flip(array).copy()),
        "broadcast-0": broadcast(0),
        "broadcast-1": broadcast(1),
        "broadcast-3": broadcast(3),
        "broadcast-all": broadcast(0, 1, 2, 3),
    }.items():
        yield name, (2, 3), (2, 4), store
    for planes, pooled in [
        ((1, 3), (2, 4)),  # axes of length 1
        ((2, 1), (2, 4)),
        ((2, 3), (1, 4)),
        ((2, 3), (1, 1)),
        ((2, 1), (1, 1)),
        ((3,), (2, 4)),  # other numbers of axes
        ((2, 3), (4,)),
        ((3,), (2, 2, 4)),
        ((2, 3), (2, 2, 4)),
    ]:
        axes = tuple(range(len(planes + pooled)))
        shape = "_".join("x".join(map(str, sizes)) for sizes in (planes, pooled))
        channel = len(planes) - 1
        yield f"{shape}-C", planes, pooled, transposed(axes)
        yield f"{shape}-F", planes, pooled, transposed(axes[::-1])
        order = *axes[:channel], *axes[channel + 1 :], channel
        yield f"{shape}-last", planes, pooled, transposed(order)


def call(library, name, pooled, **arguments):
    """Halve each side, or double it. The function gets those of `arguments` that it takes."""
    function = getattr(library, name)
    arguments |= {"kernel_size": 2, "norm_type": 2}
    arguments["edges"] = [list(range(0, 2 * size + 1, 2)) for size in pooled]
    if name.startswith(("adaptive", "fractional")):
        arguments["output_size"] = pooled
    taken = inspect.signature(function).parameters
    result = function(**{key: value for key, value in arguments.items() if key in taken})
    return result if isinstance(result, tuple) else (result,)


def operands(operator, planes, pooled, channels_last=False):
    """Give an input, a gradient of the output, and indices that lie in their windows."""
    whole = tuple(2 * size for size in pooled)
    corners = np.arange(np.prod(whole), dtype=np.int64).reshape(whole)
    indices = np.broadcast_to(corners[(slice(None, None, 2),) * len(whole)], planes + pooled)
    large, small = np.ones(planes + whole, np.float32), np.ones(planes + pooled, np.float32)
    arrays = (small, large, indices) if operator == "max_unpool" else (large, small, indices)
    return [(np.moveaxis(a, len(planes) - 1, -1) if channels_last else a).copy() for a in arrays]


def numpy_results(operator, planes, pooled, store):
    name = f"{operator}{len(pooled)}d"
    for last in (False, True):
        x, gradient, indices = operands(operator, planes, pooled, last)
        shared = {"channels_last": last, "input_shape": x.shape, "return_indices": True}
        stored = {"input": store(x), "indices": store(indices)}
        plain = {"input": x, "indices": indices}
        for label, function, arguments in [
            ("forward", name, stored),
            ("backward by gradient", f"{name}_backward", plain | {"grad_output": store(gradient)}),
            ("backward by the others", f"{name}_backward", stored | {"grad_output": gradient}),
        ]:
            results = call(numba_pool, function, pooled, **shared, **arguments)
            found = [f"{r.dtype} {[step // r.itemsize for step in r.strides]}" for r in results]
            yield label + ", channels_last" * last, found


def torch_results(operator, planes, pooled, store):
    torch, name = import_torch(), f"{operator}{len(pooled)}d"

    def tensor(array):  # Tensors have no negative strides.
        return torch.from_numpy(array.copy() if min(array.strides) < 0 else array)

    def describe(results):
        return [f"{r.dtype} {list(r.stride())}".removeprefix("torch.") for r in results]

    x, gradient, indices = operands(operator, planes, pooled)
    for label, stored_x, stored_gradient in [
        ("input", store(x), gradient),
        ("gradient", x, store(gradient)),
    ]:
        leaf = tensor(stored_x).requires_grad_()
        arguments = {"input": leaf, "indices": tensor(store(indices)), "return_indices": True}
        results = call(numba_pool.torch, name, pooled, **arguments)
        if label == "input":
            yield "forward", describe(results)
        gradients = torch.autograd.grad(results[0], leaf, tensor(stored_gradient))
        yield f"backward by {label}", describe(gradients)


LIBRARIES = {"numpy": numpy_results, "torch": torch_results}


def strides_of(library, operator):
    """Map each call and layout to its results' dtypes and strides, counted in elements."""
    return {
        (label, layout): ", ".join(found)
        for layout, *how in layouts()
        for label, found in LIBRARIES[library](operator, *how)
    }


@pytest.mark.slow
@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("library", LIBRARIES)
def test_results_keep_their_dtypes_and_strides(library, operator):
    wanted = {
        (label, layout): outcome
        for calls, outcomes in released("strides")
        for where, which, label in (entry.split(" ", 2) for entry in calls)
        if (where, which) == (library, operator)
        for outcome, names in outcomes.items()
        for layout in names.split()
    }
    assert strides_of(library, operator) == wanted
