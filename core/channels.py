"""The names of a network's output channels, and of its targets. They serve NumPy arrays and tensors alike."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

type Layers = Sequence[Sequence[int]]
"""The class numbers of each layer. Objects of one layer exclude each other, and lie on top of those of earlier ones."""


class Prediction(NamedTuple):
    """A network's output for one layer.

    Attributes:
        object: the log-odds of lying in an object.
        core: the log-odds of lying well inside one.
        classes: a logit for each class of the layer, on the first axis.
    """

    object: Any
    core: Any
    classes: Any

    @classmethod
    def of(cls, logits: Any) -> Prediction:
        """From one layer's logits, with the channels first."""
        return cls(logits[0], logits[1], logits[2:])


def layer_channels(layers: Layers) -> list[slice]:
    """Where each layer lies among a network's output channels."""
    return [slice(*span) for span in pairwise(accumulate((2 + len(layer) for layer in layers), initial=0))]


class Targets(NamedTuple):
    """What a network should give for one layer.

    Attributes:
        object: from 0 to 1.
        core: from 0 to 1.
        weight: of each pixel in the loss.
        class_index: the position of the pixel's class in its layer, from 1; 0 where there is none.
    """

    object: Any
    core: Any
    weight: Any
    class_index: Any
