"""Which network the default recipe trains."""

from collections.abc import Sequence

from torch import nn

from boxnet.networks.unet import ResidualUNet
from boxnet.networks.volume_unet import VolumeUNet


def default_network(*, in_channels: int, out_channels: int, strides: Sequence[Sequence[int]] = ()) -> nn.Module:
    """A 3D UNet if the plan has ``strides``, or else a 2D one. Trained bundles name this function."""
    if strides:
        return VolumeUNet(in_channels=in_channels, out_channels=out_channels, strides=strides)
    return ResidualUNet(in_channels=in_channels, out_channels=out_channels)
