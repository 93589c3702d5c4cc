"""``python -m numba_pool [IMAGE]``: shrink a picture with four kinds of pooling, and draw it."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from ._demo import UserError
from ._demo.layers import Layer, run_layers
from ._demo.options import parse
from ._demo.saving import check_output, write_output
from ._demo.uploads import open_device


def main(argv: Sequence[str]) -> int:
    """Run the command and return its exit status."""
    try:
        _run(parse(argv))
    except UserError as error:
        print("numba_pool:", *str(error).splitlines(), file=sys.stderr)
        return 1
    except MemoryError:
        print("numba_pool: out of memory; try a smaller image", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _run(options: argparse.Namespace) -> None:
    try:  # Imported here so that --help works without the extra.
        from matplotlib.cbook import get_sample_data

        from ._demo.drawing import render
        from ._demo.reading import read_planes
    except ImportError as error:
        raise UserError(f"this command needs the extra numba-pool[plot] ({error})") from error

    path = options.image
    if path is None:
        path = str(get_sample_data("grace_hopper.jpg", asfileobj=False))
    file_format = check_output(options.output, path)
    planes = read_planes(path)
    if min(planes.shape[1:]) < 2:
        raise UserError(
            f"{path!r} is too small to pool: it has {_times(planes.shape[1:])} pixels, "
            "and a window needs 2 x 2"
        )
    device = open_device(options.device)

    name = os.path.basename(path)
    _say(f"Pooling {name}, {_times(planes.shape)}, on {options.device} with seed {options.seed}.")
    _say("Compiling each kernel before its first use takes some seconds. The times leave that out.")
    _say(f"\n{'layer':<23}{'input':>17}    {'output':<17}{'time':>12}  kernel")
    layers = []
    for layer in run_layers(planes, device, options.seed):
        _say(_describe(layer))
        layers.append(layer)

    write_output(options.output, render(planes, layers, f"Pooling {name}", file_format))
    _say(f"\nSaved {os.path.abspath(options.output)}")


def _describe(layer: Layer) -> str:
    return (
        f"{layer.function:<23}{_times(layer.input_shape):>17} -> {_times(layer.output.shape):<17}"
        f"{layer.seconds * 1000:>9.3f} ms  {', '.join(layer.kernels)}"
    )


def _times(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))


def _say(line: str) -> None:
    try:
        print(line, flush=True)
    except BrokenPipeError:  # The reader has gone (`| head`), but the figure is still wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # File names outrun many encodings.
    sys.exit(main(sys.argv[1:]))
