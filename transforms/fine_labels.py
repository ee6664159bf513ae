"""The labels of the fine network."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import find_objects

from boxnet.annotations import Annotation
from boxnet.annotations.raster import bounds
from boxnet.graphsearch import Boundary, paint
from boxnet.graphsearch.geometry import depth
from boxnet.transforms.box_labels import BoxLabels
from boxnet.transforms.labels import (
    CORE_DEPTH,
    UNBALANCED,
    Labels,
    LabelTransform,
    LabelTransformd,
    core_depth,
    typical_size,
)

GAP_WEIGHT = 3  # of pixels between two objects, which decide whether they are told apart
DOUBT_REACH = 0.25  # a mask's likely error, as a share of its size, for each unit of confidence that it lacks


class FineLabels(LabelTransform):
    """The refined masks. An object that could not be refined keeps its box labels.

    >>> label, core, weight = FineLabels()(image, annotation, boundaries)  # doctest: +SKIP

    Args:
        doubt: the share of its weight that a pixel just inside a searched boundary loses. The loss fades with depth,
            the sooner the more confident the mask. Background loses none: a mask spans bays more often than it cuts
            parts off.
        separate: whether cores lie deep in their objects. Otherwise they are the objects, and touching ones merge.
        weak: makes the labels of objects that were not refined.
    """

    def __init__(self, *, doubt: float = 0.7, separate: bool = True, weak: BoxLabels | None = None, **settings: Any):
        super().__init__(**settings)
        if not 0 <= doubt <= 1:
            raise ValueError(f"doubt is from 0 to 1, not {doubt!r}")
        self.doubt, self.separate, self.weak = doubt, separate, weak or BoxLabels()

    def draw(self, shape: tuple[int, ...], annotation: Annotation, *more: Any) -> Labels:
        boundaries: Sequence[Boundary] = more[0]
        typical = self.typical or typical_size(annotation)
        entries = list(zip(annotation.objects, boundaries, annotation.instance_ids(), strict=True))
        refined = {n: entry for n, entry in enumerate(entries) if entry[1].refined}
        ids = paint([boundary for _, boundary, _ in refined.values()], [n for _, _, n in refined.values()], shape)
        classes, confidence = np.zeros(len(entries) + 1, np.int32), np.ones(len(entries) + 1)
        for item, boundary, number in entries:
            classes[number], confidence[number] = self.class_of(item), min(confidence[number], boundary.confidence)
        label, core = classes[ids], np.zeros(shape, bool)
        weight = np.maximum(annotation.known_area(shape), UNBALANCED * (ids > 0), dtype=np.float32)
        factor = np.ones(shape, np.float32)
        for number, found in enumerate(find_objects(ids), 1):
            if found is not None:
                rows, columns = found
                extent = np.sqrt((rows.stop - rows.start) * (columns.stop - columns.start))
                error = DOUBT_REACH * (1 - confidence[number]) * extent
                window = bounds([(columns.start, rows.start), (columns.stop, rows.stop)], shape, 1)
                inside = ids[window] == number
                depths = depth(inside) - 0.5
                core[window] |= inside & (depths > self.separate * core_depth(depths.max(), typical))
                if error:
                    factor[window][inside] = 1 - self.doubt * np.exp(-0.5 * (depths[inside] / error) ** 2)
        if self.separate:  # however doubtful the masks, the clicks say for certain that these objects are two
            factor[_between(ids, round(CORE_DEPTH * typical))] = GAP_WEIGHT
        weight *= factor
        for item, boundary, number in entries:
            if not boundary.refined:
                window = bounds(item.tilted_box.corners, shape, 1)
                boxed, sure = (pixels & (label[window] == 0) for pixels in self.weak.mark(item, window))
                weight[window][boxed] = 0
                label[window][sure], core[window][sure], weight[window][sure] = classes[number], True, 1
        return Labels(label, core, weight)


def _between(ids: np.ndarray, reach: int) -> np.ndarray:
    """The pixels within ``reach`` of two objects."""
    disc, values = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * max(reach, 1) + 1,) * 2), ids.astype(np.float32)
    return cv2.dilate(values, disc) > cv2.erode(np.where(ids > 0, values, np.float32(2**24)), disc)


class FineLabelsd(LabelTransformd):
    """Dictionary twin of ``FineLabels``. It reads the "boundaries" that ``Refined`` adds."""

    array_transform = FineLabels

    def __init__(self, keys: str = "image", *, source_keys: tuple[str, ...] = ("clicks", "boundaries"), **more: Any):
        super().__init__(keys, source_keys=source_keys, **more)
