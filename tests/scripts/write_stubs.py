"""Write the stubs from which editors and type checkers learn the public functions.

Those functions are made at import, three from each operator, so a tool that only reads source
cannot see them. Run this after changing a signature or a docstring; a test says when that is due.
"""

import ast
import importlib
import inspect
import textwrap
from pathlib import Path

HEADER = "# Written by tests/scripts/write_stubs.py, from the operators' modules. Do not edit.\n"
ARRAYS = """
class _Tensor(Protocol):
    def data_ptr(self) -> int: ...

class _Lazy(Protocol):
    def __dask_graph__(self) -> Any: ...

class _OnGpu(Protocol):
    @property
    def __cuda_array_interface__(self) -> Any: ...

# These give a result of their own kind. Anything else gives a NumPy array.
_Own = TypeVar("_Own", bound=_Tensor | _Lazy | _OnGpu)
"""
IMPORTS = """\
from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeVar, overload

from numpy.typing import NDArray
{tensor}
from numba_pool._engine.checks import OutputSize, Padding, Size
from numba_pool._engine.placing import Edges
"""
# For each package, the type of a function's first argument and of its result.
KINDS = {
    "numba_pool": [("_Own", "_Own"), ("object", "NDArray[Any]")],
    "numba_pool.torch": [("Tensor", "Tensor")],
}
SPELLINGS = {"Array": "Any", "Planes": "Any", "Ratio | None": "float | Sequence[float] | None"}


def annotations(function):
    """Give each parameter's type as the operator's source spells it."""
    definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    own = {
        a.arg: ast.unparse(a.annotation) for a in ast.walk(definition.args) if type(a) is ast.arg
    }
    shared = {"check_indices": "bool", "channels_last": "bool | None", "out": "Any"}
    spelled = {name: SPELLINGS.get(kind, kind) for name, kind in own.items()}
    return shared | spelled | {"input_shape": "Size"}


def definition(function, changes, result):
    kinds, parts = annotations(function) | changes, []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        parts.append(f"{name}: {kinds[name]}{' = ...' if 'True]' in kinds[name] else default}")
    return f"def {function.__name__}({', '.join(parts)}) -> {result}:"


def stub_of(function, kinds):
    parameters, forms = list(inspect.signature(function).parameters), []
    for given, result in kinds:
        first, pair = {parameters[0]: given}, f"tuple[{result}, {result}]"
        if function.__name__.endswith("_with_indices"):
            forms.append((first, pair))
        elif "return_indices" in parameters:
            forms.append((first | {"return_indices": "Literal[False]"}, result))
            forms.append((first | {"return_indices": "Literal[True]"}, pair))
        else:
            forms.append((first, result))
    if len(forms) > len(kinds):
        forms.append((first, "Any"))
    docstring = textwrap.indent(f'"""{inspect.getdoc(function)}\n"""', "    ")
    # Jedi takes the docstring from the first overload for a call, and from the last for a name.
    summary = f'    """{function.__doc__.splitlines()[0]}"""'
    bodies = [docstring, *[summary] * (len(forms) - 2), docstring][: len(forms)]
    mark = "@overload\n" * (len(forms) > 1)
    pairs = zip(forms, bodies, strict=True)
    return "".join(f"{mark}{definition(function, *form)}\n{body}\n" for form, body in pairs)


def stub(name):
    """Give the path of a package's stub, and what it should hold."""
    package, imports, stubs = importlib.import_module(name), [], []
    for public in package.__all__:
        value = getattr(package, public)
        if hasattr(value, "__wrapped__"):
            stubs.append(stub_of(value, KINDS[name]))
        else:
            # These claim the package as their module, which is the name that a pickle stores.
            home = f"{name}._modules" if inspect.isclass(value) else value.__globals__["__name__"]
            imports.append(f"from {home} import {public} as {public}\n")
    torch = name.endswith("torch")
    head = HEADER + IMPORTS.format(tensor="from torch import Tensor\n" * torch) + "".join(imports)
    names = textwrap.fill(f"__all__ = {package.__all__!r}", 100, subsequent_indent="    ")
    parts = [head, names + "\n", *([] if torch else ["__version__: str\n" + ARRAYS]), *stubs]
    return Path(package.__file__).with_suffix(".pyi"), "\n".join(parts)


if __name__ == "__main__":
    for package_name in KINDS:
        path, text = stub(package_name)
        path.write_text(text, encoding="utf-8")
