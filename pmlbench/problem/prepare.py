"""The one way from data to a `Split`. Nothing else decides a method's rows, candidates or inputs."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from pmlbench.arrays import Indices
from pmlbench.data import cache
from pmlbench.data.images import Images
from pmlbench.data.texts import Texts
from pmlbench.deep.backbones import Backbone
from pmlbench.deep.features import cache_key, cached_tokens
from pmlbench.deep.inputs import ImageRows, TokenRows
from pmlbench.hyperparameters import Scaling
from pmlbench.method import Method
from pmlbench.problem.loader import Loader
from pmlbench.problem.ref import DataRef
from pmlbench.protocol.identity import Problem, Protocol
from pmlbench.protocol.noise import draw_candidates
from pmlbench.protocol.preprocessing import TableReader, table_reader
from pmlbench.protocol.splits import Reader, Split, Truth, groups_of, hold_out, train_and_test
from pmlbench.protocol.text_features import SentenceEncoder, fit_tfidf

_POOLING_ROWS = 256


class Form(NamedTuple):
    """The form in which a method takes its inputs. By default, dense feature rows."""

    tokens: bool = False
    sparse: bool = False
    scaling: Scaling | None = None  # of a table, in place of the protocol's

    @classmethod
    def of(cls, method: type[Method]) -> "Form":
        return cls(method.takes == "tokens", method.accepts_sparse, method.authors_scaling)


@dataclass(frozen=True, kw_only=True)
class OwnCandidates:
    """Stands for a problem where a user's candidates are learnt from as they are, and no row is tested."""

    with_test_rows: bool = False  # whether the rows of an official test split are used too
    validates: bool = False


def prepare(
    loader: Loader,
    ref: DataRef,
    problem: Problem | OwnCandidates,
    protocol: Protocol,
    seed: int,
    form: Form = Form(),  # noqa: B008  # it is a tuple
    device: torch.device | str = "cpu",
) -> tuple[Split, Truth]:
    """Return one seed's split, and the truth about it. No input is read, and no cache built, until the split is asked.

    A backbone or a text encoder computes on `device`.
    """
    data = loader.dataset(ref)
    if isinstance(problem, Problem):
        groups, validates = groups_of(data, problem), protocol.selection != "test"
        train, test = train_and_test(data, seed, problem.folds, groups)
        candidates, test_labels = draw_candidates(data, train, problem.noise, seed), data.labels_of_test(test)
    else:
        groups, validates, test = data.together, problem.validates, np.arange(0)
        left_out = test if problem.with_test_rows or data.test_rows is None else data.test_rows
        train = np.setdiff1d(np.arange(len(data)), left_out)
        candidates, test_labels = data.offered[train], data.offered[test]
    fit, validation = hold_out(len(train), seed, groups[train]) if validates else (np.arange(len(train)), np.arange(0))
    split = Split(
        rows=train,
        candidates=candidates,
        fit=fit,
        validation=validation,
        groups=groups[train],
        label_names=data.label_names,
        preprocessing=partial(fitted_reader, loader, ref, protocol, form, torch.device(device)),
    )
    return split, Truth(
        test_rows=test,
        test_labels=test_labels,
        test_ignored=None if data.ignored is None else data.ignored[test],
        train_labels=None if data.labels is None else data.labels[train],
        train_ignored=None if data.ignored is None else data.ignored[train],
    )


def fitted_reader(
    loader: Loader, ref: DataRef, protocol: Protocol, form: Form, device: torch.device, rows: Indices
) -> Reader:
    """Return what turns rows of the data set into inputs. Scaling and TF-IDF are fitted on `rows`."""
    source = loader.dataset(ref).inputs
    if isinstance(source, Images):
        backbone = loader.backbone(ref, protocol.image_size)
        if backbone.pooling != protocol.pooling:  # a recorded run may have taken the mean of a transformer's patches
            backbone = replace(backbone, pooling=protocol.pooling)
        return _image_reader(source, backbone, protocol, form, device)
    if not isinstance(source, Texts):
        return table_reader(source, rows, form.scaling or protocol.scaling or "none", keep_sparse=form.sparse)
    if protocol.text_features is None:
        return TableReader(source.counts, fit_tfidf(source.counts[rows]), form.sparse)
    encoder = SentenceEncoder.of(protocol.text_features, ref.text_encoder)
    return TableReader(encoder.cached(source, str(device)), np.asarray)


def _image_reader(images: Images, network: Backbone, protocol: Protocol, form: Form, device: torch.device) -> Reader:
    if form.tokens and protocol.track == "finetune":
        return ImageRows(images.decoded(network.image_size), network).__getitem__
    tokens = cached_tokens(images, network, protocol.grid or 1, device)
    if form.tokens:
        return TokenRows(tokens).__getitem__
    pooled = cache.array(
        "pooled",
        cache_key(images, network, protocol.grid or 1),
        shape=(len(tokens), tokens.shape[2]),
        dtype=np.float32,
        compute=lambda rows: tokens[rows.start : rows.stop].mean(axis=1, dtype=np.float32),
        block_rows=_POOLING_ROWS,
    )
    return lambda rows: np.asarray(pooled[rows])
