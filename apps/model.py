"""The model service: a trained model and its outliner, as both front ends use them."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from boxnet import scripts
from boxnet.annotations import Shape
from boxnet.imaging import Image, Instances

type Rectangle = tuple[int, int, int, int]  # left, top, width, height


class ModelService:
    """Loads a run's model at once, and its outliner, which takes seconds, in the background. Any thread may call it.

    Attributes:
        labels: the name of each class number from 1, or "" for a number that no class has.
    """

    def __init__(self, run: Path, device: str = "auto", training_spacing: Sequence[float] | None = None) -> None:
        from boxnet.networks.devices import pick_device

        # Apple's MPS aborts the process when two threads use it at once.
        self._lock = Lock() if pick_device(device).type == "mps" else nullcontext()
        self.model = scripts.Model.load(run.absolute(), device, training_spacing=training_spacing)
        self.labels: Sequence[str] = self.model.labels
        self.outliner = ThreadPoolExecutor(1).submit(self._load_outliner)

    def outline(self, image: Image, shape: Shape, neighbours: Iterable[Shape]) -> list[np.ndarray]:
        """A shape's refined rings. The first call waits for the outliner."""
        outliner = self.outliner.result()
        with self._lock:
            return outliner.outline(image, shape, neighbours)

    def segment(self, image: Image, window: Rectangle | None = None, index: int = 0) -> Instances:
        """The objects of a whole image, or of a window of slice ``index``."""
        with self._lock:
            return self.model.segment_window(image, *window, index=index) if window else self.model.segment(image)

    def uncertainty(self, image: Image) -> float:
        """From 0 to 1: how unsure the model is of an image."""
        with self._lock:
            return float(self.model.uncertainty(image))

    def _load_outliner(self) -> Any:
        with self._lock:
            return scripts.Outliner(self.model)
