"""ML-Decoder: an attention head in place of pooling. The head itself is in `pmlbench.blocks.heads`.

Paper: https://arxiv.org/abs/2111.12933. Code: https://github.com/Alibaba-MIIL/ML_Decoder.
"""

from dataclasses import replace
from typing import Any, Literal

import torch

import pmlbench
from pmlbench.blocks.losses import asymmetric_loss, weighted_bce
from pmlbench.blocks.types import Track


@pmlbench.register("ml-decoder")
class MLDecoder(pmlbench.DeepMethod):
    """A decoder head whose frozen queries each score a group of labels (Ridnik et al., 2023)."""

    card = pmlbench.Card(
        title="ML-Decoder",
        citation='Ridnik et al., "ML-Decoder: Scalable and Versatile Classification Head", WACV 2023',
        link="https://arxiv.org/abs/2111.12933",
        bibtex="""@inproceedings{ridnik2023mldecoder,
  author = {Ridnik, Tal and Sharir, Gilad and Ben-Cohen, Avi and Ben-Baruch, Emanuel and Noy, Asaf},
  title = {{ML-Decoder}: Scalable and Versatile Classification Head},
  booktitle = {Proceedings of the IEEE/CVF Winter Conference on Applications of Computer Vision},
  year = {2023},
}""",
        year=2023,
        family="deep, no disambiguation",
        cost="O(n·(d·D + min(C, 100)·D² + C·D)) an epoch, for a decoder of width D",
        checked="The head's logits and its number of parameters equal those of the authors' code.",
        differences=(
            "It trains with binary cross-entropy, so that its row isolates the head; loss=asl is the authors' choice.",
            "One dropout mask on the queries serves a whole batch; the authors draw one for each image.",
            "The head is narrower on the frozen and tabular tracks. Like every decoder's, its width is not searched.",
        ),
    )
    early_trials = [{"loss": "asl"}]  # as in the authors' code

    head = "ml-decoder"
    loss: Literal["bce", "asl"] = "bce"  # type: ignore[assignment]  # hides the hook of that name, hence `phases`

    def defaults(self, track: Track) -> dict[str, Any]:
        chosen: dict[str, dict[str, float]] = {
            "frozen": {"lr": 3e-4},  # the best of four rates on held-out VOC training images, at noise 0.2 and at 0.8
            "tabular": {"feature_dropout": 0.5},  # chosen on the development sets
        }
        return super().defaults(track) | chosen.get(track, {})

    def phases(self) -> list[pmlbench.Phase]:
        return [pmlbench.Phase("training", loss=self.classification_loss)]

    def classification_loss(self, output: pmlbench.Output, batch: pmlbench.Batch) -> torch.Tensor:
        return (asymmetric_loss if self.loss == "asl" else weighted_bce)(output.logits, batch.candidates)


@pmlbench.register("ml-decoder-published")
class PublishedMLDecoder(MLDecoder):
    """ML-Decoder with its authors' recipe: the asymmetric loss, a one-cycle schedule and a weight average."""

    card = replace(
        MLDecoder.card,
        title="ML-Decoder (published)",
        variant_of="ml-decoder",
        differences=(
            "Its authors only fine-tune. On the other tracks it has the rate and the narrower head of ml-decoder.",
            "The selection rule picks the epoch, and weight decay applies to all parameters.",
        ),
    )
    search_space, early_trials = {}, []

    loss, batch_size = "asl", 56
    schedule, ema, weight_decay, epochs, patience = "one-cycle", 0.9997, 1e-4, 40, 40
    head_lr, warm_start, freeze_batch_norm = None, False, False
