"""The solid that a 3D object's clicks alone imply, and how far off it may be. Points are (x, y, slice)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

# Outward normals of the box's six faces: lowest and highest x, then y, then slice.
NORMALS = np.kron(np.eye(3), [[-1.0], [1.0]])
MOST_TILT = 0.85  # the highest correlation between two axes of the ellipsoid
REACH = 0.5  # half-sizes of the box over which a known point bends the solid
NOISE = 0.03  # the variance of a known point's error, as a share of the variance of the ellipsoid's
SHRINKAGE = 0.6  # of the ellipsoid, for each unit of asymmetry: an irregular object's extreme points stick out
BEYOND = 0.1  # of its distance from the centre: how far past an inside or outside point the surface is drawn
USUAL_ASYMMETRY = 0.1  # of an object that has only a box


@dataclass(frozen=True, eq=False)
class Solid:
    """An ellipsoid in an upright box, bent through the known points of the surface by a Gaussian process.

    Attributes:
        low: the box's least x, y and slice.
        high: the greatest.
        extremes: the point on each face, in the order of ``NORMALS``. None for a plain box.
        surface: further points of the surface.
    """

    low: np.ndarray
    high: np.ndarray
    extremes: np.ndarray | None = None
    surface: np.ndarray | None = None

    @classmethod
    def from_corners(cls, corners: ArrayLike, depth: int) -> Solid:
        """The solid of a plain box round some points. It has whole slices, of a volume that has ``depth``."""
        points = np.asarray(corners, float)
        low, high = points.min(0), points.max(0)
        first = np.clip(np.floor(low[2] + 0.5), 0, depth - 1)
        low[2], high[2] = first - 0.5, np.clip(np.ceil(high[2] - 0.5), first, depth - 1) + 0.5
        return cls(low, high)

    @classmethod
    def from_extremes(cls, extremes: ArrayLike, depth: int) -> Solid:
        """The solid of six extreme points, in any order."""
        from scipy.optimize import linear_sum_assignment  # late, as is all of SciPy: `check` has no need of it

        points = np.asarray(extremes, float)
        points = points[np.lexsort(points.T)]  # so that ties never depend on the order of clicking
        box = cls.from_corners(points, depth)
        # Each point gets one face, even where hand tremor has put another point a little further out.
        points = points[linear_sum_assignment(NORMALS @ box.to_unit(points).T, maximize=True)[1]]
        points[4:, 2] = box.low[2], box.high[2]
        return cls(box.low, box.high, points)

    def through(self, points: np.ndarray, depth: int) -> Solid:
        """This solid bent through further points of its surface. Its box grows to hold them."""
        if not len(points):
            return self
        box = Solid.from_corners(np.r_[[self.low, self.high], points], depth)
        known = points if self.surface is None else np.r_[self.surface, points]
        return Solid(box.low, box.high, self.extremes, known)

    def past(self, inside: np.ndarray, outside: np.ndarray, depth: int) -> Solid:
        """This solid bent just beyond each point that it should hold, or leave out, and does not."""
        if not len(inside) + len(outside):
            return self
        centre = (self.low + self.high) / 2
        missed, held = inside[self.field(inside)[0] < 0], outside[self.field(outside)[0] > 0]
        return self.through(centre + np.r_[(missed - centre) * (1 + BEYOND), (held - centre) * (1 - BEYOND)], depth)

    @property
    def slices(self) -> range:
        """Those that hold the object."""
        return range(round(self.low[2] + 0.5), round(self.high[2] + 0.5))

    @property
    def shortfall(self) -> float:
        """How far the worst extreme point lies from its face, in half-sizes of the box."""
        return 0.0 if self.extremes is None else float(1 - (self.to_unit(self.extremes) * NORMALS).sum(1).min())

    def touching(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The (x, y) of those extreme points in x and y that lie on one slice, and the outward normal at each."""
        sideways = np.zeros((0, 3)) if self.extremes is None else self.extremes[:4]
        on_slice = np.flatnonzero(np.clip(np.round(sideways[:, 2]), self.slices[0], self.slices[-1]) == index)
        return sideways[on_slice, :2], NORMALS[on_slice, :2]

    def intrusion(self, other: Solid) -> float:
        """How deep the other's extreme points reach into this solid, in the units of ``field``; or else 0."""
        return 0.0 if other.extremes is None else float(self.field(other.extremes)[0].max(initial=0))

    def to_unit(self, points: np.ndarray) -> np.ndarray:
        """Voxels to the frame in which the box spans -1 to 1 on every axis."""
        return (points - self.low) / (self.high - self.low) * 2 - 1

    def field(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A value that is positive inside the solid, and about 1 at its centre; and its uncertainty, from 0 to 1."""
        unit = self.to_unit(points.reshape(-1, 3))
        known, inverse = self._known
        nearness = _kernel(unit, known)
        weights = nearness @ inverse
        value = np.minimum(self._ellipsoid(unit) - weights @ self._ellipsoid(known), 1 - np.abs(unit).max(1))
        doubt = np.sqrt(np.maximum(1 - (weights * nearness).sum(1), 0))
        return value.reshape(points.shape[:-1]), doubt.reshape(points.shape[:-1])

    @cached_property
    def _known(self) -> tuple[np.ndarray, np.ndarray]:
        lists = [points for points in (self.extremes, self.surface) if points is not None]
        known = self.to_unit(np.concatenate([np.zeros((0, 3)), *lists]))
        return known, np.linalg.inv(_kernel(known, known) + NOISE * np.eye(len(known)))

    @cached_property
    def _whitening(self) -> np.ndarray:
        """An ellipsoid touches its unit box at the rows of its correlation matrix, so the extreme points give that."""
        if self.extremes is None:
            return np.eye(3)
        unit = self.to_unit(self.extremes)
        touching = (unit[1::2] - unit[::2]) / 2
        correlation = (touching + touching.T) / 2
        np.fill_diagonal(correlation, 1)
        values, vectors = np.linalg.eigh(correlation)
        return vectors / np.sqrt(np.maximum(values, 1 - MOST_TILT))

    def _ellipsoid(self, unit: np.ndarray) -> np.ndarray:
        return 1 - SHRINKAGE * self._asymmetry - np.linalg.norm(unit @ self._whitening, axis=1)

    @cached_property
    def _asymmetry(self) -> float:
        """How far opposite extreme points are from mirroring each other, as those of an ellipsoid do."""
        if self.extremes is None:
            return USUAL_ASYMMETRY
        unit = self.to_unit(self.extremes)
        return float(np.linalg.norm(unit[1::2] + unit[::2], axis=1).mean() / 2)


def _kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Matérn's, of smoothness 3/2."""
    from scipy.spatial.distance import cdist

    distance = np.sqrt(3) * cdist(first, second) / REACH
    return (1 + distance) * np.exp(-distance)
