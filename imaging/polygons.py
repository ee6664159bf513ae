"""Polygons to pixels. A pixel belongs to a polygon if its centre does; the first pixel's centre is (0, 0)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

type Slices = tuple[slice, slice]


def fill(rings: Sequence[ArrayLike], shape: tuple[int, ...], origin: ArrayLike = (0, 0)) -> np.ndarray:
    """The pixels inside an odd number of ``rings``, as a boolean array of ``shape`` (rows, columns).

    ``origin`` is the (x, y) of the array's first pixel. A centre exactly on an edge goes to the polygon on its right
    or below it, so polygons that share an edge share no pixel. OpenCV and Pillow cannot do this job: they also paint
    every pixel that an edge touches, which grows a 10-pixel nucleus by a fifth.

    >>> int(fill([[(-0.5, -0.5), (2.5, -0.5), (2.5, 1.5), (-0.5, 1.5)]], (4, 4)).sum())
    6
    """
    height, width = shape
    crossings = np.zeros((height, width + 1), np.uint8)
    for ring in rings:
        start = np.asarray(ring, dtype=float) - np.asarray(origin)
        end = np.roll(start, -1, 0)
        rising = start[:, 1:] > end[:, 1:]  # every edge is walked downwards, so a shared one rounds alike for both
        start, end = np.where(rising, end, start), np.where(rising, start, end)
        first, last = np.clip(np.ceil([start[:, 1], end[:, 1]]), 0, height).astype(int)
        counts = last - first
        edge = np.repeat(np.arange(len(start)), counts)
        row = np.arange(len(edge)) + (first + counts - counts.cumsum())[edge]
        (x, y), (dx, dy) = start[edge].T, (end - start)[edge].T
        column = np.clip(np.ceil(x + (row - y) * dx / dy), 0, width).astype(int)
        np.bitwise_xor.at(crossings, (row, column), 1)
    return np.bitwise_xor.accumulate(crossings[:, :width], axis=1).view(bool)


def bounds(points: ArrayLike, shape: tuple[int, ...], margin: float = 0.0) -> Slices:
    """The rows and columns of an array of ``shape`` that hold ``points`` and a ``margin`` round them."""
    xy, size = np.asarray(points, dtype=float), np.array([shape[1], shape[0]])
    left, top = np.clip(np.floor(xy.min(0) - margin), 0, size - 1).astype(int).tolist()
    right, bottom = np.clip(np.ceil(xy.max(0) + margin) + 1, 1, size).astype(int).tolist()
    return slice(top, bottom), slice(left, right)


def fill_within(rings: Sequence[ArrayLike], window: Slices) -> np.ndarray:
    """``fill``, for one window of a larger array."""
    rows, columns = window
    return fill(rings, (rows.stop - rows.start, columns.stop - columns.start), (columns.start, rows.start))
