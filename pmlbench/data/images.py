"""Collections of images, read as square RGB arrays."""

import hashlib
import io
import json
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, UnidentifiedImageError

from pmlbench import progress
from pmlbench.data import cache, pixels
from pmlbench.digests import digest_array, digest_file, digest_json
from pmlbench.errors import InputError

Pixels = NDArray[np.uint8]

TOO_LARGE, SHRINKING = "has more pixels than the limit", "scale it down, or cut it into tiles"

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


@dataclass(frozen=True)
class Embedded:
    """An image's file that lies inside another file."""

    place: str
    content: bytes | None = field(repr=False)

    def __str__(self) -> str:
        return self.place


class Finding(NamedTuple):
    """What decoding one image showed."""

    fault: str | None = None  # why it cannot be read
    off_scale: str | None = None  # which of its values cannot be shown
    levels: tuple[int, int] | None = None  # the darkest and the brightest, if it is deep


def faults_among(findings: dict[int, Finding]) -> dict[int, str]:
    return {row: finding.fault for row, finding in findings.items() if finding.fault}


class EncodedImages(Images):
    """Images in a format such as JPEG, each a file on disk or embedded in one."""

    def __init__(self, sources: Sequence[Path | Embedded]) -> None:
        self.sources = sources

    def __len__(self) -> int:
        return len(self.sources)

    def open(self, row: int) -> Image.Image:
        source = self.sources[row]
        try:
            with _file(source) as file, pixels.opened(file) as image:
                return pixels.as_rgb(image)
        except pixels.ScaleError as error:
            raise InputError(f"{source} {error}; {pixels.RESCALING}.") from error
        except Exception as error:  # on a damaged file, Pillow's readers raise errors of many types
            fault = _fault(source, error)
            cure = SHRINKING if fault.startswith(TOO_LARGE) else "replace it"
            raise InputError(f"{source} {fault}, so it cannot be read as an image; {cure}.") from error

    @cached_property
    def digest(self) -> str:
        return digest_json(self.row_digests())

    def row_digests(self) -> list[str]:
        # Reading every file takes minutes on a large set, so the answer is kept until a file changes.
        digests = partial(in_threads, "Reading images", _digest, self.sources)
        return cache.text("digest", {"each file": self._stamps}, lambda: "\n".join(digests())).split()

    def faults(self) -> dict[int, str]:
        """Return, by row, what is wrong with each file that is missing or cannot be decoded to its end."""
        return faults_among(self.findings)

    @cached_property
    def findings(self) -> dict[int, Finding]:
        """What `examine` gives, kept until a file changes."""
        kept = cache.text("faults", {"findings": self._stamps}, lambda: json.dumps([*self.examine().items()]))
        return {row: Finding(*finding) for row, finding in json.loads(kept)}

    def examine(self) -> dict[int, Finding]:
        """Decode every image. Return a finding, by row, for each that is faulty or deep."""
        found = in_threads("Checking images", _examine, self.sources)
        return {row: finding for row, finding in enumerate(found) if any(finding)}

    def only(self, rows: Iterable[int]) -> "EncodedImages":
        return images_of([self.sources[row] for row in rows])

    @cached_property
    def _stamps(self) -> str:
        return digest_json([_stamp(source) for source in self.sources])


class ImageFiles(EncodedImages):
    """Images on disk, a file each."""

    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__(paths)
        self.paths = paths


def images_of(sources: Sequence[Path | Embedded]) -> EncodedImages:
    paths = [source for source in sources if isinstance(source, Path)]
    return ImageFiles(paths) if len(paths) == len(sources) else EncodedImages(sources)


def in_threads(task: str, work: Callable[[Any], Any], sources: Sequence[Path | Embedded]) -> list[Any]:
    """Return what `work` gives for each image, and show the progress as `task`."""
    results: list[Any] = []
    with progress.task(task, len(sources)) as advance, ThreadPoolExecutor(os.cpu_count()) as pool:
        for start in range(0, len(sources), _BLOCK_ROWS):
            results += pool.map(work, sources[start : start + _BLOCK_ROWS])
            advance(len(results) - start)
    return results


@lru_cache
def image_suffixes() -> tuple[str, ...]:
    """Return the suffixes of the images that Pillow reads. It also knows films and documents, which are left out."""
    kinds = {suffix: kind for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    return tuple(suffix for suffix, kind in kinds.items() if Image.MIME.get(kind, "").startswith("image/"))


def opens_as_image(file: Path | IO[bytes]) -> bool:
    try:
        with Image.open(file) as image:  # a stub knows a format, such as HDF5, but cannot read it
            return not isinstance(image, ImageFile.StubImageFile) and image.format not in ("EPS", "MPEG")
    except Exception as error:
        return isinstance(error, Image.DecompressionBombError)


def _file(source: Path | Embedded) -> IO[bytes]:
    if isinstance(source, Path):
        return source.open("rb")
    if source.content is None:
        raise FileNotFoundError(source.place)
    return io.BytesIO(source.content)


def _digest(source: Path | Embedded) -> str:
    return digest_file(source) if isinstance(source, Path) else hashlib.sha256(source.content or b"").hexdigest()


def _stamp(source: Path | Embedded) -> tuple[str, int, int] | str:
    if isinstance(source, Embedded):
        return _digest(source)
    try:
        status = source.stat()
    except OSError:
        return str(source.absolute())
    return str(source.absolute()), status.st_size, status.st_mtime_ns


def _examine(source: Path | Embedded) -> Finding:
    try:
        with _file(source) as file, pixels.opened(file) as image:
            image.draft(None, (1, 1))  # a JPEG is then decoded at an eighth of its size, but to its end
            is_deep, rgb = pixels.is_deep(image), pixels.as_rgb(image)
    except pixels.ScaleError as error:
        return Finding(off_scale=str(error))
    except Exception as error:
        return Finding(fault=_fault(source, error))
    return Finding(levels=pixels.levels_of(rgb) if is_deep else None)


def _fault(source: Path | Embedded, error: Exception) -> str:
    match error:
        case MemoryError():  # no fault of the file's, so it is not cached as one
            raise InputError(f"{source} does not fit in this machine's memory; {SHRINKING}.") from error
        case FileNotFoundError():
            return "is missing"
        case Image.DecompressionBombError():
            return f"{TOO_LARGE} of {2 * (Image.MAX_IMAGE_PIXELS or 0):,}"
        case UnidentifiedImageError():
            return "is broken, or of a kind that Pillow does not read"
    return "is broken"
