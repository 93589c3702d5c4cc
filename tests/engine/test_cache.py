"""Compiled kernels on disk: a build is loaded only for the very code and values that it is of."""

import dataclasses
import functools
import importlib
import inspect
import os
import sys

import numba
import pytest
from backends import ROOT, run_python
from numba.core import event

from numba_pool._engine.devices import cpu
from numba_pool._engine.devices.reads import Reading

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled"),
]

SOURCES = {
    "small": """
        from numba import njit
        from numba.extending import register_jitable

        STEP = 1

        @register_jitable
        def helper(value):
            return value + STEP

        @njit
        def kernel(value):
            return 10 * helper(value)
    """,
    "stubs": """
        def twice(value): ...
    """,
    "extensions": """
        import operator
        from numba import types
        from numba.extending import intrinsic, lower_builtin, overload, register_jitable
        import stubs

        @overload(stubs.twice)
        def _twice(value):
            return lambda value: _double(value)

        @register_jitable(fastmath=False)
        def _double(value):
            return 2 * value

        class Pack(types.Type): ...

        @lower_builtin(operator.neg, Pack)
        def _negate(context, builder, signature, given):
            return builder.neg(given[0])

        @intrinsic
        def seven(typing):
            assert Pack
            return types.int64(), lambda context, *_: context.get_constant(types.int64, 7)
    """,
    "engine": """
        import enum
        from typing import Any, NamedTuple
        import numpy as np
        from numba import njit
        from numba.extending import register_jitable
        import extensions
        from stubs import twice

        TABLE = np.zeros(5000)
        TABLE[2500] = 3

        class Side(enum.Enum):
            LEFT = 1
            RIGHT = 2

        class Fold(NamedTuple):
            merge: Any
            values: Any

        def adding(extra):
            @register_jitable
            def merge(left, right, scale=4):
                return left + right + extra * scale
            return merge

        def kernel_of(fold):
            @njit
            def kernel(value):
                return fold.merge(twice(value), extensions.seven()) + TABLE[value]
            return kernel

        values = np.float32(0), np.dtype("i2"), np.int8, None, Side.LEFT, "omit"
        kernel = kernel_of(Fold(adding(5), values))
    """,
}


class Folder:
    """Modules on disk, with their builds beside them."""

    def __init__(self, path):
        self.path = path
        for name, source in SOURCES.items():
            (path / f"{name}.py").write_text(inspect.cleandoc(source))

    def edit(self, name, old, new):
        source = (self.path / f"{name}.py").read_text()
        assert source.count(old) == 1
        (self.path / f"{name}.py").write_text(source.replace(old, new))

    def restart(self, name="small"):
        """Import a module as a new process would."""
        self.forget()
        return importlib.import_module(name)

    def forget(self):
        for name in SOURCES:
            sys.modules.pop(name, None)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # which may miss a quick edit
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    yield (folder := Folder(tmp_path))
    folder.forget()


def run(module, value=1):
    """Give a kernel's result, and whether it came from the disk."""
    with event.install_recorder("numba:compile") as compiles:
        return cpu.run(module.kernel, (value,), False), not compiles.buffer


@pytest.mark.parametrize(("old", "new", "result"), [("10 *", "20 *", 40), ("+ S", "- S", 0)])
def test_an_edit_after_the_import_runs_after_a_restart(folder, old, new, result):
    module = folder.restart()
    folder.edit("small", old, new)
    assert run(module) == (20, False)
    assert run(folder.restart()) == (result, False)
    assert run(folder.restart()) == (result, True)


def test_a_value_that_changes_after_its_kernel_is_named_is_not_stored(folder):
    module = folder.restart()
    assert run(module) == (20, False)
    module.STEP = 2
    assert run(module, 1.0) == (30, False)
    assert run(folder.restart(), 1.0) == (20, False)


def test_a_helper_that_was_compiled_before_a_change_is_not_stored_under_the_change(folder):
    module = folder.restart()
    run(module)
    module.STEP, module.kernel = 2, numba.njit(module.kernel.py_func)
    run(module)
    module = folder.restart()
    module.STEP = 2
    assert run(module) == (30, False)


def test_every_edit_that_reaches_a_kernel_changes_its_key(folder):
    def key():
        return Reading(folder.restart("engine").kernel, pytest.fail).digest

    keys = [key()]
    folder.edit("engine", "import enum", "# A comment moves every line.\nimport enum")
    assert key() == keys[0]
    for edit in [
        ("engine", "left + right", "left - right"),
        ("engine", "adding(5)", "adding(6)"),
        ("engine", "scale=4", "scale=3"),
        ("engine", "] = 3", "] = 4"),
        ("engine", "float32(0)", "float32(-0.0)"),
        ("engine", "float32", "float64"),
        ("engine", '"i2"', '"u2"'),
        ("engine", "np.int8", "np.uint8"),
        ("engine", "None", "False"),
        ("engine", "Side.LEFT", "Side.RIGHT"),
        ("engine", "RIGHT = 2", "RIGHT = 3"),
        ("engine", "omit", "wrap"),
        ("engine", "merge: Any\n    values: Any", "values: Any\n    merge: Any"),
        ("extensions", "_double(value)\n", "_double(-value)\n"),
        ("extensions", "2 * value", "3 * value"),
        ("extensions", "fastmath=False", "fastmath=True"),
        ("extensions", "int64, 7", "int64, 8"),
        ("extensions", "builder.neg", "builder.not_"),
    ]:
        folder.edit(*edit)
        assert key() not in keys, edit
        keys.append(key())


@dataclasses.dataclass(frozen=True)
class Options:
    scale: int = dataclasses.field(repr=False)


@pytest.mark.parametrize("value", [Options(2), (functools.partial(max, 1),), object()])
def test_a_value_that_a_key_cannot_describe_is_an_error(value):
    @numba.njit
    def kernel():
        return value

    with pytest.raises(TypeError, match=r"the kernel kernel reads .* could not tell"):
        cpu.run(kernel, (), False)


def damage_after(landmark, length):
    def damage(content):
        start = max(content.find(landmark), 0) + 64
        return content[:start] + b"\xff" * length + content[start + length :]

    return damage


def test_a_setting_that_changes_the_code_changes_the_key(monkeypatch):
    def name():
        def kernel(array):
            array[0] = 1

        return cpu._build(kernel, False).py_func.__qualname__

    names = [name(), name()]
    for setting, value in ("OPT", "another level"), ("LOOP_VECTORIZE", 2), ("BOUNDSCHECK", 2):
        monkeypatch.setattr(numba.config, setting, value)
        names.append(name())
    assert names[0] == names[1] and len(set(names)) == 4


def test_a_damaged_file_is_compiled_again(folder):
    run(folder.restart())
    for pattern, damage in [
        ("*.nbi", lambda content: content[: len(content) // 2]),
        ("*.nbi", damage_after(b"kernel", 20)),
        ("*.nbc", lambda content: b"\x00" * len(content)),
        ("*.nbc", damage_after(b"\x7fELF", 2000)),  # it still unpickles: this is machine code
    ]:
        (file,) = folder.path.rglob(pattern)
        file.write_bytes(damage(file.read_bytes()))
        assert run(folder.restart()) == (20, False)
        assert run(folder.restart()) == (20, True)


def test_files_that_two_processes_have_crossed(folder):
    """Numba numbers its files, and processes that save at the same moment take the same number."""

    def both():
        module = folder.restart()
        return run(module, 1), run(module, 0.5)

    both()
    one, other = folder.path.rglob("*.nbc")
    contents = one.read_bytes(), other.read_bytes()
    other.write_bytes(contents[0])
    one.write_bytes(contents[1])
    assert both() == ((20, False), (15, False))
    assert both() == ((20, True), (15, True))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_variants_that_different_processes_have_cached(tmp_path):
    """Numba tells functions of one name apart by a counter, which starts anew in each process.

    So it does the records that stand for 16-bit floats.
    """
    script = """
        import os
        import numba, numpy as np
        from numba_pool._engine.devices import cpu

        def kernel_of(constant):
            return numba.njit(lambda array: constant)

        def work(variants):
            kernels, builds = [kernel_of(0), kernel_of(1)], []
            for name in variants:
                plain, record = (numba.from_dtype(np.dtype(t))[::1] for t in ("u2", [(name, "u2")]))
                builds += [(kernels[name == "other"], (plain,)), (kernels[0], (record,))]
            for _ in "while loading", "with all of them loaded":
                addresses = {cpu.address_of.__wrapped__(*build) for build in builds}
            print("addresses", len(addresses), flush=True)

        numba.njit(lambda: 0)()  # so that the children need not each set the compiler up
        for variants in ["one"], ["other"], ["one", "other"]:
            if not (child := os.fork()):
                work(variants)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
    """
    (path := tmp_path / "script.py").write_text(inspect.cleandoc(script))
    printed = run_python(path, NUMBA_CACHE_DIR=tmp_path, NUMBA_DEBUG_CACHE=1)
    *_, last_child, count = printed.split("addresses")
    assert "data saved" not in last_child
    assert int(count) == 4


def test_a_cached_kernel_keeps_its_own_helpers(tmp_path):
    """Numba would give the same names to the helpers that each process compiles first."""
    script = """
        import numpy as np, numba_pool
        for name in {}:
            print(numba_pool.reduce_windows(np.arange(3.0), name, 3).item())
    """
    assert run_python(script.format(["mean"]), NUMBA_CACHE_DIR=tmp_path).split() == ["1.0"]
    printed = run_python(script.format(["max", "mean"]), NUMBA_CACHE_DIR=tmp_path)
    assert printed.split() == ["2.0", "1.0"]


def test_the_packages_keys_are_the_same_in_every_process():
    script = """
        import numpy as np
        import numba_pool

        for kernels in "reference", "tuned":
            with numba_pool.use_kernels(kernels):
                numba_pool.max_pool2d(np.zeros((4, 512, 512), np.float32), 2)
    """
    run_python(script, path=[ROOT], PYTHONHASHSEED=1)
    printed = run_python(script, path=[ROOT], PYTHONHASHSEED=2, NUMBA_DEBUG_CACHE=1)
    assert "data loaded" in printed
    assert "data saved" not in printed
