"""Layers for encoders and heads."""

from typing import Any

import torch
from torch import nn

_LEVELS = 2**16
_HAS_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(torch.ops.mkldnn, "_linear_pointwise")
_FEWEST_PRODUCTS = 2**22  # in a matrix product; a smaller one does not repay oneDNN's start


class Linear(nn.Linear):
    """`nn.Linear`, computed by `linear` unless `plain_kernels` is set."""

    plain_kernels = False

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        """Return xWᵀ + b."""
        return super().forward(values) if self.plain_kernels else linear(values, self.weight, self.bias)


def linear(values: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """Return xWᵀ + b as torch's `linear` does, but by oneDNN for a large product in float32 on a CPU with AVX-512.

    torch would take MKL, which has half the speed on AMD's processors.
    """
    if torch.compiler.is_compiling() or not _suits_onednn(values, weight):
        return nn.functional.linear(values, weight, bias)
    return _OneDnnLinear.apply(values.flatten(end_dim=-2), weight, bias).unflatten(0, values.shape[:-1])


def _suits_onednn(values: torch.Tensor, weight: torch.Tensor) -> bool:
    is_large = values.ndim > 1 and values.numel() * len(weight) >= _FEWEST_PRODUCTS
    is_plain = values.is_cpu and values.layout == torch.strided and values.dtype == weight.dtype == torch.float32
    is_transformed = torch.is_autocast_enabled("cpu") or torch._C._are_functorch_transforms_active()
    return _HAS_ONEDNN and is_large and is_plain and not is_transformed


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        context.save_for_backward(values, weight)
        weight = weight if weight.T.is_contiguous() else weight.contiguous()  # other strides get a very slow kernel
        return torch.ops.mkldnn._linear_pointwise(values, weight, bias, "none", [], "")

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (values, weight), (gradient,), wanted = context.saved_tensors, gradients, context.needs_input_grad
        of_values = linear(gradient, weight.T) if wanted[0] else None
        if not wanted[1]:
            of_weight = None
        elif weight.is_contiguous():  # laid out as the weight is, or torch would copy it
            of_weight = linear(gradient.T, values.T)
        else:
            of_weight = linear(values.T, gradient.T).T
        return of_values, of_weight, gradient.sum(dim=0) if wanted[2] else None


class Dropout(nn.Dropout):
    """`nn.Dropout`, faster on a CPU, with the rate rounded to a multiple of 2⁻¹⁶.

    A CPU draws random numbers one at a time, which took about an eighth of a decoder's step.
    Here one draw serves four entries.
    """

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        """In training, set a random share `p` of the entries to 0, and divide the others by 1 - p."""
        if not self.training or self.p == 0 or values.device.type != "cpu" or torch.compiler.is_compiling():
            return super().forward(values)
        count, dropped = values.numel(), round(self.p * _LEVELS)
        draws = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        # 0 below the cut and 1 from it up. Arithmetic is vectorised, where a comparison is not.
        kept = draws[:count].view(values.shape).float().sub_(dropped - _LEVELS // 2 - 1).clamp_(0, 1)
        return values * kept.mul_(_LEVELS / (_LEVELS - dropped)).to(values.dtype)


class TokenNorm(nn.Module):
    """Gives each row's tokens [B, T, F] the mean 0 and the standard deviation `scale`. It has no weights.

    A decoder adds what it reads to queries of deviation 1. The tokens of unit rows are far smaller, and would be lost.
    """

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """Normalise over all of a row's tokens together."""
        return self.scale * nn.functional.layer_norm(tokens, tokens.shape[1:])
