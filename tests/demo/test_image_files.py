"""The command line's reader: one picture, however it was saved, loads as the same values."""

import io
import struct
import sys
import zlib
from importlib.util import find_spec

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from numba_pool._demo import UserError
from numba_pool._demo.reading import read_planes

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

RGB = np.random.default_rng(0).integers(0, 256, (9, 14, 3), dtype=np.uint8)
RGB[0, :2] = [[0], [255]]
GREY = RGB[:, :, 0]
OPAQUE = np.full_like(GREY, 255)


def planes_of(pixels):
    return np.atleast_3d(pixels).transpose(2, 0, 1) / 255


def by_pillow(image, file_format, **options):
    content = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(content, file_format, **options)
    return content.getvalue()


def by_tifffile(pixels, **options):
    content = io.BytesIO()
    options.setdefault("photometric", "rgb" if pixels.ndim == 3 else "minisblack")
    tifffile.imwrite(content, pixels, **options)
    return content.getvalue()


def by_numpy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def png_16_bit(pixels, transparent=None, exif=None):
    """Pillow cannot write 16-bit colour."""
    height, width, channels = np.atleast_3d(pixels).shape
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    chunks = [b"IHDR" + struct.pack(">IIBBxxx", width, height, 16, colour_type)]
    if transparent is not None:
        chunks.append(b"tRNS" + np.array(transparent, ">u2").tobytes())
    if exif is not None:
        chunks.append(b"eXIf" + exif.tobytes()[6:])
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    chunks += [b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def paletted(pixels):
    colours, positions = np.unique(pixels.reshape(-1, 3), axis=0, return_inverse=True)
    image = Image.fromarray(positions.reshape(pixels.shape[:2]).astype(np.uint8))
    image.putpalette(colours.tobytes())
    return image


def spread_over(pixels, dtype):
    """Fill an integer type's whole range, so that a misread sign or byte order shows."""
    if np.dtype(dtype).kind == "f":
        return pixels.astype(dtype) - 100
    limits = np.iinfo(dtype)
    step = max((limits.max - limits.min) // 255 - 3, 1)
    return (pixels.astype(object) * step + limits.min).astype(dtype)


@pytest.fixture
def load(tmp_path):
    def load(content, name="picture"):
        (tmp_path / name).write_bytes(content)
        planes = read_planes(str(tmp_path / name))
        assert planes.dtype == np.float32 and planes.flags.c_contiguous
        return planes

    return load


def assert_same(planes, expected, tolerance=1e-6):
    assert planes.shape == expected.shape
    np.testing.assert_allclose(planes, expected, rtol=0, atol=tolerance)


WAYS_TO_SAVE = {
    "png": lambda pixels: by_pillow(pixels, "PNG"),
    "png with alpha": lambda pixels: by_pillow(np.dstack([pixels, OPAQUE]), "PNG"),
    "png as rgb": lambda pixels: by_pillow(Image.fromarray(pixels).convert("RGB"), "PNG"),
    "png palette": lambda pixels: by_pillow(
        paletted(np.asarray(Image.fromarray(pixels).convert("RGB"))), "PNG"
    ),
    "png with damaged exif": lambda pixels: by_pillow(pixels, "PNG", exif=b"Exif\0\0rubbish!"),
    "bmp": lambda pixels: by_pillow(pixels, "BMP"),
    "tiff lzw": lambda pixels: by_pillow(pixels, "TIFF", compression="tiff_lzw"),
    "tiff cmyk": lambda pixels: by_pillow(Image.fromarray(pixels).convert("CMYK"), "TIFF"),
    "tiff of two pages": lambda pixels: by_pillow(
        pixels, "TIFF", save_all=True, append_images=[Image.new("L", (5, 5))]
    ),
    "tiff 16-bit with alpha": lambda pixels: by_tifffile(
        np.dstack([pixels, OPAQUE]).astype("u2") * 16,
        photometric="rgb" if pixels.ndim == 3 else "minisblack",
        extrasamples=["unassalpha"],
    ),
    "tiff with channels apart": lambda pixels: by_tifffile(
        np.dstack([pixels, OPAQUE]).transpose(2, 0, 1),
        photometric="rgb" if pixels.ndim == 3 else "minisblack",
        planarconfig="separate",
        extrasamples=["unassalpha"],
    ),
    "npy": by_numpy,
    "npy of floats up to 1": lambda pixels: by_numpy(pixels / 255),
    "npy of huge floats": lambda pixels: by_numpy(((pixels - 127.5) * 2.6e36).astype("f4")),
    "npy channels first": lambda pixels: by_numpy(planes_of(pixels)),
    "npy batch of one": lambda pixels: by_numpy(planes_of(pixels)[None]),
    "npy with alpha": lambda pixels: by_numpy(np.dstack([pixels, OPAQUE])),
    "npy in fortran order": lambda pixels: by_numpy(np.asfortranarray(pixels)),
}
needs_imagecodecs = pytest.mark.skipif(not find_spec("imagecodecs"), reason="needs imagecodecs")
DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
grey_and_colour = pytest.mark.parametrize("pixels", [GREY, RGB], ids=["grey", "rgb"])


@grey_and_colour
@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_every_way_of_saving_gives_the_same_values(load, way, pixels):
    assert_same(load(WAYS_TO_SAVE[way](pixels)), planes_of(pixels))


@grey_and_colour
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_and_byte_order_gives_the_same_values(load, dtype, pixels):
    stored = spread_over(pixels, dtype)
    for order in "<>":
        assert_same(load(by_numpy(stored.astype(order + dtype))), planes_of(pixels))
        for compression in (None, "zlib"):
            content = by_tifffile(stored, byteorder=order, compression=compression)
            assert_same(load(content), planes_of(pixels))


@needs_imagecodecs
@grey_and_colour
@pytest.mark.parametrize("step", [1, 254], ids=["low byte", "both bytes"])
def test_png_and_lzw_tiff_keep_all_16_bits(load, step, pixels):
    stored = pixels.astype("u2") * step
    for content in (
        png_16_bit(stored),
        png_16_bit(np.dstack([stored, OPAQUE.astype("u2") * 257])),
        by_tifffile(stored, compression="lzw", predictor=True),
    ):
        assert_same(load(content), planes_of(pixels))


@needs_imagecodecs
@grey_and_colour
def test_16_bit_png_with_a_transparent_colour_and_an_orientation(load, pixels):
    stored, expected, exif = pixels.astype("u2"), pixels.copy(), Image.Exif()
    stored[3, 4], expected[3, 4], exif[ExifTags.Base.Orientation] = 999, 255, 6
    assert_same(load(png_16_bit(np.rot90(stored), stored[3, 4], exif)), planes_of(expected))


@needs_imagecodecs
def test_damaged_16_bit_png_is_refused_quietly(load, capfd):
    content = png_16_bit(RGB)
    for damaged in (content[:200], content[:200] + b"rubbish" + content[207:]):
        with pytest.raises(UserError, match="truncated or damaged"):
            load(damaged)
    assert capfd.readouterr() == ("", "")


def test_only_the_files_that_need_imagecodecs_ask_for_it(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    assert_same(load(by_pillow(RGB, "PNG")), planes_of(RGB))
    assert_same(load(png_16_bit(GREY)), planes_of(GREY))
    with pytest.raises(UserError, match=r"imagecodecs.*install numba-pool\[plot\]"):
        load(png_16_bit(RGB))


@pytest.mark.parametrize("channels", [1, 3])
def test_16_bit_tiff_with_premultiplied_alpha(load, channels):
    pixels = np.array([[[0, 1000], [1000, 1000], [100, 200], [0, 0]]], "u2")
    content = by_tifffile(
        pixels[:, :, [0] * channels + [1]],
        photometric="rgb" if channels == 3 else "minisblack",
        extrasamples=["assocalpha"],
    )
    assert_same(load(content), np.array([[[0, 1, 0.9, 1]]]))


def test_16_bit_tiff_that_does_not_say_whether_zero_is_black(load):
    tag, unknown_tag = struct.pack("<HHI", 262, 3, 1), struct.pack("<HHI", 260, 3, 1)
    content = by_tifffile(GREY.astype("u2"), byteorder="<")
    assert content.count(tag) == 1
    assert_same(load(content.replace(tag, unknown_tag)), planes_of(GREY))


def test_16_bit_tiff_with_a_fourth_channel_that_is_not_alpha(load):
    content = by_tifffile(np.dstack([RGB, GREY]).astype("u2"), extrasamples=["unspecified"])
    assert_same(load(content), planes_of(RGB))


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_tiff_with_colours_stored_apart(load, dtype):
    content = by_tifffile(spread_over(RGB, dtype).transpose(2, 0, 1), planarconfig="separate")
    assert_same(load(content), planes_of(RGB))


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
def test_tiff_in_which_zero_is_white(load, dtype):
    content = by_tifffile(spread_over(255 - GREY, dtype), photometric="miniswhite")
    assert_same(load(content), planes_of(GREY))


def test_bilevel(load):
    mask = GREY > 127
    for content in (by_pillow(mask, "PNG"), by_pillow(mask, "TIFF"), by_numpy(mask)):
        assert_same(load(content), mask[None])


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg(load, mode):
    pixels = GREY if mode == "L" else RGB
    content = by_pillow(Image.fromarray(pixels).convert(mode), "JPEG", quality=100, subsampling=0)
    assert_same(load(content), planes_of(pixels), tolerance=5 / 255)  # JPEG is lossy.


STORED_AS = {
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


@pytest.mark.parametrize("orientation", STORED_AS)
def test_exif_orientation_is_undone(load, orientation):
    stored = np.ascontiguousarray(STORED_AS[orientation](RGB))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    assert_same(load(by_pillow(stored, "PNG", exif=exif)), planes_of(RGB))
    jpeg = by_pillow(stored, "JPEG", exif=exif, quality=100, subsampling=0)
    assert_same(load(jpeg), planes_of(RGB), tolerance=5 / 255)
    for dtype in ("u1", "u2", "f4"):
        tiff = by_tifffile(spread_over(stored, dtype), extratags=[(274, "H", 1, orientation)])
        assert_same(load(tiff), planes_of(RGB))


def test_transparent_pixels_are_white_whatever_lies_under_them(load):
    alpha, expected = OPAQUE.copy(), RGB.copy()
    alpha[3, 4], expected[3, 4] = 0, 255
    palette = paletted(RGB)
    for content in (
        by_pillow(np.dstack([RGB, alpha]), "PNG"),
        by_pillow(palette, "PNG", transparency=palette.getpixel((4, 3))),
        by_pillow(RGB, "PNG", transparency=tuple(RGB[3, 4].tolist())),
        by_numpy(np.dstack([np.where(alpha[:, :, None], RGB, -999.0), alpha / 255])),
    ):
        assert_same(load(content), planes_of(expected))


def test_partly_transparent_pixels_blend_with_white(load):
    pixels = np.array([[[0, 255], [255, 255], [0, 51], [0, 0]]], np.uint8)
    assert_same(load(by_pillow(pixels, "PNG")), np.array([[[0, 1, 0.8, 1]]]))


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ([np.nan, -np.inf, np.inf, -2, 0, 6], [0, 0, 1, 0, 0.25, 1]),
        ([7.0, 7.0], [0.5, 0.5]),
        ([np.nan, np.nan], [0, 0]),
        ([np.inf, 3], [1, 0.5]),
    ],
)
def test_values_without_an_ordinary_range(load, row, expected):
    assert_same(load(by_numpy(np.array([row]))), np.array([[expected]]))


@pytest.mark.parametrize("name", ["photo.npy", "photo.jpg", "my photo.PNG", "写真 é", "$x^$"])
def test_content_decides_the_format(load, name):
    for content in (by_pillow(RGB, "PNG"), by_numpy(RGB), by_tifffile(RGB / 255)):
        assert_same(load(content, name), planes_of(RGB))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"a,b\n1,2\n", "not an intact PNG"),
        (by_numpy(np.ones((5, 5), complex)), "complex128"),
        (by_numpy(np.full((5, 5), "a")), "real numbers"),
        (by_numpy(np.ones(5)), r"\(5,\)"),
        (by_numpy(np.ones((5, 6, 7))), r"\(5, 6, 7\)"),
        (by_numpy(np.ones((0, 6))), "no pixels"),
        (by_tifffile(np.ones((6, 7, 4), "f4"), photometric="separated"), "unsupported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_content_is_refused_with_the_cause(load, content, cause):
    with pytest.raises(UserError, match=f"cannot read .*picture': .*{cause}"):
        load(content)


def test_npy_is_never_unpickled(load, tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    with pytest.raises(UserError, match="Object arrays"):
        load(by_numpy(np.full((5, 5), Marker())))
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    "content",
    [
        by_pillow(RGB, "PNG"),
        by_pillow(RGB, "JPEG"),
        by_pillow(RGB, "TIFF"),
        by_tifffile(RGB, compression="zlib"),
        by_tifffile(RGB / 255),
        by_numpy(RGB),
    ],
    ids=["png", "jpeg", "tiff", "compressed tiff", "float tiff", "npy"],
)
def test_truncated_files_are_refused_quietly(load, capfd, content):
    for length in range(1, len(content) - 30, 37):
        with pytest.raises(UserError, match="cannot read"):
            load(content[:length])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("limit", [GREY.size - 1, GREY.size // 3], ids=["warning", "error"])
def test_pillows_size_limit(load, monkeypatch, limit):
    contents = by_pillow(GREY, "PNG"), by_tifffile(RGB / 255)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    for content in contents:
        with pytest.raises(UserError, match=f"size limit of {limit} pixels"):
            load(content)
