"""The one place where axis order is decided.

A format names its array's axes with the letters Z (slice), Y (row), X (column) and C (channel). The first voxel index
of NIfTI, NRRD and MetaImage is X; a picture's first index is Y.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

ORDER = "ZYXC"
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # DICOM and ITK point x to the left and y to the back

type Extent = tuple[int, int, int, int]


def extent(shape: Sequence[int], axes: str) -> Extent:
    """The (slices, rows, columns, channels) of an array. Axes with the same letter are merged."""
    depth, height, width, channels = (
        prod(int(length) for length, axis in zip(shape, axes, strict=True) if axis == wanted) for wanted in ORDER
    )
    return depth, height, width, channels


def arrange(array: np.ndarray, axes: str) -> np.ndarray:
    """A file's array as (slices, rows, columns, channels)."""
    order = sorted(range(array.ndim), key=lambda axis: ORDER.index(axes[axis]))
    return array.transpose(order).reshape(extent(array.shape, axes))


def as_voxels(values: np.ndarray, dimensions: int = 3) -> np.ndarray:
    """A (slices, rows, columns) mask indexed as [x, y, slice], or as [x, y] for a file of two dimensions."""
    return (values[0] if dimensions == 2 else values).T


def upright(array: np.ndarray, orientation: int) -> np.ndarray:
    """A (slices, rows, columns, ...) array as a viewer shows it, given its EXIF or TIFF orientation."""
    if orientation in (5, 6, 7, 8):
        array = array.swapaxes(1, 2)
    if orientation in (2, 3, 6, 7):
        array = array[:, :, ::-1]
    if orientation in (3, 4, 7, 8):
        array = array[:, ::-1]
    return array


def upright_extent(stored: Extent, orientation: int) -> Extent:
    """The shape that ``upright`` gives."""
    depth, height, width, channels = stored
    return (depth, width, height, channels) if orientation in (5, 6, 7, 8) else stored
