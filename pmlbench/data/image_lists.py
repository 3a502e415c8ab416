"""Images with a file of their labels: a table that names them, or COCO-format JSON."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pmlbench.arrays import Binary, Indices
from pmlbench.compression import suffix_of
from pmlbench.data.dataset import Dataset
from pmlbench.data.formats import records, spreadsheet
from pmlbench.data.formats.annotation import annotate, is_id, undropped
from pmlbench.data.formats.cells import Place, is_image_name, is_number
from pmlbench.data.formats.coco import read_coco
from pmlbench.data.formats.image_cells import find_images
from pmlbench.data.formats.rewriting import annotations
from pmlbench.data.groups import numbers_of
from pmlbench.data.image_search import Finder, files_under
from pmlbench.data.images import Embedded, EncodedImages, ImageFiles, images_of, opens_as_image
from pmlbench.data.table import Rewrite, TableOptions, UnlabelledTestError
from pmlbench.data.usable import only_images
from pmlbench.errors import InputError
from pmlbench.text import abridged, counted

logger = logging.getLogger(__name__)


def is_coco(path: Path) -> bool:
    return suffix_of(path) == ".json" and records.kind_of(path) is None


def list_images(path: Path, options: TableOptions) -> dict[str, Path | Embedded]:
    """Return images by name, with no need of labels: one file, all under a folder, or those that a file lists."""
    found: dict[str, Path | Embedded] = {}
    if path.is_dir():
        files = {file.relative_to(path).as_posix(): file for file in files_under(path)}
        found = {name: file for name, file in files.items() if is_image_name(name) or opens_as_image(file)}
        if found and (others := [name for name in files if name not in found]):
            logger.warning(
                "Leaving out %s in %s, as no image: %s.", counted(len(others), "file"), path, abridged(others)
            )
    elif is_image_name(path.name) or opens_as_image(path):
        found = {path.name: path}
    elif is_coco(path):
        find = Finder(path, path.parent)
        found = {name: find(name) for name in read_coco(path).file_names}
    else:
        sheet = spreadsheet.read([path], options)
        for problem in sheet.problems:
            logger.warning("%s: %s", path, problem)
        if listing := _listing(sheet, path.parent, options):
            found = dict(zip(listing.names, listing.sources, strict=True))
    if not found:
        raise InputError(f"{path} holds or lists no image, but the model takes images; give a folder of them.")
    return found


class _Listing(NamedTuple):
    """A table's column of images, with a name and a source for each row."""

    column: int
    names: list[str]
    sources: list[Path | Embedded]


def from_table(name: str, paths: list[Path], folder: Path, options: TableOptions, difficult: str) -> Dataset | None:
    """Return None if the table neither names nor holds images."""
    sheet = spreadsheet.read(paths, options)
    if (listing := _listing(sheet, folder, options)) is None:
        return None
    column, names, sources = listing
    annotation = annotate(paths[0], sheet, options, input_column=column, difficult=difficult)
    if "" in names:
        raise InputError(f"{sheet.place(column)(names.index(''))}: found nothing; name that row's image.")
    is_present = (isinstance(source, Embedded) or source.is_file() for source in sources)
    if any(is_number(sheet.rows[0][index]) for index in annotation.rest) and not any(is_present):
        return None  # features that were extracted from images kept elsewhere
    unused = [sheet.names[index] for index in annotation.rest]
    dataset = Dataset(
        name=name,
        inputs=(images := images_of(sources)),
        ignored=annotation.ignored,
        reading=(*sheet.reading, f'images: "{sheet.names[column]}"', *[f"unused: {abridged(unused)}"] * bool(unused)),
        problems=tuple(sheet.problems),
        **replace(annotation, row_names=tuple(names)).fields(),
    )
    return _one_row_an_image(dataset, images, sheet.place(column))


def _listing(sheet: spreadsheet.Spreadsheet, folder: Path, options: TableOptions) -> _Listing | None:
    finders = {path: Finder(path, folder) for path in sheet.files}
    first, finds = next(iter(finders)), [finders[path] for path, _ in sheet.lines]
    among = undropped(first, sheet, options)
    if held := find_images(sheet, among):
        (column, cells), place = held, sheet.place(held[0])
        sources: list[Path | Embedded] = [
            find(cell.path) if cell.path and cell.content is None else Embedded(place(row), cell.content)
            for row, (cell, find) in enumerate(zip(cells, finds, strict=True))
        ]
        return _Listing(column, _names_of_held(sheet, among, [cell.path for cell in cells]), sources)
    training = sheet.part(range(sheet.first_test_row or len(sheet.rows)))
    if (named := _image_column(first, training, among, finders[first])) is None:
        return None
    names = sheet.cells(named)
    return _Listing(named, names, [find(name) for name, find in zip(names, finds, strict=True)])


def _names_of_held(sheet: spreadsheet.Spreadsheet, among: dict[int, str], paths: list[str]) -> list[str]:
    """Name the images by their paths or by an id, if those tell all rows apart, and else by their numbers."""
    choices = [paths, *(sheet.cells(column) for column in among if is_id(sheet, column))]
    distinct = (names for names in choices if len(set(names) - {""}) == len(paths))
    return next(distinct, [str(row) for row in range(1, len(paths) + 1)])


def _image_column(path: Path, sheet: spreadsheet.Spreadsheet, names: dict[int, str], find: Finder) -> int | None:
    for column in names:
        if 2 * sum(map(is_image_name, sheet.cells(column))) > len(sheet.rows):
            return column

    def names_files(column: int) -> bool:  # which may lack their suffix
        cells = set(sheet.cells(column))
        return len(cells) > min(2, len(sheet.rows) - 1) and all(find(cell).is_file() for cell in sorted(cells)[:5])

    fitting = list(filter(names_files, names))
    fitting = [column for column in fitting if names[column]] or fitting  # pandas' index has no name
    if len(fitting) > 1:
        both = " and ".join(f'"{names[column]}"' for column in fitting[:2])
        raise InputError(f"{path}: both {both} could name the images; leave one out with --drop.")
    return next(iter(fitting), None)


def _one_row_an_image(dataset: Dataset, images: EncodedImages, place: Place) -> Dataset:
    """Join the rows of a file that has one for each image and label. An image in both splits stays, to be refused."""
    tested = np.isin(np.arange(len(images)), [] if dataset.test_rows is None else dataset.test_rows)
    rows = numbers_of(zip(images.sources, tested, strict=True))
    firsts = np.unique(rows, return_index=True)[1]
    if len(firsts) == len(images):
        return dataset
    if (groups := dataset.groups) is not None and len(odd := np.flatnonzero(groups != groups[firsts][rows])):
        raise InputError(f"{place(odd[0])}: an earlier row has this image in another group; give it one group.")

    def joined(matrix: Binary | None, rows: Indices) -> Binary | None:
        if matrix is None:
            return None
        union = np.zeros((rows.max() + 1, matrix.shape[1]), np.int32)
        np.maximum.at(union, rows, matrix)
        return union[rows]

    def rewrite_joined(rewrite: Rewrite, changes: Indices) -> dict[Path, bytes]:
        spread = changes[rows].clip(max=0)
        spread[firsts] = changes  # a label is added to an image's first row, and removed from all
        return rewrite(spread)

    note = f"{len(images)} rows name {len(firsts)} images; each has the labels of all its rows."
    dataset = replace(
        dataset,
        rewrite=dataset.rewrite and partial(rewrite_joined, dataset.rewrite),
        labels=joined(dataset.labels, rows),
        candidates=joined(dataset.candidates, rows),
        ignored=joined(dataset.ignored, rows),
        test_labels=joined(dataset.test_labels, rows[tested]),
        problems=(*dataset.problems, note),
    )
    return only_images(dataset, images, firsts)


def from_coco(name: str, paths: list[Path], folder: Path) -> Dataset:
    """Categories match by name, since tools number them anew in each file."""
    files = {path: read_coco(path) for path in paths}
    if not files[paths[0]].labels.any():
        raise InputError(f"{paths[0]} has no annotations; give a file that has.")
    if len(paths) > 1 and not files[paths[1]].labels.any():
        raise UnlabelledTestError(paths[1])
    names = tuple(dict.fromkeys(label for file in files.values() for label in file.label_names))
    blocks, images, problems = [], list[Path](), []
    for path, file in files.items():
        blocks.append(np.zeros((len(file.labels), len(names)), np.int32))
        blocks[-1][:, [*map(names.index, file.label_names)]] = file.labels
        images += map(Finder(path, folder), file.file_names)
        if lacking := [label for label in names if label not in file.label_names]:
            problems.append(f"{path.name} lacks the categories {abridged(lacking)}, which count as absent there.")
    return Dataset(
        name=name,
        inputs=ImageFiles(images),
        label_names=names,
        labels=np.concatenate(blocks),
        row_names=tuple(image for file in files.values() for image in file.file_names),
        rewrite=partial(annotations.rewrite, paths, names),
        test_rows=np.arange(len(blocks[0]), len(images)) if len(files) > 1 else None,
        reading=("COCO-format JSON",),
        problems=tuple(problems),
    )
