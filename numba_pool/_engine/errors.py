"""The error for a bad argument."""

import reprlib

show = reprlib.repr  # quotes a value in a message, briefly


class Refusal(Exception):
    """A bad argument. The public function raises it as `kind`, with its own name and the shape."""

    def __init__(self, kind: type[Exception], problem: str, hint: str = "") -> None:
        self.kind, self.problem, self.hint = kind, problem, hint

    def error(self, function: str, argument: str = "", shape: object = None) -> Exception:
        context = "" if shape is None else f" ({argument} has shape {shape})"
        return self.kind(f"{function}: {self.problem}{context}.\n{self.hint}".rstrip())
