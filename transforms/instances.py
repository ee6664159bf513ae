"""From the fine network's output to separate objects."""

import math
from collections.abc import Hashable, Mapping
from copy import copy
from functools import reduce
from typing import Any

import cv2
import numpy as np
from monai.transforms import MapTransform, Transform
from monai.utils import convert_to_numpy
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.special import expit
from skimage.segmentation import watershed

from boxnet.channels import Layers, Prediction, layer_channels
from boxnet.imaging import Instances
from boxnet.transforms.labels import like

CORE_ODDS = 0.5  # above even, since one doubtful pixel between two cores would join their objects
SURE_ODDS = 2.5  # log-odds that a core must reach somewhere to start an object, and an object to be kept
SURE_SHARE = 0.5  # or this share of the highest that its class reaches: a hard class may never be sure
FILLED_ODDS = np.float32(4)  # the log-odds that a filled hole is given
type Size = tuple[int, ...]  # width and height, and perhaps slices
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class SeparateInstances(Transform):
    """Grows each core until it fills its object. In a volume, cores that meet across slices are one object.

    The channels of each layer are the log-odds of object and of core, then a logit for each of its classes.

    >>> logits = np.full((3, 9, 9), -5.0)
    >>> logits[:, 1:4, 1:4] = logits[:, 5:8, 5:8] = 5
    >>> int(SeparateInstances(min_area=4)(logits).max())
    2

    Args:
        min_area: pixels below which an object is dropped. A core under a third of that starts no object of its own.
        min_volume: likewise, voxels; for an object that reaches neither the first nor the last slice.
        fill_holes: whether background that one object encloses joins that object.
        layers: the class numbers of each layer. By default there is one, with classes 1, 2 and so on.
        peak_odds: the log-odds that the network usually reaches in an object. Far less is no object, even where the
            image holds nothing likelier.
    """

    def __init__(
        self,
        *,
        min_area: float = 0.0,
        min_volume: float = 0.0,
        fill_holes: bool = False,
        layers: Layers | None = None,
        peak_odds: float = 2.0,
    ) -> None:
        if min_area < 0:
            raise ValueError(f"min_area cannot be negative: {min_area!r}")
        self.min_area, self.fill_holes, self.layers, self.peak_odds = min_area, fill_holes, layers, peak_odds
        self.min_volume = min_volume

    def __call__(self, logits: Any) -> np.ndarray:
        """From (channels, x, y) or (channels, x, y, slices) to ids with one channel."""
        return _as_channel(self.separate(_by_slice(logits)).ids, len(logits.shape))

    def separate(self, logits: np.ndarray, size: Size | None = None) -> Instances:
        """The objects in (slices, rows, columns, channels), drawn at ``size`` if that is given."""
        layers, channels = self.layers or [range(1, max(logits.shape[3] - 1, 2))], np.moveaxis(logits, -1, 0)
        found = (
            self._of_layer(Prediction.of(channels[own]), np.array(numbers, np.int32), size)
            for own, numbers in zip(layer_channels(layers), layers, strict=True)
        )
        return reduce(_on_top, found)

    def _of_layer(self, seen: Prediction, numbers: np.ndarray, size: Size | None) -> Instances:
        odds, core = np.ascontiguousarray(seen.object, np.float32), np.ascontiguousarray(seen.core, np.float32)
        inside, several = odds > 0, len(numbers) > 1
        # Classes meet along whole slices of a volume, where cores, which are drawn slice by slice, do not part them.
        ids = np.zeros(inside.shape, np.int32)
        if several and len(odds) > 1:
            best = seen.classes.argmax(0)
            for kind in np.unique(best[inside]):
                found = self._grow(inside & (best == kind), core)
                ids = np.where(found > 0, found + ids.max(), ids)
        else:
            ids = self._grow(inside, core)
        where, count = np.flatnonzero(ids), int(ids.max()) + 1
        owners = ids.ravel()[where]
        confidence = np.bincount(owners, expit(odds.ravel()[where]), count) / np.bincount(owners, None, count).clip(1)
        classes = np.zeros(count, np.intp)
        if several:
            classes = np.argmax([np.bincount(owners, vote.flat[where], count) for vote in seen.classes], 0)
        kept = _credible(ids, odds, self._least(ids, count), classes, self.peak_odds)
        ids = (kept.cumsum(dtype=np.int32) * kept)[ids]
        if self.fill_holes:
            filled = np.stack([_without_holes(each) for each in ids])
            ids, odds = filled, np.where(filled != ids, FILLED_ODDS, odds)
        drawn = _enlarged(ids, odds, size) if size else ids
        return Instances(drawn, np.insert(numbers[classes[kept]], 0, 0), np.insert(confidence[kept], 0, 0))

    def _least(self, ids: np.ndarray, count: int) -> np.ndarray:
        """The size that each id must have. One that the volume cuts off may be a small part of its object."""
        least = np.full(count, max(self.min_area, self.min_volume))
        least[ids[0]] = least[ids[-1]] = self.min_area
        return least

    def _grow(self, inside: np.ndarray, core: np.ndarray) -> np.ndarray:
        shape, flat = inside.shape, len(inside) == 1
        inside, core = (inside[0], core[0]) if flat else (inside, core)
        seeds, count = ndimage.label(inside & (core > CORE_ODDS))
        seeds *= _credible(
            seeds, core, self.min_area / 3 if flat else self._least(seeds, count + 1) / 5, np.zeros(count + 1, int)
        )[seeds]
        pieces, total = ndimage.label(inside)
        piece_of = np.zeros(count + 1, np.int32)
        piece_of[seeds[seeds > 0]] = pieces[seeds > 0]
        # Flooding is slow, and needed only in a piece with several cores.
        shared = (np.bincount(piece_of[1:], minlength=total + 1) > 1)[pieces] & inside
        if shared.any():
            flooded = watershed(-core, seeds, mask=shared)
            pieces[shared] = flooded[shared] + total
        return pieces.reshape(shape)


def _enlarged(ids: np.ndarray, odds: np.ndarray, size: Size) -> np.ndarray:
    """The ids at their final size. An edge comes from the smoothly enlarged odds; ids only have to reach it."""
    width, height, depth = (*size, len(ids))[:3]
    if ids.shape == (depth, height, width):
        return ids
    drawn = np.zeros((depth, height, width), np.int32)
    for index, place in enumerate(((np.arange(depth) + 0.5) * len(ids) / depth - 0.5).clip(0, len(ids) - 1).tolist()):
        near, far = sorted((math.floor(place), math.ceil(place)), key=lambda n: abs(n - place))
        if (reach := np.where(ids[near] > 0, ids[near], ids[far])).any():
            blend = odds[near] + abs(place - near) * (odds[far] - odds[near])
            drawn[index] = cv2.resize(spread(reach), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
            drawn[index] *= cv2.resize(blend, (width, height)) > 0
    return drawn


def _by_slice(logits: Any) -> np.ndarray:
    """From MONAI's order of axes to (slices, rows, columns, channels)."""
    array = convert_to_numpy(logits).T
    return array.reshape(-1, *array.shape[-3:])


def _as_channel(ids: np.ndarray, axes: int) -> np.ndarray:
    """From (slices, rows, columns) to MONAI's order, with so many ``axes``."""
    return ids.T[None] if axes == 4 else ids[0].T[None]


def _on_top(below: Instances, above: Instances) -> Instances:
    """Two layers as one. An object's parent is the one that lies under most of it."""
    covered, before = above.ids > 0, len(below.classes) - 1
    votes = coo_array(
        (np.ones(covered.sum()), (above.ids[covered], below.ids[covered])), (len(above.classes), before + 1)
    )
    parents = np.zeros(before + 1, np.int32) if below.parents is None else below.parents
    return Instances(
        np.where(covered, above.ids + before, below.ids),
        np.r_[below.classes, above.classes[1:]],
        np.r_[below.confidence, above.confidence[1:]],
        np.r_[parents, np.ravel(votes.tocsr().argmax(1))[1:]].astype(np.int32),
    )


def spread(ids: np.ndarray) -> np.ndarray:
    """One slice's ids, each grown by a pixel into the background."""
    return np.where(ids > 0, ids, cv2.dilate(ids.astype(float), np.ones((3, 3), np.uint8)).astype(np.int32))


def _credible(ids: np.ndarray, odds: np.ndarray, least: Any, classes: np.ndarray, peak: float = 0) -> np.ndarray:
    """For each id, whether it is large enough and the network is sure of some part of it."""
    inside = ids > 0
    peaks, highest = np.zeros(len(classes), odds.dtype), np.full(classes.max() + 1, peak, odds.dtype)
    np.maximum.at(peaks, ids[inside], odds[inside])
    peaks *= np.bincount(ids[inside], minlength=len(classes)) >= least
    np.maximum.at(highest, classes, peaks)
    return peaks > np.minimum(SURE_ODDS, SURE_SHARE * highest[classes])


def _without_holes(ids: np.ndarray) -> np.ndarray:
    count, padded = cv2.connectedComponents(np.pad(ids == 0, 1, constant_values=True).view(np.uint8), connectivity=4)
    if count <= 2:
        return ids
    gaps, values = np.asarray(padded[1:-1, 1:-1], np.int32), ids.astype(np.float32)
    highest = cv2.dilate(values, _CROSS)
    lowest = cv2.erode(np.where(ids > 0, values, np.float32(2**24)), _CROSS)
    shore = (gaps > 1) & (highest > 0)
    return ids + sole_neighbours(np.tile(gaps[shore], 2), np.r_[highest[shore], lowest[shore]], count)[gaps]


def sole_neighbours(gaps: np.ndarray, beside: np.ndarray, count: int) -> np.ndarray:
    """For each of ``count`` gaps, the one object that encloses it, or 0. The arrays pair gaps with ids beside them."""
    highest, lowest = np.zeros(count, np.int32), np.full(count, np.iinfo(np.int32).max, np.int32)
    np.maximum.at(highest, gaps, beside.astype(np.int32))
    np.minimum.at(lowest, gaps, beside.astype(np.int32))
    return highest * (highest == lowest)


class SeparateInstancesd(MapTransform):
    """Dictionary twin of ``SeparateInstances``. It replaces the logits by ids, and adds their ``Instances``, "objects".

    The ids are drawn at "size" (width, height, perhaps slices), if the data has one. A "tile" of a slide keeps its
    holes, since they are filled over the whole slide. "slice_step" is the number of slices to each of the plan's.
    """

    def __init__(self, keys: str = "pred", **settings: Any) -> None:
        super().__init__(keys)
        self.transform = SeparateInstances(**settings)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result, transform = dict(data), copy(self.transform)
        transform.fill_holes &= "tile" not in data
        transform.min_volume *= data.get("slice_step", 1)
        for key in self.key_iterator(data):
            result["objects"] = found = transform.separate(_by_slice(data[key]), data.get("size"))
            ids = _as_channel(found.ids, len(data[key].shape))
            result[key] = ids if isinstance(data[key], np.ndarray) else like(data[key], ids)
        return result
