"""The columns of the graph: short lines of nodes along the normals of a starting boundary."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boxnet.graphsearch.geometry import outward_normals, perimeter, resample, smooth
from boxnet.graphsearch.medial import before_medial_axis, signed_distance
from boxnet.graphsearch.prior import Prior

OFFSETS = np.arange(28) - 13.5  # of a column's nodes, in samples from its foot
COLUMN_SPACING = 2.5  # samples
# A strip is the picture round a column, as the boundary network sees it.
STRIP_ALONG = np.arange(40) - 19.5
STRIP_ACROSS = (np.arange(16) - 7.5) * 1.25


@dataclass(frozen=True, eq=False)
class Columns:
    """One object's columns, and which of them are neighbours: a ring in 2D, or a mesh in 3D.

    Attributes:
        feet: (columns, dimensions), on the starting boundary.
        strides: (columns, dimensions), from one node to the next, pointing outwards.
        allowed: (columns, nodes), whether a node lies short of the medial axis.
        pairs: (pairs, 2), the positions of neighbouring columns. Each pair is listed once.
    """

    feet: np.ndarray
    strides: np.ndarray
    allowed: np.ndarray
    pairs: np.ndarray

    @classmethod
    def along(cls, start: np.ndarray, prior: Prior, neighbours: Sequence[np.ndarray] = ()) -> Columns:
        """Columns in order round the ring ``start``, which neither cross nor enter the rings of ``neighbours``."""
        count = int(np.clip(perimeter(start) / prior.step / COLUMN_SPACING, 16, 1000))
        feet = smooth(resample(start, 4 * count), 3)[::4]
        strides = outward_normals(smooth(feet, 1.5)) * prior.step
        nodes = feet[:, None] + strides[:, None] * OFFSETS[:, None]
        own, others = prior.fill([feet]), np.zeros(prior.grid_shape, bool)
        for ring in neighbours:
            others |= prior.fill([ring])
        distances = [prior.at(signed_distance(mask), nodes) for mask in (own, others & ~own)]
        allowed = _uncrossed(feet, strides, before_medial_axis(distances[0], distances[1], OFFSETS))
        return cls(feet, strides, allowed, ring_pairs(count))

    @property
    def nodes(self) -> np.ndarray:
        """(columns, nodes, dimensions)."""
        return self.feet[:, None] + self.strides[:, None] * OFFSETS[:, None]

    def pairs_with(self, other: Columns, reach: float) -> np.ndarray:
        """Each column with the nearest of ``other``, if that points the same way and lies within ``reach`` nodes."""
        gaps = np.linalg.norm(self.feet[:, None] - other.feet, axis=-1)
        nearest, step = gaps.argmin(1), np.linalg.norm(self.strides[0])
        alike = (gaps.min(1) < reach * step) & ((self.strides * other.strides[nearest]).sum(1) > 0)
        return np.c_[np.flatnonzero(alike), nearest[alike]]

    def points(self, positions: np.ndarray) -> np.ndarray:
        """The point at one node, perhaps a fractional one, of each column."""
        return self.feet + self.strides * (OFFSETS[0] + positions[:, None])


def ring_pairs(count: int) -> np.ndarray:
    """Each of ``count`` columns with the next, and the last with the first."""
    return (np.arange(count)[:, None] + (0, 1)) % count


def _uncrossed(feet: np.ndarray, strides: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """A grid gives the medial axis only to a few nodes. Of two columns that still meet, the longer stops there."""
    (x, y), (dx, dy) = feet.T, strides.T
    turn = np.outer(dx, dy) - np.outer(dy, dx)
    with np.errstate(divide="ignore", invalid="ignore"):
        at = ((x - x[:, None]) * dy - (y - y[:, None]) * dx) / turn  # the offset at which column i meets column j
    low, high = OFFSETS[allowed.argmax(1)], OFFSETS[::-1][allowed[:, ::-1].argmax(1)]
    reaches = (at >= low[:, None]) & (at <= high[:, None])
    stops = reaches & reaches.T & (np.abs(at) >= np.abs(at.T)) & (np.abs(at) > 0.5)
    low, high = at.max(1, where=stops & (at < 0), initial=-np.inf), at.min(1, where=stops & (at > 0), initial=np.inf)
    return allowed & (low[:, None] < OFFSETS) & (high[:, None] > OFFSETS)


def strip_points(feet: np.ndarray, strides: np.ndarray, bend: np.ndarray | None = None) -> np.ndarray:
    """Where to sample each strip: (strips, along, across, 2). ``bend`` curves a strip inwards at its sides."""
    along = STRIP_ALONG[None, :, None] - (0 if bend is None else bend[:, None, None] * STRIP_ACROSS**2)
    outwards, sideways = strides[:, None, None], (strides[:, ::-1] * (-1, 1))[:, None, None]
    return feet[:, None, None] + along[..., None] * outwards + STRIP_ACROSS[:, None] * sideways
