"""Collections of images, read as square RGB arrays."""

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps

from pmlbench import progress
from pmlbench.data import cache
from pmlbench.digests import digest_array, digest_file, digest_json
from pmlbench.errors import InputError

Pixels = NDArray[np.uint8]

_BLOCK_ROWS = 256
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


class Images:
    """Images by row number."""

    def __len__(self) -> int:
        raise NotImplementedError

    def open(self, row: int) -> Image.Image:
        """Return one image in RGB, at its own size."""
        raise NotImplementedError

    @cached_property
    def digest(self) -> str:
        """A digest of the images' content and order, and of nothing about where they are kept."""
        raise NotImplementedError

    def row_digests(self) -> list[str]:
        """Return a digest for each row. Rows with equal files, or equal arrays, have the same one."""
        return [digest_array(np.asarray(self.open(row))) for row in range(len(self))]

    def read(self, rows: range, size: int) -> Pixels:
        """Return [len(rows), size, size, 3], resized bilinearly with no regard to aspect ratio."""

        def resized(row: int) -> Pixels:
            return np.asarray(self.open(row).resize((size, size), Image.Resampling.BILINEAR))

        with ThreadPoolExecutor(os.cpu_count()) as pool:  # Pillow releases the interpreter lock
            return np.stack(list(pool.map(resized, rows)))

    def decoded(self, size: int) -> Pixels:
        """Return every image as `read` gives it, from a memory-mapped cache that is built on first use."""
        return cache.array(
            "images",
            {"images": self.digest, "size": size},
            shape=(len(self), size, size, 3),
            dtype=np.uint8,
            compute=lambda rows: self.read(rows, size),
            block_rows=_BLOCK_ROWS,
        )


class ImageArray(Images):
    """Images held in memory, as [n, height, width, 3] or, if grey, [n, height, width]."""

    def __init__(self, pixels: Pixels) -> None:
        self.pixels = pixels

    def __len__(self) -> int:
        return len(self.pixels)

    def open(self, row: int) -> Image.Image:
        return Image.fromarray(self.pixels[row]).convert("RGB")

    @cached_property
    def digest(self) -> str:
        return digest_array(self.pixels)


class ImageFiles(Images):
    """Images on disk, a file each."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def open(self, row: int) -> Image.Image:
        try:
            with Image.open(self.paths[row]) as image:
                return as_rgb(image)
        except _DECODING_ERRORS as error:
            raise InputError(f"{self.paths[row]} cannot be read as an image ({error}); replace it.") from error

    @cached_property
    def digest(self) -> str:
        return digest_json(self.row_digests())

    def row_digests(self) -> list[str]:
        # Reading every file takes minutes on a large set, so the answer is kept until a file changes.
        return cache.text("digest", {"each file": self._stamps}, self._digest_files).split()

    def faults(self) -> dict[int, str]:
        """Return, by row, what is wrong with each file that is missing or cannot be decoded to its end."""
        return dict(json.loads(cache.text("faults", {"files": self._stamps}, self._find_faults)))

    @cached_property
    def _stamps(self) -> str:
        return digest_json([_stamp(path) for path in self.paths])

    def _find_faults(self) -> str:
        faults = []
        with progress.task("Checking images", len(self)) as advance, ThreadPoolExecutor(os.cpu_count()) as pool:
            for start in range(0, len(self), _BLOCK_ROWS):
                found = list(pool.map(_fault, self.paths[start : start + _BLOCK_ROWS]))
                faults += [(row, fault) for row, fault in enumerate(found, start) if fault]
                advance(len(found))
        return json.dumps(faults)

    def _digest_files(self) -> str:
        digests = []
        with progress.task("Reading images", len(self)) as advance:
            for path in self.paths:
                digests.append(digest_file(path))
                advance(1)
        return "\n".join(digests)


@lru_cache
def image_suffixes() -> tuple[str, ...]:
    """Return the suffixes of the images that Pillow reads. It also knows films and documents, which are left out."""
    kinds = {suffix: kind for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    return tuple(suffix for suffix, kind in kinds.items() if Image.MIME.get(kind, "").startswith("image/"))


def opens_as_image(path: Path) -> bool:
    try:
        with Image.open(path) as image:  # a stub knows a format, such as HDF5, but cannot read it
            return not isinstance(image, ImageFile.StubImageFile) and image.format not in ("EPS", "MPEG")
    except _DECODING_ERRORS:
        return False


def as_rgb(image: Image.Image) -> Image.Image:
    """Return an image as a viewer shows it: upright, in 8-bit RGB, and on white where it is transparent."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        values = np.nan_to_num(np.asarray(image, np.float64))
        white = 2**16 - 1 if image.mode != "F" else 1 if values.max() <= 1 else 255
        image = Image.fromarray((values.clip(0) * 255 / max(white, values.max())).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _stamp(path: Path) -> tuple[str, int, int] | str:
    try:
        status = path.stat()
    except OSError:
        return str(path.absolute())
    return str(path.absolute()), status.st_size, status.st_mtime_ns


def _fault(path: Path) -> str | None:
    try:
        with Image.open(path) as image:
            image.draft(None, (1, 1))  # a JPEG is then decoded at an eighth of its size, but to its end
            as_rgb(image)
    except FileNotFoundError:
        return "is missing"
    except _DECODING_ERRORS:
        return "is broken"
    return None
