"""The baseline: PML-CD's second phase as research code usually trains it."""

import torch
from torch import nn
from torch.nn import functional as fn

from pmlbench.methods.pml_cd.calibrator import Calibrator, bin_counts, histograms, interpolate


class PlainHead(nn.Module):
    def __init__(self, token_width, classes, width, hidden):
        super().__init__()
        self.register_buffer("queries", torch.randn(classes, width))
        self.embed_tokens, self.embed_queries = nn.Linear(token_width, width), nn.Linear(width, width)
        self.attention = nn.MultiheadAttention(width, 8, dropout=0.1, batch_first=True)
        self.expand, self.contract = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(width) for _ in range(3))
        self.dropout = nn.Dropout(0.1)
        self.weight = nn.Parameter(torch.randn(classes, width) / width**0.5)
        self.bias = nn.Parameter(torch.zeros(classes))
        self.prototypes = nn.Parameter(torch.randn(classes, width))

    def forward(self, tokens):
        memory = self.embed_tokens(tokens)
        states = self.embed_queries(self.queries).expand(len(tokens), -1, -1)
        states = self.norm1(states + self.dropout(states))
        states = self.norm2(states + self.dropout(self.attention(states, memory, memory)[0]))
        states = self.norm3(states + self.dropout(self.contract(self.dropout(self.expand(states).relu()))))
        nearness = 0.5 + 0.5 * fn.cosine_similarity(states, self.prototypes[None], dim=-1)
        return (states * self.weight).sum(dim=-1) + self.bias, nearness


class PlainEncoder(nn.Module):
    """Images [B, 3, H, W] in [0, 1] to tokens."""

    def __init__(self, network, mean, deviation):
        super().__init__()
        self.network = network
        self.register_buffer("mean", torch.tensor(mean)[:, None, None])
        self.register_buffer("deviation", torch.tensor(deviation)[:, None, None])

    def forward(self, images):
        return self.network.forward_features((images - self.mean) / self.deviation).flatten(2).transpose(1, 2)


def plain_loss(logits, nearness, candidates, weights):
    classification = fn.binary_cross_entropy_with_logits(logits.float(), candidates, weights)
    return classification + fn.binary_cross_entropy(nearness.float().clamp(1e-6, 1 - 1e-6), candidates, weights)


class PlainTrainer:
    """Each loader yields inputs and their row numbers."""

    def __init__(self, model, candidates, training, scoring, device):
        self.model, self.candidates, self.device = model.to(device), candidates.to(device), device
        self.training, self.scoring = training, scoring
        self.optimizer = torch.optim.Adam(self.model.parameters(), 1e-4, weight_decay=5e-5)
        self.scaler = torch.amp.GradScaler(enabled=device.type == "cuda")
        self.calibrator = Calibrator().to(device)

    def forward(self, inputs):
        with torch.autocast(self.device.type, torch.float16, enabled=self.device.type == "cuda"):
            return self.model(inputs.to(self.device, non_blocking=True))

    def epoch(self):
        self.model.eval()
        with torch.no_grad():
            confidences = torch.cat([self.forward(inputs)[0].float().sigmoid() for inputs, _ in self.scoring])
            curves = self.calibrator(histograms(bin_counts(confidences, self.candidates)))
            weights = interpolate(curves, confidences).where(self.candidates == 1, 1)
        self.model.train()
        total = 0
        for inputs, rows in self.training:
            loss = plain_loss(*self.forward(inputs), self.candidates[rows], weights[rows])
            self.optimizer.zero_grad()
            self.scaler.scale(loss).backward()
            self.scaler.step(self.optimizer)
            self.scaler.update()
            total += loss.item()
        return total
