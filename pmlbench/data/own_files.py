"""Loading a data set from a path: a table, or images with a file of their labels."""

from dataclasses import replace
from pathlib import Path

from pmlbench.compression import suffix_of
from pmlbench.data import audit_endings, image_lists
from pmlbench.data.dataset import Dataset
from pmlbench.data.formats import containers, read_table, records
from pmlbench.data.formats.image_cells import holds_images
from pmlbench.data.formats.split_files import TEST, VALIDATION, beside, read_splits, with_test_file
from pmlbench.data.image_search import unlisted
from pmlbench.data.images import image_suffixes
from pmlbench.data.table import TableOptions
from pmlbench.errors import InputError
from pmlbench.text import read_text

_LABEL_FILES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".arff", ".mat", ".npz")
_SAMPLED_CHARACTERS, _SAMPLED_ROWS = 100_000, 10


def load_path(path: Path, options: TableOptions, difficult: str = "present") -> Dataset:
    folder = path if path.is_dir() else None
    file, test_file = _label_files(folder) if folder else (path, None)
    test_was_named, options = options.test_file is not None, replace(options, test_file=options.test_file or test_file)
    name, paths = with_test_file(file, options.test_file)
    name, root = folder.resolve().name if folder else name, folder or path.parent

    def read_images(files: list[Path]) -> Dataset | None:
        if image_lists.is_coco(file):
            if options.group is not None:
                raise InputError(f"{file} is COCO-format JSON, and has no column of groups; leave out --group.")
            return image_lists.from_coco(name, files, root)
        return image_lists.from_table(name, files, root, options, difficult) if _may_list_images(file, folder) else None

    if options.text is None and (data := read_splits(read_images, paths, test_was_named=test_was_named)):
        return replace(data, files=tuple(paths), problems=(*data.problems, *unlisted(data.inputs, folder)))
    values = dict(vars(replace(read_table(file, **vars(options), sparse=True), name=name)))
    return Dataset(inputs=values.pop("features"), files=tuple(paths), **values)


def _label_files(folder: Path) -> tuple[Path, Path | None]:
    """Return a folder's label file. If that lies in train/, also return the file of the same name in test/."""
    found = _tables_in(folder, folder / "annotations") or _tables_in(folder / "train")
    found = found or [path for path in sorted(folder.glob("[!.]*.txt")) if _may_list_images(path, None)]
    others = {other for path in found for other in beside(path, *TEST, *VALIDATION)} | _audit_lists(folder)
    if len(found := [path for path in found if path not in others]) != 1:
        seen = f"several ({', '.join(path.name for path in found[:3])})" if found else "none"
        raise InputError(f"{folder} should hold one CSV or JSON file of labels, but has {seen}; give that file's path.")
    test_file = folder / "test" / found[0].name
    return found[0], test_file if found[0].parent == folder / "train" and test_file.is_file() else None


def _tables_in(*folders: Path) -> list[Path]:
    return [path for folder in folders for path in sorted(folder.glob("[!.]*")) if suffix_of(path) in _LABEL_FILES]


def _audit_lists(folder: Path) -> set[Path]:
    stems = [path.name.removesuffix(audit_endings.MISSING) for path in folder.glob(f"*{audit_endings.MISSING}")]
    reported = [stem for stem in stems if (folder / f"{stem}{audit_endings.PAGE}").exists()]
    lists = {folder / f"{stem}{ending}" for stem in reported for ending in audit_endings.LISTS}
    return lists | set(folder.glob(f"*{audit_endings.VERDICTS}"))


def _may_list_images(path: Path, folder: Path | None) -> bool:
    if containers.is_container(path) or suffix_of(path) == ".arff":
        return False
    if folder is not None:
        return True
    if records.kind_of(path) == records.PARQUET:
        table = records.read_parquet(path)
        if any(map(holds_images, table.columns)):
            return True
        start = str(table.slice(0, _SAMPLED_ROWS).to_pydict()).lower()
    else:
        start = read_text(path)[:_SAMPLED_CHARACTERS].lower()
    return any(suffix in start for suffix in image_suffixes())
