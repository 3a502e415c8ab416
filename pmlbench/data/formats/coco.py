"""COCO-format JSON: which categories each image's annotations name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pmlbench.arrays import Binary
from pmlbench.data.sizes import check_size
from pmlbench.errors import InputError
from pmlbench.parsing import parse_json
from pmlbench.text import read_text, well_formed

_BULKY = ("segmentation", "bbox", "keypoints")


@dataclass(frozen=True, eq=False)
class CocoFile:
    file_names: list[str]  # in the order of the images' ids
    label_names: tuple[str, ...]  # in the order of the categories' ids, which may have gaps
    labels: Binary


def read_coco(path: Path) -> CocoFile:
    """Crowd annotations count, and an image with no annotation is kept."""
    content = parse_json(read_text(path), path, object_hook=_slim)
    try:
        images, ids = by_id(path, content["images"], "images"), category_ids(path, content)
        check_size(path, len(images), len(ids), "labels")
        rows, columns = ({str(key): index for index, key in enumerate(keys)} for keys in (images, ids.values()))
        labels = np.zeros((len(rows), len(columns)), np.int32)
        for annotation in content.get("annotations", ()):
            image, category = str(annotation["image_id"]), str(annotation["category_id"])
            if image not in rows or category not in columns:
                unknown = f"image {image}" if image not in rows else f"category {category}"
                raise InputError(f"{path}: an annotation names {unknown}, which is not listed; list it or remove that.")
            labels[rows[image], columns[category]] = 1
        return CocoFile([str(image["file_name"]) for image in images.values()], tuple(ids), labels)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not in COCO's format ({error!r}); give images with id and file_name, categories with id and "
            "name, and annotations with image_id and category_id."
        ) from None


def category_ids(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    """Return each category's id by its name. Roboflow adds an unused one, which may have the name of another."""
    used, ids = {str(one["category_id"]) for one in content.get("annotations", ())}, dict[str, Any]()
    for key, category in by_id(path, content["categories"], "categories").items():
        if str(ids.get(name := well_formed(str(category["name"])))) not in used:
            ids[name] = category["id"]
        elif key in used:
            raise InputError(f'{path} has more than one label named "{name}"; rename all but one.')
    return ids


def _slim(item: dict[str, Any]) -> dict[str, Any]:
    for key in _BULKY:  # outlines are most of a file, and would take gigabytes
        item.pop(key, None)
    return item


def by_id(path: Path, items: list[dict[str, Any]], what: str) -> dict[str, dict[str, Any]]:
    keyed = {str(item["id"]): item for item in sorted(items, key=lambda item: (len(str(item["id"])), str(item["id"])))}
    if len(keyed) < len(items) or not items:
        raise InputError(f"{path} has no {what}, or two with one id; give each its own id.")
    return keyed
