"""The loss of the rough and the fine network."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

from boxnet.channels import Layers, Prediction, Targets, layer_channels

CLASS_WEIGHT = 0.5  # of the cross-entropy between classes


class WeightedLoss(nn.Module):
    """Cross-entropy and Dice with a weight for each pixel, which MONAI's losses do not take.

    ``boxnet.channels`` names the channels of the logits and of the targets. A pixel of weight 0 has no effect.

    Args:
        dice: the weight of the Dice term, which keeps rare objects from being drowned by background.
    """

    def __init__(self, *, dice: float = 0.5) -> None:
        super().__init__()
        self.dice = dice

    def forward(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        predicted, wanted = Prediction.of(logits.contiguous().transpose(0, 1)), Targets(*targets.unbind(1))
        odds, truth = torch.stack([predicted.object, predicted.core]), torch.stack([wanted.object, wanted.core])
        weight = wanted.weight
        loss = functional.binary_cross_entropy_with_logits(odds, truth, weight, reduction="sum") / (weight.sum() + 1)
        if self.dice:
            loss = loss + self.dice * _dice_errors(odds.sigmoid(), truth, weight).sum()
        if len(predicted.classes) > 1:
            logits, index = predicted.classes.transpose(0, 1), wanted.class_index.long() - 1
            errors = functional.cross_entropy(logits, index, ignore_index=-1, reduction="none")
            counted = weight * wanted.object
            loss = loss + CLASS_WEIGHT * (errors * counted).sum() / (counted.sum() + 1)
            if self.dice:  # in which a small class counts as much as a large one
                chance = predicted.object.sigmoid() * predicted.classes.softmax(0)
                truth = wanted.object * torch.stack([index == n for n in range(len(chance))])
                present = (truth * weight).flatten(1).any(1)
                errors = _dice_errors(chance, truth, weight) * present
                loss = loss + 2 * self.dice * errors.sum() / present.sum().clamp(1)
        return loss


def _dice_errors(chance: torch.Tensor, truth: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """One less the Dice of each channel, over the whole batch."""
    chance, axes = chance * weight, tuple(range(1, chance.ndim))
    return 1 - (2 * (chance * truth).sum(axes) + 1) / ((chance + truth * weight).sum(axes) + 1)


class PerLayer(nn.Module):
    """The sum of a loss over the layers of a network's output."""

    def __init__(self, *, loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor], layers: Layers) -> None:
        super().__init__()
        self.loss, self.channels = loss, layer_channels(layers)

    def forward(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        pairs = zip(self.channels, targets.chunk(len(self.channels), 1), strict=True)
        return torch.stack([self.loss(logits[:, channels], wanted) for channels, wanted in pairs]).sum()
