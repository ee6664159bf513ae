"""The tube that a long object's spine and edge points alone imply, in a plane or in space."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike

from boxnet.annotations.areas import to_rings
from boxnet.annotations.box import TiltedBox

TAPER = 3.0  # radii over which a tube narrows to its tip
SLENDERNESS = 24.0  # the length of a tube of unknown width, in radii
GUESSED_RADII = 1.5, 12.0  # pixels between which that radius is kept
LEAST_RADIUS = 0.6  # pixels, so that a tube holds a line of them
TIP = 0.5  # pixels by which an object reaches beyond the pixel that was clicked as its tip
STAIR = 0.35  # pixels by which a mask's edge, where it is nearest to the middle, falls short of its mean distance
STATIONS = 16, 2000  # the fewest and the most points along the middle
LONGEST_BOX = 24.0  # radii


@dataclass(frozen=True, eq=False)
class Tube:
    """A spline through the spine's points, as wide as its edge points say, that narrows towards each free tip.

    Attributes:
        spine: rows of (x, y) or (x, y, z), in one unit.
        edge: points on its surface.
        radius: what to take if there are none. By default it follows from the length.
        joined: whether its first and its last point lie in another branch.
    """

    spine: np.ndarray
    edge: np.ndarray
    radius: float | None = None
    joined: tuple[bool, bool] = (False, False)

    @cached_property
    def knots(self) -> np.ndarray:
        """The distance from the first tip to each point of the spine, along straight lines."""
        return np.r_[0, np.linalg.norm(np.diff(self.spine, axis=0), axis=1).cumsum()]

    @property
    def length(self) -> float:
        return float(self.knots[-1])

    def at(self, along: ArrayLike, derivative: int = 0) -> np.ndarray:
        """The middle line, so far from the first tip."""
        return self._spline(along, derivative)

    @cached_property
    def _spline(self) -> Any:
        from scipy.interpolate import CubicSpline

        knots, first = np.unique(self.knots, return_index=True)
        return CubicSpline(knots, self.spine[first], bc_type="natural")

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far along the tube each point lies, and how far from its middle line."""
        along, tree = self._tree
        distances, nearest = tree.query(points)
        return along[nearest], distances

    @cached_property
    def _tree(self) -> tuple[np.ndarray, Any]:
        from scipy.spatial import KDTree

        along = np.linspace(0, self.length, int(np.clip(3 * self.length, STATIONS[0], 10 * STATIONS[1])))
        return along, KDTree(self.at(along))

    @cached_property
    def measured(self) -> tuple[np.ndarray, np.ndarray]:
        """Where along the tube an edge point gives its radius, in order, and what that would be with no taper."""
        along, radii = self.locate(self.edge)
        radii = (radii + STAIR) / self._taper(along, radii + STAIR).clip(0.6)
        return np.sort(along), radii[along.argsort()]

    @cached_property
    def usual_radius(self) -> float:
        """Away from its tips."""
        if len(self.edge):
            return float(np.median(self.measured[1]))
        return self.radius or float(np.clip(self.length / SLENDERNESS, *GUESSED_RADII))

    def radii(self, along: np.ndarray) -> np.ndarray:
        """The radius so far from the first tip."""
        full = np.interp(along, *self.measured) if len(self.edge) else np.full(np.shape(along), self.usual_radius)
        return np.maximum(full * self._taper(along, full), LEAST_RADIUS)

    def depth(self, points: np.ndarray) -> np.ndarray:
        """About how far each point lies within the surface; negative outside."""
        along, distances = self.locate(points)
        return self.radii(along) - distances

    def stations(self, spacing: float) -> np.ndarray:
        """Distances from the first tip, about ``spacing`` apart, from tip to tip."""
        return np.linspace(-TIP, self.length + TIP, int(np.clip(self.length / spacing, *STATIONS)))

    def normals(self, along: np.ndarray) -> np.ndarray:
        """In a plane, the unit vectors to one side of the middle line."""
        tangents = self.at(along, 1)
        return tangents[:, ::-1] * (1, -1) / (np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-12)

    @cached_property
    def rings(self) -> list[np.ndarray]:
        """Its outline in a plane."""
        along = self.stations(self.usual_radius / 2)
        middle, across = self.at(along), self.normals(along) * self.radii(along)[:, None]
        return self.between(middle + across, middle - across)

    def between(self, left: np.ndarray, right: np.ndarray) -> list[np.ndarray]:
        """The rings of the band between two sides. It may cross itself, and is rounded where it joins a branch."""
        band = shapely.Polygon(np.r_[left, right[::-1]])
        if not band.is_valid:
            quads = shapely.multipoints(np.stack([left[:-1], left[1:], right[1:], right[:-1]], 1))
            band = shapely.union_all(shapely.buffer(shapely.convex_hull(quads), 1e-3, quad_segs=1))
        for end in np.array([0, -1])[list(self.joined)]:
            radius = np.linalg.norm(left[end] - right[end]) / 2
            band = band.union(shapely.Point((left[end] + right[end]) / 2).buffer(radius, 4))
        return to_rings(band)

    @cached_property
    def straightened(self) -> TiltedBox:
        """The box of its middle stretch, laid straight. This gives a long object's size, which its width decides."""
        middle, radius = np.array([self.length / 2]), self.usual_radius
        (centre,), (across,) = self.at(middle), self.normals(middle)
        along = across[::-1] * (-1, 1) if across.any() else np.array([1.0, 0])
        half = along * min(self.length + 2 * TIP, LONGEST_BOX * radius) / 2 + along[::-1] * (1, -1) * radius
        return TiltedBox.around([centre - half, centre + half], along)

    def _taper(self, along: np.ndarray, radii: np.ndarray) -> np.ndarray:
        tips = np.array([along, self.length - along])[np.logical_not(self.joined)] + 2 * TIP
        reach = np.minimum(TAPER * radii, self.length / 2 + 2 * TIP)
        return np.sqrt(1 - (1 - (tips.min(0, initial=np.inf) / reach).clip(0, 1)) ** 2)
