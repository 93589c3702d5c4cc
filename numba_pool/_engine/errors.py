"""The error for a bad argument."""

import reprlib

SHAPE = "<shape>"
show = reprlib.repr  # quotes a value in a message, briefly


class Refusal(Exception):
    """A bad argument. The public function raises it as `kind`, with its own name and the shape.

    `problem` may hold `SHAPE`, to say where in the sentence the shape goes.
    """

    def __init__(self, kind: type[Exception], problem: str, hint: str = "") -> None:
        self.kind, self.problem, self.hint = kind, problem, hint

    def error(self, function: str, argument: str = "", shape: object = None) -> Exception:
        problem = self.problem.replace(SHAPE, f"shape {shape}")
        if shape is not None and problem == self.problem:
            problem += f" ({argument} has shape {shape})"
        return self.kind(f"{function}: {problem}.\n{self.hint}".rstrip())
