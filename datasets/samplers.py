"""Training batches. Batch n depends only on the seed and on n."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch.utils.data import Dataset

from boxnet.channels import Targets
from boxnet.datasets.cache import ArrayCache
from boxnet.datasets.plan import Plan
from boxnet.graphsearch.columns import STRIP_ALONG, strip_points
from boxnet.graphsearch.geometry import by_channels, outward_normals, resample, sample, smooth
from boxnet.graphsearch.prior import Prior
from boxnet.graphsearch.scene import EDGE

UNITS = Targets(object=255, core=255, weight=48, class_index=1)  # the byte that stands for 1 in stored targets
ON_OBJECTS = 0.6  # the share of crops that are placed on an object
BLANKED = 0.1  # the share that are partly covered
type Batch = tuple[torch.Tensor, torch.Tensor]


class Source(NamedTuple):
    """One plane that patches are drawn from.

    Attributes:
        centres: of its objects, as rows of (x, y).
        labels: of those objects.
        turn: the matrix from a step in a patch to the same step in the plane.
        estimated: whether each object is a solid's cross-section that nobody clicked.
    """

    centres: np.ndarray
    labels: Sequence[str]
    turn: np.ndarray
    estimated: Sequence[bool]


def pack(class_index: np.ndarray, core: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """One layer's targets as (rows, columns, 4) bytes. The class reaches a pixel further than its object."""
    index = class_index.astype(np.uint8)
    reach = np.where(index > 0, index, cv2.dilate(index, np.ones((3, 3), np.uint8)))
    targets = Targets(object=index > 0, core=core, weight=weight, class_index=reach)
    scaled = [np.multiply(values, unit, dtype=np.float32) for values, unit in zip(targets, UNITS, strict=True)]
    return np.dstack(scaled).round().clip(0, 255).astype(np.uint8)


class Crops(Dataset):
    """Batches of rotated, mirrored and stretched patches, with their targets. A stage calls ``prepare`` first.

    Half the patches stay near upright, since up means something in ultrasound, CT and MRI. The plan says whether they
    may be mirrored, and whether all must stay upright.

    Args:
        patch: the side of a patch.
        batch: patches in a batch.
        distort: False leaves only mirroring and right-angle turns.
        augmentation: a further transform of each patch's "image" and "targets", both as (channels, x, y).
    """

    def __init__(
        self,
        *,
        plan: Plan,
        patch: int,
        batch: int,
        distort: bool = True,
        augmentation: Any = None,
        seed: int = 0,
    ) -> None:
        if patch < 32 or patch % 16 or batch < 2:
            raise ValueError(f"needs a patch of 32, 48, 64... and a batch from 2, not {patch!r} and {batch!r}")
        self.plan, self.patch, self.batch, self.distort, self.seed = plan, patch, batch, distort, seed
        self.augmentation = augmentation if len(getattr(augmentation, "transforms", [augmentation])) else None

    def prepare(self, pixels: ArrayCache, targets: ArrayCache, sources: dict[int, Source], stream: int = 0) -> None:
        """Draw from the planes whose numbers are the keys of ``sources``. Each ``stream`` gives other batches."""
        self.pixels, self.targets, self._sources, self._stream = pixels, targets, sources, 2 * self.seed + stream
        # An object of a rare class is drawn more often.
        labels = [label for source in sources.values() for label in source.labels]
        _, kinds, counts = np.unique(labels, return_inverse=True, return_counts=True)
        repeats = np.sqrt(counts.max() / counts).round().astype(int)[kinds]
        # So is a clicked cross-section, until those are drawn as often as the solids' estimated ones.
        estimated = np.array([each for source in sources.values() for each in source.estimated])
        repeats[~estimated] *= max(int(estimated.sum()) // max(int((~estimated).sum()), 1), 1)
        self._objects = _numbered({n: source.centres for n, source in sources.items()}).repeat(repeats, 0)
        # Places on a coarse grid where something is known, so that unannotated space wastes no patch.
        step = self._step = max(round(self.patch / self.plan.zoom / 8), 1)
        weights = {n: _layers(targets[n][::step, ::step])[0].weight for n in sources}
        self._known = _numbered({n: np.argwhere(w)[:, ::-1] * step for n, w in weights.items()}).astype(np.int32)

    def __getitem__(self, number: int) -> Batch:
        random = np.random.default_rng([self._stream, number])
        images, targets = map(np.stack, zip(*(self._crop(random) for _ in range(self.batch)), strict=True))
        targets = targets / np.resize(np.array(UNITS, np.float32), targets.shape[-1])
        if self.augmentation is not None:
            images, targets = _augmented(self.augmentation, images, targets, int(random.integers(2**31)))
        return torch.from_numpy(images).movedim(-1, 1), torch.from_numpy(targets).movedim(-1, 1).contiguous()

    def _crop(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        plan, side = self.plan, self.patch / self.plan.zoom
        on_object = random.random() < ON_OBJECTS or not len(self._known)
        places = self._objects if on_object else self._known
        plane, *centre = places[random.integers(len(places))]
        pixels, stored = self.pixels[int(plane)], self.targets[int(plane)]
        size = np.array(pixels.shape[1::-1]) - 1
        room = np.minimum(0.4 * side, size / 2)
        centre = np.clip(
            centre + random.uniform(-1, 1, 2) * (0.4 * side if on_object else self._step), room, size - room
        )
        stretch = np.array([random.choice([-1.0, 1.0]) if plan.mirror else 1.0, 1.0]) / plan.zoom
        if self.distort:
            is_free = random.random() < 0.5 and not plan.upright
            angle = random.uniform(-np.pi, np.pi) if is_free else random.normal(0, 0.15)
            stretch *= np.exp(random.uniform(-0.25, 0.25) + random.uniform(-0.1, 0.1, 2))
        else:
            angle, centre = random.integers(1 if plan.upright else 4) * np.pi / 2, np.floor(centre) + 0.5
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = self._sources[int(plane)].turn @ (rotation * stretch)
        matrix = np.c_[linear, centre - linear.sum(1) * (self.patch - 1) / 2]

        def warp(array: np.ndarray, method: int = cv2.INTER_LINEAR, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
            size, flags = (self.patch, self.patch), method | cv2.WARP_INVERSE_MAP
            return by_channels(lambda part: cv2.warpAffine(part, matrix, size, flags=flags, borderMode=border), array)

        # A reflection at the image's edge would show a left kidney on the right.
        border = cv2.BORDER_REFLECT if plan.mirror else cv2.BORDER_CONSTANT
        crop = warp(pixels, border=cv2.BORDER_REFLECT if plan.mirror else cv2.BORDER_REPLICATE)
        targets = warp(stored, border=border)
        if any(len(layer) > 1 for layer in plan.layers):
            for smooth_, exact in zip(_layers(targets), _layers(warp(stored, cv2.INTER_NEAREST, border)), strict=True):
                smooth_.class_index[:] = exact.class_index
        if self.distort and random.random() < BLANKED:
            _blank(crop, targets, random)
        return crop, targets


def _layers(targets: np.ndarray) -> list[Targets]:
    """Views of each layer's channels in (rows, columns, channels)."""
    return [Targets(*layer) for layer in np.split(np.moveaxis(targets, -1, 0), targets.shape[-1] // len(UNITS))]


def _numbered(points: dict[int, np.ndarray]) -> np.ndarray:
    """Rows of (plane, x, y)."""
    return np.concatenate([np.c_[np.full(len(rows), number), rows] for number, rows in points.items()])


def _augmented(transform: Callable, images: np.ndarray, targets: np.ndarray, seed: int) -> tuple[np.ndarray, ...]:
    transform = deepcopy(transform)  # threads draw batches side by side
    if hasattr(transform, "set_random_state"):
        transform.set_random_state(seed)
    patches = [transform({"image": image.T, "targets": own.T}) for image, own in zip(images, targets, strict=True)]
    return tuple(np.stack([np.asarray(each[key], np.float32).T for each in patches]) for key in ("image", "targets"))


def _blank(crop: np.ndarray, targets: np.ndarray, random: np.random.Generator) -> None:
    """Cover one side of a patch with plain white or black, as background.

    Annotated images hold few bare margins, and a network that has seen none takes them for the inside of an object.
    """
    offsets, angle = np.linspace(-0.5, 0.5, len(crop)), random.uniform(0, 2 * np.pi)
    covered = offsets * np.cos(angle) + offsets[:, None] * np.sin(angle) > random.uniform(-0.5, 0.3)
    crop[covered] = random.choice([-2, 2]) * random.uniform(0.9, 1.05) + random.normal(0, 0.02, (covered.sum(), 1))
    targets[covered] = np.resize(Targets(object=0, core=0, weight=UNITS.weight, class_index=0), targets.shape[-1])


class Strips(Dataset):
    """Batches of strips across known boundary points, each with the position at which the boundary crosses it.

    Strips are shifted, turned and bent, so that the network must look at the picture. A stage calls ``prepare`` first.
    """

    def __init__(self, *, layers: int = 1, batch: int = 64, seed: int = 0) -> None:
        self.layers, self.batch, self.seed, self.count = layers, batch, seed, 0

    def prepare(self, pixels: ArrayCache, objects: Iterable[tuple[int, int, Prior]]) -> None:
        """Draw from some objects, each given with the number of its plane and with its layer."""
        rows = [np.zeros((0, 6))]
        for number, layer, prior in objects:
            points, normals = _traced_points(prior) if prior.exact else (prior.points, prior.normals)
            rows.append(np.c_[np.full(len(points), number), points, normals * prior.step, np.full(len(points), layer)])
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
        place = torch.from_numpy(-0.5 * ((STRIP_ALONG - shifts) / 0.6) ** 2).float().softmax(1)
        is_own_layer = torch.from_numpy(rows[:, 5:] == np.arange(self.layers))
        return torch.from_numpy(strips).movedim(-1, 1), place[:, :, None] * is_own_layer[:, None]


def _traced_points(prior: Prior) -> tuple[np.ndarray, np.ndarray]:
    """A polygon is known all round, so it gives more points than clicks do."""
    ring = resample(prior.rings[0], 96)
    points, normals = smooth(ring, 0.5)[::8], outward_normals(smooth(ring, 2))[::8]
    visible = prior.scene.inset(points) > EDGE * prior.scene.pixel
    return points[visible], normals[visible]
