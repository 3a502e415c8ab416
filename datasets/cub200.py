"""Caltech-UCSD Birds 200-2011, labelled with its attributes and not its species."""

from pathlib import Path

import numpy as np

from pmlbench.arrays import Binary
from pmlbench.data.citations import cite
from pmlbench.data.dataset import Dataset
from pmlbench.data.images import ImageFiles
from pmlbench.data.lists import by_id, lines
from pmlbench.data.sources import Archive, DataOptions, Source, register_dataset
from pmlbench.errors import InputError

TRAINING, TEST = "1", "0"  # the flags of train_test_split.txt


@register_dataset("cub200")
class CUB200(Source):
    """312 attributes of birds. An attribute counts whatever its labeller's certainty, as in the PML-CD paper."""

    title, domain = "CUB-200", "images"
    rule = "The official split. The labels are the attributes that Mechanical Turk workers gave, not the species."
    citation, bibtex = cite(
        "wah2011caltech",
        "Wah, C. and Branson, S. and Welinder, P. and Perona, P. and Belongie, S.",
        "The Caltech-UCSD Birds-200-2011 Dataset",
        "California Institute of Technology",
        2011,
        "misc",
    )
    licence = "For non-commercial research."
    folder = "CUB_200_2011"
    landmark = "images.txt"
    archives = (
        Archive(
            "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz",
            "md5:97eceeb196236b17998738112f37df78",
            1_150_585_339,
        ),
    )

    def load(self, options: DataOptions) -> Dataset:
        folder = self.locate(options)
        images, flags = by_id(folder / "images.txt"), by_id(folder / "train_test_split.txt")
        if unsplit := [image for image in images if flags.get(image) not in (TRAINING, TEST)]:
            raise InputError(f"{folder}/train_test_split.txt has no 0 or 1 for image {unsplit[0]}; restore that file.")
        places = [place / "attributes.txt" for place in (folder / "..", folder, folder / "attributes")]
        attributes = by_id(next((path for path in places if path.exists()), places[0]))  # it unpacks beside the folder
        return Dataset(
            name=self.name,
            inputs=ImageFiles([folder / "images" / name for name in images.values()]),
            label_names=tuple(attributes.values()),
            labels=_presence(folder / "attributes" / "image_attribute_labels.txt", list(images), list(attributes)),
            test_rows=np.flatnonzero([flags[image] == TEST for image in images]),
        )


def _presence(path: Path, images: list[str], attributes: list[str]) -> Binary:
    rows, columns = ({key: index for index, key in enumerate(keys)} for keys in (images, attributes))
    labels = np.full((len(rows), len(columns)), -1, np.int32)
    for place, line in lines(path):
        image, attribute, present, *_ = *line.split(), "", ""  # some official lines have a field too many
        if attribute not in columns or present not in ("0", "1"):
            raise InputError(f"{place}: expected an image, an attribute and 0 or 1; restore the official file.")
        if image in rows:
            labels[rows[image], columns[attribute]] = int(present)
    if (labels < 0).any():
        row, column = np.argwhere(labels < 0)[0]
        raise InputError(f"{path} has no line for image {images[row]}, attribute {attributes[column]}; restore it.")
    return labels
