"""Polygons to pixels. A pixel belongs to a polygon if its centre does; the first pixel's centre is (0, 0)."""

import numpy as np

from boxnet.imaging.polygons import Slices, bounds, fill, fill_within

__all__ = ["Slices", "bounds", "centres", "fill", "fill_within"]


def centres(window: Slices) -> np.ndarray:
    """The (x, y) of every pixel in a window, with shape (rows, columns, 2)."""
    rows, columns = window
    return np.stack(np.meshgrid(np.arange(columns.start, columns.stop), np.arange(rows.start, rows.stop)), -1)
