"""Count the turns of loops that call nothing of the tracer's, so that an endless one can be cut."""

import contextlib
import dis
import functools
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any


def has_while(code: CodeType) -> bool:
    """Tell whether a function jumps back to anything but the head of a `for`."""
    listing = list(dis.get_instructions(code))
    heads = {step.offset for step in listing if step.opname == "FOR_ITER"}
    heads |= {step.offset for step in listing if step.opname == "EXTENDED_ARG"} & {
        offset - 2 for offset in heads
    }
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    backward = {step.argval for step in _jumps(code) if step.argval <= step.offset}
    return bool(backward - heads) or any(map(has_while, inner))


@functools.lru_cache(maxsize=512)
def _jumps(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opcode in dis.hasjrel + dis.hasjabs]


@contextlib.contextmanager
def watching(builtins: dict[str, Any], turn: Callable[[], None]) -> Iterator[None]:
    """Call `turn` whenever code that has these builtins jumps back, in this Python thread."""

    def enter(frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_builtins is not builtins:
            return None
        last = -1
        # `while True: pass` is one instruction that jumps to itself. Before Python 3.12, that
        # starts no new line.
        frame.f_trace_opcodes = any(jump.argval == jump.offset for jump in _jumps(frame.f_code))

        def step(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal last
            if event in ("line", "opcode"):
                if frame.f_lasti <= last:
                    turn()
                last = frame.f_lasti
            return step

        return step

    before = sys.gettrace()
    sys.settrace(enter)
    try:
        yield
    finally:
        sys.settrace(before)
