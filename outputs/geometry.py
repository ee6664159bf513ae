"""Perimeters and convex hulls of all the objects in a mask at once, as scikit-image defines them for one."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

MARGIN = 2  # pixels round an area that its perimeters depend on
_SIDES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)], np.int32)
# The shares of a straight and of a diagonal step in a border pixel, by its neighbours on the border at a side (the row)
# and at a corner (the column).
_STRAIGHT, _DIAGONAL = np.zeros((2, 5, 5))
_STRAIGHT[2:4, :3] = _DIAGONAL[0, 2] = _DIAGONAL[1, 3] = 1
_STRAIGHT[1, 1:3] = _DIAGONAL[1, 1:3] = 0.5


def border_lengths(ids: np.ndarray, steps: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """The id of each border pixel, and its part of that object's perimeter.

    Args:
        ids: (rows, columns), with a ``MARGIN`` that is not measured.
        steps: the size of a pixel along x and y.
    """
    inner = ids[1:-1, 1:-1]
    border = (inner != ids[1:-1, :-2]) | (inner != ids[1:-1, 2:]) | (inner != ids[:-2, 1:-1]) | (inner != ids[2:, 1:-1])
    border &= inner > 0
    values, width = (inner * border).ravel(), border.shape[1]
    border[[0, -1]] = border[:, [0, -1]] = False
    places = np.flatnonzero(border)
    own = values[places]

    def neighbours(*offsets: int) -> np.ndarray:
        return np.sum([values[places + offset] == own for offset in offsets], 0)

    across, down = neighbours(-1, 1), neighbours(-width, width)
    sides, corners = across + down, neighbours(-width - 1, -width + 1, width - 1, width + 1)
    straight = (across * steps[0] + down * steps[1]) / sides.clip(1)
    return own, _STRAIGHT[sides, corners] * straight + _DIAGONAL[sides, corners] * np.hypot(*steps)


def by_object(points: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each id, with its points, from rows of an id and a point."""
    points = points[points[:, 0].argsort(kind="stable")]
    numbers, firsts = np.unique(points[:, 0], return_index=True)
    yield from zip(numbers.tolist(), np.split(np.ascontiguousarray(points[:, 1:]), firsts)[1:], strict=True)


def hull_corners(points: np.ndarray) -> np.ndarray:
    """Those rows of (id, x, y) that are corners of their object's convex hull, in order round it."""
    hulls = {number: cv2.convexHull(own)[:, 0] for number, own in by_object(points.astype(np.int32, copy=False))}
    numbers = np.repeat(np.array(list(hulls), np.int32), list(map(len, hulls.values())))
    return np.c_[numbers, np.concatenate(list(hulls.values()))]


def convex_pixels(points: np.ndarray, count: int) -> np.ndarray:
    """For each of ``count`` ids, the pixels whose centres lie in the hull of the middles of its pixels' sides.

    Args:
        points: rows of (id, x, y), for at least the pixels at the corners of each hull.
    """
    middles = (2 * points[:, None, 1:] + _SIDES).reshape(-1, 2)  # in half pixels
    owners, x, y = hull_corners(np.c_[points[:, 0].repeat(4), middles]).astype(np.int64).T
    following = np.arange(1, len(owners) + 1)
    lasts = np.flatnonzero(np.diff(owners, append=-1))
    following[lasts] = np.r_[0, lasts[:-1] + 1]
    across, down = x[following] - x, y[following] - y
    first, stop = ((end(y, y + down) + 1) // 2 for end in (np.minimum, np.maximum))
    edge, rows = np.arange(len(x)).repeat(stop - first), spans(first, stop - first)
    # In each row that it crosses, an edge on the right adds the last column within, and one on the left takes away all
    # before the first.
    crossing = x[edge] * down[edge] + (2 * rows - y[edge]) * across[edge]
    return np.bincount(owners[edge], crossing // (2 * np.abs(down[edge])) + (down[edge] < 0), count)


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Several ranges, end to end.

    >>> spans(np.array([7, 2]), np.array([2, 3])).tolist()
    [7, 8, 2, 3, 4]
    """
    return np.arange(lengths.sum()) + (starts - lengths.cumsum() + lengths).repeat(lengths)


def diameter(points: np.ndarray) -> float:
    """The greatest distance between two of some points in space."""
    from scipy.spatial import ConvexHull, distance

    if len(points) > 100:  # joggled, since the points may lie in one plane
        points = points[ConvexHull(points, qhull_options="QJ").vertices]
    return float(distance.pdist(points).max(initial=0))
