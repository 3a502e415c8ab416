"""CoNeS: disambiguate through label correlations, and mute the negatives. https://doi.org/10.1109/TCSVT.2025.3629753

With p = sigmoid(z), candidates Y and binary cross-entropy ℓ, it minimises

    mean ℓ(p, Y) + β·mean(w·ℓ(p, t)).

The targets t keep the candidates that the correlation R [C, C] supports, and the weights w suppress non-candidates.
R starts from co-occurrence, and moves toward the similarity of the classes' prototypes.
"""

import warnings
from dataclasses import replace
from typing import Annotated, Any

import torch
from annotated_types import Gt
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from torch.nn.functional import normalize, softplus

import pmlbench
from pmlbench.blocks.heads import LinearHead
from pmlbench.blocks.losses import weighted_bce
from pmlbench.blocks.types import Count, Fraction, NonNegative, ProperFraction, Track

_EPSILON = 1e-8  # the release's


@pmlbench.register("cones")
class CoNeS(pmlbench.DeepMethod):
    """Correlation-induced negative suppression (Zhong et al., 2025).

    Its main term is binary cross-entropy on the candidates, so expect an ECE near that of bce.
    """

    heads = {"linear": LinearHead}
    card = pmlbench.Card(
        title="CoNeS",
        citation='Zhong, Shang, Mao, Ren and Zhang, "Correlation-Induced Negative Suppression Disambiguation Loss for '
        'Partial Multi-label Image Classification", IEEE TCSVT, 2025',
        link="https://doi.org/10.1109/TCSVT.2025.3629753",
        bibtex="""@article{zhong2025cones,
  title = {Correlation-Induced Negative Suppression Disambiguation Loss for Partial Multi-label Image Classification},
  author = {Zhong, Jingyu and Shang, Ronghua and Mao, Shasha and Ren, Jinhong and Zhang, Weitong},
  journal = {IEEE Transactions on Circuits and Systems for Video Technology},
  doi = {10.1109/TCSVT.2025.3629753},
  year = {2025}
}""",
        year=2025,
        family="deep, label correction",
        cost="O(n·(d·C + C²)) and C small k-means fits an epoch",
        checked="The prototypes, correlation, confidences, loss and gradient equal those of the authors' code.",
        differences=(
            "It follows the authors' code; only the paper's abstract could be had.",
            "Each prototype is kept under its own class. The release stores a batch's prototypes in reverse order, so "
            "the first class gets the last one's; mirror=true does the same.",
            "As in the release, a row's only candidate gets the target 0 in the second term, and the correlation's "
            "entry (j, l) is divided by the sum of row l.",
            "The running average of the correlation is kept before that division. The release divides the same entries "
            "again every epoch, and with few labels they then grow without limit; renormalize=true does the same.",
            "A row with no candidate or with all, a label that is never a candidate, and a class with too few "
            "prototypes add nothing. The release gives NaN or stops.",
            "It trains with the shared recipe, and on tables with the shared network; the authors use only images.",
            "The selection rule picks the epoch. The release scores the test set every epoch.",
            "The release's selector networks and its tenfold rate for the head have no effect there, and are left out.",
        ),
    )
    search_space = {
        **pmlbench.DeepMethod.search_space,
        "beta": pmlbench.LogUniform(0.03, 1),
        "r": pmlbench.Choice(2, 3, 4),
    }
    early_trials = [{"r": 2.0}]  # the authors' for COCO; the defaults are theirs for VOC and NUS-WIDE

    # On the development sets, no other value did better than the authors'.
    beta: NonNegative = 0.1  # β: weight of the disambiguation loss
    r: Annotated[float, Gt(1)] = 3.0  # the larger, the more evenly non-candidates are weighted
    mu: Fraction = 0.99  # μ: the share of a confidence that a step keeps
    gamma: Fraction = 0.99  # γ: the share of the correlation that an epoch keeps
    tau: ProperFraction = 0.1  # τ: a token joins a prototype above this share of the batch's largest activation
    clusters: Count = 5  # of each class's prototypes
    memory: Count = 256  # prototypes kept for each class
    mirror: bool = False  # store a batch's prototypes in reverse order, as the release does
    renormalize: bool = False  # average into the normalised correlation, as the release does

    def setup(self, task: pmlbench.Task) -> None:
        state, Y = self.state_, task.candidates
        state.confidences = divide(Y, Y.sum(dim=1, keepdim=True))  # Q [n, C]
        state.correlation = normalised(divide(Y.T @ Y, Y.sum(dim=0)[:, None]))  # R [C, C]
        state.average = state.correlation.clone()  # R before it is normalised
        state.prototypes = torch.zeros(task.classes, self.memory, task.token_width)
        state.counts = torch.zeros(task.classes, dtype=torch.int64)  # of all that a class was ever given

    def step(self, batch: pmlbench.Batch, step: pmlbench.Step) -> torch.Tensor:
        output = step.forward(batch.packed_inputs)
        assert output.tokens is not None  # as the head is linear
        self.remember(output.tokens.detach().float(), self.model_.get_parameter("head.linear.weight").detach())
        loss = step.loss(output, batch)
        step.update(loss)
        return loss

    def remember(self, tokens: torch.Tensor, weights: torch.Tensor) -> None:
        """Give each class a prototype from the tokens [B, T, F] that activate its weights [C, F], if any do."""
        tokens, state = tokens.flatten(0, 1), self.state_
        activations = (weights @ tokens.T).relu()  # [C, B·T]
        largest = activations.amax(dim=1, keepdim=True)
        prototypes = (activations > self.tau * largest).float() @ tokens / len(tokens)  # [C, F]
        active = largest[:, 0] > 0
        if self.mirror:
            active_first = active.int().argsort(descending=True, stable=True)
            prototypes = prototypes[active_first[active.sum() - active.cumsum(dim=0)]]
        # Every class writes, and an inactive one writes what it has, as a mask would make the host wait.
        oldest = torch.arange(len(weights), device=tokens.device), state.counts % self.memory
        state.prototypes[oldest] = prototypes.where(active[:, None], state.prototypes[oldest])
        state.counts += active

    def loss(self, output: pmlbench.Output, batch: pmlbench.Batch) -> torch.Tensor:
        logits, Y, state = output.logits.detach(), batch.candidates, self.state_
        support = (logits.sigmoid() @ state.correlation) * Y  # v [B, C]
        confidences = state.confidences[batch.rows].lerp(divide(support, support.sum(dim=1, keepdim=True)), 1 - self.mu)
        state.confidences[batch.rows] = confidences
        sizes = Y.sum(dim=1, keepdim=True)
        targets = (confidences > 1 / sizes) & (sizes > 1)  # an only candidate ties, and rounding must not decide
        disambiguation = weighted_bce(output.logits, targets.float(), suppression_weights(logits, Y, self.r))
        return weighted_bce(output.logits, Y) + self.beta * disambiguation

    def before_epoch(self, epoch: pmlbench.Epoch) -> None:
        if epoch.number > 1:
            self.update_correlation()

    def update_correlation(self) -> None:
        """Move R toward the mean cosine between two classes' cluster centres."""
        state, counts = self.state_, self.state_.counts.clamp(max=self.memory)
        means = torch.zeros_like(state.prototypes[:, 0])  # m [C, F]
        for label, count in enumerate(counts.tolist()):
            if count >= self.clusters:
                means[label] = normalize(self.centres(state.prototypes[label, :count]), dim=1).mean(dim=0)
        previous, known = state.correlation if self.renormalize else state.average, counts >= self.clusters
        state.average.copy_(previous.lerp(means @ means.T, 1 - self.gamma).where(known[:, None] & known, previous))
        state.correlation.copy_(normalised(state.average))

    def centres(self, prototypes: torch.Tensor) -> torch.Tensor:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # equal prototypes give equal centres, which is fine
            clustering = KMeans(self.clusters, n_init=1).fit(prototypes.numpy(force=True))  # the loop seeds it
        return torch.from_numpy(clustering.cluster_centers_)


@pmlbench.register("cones-published")
class PublishedCoNeS(CoNeS):
    """CoNeS with the release's prototypes and correlation, and with the release's optimiser when it fine-tunes."""

    card = replace(
        CoNeS.card,
        title="CoNeS (published)",
        variant_of="cones",
        differences=(
            "As in the release, a batch's prototypes are stored in reverse order, and the correlation is divided "
            "again every epoch.",
            "Without fine-tuning it trains as cones does, since the release has no recipe for that.",
            "The warm-up raises the rate once an epoch, and the selection rule picks the epoch.",
        ),
    )
    search_space = {}
    early_trials = []

    mirror = True
    renormalize = True
    step_decay: bool = False  # warm up for 2 epochs, and cut the rate tenfold every 4

    @classmethod
    def track_settings(cls, track: Track) -> dict[str, Any]:
        recipe = {
            "epochs": 30,
            "patience": 30,
            "batch_size": 16,
            "optimizer": "sgd",
            "lr": 0.01,
            "weight_decay": 1e-4,
            "step_decay": True,
            "head_lr": None,
            "warm_start": False,
            "freeze_batch_norm": False,
        }
        return super().track_settings(track) | (recipe if track == "finetune" else {})

    def phases(self) -> list[pmlbench.Phase]:
        rates = tuple(min((done + 1) / 2, 1) * 0.1 ** (done // 4) for done in range(self.settings_.epochs))
        return [pmlbench.Phase("training", rates=rates if self.step_decay else (1.0,))]


def divide(numerators: torch.Tensor, denominators: torch.Tensor) -> torch.Tensor:
    """Return the quotients, with 0 where a denominator is 0."""
    return (numerators / denominators).where(denominators != 0, 0)


def normalised(matrix: torch.Tensor) -> torch.Tensor:
    """Return a matrix [C, C] with 1 on the diagonal, and entry (j, l) over the sum of row l's other entries."""
    others = matrix.clone().fill_diagonal_(0)
    return divide(others, others.sum(dim=1)).fill_diagonal_(1)


def suppression_weights(logits: torch.Tensor, candidates: torch.Tensor, r: float) -> torch.Tensor:
    """Return w [B, C]: 1 for a candidate. A non-candidate has little, and the less the larger its loss is."""
    non_candidates = 1 - candidates
    ease = non_candidates / (r * softplus(logits) + _EPSILON)  # a
    # The release takes each power first, which overflows for r near 1.
    shares = divide(ease, ease.sum(dim=1, keepdim=True)) ** (1 / (r - 1))
    return candidates + divide(shares, non_candidates.sum(dim=1, keepdim=True))
