"""PASCAL VOC 2007: train on trainval, score on test."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pmlbench.data.dataset import Dataset
from pmlbench.data.images import ImageFiles
from pmlbench.data.sources import DataOptions, Source, register_dataset
from pmlbench.errors import InputError

CLASSES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor",
)  # fmt: skip

# The marks in ImageSets/Main/<class>_<split>.txt.
PRESENT, ONLY_DIFFICULT, ABSENT = 1, 0, -1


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

    def load(self, options: DataOptions) -> Dataset:
        folder = self.locate(options)
        train_ids, train_marks = _read_split(folder, "trainval")
        test_ids, test_marks = _read_split(folder, "test")
        if shared := sorted(set(train_ids) & set(test_ids)):
            raise InputError(
                f"{folder / self.landmark}: image {shared[0]} is in both trainval.txt and test.txt "
                f"({len(shared)} in all); restore the official lists."
            )
        paths = [folder / "JPEGImages" / f"{image}.jpg" for image in train_ids + test_ids]
        if missing := [path for path in paths if not path.is_file()]:
            raise InputError(f"{missing[0]} is missing ({len(missing)} in all); unpack both VOC archives.")
        marks = np.concatenate([train_marks, test_marks])
        official = options.difficult == "ignore"
        return Dataset(
            name=f"{self.name}-official" if official else self.name,
            inputs=ImageFiles(paths),
            label_names=CLASSES,
            labels=(marks == PRESENT if official else marks != ABSENT).astype(np.int32),
            ignored=(marks == ONLY_DIFFICULT).astype(np.int32) if official else None,
            test_rows=np.arange(len(train_ids), len(paths)),
        )


def _read_split(folder: Path, split: str) -> tuple[list[str], NDArray[np.int32]]:
    """Return a split's image ids, and their marks [n, C]."""
    lists = folder / "ImageSets" / "Main"
    ids = [fields[0] for _, fields in _lines(lists / f"{split}.txt")]
    return ids, np.array([_read_marks(lists / f"{name}_{split}.txt", ids) for name in CLASSES], np.int32).T


def _read_marks(path: Path, ids: list[str]) -> list[int]:
    marks = {}
    for number, fields in _lines(path):
        if fields[1:] not in (["1"], ["0"], ["-1"]):
            raise InputError(f"{path}, line {number}: expected an image id and 1, 0 or -1; correct that line.")
        marks[fields[0]] = int(fields[1])
    if unmarked := [image for image in ids if image not in marks]:
        raise InputError(f"{path} has no line for image {unmarked[0]}; restore the official file.")
    return [marks[image] for image in ids]


def _lines(path: Path) -> list[tuple[int, list[str]]]:
    if not path.is_file():
        raise InputError(f"{path} is missing; unpack both VOC archives, trainval and test, into one folder.")
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    return [(number, line.split()) for number, line in enumerate(lines, 1) if line.strip()]
