"""PASCAL VOC 2007: train on trainval, score on test. Also the resized copy that the published boards use."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from PIL import Image, features

from pmlbench.data.citations import cite
from pmlbench.data.dataset import Dataset
from pmlbench.data.images import ImageFiles, in_threads
from pmlbench.data.lists import by_id, lines
from pmlbench.data.sources import Archive, DataOptions, DerivedSource, Source, register_dataset
from pmlbench.errors import InputError
from pmlbench.files import write_bytes

CLASSES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor",
)  # fmt: skip

# The marks in ImageSets/Main/<class>_<split>.txt.
PRESENT, ONLY_DIFFICULT, ABSENT = 1, 0, -1
_SITE = "https://thor.robots.ox.ac.uk/pascal/VOC/voc2007"

# The recipe of the resized copy, the Pillow that is known to follow it byte for byte, and the digest of the result.
SIZE, QUALITY, PILLOW = 224, 80, "13.0.0"
DIGEST_224 = "eaf8c22b862407fb1287eac392ad0b36f2aa6b0e6987e90dbbce88267d112803"


@register_dataset("voc2007")
class VOC2007(Source):
    """20 object classes. A difficult object counts as present, as in the PML-CD paper."""

    title, domain, family = "VOC2007", "images", "VOC2007"
    rule = "It trains on trainval and scores on test. With --difficult ignore, no metric counts a difficult object."
    citation, bibtex = cite(
        "everingham2010pascal",
        "Everingham, M. and Van Gool, L. and Williams, C. K. I. and Winn, J. and Zisserman, A.",
        "The PASCAL Visual Object Classes (VOC) Challenge",
        "IJCV",
        2010,
        "article",
    )
    licence = "The photographs remain under Flickr's terms of use."
    folder = "VOCdevkit/VOC2007"
    landmark = "ImageSets/Main"
    archives = (
        Archive(f"{_SITE}/VOCtrainval_06-Nov-2007.tar", "md5:c52e279531787c972589f7e41ab4ae64", 460_032_000),
        Archive(f"{_SITE}/VOCtest_06-Nov-2007.tar", "md5:b6e924de25625d8de591ea690078ad9f", 451_020_800),
    )

    def load(self, options: DataOptions) -> Dataset:
        return self.read(self.locate(options), options)

    def read(self, folder: Path, options: DataOptions) -> Dataset:
        files, obstacles = self.present(
            folder, {split: f"{self.landmark}/{split}.txt" for split in ("trainval", "test")}
        )
        ids = {split: [line.split()[0] for _, line in lines(path)] for split, path in files.items()}
        listed = all((folder / self.landmark / f"{name}_{split}.txt").exists() for name in CLASSES for split in ids)
        read = _marks_from_lists if listed or not (folder / "Annotations").is_dir() else _marks_from_xml
        marks = np.concatenate([read(folder, split, images) for split, images in ids.items()])
        official = options.difficult == "ignore"
        return Dataset(
            name=f"{self.name}-official" if official else self.name,
            inputs=ImageFiles([folder / "JPEGImages" / f"{image}.jpg" for part in ids.values() for image in part]),
            label_names=CLASSES,
            labels=(marks == PRESENT if official else marks != ABSENT).astype(np.int32),
            ignored=(marks == ONLY_DIFFICULT).astype(np.int32) if official else None,
            test_rows=np.arange(len(ids.get("trainval", ())), len(marks)),
            reading=(f"labels from the {'class lists' if read is _marks_from_lists else 'XML annotations'}",),
            obstacles=obstacles,
        )


@register_dataset("voc2007-224")
class VOC2007Resized(VOC2007, DerivedSource):
    """VOC2007 with every image resized to 224 × 224 pixels: the copy that the published boards use."""

    title = "VOC2007-224"
    rule = f"As voc2007. Each image is resized bilinearly, and saved as an optimised JPEG of quality {QUALITY}."
    caveats = ("VOC2007's images were resized to 224 × 224 pixels, so scores do not compare with those of papers.",)
    origin = VOC2007
    yields_to_path = True

    def locate(self, options: DataOptions) -> Path:
        """Return the folder that was made for it, or else voc2007's, if that already is the resized copy."""
        made = options.data_root() / self.name / self.folder
        try:
            folder = made if made.is_dir() else self.origin().locate(options)
        except InputError:
            raise InputError(
                f"{self.name} was not found: there is no {made}; run `pmlbench datasets download {self.name}`, "
                "or set --data-root or PMLBENCH_DATA to the folder that holds it."
            ) from None
        if not self._is_pinned_copy(folder):
            first = f"delete {made.parents[1]}, and " if folder == made else ""
            raise InputError(
                f"{folder} does not have the digest of {self.name}; "
                f"{first}run `pmlbench datasets download {self.name}`, which makes it from the official images."
            )
        return folder

    def make(self, origin: Path, options: DataOptions) -> Path:
        target = options.data_root() / self.name
        if target.exists():
            raise InputError(f"{target} does not hold {self.name}, and is not replaced; delete it or move it away.")
        official = self.read(origin, DataOptions())
        if official.obstacles:
            raise InputError(official.obstacles[0])
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=f".{self.name}.", dir=target.parent) as temporary:
            whole = Path(temporary, self.name)
            for path in (origin / self.landmark).glob("*.txt"):
                write_bytes(whole / self.folder / self.landmark / path.name, path.read_bytes())
            (images := whole / self.folder / "JPEGImages").mkdir()
            in_threads("Resizing images", partial(_resize, images), cast(ImageFiles, official.inputs).paths)
            if not self._is_pinned_copy(whole / self.folder):
                raise InputError(
                    f"resizing {origin} did not give the digest of {self.name}, so the copy was discarded. Either "
                    f"those are not the official files, or this JPEG library (Pillow {features.version('pil')}, "
                    f"libjpeg {features.version('jpg')}) writes other bytes. Run `pip install --force-reinstall "
                    f"--only-binary pillow pillow=={PILLOW}` and try again, or copy the folder {self.name} from "
                    "another machine. Runs on voc2007 work without it, but do not join the published boards."
                )
            whole.rename(target)
        return target / self.folder

    def _is_pinned_copy(self, folder: Path) -> bool:
        dataset = self.read(folder, DataOptions())
        return all(map(Path.is_file, cast(ImageFiles, dataset.inputs).paths)) and dataset.digest == DIGEST_224


def _resize(folder: Path, path: Path) -> None:
    try:
        with Image.open(path) as image:
            resized = image.convert("RGB").resize((SIZE, SIZE), Image.Resampling.BILINEAR)
    except OSError as error:
        raise InputError(f"{path} cannot be read as an image ({error}); restore the official file.") from error
    resized.save(folder / path.name, quality=QUALITY, optimize=True)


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
