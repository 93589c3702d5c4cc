"""Which tuned kernel runs on the CPU: that of the first row which applies."""

from ..rows import Row

TABLE: list[Row] = []
