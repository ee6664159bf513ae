"""Changes of brightness, contrast and colour, made to a whole batch on its device."""

import torch

from boxnet.networks.devices import layout


def jitter(batch: torch.Tensor, *, colours: int, gamma: float = 0.0) -> torch.Tensor:
    """Give each patch of (batch, channels, ...) a random gain and offset, and each colour a smaller one.

    The channels are one or more slices of ``colours`` each, which all change alike. ``gamma`` is the spread of the
    logarithm of a random exponent, applied between -2 (dark) and 2 (bright).
    """
    (count, channels), axes = batch.shape[:2], tuple(range(2, batch.ndim))

    def noise(whole: float, each: float) -> torch.Tensor:
        draws = torch.randn(count, 1 + colours, device=batch.device)
        values = (whole * draws[:, :1] + each * draws[:, 1:]).repeat(1, channels // colours)
        return values.reshape(count, channels, *(1 for _ in axes))

    if gamma:
        batch = (batch / 4 + 0.5).clamp_(min=1e-3).log_().mul_(noise(gamma, 0.4 * gamma).exp()).exp_().mul_(4).sub_(2)
    gain, mean = noise(0.2, 0.08).exp(), batch[..., ::4, ::4].mean(axes, keepdim=True)
    shifted = torch.addcmul(mean * (1 - gain) + noise(0.2, 0.12), batch, gain)
    return shifted.contiguous(memory_format=layout(batch.device, batch.ndim))
