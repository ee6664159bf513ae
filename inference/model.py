"""A trained model."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import batched
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from monai.inferers import Inferer
from monai.transforms import Compose
from scipy.special import expit
from torch import nn

from boxnet import __version__
from boxnet.channels import Prediction
from boxnet.configs import parse, resolve
from boxnet.datasets.appearance import SLICES, appearance, likeness
from boxnet.datasets.cases import file_digest
from boxnet.datasets.levels import is_blank
from boxnet.datasets.orientation import Turned, turn_to
from boxnet.datasets.plan import Plan
from boxnet.datasets.tissue import tissue_places
from boxnet.datasets.view import View, Window
from boxnet.errors import BoxNetError
from boxnet.folder import digest
from boxnet.imaging import Image, Instances, Reorientation
from boxnet.inference.volumes import VolumeLogits
from boxnet.networks import Runner
from boxnet.networks.devices import pick_device
from boxnet.networks.weights import load_weights
from boxnet.settings import as_path, as_spacing
from boxnet.transforms import SeparateInstancesd
from boxnet.transforms.preprocessing import Pipeline, apply, default_preprocessing, preprocess

NOTHING = -10.0  # the log-odds of an object where an image is blank
SEPARATION = ("min_area", "min_volume", "fill_holes", "layers", "peak_odds")  # what the plan says of objects
BATCH_PIXELS = 2**18  # of small slices that go through the network together


def find_bundle(run: str | Path) -> Path:
    """The bundle of a RUN, or that bundle itself; or else that of the last round in which an app trained one."""
    rounds = sorted(Path(run).glob("trained/[!.]*/bundle"), reverse=True)
    for folder in (Path(run) / "bundle", Path(run), *rounds):
        if (folder / "configs/inference.yaml").is_file() and (folder / "models/model.pt").is_file():
            return folder
    raise BoxNetError(f"{run}: holds no trained model; `boxnet fit` makes one")


class Model:
    """Segments images with no clicks. Trained bundles name this class.

    >>> model = Model.load("run")  # doctest: +SKIP
    >>> ids = model.segment(open_image(Path("a.png"))).ids  # doctest: +SKIP

    Args:
        training_spacing: millimetres a pixel of the training images, if their files did not say.
        preprocessing: from {"image": ...} to what the network is shown. By default, as in inference.yaml.
        postprocessing: from its logits, "pred", to ids. By default, as in inference.yaml.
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
        preprocessing: Pipeline | None = None,
        postprocessing: Pipeline | None = None,
    ) -> None:
        given = as_spacing(training_spacing)
        self.plan = plan.replace(spacing=given[0]) if given and not plan.spacing else plan
        self.labels, self.weights, self.device = plan.labels, as_path(weights), pick_device(device)
        zoom = plan.zoom if plan.spatial_dims == 2 else 1  # a volume is resampled as it is read
        self.network = Runner(load_weights(network, self.weights), self.device, inferer, zoom)
        self._volumes, self._lock = WeakKeyDictionary[Image, VolumeLogits](), Lock()
        self.preprocessing = preprocessing or default_preprocessing(self.plan)
        separation = {name: getattr(plan, name) for name in SEPARATION}
        self.postprocessing = postprocessing or Compose([SeparateInstancesd("pred", **separation)])

    @classmethod
    def load(cls, run: str | Path, device: Any = "auto", **settings: Any) -> Model:
        """The model of a RUN or of a bundle. A bundle's configs are code: load only those that you trust."""
        bundle = find_bundle(run)
        overrides = {"bundle_root": bundle, "device": device} | settings
        return resolve(parse([bundle / "configs/inference.yaml"], overrides), "model")

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes a prediction."""
        parts = _settings([self.preprocessing, self.network.inferer, self.postprocessing])
        return digest(__version__, file_digest(self.weights), self.plan.model_dump(), parts)

    def view(self, image: Image) -> View:
        """The image as this model sees it."""
        if self.plan.spatial_dims == 3 and not image.is_volume:
            raise BoxNetError(f"{image.path}: is a 2D image, but the model is 3D")
        if image.is_slide and image.spacing and not self.plan.spacing:
            raise BoxNetError(
                f"{image.path}: has {1000 * image.spacing[0]:.3g} µm a pixel, but the model's training images stated "
                "no resolution; give theirs in millimetres with --training-spacing"
            )
        return View(image, self.plan)

    def segment(self, image: Image) -> Instances:
        """The objects of a whole 2D image or volume. Their confidence falls if it is unlike the training images."""
        turn = turn_to(image, self.plan.orientation)
        view = self.view(image if turn == Reorientation() else Turned(image, turn))
        if self.plan.spatial_dims == 3:
            found = self.objects(self._volume_logits(view).values, size=(*view.image.size, view.image.depth))
        else:
            logits = self.logits(view, [view.whole(index) for index in range(view.image.depth)])
            found = self.objects(logits, size=view.image.size, slice_step=abs(view.slice_step))
        ids, alike = np.ascontiguousarray(turn.undo(found.ids)), self._likeness(view)
        return replace(found, ids=ids, confidence=found.confidence * alike, likeness=alike)

    def sampled_planes(self, view: View) -> list[np.ndarray]:
        """The preprocessed slices by which a whole image or volume is compared with the training images."""
        indices = {int((n + 0.5) * view.image.depth / SLICES) for n in range(SLICES)}
        return [preprocess(self.preprocessing, view, view.whole(index)) for index in sorted(indices)]

    def segment_window(
        self, image: Image, left: int, top: int, width: int, height: int, *, index: int = 0
    ) -> Instances:
        """The objects in one rectangle of one slice, as the file stores it."""
        view = self.view(image)
        return self.objects(self.logits(view, [view.window(left, top, width, height, index)]), size=(width, height))

    def uncertainty(self, image: Image) -> float:
        """From 0 to 1: how much of what may be an object the network is unsure of. Of a slide, in a few places."""
        view = self.view(image)
        windows = [view.whole(index) for index in range(0, image.depth, image.depth // 16 + 1)]
        if image.is_slide:
            windows = [view.window(*place) for place in tissue_places(image, 8, int(384 / view.factors.max()))]
        chance = expit(Prediction.of(np.moveaxis(self.logits(view, windows), -1, 0)).object)
        return float((chance * (1 - chance)).sum() / (chance.sum() + self.plan.typical**2))

    def logits(self, view: View, windows: Sequence[Window]) -> np.ndarray:
        """(windows, rows, columns, channels) at the working size, for windows that all have one size."""
        if self.plan.spatial_dims == 3:
            return np.stack([self._kept_logits(view).at(window) for window in windows])
        count = max(int(BATCH_PIXELS / np.prod(windows[0].size) / self.plan.zoom**2), 1)
        results = []
        for batch in batched(windows, count, strict=False):
            pixels = np.stack([preprocess(self.preprocessing, view, window) for window in batch])
            results.append(self._unless_blank(pixels, view.turn.undo(self.network(view.turn.apply(pixels)))))
        return np.concatenate(results)

    def evidence(self, view: View, pixels: np.ndarray, window: Window | None = None) -> np.ndarray:
        """The logits for the preprocessed ``pixels`` of a window, both as (rows, columns, channels).

        Only a 3D model needs the ``window``. It sees a whole volume once, and keeps the result while that is open.
        """
        if self.plan.spatial_dims == 3:
            return self._kept_logits(view).at(window or view.whole())
        return view.turn.undo(self.network(view.turn.apply(pixels[None])))[0]

    def infer(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        """The network as a transform, between ``preprocessing`` and ``postprocessing``: it adds "pred" for "image"."""
        if self.plan.spatial_dims == 3:
            raise BoxNetError(f"{self.weights}: a 3D model takes no single slice; give a volume to `segment`")
        pixels = np.asarray(data["image"], np.float32).T[None]
        return {**data, "pred": self._unless_blank(pixels, self.network(pixels))[0].T}

    def objects(self, logits: np.ndarray, **more: Any) -> Instances:
        """What ``postprocessing`` finds in (slices, rows, columns, channels). It is given ``more`` keys too."""
        data = apply(self.postprocessing, {"pred": (logits if len(logits) > 1 else logits[0]).T, **more})
        found, ids = data.get("objects"), np.asarray(data["pred"]).T
        if found is None or ids.size != found.ids.size or ids.max() >= len(found.classes):
            raise BoxNetError("postprocessing: needs SeparateInstancesd, and after it no new ids and no other shape")
        return replace(found, ids=ids.reshape(found.ids.shape).astype(np.int32, copy=False))

    def _likeness(self, view: View) -> float:
        planes = self.sampled_planes(view) if self.plan.appearance else []
        alike = likeness(appearance(planes, self.plan.colours), self.plan.appearance) if planes else 1.0
        return 1.0 if alike < 1 and all(map(is_blank, planes)) else alike

    def _volume_logits(self, view: View) -> VolumeLogits:
        logits = VolumeLogits(view, self.preprocessing, self.network)
        if self.plan.blank_test and all(map(is_blank, logits.pixels)):
            logits.values[:] = NOTHING
        return logits

    def _kept_logits(self, view: View) -> VolumeLogits:
        with self._lock:
            if view.image not in self._volumes:
                self._volumes[view.image] = self._volume_logits(view)
            return self._volumes[view.image]

    def _unless_blank(self, pixels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        if self.plan.blank_test:
            logits[list(map(is_blank, pixels))] = NOTHING
        return logits


def _settings(part: Any, levels: int = 6) -> Any:
    """The class and the plain attributes of a transform or an inferer, and of those that it holds."""
    if isinstance(part, str | int | float | None):
        return part
    if isinstance(part, list | tuple):
        return [_settings(item, levels - 1) for item in part]
    attributes = getattr(part, "__dict__", {}) if levels > 0 else {}
    return type(part).__name__, {name: _settings(value, levels - 1) for name, value in attributes.items()}
