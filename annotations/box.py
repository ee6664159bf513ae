"""The tilted box of an object, and the outline that its extreme points alone imply."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

# Outward normals of the four sides in the box's own frame, in order round the box.
_SIDES = np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]])
_ORDERS = np.array(list(permutations(range(4))))
_NOTHING = 1e-6  # pixels


@dataclass(frozen=True, eq=False)
class TiltedBox:
    """A rectangle at any angle or, once its image is stretched, a parallelogram. Points are ``(x, y)`` in pixels.

    >>> TiltedBox.from_clicks([[4, 5], [6, 5], [5, 2], [0, 5], [10, 5], [5, 8]]).size
    array([10.,  6.])

    Attributes:
        axes: two rows, the unit normals of its ends and of its sides. In a rectangle they run along and across it.
        low: the least coordinate on each axis.
        high: the greatest.
        centre: a point inside the object: between the two direction clicks, or the middle of the box.
        extremes: the clicked point on each side, in the order of ``normals``. None for a plain box.
    """

    axes: np.ndarray
    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    extremes: np.ndarray | None = None

    @classmethod
    def around(cls, points: ArrayLike, direction: ArrayLike = (1.0, 0.0)) -> TiltedBox:
        """The tightest box round ``points`` that lies along ``direction``."""
        along = np.asarray(direction, dtype=float)
        length = np.hypot(*along)
        if length < _NOTHING:
            raise ValueError("its first two points coincide, so they give no direction")
        axes = np.array([along, (-along[1], along[0])]) / length
        local = np.asarray(points, dtype=float) @ axes.T
        low, high = local.min(0), local.max(0)
        if (high - low).min() < _NOTHING:
            raise ValueError("its points lie on one line, so they give no area")
        return cls(axes, low, high, (low + high) / 2 @ axes)

    @classmethod
    def from_corners(cls, corners: ArrayLike) -> TiltedBox:
        """The box with these four corners, in any order."""
        points = np.asarray(corners, dtype=float)
        sides = points[1:] - points[0]
        diagonal = np.hypot(*sides.T).argmax()
        longest = max(np.delete(sides, diagonal, 0), key=lambda side: np.hypot(*side))
        return cls.around(points, longest if np.hypot(*longest) >= _NOTHING else (1.0, 0.0))

    @classmethod
    def from_clicks(cls, clicks: ArrayLike) -> TiltedBox:
        """The box of six clicks (two for direction, four extreme points in any order) or of four extreme points."""
        points = np.asarray(clicks, dtype=float)
        extremes = points[-4:][np.lexsort(points[-4:].T)]  # sorted, so that ties never depend on the order of clicking
        box = cls.around(extremes, points[1] - points[0]) if len(points) == 6 else cls.around(extremes)
        local = box.to_unit(extremes)
        # Each click gets one side, even where hand tremor has put another click a little further out.
        reach = (local @ _SIDES.T)[_ORDERS, np.arange(4)].sum(1)
        centre = points[:2].mean(0) if len(points) == 6 else box.centre
        return cls(box.axes, box.low, box.high, centre, extremes[_ORDERS[reach.round(9).argmax()]])

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> TiltedBox:
        """This box under an affine map of rows of (x, y). Its extreme points stay extreme, however it is stretched."""
        first, second, third, fourth = move(self.corners)
        axes = np.linalg.inv(np.transpose([second - first, fourth - first]))
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        extremes = None if self.extremes is None else move(self.extremes)
        return TiltedBox(axes, axes @ first, axes @ third, move(self.centre[None])[0], extremes)

    def holding(self, points: np.ndarray) -> TiltedBox:
        """This box, grown to hold some points. Its extreme points stay where they are."""
        local = np.r_[[self.low, self.high], points @ self.axes.T]
        return replace(self, low=local.min(0), high=local.max(0))

    @property
    def size(self) -> np.ndarray:
        """Length and width."""
        return self.high - self.low

    @cached_property
    def diameter(self) -> float:
        """The side of a square of the same area: what "the object's size" means throughout BoxNet."""
        return float(np.sqrt(self.size.prod() / abs(np.linalg.det(self.axes))))

    @property
    def normals(self) -> np.ndarray:
        """The outward unit normal of each side."""
        return _SIDES @ self.axes

    @cached_property
    def corners(self) -> np.ndarray:
        """The four corners, in order round the box."""
        return self.from_unit(np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]))

    def to_unit(self, points: np.ndarray) -> np.ndarray:
        """Pixels to the frame in which the box spans -1 to 1 on both axes."""
        return (points @ self.axes.T - self.low) / self.size * 2 - 1

    def from_unit(self, points: np.ndarray) -> np.ndarray:
        """The inverse of ``to_unit``."""
        return ((points + 1) / 2 * self.size + self.low) @ self._edges

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.linalg.inv(self.axes.T)

    def excess(self, points: np.ndarray) -> np.ndarray:
        """How many pixels each point lies beyond the box's sides; negative inside."""
        beyond = (np.abs(self.to_unit(points)) - 1) * self.size / 2
        return np.maximum(beyond[..., 0], beyond[..., 1])

    def outline(self, points_per_arc: int = 24) -> np.ndarray:
        """Four quarter-ellipses, each joining two neighbouring extreme points and tangent to the box at both.

        A plain box gives its inscribed ellipse.
        """
        ends = _SIDES if self.extremes is None else self.to_unit(self.extremes)
        angle = np.linspace(0, np.pi / 2, points_per_arc, endpoint=False)[:, None]
        arcs = []
        for side, (start, end) in enumerate(zip(ends, np.roll(ends, -1, 0), strict=True)):
            pivot = np.array([start[0], end[1]] if side % 2 else [end[0], start[1]])
            arcs.append(pivot + (start - pivot) * np.cos(angle) + (end - pivot) * np.sin(angle))
        return self.from_unit(np.concatenate(arcs))
