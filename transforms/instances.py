"""From the fine network's output to separate objects."""

from collections.abc import Hashable, Mapping
from typing import Any

import cv2
import numpy as np
from monai.transforms import MapTransform, Transform
from monai.utils import convert_to_numpy
from scipy import ndimage
from scipy.special import expit
from skimage.segmentation import watershed

from boxnet.imaging import Instances
from boxnet.transforms.labels import like

CORE_ODDS = 0.5  # above even, since one doubtful pixel between two cores would join their objects
SURE_ODDS = 2.5  # log-odds that a core must reach somewhere to start an object, and an object to be kept
SURE_SHARE = 0.5  # or this share of its class's highest in the image: a hard class may never be sure
FILLED_ODDS = np.float32(4)  # the log-odds that a filled hole is given
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class SeparateInstances(Transform):
    """Grows each core until it fills its object. In a volume, cores that meet across slices are one object.

    The channels are the log-odds of object and of core, then a logit for each class.

    >>> ids = SeparateInstances(min_area=20)(logits)

    Args:
        min_area: pixels below which an object is dropped. A core under a third of that starts no object of its own.
        fill_holes: whether background that one object encloses joins that object.
    """

    def __init__(self, *, min_area: float = 0.0, fill_holes: bool = False) -> None:
        if min_area < 0:
            raise ValueError(f"min_area cannot be negative: {min_area!r}")
        self.min_area, self.fill_holes = min_area, fill_holes

    def __call__(self, logits: Any) -> np.ndarray:
        """From (channels, x, y) or (channels, x, y, slices) to ids with one channel."""
        array = convert_to_numpy(logits).T
        ids = self.separate(array.reshape(-1, *array.shape[-3:])).ids
        return ids.reshape(*array.shape[:-1], 1).T

    def separate(self, logits: np.ndarray, size: tuple[int, int] | None = None) -> Instances:
        """The objects in (slices, rows, columns, channels), drawn at ``size`` (width, height) if that is given."""
        odds, core = np.ascontiguousarray(logits[..., 0], np.float32), np.ascontiguousarray(logits[..., 1], np.float32)
        inside, several = odds > 0, logits.shape[3] > 3
        # Classes meet along whole slices of a volume, where cores, which are drawn slice by slice, do not part them.
        ids = np.zeros(inside.shape, np.int32)
        if several and len(logits) > 1:
            best = logits[..., 2:].argmax(-1)
            for kind in np.unique(best[inside]):
                found = self._grow(inside & (best == kind), core)
                ids = np.where(found > 0, found + ids.max(), ids)
        else:
            ids = self._grow(inside, core)
        where, count = np.flatnonzero(ids), int(ids.max()) + 1
        owners = ids.ravel()[where]
        confidence = np.bincount(owners, expit(odds.ravel()[where]), count) / np.bincount(owners, None, count).clip(1)
        classes = np.ones(count, np.int32)
        if several:
            votes = logits.reshape(-1, logits.shape[3])[where, 2:].T
            classes += np.argmax([np.bincount(owners, vote, count) for vote in votes], 0).astype(np.int32)
        kept = _credible(ids, odds, self.min_area, classes)
        ids = (kept.cumsum(dtype=np.int32) * kept)[ids]
        drawn = np.stack([self._finish(*pair, size) for pair in zip(ids, odds, strict=True)])
        return Instances(drawn, np.insert(classes[kept], 0, 0), np.insert(confidence[kept], 0, 0))

    def _grow(self, inside: np.ndarray, core: np.ndarray) -> np.ndarray:
        shape, flat = inside.shape, len(inside) == 1
        inside, core = (inside[0], core[0]) if flat else (inside, core)
        seeds, count = ndimage.label(inside & (core > CORE_ODDS))
        seeds *= _credible(seeds, core, self.min_area / 3, np.zeros(count + 1, int))[seeds]
        pieces, total = ndimage.label(inside)
        piece_of = np.zeros(count + 1, np.int32)
        piece_of[seeds[seeds > 0]] = pieces[seeds > 0]
        # Flooding is slow, and needed only in a piece with several cores.
        shared = (np.bincount(piece_of[1:], minlength=total + 1) > 1)[pieces] & inside
        if shared.any():
            flooded = watershed(-core, seeds, mask=shared)
            pieces[shared] = flooded[shared] + total
        return pieces.reshape(shape)

    def _finish(self, ids: np.ndarray, odds: np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
        """One slice with its holes filled, at its final size."""
        if self.fill_holes:
            filled = _without_holes(ids)
            ids, odds = filled, np.where(filled != ids, FILLED_ODDS, odds)
        if size is None or size == ids.shape[::-1]:
            return ids
        # The edge comes from the smoothly enlarged odds; ids only have to reach it.
        return cv2.resize(spread(ids), size, interpolation=cv2.INTER_NEAREST_EXACT) * (cv2.resize(odds, size) > 0)


def spread(ids: np.ndarray) -> np.ndarray:
    """One slice's ids, each grown by a pixel into the background."""
    return np.where(ids > 0, ids, cv2.dilate(ids.astype(float), np.ones((3, 3), np.uint8)).astype(np.int32))


def _credible(ids: np.ndarray, odds: np.ndarray, min_area: float, classes: np.ndarray) -> np.ndarray:
    """For each id, whether it is large enough and the network is sure of some part of it."""
    inside = ids > 0
    peaks, highest = np.zeros(len(classes), odds.dtype), np.zeros(classes.max() + 1, odds.dtype)
    np.maximum.at(peaks, ids[inside], odds[inside])
    peaks *= np.bincount(ids[inside], minlength=len(classes)) >= min_area
    np.maximum.at(highest, classes, peaks)
    return peaks > np.minimum(SURE_ODDS, SURE_SHARE * highest[classes])


def _without_holes(ids: np.ndarray) -> np.ndarray:
    count, padded = cv2.connectedComponents(np.pad(ids == 0, 1, constant_values=True).view(np.uint8), connectivity=4)
    if count <= 2:
        return ids
    gaps, values = np.asarray(padded[1:-1, 1:-1], np.int32), ids.astype(np.float32)
    holes = gaps > 1
    highest, lowest = np.zeros(count, np.float32), np.full(count, np.inf, np.float32)
    np.maximum.at(highest, gaps[holes], cv2.dilate(values, _CROSS)[holes])
    np.minimum.at(lowest, gaps[holes], cv2.erode(np.where(ids > 0, values, np.float32(2**24)), _CROSS)[holes])
    return ids + np.where(highest == lowest, highest, 0).astype(np.int32)[gaps]


class SeparateInstancesd(MapTransform):
    """Dictionary twin of ``SeparateInstances``. It replaces the logits by ids."""

    def __init__(self, keys: str = "pred", **settings: Any) -> None:
        super().__init__(keys)
        self.transform = SeparateInstances(**settings)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: like(data[key], self.transform(data[key])) for key in self.key_iterator(data)}}
