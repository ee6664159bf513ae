"""Pairing a box with a piece of the rough mask."""

from collections.abc import Iterable

import numpy as np

from boxnet.annotations import TiltedBox
from boxnet.graphsearch.prior import Prior


def box_iou(box: TiltedBox, points: np.ndarray) -> float:
    """The IoU of ``box`` and the tightest box round ``points`` at the same angle."""
    local = points @ box.axes.T
    low, high = local.min(0), local.max(0)
    overlap = np.maximum(np.minimum(high, box.high) - np.maximum(low, box.low), 0).prod()
    return float(overlap / (box.size.prod() + (high - low).prod() - overlap))


def match(box: TiltedBox, rings: Iterable[np.ndarray], min_iou: float) -> np.ndarray | None:
    """The ring whose tilted box best fits ``box``, if any fits as well as ``min_iou``."""
    best = max(rings, key=lambda ring: box_iou(box, ring), default=None)
    return best if best is not None and box_iou(box, best) >= min_iou else None


def best_overlap(prior: Prior, rings: Iterable[np.ndarray]) -> np.ndarray:
    """The ring that shares most with an object's outline, or that outline if none shares anything."""
    outline = prior.fill(prior.rings)
    shared = [((prior.fill([ring]) & outline).sum(), ring) for ring in rings]
    return max([(0, prior.rings[0]), *shared], key=lambda pair: pair[0])[1]
