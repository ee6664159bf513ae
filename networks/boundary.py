"""The network that learns, from the extreme points, where along a column the boundary lies."""

import torch
from torch import nn


class BoundaryNet(nn.Sequential):
    """From strips (batch, channels, along, 16 across) to a logit for each position along them (batch, along, layers).

    Each layer has logits of its own, since a strip across a cell's boundary may cross that of its nucleus too.
    Trained bundles hold its weights, so its parameter names are part of the bundle format.
    """

    def __init__(self, *, in_channels: int, layers: int = 1) -> None:
        modules: list[nn.Module] = []
        # Four layers halve the strip's width down to 1; the dilated ones then see its whole length.
        for width, along, across, dilation in (
            (32, 5, 4, 1),
            (32, 3, 4, 1),
            (48, 3, 4, 1),
            (64, 3, 2, 2),
            (64, 3, 1, 4),
            (64, 3, 1, 8),
            (64, 3, 1, 1),
        ):
            stride, padding = (1, min(across, 2)), (along // 2 * dilation, (across - 1) // 2)
            modules += [
                nn.Conv2d(in_channels, width, (along, across), stride, padding, (dilation, 1), bias=False),
                nn.BatchNorm2d(width),
                nn.ReLU(inplace=True),
            ]
            in_channels = width
        super().__init__(*modules, nn.Conv2d(in_channels, layers, 1))

    def forward(self, strips: torch.Tensor) -> torch.Tensor:
        return super().forward(strips)[..., 0].transpose(1, 2)
