"""Pairing clicked solids with predicted objects, each as a whole."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import find_objects

from boxnet.annotations import Annotation, Shape
from boxnet.annotations.raster import bounds, fill_within
from boxnet.annotations.sections import CrossSection, solid_ids


class SolidMatch(NamedTuple):
    """One solid, and the predicted object that fits it best.

    Attributes:
        entry: the solid's position in the annotation's objects.
        centre: of its box, as (x, y, slice).
        voxels: that its clicks imply.
        partner: the predicted object's id, or 0 if none meets it.
        dice: of the two upright boxes, which the true mask brings to 1.
    """

    entry: int
    label: str
    centre: np.ndarray
    voxels: int
    partner: int
    dice: float


def match_solids(annotation: Annotation, ids: np.ndarray) -> Iterator[SolidMatch]:
    """A match for each solid of an annotation ``with_sections``, in (slices, rows, columns) of predicted ids."""
    numbers, solids, parts = annotation.instance_ids(), solid_ids(annotation), defaultdict[int, list[Shape]](list)
    for shape, number in zip(annotation.objects, numbers, strict=True):
        if number in solids:
            parts[number].append(shape)
    extents = find_objects(ids) if parts else []
    for number, shapes in parts.items():
        met = Counter[int]()
        for shape in shapes:
            window = bounds(shape.outline()[0], ids.shape[1:])
            under = ids[shape.index][window][fill_within(shape.outline(), window)]
            found, counts = np.unique(under, return_counts=True)
            met.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
        corners = np.concatenate([shape.points for shape in shapes if isinstance(shape, CrossSection)])
        slices = [shape.index for shape in shapes]
        low, high = np.r_[corners.min(0), min(slices) - 0.5], np.r_[corners.max(0), max(slices) + 0.5]
        dice, partner = max(((_box_dice(low, high, extents[n - 1]), n) for n in met if n), default=(0.0, 0))
        yield SolidMatch(numbers.index(number), shapes[0].label, (low + high) / 2, max(met.total(), 1), partner, dice)


def _box_dice(low: np.ndarray, high: np.ndarray, extent: tuple[slice, ...]) -> float:
    start, stop = np.array([(along.start, along.stop) for along in extent[::-1]]).T - 0.5
    shared = (np.minimum(high, stop) - np.maximum(low, start)).clip(0).prod()
    return float(2 * shared / ((high - low).prod() + (stop - start).prod()))
