"""Changes of brightness, contrast and colour, made to a whole batch on its device."""

import torch

from boxnet.networks.devices import layout


def jitter(batch: torch.Tensor, *, colours: int, gamma: float = 0.0) -> torch.Tensor:
    """Give each picture of (batch, channels, rows, columns) a random gain and offset, and each colour a smaller one.

    The channels are one or more slices of ``colours`` each, which all change alike. ``gamma`` is the spread of the
    logarithm of a random exponent, applied between -2 (dark) and 2 (bright).
    """
    count, channels = batch.shape[:2]

    def noise(whole: float, each: float) -> torch.Tensor:
        draws = torch.randn(count, 1 + colours, 1, 1, device=batch.device)
        return (whole * draws[:, :1] + each * draws[:, 1:]).repeat(1, channels // colours, 1, 1)

    if gamma:
        batch = (batch / 4 + 0.5).clamp_(min=1e-3).log_().mul_(noise(gamma, 0.4 * gamma).exp()).exp_().mul_(4).sub_(2)
    gain, mean = noise(0.2, 0.08).exp(), batch[:, :, ::4, ::4].mean((2, 3), keepdim=True)
    shifted = torch.addcmul(mean * (1 - gain) + noise(0.2, 0.12), batch, gain)
    return shifted.contiguous(memory_format=layout(batch.device))
