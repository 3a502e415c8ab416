"""Changing the labels of COCO-format JSON files."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from pmlbench.arrays import Indices
from pmlbench.compression import packed_like
from pmlbench.data.formats.coco import by_id, category_ids
from pmlbench.parsing import parse_json
from pmlbench.text import read_text


def rewrite(paths: list[Path], names: tuple[str, ...], changes: Indices) -> dict[Path, bytes]:
    """A removed label loses all its annotations in that image. An added one gets an annotation with no box."""
    files = {}
    for path in paths:
        content = parse_json(read_text(path), path)
        images, ids = [*by_id(path, content["images"], "images").values()], category_ids(path, content)
        part, changes = changes[: len(images)], changes[len(images) :]
        for label in np.flatnonzero(part.any(axis=0)):
            if names[label] not in ids:
                ids[names[label]] = _next_id(content["categories"])
                content["categories"].append({"id": ids[names[label]], "name": names[label]})
        removed = {(str(images[row]["id"]), str(ids[names[label]])) for row, label in np.argwhere(part < 0)}
        annotations = content["annotations"]
        content["annotations"] = [
            *(one for one in annotations if (str(one["image_id"]), str(one["category_id"])) not in removed),
            *(
                {"id": number, "image_id": images[row]["id"], "category_id": ids[names[label]]}
                for number, (row, label) in enumerate(np.argwhere(part > 0), _next_id(annotations))
            ),
        ]
        files[path] = packed_like(path, json.dumps(content).encode())
    return files


def _next_id(items: list[dict[str, Any]]) -> int:
    return 1 + max((item["id"] for item in items if isinstance(item.get("id"), int)), default=0)
