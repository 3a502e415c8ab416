"""The interface of a named data set, and loading one by name."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, TypeVar

from pmlbench.data.dataset import Dataset
from pmlbench.data.own_files import load_path
from pmlbench.data.table import TableOptions, means_none
from pmlbench.errors import InputError
from pmlbench.registry import Registry

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """The user's choices about reading data. A source heeds those that concern it."""

    root: Path | None = None  # `--data-root`; None means PMLBENCH_DATA, or else ./data
    difficult: Literal["present", "ignore"] = "present"  # VOC's difficult objects
    table: TableOptions = field(default_factory=TableOptions)
    skip_broken: bool = False  # leave out missing and broken images, instead of refusing the data set

    def data_root(self) -> Path:
        return (self.root or Path(os.environ.get("PMLBENCH_DATA") or "data")).expanduser()


class Archive(NamedTuple):
    address: str
    checksum: str  # "md5:..." or "sha256:..."
    size: int | None = None  # in bytes; a download that goes far beyond it is stopped


class Source:
    """Where a named data set's files are, and how its labels are read."""

    name: ClassVar[str]  # set by `register_dataset`
    title: ClassVar[str] = ""  # the name that a paper prints, such as "CAL500"
    domain: ClassVar[str] = ""  # what its rows are, such as "music"
    family: ClassVar[str] = ""  # shared by sets that are no independent evidence; a ranking counts them once
    citation: ClassVar[str] = ""
    bibtex: ClassVar[str] = ""
    licence: ClassVar[str] = ""
    rule: ClassVar[str] = ""  # how its files become rows, labels and a split
    caveats: ClassVar[tuple[str, ...]] = ()  # sentences that any board of it must show
    folder: ClassVar[str | None] = None  # expected under the data root; None if the data is embedded
    landmark: ClassVar[str] = ""  # a path inside `folder` by which it is recognised
    archives: ClassVar[tuple[Archive, ...]] = ()  # its official files
    obtaining: ClassVar[str] = "it needs no download, or comes from its makers"  # where it has no archives
    yields_to_path: ClassVar[bool] = False  # whether a user's file or folder of the same name is read in its place

    def load(self, options: DataOptions) -> Dataset:
        raise NotImplementedError

    def locate(self, options: DataOptions) -> Path:
        """Return the data set's folder. The root may be that folder, hold it, or hold it under `name`."""
        root = options.data_root()
        parts = Path(self.folder or "").parts
        places = [root.joinpath(self.name, *parts)]
        places += [root.joinpath(*parts[start:]) for start in range(len(parts) + 1)]
        for place in places:
            if (place / self.landmark).exists():
                return place
        fetch = f", or run `pmlbench datasets download {self.name}`" if self.archives else ""
        raise InputError(
            f"{self.name} was not found: there is no {places[0] / self.landmark}; "
            f"set --data-root or PMLBENCH_DATA to the folder that holds {Path(*parts, self.landmark).parts[0]}{fetch}."
        )

    def whereabouts(self, options: DataOptions) -> str:
        if self.folder is None:
            return "embedded"
        try:
            return f"found in {self.locate(options)}"
        except InputError:
            return f"not found; expected {options.data_root() / self.name / self.folder / self.landmark}"

    def present(self, folder: Path, files: dict[str, str]) -> tuple[dict[str, Path], tuple[str, ...]]:
        """Return each split's file where it exists, and an obstacle for each other, so that a part can be inspected."""
        paths = {split: folder / name for split, name in files.items()}
        cure = f"unpack all of {self.name}'s archives into one folder"
        obstacles = tuple(f"{path} is missing; {cure}." for path in paths.values() if not path.is_file())
        if len(obstacles) == len(paths):
            raise InputError(obstacles[0])
        return {split: path for split, path in paths.items() if path.is_file()}, obstacles


class DerivedSource(Source):
    """A data set that `pmlbench datasets download` makes from another, which it fetches first if that is not found."""

    origin: ClassVar[type[Source]]

    def make(self, origin: Path, options: DataOptions) -> Path:
        """Make it from the folder of the other, and return its own folder. By default they share one."""
        return origin


SourceType = TypeVar("SourceType", bound=type[Source])

sources: Registry[type[Source]] = Registry(
    "data set", "pmlbench.datasets", otherwise="list all names with `pmlbench datasets`"
)


def register_dataset(name: str) -> Callable[[SourceType], SourceType]:
    """Return a class decorator that makes a data set available as `name`."""
    return sources.adding(name)


def can_find(name: str) -> bool:
    """Whether `name` is registered, or is meant as a path."""
    path = Path(name)
    return name in sources or path.name != name or bool(path.suffix) or os.path.lexists(path)


def is_named(name: str, options: DataOptions, folder: Path = Path()) -> bool:
    """Whether `name` means a registered data set, and not a user's own file or folder of that name in `folder`."""
    if name not in sources:
        return False
    source, path = sources.get(name)(), folder / name
    if not (source.yields_to_path and path.exists()):
        return True
    try:
        return source.locate(options).resolve().is_relative_to(path.resolve())
    except InputError:
        return False


def load_dataset(name: str | Path, options: DataOptions) -> Dataset:
    """Load a registered data set, or else the file or folder at that path, here or under the data root."""
    is_built_in, ungrouped = False, options.table.group is not None and means_none(Path(options.table.group))
    if ungrouped:
        options = replace(options, table=replace(options.table, group=None))
    if isinstance(name, str) and (is_named(name, options) or not (can_find(name) or locate(name, options).exists())):
        source = sources.get(name)
        data, is_built_in = source().load(options), source.__module__.startswith("pmlbench.")
        if options.table.group is not None and (data.groups is None or is_built_in):
            raise InputError(f"{name} is a named data set, and has no column for --group; leave that flag out.")
    else:
        if isinstance(name, str) and name in sources:
            path = Path(name).absolute()
            logger.warning("Reading %s, and not the named data set; rename it if you mean that set.", path)
        data = load_path(locate(name, options), options.table, options.difficult)
    if ungrouped:
        return replace(data, plain_folds=True, groups=None)
    # The built-in sets are split as other papers and our boards split them, or by their own groups.
    return replace(data, plain_folds=True) if is_built_in else data


def locate(name: str | Path, options: DataOptions) -> Path:
    """Return a path as it is or, if only that exists, under the data root."""
    places = [Path(name).expanduser(), options.data_root() / name]
    return next((place for place in places if place.exists()), places[0])
