"""A 2D UNet on a ResNet-18, and the parts that the other UNets share with it."""

import torch
from torch import nn
from torch.nn import functional


def padded(image: torch.Tensor, multiples: list[int]) -> torch.Tensor:
    """``image`` with the end of each spatial axis repeated until that axis's multiple divides its size."""
    margins: list[int] = []
    for axis, multiple in enumerate(multiples):
        size = image.shape[2 + axis]
        margins = [0, (size + multiple - 1) // multiple * multiple - size] + margins  # noqa: RUF005 (for TorchScript)
    return functional.pad(image, margins, mode="replicate")


def unit(inputs: int, outputs: int) -> nn.Sequential:
    """Convolution, normalisation, activation."""
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        shortcut = [] if stride == 1 else [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


class Encoder(nn.Module):
    """The stem and first three stages of ResNet-18, under the parameter names that timm and torchvision use.

    The fourth stage holds three quarters of the weights, and sees further than objects at the working scale reach.
    """

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(_Residual(64, 64), _Residual(64, 64))
        self.layer2 = nn.Sequential(_Residual(64, 128), _Residual(128, 128))
        self.layer3 = nn.Sequential(_Residual(128, 256), _Residual(256, 256))

    def forward(self, image: torch.Tensor) -> list[torch.Tensor]:
        half = self.bn1(self.conv1(image)).relu_()
        quarter = self.layer1(functional.max_pool2d(half, 3, 2, 1))
        eighth = self.layer2(quarter)
        return [half, quarter, eighth, self.layer3(eighth)]


class Up(nn.Module):
    """One level of a decoder: it doubles the size of deep features, and mixes them with those of the encoder."""

    def __init__(self, deep: int, skip: int, outputs: int) -> None:
        super().__init__()
        self.deep = nn.Conv2d(deep, outputs, 1, bias=False)
        self.skip = nn.Conv2d(skip, outputs, 1, bias=False)
        self.mix = unit(outputs, outputs)

    def forward(self, deep: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        return self.mix(functional.interpolate(self.deep(deep), scale_factor=2.0).add_(self.skip(skip)).relu_())


class ResidualUNet(nn.Module):
    """A light UNet on a ResNet-18 encoder. It takes images of any size and gives logits of the same size.

    Trained bundles name this class, so its arguments and parameter names are part of the bundle format.

    >>> ResidualUNet(in_channels=3, out_channels=2)(torch.zeros(1, 3, 50, 70)).shape
    torch.Size([1, 2, 50, 70])
    """

    def __init__(self, *, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.stride = [16, 16]
        self.encoder = Encoder(in_channels)
        self.up3, self.up2, self.up1 = Up(256, 128, 96), Up(96, 64, 64), Up(64, 64, 32)
        # Four outputs a pixel at half size: no layer runs at full size, where convolutions wait on memory.
        self.head = nn.Conv2d(32, 4 * out_channels, 3, padding=1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        features = self.encoder(padded(image, self.stride))
        x = self.up1(self.up2(self.up3(features[3], features[2]), features[1]), features[0])
        return functional.pixel_shuffle(self.head(x), 2)[:, :, : image.shape[2], : image.shape[3]]
