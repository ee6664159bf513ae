"""Pixels to polygons, along pixel edges: the inverse of ``raster.fill``."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import ArrayLike

type Polygon = list[np.ndarray]  # the outer ring, then any holes


def trace(mask: np.ndarray, origin: ArrayLike = (0, 0)) -> list[Polygon]:
    """The polygons that cover exactly the pixels of a 2D ``mask``, whose first pixel is at the (x, y) of ``origin``.

    Pixels that meet only at a corner are separate polygons, and no ring touches itself, so the result is valid as a
    GeoJSON MultiPolygon. Rings are not closed. Outer rings run clockwise on the screen, and holes the other way.

    >>> trace(np.ones((1, 2), bool))[0][0].tolist()
    [[-0.5, -0.5], [1.5, -0.5], [1.5, 0.5], [-0.5, 0.5]]
    """
    inside = np.pad(np.asarray(mask, dtype=bool), 1)
    pieces = cv2.connectedComponents(np.ascontiguousarray(inside).view(np.uint8), connectivity=4)[1]
    x, y, vertical = _corners(inside, pieces)
    points = np.stack([x, y], 1) - 0.5 + np.asarray(origin)
    polygons: dict[int, Polygon] = {}
    for ring in _rings(vertical):
        column, row = x[ring[0]] + 1, y[ring[0]] + 1  # the first pixel that the ring encloses
        if inside[row, column]:
            polygons[pieces[row, column]] = [points[ring]]
        else:
            polygons[pieces[row - 1, column]].append(points[ring[::-1]])
    return list(polygons.values())


def cut_out(ids: np.ndarray) -> Iterator[tuple[int, int, np.ndarray, tuple[int, int]]]:
    """Each object on each slice of ``ids``: the slice, the id, its mask cropped tight, and that crop's (x, y)."""
    from scipy.ndimage import find_objects

    for index, plane in enumerate(ids):
        for number, window in enumerate(find_objects(plane), 1):
            if window:
                yield index, number, plane[window] == number, (window[1].start, window[0].start)


def _corners(inside: np.ndarray, pieces: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """The grid points at which an outline turns, row by row, and the other end of each one's vertical edge.

    Horizontal edges join corners 0 and 1, 2 and 3, and so on. A point where pixels meet diagonally is listed twice.
    """
    edges = inside[:, 1:] ^ inside[:, :-1]
    saddles = edges[1:] & edges[:-1] & (inside[1:, 1:] ^ inside[:-1, 1:])
    y, x = np.nonzero((edges[1:] ^ edges[:-1]) | saddles)
    twice = saddles[y, x]
    second = np.zeros(len(x) + twice.sum(), bool)
    second[(1 + twice).cumsum()[twice] - 1] = True
    x, y = np.repeat(x, 1 + twice), np.repeat(y, 1 + twice)
    # At such a point the outlines keep two pieces apart, but run round the background where one piece meets itself.
    falling = inside[y, x]
    one_piece = np.where(falling, pieces[y, x] == pieces[y + 1, x + 1], pieces[y, x + 1] == pieces[y + 1, x])
    by_column = np.lexsort((second ^ (falling == one_piece), y, x))
    vertical = np.empty_like(by_column)
    vertical[by_column] = by_column.reshape(-1, 2)[:, ::-1].ravel()
    return x, y, vertical.tolist()


def _rings(vertical: list[int]) -> Iterator[list[int]]:
    """Each ring's corners, from the left end of its top edge."""
    seen = bytearray(len(vertical))
    for corner in range(0, len(vertical), 2):
        ring: list[int] = []
        while not seen[corner]:
            seen[corner] = seen[corner ^ 1] = True
            ring += corner, corner ^ 1
            corner = vertical[corner ^ 1]
        if ring:
            yield ring
