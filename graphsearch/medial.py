"""How far a column may run before it meets the medial axis. The only module that uses ITK's filters."""

import threading
from functools import cache
from typing import Any

import numpy as np

from boxnet.imaging.itk_loading import import_itk

_LOADING = threading.Lock()


@cache
def _load() -> tuple[Any, Any]:
    itk = import_itk()
    bytes_, floats = itk.Image[itk.UC, 2], itk.Image[itk.F, 2]
    bridges = itk.PyBuffer[bytes_], itk.PyBuffer[floats]
    return itk.SignedMaurerDistanceMapImageFilter[bytes_, floats], bridges


def load_itk() -> tuple[Any, Any]:
    """Load ITK now. That takes several seconds, which an interactive caller wants behind it."""
    with _LOADING:
        return _load()


def signed_distance(mask: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the edge of ``mask``, positive outside."""
    if mask.all() or not mask.any():
        return np.full(mask.shape, sum(mask.shape) * (-1 if mask.any() else 1), np.float32)
    maurer, (to_itk, from_itk) = load_itk()
    pixels = np.ascontiguousarray(mask, np.uint8)
    distance = maurer.New()
    distance.SetInput(to_itk.GetImageViewFromArray(pixels))
    distance.SetSquaredDistance(False)
    distance.SetNumberOfWorkUnits(1)
    distance.Update()
    # ITK measures from the centres of the mask's outermost pixels.
    return np.asarray(from_itk.GetArrayViewFromImage(distance.GetOutput())) - np.float32(0.5)


def before_medial_axis(own: np.ndarray, others: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Which nodes of each column lie short of the medial axis.

    Up to the axis a node is nearer to its own column's foot than to any other boundary, so its distance from the
    boundary grows with its offset. Inside a mask that keeps columns from crossing; outside, it also keeps them apart
    in a bay, and from a neighbour.

    Args:
        own: (columns, nodes), the ``signed_distance`` of the object's mask at each node.
        others: the same for its neighbours' masks.
        offsets: of the nodes along a column, rising from inside to outside.
    """
    allowed = np.empty(own.shape, bool)
    for sign, half in ((1, np.flatnonzero(offsets > 0)), (-1, np.flatnonzero(offsets < 0)[::-1])):
        distance = sign * own[:, half]
        clear = (distance > np.maximum.accumulate(distance, 1) - 0.3) & (distance > 0.7 * sign * offsets[half] - 1.5)
        clear &= (sign < 0) | (others[:, half] > distance - 1)
        clear[:, 0] = True
        allowed[:, half] = np.logical_and.accumulate(clear, 1)
    return allowed
