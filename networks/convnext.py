"""The default 2D network: a UNet on a pretrained ConvNeXt-Atto."""

from collections import OrderedDict
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from boxnet.networks.unet import Up, padded

WIDTHS, DEPTHS = (40, 80, 160, 320), (2, 2, 6, 2)  # of the encoder's stages
DECODER_WIDTHS = (128, 96, 48, 16)
DETAIL_WIDTH = 16


class _ChannelNorm(nn.LayerNorm):
    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-6)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = functional.layer_norm(x.movedim(1, -1), self.normalized_shape, self.weight, self.bias, self.eps)
        return x.movedim(-1, 1)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        # It stays as it was pretrained: its gradient would take a tenth of a step on a CPU.
        self.conv_dw = nn.Conv2d(width, width, 7, padding=3, groups=width).requires_grad_(False)
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.mlp = nn.Sequential(
            OrderedDict(fc1=nn.Linear(width, 4 * width), act=nn.GELU(), fc2=nn.Linear(4 * width, width))
        )
        self.gamma = nn.Parameter(torch.full((width,), 0.01))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        change = self.mlp(self.norm(self.conv_dw(x).movedim(1, -1)))
        return torch.addcmul(x.movedim(1, -1), change, self.gamma).movedim(-1, 1)


class ConvNeXt(nn.Module):
    """ConvNeXt-Atto (Liu et al. 2022, in timm's smallest size), under timm's parameter names."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(in_channels, WIDTHS[0], 4, 4), _ChannelNorm(WIDTHS[0]))
        self.stages = nn.ModuleList()
        for (before, width), depth in zip(pairwise((WIDTHS[0], *WIDTHS)), DEPTHS, strict=True):
            self.stages.append(stage := nn.Sequential())
            if before != width:
                stage.downsample = nn.Sequential(_ChannelNorm(before), nn.Conv2d(before, width, 2, 2))
            stage.blocks = nn.Sequential(*(_Block(width) for _ in range(depth)))

    def forward(self, image: torch.Tensor) -> list[torch.Tensor]:
        features = [self.stem(image)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


class ConvNeXtUNet(nn.Module):
    """Takes images of any size, and gives logits of the same size. Its parameter names are part of the bundle format.

    >>> ConvNeXtUNet(in_channels=3, out_channels=2)(torch.zeros(2, 3, 50, 70)).shape
    torch.Size([2, 2, 50, 70])
    """

    def __init__(self, *, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.stride = [32, 32]
        self.encoder = ConvNeXt(in_channels)
        self.norms = nn.ModuleList(map(nn.BatchNorm2d, WIDTHS))
        # The encoder begins at a quarter of the size, which is too coarse for an edge.
        self.detail = nn.Sequential(
            nn.Conv2d(in_channels, DETAIL_WIDTH, 4, 2, 1, bias=False), nn.BatchNorm2d(DETAIL_WIDTH), nn.ReLU(True)
        )
        deep, skips = (WIDTHS[-1], *DECODER_WIDTHS[:-1]), (*WIDTHS[-2::-1], DETAIL_WIDTH)
        self.up = nn.ModuleList(map(Up, deep, skips, DECODER_WIDTHS, strict=True))
        # Features that cannot be negative learn to mark background and to vanish in objects, and then learn no more.
        self.centre = nn.BatchNorm2d(DECODER_WIDTHS[-1])
        self.head = nn.Conv2d(DECODER_WIDTHS[-1], 4 * out_channels, 3, padding=1)

    def hidden_weights(self) -> list[nn.Parameter]:
        """The matrices of the inner layers that start from random values."""
        return [parameter for parameter in self.up.parameters() if parameter.ndim > 1]

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        whole = padded(image, self.stride)
        features, skips = self.encoder(whole), [self.detail(whole)]
        for level, norm in enumerate(self.norms):
            skips.append(norm(features[level]))
        x = skips.pop()
        for up in self.up:
            x = up(x, skips.pop())
        return functional.pixel_shuffle(self.head(self.centre(x)), 2)[:, :, : image.shape[2], : image.shape[3]]
