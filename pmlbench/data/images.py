"""Collections of images, read as square RGB arrays."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pmlbench import progress
from pmlbench.data import cache
from pmlbench.digests import digest_array, digest_file, digest_json
from pmlbench.errors import InputError

Pixels = NDArray[np.uint8]

_BLOCK_ROWS = 256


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
                return image.convert("RGB")
        except OSError as error:
            raise InputError(f"{self.paths[row]} cannot be read as an image ({error}); replace it.") from error

    @cached_property
    def digest(self) -> str:
        # Reading every file takes minutes on a large set, so the answer is kept until a file changes.
        stamps = [(str(path.absolute()), (s := path.stat()).st_size, s.st_mtime_ns) for path in self.paths]
        return cache.text("digest", {"files": digest_json(stamps)}, self._digest_files)

    def _digest_files(self) -> str:
        digests = []
        with progress.task("Reading images", len(self)) as advance:
            for path in self.paths:
                digests.append(digest_file(path))
                advance(1)
        return digest_json(digests)
