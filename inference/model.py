"""A trained model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from monai.inferers import Inferer
from scipy.special import expit
from torch import nn

from boxnet.configs import evaluate, parse
from boxnet.datasets.cases import file_digest
from boxnet.datasets.plan import Plan
from boxnet.datasets.tissue import tissue_places
from boxnet.datasets.view import Turned, View, Window
from boxnet.errors import BoxNetError
from boxnet.folder import digest
from boxnet.imaging import Image, Instances, Reorientation
from boxnet.networks import Runner
from boxnet.networks.devices import pick_device
from boxnet.networks.weights import load_weights
from boxnet.settings import as_path, as_spacing
from boxnet.transforms import SeparateInstances

BATCH_PIXELS = 2**18  # of small slices that go through the network together


def find_bundle(run: str | Path) -> Path:
    """The bundle of a RUN, or that bundle itself."""
    for folder in (Path(run) / "bundle", Path(run)):
        if (folder / "configs/inference.yaml").is_file() and (folder / "models/model.pt").is_file():
            return folder
    raise BoxNetError(f"{run}: holds no trained model; `boxnet fit` makes one")


class Model:
    """Segments images with no clicks. Trained bundles name this class.

    >>> model = Model.load("run")
    >>> ids = model.segment(open_image(Path("a.png"))).ids

    Args:
        training_spacing: millimetres a pixel of the training images, if their files did not say.
    """

    def __init__(
        self,
        *,
        plan: Plan,
        network: nn.Module,
        weights: Any,
        inferer: Inferer,
        device: Any = "auto",
        training_spacing: Any = None,
    ) -> None:
        given = as_spacing(training_spacing)
        self.plan = plan.model_copy(update={"spacing": given[0]}) if given and not plan.spacing else plan
        self.labels, self.weights, self.device = plan.labels, as_path(weights), pick_device(device)
        self.network = Runner(load_weights(network, self.weights), self.device, inferer, plan.zoom)
        self.instances = SeparateInstances(min_area=plan.min_area, fill_holes=not plan.holes)

    @classmethod
    def load(cls, run: str | Path, device: Any = "auto", **settings: Any) -> Model:
        """The model of a RUN or of a bundle. A bundle's configs are code: load only those that you trust."""
        bundle = find_bundle(run)
        overrides = {"bundle_root": bundle, "device": device} | settings
        return evaluate(parse([bundle / "configs/inference.yaml"], overrides), "model")

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes a prediction."""
        return digest(file_digest(self.weights), self.plan.model_dump(), vars(self.network.inferer or self.instances))

    def view(self, image: Image) -> View:
        """The image as this model sees it."""
        if image.is_slide and image.spacing and not self.plan.spacing:
            raise BoxNetError(
                f"{image.path}: has {1000 * image.spacing[0]:.3g} µm a pixel, but the model's training images stated "
                "no resolution; give theirs in millimetres with --training-spacing"
            )
        return View(image, self.plan)

    def segment(self, image: Image) -> Instances:
        """The objects of a whole 2D image or volume."""
        turn = Reorientation.between(image, self.plan.orientation)
        view = self.view(image if turn == Reorientation() else Turned(image, turn))
        logits = self.logits(view, [view.whole(index) for index in range(view.image.depth)])
        found = self.instances.separate(logits, view.image.size)
        return replace(found, ids=np.ascontiguousarray(turn.undo(found.ids)))

    def segment_window(
        self, image: Image, left: int, top: int, width: int, height: int, *, index: int = 0
    ) -> Instances:
        """The objects in one rectangle of one slice, as the file stores it."""
        view = self.view(image)
        return self.instances.separate(
            self.logits(view, [view.window(left, top, width, height, index)]), (width, height)
        )

    def uncertainty(self, image: Image) -> float:
        """From 0 to 1: how much of what may be an object the network is unsure of. Of a slide, in a few places."""
        view = self.view(image)
        windows = [view.whole(index) for index in range(0, image.depth, image.depth // 16 + 1)]
        if image.is_slide:
            windows = [view.window(*place) for place in tissue_places(image, 8, int(384 / view.factors.max()))]
        chance = expit(self.logits(view, windows)[..., 0])
        return float((chance * (1 - chance)).sum() / (chance.sum() + self.plan.typical**2))

    def logits(self, view: View, windows: Sequence[Window]) -> np.ndarray:
        """(windows, rows, columns, channels) at the working size, for windows that all have one size."""
        count = max(int(BATCH_PIXELS / np.prod(windows[0].size) / self.plan.zoom**2), 1)
        batches = (windows[first : first + count] for first in range(0, len(windows), count))
        return np.concatenate([self.network(np.stack([view.read(window) for window in batch])) for batch in batches])
