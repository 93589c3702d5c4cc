"""Parse the command line."""

import argparse
import os
from collections.abc import Sequence
from typing import NoReturn

from . import UserError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see --help)")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="python -m numba_pool",
        description="Shrink a picture through layers of fractional max pooling, next to max "
        "pooling, adaptive average pooling and unpooling. Print each layer's shape, kernel and "
        "time, and save one figure.",
    )
    parser.add_argument(
        "image",
        nargs="?",
        metavar="IMAGE",
        help="a PNG, JPEG, TIFF or .npy file (default: the photograph that ships with matplotlib)",
    )
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cpu", help="where to pool (default: cpu)"
    )
    parser.add_argument(
        "--seed", type=_seed, default=0, help="chooses the fractional windows (default: 0)"
    )
    parser.add_argument(
        "--output",
        default="pooling.png",
        metavar="FILE",
        help="the figure: .png, .jpg, .pdf or .svg (default: pooling.png)",
    )
    return parser.parse_args([_disambiguate(argument) for argument in argv])


def _disambiguate(argument: str) -> str:
    """Keep a file such as ``-holiday.png`` from being read as the option ``-h``."""
    is_option = argument in ("-h", "--", "--help", "--device", "--seed", "--output")
    if argument.startswith("-") and not is_option and os.path.isfile(argument):
        return os.path.join(os.curdir, argument)
    return argument


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number, 0 or more, not {text!r}")
    return int(text)
