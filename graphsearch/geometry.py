"""Closed rings and sampled arrays. Points are (x, y); arrays are (rows, columns) or (rows, columns, channels)."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

_REMAP_LIMIT = 32766  # points along either axis that OpenCV takes at once


def by_channels(operation: Callable[[np.ndarray], np.ndarray], array: np.ndarray) -> np.ndarray:
    """Apply an OpenCV ``operation``, which takes four channels at most and drops a single channel's axis."""
    if array.ndim == 2:
        return operation(array)
    if array.shape[2] <= 4:
        return np.atleast_3d(operation(array))
    return np.dstack([operation(array[..., first : first + 4]) for first in range(0, array.shape[2], 4)])


def sample(array: np.ndarray, points: np.ndarray, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
    """``array`` at ``points`` (..., 2), interpolated linearly."""
    rows = points.astype(np.float32).reshape(len(points), -1, 2)
    if max(rows.shape) > _REMAP_LIMIT:
        parts = np.array_split(rows.reshape(-1, 2), rows.size // _REMAP_LIMIT)
        values = np.concatenate([sample(array, part[None], border)[0] for part in parts])
        return values.reshape(*points.shape[:-1], *array.shape[2:])
    values = by_channels(lambda part: cv2.remap(part, rows, None, cv2.INTER_LINEAR, borderMode=border), array)
    return values.reshape(*points.shape[:-1], *array.shape[2:])


def depth(mask: np.ndarray) -> np.ndarray:
    """Each pixel's distance to the nearest one outside ``mask``. The array's own edge is not outside."""
    return np.minimum(cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 5), sum(mask.shape))


def lengths(vectors: np.ndarray) -> np.ndarray:
    """The length of each (x, y)."""
    return np.hypot(vectors[..., 0], vectors[..., 1])


def perimeter(ring: np.ndarray) -> float:
    """The length of a closed ring."""
    return cv2.arcLength(ring.astype(np.float32), closed=True)


def resample(ring: np.ndarray, count: int) -> np.ndarray:
    """``count`` evenly spaced points of a ring, in the order that gives it a positive area."""
    ring = ring[::-1] if cv2.contourArea(ring.astype(np.float32), oriented=True) < 0 else ring
    closed = np.concatenate([ring, ring[:1]])
    along = np.concatenate([[0], lengths(np.diff(closed, axis=0)).cumsum()])
    wanted = np.linspace(0, along[-1], count, endpoint=False)
    return np.stack([np.interp(wanted, along, values) for values in closed.T], -1)


def smooth(values: np.ndarray, sigma: float) -> np.ndarray:
    """Blur values that run round a ring."""
    return gaussian_filter1d(values.astype(float), sigma, axis=0, mode="wrap")


def outward_normals(ring: np.ndarray) -> np.ndarray:
    """Unit normals of a ring with a positive area."""
    tangents = np.roll(ring, -1, 0) - np.roll(ring, 1, 0)
    return tangents[:, ::-1] * (1, -1) / (lengths(tangents)[:, None] + 1e-12)


def normals_near(rings: Sequence[np.ndarray], points: np.ndarray, blur: float) -> np.ndarray:
    """The outward normal of an outer ring and its holes nearest to each point, smoothed over a length of ``blur``."""
    even = [smooth(resample(ring, int(np.clip(2 * perimeter(ring) / blur, 8, 2000))), 2) for ring in rings]
    normals = np.concatenate([outward_normals(ring) * (-1 if n else 1) for n, ring in enumerate(even)])
    return normals[lengths(np.concatenate(even) - points[:, None]).argmin(1)]


def pull(ring: np.ndarray, points: np.ndarray, tolerance: float) -> np.ndarray:
    """Bend a ring, no more than is needed, to pass within ``tolerance`` of each point."""
    free = np.ones(len(ring))
    for point in points:
        edges = np.roll(ring, -1, 0) - ring
        along = (((point - ring) * edges).sum(1) / ((edges**2).sum(1) + 1e-12)).clip(0, 1)
        feet = ring + along[:, None] * edges
        edge = int(lengths(feet - point).argmin())
        ring, free = np.insert(ring, edge + 1, feet[edge], 0), np.insert(free, edge + 1, 1)
        gap = point - feet[edge]
        if (distance := float(lengths(gap))) > tolerance:
            apart = np.abs(np.arange(len(ring)) - edge - 1)
            reach = max(distance, perimeter(ring) / 40) / (perimeter(ring) / len(ring) + 1e-12)
            share = free * np.exp(-0.5 * (np.minimum(apart, len(ring) - apart) / reach) ** 2)
            ring = ring + share[:, None] * gap * (1 - tolerance / distance)
        free[edge + 1] = 0
    return ring


def contours(mask: np.ndarray) -> list[np.ndarray]:
    """The outer ring of each connected piece, through the centres of its border pixels."""
    found, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [ring[:, 0].astype(float) for ring in found]
