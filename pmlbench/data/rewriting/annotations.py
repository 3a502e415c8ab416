"""Changing the labels of COCO-format JSON files."""

import json
from pathlib import Path

import numpy as np

from pmlbench.arrays import Indices
from pmlbench.data.formats.coco import by_id
from pmlbench.text import read_text


def rewrite(paths: list[Path], changes: Indices) -> dict[Path, bytes]:
    """A removed label loses all its annotations in that image. An added one gets an annotation with no box."""
    files = {}
    for path in paths:
        content = json.loads(read_text(path))
        images, categories = ([*by_id(path, content[key], key).values()] for key in ("images", "categories"))
        own, changes = changes[: len(images)], changes[len(images) :]
        removed = {(str(images[row]["id"]), str(categories[label]["id"])) for row, label in np.argwhere(own < 0)}
        annotations = content["annotations"]
        last = max((one["id"] for one in annotations if isinstance(one.get("id"), int)), default=0)
        content["annotations"] = [
            *(one for one in annotations if (str(one["image_id"]), str(one["category_id"])) not in removed),
            *(
                {"id": number, "image_id": images[row]["id"], "category_id": categories[label]["id"]}
                for number, (row, label) in enumerate(np.argwhere(own > 0), last + 1)
            ),
        ]
        files[path] = json.dumps(content).encode()
    return files
