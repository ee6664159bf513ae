"""A plane through an image, along one of its three axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from boxnet.annotations import Shape

X, Y, Z = range(3)
type Point = tuple[float, ...]  # (x, y, slice) in an image, or the two of those that vary within a plane


@dataclass(frozen=True)
class SlicePlane:
    """The points whose coordinate on ``axis`` is ``index``. A 2D image is the one plane ``SlicePlane()``.

    >>> SlicePlane(X, 7).lift((30, 4))
    (7, 30, 4)
    """

    axis: int = Z
    index: int = 0

    @classmethod
    def of(cls, entry: Shape) -> SlicePlane | None:
        """The plane that an entry lies in. None if its points have three coordinates."""
        return cls("xyz".index(entry.axis or "z"), entry.slice or 0) if entry.dimensions == 2 else None

    def lift(self, point: Sequence[float]) -> Point:
        """A point of this plane, as (x, y, slice)."""
        return *point[: self.axis], self.index, *point[self.axis :]

    def drop(self, point: Sequence[float]) -> Point:
        """The inverse of ``lift``."""
        return *point[: self.axis], *point[self.axis + 1 :]

    def holds(self, point: Sequence[float]) -> bool:
        """Whether (x, y, slice) is in or on one of this plane's voxels."""
        return abs(point[self.axis] - self.index) <= 0.5

    def keys(self, depth: int) -> dict[str, Any]:
        """What puts an entry in this plane, in an image of ``depth`` slices."""
        return {"slice": self.index if depth > 1 else None, "axis": ("x", "y", None)[self.axis]}
