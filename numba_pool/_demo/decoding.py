"""Decode an image file, keeping the range and precision that it was saved with.

Pillow reads most files. It would round or misread deep TIFFs, which go to tifffile, and 16-bit PNGs
of several channels, which go to imagecodecs.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_BIT_DEPTH = 24  # its offset in the file


def decode(file: BinaryIO) -> np.ndarray:
    """Return the first page, upright, as (H, W, C): grey or RGB, then alpha if there is any."""
    is_tiff = file.read(4) in _TIFF_SIGNATURES
    try:
        with _silenced_stderr():
            with suppress(UnidentifiedImageError):
                image = Image.open(file, formats=_FORMATS)
                if _is_tiff_beyond_pillow(image):
                    return _decode_tiff(file, sum(band != "X" for band in image.getbands()))
                return _upright(_decode_other(image, file), _orientation(image))
            if is_tiff:
                return _decode_tiff(file)
    except (OSError, IndexError, RuntimeError, UnicodeError) as error:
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


def _is_tiff_beyond_pillow(image: Image.Image) -> bool:
    """Tell whether Pillow would clip, round or scramble the samples of a TIFF that it opens."""
    tags = getattr(image, "tag_v2", {})
    deep = tags.get(Tag.BitsPerSample, (1,))[0] > 8
    if tags.get(Tag.PlanarConfiguration) == 2 and (deep or image.mode == "LA"):
        return True
    return (deep and image.mode != "CMYK") or 2 in tags.get(Tag.SampleFormat, ())  # 2 is signed


def _decode_other(image: Image.Image, file: BinaryIO) -> np.ndarray:
    file.seek(_PNG_BIT_DEPTH)
    if image.format != "PNG" or file.read(1) != b"\x10":
        return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    if image.mode.startswith("I") and not image.has_transparency_data:
        return np.asarray(image)
    import imagecodecs

    file.seek(0)
    return imagecodecs.png_decode(file.read())


def _decode_tiff(file: BinaryIO, channels: int | None = None) -> np.ndarray:
    """Read with tifffile. Any past the first `channels` are neither colour nor alpha."""
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file, name="image") as tiff:
        page = tiff.pages.first
        if page.imagelength * page.imagewidth > (Image.MAX_IMAGE_PIXELS or np.inf):
            raise Image.DecompressionBombError
        kind = tifffile.PHOTOMETRIC(page.tags.valueof("PhotometricInterpretation", 1)).name
        channels = channels or page.samplesperpixel
        if kind not in ("MINISWHITE", "MINISBLACK", "RGB") or channels > 4:
            raise ValueError(f"a TIFF of {channels} {page.dtype} channels ({kind}) is unsupported")
        # Five axes: channels stored apart, depth, rows, columns, channels stored together.
        pixels = np.dstack(list(page.asarray().reshape(page.shaped)[:, 0]))[:, :, :channels]
        orientation = page.tags.valueof("Orientation")
    if tifffile.EXTRASAMPLE.ASSOCALPHA in page.extrasamples[:1] and pixels.dtype.kind == "u":
        colours, alpha = pixels[:, :, :-1], pixels[:, :, -1:]
        pixels = np.dstack([np.minimum(colours / alpha, 1), alpha])  # They were premultiplied.
    if kind == "MINISWHITE":
        pixels[:, :, 0] = -pixels[:, :, 0] if pixels.dtype.kind == "f" else ~pixels[:, :, 0]
    return _upright(pixels, orientation)


def _orientation(image: Image.Image) -> int | None:
    if image.format != "TIFF":  # Pillow has already turned those.
        with suppress(Exception):  # Damaged metadata is no reason to refuse good pixels.
            return image.getexif().get(Tag.Orientation)
    return None


def _upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    # Not ImageOps.exif_transpose: that also rewrites the other tags, and fails on malformed ones.
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return np.atleast_3d(pixels)
