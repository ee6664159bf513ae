"""Training batches of the rough and the fine network. Batch n depends only on the seed and on n."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch.utils.data import Dataset

from boxnet.channels import Targets
from boxnet.datasets.cache import ArrayCache
from boxnet.datasets.plan import Plan
from boxnet.graphsearch.geometry import by_channels

UNITS = Targets(object=255, core=255, weight=48, class_index=1)  # the byte that stands for 1 in stored targets
ON_OBJECTS = 0.6  # the share of crops that are placed on an object
COVERED = 0.12  # the share of a picture's patches that are partly covered
STRETCH = {2: 0.25, 3: 0.12}  # the most by which the logarithm of a 2D and of a 3D patch's scale varies
TILT = 0.1  # the spread of the shift from one slice of a 3D patch to the next, in voxels
type Batch = tuple[torch.Tensor, torch.Tensor]


class Stack(NamedTuple):
    """The volume that a plane lies in.

    Attributes:
        pixels: (slices, rows, columns, channels).
        planes: the number of the plane of each slice of which something is known.
        step: from one slice that the network sees to its next, in the volume's own.
    """

    pixels: np.ndarray
    planes: Mapping[int, int]
    step: float


class Source(NamedTuple):
    """One plane that patches are drawn from.

    Attributes:
        centres: of its objects, as rows of (x, y).
        labels: of those objects.
        turn: the matrix from a step in a patch to the same step in the plane.
        estimated: whether each object is a solid's cross-section that nobody clicked.
        stack: its volume, for a 3D network.
        position: its slice there.
    """

    centres: np.ndarray
    labels: Sequence[str]
    turn: np.ndarray
    estimated: Sequence[bool]
    stack: Stack | None = None
    position: int = 0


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
    may be mirrored, and whether all must stay upright. A 3D patch is a stack of the nearest slices, all turned alike.

    Args:
        patch: the side of a patch. In 3D, its slices, rows and columns; or one number that limits those of the plan.
        batch: patches in a batch.
        distort: False leaves only mirroring and right-angle turns.
        augmentation: a further transform of each patch's "image" and "targets", both as (channels, x, y)
            or (channels, x, y, slices).
    """

    def __init__(
        self,
        *,
        plan: Plan,
        patch: int | Sequence[int],
        batch: int,
        distort: bool = True,
        augmentation: Any = None,
        seed: int = 0,
    ) -> None:
        if (isinstance(patch, int) and (patch < 32 or patch % 16)) or batch < 2:
            raise ValueError(f"needs a patch of 32, 48, 64... and a batch from 2, not {patch!r} and {batch!r}")
        is_limit = isinstance(patch, int) and plan.spatial_dims == 3
        sides = np.minimum(plan.patch, patch) if is_limit else patch
        self.shape = tuple(np.broadcast_to(sides, plan.spatial_dims).tolist())
        self.plan, self.batch, self.distort, self.seed = plan, batch, distort, seed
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
        step = self._step = max(round(self.shape[-1] / self.plan.zoom / 8), 1)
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
        on_object = random.random() < ON_OBJECTS or not len(self._known)
        places = self._objects if on_object else self._known
        number, *centre = places[random.integers(len(places))]
        pixels, source = self.pixels[int(number)], self._sources[int(number)]
        sides, size = np.array(self.shape[:-3:-1]), np.array(pixels.shape[1::-1]) - 1
        reach = 0.4 * sides / self.plan.zoom
        room = np.minimum(reach, size / 2)
        centre = np.clip(centre + random.uniform(-1, 1, 2) * (reach if on_object else self._step), room, size - room)
        linear = source.turn @ self._distortion(random)
        centre = centre if self.distort else np.floor(centre) + 0.5
        matrix = np.c_[linear, centre - linear @ (sides - 1) / 2]
        if source.stack:
            return self._slab(source.stack, source.position, matrix, random)
        crop, targets = self._warp_pixels(pixels, matrix), self._warp_targets(int(number), matrix)
        if self.distort and not self.plan.context and random.random() < COVERED:
            _cover(crop, targets, random)
        return crop, targets

    def _distortion(self, random: np.random.Generator) -> np.ndarray:
        """From a step in a patch to a step in an upright plane."""
        plan = self.plan
        stretch = np.array([random.choice([-1.0, 1.0]) if plan.mirror else 1.0, 1.0]) / plan.zoom
        if self.distort:
            # A 3D network learns from nothing, and has no steps to spare for poses that anatomy never takes.
            is_free = random.random() < 0.5 and not plan.upright and (plan.mirror or plan.spatial_dims == 2)
            angle = random.uniform(-np.pi, np.pi) if is_free else random.normal(0, 0.15)
            stretch *= np.exp(random.uniform(-1, 1) * STRETCH[plan.spatial_dims] + random.uniform(-0.1, 0.1, 2))
        else:
            angle = random.integers(1 if plan.upright else 4) * np.pi / 2
        return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * stretch

    def _slab(
        self, stack: Stack, position: int, matrix: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The 3D patch round a slice. Nothing is known of slices beyond the volume."""
        count, last = self.shape[0], len(stack.pixels) - 1
        step = stack.step * np.exp(self.distort * random.uniform(-1, 1) * STRETCH[3])
        reach = 0.4 * count * abs(step)
        room = min(reach, last / 2)
        middle = np.clip(position + random.uniform(-1, 1) * reach, room, last - room) + random.uniform(-2, 2)
        offsets, tilt = np.arange(count) - (count - 1) / 2, self.distort * random.normal(0, TILT, 2) / self.plan.zoom
        pixels, targets = [], np.zeros((*self.shape, len(UNITS) * len(self.plan.layers)), np.uint8)
        for n, index in enumerate((middle + step * offsets).round().astype(int).tolist()):
            shifted = matrix.copy()
            shifted[:, 2] += offsets[n] * tilt
            pixels.append(self._warp_pixels(stack.pixels[min(max(index, 0), last)], shifted))
            if index in stack.planes:
                targets[n] = self._warp_targets(stack.planes[index], shifted)
        return np.stack(pixels), targets

    def _warp_pixels(self, pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        # A reflection at the image's edge would show a left kidney on the right.
        return self._warp(pixels, matrix, cv2.BORDER_REFLECT if self.plan.mirror else cv2.BORDER_REPLICATE)

    def _warp_targets(self, number: int, matrix: np.ndarray) -> np.ndarray:
        stored, border = self.targets[number], cv2.BORDER_REFLECT if self.plan.mirror else cv2.BORDER_CONSTANT
        targets = self._warp(stored, matrix, border)
        if any(len(layer) > 1 for layer in self.plan.layers):
            classes = np.s_[..., Targets._fields.index("class_index") :: len(UNITS)]
            targets[classes] = self._warp(stored, matrix, border, cv2.INTER_NEAREST)[classes]
        return targets

    def _warp(self, array: np.ndarray, matrix: np.ndarray, border: int, method: int = cv2.INTER_LINEAR) -> np.ndarray:
        size, flags = self.shape[:-3:-1], method | cv2.WARP_INVERSE_MAP
        return by_channels(lambda part: cv2.warpAffine(part, matrix, size, flags=flags, borderMode=border), array)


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


def _cover(crop: np.ndarray, targets: np.ndarray, random: np.random.Generator) -> None:
    """Make one side of a patch plain white or black background, with a ragged edge, and half the time round objects.

    Annotated images hold few bare margins, and a network that has seen none takes them for the inside of an object.
    """
    rows, columns = (np.linspace(-0.5, 0.5, side) for side in crop.shape[:2])
    angle, ragged = random.uniform(0, 2 * np.pi), cv2.resize(random.normal(0, 0.08, (12, 12)), crop.shape[1::-1])
    covered = columns * np.cos(angle) + rows[:, None] * np.sin(angle) + ragged > random.uniform(-0.5, 0.3)
    if random.random() < 0.5:
        covered &= np.all([(layer.object == 0) & (layer.weight > 0) for layer in _layers(targets)], 0)
    level = random.choice([-2, 2], p=[0.25, 0.75]) * random.uniform(0.9, 1.05)
    crop[covered] = level + random.normal(0, 0.02, (covered.sum(), 1))
    targets[covered] = np.resize(Targets(object=0, core=0, weight=UNITS.weight, class_index=0), targets.shape[-1])
