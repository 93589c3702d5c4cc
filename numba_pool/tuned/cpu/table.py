"""Which tuned kernel runs on the CPU: that of the first row which applies."""

from ...reducers import Mode, Rank, WindowFunction
from ..rows import Row, always
from . import function
from .ranks import choice as ranks

TABLE: list[Row] = [
    Row({Rank, Mode}, always, ranks.plan, "it needs the least work for these windows", True),
    Row({WindowFunction}, always, function.plan, "windows can be views of one tile", True),
]
