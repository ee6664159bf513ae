"""A search's result, and painting such results into a mask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from boxnet.annotations import Shape
from boxnet.annotations.nesting import WITHIN
from boxnet.annotations.raster import bounds, centres, fill_within
from boxnet.graphsearch.geometry import depth, lengths

NEARLY_EXACT = 0.99  # the confidence of a polygon that has been corrected
HELD_REACH = 2.0  # pixels round a clicked point that no other object takes
LONG = 16  # the area of a long object, in squares of its greatest depth
RIM = 0.25  # of its depth: further in, it makes no stronger claim
MUCH_SMALLER = 0.5  # of another's area
MOSTLY = 0.8  # the share of a much smaller object that others must cover for it to lie on top of them


@dataclass(frozen=True, eq=False)
class Boundary:
    """Where one shape's object ends.

    Attributes:
        rings: the outer ring, then any holes and further pieces, as rows of (x, y).
        confidence: an estimate of its IoU with the true mask; 1 for a polygon, and 0 if it is not refined.
        refined: False if the search gave up and this is just the outline.
        misfit: how far the worst click lies from the rough network's boundary, as a share of the object's size.
        held: points that are known to be this object's, where it overlaps another.
        hint: the (x, y) at which one more click would help most.
    """

    rings: Sequence[np.ndarray]
    confidence: float = 1.0
    refined: bool = True
    misfit: float = 0.0
    held: Sequence[Sequence[float]] = ()
    hint: Sequence[float] = ()

    @classmethod
    def outline(cls, shape: Shape) -> Boundary:
        """The boundary that needs no image."""
        confidence = 1.0 if shape.is_exact else NEARLY_EXACT if shape.polygon else 0.0
        return cls(shape.outline(), confidence, refined=confidence > 0, held=shape.inside + shape.edge)

    @property
    def exact(self) -> bool:
        """Whether this is a polygon that the user gave."""
        return self.confidence == 1

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> Boundary:
        """This boundary with ``move`` applied to its rows of (x, y)."""
        held, hint = (
            move(np.reshape(self.held, (-1, 2))).tolist(),
            move(np.reshape(self.hint, (-1, 2))).ravel().tolist(),
        )
        return Boundary([move(ring) for ring in self.rings], self.confidence, self.refined, self.misfit, held, hint)

    @property
    def points(self) -> np.ndarray:
        """The vertices of all its rings."""
        return np.concatenate(self.rings)


def paint(boundaries: Sequence[Boundary], ids: Sequence[int], shape: tuple[int, ...]) -> np.ndarray:
    """The id of each pixel, as int32 of ``shape`` (rows, columns).

    Where boundaries overlap, an object that lies within a larger one wins; then a polygon; and otherwise the
    object in which the pixel lies relatively deeper. An object too thin to hold a pixel's centre, or wholly covered,
    still gets one pixel.
    """
    mask, claim = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    windows = [bounds(boundary.points, shape, 1) for boundary in boundaries]
    areas = [cv2.contourArea(boundary.rings[0].astype(np.float32)) for boundary in boundaries]
    entries, largest = list(zip(boundaries, ids, windows, strict=True)), {0: 0.0}
    for area, (boundary, number, window) in sorted(zip(areas, entries, strict=True), key=lambda pair: -pair[0]):
        inside = fill_within(boundary.rings, window)
        if boundary.exact:  # of two polygons, the smaller lies on top
            height = inside * np.float32(2 + 1 / np.sqrt(inside.sum() + 1))
        else:
            height = depth(inside)
            deepest = height.max()
            height /= deepest + 1
            if area > LONG * deepest**2:  # where two long objects cross, the later one passes over the other
                height = np.minimum(height, RIM * (2 - 1 / (1 + number / 64)))
        under = mask[window][inside]
        if np.count_nonzero(under) > MOSTLY * len(under):
            outer = np.sort(under)[len(under) // 2]
            if np.mean(under == outer) >= WITHIN or area < MUCH_SMALLER * largest[outer]:
                height += inside * claim[window].max()
        for point in np.reshape(boundary.held, (-1, 2)) - (window[1].start, window[0].start):
            near = bounds([point], inside.shape, HELD_REACH)
            gaps = lengths(centres(near) - point)
            height[near] += 8 * inside[near] * (1 - gaps / HELD_REACH).clip(0)
        largest.setdefault(number, area)
        wins = height > claim[window]
        np.copyto(mask[window], number, where=wins)
        np.copyto(claim[window], height, where=wins)
    for _, number, window in entries:  # each object keeps a pixel that ``_add_pixel`` leaves alone
        if (own := mask[window] == number).any():
            claim[window].flat[own.argmax()] = np.inf
    for boundary, number, window in entries:
        if not (mask[window] == number).any():
            _add_pixel(mask, claim, boundary.rings[0].mean(0), number)
    return mask


def _add_pixel(mask: np.ndarray, claim: np.ndarray, centre: np.ndarray, number: int) -> None:
    """Give an object the pixel at ``centre``, or the nearest that no other such object has taken."""
    if (centre < -1).any() or (centre > mask.shape[::-1]).any():
        return
    rows, columns = window = bounds(centre[None], mask.shape, 2)
    y, x = np.mgrid[window]
    gap = np.hypot(x - centre[0], y - centre[1]) + 10 * np.isinf(claim[window])
    row, column = np.unravel_index(gap.argmin(), gap.shape)
    place = rows.start + row, columns.start + column
    mask[place], claim[place] = number, np.inf
