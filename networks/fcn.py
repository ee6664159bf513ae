"""The paper's network, from Fig. 2 of Suggestive Annotation (Yang et al. 2017)."""

import torch
from torch import nn
from torch.nn import functional

from boxnet.networks.unet import padded, unit

_WIDTHS = (64, 128, 256, 256, 256)
_DECODER = 16  # channels that each level brings to full size; the paper does not say


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for a, b, kernel in ((inputs, width, 1), (width, width, 3), (width, 4 * width, 1)):
            layers += [nn.BatchNorm2d(a), nn.ReLU(inplace=True), nn.Conv2d(a, b, kernel, padding=kernel // 2)]
        self.residual = nn.Sequential(*layers)
        self.shortcut = nn.Identity() if inputs == 4 * width else nn.Conv2d(inputs, 4 * width, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.shortcut(x) + self.residual(x)


def _up(inputs: int, times: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in [inputs] + [_DECODER] * (times - 1):
        layers += [nn.ConvTranspose2d(channels, _DECODER, 4, 2, 1), nn.BatchNorm2d(_DECODER), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class PaperFCN(nn.Module):
    """Six levels, each up-convolved to full size and then joined. It takes images of any size.

    Trained bundles name this class, so its arguments and parameter names are part of the bundle format.
    """

    def __init__(self, *, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.stride = [64, 64]
        sizes = [32, *(4 * width for width in _WIDTHS)]
        stages = [(_Bottleneck(a, w), _Bottleneck(4 * w, w)) for a, w in zip(sizes, _WIDTHS, strict=False)]
        self.levels = nn.ModuleList(nn.Sequential(*pair) for pair in [(unit(in_channels, 32), unit(32, 32)), *stages])
        self.ups = nn.ModuleList(_up(size, times) for times, size in enumerate(sizes, 1))
        self.head = nn.Sequential(unit(len(sizes) * _DECODER, _DECODER), nn.Conv2d(_DECODER, out_channels, 1))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        x, joined = padded(image, self.stride), []
        for level, up in zip(self.levels, self.ups):  # noqa: B905 - TorchScript takes no keyword here
            x = level(functional.max_pool2d(x, 2))
            joined.append(up(x))
        return self.head(torch.cat(joined, 1))[:, :, : image.shape[2], : image.shape[3]]
