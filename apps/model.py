"""The model service: a trained model and its outliner, as both front ends use them."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from boxnet import scripts
from boxnet.annotations import Shape
from boxnet.imaging import Image, Instances

type Rectangle = tuple[int, int, int, int]  # left, top, width, height


class ModelService:
    """Loads a run's model at once, and its outliner, which takes seconds, in the background.

    Attributes:
        labels: the name of each class number from 1, or "" for a number that no class has.
    """

    def __init__(self, run: Path, device: str = "auto", training_spacing: Sequence[float] | None = None) -> None:
        self.model = scripts.Model.load(run.absolute(), device, training_spacing=training_spacing)
        self.labels: Sequence[str] = self.model.labels
        self.outliner = ThreadPoolExecutor(1).submit(scripts.Outliner, self.model)

    def outline(self, image: Image, shape: Shape, neighbours: Iterable[Shape]) -> list[np.ndarray]:
        """A shape's refined rings. The first call waits for the outliner."""
        return self.outliner.result().outline(image, shape, neighbours)

    def segment(self, image: Image, window: Rectangle | None = None, index: int = 0) -> Instances:
        """The objects of a whole image, or of a window of slice ``index``."""
        return self.model.segment_window(image, *window, index=index) if window else self.model.segment(image)
