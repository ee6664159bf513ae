"""The image that a search looks at."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import shapely

from boxnet.graphsearch.geometry import contours, sample

EDGE = 2.0  # source pixels from the image's edge within which a click marks the edge, not a boundary


@dataclass(frozen=True, eq=False)
class Scene:
    """One picture, and what the rough network says of it.

    Attributes:
        image: (rows, columns, channels) of float32.
        typical: the median size of the set's objects, in this picture's pixels.
        pixel: the size of a source pixel, where this picture was reduced from the one that was clicked.
        evidence: (rows, columns, 2), the log-odds of lying in an object and in its core. None before there is any.
        by_class: for some labels, (rows, columns) of the log-odds of lying in an object of that class.
        is_inverse: whether the search is for a hole, which has its object outside it.
    """

    image: np.ndarray
    typical: float
    pixel: float = 1.0
    evidence: np.ndarray | None = None
    by_class: Mapping[str, np.ndarray] = field(default_factory=dict)
    is_inverse: bool = False

    @cached_property
    def inverse(self) -> Scene:
        """This scene for a hole."""
        evidence = None if self.evidence is None else -self.evidence[..., [0, 0]].copy(order="C")
        return Scene(self.image, self.typical, self.pixel, evidence, is_inverse=True)

    @property
    def size(self) -> np.ndarray:
        """Width and height."""
        return np.array(self.image.shape[1::-1])

    def inset(self, points: np.ndarray) -> np.ndarray:
        """How far each point lies inside the picture's edge."""
        room = np.minimum(points + 0.5, self.size - 0.5 - points)
        return np.minimum(room[..., 0], room[..., 1])

    def odds(self, points: np.ndarray) -> np.ndarray:
        """The log-odds that points lie in an object: 0 with no evidence, and nan beyond the picture."""
        seen = 0 if self.evidence is None else sample(self.evidence, points)[..., 0]
        return np.where(self.inset(points) < 0, np.nan, seen)

    def rough_masks(self, near: np.ndarray) -> list[np.ndarray]:
        """The outer rings of those pieces of the rough mask whose bounds meet the bounds of the points ``near``."""
        rings, tree = self._pieces
        return [rings[n] for n in sorted(tree.query(shapely.multipoints(near)))]

    @cached_property
    def _pieces(self) -> tuple[list[np.ndarray], shapely.STRtree]:
        rings = [] if self.evidence is None else contours(self.evidence[..., 0] > 0)
        return rings, shapely.STRtree([shapely.multipoints(ring) for ring in rings])
