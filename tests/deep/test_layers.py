"""The faster layers give the values and the derivatives of the plain ones."""

import pytest
import torch
from torch import nn

from pmlbench.blocks import heads, layers


@pytest.mark.parametrize("transposed", [False, True])
def test_a_large_linear_layer_has_torchs_values_and_first_two_derivatives(transposed):
    torch.manual_seed(0)
    rows, bias = torch.randn(4, 70, 150, requires_grad=True), torch.randn(120, requires_grad=True)
    stored = (torch.randn((150, 120) if transposed else (120, 150)) / 12).requires_grad_()

    def results(linear):
        values = linear(rows, stored.T if transposed else stored, bias)
        first = torch.autograd.grad(values.sin().sum(), (rows, stored, bias), create_graph=True)
        return values, first, torch.autograd.grad(first[1].square().mean(), (rows, stored, bias))

    assert layers._suits_onednn(rows, stored) == layers._HAS_ONEDNN
    torch.testing.assert_close(results(layers.linear), results(nn.functional.linear), atol=1e-3, rtol=1e-4)


def test_a_large_linear_layer_gives_a_gradient_for_each_row():
    layer, rows = layers.Linear(300, 200), torch.randn(3, 80, 300)

    gradients = torch.func.vmap(torch.func.grad(lambda row: layer(row).sum()))(rows)

    torch.testing.assert_close(gradients, layer.weight.sum(dim=0).expand_as(rows), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("rows", "tokens"), [(5, 4), (1, 9), (3, 1)])
def test_a_decoder_reads_few_tokens_as_torchs_attention_does_with_the_same_dropout(monkeypatch, training, rows, tokens):
    torch.manual_seed(0)
    layer, queries, memory = (
        heads.DecoderLayer(24, 8).train(training),
        torch.randn(6, 24),
        torch.randn(rows, tokens, 24),
    )
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.4)  # the biases start at zero

    def results():
        torch.manual_seed(1)
        states = layer(queries, memory)
        return states, torch.autograd.grad(states.sin().sum(), list(layer.parameters()))

    ours = results()
    monkeypatch.setattr(heads, "_FEW_TOKENS", 0)

    torch.testing.assert_close(ours, results(), atol=1e-4, rtol=1e-4)
