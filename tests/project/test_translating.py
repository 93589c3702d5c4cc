"""Run both sides of every row in the tables of docs/translating.md."""

import functools
import re

import numpy as np
import pytest
from backends import ROOT
from cases import assert_same
from pages import run_page

PAGE = ROOT / "docs" / "translating.md"
ROWS = [
    (section.partition("\n")[0], *row)
    for section in PAGE.read_text(encoding="utf-8").split("\n## ")
    for row in re.findall(r"^\| `(.+)` \| `(.+)` \|$", section, re.MULTILINE)
]


def pytorch(names):
    torch = pytest.importorskip("torch")
    arrays = {name: value for name, value in names.items() if isinstance(value, np.ndarray)}
    return {name: torch.tensor(value) for name, value in arrays.items()} | {
        "F": torch.nn.functional
    }


def imported(name, module):
    return lambda names: {name: pytest.importorskip(module)}


def onnx(names):
    helper = pytest.importorskip("onnx.helper")
    runtime = pytest.importorskip("onnxruntime")

    def run(operator, *arrays, **attributes):
        feeds = {f"input{number}": array for number, array in enumerate(arrays)}
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in feeds.items()
        ]
        node = helper.make_node(operator, list(feeds), ["output"], **attributes)
        output = helper.make_empty_tensor_value_info("output")
        model = helper.make_model(
            helper.make_graph([node], operator, inputs, [output]),
            opset_imports=[helper.make_opsetid("", 19)],
            ir_version=9,
        )
        return runtime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]

    operators = {theirs.partition("(")[0] for library, theirs, _ in ROWS if library == "ONNX"}
    return {operator: functools.partial(run, operator) for operator in operators}


def scikit_image(names):
    return {"block_reduce": pytest.importorskip("skimage.measure").block_reduce}


def xarray(names):
    coordinates = {"y": np.arange(12.0) ** 2, "x": np.arange(18) * 0.1}
    return {"field": pytest.importorskip("xarray").DataArray(names["holed"], coordinates)}


def pandas(names):
    library = pytest.importorskip("pandas")
    return {"frame": library.DataFrame(names["holed"], library.date_range("2001", periods=12))}


LIBRARIES = {
    "PyTorch": pytorch,
    "TensorFlow": imported("tf", "tensorflow"),
    "ONNX": onnx,
    "scikit-image": scikit_image,
    "SciPy": imported("ndimage", "scipy.ndimage"),
    "astropy": lambda names: {"convolve": pytest.importorskip("astropy.convolution").convolve},
    "OpenCV": imported("cv2", "cv2"),
    "pandas": pandas,
    "bottleneck": imported("bn", "bottleneck"),
    "xarray": xarray,
    "JAX": imported("lax", "jax.lax"),
}


def test_every_library_has_rows():
    assert {library for library, _, _ in ROWS} == set(LIBRARIES)


@pytest.mark.slow
@pytest.mark.parametrize(("library", "theirs", "ours"), ROWS, ids=[row[1] for row in ROWS])
def test_row(library, theirs, ours):
    names = run_page(PAGE)
    their_names = names | LIBRARIES[library](names)
    result = eval(ours, their_names if library in ("xarray", "pandas") else names)
    expected = eval(theirs, their_names)
    if library == "xarray":
        pytest.importorskip("xarray").testing.assert_allclose(result, expected, rtol=1e-12)
    if library == "pandas":
        assert type(result) is type(expected)
        assert all(
            mine.identical(its) for mine, its in zip(result.axes, expected.axes, strict=True)
        )
    if isinstance(result, tuple):
        assert_same(result, tuple(map(np.asarray, expected)))
    else:
        assert_same(np.asarray(result), np.asarray(expected), exact="max" in ours)
