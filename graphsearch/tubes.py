"""A long object's prior and columns: two rows that face each other across its spine."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d

from boxnet.annotations import Shape
from boxnet.annotations.tube import STAIR
from boxnet.graphsearch.columns import COLUMN_SPACING, OFFSETS, Columns
from boxnet.graphsearch.geometry import lengths
from boxnet.graphsearch.prior import Prior
from boxnet.graphsearch.scene import EDGE, Scene

SAMPLES_A_RADIUS = 7
# How far a side may be off, in radii: at a click on the spine, with a guessed width, and half-way between two clicks.
WIDTH_ERROR, GUESS_ERROR, SWAY = 0.25, 0.5, 0.9
SMOOTHING = 1.2  # columns: the standard deviation of the blur along each side
WIDTH_STIFFNESS = 2  # how many times over a column is the neighbour of the one that faces it


class TubePrior(Prior):
    """What a spine says of its object. Its ``points`` are its edge points."""

    def __init__(self, shape: Shape, scene: Scene, other_parts: Sequence[Shape] = ()) -> None:
        super().__init__(shape, scene, other_parts)
        self.tube = tube = shape.tube
        self.size, self.stride = shape.own_box.diameter, tube.usual_radius / SAMPLES_A_RADIUS
        points = shape.corrections.edge[scene.inset(shape.corrections.edge) > EDGE * scene.pixel]
        outwards = points - tube.at(tube.locate(points)[0])
        self.normals = outwards / (lengths(outwards)[:, None] + 1e-9)
        self.points = points + STAIR * scene.pixel * self.normals

    def distance(self, points: np.ndarray) -> np.ndarray:
        return self.tube.depth(points)

    def depths(self, columns: Columns) -> np.ndarray:
        """The far end of a column passes the middle line, yet is no nearer to its own side for that."""
        return np.broadcast_to(-OFFSETS * self.stride, columns.allowed.shape)

    def spread_at(self, points: np.ndarray, click_error: float | None = None) -> np.ndarray:
        tube, radius = self.tube, self.tube.usual_radius
        along = tube.locate(points)[0]
        sway = SWAY * np.sin(np.pi * np.interp(along, tube.knots, range(len(tube.knots)))) ** 2
        width = WIDTH_ERROR if len(tube.edge) else GUESS_ERROR
        away = np.minimum(self.gaps(points).min(0, initial=np.inf) / (2 * radius), 1)
        return np.hypot(self._click_error(click_error), radius * np.hypot(width, sway) * away)

    @cached_property
    def columns(self) -> Columns:
        """Those of one side from tip to tip, and then those of the other, whose nodes run the other way round."""
        tube = self.tube
        along = tube.stations(1.5 * COLUMN_SPACING * self.stride)
        middle, normals, radii = tube.at(along), tube.normals(along), tube.radii(along)[:, None]
        feet, strides = np.r_[middle + normals * radii, middle - normals * radii], np.r_[normals, -normals]
        count = len(along)
        row = np.arange(count - 1)[:, None] + (0, 1)
        facing = np.tile(np.arange(count)[:, None] + (0, count), (WIDTH_STIFFNESS, 1))
        allowed = np.ones((2 * count, len(OFFSETS)), bool)
        return Columns(feet, strides * self.stride, allowed, np.r_[row, row + count, facing])

    def aligned(self, cost: np.ndarray) -> np.ndarray:
        """The columns' costs with all nodes running to one side, so that facing columns move together."""
        left, right = np.split(cost, 2)
        return np.r_[left, right[:, ::-1]]

    def rings_at(self, positions: np.ndarray) -> list[np.ndarray]:
        """The boundary at some positions in ``aligned`` columns."""
        left, right = gaussian_filter1d(np.stack(np.split(positions, 2)), SMOOTHING, axis=1, mode="nearest")
        left, right = np.split(self.columns.points(np.r_[left, len(OFFSETS) - 1 - right]), 2)
        across = self.columns.strides[: len(left)] / self.stride
        lacking = (self.scene.pixel - ((left - right) * across).sum(1, keepdims=True)).clip(0) / 2
        return self.tube.between(left + lacking * across, right - lacking * across)
