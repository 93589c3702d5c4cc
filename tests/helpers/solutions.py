"""Load the lessons' first attempts and their solutions, with nothing but Numba and NumPy."""

import ast
import json
import math
import re
from pathlib import Path

import numba
import numpy as np
from numba import cuda
from numba.extending import register_jitable

from numba_pool import intervals

FOLDER = Path(__file__).resolve().parents[2] / "notebooks"
CHECK = re.compile(r'^(?:verdict = )?learn\.check\("(\w+)", (\w+)\)', re.MULTILINE)


def cells(path):
    return json.loads(path.read_bytes())["cells"]


def _answers(folder):
    """Give, for each exercise, its function's name, and its source with what it may use."""
    found = {}
    for path in sorted(folder.glob("*.ipynb")):
        definitions = {}
        for text in ("".join(c["source"]) for c in cells(path) if c["cell_type"] == "code"):
            for node in ast.parse(text).body:
                if isinstance(node, ast.FunctionDef) or re.match(r"\(?[A-Z]{4}", ast.unparse(node)):
                    first = min(
                        part.lineno for part in [node, *getattr(node, "decorator_list", ())]
                    )
                    lines = text.splitlines(True)[first - 1 : node.end_lineno]
                    definitions[getattr(node, "name", node)] = "".join(lines).rstrip() + "\n"
            if check := CHECK.search(text):
                found[check[1]] = check[2], "".join(definitions.values())
                if not definitions[check[2]].startswith("@register_jitable"):
                    del definitions[check[2]]  # a helper stays, since a later answer may call it
    return found


ATTEMPTS, SOLUTIONS = _answers(FOLDER), _answers(FOLDER / "solutions")


def load(function, code):
    """A kernel for the CPU is left uncompiled: it is judged the same, and far sooner."""
    names = {"__name__": "answer", "intervals": intervals}
    names |= {"math": math, "np": np, "cuda": cuda, "register_jitable": register_jitable}
    names |= {"prange": numba.prange}
    exec(re.sub(r"@njit.*", "", code), names)
    return names[function]


def answer(exercise, *edits):
    """Load a solution. An edit is ``"old => new"``, of the last place, or else a new body."""
    function, code = SOLUTIONS[exercise]
    for edit in edits:
        old, arrow, new = edit.partition(" => ")
        if arrow:
            assert old in code
            code = new.join(code.rsplit(old, 1))
        else:
            header = code.index("\n", code.rindex(f"def {function}("))
            code = code[:header] + "".join(f"\n    {line}" for line in edit.split("\n"))
    return load(function, code)
