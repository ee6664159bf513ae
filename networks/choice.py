"""Which network the default recipe trains."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from boxnet.networks.convnext import ConvNeXtUNet
from boxnet.networks.unet import ResidualUNet
from boxnet.networks.volume_unet import VolumeUNet
from boxnet.networks.weights import DEFAULT_ENCODER, locate, read_weights

_BY_BACKBONE = {"convnext": ConvNeXtUNet, "resnet": ResidualUNet}


def default_network(
    *, in_channels: int, out_channels: int, strides: Sequence[Sequence[int]] = (), backbone: str = "resnet"
) -> nn.Module:
    """A 3D UNet if the plan has ``strides``, or else a 2D one on ``backbone``. Trained bundles name this function."""
    if strides:
        return VolumeUNet(in_channels=in_channels, out_channels=out_channels, strides=strides)
    return _BY_BACKBONE[backbone](in_channels=in_channels, out_channels=out_channels)


def backbone_of(encoder: Any, earlier_weights: Path | None = None) -> str:
    """The backbone that an earlier model's weights fit, or else ``encoder``. With neither, it is a ResNet."""
    if earlier_weights is None and str(encoder) in (DEFAULT_ENCODER, "none", "None"):
        return "convnext" if encoder == DEFAULT_ENCODER else "resnet"
    names = read_weights(earlier_weights or locate(str(encoder)))
    return "convnext" if any(name.endswith("conv_dw.weight") for name in names) else "resnet"
