"""Holding a boundary to its clicks, to within a tolerance in source pixels: in the graph, and once it is cut."""

from collections.abc import Sequence

import numpy as np

from boxnet.annotations.corrections import honour
from boxnet.graphsearch.columns import COLUMN_SPACING, Columns
from boxnet.graphsearch.geometry import lengths, pull
from boxnet.graphsearch.prior import Prior
from boxnet.graphsearch.tubes import SAMPLES_A_RADIUS

FORBIDDEN = 30.0  # the cost of a node that breaks a constraint
EDGE_SHARE = 0.4  # of the tolerance, by which a ring may miss an edge point; its pixels take up the rest


def constraint_costs(prior: Prior, columns: Columns, tolerance: float) -> np.ndarray:
    """Costs that keep a boundary short of the medial axis, in the box, on its points and past its inside ones."""
    shape, nodes = prior.shape, columns.nodes
    slack, cost = np.hypot(tolerance * prior.scene.pixel, 0.3 * prior.stride), FORBIDDEN * ~columns.allowed
    if not shape.spine:
        cost += np.minimum(0.5 * (np.maximum(prior.box.excess(nodes), 0) / slack) ** 2, FORBIDDEN)
    for point in prior.points if shape.clicks or shape.corrections or prior.is_estimate else ():
        gaps = np.where(columns.allowed, lengths(nodes - point), 1e6)
        column = gaps.min(1).argmin()
        cost[column] += FORBIDDEN * (gaps[column] > gaps[column].min() + slack)
    for side, points in (1, shape.corrections.inside), (-1, shape.corrections.outside):
        for point in points:
            gaps = np.where(columns.allowed, lengths(nodes - point), 1e6)
            if shape.spine:  # a point beyond one side says nothing of the other
                gaps[((point - columns.feet) * columns.strides).sum(1) < -SAMPLES_A_RADIUS * prior.stride**2] = 1e6
            column, node = np.unravel_index(gaps.argmin(), gaps.shape)
            if gaps.min() < COLUMN_SPACING * prior.stride:
                cost[column] += FORBIDDEN * (side * (np.arange(cost.shape[1]) - node) <= 0)
    return cost


def within_limits(prior: Prior, ring: np.ndarray, tolerance: float) -> np.ndarray:
    """Columns lie a few pixels apart and are smoothed, so the tolerance is enforced on the finished ring too."""
    box, tolerance = prior.box, tolerance * prior.scene.pixel
    ring = ring.clip(-0.5, prior.scene.size - 0.5)
    if prior.shape.clicks and box.extremes is not None:
        ring = pull(ring, box.extremes, tolerance)
    ring = pull(ring, prior.shape.corrections.edge, EDGE_SHARE * tolerance)
    reach = 1 + 2 * tolerance / box.size
    return box.from_unit(box.to_unit(ring).clip(-reach, reach))


def honoured(prior: Prior, rings: Sequence[np.ndarray], tolerance: float) -> list[np.ndarray]:
    """Finished rings that honour each of the shape's corrections."""
    pixel, points = prior.scene.pixel, prior.shape.corrections
    return honour(rings, points, (EDGE_SHARE * tolerance + 0.01) * pixel, pixel) if points else list(rings)
