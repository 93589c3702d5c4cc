"""Turn a user's file into float32 planes, whatever it is called and however it was saved."""

import io
import warnings
from typing import BinaryIO

import numpy as np
from PIL import Image

from . import UserError
from .decoding import decode

_NPY_SIGNATURE = b"\x93NUMPY"


def read_planes(path: str) -> np.ndarray:
    """Return the picture as contiguous float32 (C, H, W) in [0, 1], with C = 1 or 3."""
    try:
        # Decoders warn about metadata that has no bearing on the pixels.
        with open(path, "rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            pixels = _read_pixels(file if file.seekable() else io.BytesIO(file.read()))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UserError(
            f"{path!r} is past Pillow's size limit of {Image.MAX_IMAGE_PIXELS:,} pixels; "
            "scale it down, or save it as .npy"
        ) from error
    except ImportError as error:
        raise UserError(f"cannot read {path!r}: {error}; install numba-pool[plot]") from error
    except Exception as error:  # A damaged file makes decoders raise almost any type.
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise UserError(f"cannot read {path!r}: {cause}") from error
    return _to_planes(pixels)


def _read_pixels(file: BinaryIO) -> np.ndarray:
    """Return (H, W, C) in the file's own dtype: grey or RGB, then alpha if there is any."""
    signature = file.read(len(_NPY_SIGNATURE))
    file.seek(0)
    if not signature:
        raise ValueError("the file is empty")
    if signature == _NPY_SIGNATURE:
        pixels = _as_picture(np.load(file, allow_pickle=False))
    else:
        pixels = decode(file)
    if pixels.dtype.kind not in "biuf":
        raise ValueError(f"it holds {pixels.dtype}, and a picture needs real numbers")
    return pixels


def _as_picture(array: np.ndarray) -> np.ndarray:
    shape = array.shape
    if array.size == 0:
        raise ValueError(f"its shape {shape} holds no pixels")
    while array.ndim > 3 and len(array) == 1:
        array = array[0]
    if array.ndim == 2:
        return array[:, :, None]
    if array.ndim == 3 and array.shape[2] <= 4:
        return array
    if array.ndim == 3 and array.shape[0] <= 4:
        return array.transpose(1, 2, 0)
    raise ValueError(f"its shape {shape} is not (H, W), (H, W, C) or (C, H, W) with C at most 4")


def _to_planes(pixels: np.ndarray) -> np.ndarray:
    planes = pixels.transpose(2, 0, 1).astype(np.result_type(pixels.dtype, np.float32), order="C")
    if len(planes) in (2, 4):
        planes, alpha = planes[:-1], np.nan_to_num(planes[-1], posinf=0).clip(min=0)
        alpha /= alpha.max() or 1
        # Editors leave arbitrary colours under transparent pixels: keep them out of the range.
        planes[:, alpha == 0] = np.nan
        _stretch(planes)
        planes *= alpha
        planes += 1 - alpha
    else:
        _stretch(planes)
    if all(np.array_equal(planes[0], plane) for plane in planes[1:]):
        planes = planes[:1]
    return np.ascontiguousarray(planes, dtype=np.float32)


def _stretch(planes: np.ndarray) -> None:
    """Map the finite values onto [0, 1] in place, NaN to 0 and infinities to the two ends.

    A dtype does not say where white is: floats end at 1 or 255, and 16-bit files often hold 12
    bits. Going by the values gives one answer for them all, and pooling commutes with it.
    """
    planes /= 2  # So that highest - lowest cannot overflow.
    finite = np.isfinite(planes)
    lowest = planes.min(where=finite, initial=np.inf)
    highest = planes.max(where=finite, initial=-np.inf)
    if lowest < highest:
        planes -= lowest
        planes /= highest - lowest
    else:
        planes[finite] = 0.5
    np.nan_to_num(planes, copy=False, nan=0, posinf=1, neginf=0)
