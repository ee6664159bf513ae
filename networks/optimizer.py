"""The default optimiser: Muon for the convolutions that start from random weights, and AdamW for all else."""

import torch
from torch import nn

# Learning rates, as multiples of the one that is given
ENCODER_RATE, HIDDEN_RATE, OTHER_RATE = 0.4, 6, 12
MOMENTUM = 0.9
ORTHOGONALISING_STEPS = 4
_QUINTIC = (3.4445, -4.775, 2.0315)  # drives every singular value near to 1 in few steps


class Muon(torch.optim.AdamW):
    """Muon (Jordan et al. 2024) takes steps of equal length in all directions of a layer, and so needs far fewer.

    ``torch.optim.Muon`` takes no convolutions, and computes in bfloat16, which many processors only emulate.

    It moves the network's ``hidden_weights()``. A pretrained ``encoder`` learns more slowly than the other parts. A
    network with no such method, of which nothing is known, gets plain AdamW.
    """

    def __init__(self, network: nn.Module, *, lr: float) -> None:
        hidden = network.hidden_weights() if hasattr(network, "hidden_weights") else []  # type: ignore[operator]
        encoder = [parameter for name, parameter in network.named_parameters() if name.startswith("encoder.")]
        taken = {*hidden, *encoder}
        others = [parameter for parameter in network.parameters() if parameter not in taken]
        rates = (ENCODER_RATE, OTHER_RATE, HIDDEN_RATE) if hidden else (1, 1, 1)
        groups = [{"params": own, "lr": lr * rate} for own, rate in zip((encoder, others, hidden), rates, strict=True)]
        super().__init__(groups, betas=(0.9, 0.98), fused=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        hidden = self.param_groups.pop()
        try:
            super().step()
        finally:
            self.param_groups.append(hidden)
        for weight in (weight for weight in hidden["params"] if weight.grad is not None):
            if not (state := self.state[weight]):
                state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(weight)}
            ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
            update = _orthogonalised(ahead.flatten(1))
            length = 0.2 * max(update.shape) ** 0.5  # that of a usual AdamW step
            weight.mul_(1 - hidden["lr"] * hidden["weight_decay"])
            weight.sub_(update.reshape(weight.shape), alpha=hidden["lr"] * length)


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """``matrix`` with all its singular values near 1, by a Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    a, b, c = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(ORTHOGONALISING_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
