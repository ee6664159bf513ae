"""The default network for volumes whose slices are thin."""

from collections.abc import Sequence
from math import prod

import torch
from torch import nn
from torch.nn import functional

from boxnet.networks.unet import padded

WIDTHS = (32, 64, 96)  # channels at each level


def _unit(inputs: int, outputs: int, stride: Sequence[int] = (1, 1, 1)) -> nn.Sequential:
    """Convolution and normalisation. It has no activation, so that a shortcut can join first."""
    return nn.Sequential(nn.Conv3d(inputs, outputs, 3, tuple(stride), 1, bias=False), nn.BatchNorm3d(outputs))  # type: ignore[arg-type]


class _Down(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: Sequence[int], convolutions: int) -> None:
        super().__init__()
        self.first = _unit(inputs, outputs, stride)
        self.others = nn.ModuleList(_unit(outputs, outputs) for _ in range(convolutions - 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.first(x).relu_()
        for unit in self.others:
            x = unit(x).add_(x).relu_()
        return x


class _Enlarge(nn.Linear):
    """A transposed convolution whose kernel is its stride. As a matrix product it is several times as fast on a CPU."""

    def __init__(self, inputs: int, outputs: int, stride: Sequence[int]) -> None:
        super().__init__(inputs, outputs * prod(stride))
        self.block = [*stride, outputs]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        # Weights are stored output by output, as in the other networks, and used with the outputs last.
        weight = self.weight.unflatten(0, [self.block[-1], -1]).transpose(0, 1).flatten(0, 1)
        bias = self.bias.reshape(self.block[-1], -1).transpose(0, 1).flatten()
        blocks = functional.linear(x.movedim(1, -1), weight, bias).unflatten(-1, self.block)
        return blocks.permute(0, 1, 4, 2, 5, 3, 6, 7).flatten(5, 6).flatten(3, 4).flatten(1, 2).movedim(-1, 1)


class _Up(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: Sequence[int]) -> None:
        super().__init__()
        self.enlarge, self.mix = _Enlarge(inputs, outputs, stride), _unit(outputs, outputs)

    def forward(self, deep: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        x = self.enlarge(deep) + skip
        return self.mix(x).add_(x).relu_()


class VolumeUNet(nn.Module):
    """A light 3D UNet. It takes (batch, channels, slices, rows, columns) of any size and gives logits of the same size.

    No layer runs at full size, where convolutions wait on memory. Its parameter names are part of the bundle format.

    >>> VolumeUNet(in_channels=1, out_channels=3, strides=[(1, 2, 2), (2, 2, 2)])(torch.zeros(1, 1, 5, 9, 14)).shape
    torch.Size([1, 3, 5, 9, 14])

    Args:
        strides: by which each level is smaller than the one before, along slices, rows and columns.
    """

    def __init__(self, *, in_channels: int, out_channels: int, strides: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.stride, widths = list(map(prod, zip(*strides, strict=True))), (in_channels, *WIDTHS)
        self.down = nn.ModuleList(
            _Down(widths[n], widths[n + 1], stride, 3 if n else 2) for n, stride in enumerate(strides)
        )
        self.up = nn.ModuleList(_Up(widths[n + 1], widths[n], strides[n]) for n in range(len(strides) - 1, 0, -1))
        self.head = _Enlarge(WIDTHS[0], out_channels, strides[0])
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def hidden_weights(self) -> list[nn.Parameter]:
        """The matrices of the inner layers that start from random values."""
        return [parameter for parameter in (*self.down.parameters(), *self.up.parameters()) if parameter.ndim > 1]

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        skips = [padded(image, self.stride)]
        for down in self.down:
            skips.append(down(skips[-1]))
        x = skips.pop()
        for up in self.up:
            x = up(x, skips.pop())
        return self.head(x)[:, :, : image.shape[2], : image.shape[3], : image.shape[4]]
