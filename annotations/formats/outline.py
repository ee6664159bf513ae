"""An object as every export needs it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from boxnet.annotations.contours import Polygon, cut_out, trace
from boxnet.imaging.instances import Instances


@dataclass(frozen=True, eq=False)
class Outline:
    """One object on one slice.

    Attributes:
        id: its value in the mask.
        class_index: from 1.
        polygons: as ``trace`` gives them, in the coordinates of the whole image.
    """

    id: int
    class_index: int
    slice: int
    confidence: float
    polygons: list[Polygon]

    def on_grid(self) -> list[Polygon]:
        """The polygons in whole numbers, with (0, 0) at the corner of the first pixel."""
        return [[np.rint(ring + 0.5).astype(int) for ring in polygon] for polygon in self.polygons]


def outlines(instances: Instances) -> Iterator[Outline]:
    """The outline of each object on each slice. An object that another crosses is whole."""
    covered = defaultdict[tuple[int, int], list[tuple[int, int]]](list)
    for number, index, row, column in [] if instances.covered is None else instances.covered.tolist():
        covered[number, index].append((column, row))
    for index, number, mask, origin in cut_out(instances.ids):
        if hidden := covered.get((number, index)):
            pixels = np.r_[np.argwhere(mask)[:, ::-1] + origin, hidden]
            mask, origin = np.zeros(np.ptp(pixels, axis=0)[::-1] + 1, bool), pixels.min(0)
            mask[tuple((pixels - origin).T[::-1])] = True
        kind, confidence = int(instances.classes[number]), float(instances.confidence[number])
        yield Outline(number, kind, index, confidence, trace(mask, origin))
