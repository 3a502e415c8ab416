"""A fitted method together with all that turns a user's raw inputs into its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse

from pmlbench import progress
from pmlbench.arrays import Binary, Floats
from pmlbench.blocks.devices import choose_device
from pmlbench.data.images import ImageFiles, Images
from pmlbench.data.table import Schema
from pmlbench.data.texts import Texts
from pmlbench.data.unlabelled import features_of_frame
from pmlbench.deep.backbones import Backbone
from pmlbench.deep.features import extractor
from pmlbench.deep.inputs import ImageRows
from pmlbench.errors import InputError
from pmlbench.method import Method
from pmlbench.metrics.thresholded import FIXED_THRESHOLD
from pmlbench.protocol.posthoc import Calibration
from pmlbench.protocol.preprocessing import dense
from pmlbench.protocol.text_features import SentenceEncoder, TfIdf

_BLOCK_IMAGES, _BLOCK_TEXTS = 256, 4096


@dataclass(frozen=True, eq=False)
class TablePreparation:
    schema: Schema
    scaler: Callable[[Floats], Any]

    def blocks(self, features: Any, method: Method) -> Iterator[Any]:
        width = self.schema.width
        features = features_of_frame(features, self.schema) if hasattr(features, "columns") else features
        try:
            rows = features.astype(np.float64) if issparse(features) else np.asarray(features, np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"the model takes a matrix of numbers ({error}); give a data frame with the file's columns."
            ) from error
        if rows.ndim != 2 or rows.shape[1] != width:
            raise InputError(f"features have shape {rows.shape}, but the model takes {width} a row; give the same.")
        yield _as_taken(self.scaler(rows), method)


@dataclass(frozen=True, eq=False)
class TextPreparation:
    column: str
    encoder: TfIdf | SentenceEncoder

    def blocks(self, texts: Any, method: Method) -> Iterator[Any]:
        if hasattr(texts, "columns"):
            if self.column not in texts.columns:
                raise InputError(f'the data frame has no column "{self.column}"; give that column, or a list of texts.')
            texts = texts[self.column]
        texts = [texts] if isinstance(texts, str) else list(texts.strings if isinstance(texts, Texts) else texts)
        if not texts or not all(isinstance(text, str) for text in texts):
            raise InputError("the model takes texts; give a list of strings.")
        encode: Callable[[Sequence[str]], Any] = self.encoder
        if isinstance(self.encoder, SentenceEncoder):
            encode = partial(self.encoder, device=str(choose_device(method.device)))
        for start in range(0, len(texts), _BLOCK_TEXTS):
            yield _as_taken(encode(texts[start : start + _BLOCK_TEXTS]), method)


def _as_taken(features: Any, method: Method) -> Any:
    return features if getattr(method, "accepts_sparse", True) else dense(features)  # a pipeline sees to it itself


@dataclass(frozen=True, eq=False)
class ImagePreparation:
    backbone: Backbone
    grid: int | None  # None where the backbone was fine-tuned, and is a part of the method

    def blocks(self, images: Any, method: Method) -> Iterator[Any]:
        images = _as_images(images)
        extract = extractor(images, self.backbone, self.grid or 1, choose_device(method.device))
        with progress.task("Scoring images", len(images)) as advance:
            for start in range(0, len(images), _BLOCK_IMAGES):
                rows = range(start, min(start + _BLOCK_IMAGES, len(images)))
                if self.grid is None:
                    yield ImageRows(images.read(rows, self.backbone.image_size), self.backbone)
                elif method.takes == "tokens":
                    yield extract(rows).astype(np.float32)
                else:
                    yield extract(rows).mean(axis=1, dtype=np.float32)
                advance(len(rows))


def _as_images(images: Any) -> Images:
    if isinstance(images, Images):
        return images
    paths = [images] if isinstance(images, str | Path) else list(images)
    if not paths or not all(isinstance(path, str | Path) for path in paths):
        raise InputError("the model takes images; give a list of their paths.")
    return ImageFiles([Path(path) for path in paths])


@dataclass(frozen=True, eq=False)
class Model:
    """What `pmlbench fit` makes.

    It takes a data frame with its file's columns, rows [n, d] as `read_table` gives them, texts, or images' paths.
    """

    method: Method
    label_names: Sequence[str]
    preparation: TablePreparation | TextPreparation | ImagePreparation
    calibration: Calibration | None = None  # it then gives the probabilities, in place of the method

    def decision_function(self, inputs: Any) -> Floats:
        """Return scores [n, C]."""
        return self._apply("decision_function", inputs)

    def predict_proba(self, inputs: Any) -> Floats:
        """Return probabilities [n, C]."""
        if self.calibration:
            return self.calibration(self.decision_function(inputs))
        return self._apply("predict_proba", inputs)

    def predict(self, inputs: Any) -> Binary:
        """Return 1 for each label that the method predicts, else 0."""
        if self.calibration:
            return (self.predict_proba(inputs) >= FIXED_THRESHOLD).astype(np.int32)
        return self._apply("predict", inputs)

    def _apply(self, name: str, inputs: Any) -> Any:
        blocks = self.preparation.blocks(inputs, self.method)
        return np.concatenate([getattr(self.method, name)(block) for block in blocks])
