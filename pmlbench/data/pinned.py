"""Data sets whose files are pinned to a commit of a public repository and to a SHA-256. pins.tsv lists them."""

import csv
import hashlib
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import ClassVar, NamedTuple
from urllib.parse import unquote

from pmlbench.data.dataset import Dataset
from pmlbench.data.own_files import load_path
from pmlbench.data.sources import DataOptions, Source
from pmlbench.data.table import TableOptions
from pmlbench.digests import digest_file
from pmlbench.errors import InputError

SITE = "https://raw.githubusercontent.com"
ARCHIVE_SITE = "https://github.com"


class Pin(NamedTuple):
    sha256: str
    address: str  # under SITE: the repository, the commit and the path; or "derived"
    size: int = 100 * 2**20  # in bytes; GitHub holds no larger file

    def matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256

    def in_archive(self) -> tuple[str, str]:
        """Return the address of the whole commit's archive, and the file's path in the repository."""
        owner, repository, commit, path = self.address.split("/", 3)
        return archive_address(f"{owner}/{repository}", commit), unquote(path)


def archive_address(repository: str, commit: str) -> str:
    return f"{ARCHIVE_SITE}/{repository}/archive/{commit}.tar.gz"


@cache
def pins() -> dict[str, Pin]:
    """Return each file's pin, by its path under the data root."""
    with Path(__file__).with_name("pins.tsv").open(encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t")
        return {row["file"]: Pin(row["sha256"], row["address"], int(row["size"])) for row in rows}


class PinnedSource(Source):
    """A data set of a few plain files. By default it is the table in the first of them."""

    folder: ClassVar[str]
    files: ClassVar[tuple[str, ...]]  # in `folder`
    has_common_names: ClassVar[bool] = False  # such as table.csv, which says nothing outside the set's own folder
    yields_to_path = True

    def read(self, folder: Path) -> Dataset:
        return load_path(folder / self.files[0], TableOptions())

    def load(self, options: DataOptions) -> Dataset:
        folder = self.locate(options)
        if missing := [name for name in self.files if not (folder / name).is_file()]:
            raise InputError(f"{folder / missing[0]} is missing; {self.cure()}.")
        changed = [
            f"{folder / name} is not the file that {self.name} is pinned to, so its scores may not compare with "
            f"anyone else's; delete it, and {self.cure()}."
            for name, pin in self.pins().items()
            if digest_file(folder / name) != pin.sha256
        ]
        dataset = self.read(folder)
        return replace(dataset, name=self.name, problems=(*changed, *dataset.problems))

    def pins(self) -> dict[str, Pin]:
        return {name: pins()[path] for name in self.files if (path := f"{self.folder}/{name}") in pins()}

    def exports(self) -> dict[str, Pin]:
        """Return the makers' files from which `derive` makes the data set's own, if it has any."""
        start = f"{self.folder}/exports/"
        return {path.removeprefix(start): pin for path, pin in pins().items() if path.startswith(start)}

    def derive(self, exports: Iterable[bytes]) -> dict[str, bytes]:
        """Return the content of each of `files`."""
        raise NotImplementedError

    def cure(self) -> str:
        return f"run `pmlbench datasets download {self.name}`" if self.pins() else self.obtaining

    def place(self, options: DataOptions) -> Path:
        """Return the folder that holds any of the files, or else the one that a download fills."""
        root, parts = options.data_root(), Path(self.folder).parts
        places = [*(root.joinpath(*parts[start:]) for start in range(len(parts) + 1)), root / self.name]
        if self.has_common_names and root.resolve().name != self.name and not self._holds_a_pinned_file(root):
            places.remove(root)
        return max(places, key=lambda place: sum((place / name).is_file() for name in self.files))

    def _holds_a_pinned_file(self, folder: Path) -> bool:
        paths = {folder / name: pin for name, pin in self.pins().items()}
        return any(path.is_file() and digest_file(path) == pin.sha256 for path, pin in paths.items())

    def locate(self, options: DataOptions) -> Path:
        folder = self.place(options)
        if not any((folder / name).is_file() for name in self.files):
            raise InputError(
                f"{self.name} was not found: there is no {folder / self.files[0]}; "
                f"{self.cure()}, or set --data-root or PMLBENCH_DATA to the folder that holds it."
            )
        return folder

    def whereabouts(self, options: DataOptions) -> str:
        folder = self.place(options)
        missing = [name for name in self.files if not (folder / name).is_file()]
        return f"not found; expected {folder / missing[0]}" if missing else f"found in {folder}"
