"""From one image's file to 8-bit RGB.

A deep image, which has more than 8 bits a channel, has the fixed scale of its type. So a value means the same grey in
every image, in training and in prediction. Values that this scale cannot show are refused, and never stretched.
"""

import io
import re
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, PLANAR_CONFIGURATION, SAMPLEFORMAT, TiffImageFile

RESCALING = "convert the images to 8 bits, all with one scale, and use that scale for any that are predicted later"
FEW_LEVELS = 20  # of 256. Twelve bits that are stored as sixteen fill 17

_SPAN_OF_A_PICTURE = 64  # of 8-bit values; the noise of a dark frame spans fewer
_FEW_IMAGES = 4  # so many may all be dark by chance
_EXTREME_SHARE = 0.01  # of an image's pixels, at each end, such as dead and hot ones
_JPEG_START, _JFIF_72_DPI = b"\xff\xd8", b"\xff\xe0\0\x10JFIF\0\x01\x01\x01\0\x48\0\x48\0\0"
_SEPARATE_PLANES, _SIGNED = 2, 2  # values of TIFF tags
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class ScaleError(Exception):
    """A sound image has values that 8 bits would show wrongly."""


def opened(file: IO[bytes]) -> Image.Image:
    try:
        return Image.open(file)
    except UnidentifiedImageError:
        file.seek(0)
        if file.read(len(_JPEG_START)) != _JPEG_START:
            raise
    # Pillow rejects a JPEG for a malformed resolution in its EXIF, but does not look there if JFIF gives one.
    return Image.open(io.BytesIO(_JPEG_START + _JFIF_72_DPI + file.read()))


def as_rgb(image: Image.Image) -> Image.Image:
    """Return an image as a viewer shows it: upright, in 8-bit RGB, and on white where it is transparent."""
    if isinstance(image, TiffImageFile) and (kind := _misread_kind(image)):
        raise ScaleError(f"is a TIFF with {kind}, which Pillow reads wrongly")
    image.load()
    if (turn := _turn(image)) is not None:
        image = image.transpose(turn)
    if _is_deep_grey(image):  # Pillow would clip these at 255
        image = _in_8_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _misread_kind(image: TiffImageFile) -> str | None:
    tags, is_compressed = image.tag_v2, image.info["compression"] != "raw"
    if image.mode == "L" and _SIGNED in tags.get(SAMPLEFORMAT, ()):
        return "signed 8-bit values"
    if image.mode in ("I", "F") and is_compressed and tags.prefix == b"MM":
        return "compressed big-endian values"
    in_planes = len(image.getbands()) > 1 and tags.get(PLANAR_CONFIGURATION) == _SEPARATE_PLANES
    return (
        "16-bit colours in separate planes" if in_planes and not is_compressed and 16 in tags[BITSPERSAMPLE] else None
    )


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Unlike `ImageOps.exif_transpose`, this reads one tag and writes none, so other tags may be malformed."""
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # malformed EXIF raises errors of many types, and a viewer then shows the pixels as they are
        return None


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _in_8_bits(image: Image.Image) -> Image.Image:
    values, white = np.array(image, np.float64), 1 if image.mode == "F" else 2**16 - 1
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    if low < 0 or high > white:
        kind = "floats" if image.mode == "F" else "integers"
        raise ScaleError(f"has values from {low:.8g} to {high:.8g}, but {kind} must lie from 0 (black) to {white}")
    inside = values[(values > 0) & (values < white)]  # either end may mark missing data
    if inside.size and inside.min() + _SPAN_OF_A_PICTURE <= inside.max() <= 255:
        raise ScaleError(f"has 8-bit values, but in a file of integers white is {white}")
    values[np.isnan(values)] = 0  # no data
    return Image.fromarray((values * 255 / white).round().astype(np.uint8))


def is_deep(image: Any) -> bool:
    """Ask before the image is loaded: Pillow cuts 16-bit colour to 8 bits, and only the decoder's mode tells of it."""
    return _is_deep_grey(image) or any(re.search(";16[BLN]", str(arguments)) for *_, arguments in image.tile)


def levels_of(rgb: Image.Image) -> tuple[int, int]:
    """Return an image's darkest and brightest level, but for a few extreme pixels."""
    counts = np.reshape(rgb.histogram(), (3, 256)).sum(axis=0)
    counts[-1] *= not counts[1:-1].any()  # beside other greys, white may mark missing data
    darkest, brightest = np.searchsorted(counts.cumsum() / counts.sum(), [_EXTREME_SHARE, 1 - _EXTREME_SHARE])
    return int(darkest), int(brightest)


def washed_out(levels: Sequence[tuple[int, int]]) -> list[int]:
    """Return the deep images that lie within the same few levels, if most do. The fixed scale then does not suit."""
    darkest, brightest = np.reshape(levels, (-1, 2)).T
    within = max(((start <= darkest) & (brightest < start + FEW_LEVELS) for start in range(256)), key=np.sum)
    return np.flatnonzero(within).tolist() if within.sum() > max(len(levels) / 2, _FEW_IMAGES) else []
