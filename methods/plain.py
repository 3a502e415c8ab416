"""PLAIN: propagate the candidates over instance and label graphs, and fit a network to the result, in turns.

Given the network's predictions Ŷ, propagation minimises over the soft labels Z [n, C]

    ½‖Z − Ŷ‖² + (η/2)‖Z − Y‖² + (α/2)tr(Zᵀ(I − S)Z) + (β/2)tr(Z(I − L)Zᵀ),

where Y holds the candidates, S links similar rows and L links labels that occur together.

Paper: https://arxiv.org/abs/2305.05882
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, Literal, cast

import numpy as np
import torch
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning
from torch import nn

import pmlbench
from pmlbench.blocks.design import Design, float64_device, mean_and_scale
from pmlbench.blocks.devices import choose_device, full_precision
from pmlbench.blocks.heads import EncoderAndHead
from pmlbench.blocks.kernels import squared_lengths
from pmlbench.blocks.layers import Linear
from pmlbench.blocks.losses import weighted_bce
from pmlbench.blocks.neighbors import distance_blocks, nearest_by_cosine
from pmlbench.blocks.rescaling import scale_columns
from pmlbench.blocks.reuse import Tensors, fingerprint, reused
from pmlbench.blocks.sparse_layer import SparseBatch, SparseLinear
from pmlbench.blocks.types import Count, Floats, NonNegative, OptimizerName, Positive, Track

AUTHORS_STEPS, AUTHORS_RATE = 200, 0.01  # of their propagation
AUTHORS_TRAINING = {"epochs": 30, "patience": 30, "lr": 0.01, "feature_dropout": 0.0}
GAIN = 2  # of the orthogonal layers; chosen on the development sets
LEAST_SHARE = 1e-3  # a label that is never or always a candidate has no log-odds
TINY = 1e-12

DEPARTURES = (  # from the authors' code, whatever the settings
    "It follows the authors' code; only the paper's abstract could be had.",
    "The selection rule picks the epoch, and scaling is fitted on the training rows. The authors' code reports the "
    "best test epoch, and scales before it splits.",
    "Negative cosines are dropped, a row is never its own neighbour, labels that are never candidates stay unlinked, "
    "and a constant label keeps its candidates.",
    "Predictions cut the probabilities at 0.5, not 0.7.",
)


@pmlbench.register("plain")
class PLAIN(pmlbench.DeepMethod):
    """Graph-based label propagation that alternates with a small network (Wang et al., 2023)."""

    takes = "features"
    card = pmlbench.Card(
        title="PLAIN",
        citation='Wang et al., "Deep Partial Multi-Label Learning with Graph Disambiguation", IJCAI 2023',
        link="https://arxiv.org/abs/2305.05882",
        bibtex="""@inproceedings{wang2023deep,
  author = {Wang, Haobo and Yang, Shisong and Lyu, Gengyu and Liu, Weiwei and Hu, Tianlei and Chen, Ke and
    Feng, Songhe and Chen, Gang},
  title = {Deep Partial Multi-Label Learning with Graph Disambiguation},
  booktitle = {Proceedings of the International Joint Conference on Artificial Intelligence},
  year = {2023}
}""",
        year=2023,
        family="shallow",
        cost="O(n²d) for the graph, then a pass of a small network and O(nC²) an epoch",
        checked="golden values of both graphs and of the propagation",
        differences=(
            *DEPARTURES,
            "Adam trains a wider network, on larger batches with feature dropout. The authors' settings are those of "
            "plain-published.",
            "The network starts suited to the data: rows are divided by their typical length, the last two layers are "
            "orthogonal, and each output starts at its label's share of candidates. start=torch is the authors' start.",
            "Propagation is solved exactly. propagation=steps takes the authors' 200 gradient steps instead.",
        ),
    )
    search_space = {
        "alpha": pmlbench.LogUniform(0.03, 1),
        "beta": pmlbench.LogUniform(0.001, 0.1),
        "eta": pmlbench.LogUniform(0.5, 5),
        "lr": pmlbench.LogUniform(3e-4, 3e-3),
        "feature_dropout": pmlbench.Uniform(0, 0.4),
    }
    early_trials: ClassVar[Sequence[Mapping[str, Any]]] = (
        {
            "propagation": "steps",
            "width": 64,
            "start": "torch",
            "batch_size": 32,
            "optimizer": "sgd",
            **AUTHORS_TRAINING,
        },
    )
    added_later = {"start": "torch"}

    alpha: NonNegative = 0.1  # α: smoothness over similar rows
    beta: NonNegative = 0.01  # β: smoothness over related labels
    eta: NonNegative = 1.0  # η: faith in the candidates
    neighbors: Count = 10
    propagation: Literal["exact", "steps"] = "exact"
    tol: Positive = 1e-6  # exact propagation stops when no entry moves this far
    max_iter: Count = 1000
    width: Count = 256  # of both hidden layers
    start: Literal["scaled", "torch"] = "scaled"  # the network's first weights: suited to the data, or torch's default
    weight_decay: NonNegative = 5e-5

    @classmethod
    def track_settings(cls, track: Track) -> dict[str, Any]:
        return {"standardize": False}  # standardising a backbone's features cost 7 mAP at noise 0.8

    def defaults(self, track: Track) -> dict[str, Any]:
        return super().defaults(track) | {"epochs": 60, "lr": 1e-3, "feature_dropout": 0.1}

    def build_head(self, task: pmlbench.Task) -> nn.Module:
        if self.head != "linear":
            return super().build_head(task)
        if self.start == "torch":
            return Network(task.token_width, self.width, task.classes)
        squared_length = task.token_width if self.settings_.standardize else squared_lengths(task.table).mean()
        return ScaledNetwork(task.token_width, self.width, task.candidates.mean(dim=0), float(squared_length))

    def build_model(self, task: pmlbench.Task) -> nn.Module:
        head = self.build_head(task)
        is_sparse = self.settings_.sparse_batches and isinstance(head, Network)
        return (SparseModel if is_sparse else EncoderAndHead)(task.encoder, head)

    def setup(self, task: pmlbench.Task) -> None:
        table, standardize, device = task.table, self.settings_.standardize, float64_device(choose_device(self.device))

        def search() -> Tensors:
            if issparse(table):
                return nearest_among_sparse_rows(table, self.neighbors, standardize=standardize)
            design = Design(table, standardize=standardize, intercept="none", device=device)
            return nearest_by_cosine(design.matrix(torch.float32), self.neighbors)

        nearest = reused(("nearest by cosine", fingerprint(table), standardize, self.neighbors, device), search)
        self.candidates_ = task.candidates.to(device, torch.float64)
        self.instance_graph_ = instance_graph(*(part.to(device) for part in nearest))
        self.label_graph_ = label_graph(self.candidates_)
        self.state_.targets = task.candidates.clone()

    def before_epoch(self, epoch: pmlbench.Epoch) -> None:
        Y = self.candidates_
        predictions = Y if epoch.number == 1 else epoch.confidences().to(Y.device)
        self.state_.targets.copy_(rescaled(self.propagate(predictions), Y).float())

    def propagate(self, predictions: torch.Tensor) -> torch.Tensor:
        """Return Z, in float64."""
        S, L, Z = self.instance_graph_, self.label_graph_, self.candidates_
        anchor, total = predictions + self.eta * Z, 1 + self.eta + self.alpha + self.beta

        def linked(Z: torch.Tensor) -> torch.Tensor:  # the objective's gradient is total × Z − anchor − this
            return self.alpha * (S @ Z) + self.beta * (Z @ L)

        if self.propagation == "steps":  # Horner's rule, which equals taking the steps one by one
            result = torch.zeros_like(Z)
            for of_start, of_anchor in polynomials_of_steps(total, self.alpha + self.beta)[::-1].tolist():
                result = linked(result) + of_start * Z + of_anchor * anchor
            return result
        for _ in range(self.max_iter):
            Z, previous = (anchor + linked(Z)) / total, Z
            if (Z - previous).abs().max() < self.tol:
                return Z
        message = f"{self.name}: propagation has not converged in {self.max_iter} iterations; raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return Z

    def loss(self, output: pmlbench.Output, batch: pmlbench.Batch) -> torch.Tensor:
        return weighted_bce(output.logits, self.state_.targets[batch.rows])


@pmlbench.register("plain-published")
class PublishedPLAIN(PLAIN):
    """PLAIN with the settings of its authors' code, on standardised features."""

    card = replace(PLAIN.card, title="PLAIN (published)", variant_of="plain", differences=DEPARTURES)
    search_space, early_trials = {}, ()
    authors_scaling = "standard"

    propagation: Literal["exact", "steps"] = "steps"
    width: Count = 64
    start: Literal["scaled", "torch"] = "torch"
    batch_size: Count = 32
    optimizer: OptimizerName = "sgd"

    @classmethod
    def track_settings(cls, track: Track) -> dict[str, Any]:
        return {"standardize": track != "tabular"}  # the runner has given a table `authors_scaling`

    def defaults(self, track: Track) -> dict[str, Any]:
        return super().defaults(track) | AUTHORS_TRAINING


class Network(nn.Module):
    """Two hidden layers on a row's one token."""

    def __init__(self, features: int, width: int, classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            Linear(features, width), nn.ReLU(), Linear(width, width), nn.ReLU(), Linear(width, classes)
        )

    def forward(self, tokens: torch.Tensor) -> pmlbench.Output:
        with full_precision(tokens.device):
            return pmlbench.Output(logits=self.logits(tokens.flatten(1)), tokens=tokens)

    def logits(self, rows: torch.Tensor | SparseBatch) -> torch.Tensor:
        return self.layers(rows)


class ScaledNetwork(Network):
    """The same network, started so that it learns rare labels as early as frequent ones, on features of any scale.

    A deep network with small weights, such as torch's, learns the labels' main directions one after another. Early
    stopping then leaves the rare labels out.
    """

    row_length: torch.Tensor

    def __init__(self, features: int, width: int, shares: torch.Tensor, squared_length: float) -> None:
        super().__init__(features, width, len(shares))
        self.features = features
        self.register_buffer("row_length", torch.tensor(squared_length or 1.0, dtype=torch.float32).sqrt())
        first, second, last = (layer for layer in self.layers if isinstance(layer, nn.Linear))
        for layer in (second, last):
            nn.init.orthogonal_(layer.weight, GAIN)
        for layer in (first, second):
            nn.init.zeros_(layer.bias)
        last.bias.data.copy_(shares.logit(LEAST_SHARE))

    def logits(self, rows: torch.Tensor | SparseBatch) -> torch.Tensor:
        return super().logits(rows / self.row_length.expand(self.features))


class SparseModel(EncoderAndHead):
    """The same model, whose first layer skips the zeros of a sparse batch."""

    takes_sparse_batches = True

    def __init__(self, encoder: nn.Module, head: Any) -> None:
        super().__init__(encoder, head)
        head.layers[0] = SparseLinear(head.layers[0])

    def forward(self, inputs: torch.Tensor | SparseBatch) -> pmlbench.Output:
        if isinstance(inputs, torch.Tensor):
            return super().forward(inputs)
        scaler, _ = self.encoder.children()
        with full_precision(torch.device("cpu")):
            return pmlbench.Output(logits=cast("Network", self.head).logits(scaler(inputs)))


def nearest_among_sparse_rows(table: Any, neighbors: int, *, standardize: bool) -> Tensors:
    """Return what `nearest_by_cosine` would for the dense rows, from distances, which centring does not change."""
    X, found = scale_columns(table, 1 / mean_and_scale(table)[1] if standardize else np.ones(table.shape[1])), []
    centre = standardize * X.mean(axis=0)
    squares = torch.from_numpy(squared_lengths(X) - 2 * (X @ centre) + centre @ centre)
    inverses = squares.where(squares > TINY * squares.max(), torch.inf).rsqrt()
    for rows, distances in distance_blocks(X, X):
        cosines = torch.from_numpy(distances).sub_(squares).sub_(squares[rows, None]).mul_(inverses)
        cosines.mul_(inverses[rows, None] / -2).diagonal(rows.start).fill_(-torch.inf)
        found.append(cosines.topk(min(neighbors, len(squares) - 1)))
    return torch.cat([best.values for best in found]), torch.cat([best.indices for best in found])


@cache
def polynomials_of_steps(total: float, norm: float) -> Floats:
    """Return the coefficients [terms, 2] of the p and q for which the authors' steps end at p(A)·start + q(A)·anchor.

    A step takes Z to Z − rate·(total·Z − anchor − AZ). As A's `norm` is small, few of its powers count.
    """
    terms = np.zeros((AUTHORS_STEPS + 1, 2))
    terms[0, 0] = 1
    for _ in range(AUTHORS_STEPS):
        terms -= AUTHORS_RATE * (total * terms - np.vstack([[0, 1], terms[:-1]]))
    sizes = abs(terms).max(axis=1) * norm ** np.arange(len(terms))
    return terms[: np.flatnonzero(~(sizes < TINY))[-1] + 1]


def instance_graph(cosines: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    """Return a sparse S [n, n], from the cubed cosines [n, k] of each row's nearest others. Mutual ones count twice."""
    n = len(columns)
    i, j = torch.arange(n, device=columns.device).repeat_interleave(columns.shape[1]), columns.flatten()
    i, j, A = torch.cat([i, j]), torch.cat([j, i]), cosines.flatten().double().clamp(min=0).pow(3).repeat(2)
    scale = inverse_root(A.new_zeros(n).index_add_(0, i, A))
    edges = torch.stack([i, j])
    with torch.sparse.check_sparse_tensor_invariants():  # given only the keyword, torch 2.11 warns that none is checked
        return torch.sparse_coo_tensor(edges, scale[i] * A * scale[j], (n, n)).coalesce()


def label_graph(Y: torch.Tensor) -> torch.Tensor:
    """Return L [C, C], from how often two labels are candidates together."""
    counts = Y.sum(dim=0)
    R = (Y.T @ Y / (counts[:, None] + counts).clamp(min=1)).fill_diagonal_(0)
    scale = inverse_root(R.sum(dim=1))
    return scale[:, None] * R * scale


def inverse_root(degrees: torch.Tensor) -> torch.Tensor:
    """Return the diagonal of D^(−½), with which a graph A is normalised to D^(−½) A D^(−½)."""
    return degrees.where(degrees > 0, 1).rsqrt()


def rescaled(Z: torch.Tensor, Y: torch.Tensor) -> torch.Tensor:
    """Stretch each column of Z to [0, 1]. One that says nothing keeps its candidates."""
    lowest, highest = Z.aminmax(dim=0)
    varies = (highest > lowest) & (Y.amax(dim=0) > Y.amin(dim=0))
    return ((Z - lowest) / (highest - lowest)).where(varies, Y)
