"""Running a trained network."""

from collections.abc import Callable
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from torch import nn
from torch.nn import functional

from boxnet.networks.boundary import BoundaryNet
from boxnet.networks.convnext import ConvNeXtUNet
from boxnet.networks.devices import has_bfloat16, one_thread_at_a_time, place, send
from boxnet.networks.unet import ResidualUNet, padded
from boxnet.networks.volume_unet import VolumeUNet

VOLUME_TILE, VOLUME_MARGIN = 128, 16  # voxels, at most


def on_grid(image: torch.Tensor, network: Callable[..., torch.Tensor]) -> torch.Tensor:
    """``image``, padded to a size that ``network`` can halve as often as it needs."""
    stride = getattr(network, "stride", 32)
    return padded(image, [stride] * (image.ndim - 2) if isinstance(stride, int) else list(stride))


class TiledInferer(Inferer):
    """Gives a network the whole image, or tiles with a margin that is thrown away if the image is large.

    Unlike overlapping small windows, this computes nearly every pixel once. Trained bundles name this class.

    Args:
        tile: the side of a tile, without its margins.
        margin: of context round a tile. Both are multiples of 64, so tiles keep to the network's grid.
            In a volume they are at most 128 and 16.
        mirror: average with the result on the image mirrored in x and y. That takes the network twice as long.
    """

    def __init__(self, *, tile: int = 1024, margin: int = 128, mirror: bool = False) -> None:
        if tile < 64 or tile % 64 or margin < 0 or margin % 64:
            raise ValueError(f"tile and margin are multiples of 64, not {tile!r} and {margin!r}")
        self.tile, self.margin, self.mirror = tile, margin, mirror

    def __call__(self, inputs: torch.Tensor, network: Callable[..., torch.Tensor], *args: Any, **kwargs: Any) -> Any:
        def run(tile: torch.Tensor) -> torch.Tensor:
            whole = on_grid(tile, network)
            logits = network(whole, *args, **kwargs)
            if self.mirror:
                logits = (logits + network(whole.flip(-2, -1), *args, **kwargs).flip(-2, -1)) / 2
            for axis in range(2, tile.ndim):
                logits = logits.narrow(axis, 0, tile.shape[axis])
            return logits

        tiles = list(product(*(self._cuts(length, inputs.ndim - 2) for length in inputs.shape[2:])))
        if len(tiles) == 1:
            return run(inputs)
        result = None
        for read, kept, target in (zip(*cuts, strict=True) for cuts in tiles):
            logits = run(inputs[..., *read])
            result = logits.new_empty(*logits.shape[:2], *inputs.shape[2:]) if result is None else result
            result[..., *target] = logits[..., *kept]
        return result

    def _cuts(self, length: int, axes: int) -> list[tuple[slice, slice, slice]]:
        """What each tile reads along one axis, which part of its result is kept, and where that belongs."""
        tile, margin = self.tile, self.margin
        if axes == 3:
            tile, margin = min(tile, VOLUME_TILE), min(margin, VOLUME_MARGIN)
        if length <= tile + 2 * margin:
            return [(slice(None),) * 3]
        starts = [(start, min(start, margin)) for start in range(0, length, tile)]
        return [(slice(at - by, at + tile + margin), slice(by, by + tile), slice(at, at + tile)) for at, by in starts]


def _fold_norms(network: nn.Module) -> None:
    """Merge each normalisation into the convolution before it. In our networks that is the one defined before it."""
    for module in list(network.modules()):
        for (name, convolution), (norm_name, norm) in pairwise(list(module.named_children())):
            if isinstance(convolution, nn.Conv2d | nn.Conv3d) and isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d):
                setattr(module, name, nn.utils.fuse_conv_bn_eval(convolution, norm))
                setattr(module, norm_name, nn.Identity())


class Runner:
    """A trained network as a function of NumPy arrays with channels last. It takes the network over.

    Args:
        zoom: how much larger than its input the network sees things. The result has the input's size.
    """

    def __init__(self, network: nn.Module, device: torch.device, inferer: Inferer | None = None, zoom: float = 1.0):
        self.dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32
        with one_thread_at_a_time(device):
            if isinstance(network, ConvNeXtUNet | ResidualUNet | VolumeUNet | BoundaryNet):
                _fold_norms(network.eval())
            self.network = place(network.eval(), device).to(self.dtype)
        self.device, self.inferer, self.zoom = device, inferer, zoom

    @torch.inference_mode()
    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """From (batch, rows, columns, channels) of float32, or with slices too. Any thread may call it."""
        inputs = torch.from_numpy(np.require(batch, requirements=("C", "W"))).movedim(-1, 1)
        with one_thread_at_a_time(self.device):
            return self._logits(send(inputs, self.device)).movedim(1, -1).contiguous().cpu().numpy()

    def _logits(self, inputs: torch.Tensor) -> torch.Tensor:
        size = inputs.shape[2:]
        if self.zoom != 1:
            inputs = functional.interpolate(inputs, [round(side * self.zoom) for side in size], mode="bilinear")
        inputs = inputs.to(self.dtype)
        logits = (self.inferer(inputs, self.network) if self.inferer else self.network(inputs)).float()
        if self.zoom != 1:
            logits = functional.interpolate(logits, size, mode="bilinear")
        return logits
