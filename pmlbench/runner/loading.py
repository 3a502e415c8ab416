"""Loading a run's data set and backbone, and turning rows into inputs. A process keeps the latest of each."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pmlbench.arrays import Floats
from pmlbench.data import cache
from pmlbench.data.dataset import Dataset
from pmlbench.data.images import Images
from pmlbench.data.sources import load_dataset
from pmlbench.data.texts import Texts
from pmlbench.data.usable import usable
from pmlbench.deep.backbones import Backbone, load_backbone
from pmlbench.deep.features import cache_key, cached_tokens
from pmlbench.deep.inputs import ImageRows, TokenRows
from pmlbench.method import Method
from pmlbench.protocol.identity import Protocol
from pmlbench.protocol.preprocessing import TableReader, table_reader
from pmlbench.protocol.pretrained_encoders import load_encoder
from pmlbench.protocol.splits import Preprocessing, Reader
from pmlbench.protocol.text_features import SentenceEncoder, TfIdf, fit_tfidf
from pmlbench.runner.job import DataLocation

_POOLING_ROWS = 256


def dataset(location: DataLocation) -> Dataset:
    return _dataset(location.model_dump_json(include={"dataset", "options"}))


@lru_cache(maxsize=1)
def _dataset(key: str) -> Dataset:
    location = DataLocation.model_validate_json(key)
    return usable(load_dataset(location.dataset, location.options), skip_broken=location.options.skip_broken)


def backbone(location: DataLocation, image_size: int | None) -> Backbone:
    return _backbone(location.backbone, image_size, location.normalization)


_backbone = lru_cache(maxsize=2)(load_backbone)


def forget() -> None:
    """Drop what is kept, so that files are read afresh."""
    _dataset.cache_clear()
    _backbone.cache_clear()
    _tfidf.cache_clear()
    load_encoder.cache_clear()


def preprocessing(
    location: DataLocation, protocol: Protocol, method: type[Method], device: torch.device
) -> Preprocessing:
    """Return what turns rows of the data set into a method's inputs. Any cache that it needs is built.

    `Method` itself stands for one that takes dense feature rows.
    """
    source, takes, sparse = dataset(location).inputs, method.takes, method.accepts_sparse
    if isinstance(source, Texts):
        if protocol.text_features is None:
            return lambda rows: TableReader(source, _tfidf(source, tuple(rows.tolist())), sparse)
        embeddings = SentenceEncoder.of(protocol.text_features, location.text_encoder).cached(source, str(device))
        return lambda _: TableReader(embeddings, np.asarray)
    if not isinstance(source, Images):
        scaling = method.authors_scaling or protocol.scaling or "none"
        return lambda rows: table_reader(source, rows, scaling, keep_sparse=sparse)
    reader = _image_reader(source, backbone(location, protocol.image_size), protocol, takes, device)
    return lambda _: reader  # a backbone is fitted on none of the rows


@lru_cache(maxsize=2)  # a seed's runs come one after another, and a refit has other rows
def _tfidf(texts: Texts, rows: tuple[int, ...]) -> TfIdf:
    return fit_tfidf(texts[np.array(rows)])


def _image_reader(images: Images, network: Backbone, protocol: Protocol, takes: str, device: torch.device) -> Reader:
    if takes == "tokens" and protocol.track == "finetune":
        return ImageRows(images.decoded(network.image_size), network).__getitem__
    tokens = cached_tokens(images, network, protocol.grid or 1, device)
    if takes == "tokens":
        return TokenRows(tokens).__getitem__
    pooled = _pooled(tokens, cache_key(images, network, protocol.grid or 1))
    return lambda rows: np.asarray(pooled[rows])


def _pooled(tokens: NDArray[np.float16], key: dict[str, Any]) -> Floats:
    return cache.array(
        "pooled",
        key,
        shape=(len(tokens), tokens.shape[2]),
        dtype=np.float32,
        compute=lambda rows: tokens[rows.start : rows.stop].mean(axis=1, dtype=np.float32),
        block_rows=_POOLING_ROWS,
    )
