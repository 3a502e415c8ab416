"""Made-up tables, texts and images for the matrix, as a user's files. No default was chosen on them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

KINDS = ("table", "texts", "images")
SIZES = {"usual": (1, 1, 1), "rows": (10, 1, 1), "features": (1, 10, 1), "labels": (1, 1, 10)}
ROWS, COLUMNS, WORDS, VOCABULARY, LABELS = 600, 60, 20, 2000, 8


class Input(NamedTuple):
    file: Path
    flags: dict  # that read the file
    inputs: object  # as a saved model takes them
    labels: np.ndarray


def write_input(folder, kind, size):
    more_rows, more_features, more_labels = SIZES[size]
    draws, count = np.random.default_rng(0), LABELS * more_labels
    labels = draws.random((ROWS * more_rows, count)) < 2 / count
    columns, flags, inputs = {"table": _table, "texts": _texts, "images": _images}[kind](
        folder, labels, more_features, draws
    )
    names = ["|".join(f"label{label}" for label in np.flatnonzero(row)) for row in labels]
    pd.DataFrame(columns | {"labels": names}).to_csv(folder / "data.csv", index=False)
    return Input(folder / "data.csv", flags, inputs, labels.astype(np.int32))


def _signal(labels, width, draws):
    """Each label adds a direction of its own to noise, so that the rows are neither separable nor hopeless."""
    return labels @ draws.normal(size=(labels.shape[1], width)) * 2 / width**0.5 + draws.normal(
        size=(len(labels), width)
    )


def _table(_, labels, more, draws):
    features = _signal(labels, COLUMNS * more, draws).round(4)
    return {f"x{index}": column for index, column in enumerate(features.T)}, {}, features


def _texts(_, labels, more, draws):
    """Words follow Zipf's law. Each of a row's labels adds a few that are typical of it."""
    chances = 1 / np.arange(1, VOCABULARY * more + 1)
    common = draws.choice(len(chances), (len(labels), WORDS * more), p=chances / chances.sum())
    typical = draws.integers(len(chances), size=(labels.shape[1], 30))
    texts = [
        " ".join(f"w{word}" for word in [*words, *typical[row][:, draws.integers(30, size=2)].ravel()])
        for words, row in zip(common, labels, strict=True)
    ]
    return {"text": texts}, {"text": "text"}, texts


def _images(folder, labels, more, draws):
    """Each label adds a texture. More features are nine times the tokens."""
    grid = 2 if more == 1 else 6
    textures = np.tile(_signal(labels, 64, draws).reshape(-1, 8, 8), (1, grid, grid))
    pixels = 128 + 25 * (textures + draws.normal(size=textures.shape))
    paths = [folder / f"{row}.png" for row in range(len(labels))]
    for path, image in zip(paths, pixels.clip(0, 255).astype(np.uint8), strict=True):
        Image.fromarray(image).save(path)
    flags = {"backbone": "random-patches", "image_size": 8 * grid, "track": "frozen", "grid": grid}
    return {"image": [path.name for path in paths]}, flags, paths
