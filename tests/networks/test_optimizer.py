from copy import deepcopy

import torch
from torch import nn

from boxnet.networks import ConvNeXtUNet, Muon, VolumeUNet


def steps(network, optimizer, inputs, count):
    for _ in range(count):
        optimizer.zero_grad()
        (network(inputs) - 1).square().mean().backward()
        optimizer.step()


def test_a_hidden_layer_moves_about_as_far_in_every_direction():
    torch.manual_seed(0)
    network = VolumeUNet(in_channels=1, out_channels=3, strides=[(2, 2, 2)])
    weight = network.hidden_weights()[-1]
    weight.grad, before = (torch.randn(weight.shape).T * torch.logspace(-1, 0, len(weight))).T, weight.detach().clone()
    Muon(network, lr=1e-3).step()
    lengths = torch.linalg.svdvals((weight.detach() - before).flatten(1))
    assert lengths.max() < 2 * lengths.min()


def test_an_unknown_network_gets_plain_adamw():
    inputs, results = torch.randn(4, 3), []
    for make in (lambda own: Muon(own, lr=0.01), lambda own: torch.optim.AdamW(own.parameters(), 0.01, (0.9, 0.98))):
        torch.manual_seed(0)
        steps(network := nn.Linear(3, 2), make(network), inputs, 3)
        results.append(network.weight)
    torch.testing.assert_close(*results)


def test_it_goes_on_exactly_from_its_stored_state():
    inputs, (first, second) = torch.randn(2, 1, 32, 32), (ConvNeXtUNet(in_channels=1, out_channels=3) for _ in "ab")
    optimizer, restored = Muon(first, lr=1e-3), Muon(second, lr=1e-3)
    steps(first, optimizer, inputs, 1)
    second.load_state_dict(first.state_dict())
    restored.load_state_dict(deepcopy(optimizer.state_dict()))
    steps(first, optimizer, inputs, 1)
    steps(second, restored, inputs, 1)
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
