"""The rules of CUDA Python that the tracer would let a kernel break.

They are checked on Numba's own reading of the bytecode, so no source is needed, and a line that
never runs counts too, as it does for the compiler.
"""

import builtins
import dis
import itertools
import math
import numbers
import operator
import sys
import types
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core import compiler, errors, ir, ir_utils, ssa
from numba.core.registry import CPUDispatcher

from .._engine.devices.cuda import cuda as lazy_cuda
from .._engine.devices.cuda import numba_cuda
from ._rebinding import python_function
from ._trials import Mistake

RULES = {
    "kernel": "A kernel is a function under @cuda.jit, without device=True.",
    "return": "A kernel returns nothing: it writes its results into an array that it is given.",
    "allocation": (
        "A kernel allocates nothing: no list, set, dict, comprehension or new NumPy array. Use a "
        "loop and variables, a tuple, or cuda.local.array."
    ),
    "shape": (
        "The shape of a shared or local array is fixed when the kernel is compiled. Use a number, "
        "or a global that holds one, and do any arithmetic outside the kernel."
    ),
    "helper": "Put @cuda.jit(device=True) or @register_jitable on every function that is called.",
    "library": (
        "A kernel works on single numbers, with operators, abs, min, max and the math module. "
        "Little else of Python or NumPy is there."
    ),
    "global": "A kernel can read a global number, tuple or array, and can change none.",
    "none": "A variable keeps one type. Start it from a number, not from None.",
    "text": 'A kernel cannot build a string. Give print the pieces apart: print("i is", i).',
    "call": "Naming a function does nothing. Call it, with brackets, as in cuda.syncthreads().",
    "syntax": "A kernel has no try, with, import, yield, generator expression or global statement.",
}

# What numba-cuda 0.30 compiles.
_BUILTINS = (
    "abs bool complex divmod enumerate float int isinstance iter len max min next pow print range "
    "round slice sum type zip"
)
_NUMPY = (
    "arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or bitwise_xor cos "
    "cosh degrees divide equal finfo fmax fmin greater greater_equal hypot iinfo isnan left_shift "
    "less less_equal log log10 log2 logical_and logical_not logical_or logical_xor maximum mean "
    "minimum ndindex not_equal radians right_shift sin sinh sum tan tanh"
)
_MISSING_MATH = "cbrt comb dist factorial fsum gcd isclose isqrt lcm perm prod sumprod ulp"
_CALLABLE = [
    *(getattr(builtins, name) for name in _BUILTINS.split()),
    *(getattr(np, name) for name in _NUMPY.split()),
    *(value for name, value in vars(math).items() if name not in _MISSING_MATH.split()),
]
_ALLOCATING = (
    "arange array asarray copy dict empty empty_like full full_like list ones ones_like set sorted "
    "zeros zeros_like"
)
_CONSTANTS = (
    numbers.Number,
    np.generic,
    np.ndarray,
    np.dtype,
    tuple,
    str,
    slice,
    types.ModuleType,
    types.NoneType,
)
_UNKNOWN: Any = object()  # a value that only a run can tell


class Breach(NamedTuple):
    rule: str  # a key of RULES
    deed: str


class _InCuda(str):
    """The dotted name of something in `numba.cuda`, which the simulator's module may not hold."""


def refuse_breaches(kernel: Any) -> None:
    function, options = python_function(kernel), getattr(kernel, "targetoptions", {})
    name = function.__name__
    if isinstance(kernel, CPUDispatcher):
        raise Mistake(f"{name} is compiled for the CPU", RULES["kernel"])
    if options.get("device") or getattr(kernel, "_device", False):
        raise Mistake(f"{name} is a device function: it cannot be launched", RULES["kernel"])
    for breach in _breaches(function, [function]):
        raise Mistake(breach.deed, RULES[breach.rule])


def _breaches(function: Any, seen: list[Any]) -> Iterator[Breach]:
    """Check a function, and then those that it calls. The kernel is the first of `seen`."""
    for inner in function.__code__.co_consts:  # Numba drops one whose result is not used
        if getattr(inner, "co_name", "") in ("<listcomp>", "<setcomp>", "<dictcomp>"):
            deed = f"{function.__name__} has a comprehension, on line {inner.co_firstlineno}"
            yield Breach("allocation", deed)
    for line in _f_strings(function.__code__):  # Numba reads one as calls of `str`
        yield Breach("text", f"{function.__name__} has an f-string, on line {line}")
    for name, line in _uncalled_barriers(function.__code__):
        deed = f"{function.__name__} names cuda.{name} without calling it, on line {line}"
        yield Breach("call", deed)
    try:
        reading = _Reading(function)
    except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
        reason = str(error).strip().splitlines()[0]
        listed = any(word in reason for word in ("MAP_ADD", "SET_ADD", "comprehension"))
        yield Breach("allocation" if listed else "syntax", f"{function.__name__}: {reason}")
        return
    for statement in reading.statements:
        for rule, deed in reading.breaches(statement, is_kernel=function is seen[0]):
            yield Breach(rule, f"{function.__name__} {deed}, on line {statement.loc.line}")
    for helper in reading.helpers:
        if helper not in seen:
            seen.append(helper)
            yield from _breaches(helper, seen)


def _instructions(code: types.CodeType) -> Iterator[tuple[dis.Instruction, int]]:
    """Yield each instruction of a function, and of the functions inside it, with its line."""
    line, starts = code.co_firstlineno, dict(dis.findlinestarts(code))
    for step in dis.get_instructions(code):
        line = starts.get(step.offset) or line
        yield step, line
        if isinstance(step.argval, types.CodeType):
            yield from _instructions(step.argval)


def _f_strings(code: types.CodeType) -> Iterator[int]:
    return (line for step, line in _instructions(code) if step.opname.startswith("FORMAT_"))


def _uncalled_barriers(code: types.CodeType) -> Iterator[tuple[str, int]]:
    """Find statements such as ``cuda.syncthreads``, which compile and wait for nothing."""
    for (step, line), (following, _) in itertools.pairwise(_instructions(code)):
        is_discarded = step.opname in ("LOAD_ATTR", "LOAD_GLOBAL") and following.opname == "POP_TOP"
        if is_discarded and step.argval.startswith(("syncthreads", "syncwarp", "threadfence")):
            yield step.argval, line


class _Reading:
    """One function in Numba's intermediate form, in which each variable is assigned once."""

    def __init__(self, function: Any) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            form = ssa.reconstruct_ssa(compiler.run_frontend(function, inline_closures=True))
        self.statements = [line for _, block in sorted(form.blocks.items()) for line in block.body]
        self.helpers: list[Any] = []
        self._definitions = ir_utils.build_definitions(form.blocks)

    def breaches(self, statement: Any, is_kernel: bool) -> Iterator[tuple[str, str]]:
        if isinstance(statement, ir.Return) and is_kernel:
            result = self.value(statement.value)
            if result is not None and not self._is_call(statement.value):  # a run will tell
                yield "return", "returns a value"
        elif isinstance(statement, ir.SetItem | ir.StaticSetItem):
            if isinstance(self.value(statement.target), np.ndarray):
                yield "global", "writes to a global array"
        elif isinstance(statement, ir.EnterWith):
            yield "syntax", "has a with statement"
        elif isinstance(statement, ir.Assign):
            yield from self._assignment(statement.target.name, statement.value)

    def _assignment(self, target: str, node: Any) -> Iterator[tuple[str, str]]:
        operation = getattr(node, "op", None)
        if isinstance(node, ir.Yield):
            yield "syntax", "yields"
        elif operation in ("build_list", "build_set", "build_map"):
            yield "allocation", f"makes a {operation[6:].replace('map', 'dict')}"
        elif operation == "call":
            yield from self._call(node)
        elif operation in ("getattr", "binop") and self._is_text(node):
            yield "text", "builds a string"
        elif operation == "phi":
            nones = {self.value(source) is None for source in node.incoming_values}
            if len(nones) > 1:
                yield "none", f"holds both None and a number in {target.partition('.')[0]}"
        elif isinstance(node, ir.Const) and isinstance(node.value, frozenset):
            yield "allocation", "makes a set"
        elif isinstance(node, ir.Global | ir.FreeVar):
            value = self.value(node)
            if python_function(value):  # it may be called through a variable or an argument
                yield from self._callee(value)
            elif not (value is _UNKNOWN or callable(value) or isinstance(value, _CONSTANTS)):
                yield "global", f"uses a {type(value).__name__}, {node.name}"

    def _call(self, call: Any) -> Iterator[tuple[str, str]]:
        callee = self.value(call.func)
        if not isinstance(callee, _InCuda):
            yield from self._callee(callee)
        elif callee in ("shared.array", "local.array"):
            given = dict(zip(("shape", "dtype"), call.args, strict=False)) | dict(call.kws)
            if "shape" in given and not _is_shape(self.value(given["shape"])):
                yield "shape", f"gives cuda.{callee} a shape that is not a constant"
            if any(self.value(given.get("dtype")) is kind for kind in (int, float, bool)):
                yield "library", f"gives cuda.{callee} a Python type, not one like np.float32"

    def _callee(self, callee: Any) -> Iterator[tuple[str, str]]:
        if callee is _UNKNOWN or _is_cast(callee) or any(callee is known for known in _CALLABLE):
            return
        name, function = getattr(callee, "__name__", repr(callee)), python_function(callee)
        home = (getattr(callee, "__module__", None) or "numpy").partition(".")[0]
        if home == "_operator" or (isinstance(callee, type) and issubclass(callee, Exception)):
            return
        if name in ("exception_check", "mark_try_block", "end_try_block"):
            yield "syntax", "has a try statement"
        elif function is None or home in ("numpy", "numba", *sys.stdlib_module_names):
            prefix = {"builtins": "", "numpy": "np."}.get(home, f"{home}.")
            yield (
                "allocation" if name in _ALLOCATING.split() else "library",
                f"calls {prefix}{name}",
            )
        elif function is callee and not _is_jitable(function):
            yield "helper", f"calls {name}, which has no decorator"
        else:
            self.helpers.append(function)

    def _is_text(self, node: Any) -> bool:
        """Tell ``"...".format`` and ``"..." % value``."""
        is_formatting = node.op == "getattr" or node.fn is operator.mod
        return is_formatting and type(self.value(node.list_vars()[0])) is str

    def _is_call(self, node: Any) -> bool:
        while isinstance(node, ir.Var) or getattr(node, "op", None) == "cast":
            node = self._definitions[node.name][0] if isinstance(node, ir.Var) else node.value
        return getattr(node, "op", None) == "call"

    def value(self, node: Any, trail: tuple[str, ...] = ()) -> Any:
        """Find the constant that `node` stands for, as far as the compiler could."""
        if isinstance(node, ir.Const | ir.Global | ir.FreeVar):
            return _UNKNOWN if node.value is ir.UNDEFINED else _named(node.value)
        if isinstance(node, ir.Var) and node.name not in trail:
            sources, trail = self._definitions.get(node.name, []), (*trail, node.name)
            return _common([self.value(source, trail) for source in sources])
        operation = getattr(node, "op", None)
        if operation == "phi":
            return _common([self.value(source, trail) for source in node.incoming_values])
        if operation == "build_tuple":
            return tuple(self.value(item, trail) for item in node.items)
        if operation not in ("cast", "exhaust_iter", "getattr", "getitem", "static_getitem"):
            return _UNKNOWN
        whole = self.value(node.value, trail)
        if operation == "getattr":
            if isinstance(whole, _InCuda):
                return _InCuda(f"{whole}.{node.attr}".lstrip("."))
            holds_names = isinstance(whole, types.ModuleType | type)
            return _named(getattr(whole, node.attr, _UNKNOWN)) if holds_names else _UNKNOWN
        if operation.endswith("getitem"):
            index = self.value(node.index, trail) if operation == "getitem" else node.index
            known = type(whole) is tuple and type(index) is int and abs(index + 0.5) < len(whole)
            return whole[index] if known else _UNKNOWN
        return whole


def _common(values: list[Any]) -> Any:
    return values[0] if values and all(value is values[0] for value in values) else _UNKNOWN


def _named(value: Any) -> Any:
    cuda = numba_cuda()
    if value is cuda or value is lazy_cuda:
        return _InCuda()
    is_plain = isinstance(value, _CONSTANTS)  # a 32 is not cuda.warpsize
    names = [] if is_plain else [name for name, member in vars(cuda).items() if member is value]
    return _InCuda(names[0]) if names else value


def _is_shape(value: Any) -> bool:
    return all(type(size) is int for size in (value if type(value) is tuple else [value]))


def _is_cast(value: Any) -> bool:
    if isinstance(value, type):
        return issubclass(value, np.generic | tuple) and value is not tuple
    return type(value).__module__.startswith("numba") and hasattr(value, "cast_python_value")


def _is_jitable(function: Any) -> bool:
    """Find a function among those that `register_jitable` has told a compiler of."""
    homes = numba.core.typing.templates, sys.modules.get("numba.cuda.typing.templates")
    registries = [home.builtin_registry for home in homes if home]
    return any(known is function for registry in registries for known, _ in registry.globals)
