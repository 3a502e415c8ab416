"""Finding images on disk: those that a label file names, and those that it leaves out."""

import os
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from pmlbench.compression import unpacked_name
from pmlbench.data.formats.cells import fold, is_image_name
from pmlbench.data.images import EncodedImages
from pmlbench.errors import InputError
from pmlbench.text import abridged, counted


def files_under(folder: Path) -> list[Path]:
    """Return all but hidden files."""
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return [file for file in files if "/." not in f"/{file.relative_to(folder).as_posix()}"]


def unlisted(images: EncodedImages, folder: Path | None) -> list[str]:
    """Tell of images that have no row: in the folder that was given, or else beside those that have one."""
    listed = {path.absolute() for path in images.sources if isinstance(path, Path)}
    near = (file for parent in {path.parent for path in listed} for file in parent.glob("[!.]*"))
    files = files_under(folder) if folder else sorted(near)
    others = [file.name for file in files if is_image_name(file.name) and file.absolute() not in listed]
    return [f"no label file that was read lists {counted(len(others), 'image')}: {abridged(others)}."] * bool(others)


class Finder:
    """Finds an image by the name that a label file gives: as a path, or else by the end of one path in the folder."""

    def __init__(self, label_file: Path, folder: Path) -> None:
        self._beside, self._folder = label_file.parent, folder.parent if folder.name == "annotations" else folder
        self._subset = fold(unpacked_name(label_file).stem.split("_", 1)[-1])  # as in instances_Train.json

    def __call__(self, name: str) -> Path:
        relative = Path(name.replace("\\", "/").replace("/local-files/?d=", "/"))  # as Label Studio serves a folder
        for place in (self._beside, self._beside / "images", self._folder, self._folder / "images"):
            if os.path.isfile(place / relative):  # noqa: PTH113  # unlike Path's, it never raises
                return place / relative
        ending = fold(f"/{relative.as_posix()}")
        same_name = self._by_name.get(fold(relative.name), [])
        matches = [path for path in same_name if fold(path.as_posix()).endswith(ending)]
        elsewhere = relative.is_absolute() or ".." in relative.parts or ":" in name
        matches = matches or (same_name if len(relative.parts) == 1 or elsewhere else [])
        matches = [path for path in matches if path.is_relative_to(self._beside)] or matches
        matches = [path for path in matches if self._subset in map(fold, path.parent.parts)] or matches
        if len(matches) > 1:
            raise InputError(f'"{name}" could be {matches[0]} or {matches[1]}; write its folder in the label file.')
        return matches[0] if matches else self._beside / relative

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        inside = self._beside.resolve().is_relative_to(self._folder.resolve())
        by_name = defaultdict(list)
        for path in sorted({*self._folder.rglob("*"), *([] if inside else self._beside.rglob("*"))}):
            if is_image_name(path.name):
                by_name[fold(path.name)].append(path)
                by_name[fold(path.stem)].append(path)
        return by_name
