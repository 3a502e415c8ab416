"""The base class of every deep method."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import field
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import torch
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted
from torch import nn

from pmlbench.arrays import Binary, Floats, as_binary
from pmlbench.data.splits import hold_out
from pmlbench.deep.backbones import Backbone
from pmlbench.deep.batches import logits_of
from pmlbench.deep.device import Precision, choose_device
from pmlbench.deep.heads import ATTENTION_HEADS, DecoderHead, EncoderAndHead, GroupDecoderHead, HeadName, LinearHead
from pmlbench.deep.hooks import Batch, Epoch, Output, Phase, State, Step, Task, View
from pmlbench.deep.inputs import as_inputs
from pmlbench.deep.loop import Loop
from pmlbench.deep.losses import weighted_bce
from pmlbench.deep.optimization import OptimizerName, Schedule, build_optimizer
from pmlbench.deep.preparation import prepare
from pmlbench.errors import InputError
from pmlbench.hyperparameters import Auto, Count, Distribution, LogUniform, NonNegative, Positive, ProperFraction, Track
from pmlbench.method import Method
from pmlbench.monitor import Monitor

# A decoder's width and hidden width. Fine-tuning takes each paper's own.
_PAPER_SIZES = {"decoder": (512, 2048), "ml-decoder": (768, 2048)}
_SMALL_SIZES = {"frozen": (256, 512), "tabular": (128, 256)}


class DeepMethod(Method):
    """A method that the shared loop trains, on any track. Most subclasses only write `loss`.

    A hyper-parameter left at "auto" takes its value from `defaults`. During and after `fit`, `settings_` holds
    them all with "auto" filled in.
    """

    takes: ClassVar[Literal["features", "tokens"]] = "tokens"
    views: ClassVar[tuple[View, ...]] = ("strong",)  # what each batch holds
    tokenizes: ClassVar[bool] = True  # whether a table's rows pass through a small network, or are one token each
    search_space: ClassVar[Mapping[str, Distribution]] = {"lr": LogUniform(3e-5, 3e-3)}

    head: HeadName = "linear"
    width: Count | Auto | None = "auto"  # of a decoder head
    hidden: Count | Auto | None = "auto"  # of a decoder's feed-forward layer
    epochs: Count | Auto = "auto"  # the most in a phase
    patience: Count | Auto = "auto"  # epochs without improvement that end a phase
    lr: Positive | Auto = "auto"  # learning rate
    batch_size: Count = 32
    optimizer: OptimizerName = "adam"
    weight_decay: NonNegative = 5e-5
    schedule: Schedule = "constant"  # constant, cosine or one-cycle, over each phase
    ema: ProperFraction = 0.0  # decay of a weight average that stands in for the model; 0 is none
    augment: bool = True  # false makes every view the plain one
    feature_dropout: ProperFraction | Auto = "auto"  # share of features that the strong view drops, without images
    standardize: bool | Auto = "auto"  # centre and scale features, without images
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

    def loss(self, output: Output, batch: Batch) -> torch.Tensor:
        """Return a batch's loss. By default, binary cross-entropy against the candidates."""
        return weighted_bce(output.logits, batch.candidates)

    def phases(self) -> Sequence[Phase]:
        """Return the stretches of training, in order."""
        return [Phase("training")]

    def setup(self, task: Task) -> None:
        """Assign to `self.state_` whatever the method keeps. The model exists, and both are still on the CPU."""

    def before_epoch(self, epoch: Epoch) -> None:
        """Act before a training pass."""

    def after_epoch(self, epoch: Epoch) -> None:
        """Act after a training pass, before it is validated."""

    def step(self, batch: Batch, step: Step) -> torch.Tensor:
        """Train on a batch, and return its loss."""
        loss = step.loss(step.forward(batch.inputs), batch)
        step.update(loss)
        return loss

    def build_head(self, task: Task) -> nn.Module:
        """Return a module from tokens to an `Output`."""
        settings = self.settings_
        if settings.head == "linear":
            return LinearHead(task.token_width, task.classes)
        decoder = DecoderHead if settings.head == "decoder" else GroupDecoderHead
        return decoder(task.token_width, task.classes, settings.width, settings.hidden)

    def build_model(self, task: Task) -> nn.Module:
        """Return a module from a batch's inputs to an `Output`."""
        return EncoderAndHead(task.encoder, self.build_head(task))

    def build_optimizers(self) -> Sequence[torch.optim.Optimizer]:
        """Return the optimisers. The loop scales the rate that each starts with."""
        settings = self.settings_
        trained = [item for item in (*self.model_.parameters(), *self.state_.parameters()) if item.requires_grad]
        return [build_optimizer(settings.optimizer, trained, settings.lr, settings.weight_decay)]

    def unused_in_first_phase(self) -> set[str]:
        """Return hyper-parameters that only later phases read. Runs that differ in these alone share the first."""
        return set()

    def selects_an_epoch(self, track: Track) -> bool:
        """Return false if a fit has only one epoch, so that without a monitor it need hold no rows out."""
        return True

    def defaults(self, track: Track) -> dict[str, Any]:
        """Return what "auto" stands for on `track`. Extend it for hyper-parameters of your own."""
        linear, tabular = self.head == "linear", track == "tabular"
        width, hidden = (None, None) if linear else _SMALL_SIZES.get(track) or _PAPER_SIZES[self.head]
        return {
            "width": width,
            "hidden": hidden,
            "epochs": 100 if tabular else 20,  # a tabular epoch is often only a dozen steps
            "patience": 10 if tabular else 3,
            "lr": 1e-3 if tabular or (linear and track == "frozen") else 1e-4,
            "feature_dropout": 0.0 if track == "finetune" else 0.1,
            "standardize": tabular,
        }

    def resolve(self, track: Track) -> dict[str, Any]:
        given = super().resolve(track)
        defaults = type(self)(**given).defaults("tabular" if self.takes == "features" else track)
        settings = given | {key: value for key, value in defaults.items() if given[key] == "auto"}
        if self.takes == "tokens" and settings["head"] == "linear":
            return settings | {"width": None, "hidden": None}  # unused, so they must not tell two runs apart
        if settings["head"] != "linear" and (not settings["hidden"] or (settings["width"] or 1) % ATTENTION_HEADS):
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
    ) -> Self:
        """Learn from feature rows [n, d] or tokens [n, T, F], and candidates [n, C].

        Without a monitor, a seeded fifth of the rows is held out to pick the epoch. `labels` is for an oracle.
        """
        self._keep_names(inputs, candidates)
        label_names = getattr(self, "label_names_", None) if label_names is None else label_names
        inputs = as_inputs(inputs)
        candidates = self._accept_candidates(len(inputs), candidates)
        labels = self._oracle_labels(labels, candidates)
        seed = secrets.randbits(32) if self.random_state is None else self.resolve(inputs.track)["random_state"]
        if monitor is None and not self.selects_an_epoch(inputs.track):
            monitor = Monitor(inputs, candidates)
        if monitor is None:
            kept, held = hold_out(len(inputs), seed)
            monitor = Monitor(inputs[held], candidates[held])
            inputs, candidates, labels = inputs[kept], candidates[kept], None if labels is None else labels[kept]
        stepper = prepare(self, inputs, candidates, choose_device(self.device), seed, label_names, labels)
        loop = Loop(stepper, monitor, seed)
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
