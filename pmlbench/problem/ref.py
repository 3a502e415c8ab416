"""Where data is, and how it is read."""

from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from pmlbench.data.sources import DataOptions, Source, is_named, sources
from pmlbench.data.table import means_none
from pmlbench.hyperparameters import Normalization, Precision


class DataRef(BaseModel, frozen=True):
    """A data set, with the backbone or the text encoder that makes its features."""

    dataset: str  # a registered name, or a path
    options: DataOptions = DataOptions()
    backbone: str | None = None
    normalization: Normalization = "backbone"
    precision: Precision = "float32"  # of the backbone's frozen features
    text_encoder: str | None = None

    def source(self) -> type[Source] | None:
        """Return the registered data set, or None for a user's file."""
        return sources.get(self.dataset) if is_named(self.dataset, self.options) else None

    def absolute(self) -> Self:
        """Return a reference that finds the same files from any folder."""
        path, test_file = Path(self.dataset), self.options.table.test_file
        is_file = path.exists() and not is_named(self.dataset, self.options)
        test_file = (
            test_file.absolute() if test_file and test_file.is_file() and not means_none(test_file) else test_file
        )
        return self._at(
            str(path.absolute()) if is_file else self.dataset, test_file, self.options.data_root().absolute()
        )

    def by_name(self, title: str = "", root: Path | None = None) -> Self:
        """Return a reference that names no folder of this machine, and seeks its files here or under `root`.

        A data set whose `title` is the end of its path, because it has a namesake, keeps that much of the path.
        """
        name = (
            self.dataset if self.dataset in sources else title if "/" in title else Path(self.dataset).absolute().name
        )
        test_file = self.options.table.test_file
        return self._at(name, test_file and Path(test_file.name), root)

    def _at(self, dataset: str, test_file: Path | None, root: Path | None) -> Self:
        options = replace(self.options, root=root, table=replace(self.options.table, test_file=test_file))
        return self.model_copy(update={"dataset": dataset, "options": options})
