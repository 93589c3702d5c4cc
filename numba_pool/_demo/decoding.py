"""Decode an image file, keeping the range and precision that it was saved with."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin, UnidentifiedImageError

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# Pillow keeps the high byte of 16-bit colour. Given the opposite byte order, it keeps the low one.
_OPPOSITE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}

# libtiff hands over native byte order, and Pillow would swap these types a second time.
_NATIVE_ORDER = {"I;16BS": "I;16NS", "I;32BS": "I;32NS", "F;32BF": "F;32NF"}


def decode(file: BinaryIO) -> np.ndarray:
    """Return the first page, upright, as (H, W, C): grey or RGB, then alpha if there is any."""
    is_tiff = file.read(4) in _TIFF_SIGNATURES
    try:
        with _silenced_stderr():
            with suppress(UnidentifiedImageError):
                image = Image.open(file, formats=_FORMATS)
                if not _pillow_would_scramble(image):
                    return _decode_with_pillow(image, file)
            if is_tiff:
                return _decode_with_tifffile(file)
    except (OSError, IndexError) as error:
        raise ValueError(f"the image is truncated or damaged ({error})") from error
    raise ValueError(f"it is not an intact {', '.join(_FORMATS)} or .npy file")


@contextmanager
def _silenced_stderr() -> Iterator[None]:
    """Keep libtiff's complaints, which bypass ``sys.stderr``, off the terminal."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def _pillow_would_scramble(image: Image.Image) -> bool:
    """Tell whether this is a TIFF with its channels stored apart, other than 8-bit colour."""
    tags = getattr(image, "tag_v2", {})
    apart = tags.get(ExifTags.Base.PlanarConfiguration) == 2 and len(image.getbands()) > 1
    return apart and (image.mode == "LA" or tags[ExifTags.Base.BitsPerSample][0] > 8)


def _decode_with_pillow(image: ImageFile.ImageFile, file: BinaryIO) -> np.ndarray:
    raw_mode = _raw_mode(image)
    if raw_mode in _NATIVE_ORDER and image.tile[0][0] == "libtiff":
        _set_raw_mode(image, _NATIVE_ORDER[raw_mode])
    image.load()
    if re.fullmatch(r"RGB[AX]?;16[BLN]", raw_mode):
        low_bytes = Image.open(file, formats=_FORMATS)
        _set_raw_mode(low_bytes, raw_mode[:-1] + _OPPOSITE_ORDER[raw_mode[-1]])
        pixels = np.asarray(image).astype(np.uint16) << 8 | np.asarray(low_bytes)
    elif image.mode.startswith(("I", "F")) or (image.mode == "L" and image.format == "TIFF"):
        pixels = _grey(image)
    else:
        pixels = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    if pixels.shape[2] in (1, 3) and "transparency" in image.info:
        pixels = np.dstack([pixels, (pixels != image.info["transparency"]).any(axis=2)])

    orientation = None
    if image.format != "TIFF":  # Loading has already turned those.
        with suppress(Exception):  # Damaged metadata is no reason to refuse good pixels.
            orientation = image.getexif().get(ExifTags.Base.Orientation)
    return _upright(pixels, orientation)


def _decode_with_tifffile(file: BinaryIO) -> np.ndarray:
    """Read the types that Pillow lacks, such as floating-point colour and 64-bit grey."""
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file, name="image") as tiff:
        page = tiff.pages.first
        if page.imagelength * page.imagewidth > (Image.MAX_IMAGE_PIXELS or np.inf):
            raise Image.DecompressionBombError
        kind = tifffile.PHOTOMETRIC(page.photometric).name
        channels = page.samplesperpixel
        if kind not in ("MINISWHITE", "MINISBLACK", "RGB") or channels > 4:
            raise ValueError(f"a TIFF of {channels} {page.dtype} channels ({kind}) is unsupported")
        # Five axes: channels stored apart, depth, rows, columns, channels stored together.
        stored = page.asarray().reshape(page.shaped)[:, 0]
        orientation = page.tags.valueof(int(ExifTags.Base.Orientation))
    pixels = np.concatenate(list(stored), axis=2)
    if kind == "MINISWHITE":
        pixels[:, :, 0] = _inverted(pixels[:, :, 0])
    return _upright(pixels, orientation)


def _raw_mode(image: ImageFile.ImageFile) -> str:
    """Return Pillow's name for the way a PNG or TIFF packs its pixels, before it is loaded."""
    if image.format not in ("PNG", "TIFF") or not image.tile:
        return ""
    arguments = image.tile[0][3]
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _set_raw_mode(image: ImageFile.ImageFile, raw_mode: str) -> None:
    for position, tile in enumerate(image.tile):
        arguments = (raw_mode, *tile[3][1:]) if isinstance(tile[3], tuple) else raw_mode
        # Tiles are plain tuples in Pillow 10 and named ones later.
        make_tile: Any = getattr(tile, "_make", tuple)
        image.tile[position] = make_tile((*tile[:3], arguments))


def _grey(image: ImageFile.ImageFile) -> np.ndarray:
    """Return grey values as stored: converting them to RGB would clip them at 255."""
    pixels = np.asarray(image)[:, :, None]
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        # Pillow has no signed 8-bit or unsigned 32-bit mode, and inverts only 8 bits or fewer.
        signed = image.tag_v2.get(ExifTags.Base.SampleFormat, (1,))[0] == 2
        if image.mode in ("L", "I"):
            pixels = pixels.view(f"{'i' if signed else 'u'}{pixels.itemsize}")
        if image.mode != "L" and image.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == 0:
            pixels = _inverted(pixels)
    return pixels


def _inverted(pixels: np.ndarray) -> np.ndarray:
    return -pixels if pixels.dtype.kind == "f" else ~pixels


def _upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    # Not ImageOps.exif_transpose: that also rewrites the other tags, and fails on malformed ones.
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels
