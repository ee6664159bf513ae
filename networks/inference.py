"""Running a trained network."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from torch import nn
from torch.nn import functional

from boxnet.networks.boundary import BoundaryNet
from boxnet.networks.devices import has_bfloat16, one_thread_at_a_time, place, send
from boxnet.networks.unet import ResidualUNet, padded


def on_grid(image: torch.Tensor, network: Callable[..., torch.Tensor]) -> torch.Tensor:
    """``image``, padded to a size that ``network`` can halve as often as it needs."""
    return padded(image, getattr(network, "stride", 32))


class TiledInferer(Inferer):
    """Gives a network the whole image, or tiles with a margin that is thrown away if the image is large.

    Unlike overlapping small windows, this computes nearly every pixel once. Trained bundles name this class.

    Args:
        tile: the side of a tile, without its margins.
        margin: of context round a tile. Both are multiples of 64, so tiles keep to the network's grid.
        mirror: average with the result on the image mirrored in both axes. That takes the network twice as long.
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
                logits = (logits + network(whole.flip(2, 3), *args, **kwargs).flip(2, 3)) / 2
            return logits[:, :, : tile.shape[2], : tile.shape[3]]

        rows, columns = (self._cuts(length) for length in inputs.shape[2:])
        bands = [[run(inputs[:, :, y, x])[:, :, keep_y, keep_x] for x, keep_x in columns] for y, keep_y in rows]
        return bands[0][0] if len(rows) == len(columns) == 1 else torch.cat([torch.cat(band, 3) for band in bands], 2)

    def _cuts(self, length: int) -> list[tuple[slice, slice]]:
        """What each tile reads along one axis, and which part of its result is kept."""
        if length <= self.tile + 2 * self.margin:
            return [(slice(None), slice(None))]
        starts = [(start, min(start, self.margin)) for start in range(0, length, self.tile)]
        return [(slice(at - lead, at + self.tile + self.margin), slice(lead, lead + self.tile)) for at, lead in starts]


def _fold_norms(network: nn.Module) -> None:
    """Merge each normalisation into the convolution before it. In our networks that is the one defined before it."""
    for module in list(network.modules()):
        for (name, convolution), (norm_name, norm) in pairwise(list(module.named_children())):
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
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
            if isinstance(network, ResidualUNet | BoundaryNet):
                _fold_norms(network.eval())
            self.network = place(network.eval(), device).to(self.dtype)
        self.device, self.inferer, self.zoom = device, inferer, zoom

    @torch.inference_mode()
    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """From (batch, rows, columns, channels) of float32. Any thread may call it."""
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
