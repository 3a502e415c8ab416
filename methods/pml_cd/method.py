"""PML-CD: weight each candidate by the calibrated chance that it is true.

A network fits true labels before false ones, so after a warm-up its confidence t in a candidate is evidence. The best
weight is P(true | t) (Eq. 3). That curve needs clean labels, but the shape of a class's confidence histogram largely
gives it away, and a small pre-trained network reads it off.

Paper: https://doi.org/10.1609/aaai.v39i17.34049. Code: https://github.com/lee-plus-plus/PML-CD.
"""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import torch

import pmlbench
from pmlbench.blocks.losses import prototype_cosines, random_prototypes, weighted_bce
from pmlbench.blocks.types import Auto, Fraction, Track

from .calibrator import Calibrator, bin_counts, histograms, interpolate, target_curves
from .histogram import estimate_rate, subtracted_curves
from .pretraining import PRETRAINING

SHIPPED = Path(__file__).parent / "weights"
# What each pair of calibrators learnt from, and its files' suffix.
SHIPPED_SETS = {"voc2007": "", "voc2007-dinov2": "-dinov2", "tables": "-tables"}
# The second phase must lower all logits, and mAP dips meanwhile. With the shared settings a decoder stops in that dip.
FROZEN_DECODER = {"lr": 3e-3, "feature_dropout": 0.3, "ema": 0.9, "patience": 6}
TRUSTED_WEIGHT = 0.5  # ours: the stretch leaves this weight as it is
SILENT = 0.05  # ours: a class none of whose candidates weighs more than this sees only negatives
_CLIP = 1e-6


@pmlbench.register("pml-cd")
class PMLCD(pmlbench.DeepMethod):
    """Calibrated disambiguation with label queries and prototype alignment (Li et al., 2025)."""

    card = pmlbench.Card(
        title="PML-CD",
        citation='Li, Jia, Yu and Miao, "Calibrated Disambiguation for Partial Multi-label Learning", AAAI 2025',
        link="https://doi.org/10.1609/aaai.v39i17.34049",
        bibtex="""@inproceedings{li2025calibrated,
  author = {Li, Zhuoming and Jia, Yuheng and Yu, Mi and Miao, Zicong},
  title = {Calibrated Disambiguation for Partial Multi-label Learning},
  booktitle = {Proceedings of the AAAI Conference on Artificial Intelligence},
  doi = {10.1609/aaai.v39i17.34049},
  year = {2025},
}""",
        year=2025,
        family="deep, candidate weighting",
        cost="O(n·(d·D + C·D²)) an epoch, for a decoder of width D",
        checked="The head, both losses, the calibrator and the five weightings equal those of the authors' code.",
        # The calibrators learnt from these. The tagged sets have VOC's images and truth.
        developed_on=("voc2007", "voc2007-tagged", "voc2007-top5", "arts", "bibtex", "cal500"),
        differences=(
            "The shipped calibrators are ours, three for each head. Two learnt from frozen runs on VOC2007: with "
            "DINOv2-S for the frozen track, and with ResNet-50 for fine-tuning. That for tables learnt from "
            "development sets. Each has seen those sets' clean training labels, so only other sets test its transfer.",
            "The most confident candidates of each class always weigh at least 0.5, so that no calibrator can silence "
            "a class. The authors' code has no such rule, and trusted_share=0 removes it.",
            "The second phase's patience counts from that phase's own best epoch, which gives it more time. The "
            "authors' code counts from the warm-up's best, as patience_from=run and the paper suites do.",
            "Epochs are picked by the selection rule; the authors' code picks them on the clean test set.",
            "Where the paper and its code differ, it follows the code: one decoder layer, a prototype score of "
            "0.5 + 0.5·cos, a calibrator that takes logits and ends in a softmax and a running sum, targets that are "
            "smoothed and made to rise from 0 to 1, and interpolation between bin centres.",
            "weight_ece compares each bin's mean weight with its share of true candidates. The code takes the bin's "
            "centre, as weight_ece_bin_centres does; the paper does not define it.",
            "The hard threshold is the paper's 0.6 (the code has 0.7), and pre-training runs have no prototypes, as "
            "in the paper.",
            "The code always stretches the weights, and the paper never does. Here that is on when fine-tuning, and "
            "for the decoder on tables. On frozen features it turns too many small weights into zeros.",
            "weighting=histogram is ours: it estimates the curve from the non-candidates, with no pre-training.",
            "One dropout mask on the queries serves a whole batch; the code draws one for each image.",
            "Losses and scores are in float32; the code computes them under float16 autocast.",
            "Fine-tuning follows the recipe that all deep methods share, with a warm start of the head and frozen "
            "batch-norm statistics. The paper suites and pml-cd-published have the authors' recipe.",
            "Pixels are normalised as the backbone expects; the code only scales them, as --normalization none does.",
            "On frozen features the decoder has a higher rate, more dropout, a weight average and more patience, or "
            "the second phase would stop in its opening dip.",
            "The head is narrower on the frozen and tabular tracks. Any other head than the decoder has no prototypes.",
        ),
    )
    pretraining: ClassVar[pmlbench.Pretraining | None] = PRETRAINING
    early_trials = [{"stretch": True, "patience_from": "run"}]  # as in the authors' code
    added_later = {"trusted_share": 0.0}

    head = "decoder"
    weighting: Literal["calibrator", "hard", "soft", "identity", "optimal", "histogram"] = "calibrator"
    prototypes: Literal["none", "second-phase", "both"] = "second-phase"
    calibrator: str = "auto"  # "voc2007-dinov2", "voc2007", "tables" or a file from `pmlbench calibrator`; or by track
    trusted_share: Fraction = (
        0.05  # of each class's candidates, the most confident, that an estimated curve cannot mute
    )
    threshold: Fraction = 0.6  # of the hard weighting
    stretch: bool | Auto = "auto"  # w ← clip(1.2w − 0.1, 0, 1)

    def phases(self) -> list[pmlbench.Phase]:
        prototypes = self.settings_.prototypes
        return [
            pmlbench.Phase("warm-up", loss=self.aligned_loss if prototypes == "both" else self.loss),
            pmlbench.Phase("disambiguation", loss=self.loss if prototypes == "none" else self.aligned_loss),
        ]

    def setup(self, task: pmlbench.Task) -> None:
        state = self.state_
        state.register_buffer("candidates", task.candidates, persistent=False)
        state.register_buffer("labels", task.labels, persistent=False)
        state.weights = torch.ones_like(task.candidates)
        if self.head == "decoder":
            state.prototypes = random_prototypes(task.classes, self.settings_.width)
        self.calibrator_ = self._load_calibrator(self.settings_.calibrator)
        self.noise_rate_: float | None = None

    def loss(self, output: pmlbench.Output, batch: pmlbench.Batch) -> torch.Tensor:
        # Eq. 1. The target stays the candidate: a doubted one is muted, never made negative.
        return weighted_bce(output.logits, batch.candidates, self.state_.weights[batch.rows])

    def aligned_loss(self, output: pmlbench.Output, batch: pmlbench.Batch) -> torch.Tensor:
        """Return the classification loss plus the same loss on each label embedding's nearness to its prototype."""
        if output.embeddings is None:
            raise pmlbench.InputError(f"{self.name}: this head has no label embeddings; set prototypes=none.")
        nearness = 0.5 + 0.5 * prototype_cosines(output.embeddings, self.state_.prototypes)  # [B, C]
        weights = self.state_.weights[batch.rows]
        return self.loss(output, batch) + weighted_bce(nearness.logit(_CLIP), batch.candidates, weights)

    def before_epoch(self, epoch: pmlbench.Epoch) -> None:
        if epoch.phase.name == "disambiguation":
            if self.weighting == "histogram" and self.noise_rate_ is None:
                candidates = self.state_.candidates.cpu()
                self.noise_rate_ = estimate_rate(epoch.features(), candidates, self.settings_.random_state)
            confidences = epoch.confidences()
            weights = self.weigh(confidences).where(epoch.candidates == 1, 1)  # a non-candidate is certain
            trusted = most_confident(confidences, epoch.candidates, self.settings_.trusted_share)
            weights = weights.maximum(TRUSTED_WEIGHT * trusted)
            epoch.report(confidences, weights)
            self.state_.weights.copy_(stretched(weights) if self.settings_.stretch else weights)
            self._watch_classes()

    def weigh(self, confidences: torch.Tensor) -> torch.Tensor:
        """Return the weight [n, C] that each pair would have as a candidate."""
        match self.weighting:
            case "hard":
                return (confidences > self.threshold).float()
            case "soft":
                return confidences**2
            case "identity":
                return confidences
        candidates = self.state_.candidates
        counts = bin_counts(confidences, candidates)
        if self.weighting == "histogram" and self.noise_rate_:
            curves = subtracted_curves(counts, bin_counts(confidences, 1 - candidates), self.noise_rate_)
        elif self.calibrator_ is None:
            curves = target_curves(counts, bin_counts(confidences, candidates * self.state_.labels))
        else:
            curves = self.calibrator_(histograms(counts).cpu()).to(counts.device)
        return interpolate(curves, confidences)

    def defaults(self, track: Track) -> dict[str, Any]:
        if track == "tabular":  # on the development sets, the stretch helped the decoder's calibrator alone
            chosen = {"stretch": self.head == "decoder" and self.weighting == "calibrator", "calibrator": "tables"}
        elif track == "frozen":
            chosen = {"stretch": False, "calibrator": "voc2007-dinov2"} | (
                FROZEN_DECODER if self.head == "decoder" else {}
            )
        else:
            chosen = {"stretch": True, "calibrator": "voc2007"}
        return super().defaults(track) | chosen

    def frozen_twin(self) -> Self:
        return super().frozen_twin().set_params(calibrator=self.settings_.calibrator)

    def resolve(self, track: Track) -> dict[str, Any]:
        settings = super().resolve(track)
        self._load_calibrator(settings["calibrator"])  # a bad file is refused before the warm-up, not after it
        # What is unused must not tell two runs apart.
        settings |= {} if self.weighting == "calibrator" else {"calibrator": "auto"}
        settings |= {} if self.weighting in ("calibrator", "histogram") else {"trusted_share": 0.0}
        return settings if settings["head"] == "decoder" else settings | {"prototypes": "none"}

    def unused_in_first_phase(self) -> set[str]:
        unused = {"weighting", "calibrator", "trusted_share", "threshold", "stretch"}
        return unused if self.prototypes == "both" else unused | {"prototypes"}

    @property
    def is_oracle(self) -> bool:
        return self.weighting == "optimal"

    def files(self) -> dict[str, Path]:
        return {"calibrator": self._calibrator_path(self.calibrator)} if self.weighting == "calibrator" else {}

    def footnotes(self) -> list[str]:
        calibrator = self._load_calibrator(self.settings_.calibrator if hasattr(self, "settings_") else self.calibrator)
        if calibrator is None:
            return []
        dataset, track = calibrator.origin.get("dataset"), calibrator.origin.get("track")
        if not dataset or not track:  # `pmlbench calibrator` did not write it
            return ["Its calibrator's file does not say whose clean labels it has seen."]
        return [f"Its calibrator learnt from {track} runs on {dataset}, and has seen that set's clean training labels."]

    def _calibrator_path(self, name: str) -> Path:
        suffix = SHIPPED_SETS.get("voc2007" if name == "auto" else name)  # "auto" remains only where no track is known
        if suffix is None:
            return Path(name).expanduser()
        return SHIPPED / f"{'linear' if self.head == 'linear' else 'decoder'}{suffix}.safetensors"

    def _load_calibrator(self, name: str) -> Calibrator | None:
        return Calibrator.load(self._calibrator_path(name)) if self.weighting == "calibrator" else None

    def _watch_classes(self) -> None:
        """The pooled ECE can look fine while whole classes are muted, so each is watched."""
        weights, counts = self.state_.weights * self.state_.candidates, self.state_.candidates.sum(dim=0)
        silent = ((weights.amax(dim=0) <= SILENT) & (counts > 0)).tolist()
        silenced = [name for name, is_silent in zip(self.label_names_, silent, strict=True) if is_silent]
        self.log(**{} if self.noise_rate_ is None else {"noise_rate": self.noise_rate_})
        self.log(class_mean_weights=weights.sum(dim=0) / counts.clamp(min=1), silenced=silenced)
        if silenced:
            message = f"{self.name} has silenced {', '.join(silenced)}: no candidate weighs more than {SILENT}."
            warnings.warn(message, stacklevel=2)


@pmlbench.register("pml-cd-linear")
class LinearPMLCD(PMLCD):
    """PML-CD with a linear head, and so without prototypes. Beside BCE, it shows what the weighting alone adds."""

    card = replace(PMLCD.card, title="PML-CD (linear)", cost="O(n·d·C) an epoch")

    head = "linear"
    pretraining = None  # a suite's `calibrate` serves the decoder alone


@pmlbench.register("pml-cd-published")
class PublishedPMLCD(PMLCD):
    """PML-CD with the settings of its authors' code: stretched weights, its patience rule, and no trusted share."""

    card = replace(
        PMLCD.card,
        title="PML-CD (published)",
        variant_of="pml-cd",
        differences=(
            "Its authors only fine-tune, at the rate 1e-4 (1e-5 on COCO and NUS-WIDE). On the other tracks it has the "
            "rate and the narrower head of pml-cd.",
            "The calibrator is ours, and the selection rule picks the epoch.",
            "As in the authors' code, a calibrator can silence a class for good.",
        ),
    )
    search_space, early_trials = {}, []

    stretch, trusted_share = True, 0.0
    epochs, patience, patience_from, weight_decay, ema = 20, 3, "run", 5e-5, 0.0
    batch_size = 32
    head_lr, warm_start, freeze_batch_norm = None, False, False


def most_confident(confidences: torch.Tensor, candidates: torch.Tensor, share: float) -> torch.Tensor:
    """Mark the ⌈share × count⌉ most confident candidates of each class: [n, C].

    A class whose candidates are all muted sees only negatives, so its confidences fall and it stays muted. Ranks do
    not fall with the confidences, so the marked candidates always give the class something to learn from.
    """
    ranks = confidences.where(candidates == 1, -1).argsort(dim=0, descending=True, stable=True).argsort(dim=0)
    return ranks < share * candidates.sum(dim=0) * (1 - _CLIP)  # in float32, 0.1 × 30 exceeds 3


def stretched(weights: torch.Tensor) -> torch.Tensor:
    """Push the weights away from 0.5, as the authors' code does."""
    return (1.2 * weights - 0.1).clamp(0, 1)
