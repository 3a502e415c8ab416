"""PASCAL VOC 2007: train on trainval, score on test."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from pmlbench.data.dataset import Dataset
from pmlbench.data.images import ImageFiles
from pmlbench.data.lists import by_id, lines
from pmlbench.data.sources import Archive, DataOptions, Source, register_dataset
from pmlbench.errors import InputError

CLASSES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor",
)  # fmt: skip

# The marks in ImageSets/Main/<class>_<split>.txt.
PRESENT, ONLY_DIFFICULT, ABSENT = 1, 0, -1
_SITE = "https://thor.robots.ox.ac.uk/pascal/VOC/voc2007"


@register_dataset("voc2007")
class VOC2007(Source):
    """20 object classes. A difficult object counts as present, as in the PML-CD paper."""

    citation = (
        "Everingham, Van Gool, Williams, Winn and Zisserman, "
        '"The PASCAL Visual Object Classes (VOC) Challenge", IJCV 2010'
    )
    licence = "The photographs remain under Flickr's terms of use."
    folder = "VOCdevkit/VOC2007"
    landmark = "ImageSets/Main"
    archives = (
        Archive(f"{_SITE}/VOCtrainval_06-Nov-2007.tar", "md5:c52e279531787c972589f7e41ab4ae64"),
        Archive(f"{_SITE}/VOCtest_06-Nov-2007.tar", "md5:b6e924de25625d8de591ea690078ad9f"),
    )

    def load(self, options: DataOptions) -> Dataset:
        folder = self.locate(options)
        files, obstacles = self.present(
            folder, {split: f"{self.landmark}/{split}.txt" for split in ("trainval", "test")}
        )
        ids = {split: [line.split()[0] for _, line in lines(path)] for split, path in files.items()}
        listed = all((folder / self.landmark / f"{name}_{split}.txt").exists() for name in CLASSES for split in ids)
        read = _marks_from_lists if listed or not (folder / "Annotations").is_dir() else _marks_from_xml
        marks = np.concatenate([read(folder, split, own) for split, own in ids.items()])
        official = options.difficult == "ignore"
        return Dataset(
            name=f"{self.name}-official" if official else self.name,
            inputs=ImageFiles([folder / "JPEGImages" / f"{image}.jpg" for own in ids.values() for image in own]),
            label_names=CLASSES,
            labels=(marks == PRESENT if official else marks != ABSENT).astype(np.int32),
            ignored=(marks == ONLY_DIFFICULT).astype(np.int32) if official else None,
            test_rows=np.arange(len(ids.get("trainval", ())), len(marks)),
            reading=(f"labels from the {'class lists' if read is _marks_from_lists else 'XML annotations'}",),
            obstacles=obstacles,
        )


def _marks_from_lists(folder: Path, split: str, ids: list[str]) -> NDArray[np.int32]:
    marks = np.empty((len(ids), len(CLASSES)), np.int32)
    for column, name in enumerate(CLASSES):
        path = folder / VOC2007.landmark / f"{name}_{split}.txt"
        listed = by_id(path)
        if unmarked := [image for image in ids if listed.get(image) not in ("1", "0", "-1")]:
            raise InputError(f"{path} does not mark image {unmarked[0]} with 1, 0 or -1; restore the official file.")
        marks[:, column] = [int(listed[image]) for image in ids]
    return marks


def _marks_from_xml(folder: Path, split: str, ids: list[str]) -> NDArray[np.int32]:
    marks = np.full((len(ids), len(CLASSES)), ABSENT, np.int32)
    for row, image in enumerate(ids):
        path = folder / "Annotations" / f"{image}.xml"
        try:
            objects = ElementTree.parse(path).getroot().findall("object")  # parts and owners have names too
        except (OSError, ElementTree.ParseError) as error:
            raise InputError(f"{path} of {split} cannot be read ({error}); restore the official file.") from None
        for item in objects:
            name = item.findtext("name", "").strip().lower()
            if name not in CLASSES:
                raise InputError(f'{path} has an object "{name}", which is no VOC class; restore the official file.')
            mark = ONLY_DIFFICULT if item.findtext("difficult", "0").strip() == "1" else PRESENT
            marks[row, CLASSES.index(name)] = max(marks[row, CLASSES.index(name)], mark)
    return marks
