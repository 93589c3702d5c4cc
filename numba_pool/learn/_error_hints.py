"""Choose a hint for an exception that an answer raised."""

import math
import re

from ._rules import RULES

_INTEGERS = (
    "An index must be an integer. Divide with //, not /, and put int() around math.floor "
    "and math.ceil, which give floats on a GPU."
)
_ROW = "That is a row or a slice, not one number: give the array an index for each of its axes. "
_PLACES = (
    "cuda.threadIdx, blockIdx, blockDim and gridDim need .x, .y or .z. cuda.grid(1) and "
    "cuda.gridsize(1) are calls, and cuda.laneid is a number."
)
_ON_THE_HOST = (
    "The host has cuda.to_device, cuda.device_array, an array's copy_to_host, and launches. "
    "Only a kernel can compute with an array on the GPU, or ask which thread it is."
)
_LAUNCH = (
    "A launch is kernel[blocks, threads], in integers. Pick a block of at most 1,024 threads, and "
    "then work out how many blocks cover the output."
)
_ERROR_HINTS = {  # by a pattern in the error's text; the first that matches
    "cannot return": RULES["return"],
    "follow NumPy|TracedArray": _ROW + RULES["library"],
    "sum cannot": "Loop over the elements, or call the slice's own .sum().",
    "slice cannot": "Copy one element at a time, and let the threads share that work.",
    "outside a kernel|_DeviceArray|_Launchable": _ON_THE_HOST,
    "'function' object is not subscriptable": "Only a function under @cuda.jit can be launched.",
    "trace: .*(refuse|limit|must be an int)": _LAUNCH,
    "cannot follow": "Loop over the elements. " + RULES["library"],
    "the float|as an integer|indices must be integers": _INTEGERS,
    "not defined": "Check the spelling, and run the cell that defines or imports that name.",
    "has no cuda": "Check the spelling, capitals too: cuda.threadIdx, cuda.syncthreads.",
    "local variable": "Is this line outside the `if` that sets the variable? Check its indent.",
    "too many for": "Give an array one index for each of its axes.",
    "unpack|'tuple'": "cuda.grid(n) gives n numbers, and a shape has one for each axis.",
    r"'_Index'|'Dim3'|grid(size)?\(\)|'method'|'int' object is not callable": _PLACES,
    r"_array\(\)": "Give a shape and a type, as in cuda.shared.array(8, np.float32).",
    "[ _]atomic": "Give the array and the index apart: cuda.atomic.add(array, index, value).",
    r"_shuffle\(\)|cuda.shfl": "A shuffle takes a mask, a value and a distance, in that order.",
    r"_vote\(\)": "A vote takes a mask and a condition, in that order.",
    "bitwise_|for [&|]": "& and | bind more tightly than a comparison: write (a > b) | (a != a).",
}

_IN_CUDA = re.compile(
    r"threadIdx|blockIdx|blockDim|gridDim|grid|gridsize|laneid|warpsize|shared|local|atomic|popc"
    r"|syncthreads\w*|syncwarp|\w+_sync|to_device|device_array\w*"
)


def hint_for_error(error: Exception, text: str) -> str:
    """Give the hint that fits an exception, whose message is `text`, or "" if none does."""
    if type(error).__module__.startswith(("numba.", "numba_cuda")):
        return "It runs as Python, but Numba cannot compile it. Read the first lines above."
    if undefined := re.search(r"name '(\w+)' is not defined", text):
        name = undefined[1].lstrip("_")  # CUDA C++ writes __syncthreads
        if _IN_CUDA.fullmatch(name):
            return f"In Numba, {name} belongs to the cuda module: write cuda.{name}."
        if len(name) > 1 and hasattr(math, name):
            return f"Python has {name} in the math module: import math, and write math.{name}."
    return next((hint for pattern, hint in _ERROR_HINTS.items() if re.search(pattern, text)), "")
