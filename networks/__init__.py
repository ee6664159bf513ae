"""The networks, their loss, and the one training loop."""

from boxnet.networks.augment import jitter
from boxnet.networks.boundary import BoundaryNet
from boxnet.networks.choice import backbone_of, default_network
from boxnet.networks.convnext import ConvNeXtUNet
from boxnet.networks.devices import pick_device
from boxnet.networks.fcn import PaperFCN
from boxnet.networks.inference import Runner, TiledInferer
from boxnet.networks.loss import PerLayer, WeightedLoss
from boxnet.networks.optimizer import Muon
from boxnet.networks.trainer import Trainer
from boxnet.networks.unet import ResidualUNet
from boxnet.networks.volume_unet import VolumeUNet

__all__ = [
    "BoundaryNet",
    "ConvNeXtUNet",
    "Muon",
    "PaperFCN",
    "PerLayer",
    "ResidualUNet",
    "Runner",
    "TiledInferer",
    "Trainer",
    "VolumeUNet",
    "WeightedLoss",
    "backbone_of",
    "default_network",
    "jitter",
    "pick_device",
]
