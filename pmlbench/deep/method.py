"""The base class of every deep method."""

import inspect
import math
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
import torch
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted
from torch import nn

from pmlbench.arrays import Binary, Floats, Indices, as_binary
from pmlbench.blocks.devices import choose_device, fastest_precision
from pmlbench.blocks.encoders import FeatureTokenizer, one_token
from pmlbench.blocks.heads import (
    ATTENTION_HEADS,
    DecoderHead,
    EncoderAndHead,
    GroupDecoderHead,
    LinearHead,
    Output,
    start_at_prior,
)
from pmlbench.blocks.layers import Linear, TokenNorm
from pmlbench.blocks.losses import weighted_bce
from pmlbench.blocks.seeding import seeded
from pmlbench.data.groups import equal_inputs
from pmlbench.deep.backbones import Backbone
from pmlbench.deep.batches import logits_of
from pmlbench.deep.defaults import SEARCH_SPACE, TABLE_SETTINGS_OFF, by_size, rate_if_wide, recipe, shared_defaults
from pmlbench.deep.hooks import Batch, Epoch, Phase, State, Step, Task, View
from pmlbench.deep.image_defaults import PAPER_SIZES
from pmlbench.deep.inputs import FeatureRows, ImageRows, Inputs, SparseRows, as_inputs
from pmlbench.deep.loop import Loop
from pmlbench.deep.optimization import build_optimizer
from pmlbench.deep.sparse_layer import use_sparse_layer
from pmlbench.deep.stepping import Stepper, encoder_of
from pmlbench.deep.warm_start import WarmStart
from pmlbench.errors import InputError
from pmlbench.hyperparameters import (
    Auto,
    Count,
    Distribution,
    KeyOf,
    NonNegative,
    OptimizerName,
    Positive,
    Precision,
    ProperFraction,
    Schedule,
    Track,
)
from pmlbench.method import ACCELERATORS, Method
from pmlbench.monitor import Monitor
from pmlbench.protocol.splits import hold_out

_MOST_FEATURES = 2**18  # the first layer then takes 0.5 GB, and training keeps several copies of it
_MOSTLY_ZERO, _VERY_SPARSE, _VERY_WIDE = 0.25, 0.02, 4096  # two shares of non-zero entries, and a number of features
_OF_THE_HEAD_ALONE = ("epochs", "patience")  # fine-tuning's values do not suit the warm start

BySize = Literal["by-size"]


class DeepMethod(Method):
    """A method that the shared loop trains, on any track. Most subclasses only write `loss`.

    A hyper-parameter left at "auto" takes its value from `defaults`. During and after `fit`, `settings_` holds
    them all with "auto" filled in.
    """

    takes: ClassVar[Literal["features", "tokens"]] = "tokens"
    accepts_sparse: ClassVar[bool] = True
    accelerators: ClassVar[tuple[str, ...]] = ACCELERATORS
    views: ClassVar[tuple[View, ...]] = ("strong",)  # what each batch holds
    # Each is called with the tokens' width, the number of labels, and any hyper-parameters that it requires by name.
    heads: ClassVar[Mapping[str, Callable[..., nn.Module]]] = {
        "linear": LinearHead,
        "decoder": DecoderHead,
        "ml-decoder": GroupDecoderHead,
    }
    added_later: ClassVar[Mapping[str, Any]] = {
        "patience_from": "phase",
        "token_scale": None,
        "feature_length": None,
        "head_lr": None,
        "warm_start": False,
        "freeze_batch_norm": False,
        **TABLE_SETTINGS_OFF,
    }
    search_space: ClassVar[Mapping[str, Distribution]] = SEARCH_SPACE

    head: Annotated[str, KeyOf("heads")] = "linear"
    width: Count | Auto | None = "auto"  # of a decoder head
    hidden: Count | Auto | None = "auto"  # of a decoder's feed-forward layer
    decoder_dropout: ProperFraction | Auto = "auto"  # inside a decoder head
    table_units: Count | BySize | Auto = "auto"  # of a table's hidden layer; by size, from 128 to 512
    table_tokens: Count | Auto = "auto"  # that the hidden layer is cut into
    token_scale: Positive | Auto | None = "auto"  # deviation that a table's tokens are given; none leaves them alone
    feature_length: Positive | Auto | None = "auto"  # of frozen features, from their mean; none keeps their scale
    epochs: Count | Auto = "auto"  # the most in a phase
    patience: Count | BySize | Auto = "auto"  # epochs without improvement that end a phase; by size, 6 to 12
    outlast_dip: bool | Auto = "auto"  # while the first epoch is the best, one that rises costs no patience
    patience_from: Literal["phase", "run"] = "phase"  # whose best epoch must be improved on
    lr: Positive | Auto = "auto"  # learning rate
    head_lr: Positive | Auto | None = "auto"  # the rate of all but the encoder; none is lr
    warm_start: bool | Auto = "auto"  # first fit the head on the frozen encoder's features, from a ridge regression
    prior_bias: bool | Auto = "auto"  # start a built-in head's bias at the log-odds of each label's candidates
    freeze_batch_norm: bool | Auto = "auto"  # keep the pretrained statistics
    batch_size: Count | BySize | Auto = "auto"  # by size, about a quarter of the fitted rows, from 32 to 256
    optimizer: OptimizerName = "adam"
    weight_decay: NonNegative | Auto = "auto"
    schedule: Schedule = "constant"  # constant, cosine or one-cycle, over each phase
    ema: ProperFraction | Auto = "auto"  # decay of a weight average that stands in for the model; 0 is none
    augment: bool = True  # false makes every view the plain one
    feature_dropout: ProperFraction | Auto = "auto"  # share of features that the strong view drops, without images
    standardize: bool | Auto = "auto"  # centre and scale features, without images
    sparse_batches: bool | Auto = "auto"  # keep sparse rows sparse; false does so only for very wide and empty ones
    precision: Precision | Auto = "auto"  # of training; losses and final scores are float32
    compile: bool = False  # train through `torch.compile`

    if TYPE_CHECKING:  # `prepare` sets these. They are no hyper-parameters, so the dataclass must not see them.
        settings_: SimpleNamespace = field(init=False)
        model_: nn.Module = field(init=False)
        state_: State = field(init=False)
        backbone_: Backbone | None = field(init=False)
        label_names_: tuple[str, ...] = field(init=False)
        row_shape_: tuple[int, ...] = field(init=False)
        rows_: int = field(init=False)
        sparse_layer_: bool = field(init=False)

    def loss(self, output: Output, batch: Batch) -> torch.Tensor:
        """Return a batch's loss. By default, binary cross-entropy against the candidates."""
        return weighted_bce(output.logits, batch.candidates)

    def declines(self, rows: int, features: int, labels: int) -> str | None:
        if features <= _MOST_FEATURES:
            return None
        return f"{features:,} features are more than the {_MOST_FEATURES:,} that a network is trained on; use pml-em."

    def phases(self) -> Sequence[Phase]:
        """Return the stretches of training, in order."""
        return [Phase("training")]

    def setup(self, task: Task) -> None:
        """Assign to `self.state_` whatever the method keeps. The model has had its warm start, and is on the CPU."""

    def before_epoch(self, epoch: Epoch) -> None:
        """Act before a training pass."""

    def after_epoch(self, epoch: Epoch) -> None:
        """Act after a training pass, before it is validated."""

    def step(self, batch: Batch, step: Step) -> torch.Tensor:
        """Train on a batch, and return its loss."""
        loss = step.loss(step.forward(batch.packed_inputs), batch)
        step.update(loss)
        return loss

    def build_head(self, task: Task) -> nn.Module:
        """Return a module from tokens to an `Output`."""
        kind: Any = KeyOf("heads").table(type(self))[self.settings_.head]
        head = kind(task.token_width, task.classes, **{key: getattr(self.settings_, key) for key in _required(kind)})
        if type(head) in (DecoderHead, GroupDecoderHead):
            head.layer.dropout.p = self.settings_.decoder_dropout
        if self.settings_.prior_bias:
            start_at_prior(head, task.candidates)
        return head

    def build_table_encoder(self, features: int) -> tuple[nn.Module, int]:
        """Return a module from a table's rows [B, d] to tokens [B, T, F], and F. `one_token` has no weights."""
        if self.takes == "features":
            return one_token(features)
        tokens, scale = self.settings_.table_tokens, self.settings_.token_scale
        width = math.ceil(self.settings_.table_units / tokens)
        tokenizer = FeatureTokenizer(features, width, tokens)
        return tokenizer if scale is None else tokenizer.append(TokenNorm(scale)), width

    def build_model(self, task: Task) -> nn.Module:
        """Return a module from a batch's inputs to an `Output`."""
        return EncoderAndHead(task.encoder, self.build_head(task))

    def build_optimizers(self) -> Sequence[torch.optim.Optimizer]:
        """Return the optimisers. The loop scales the rate that each starts with."""
        settings, head_lr = self.settings_, self.settings_.head_lr
        trained = [item for item in (*self.model_.parameters(), *self.state_.parameters()) if item.requires_grad]
        encoder = {id(item) for item in getattr(self.model_, "encoder", self.model_).parameters()}
        groups = [[item for item in trained if (id(item) in encoder) == inside] for inside in (True, False)]
        if head_lr is None or not all(groups):
            rate = settings.lr if groups[0] or head_lr is None else head_lr
            return [build_optimizer(settings.optimizer, trained, rate, settings.weight_decay)]
        optimizer = build_optimizer(settings.optimizer, groups[0], settings.lr, settings.weight_decay)
        optimizer.add_param_group({"params": groups[1], "lr": head_lr})
        return [optimizer]

    def unused_in_first_phase(self) -> set[str]:
        """Return hyper-parameters that only later phases read. Runs that differ in these alone share the first."""
        return set()

    def defaults(self, track: Track) -> dict[str, Any]:
        """Return what "auto" stands for on `track`. Extend it for hyper-parameters of your own."""
        return shared_defaults(self.head, track)

    @classmethod
    def size_settings(cls, rows: int, features: int) -> dict[str, Any]:
        return rate_if_wide(cls.head, features, cls().defaults("tabular").get("lr")) if cls.lr == "auto" else {}

    def frozen_twin(self) -> Self:
        """Return the copy that trains the head for the warm start. Where the tracks differ, it has the frozen one's."""
        # It follows from the settled values alone, since a record keeps no others.
        settings = {key: getattr(self.settings_, key) for key in self.get_params(deep=False)}
        frozen, tuned = self.defaults("frozen"), self.defaults("finetune")
        settings |= {key: one for key, one in frozen.items() if one != tuned.get(key) or key in _OF_THE_HEAD_ALONE}
        settings |= {"warm_start": True, "head_lr": settings["lr"], "standardize": False, "compile": False}
        return type(self)(**settings)

    def resolve(self, track: Track) -> dict[str, Any]:
        given = super().resolve(track)
        track = "tabular" if self.takes == "features" else track
        defaults = recipe(given["head"], track) | type(self)(**given).defaults(track)
        settings = given | {key: value for key, value in defaults.items() if given[key] == "auto"}
        if self.takes == "tokens" and settings["head"] == "linear":
            return settings | {"width": None, "hidden": None}  # unused, so they must not tell two runs apart
        if settings["head"] in PAPER_SIZES and (not settings["hidden"] or (settings["width"] or 1) % ATTENTION_HEADS):
            raise InputError(
                f"{self.name}: a decoder has width {settings['width']} and hidden {settings['hidden']}; "
                f"give two numbers, the width a multiple of {ATTENTION_HEADS}."
            )
        return settings

    def fit(
        self,
        inputs: Any,
        candidates: Any,
        *,
        monitor: Monitor | None = None,
        label_names: Sequence[str] | None = None,
        labels: Any = None,
        groups: Any = None,
    ) -> Self:
        """Learn from feature rows [n, d] or tokens [n, T, F], and candidates [n, C].

        Without a monitor, a seeded fifth of the rows is held out to pick the epoch. Equal rows stay on one side of
        that split or, given `groups` [n], the rows of each group do. `labels` is for an oracle.
        """
        self._keep_names(inputs, candidates)
        label_names = getattr(self, "label_names_", None) if label_names is None else label_names
        inputs = as_inputs(inputs)
        candidates = self._accept_candidates(len(inputs), candidates)
        self._refuse_if_declined(len(inputs), inputs.row_shape[-1], candidates.shape[1])
        labels = self._oracle_labels(labels, candidates)
        seed = secrets.randbits(32) if self.random_state is None else self.resolve(inputs.track)["random_state"]
        if monitor is None:
            kept, held = hold_out(len(inputs), seed, _groups(inputs, groups))
            groups = None if groups is None or len(np.unique(groups)) == len(inputs) else np.asarray(groups)[kept]
            monitor = Monitor(inputs[held], candidates[held])
            inputs, candidates, labels = inputs[kept], candidates[kept], None if labels is None else labels[kept]
        checkpoint = monitor.load()
        start = WarmStart(monitor, checkpoint.get("start") if checkpoint else None)
        stepper = prepare(
            self, inputs, candidates, choose_device(self.device), seed, label_names, labels, start, groups
        )
        loop = Loop(stepper, monitor, seed, start.weights)
        if checkpoint:
            loop.resume(checkpoint)
            del checkpoint  # a copy of all weights and moments
        loop.run()
        self.model_ = stepper.predictor.eval()
        self.selected_ = loop.position.selected
        self.samples_per_second_ = loop.position.samples and loop.position.samples / loop.position.training_seconds
        return self

    def decision_function(self, inputs: Any) -> Floats:
        """Return logits [n, C]."""
        check_is_fitted(self, "selected_")
        self._check_names(inputs)
        inputs = as_inputs(inputs)
        if inputs.row_shape != self.row_shape_:
            raise InputError(
                f"each input has shape {inputs.row_shape}, but the method was fitted on {self.row_shape_}; "
                "give the same columns."
            )
        device = choose_device(self.device)
        return logits_of(self.model_.to(device), inputs, device, "float32").numpy(force=True)

    def to_probabilities(self, scores: Floats) -> Floats:
        return expit(scores)

    def log(self, **values: Any) -> None:
        """Add values to the current epoch's entry in `history_`."""
        super().log(**values)
        if len(self.history_) > 1:
            self.history_[-2].update(self.history_[-1])
            self.history_.pop()

    def _oracle_labels(self, labels: Any, candidates: Binary) -> Binary | None:
        if not self.is_oracle:
            return None
        if labels is None or np.shape(labels) != candidates.shape:
            raise InputError(f"{self.name} is an oracle with these settings; pass clean labels [n, C] as labels=.")
        return as_binary(labels, "labels")


def prepare(
    method: DeepMethod,
    inputs: Inputs,
    candidates: Binary,
    device: torch.device,
    seed: int,
    label_names: Sequence[str] | None = None,
    labels: Binary | None = None,
    start: WarmStart | None = None,
    groups: Indices | None = None,
) -> Stepper:
    """Settle the settings, build the model and the state, and put them on `device`."""
    sized = by_size(method.resolve(inputs.track), len(inputs), inputs.row_shape[-1], candidates.shape[1])
    method.settings_ = settings = SimpleNamespace(**sized | {"random_state": seed})
    method.row_shape_ = inputs.row_shape
    method.n_features_in_, method.rows_ = inputs.row_shape[-1], len(inputs)
    method.backbone_ = inputs.backbone if isinstance(inputs, ImageRows) else None
    method.label_names_ = tuple(map(str, range(candidates.shape[1]) if label_names is None else label_names))
    if settings.precision == "auto":  # a tabular network is too small to gain from mixed precision
        settings.precision = "float32" if inputs.track == "tabular" else fastest_precision(device)
    with seeded(device, seed, 0):
        task = replace(task_of(method, inputs, candidates, labels), groups=groups)
        method.model_, method.state_ = method.build_model(task), State()
        inputs = _settle_sparsity(method, inputs)
        if inputs.track == "tabular" and not settings.sparse_batches:
            # As in the stored runs with this setting. Other rounding takes a decoder elsewhere, so no rerun would hold.
            for layer in method.model_.modules():
                if isinstance(layer, Linear):
                    layer.plain_kernels = True
        if start:
            start(method, task, inputs, device)
        method.setup(task)
        return Stepper(method, task, inputs, device, settings.precision)


def task_of(method: DeepMethod, inputs: Inputs, candidates: Binary, labels: Binary | None) -> Task:
    """Return what a method's hooks are told. The method must have its `settings_` and `label_names_`."""
    encoder, token_width = encoder_of(inputs, method.settings_, method.build_table_encoder)
    return Task(
        track=inputs.track,
        label_names=method.label_names_,
        candidates=torch.tensor(candidates, dtype=torch.float32),
        labels=None if labels is None else torch.tensor(labels, dtype=torch.float32),
        table=inputs.table() if isinstance(inputs, FeatureRows) else None,
        encoder=encoder,
        token_width=token_width,
    )


def _settle_sparsity(method: DeepMethod, inputs: Inputs) -> Inputs:
    """Give the model a sparse first layer where that suits, and return the rows to train on.

    The choice is the same on every device, so that a checkpoint of one resumes on another.
    """
    settings, method.sparse_layer_ = method.settings_, False
    if not isinstance(inputs, FeatureRows):
        return inputs
    came_sparse = isinstance(inputs, SparseRows)
    if settings.sparse_batches and inputs.share_filled() < _MOSTLY_ZERO:
        method.sparse_layer_ = came_sparse and use_sparse_layer(method.model_)
        return SparseRows(inputs.array)[inputs.rows]  # dense rows too, so that both forms get the same random draws
    if came_sparse and not settings.standardize and inputs.row_shape[0] >= _VERY_WIDE:
        method.sparse_layer_ = inputs.share_filled() <= _VERY_SPARSE and use_sparse_layer(method.model_)
    return inputs if method.sparse_layer_ else FeatureRows(inputs.array)[inputs.rows]


def _groups(inputs: Inputs, given: Any) -> Indices | None:
    if given is None:
        equal = equal_inputs(inputs.array, inputs.rows)
        return equal if equal.any() else None  # one row, repeated, has no other split
    if np.shape(given) != (len(inputs),):
        raise InputError(f"groups have shape {np.shape(given)}; give one for each of the {len(inputs)} rows.")
    return np.asarray(given)


def _required(head: Callable[..., nn.Module]) -> list[str]:
    """Return the names of the arguments that a head requires after its first two."""
    later = list(inspect.signature(head).parameters.values())[2:]
    return [
        one.name for one in later if one.default is one.empty and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    ]
