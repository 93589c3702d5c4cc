"""A user's own function of a window, and its `args`, as they are at one call.

`freeze` copies the function with all that it reads. A kernel calls what `Frozen.compiled` gives as
``function(window, words)``, and `Arguments.words` spells the `args` in those words.
"""

from .arguments import Arguments
from .frozen import Frozen, freeze

__all__ = ["Arguments", "Frozen", "freeze"]
