"""Which tuned kernel runs on the CPU: that of the first row which applies."""

from ..._engine.operator import Family
from ...reducers import FoldReducer, Mode, Rank, WindowFunction
from ..rows import Row, always
from . import function, transpose
from .folds import fractional, stages
from .ranks import choice as ranks

TABLE: list[Row] = [
    Row({FoldReducer}, fractional.applies, fractional.plan, "each plane has windows of its own"),
    Row(
        {FoldReducer},
        lambda problem: not fractional.applies(problem),
        stages.plan,
        "a fold can be taken one axis at a time, in a tile that stays in cache",
        footprints=True,
    ),
    Row({Family.COPY}, always, transpose.plan, "a tile is read in one order, written in another"),
    Row({Rank, Mode}, always, ranks.plan, "it needs the least work for these windows", True),
    Row({WindowFunction}, always, function.plan, "windows can be views of one tile", True),
]
