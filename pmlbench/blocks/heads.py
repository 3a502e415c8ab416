"""Heads: tokens [B, T, F] to logits [B, C]. The last projection is always in float32, so scores do not tie."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import nn
from torch.nn import functional as fn
from torch.nn.attention import SDPBackend, sdpa_kernel

from pmlbench.blocks.devices import full_precision
from pmlbench.blocks.layers import Dropout, Linear

HeadName = Literal["linear", "decoder", "ml-decoder"]  # the heads of this module

ATTENTION_HEADS = 8
DROPOUT = 0.1
_PRIOR_SHRINKING = 0.3  # of a decoder's last weights, whose random logits would hide the bias
_FEW_TOKENS = 16  # as tables and frozen features have
# All but cuDNN's, which may round the dropout rate to a multiple of 1/16 (pytorch#174245).
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True, kw_only=True, eq=False)
class Output:
    """What a model makes of a batch."""

    logits: torch.Tensor  # [B, C], float32
    tokens: torch.Tensor | None = None  # [B, T, F]
    embeddings: torch.Tensor | None = None  # [B, C, D], from a head that has one a label


class EncoderAndHead(nn.Module):
    """A whole model: inputs to tokens, and tokens to an `Output`."""

    def __init__(self, encoder: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, inputs: torch.Tensor) -> Output:
        return self.head(self.encoder(inputs))


def pooled(tokens: torch.Tensor) -> torch.Tensor:
    """Return the mean [B, F] of tokens [B, T, F] in float32. A single token is not copied."""
    return tokens.float().squeeze(1) if tokens.shape[1] == 1 else tokens.float().mean(dim=1)


class Pooling(nn.Module):
    """No head at all: its "logits" are the tokens' mean [B, F]."""

    def forward(self, tokens: torch.Tensor) -> Output:
        return Output(logits=pooled(tokens))


class LinearHead(nn.Module):
    """The tokens' mean through one linear layer."""

    def __init__(self, token_width: int, classes: int) -> None:
        super().__init__()
        self.linear = nn.Linear(token_width, classes)

    def forward(self, tokens: torch.Tensor) -> Output:
        with full_precision(tokens.device):
            return Output(logits=self.linear(pooled(tokens)), tokens=tokens)


class DecoderLayer(nn.Module):
    """A transformer decoder layer with no self-attention: queries [G, D] read a memory [B, T, D]."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.merge = (Linear(width, width) for _ in range(4))
        self.expand, self.contract = Linear(width, hidden), Linear(hidden, width)
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(width) for _ in range(3))
        self.dropout = Dropout(DROPOUT)
        # As `nn.MultiheadAttention` starts: Xavier over its three stacked projections, and no bias.
        bound = math.sqrt(6 / (4 * width))
        for projection in (self.query, self.key, self.value):
            nn.init.uniform_(projection.weight, -bound, bound)
        for projection in (self.query, self.key, self.value, self.merge):
            nn.init.zeros_(projection.bias)

    def forward(self, queries: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
        # The queries do not depend on the instance, so they are normalised and projected once a batch.
        queries = self.norm1(queries + self.dropout(queries))  # [G, D]
        is_small = memory.is_cpu and memory.shape[1] <= _FEW_TOKENS and not self.query.plain_kernels
        read = (self._read_few_tokens if is_small else self._read)(self.query(queries), memory)
        states = self.norm2(queries + self.dropout(read))  # [B, G, D]
        return self.norm3(states + self.dropout(self.contract(self.dropout(self.expand(states).relu()))))

    def _read(self, queries: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
        read = _attend(
            _split_heads(queries).expand(len(memory), -1, -1, -1),
            _split_heads(self.key(memory)),
            _split_heads(self.value(memory)),
            dropout=self.dropout.p if self.training else 0,
        )
        return self.merge(read.transpose(1, 2).flatten(2))

    def _read_few_tokens(self, queries: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
        """Equals `_read`, with the same random draws. A CPU is slow at its tiny product for each row and head.

        Here `merge` acts on the values, so that one product for each row sums over both heads and tokens.
        """
        rows, tokens, width = memory.shape
        memory = memory.transpose(0, 1).reshape(-1, width)  # [T·B, D]
        queries = _split_heads(queries) / math.sqrt(width / ATTENTION_HEADS)  # [8, G, D/8]
        scores = _split_heads(self.key(memory)) @ queries.mT
        shares = scores.float().unflatten(1, (tokens, rows)).softmax(dim=1)  # [8, T, B, G]
        if self.training and self.dropout.p:
            kept = fn.dropout(torch.ones(rows, ATTENTION_HEADS, shares.shape[-1], tokens), self.dropout.p)
            shares = shares * kept.permute(1, 3, 0, 2)
        values = _split_heads(self.value(memory)) @ _split_heads(self.merge.weight).mT  # [8, T·B, D]
        read = shares.flatten(0, 1).permute(1, 2, 0) @ values.view(-1, rows, width).transpose(0, 1)
        return read + self.merge.bias.to(read.dtype)


def _attend(queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, dropout: float) -> torch.Tensor:
    if queries.device.type == "cpu":
        return fn.scaled_dot_product_attention(queries, keys, values, dropout_p=dropout)
    # The queries are one row repeated with a stride of zero, which a GPU's fused kernels are seldom given.
    queries, keys, values = queries.contiguous(), keys.contiguous(), values.contiguous()
    with sdpa_kernel(_ATTENTION_KERNELS):
        return fn.scaled_dot_product_attention(queries, keys, values, dropout_p=dropout)


def _split_heads(values: torch.Tensor) -> torch.Tensor:
    return values.unflatten(-1, (ATTENTION_HEADS, -1)).transpose(-3, -2)  # [..., N, D] to [..., 8, N, D/8]


class DecoderHead(nn.Module):
    """PML-CD's head: a frozen query for each label reads the tokens, and has a projection of its own."""

    queries: torch.Tensor

    def __init__(self, token_width: int, classes: int, width: int, hidden: int) -> None:
        super().__init__()
        self.register_buffer("queries", torch.randn(classes, width))
        self.embed_tokens, self.embed_queries = Linear(token_width, width), Linear(width, width)
        self.layer = DecoderLayer(width, hidden)
        self.weight = nn.Parameter(torch.randn(classes, width) * math.sqrt(2 / (width + classes)))
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, tokens: torch.Tensor) -> Output:
        embeddings = self.layer(self.embed_queries(self.queries), self.embed_tokens(tokens)).float()  # [B, C, D]
        return Output(logits=(embeddings * self.weight).sum(dim=-1) + self.bias, tokens=tokens, embeddings=embeddings)


class GroupDecoderHead(nn.Module):
    """ML-Decoder's head: each of at most `groups` frozen queries scores a group of neighbouring labels."""

    queries: torch.Tensor

    def __init__(self, token_width: int, classes: int, width: int, hidden: int, groups: int = 100) -> None:
        super().__init__()
        groups = min(classes, groups)
        size = math.ceil(classes / groups)
        self.register_buffer("queries", torch.randn(groups, width))
        self.embed_tokens = Linear(token_width, width)
        self.layer = DecoderLayer(width, hidden)
        self.weight = nn.Parameter(torch.randn(groups, width, size) * math.sqrt(2 / (size * (width + groups))))
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, tokens: torch.Tensor) -> Output:
        states = self.layer(self.queries, self.embed_tokens(tokens).relu()).float()  # [B, G, D]
        with full_precision(tokens.device):
            logits = torch.einsum("bgd,gds->bgs", states, self.weight).flatten(1)  # [B, G × size]
        return Output(logits=logits[:, : len(self.bias)] + self.bias, tokens=tokens)


@torch.no_grad()
def start_at_prior(head: nn.Module, candidates: torch.Tensor) -> None:
    """Set the bias of one of this module's heads to the log-odds of each label's candidates [n, C].

    From a random start, many steps go to learning those odds. Any other head, or one of other outputs, is left alone.
    """
    last: Any = head.linear if type(head) is LinearHead else head
    if type(head) in (LinearHead, DecoderHead, GroupDecoderHead) and last.bias.shape == candidates.shape[1:]:
        last.bias.copy_(((candidates.sum(dim=0).clamp(min=0) + 1) / (len(candidates) + 2)).logit())
        last.weight.mul_(1 if type(head) is LinearHead else _PRIOR_SHRINKING)
