"""What the clicks of one object say about its true mask, and how well a predicted object fits that."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boxnet.annotations import Annotation, Shape, TiltedBox
from boxnet.annotations.areas import to_area, to_rings
from boxnet.annotations.raster import Slices, bounds, fill_within
from boxnet.annotations.sections import solid_ids

STRAY = 0.5  # pixels further than this share of its size from the box count by their area alone
TUBE_ROOM = 0.6  # of its radius, by which a long object may leave its outline
CORE = 0.7  # the outline, shrunk to this share of its width, is taken to lie inside the object


@dataclass(frozen=True, eq=False)
class Target:
    """One annotated object on one slice, in an array of ``shape`` whose first pixel is at ``origin``.

    Attributes:
        entry: the position of its first part in the clicks file's objects.
        parts: its shapes; more than one for a group.
    """

    entry: int
    parts: list[Shape]
    shape: tuple[int, ...]
    origin: np.ndarray

    @cached_property
    def outlines(self) -> list[list[np.ndarray]]:
        """The rings of each part, in the array's coordinates."""
        return [[ring - self.origin for ring in part.outline()] for part in self.parts]

    @cached_property
    def points(self) -> np.ndarray:
        """Every vertex of the outer rings."""
        return np.concatenate([rings[0] for rings in self.outlines])

    @cached_property
    def window(self) -> Slices:
        return bounds(self.points, self.shape)

    @cached_property
    def inside(self) -> np.ndarray:
        """The pixels of ``window`` within the outline."""
        return np.logical_or.reduce([fill_within(rings, self.window) for rings in self.outlines])

    @cached_property
    def core(self) -> np.ndarray:
        """The pixels of ``window`` that the object surely covers."""
        cores = []
        for part, rings in zip(self.parts, self.outlines, strict=True):
            middle = rings[0].mean(0)
            core = rings if part.polygon else [middle + (rings[0] - middle) * CORE]
            if part.spine:
                core = to_rings(to_area(rings).buffer((CORE - 1) * part.tube.usual_radius))
            cores.append(fill_within(core, self.window) & fill_within(rings, self.window))
        return np.logical_or.reduce(cores)

    @property
    def area(self) -> int:
        return max(int(np.count_nonzero(self.inside)), 1)

    def dice(self, pixels: np.ndarray, here: np.ndarray) -> float:
        """An estimate of a predicted object's Dice with the true mask; exact for polygons.

        It is the lesser of two figures, each of which the true mask itself brings to about 1: the Dice of the two
        tilted boxes, and the Dice with the closest mask that stays in the clicked box and covers the core.

        Args:
            pixels: the (x, y) of the object's pixels in the array.
            here: the object within ``window``.
        """
        if all(part.polygon for part in self.parts):
            return 2 * np.count_nonzero(here & self.inside) / (len(pixels) + self.area)
        pixels, box = pixels + self.origin, self.parts[0].tilted_box
        if len(self.parts) > 1:
            box = TiltedBox.around(self.points + self.origin, box.axes[0])
        excess = np.min([_excess(part, pixels) for part in self.parts], 0)
        along = box.axes @ pixels[excess <= STRAY * box.diameter].T
        low, high = along.min(1) - 0.5, along.max(1) + 0.5
        shared = (np.minimum(high, box.high) - np.maximum(low, box.low)).clip(0).prod()
        boxed = np.count_nonzero(excess <= 0.5)
        closest = boxed + np.count_nonzero(self.core & ~here)
        return float(min(2 * shared / ((high - low).prod() + box.size.prod()), 2 * boxed / (len(pixels) + closest)))

    def distances(self, pixels: np.ndarray, scale: np.ndarray) -> list[float]:
        """From each extreme point to the edges of an object's pixels, which measure ``scale`` along x and y.

        A group has none, since its parts meet inside the object.
        """
        extremes = self.parts[0].tilted_box.extremes
        if extremes is None or len(self.parts) > 1:
            return []
        corner = pixels.min(0) - 1
        mask = np.zeros(pixels.max(0) - corner + 2, bool)  # indexed by x, then y
        mask[tuple((pixels - corner).T)] = True
        gaps = []
        for axis, step in enumerate(np.eye(2) / 2):
            middles = np.argwhere(np.diff(mask, axis=axis)) + step + corner + self.origin
            offsets = (np.abs(middles[:, None] - extremes) - step[::-1]).clip(0)
            gaps.append(np.linalg.norm(offsets * scale, axis=2).min(0))
        return np.minimum(*gaps).tolist()


def _excess(part: Shape, pixels: np.ndarray) -> np.ndarray:
    """How far pixels lie beyond all that a shape's object may cover."""
    if part.spine:
        return np.maximum(-part.tube.depth(pixels) - TUBE_ROOM * part.tube.usual_radius, part.tilted_box.excess(pixels))
    return part.tilted_box.excess(pixels)


def targets_by_slice(
    annotation: Annotation, shape: tuple[int, ...], origin: np.ndarray
) -> Iterator[tuple[int, Target]]:
    """Each object on each slice, with that slice's index. Solids are left out."""
    solids = solid_ids(annotation)
    entries: dict[tuple[int, int], list[int]] = {}
    for entry, (part, instance) in enumerate(zip(annotation.objects, annotation.instance_ids(), strict=True)):
        if instance not in solids:
            entries.setdefault((part.index, instance), []).append(entry)
    for (index, _), group in entries.items():
        yield index, Target(annotation.entry(group[0]), [annotation.objects[entry] for entry in group], shape, origin)
