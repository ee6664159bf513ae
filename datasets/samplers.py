"""Training batches. Batch n depends only on the seed and on n."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
import torch
from torch.utils.data import Dataset

from boxnet.datasets.cache import ArrayCache
from boxnet.graphsearch.columns import STRIP_ALONG, strip_points
from boxnet.graphsearch.geometry import by_channels, outward_normals, resample, sample, smooth
from boxnet.graphsearch.prior import Prior
from boxnet.graphsearch.scene import EDGE
from boxnet.transforms import Labels

WEIGHT_UNIT = 48  # the byte that stands for a weight of 1
ON_OBJECTS = 0.6  # the share of crops that are placed on an object
BLANKED = 0.1  # the share that are partly covered
type Batch = tuple[torch.Tensor, torch.Tensor]


def pack(labels: Labels) -> np.ndarray:
    """Labels as (rows, columns, 4) bytes: object, core, weight, and class, which reaches a pixel further."""
    label = labels.label.astype(np.uint8)
    reach = np.where(label > 0, label, cv2.dilate(label, np.ones((3, 3), np.uint8)))
    weight = (labels.weight * WEIGHT_UNIT).round().clip(0, 255)
    return np.dstack([255 * (label > 0), 255 * labels.core, weight, reach]).astype(np.uint8)


class Crops(Dataset):
    """Batches of turned, flipped and stretched crops, with their labels and weights. A stage calls ``prepare`` first.

    Half the crops stay near upright, since up means something in ultrasound, CT and MRI.

    Args:
        patch: the side of a crop.
        batch: crops in a batch.
        zoom: as in the plan.
        distort: False leaves only flips and right-angle turns.
    """

    def __init__(self, *, patch: int, batch: int, zoom: float = 1.0, distort: bool = True, seed: int = 0) -> None:
        if patch < 32 or patch % 16 or batch < 2:
            raise ValueError(f"needs a patch of 32, 48, 64... and a batch from 2, not {patch!r} and {batch!r}")
        self.patch, self.batch, self.zoom, self.distort, self.seed = patch, batch, zoom, distort, seed

    def prepare(self, pixels: ArrayCache, labels: ArrayCache, objects: dict[int, np.ndarray], classes: int) -> None:
        """Draw from the planes whose numbers are the keys of ``objects``. Its values are the objects' centres."""
        self.pixels, self.labels, self.classes = pixels, labels, classes
        self._objects = np.concatenate([np.c_[np.full(len(at), n), at] for n, at in objects.items()])
        # Places on a coarse grid where something is known, so that unannotated space wastes no crop.
        step = self._step = max(round(self.patch / self.zoom / 8), 1)
        known = {n: np.argwhere(labels[n][::step, ::step, 2])[:, ::-1] * step for n in objects}
        self._known = np.concatenate([np.c_[np.full(len(at), n), at] for n, at in known.items()]).astype(np.int32)

    def __getitem__(self, number: int) -> Batch:
        random = np.random.default_rng([self.seed, number])
        images, targets = zip(*(self._crop(random) for _ in range(self.batch)), strict=True)
        target = torch.from_numpy(np.stack(targets)).permute(0, 3, 1, 2).contiguous()
        scales = torch.tensor([1 / 255, 1 / 255, 1 / WEIGHT_UNIT, 1])[:, None, None]
        return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2), target * scales

    def _crop(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        side = self.patch / self.zoom
        on_object = random.random() < ON_OBJECTS or not len(self._known)
        places = self._objects if on_object else self._known
        plane, *centre = places[random.integers(len(places))]
        pixels, labels = self.pixels[int(plane)], self.labels[int(plane)]
        size = np.array(pixels.shape[1::-1]) - 1
        room = np.minimum(0.4 * side, size / 2)
        centre = np.clip(
            centre + random.uniform(-1, 1, 2) * (0.4 * side if on_object else self._step), room, size - room
        )
        stretch = np.array([random.choice([-1.0, 1.0]), 1.0]) / self.zoom
        if self.distort:
            angle = random.uniform(-np.pi, np.pi) if random.random() < 0.5 else random.normal(0, 0.15)
            stretch *= np.exp(random.uniform(-0.25, 0.25) + random.uniform(-0.1, 0.1, 2))
        else:
            angle, centre = random.integers(4) * np.pi / 2, np.floor(centre) + 0.5
        linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * stretch
        matrix = np.c_[linear, centre - linear.sum(1) * (self.patch - 1) / 2]

        def warp(array: np.ndarray, method: int = cv2.INTER_LINEAR) -> np.ndarray:
            flags = method | cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(array, matrix, (self.patch, self.patch), flags=flags, borderMode=cv2.BORDER_REFLECT)

        target = warp(labels)
        if self.classes > 1:
            target[..., 3] = warp(labels, cv2.INTER_NEAREST)[..., 3]
        crop = by_channels(warp, pixels)
        if self.distort and random.random() < BLANKED:
            _blank(crop, target, random)
        return crop, target


def _blank(crop: np.ndarray, target: np.ndarray, random: np.random.Generator) -> None:
    """Cover one side of a crop with plain white or black, as background.

    Annotated images hold few bare margins, and a network that has seen none takes them for the inside of an object.
    """
    offsets, angle = np.linspace(-0.5, 0.5, len(crop)), random.uniform(0, 2 * np.pi)
    covered = offsets * np.cos(angle) + offsets[:, None] * np.sin(angle) > random.uniform(-0.5, 0.3)
    crop[covered] = random.choice([-2, 2]) * random.uniform(0.9, 1.05) + random.normal(0, 0.02, (covered.sum(), 1))
    target[covered] = 0, 0, WEIGHT_UNIT, 0


class Strips(Dataset):
    """Batches of strips across known boundary points, each with the position at which the boundary crosses it.

    Strips are shifted, turned and bent, so that the network must look at the picture. A stage calls ``prepare`` first.
    """

    def __init__(self, *, batch: int = 64, seed: int = 0) -> None:
        self.batch, self.seed, self.count = batch, seed, 0

    def prepare(self, pixels: ArrayCache, objects: Iterable[tuple[int, Sequence[Prior]]]) -> None:
        """Draw from the priors of some planes, which come with their numbers."""
        rows = [np.zeros((0, 5))]
        for number, priors in objects:
            for prior in priors:
                points, normals = _traced_points(prior) if prior.exact else (prior.points, prior.normals)
                rows.append(np.c_[np.full(len(points), number), points, normals * prior.step])
        self.pixels, self._rows = pixels, np.concatenate(rows)
        self.count = len(self._rows)

    def __getitem__(self, number: int) -> Batch:
        random, count = np.random.default_rng([self.seed, number]), self.batch
        rows = self._rows[random.integers(self.count, size=count)]
        turned = (rows[:, 3] + 1j * rows[:, 4]) * np.exp(
            random.uniform(-0.2, 0.2, count) + 0.3j * random.normal(size=count)
        )
        strides, shifts = np.stack([turned.real, turned.imag], -1), random.uniform(-15, 15, (count, 1))
        points = strip_points(rows[:, 1:3] - shifts * strides, strides, random.normal(0.015, 0.015, count))
        points[::2] = points[::2, :, ::-1].copy()
        strips = np.stack([sample(self.pixels[int(n)], grid) for n, grid in zip(rows[:, 0], points, strict=True)])
        target = torch.from_numpy(-0.5 * ((STRIP_ALONG - shifts) / 0.6) ** 2).float().softmax(1)
        return torch.from_numpy(strips).permute(0, 3, 1, 2), target


def _traced_points(prior: Prior) -> tuple[np.ndarray, np.ndarray]:
    """A polygon is known all round, so it gives more points than clicks do."""
    ring = resample(prior.rings[0], 96)
    points, normals = smooth(ring, 0.5)[::8], outward_normals(smooth(ring, 2))[::8]
    visible = prior.scene.inset(points) > EDGE * prior.scene.pixel
    return points[visible], normals[visible]
