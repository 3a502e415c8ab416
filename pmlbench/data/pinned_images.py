"""Image sets that lie in public repositories: a folder of images, and a table of their labels that is derived."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from pmlbench.data.dataset import Dataset
from pmlbench.data.images import ImageFiles
from pmlbench.data.lists import marks, records
from pmlbench.data.pinned import PinnedSource, archive_address
from pmlbench.digests import digest_file

IMAGES, LABELS = "images", "labels.csv"
MOST_FILE_BYTES = 2**20


class Tree(NamedTuple):
    """Those files of a commit whose paths match a pattern."""

    repository: str
    commit: str
    pattern: str
    files: int

    def address(self) -> str:
        return archive_address(self.repository, self.commit)

    def size_of(self, path: str) -> int | None:
        return MOST_FILE_BYTES if re.fullmatch(self.pattern, path) else None


class PinnedImages(PinnedSource):
    """labels.csv has the columns `file`, `labels` and, if the set has a split, `split`."""

    domain, files, has_common_names = "images", (LABELS,), True
    label_names: ClassVar[tuple[str, ...]]
    images: ClassVar[Tree]
    images_digest: ClassVar[str]  # of them all, in the order of labels.csv
    annotations: ClassVar[Tree | None] = None

    def derive_labels(self, images: list[str], exports: Mapping[str, bytes]) -> bytes:
        """Return labels.csv, from the images' names and, by name, the files of `exports` and `annotations`."""
        raise NotImplementedError

    def read(self, folder: Path) -> Dataset:
        lines = records(folder / LABELS, "file", "labels")
        tested = np.flatnonzero([line.get("split") == "val" for line in lines])
        return Dataset(
            name=self.name,
            inputs=ImageFiles(_paths(folder, lines)),
            label_names=self.label_names,
            labels=marks(lines, "labels", self.label_names),
            test_rows=tested if len(tested) else None,
        )

    def paths(self, folder: Path) -> list[Path]:
        return _paths(folder, records(folder / LABELS, "file"))

    def is_whole(self, folder: Path) -> bool:
        if digest_file(folder / LABELS) != self.pins()[LABELS].sha256:
            return False
        paths = self.paths(folder)
        return all(map(Path.is_file, paths)) and ImageFiles(paths).digest == self.images_digest


def _paths(folder: Path, lines: list[dict[str, str]]) -> list[Path]:
    return [folder / IMAGES / line["file"] for line in lines]
