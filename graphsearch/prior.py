"""What the clicks say of one object before any search: the outline, and how far off it may be."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from scipy.special import softmax

from boxnet.annotations import Shape, TiltedBox, fill
from boxnet.annotations.corrections import Bent, honour
from boxnet.annotations.prompts import CrossSection
from boxnet.annotations.raster import centres
from boxnet.graphsearch.geometry import depth, lengths, normals_near, sample
from boxnet.graphsearch.scene import EDGE, Scene

SAMPLES_ACROSS = 48  # for an object of typical size
MOST_SAMPLES = 400  # along the longest side, so that no object makes a large graph
MARGIN = 5  # samples round the box
# In source pixels: how far a click slips on objects of these sizes. Nobody clicks a tiny one without zooming in.
CLICK_ERRORS, CLICKED_SIZES = (0.2, 0.45), (6, 10)
OUTLINE_ERROR = 0.06  # of the object's size, at REACH from the nearest click
ELLIPSE_ERROR = 0.1  # likewise, for a plain box
SOLID_ERROR = 0.14  # likewise, for a solid's cross-section where its doubt is 1
REACH = 0.35  # of the object's size
TOUCH_ERROR = 0.05  # of the object's size, where the rough network stands in for a click
KEPT_ERROR = 0.7  # the share of the outline's error that a corrected boundary has
BEND_ERROR = 0.3  # of the distance by which a correction has moved the outline


def sample_step(box: TiltedBox, typical: float) -> float:
    """The distance between samples: a compromise between the object's own scale and that of the set's textures."""
    return float(max(np.sqrt(box.diameter * typical) / SAMPLES_ACROSS, box.size.max() / MOST_SAMPLES))


class Prior:
    """One shape, on a grid that lies along its box.

    Attributes:
        box: the shape's box. A plain box gets the extreme points that the scene's evidence suggests, if it has any.
        rings: the outline.
        step: the grid's spacing.
        stride: that of a column's nodes.
        size: the object's.
        points: those extreme and edge points that lie on a visible boundary, not the image's edge or another part.
        normals: the outward normal at each of them.
        bent: what its corrections did to the outline, if it has any.

    Args:
        shown: the boundary that its corrections were made to. By default, the outline.
    """

    def __init__(
        self, shape: Shape, scene: Scene, other_parts: Sequence[Shape] = (), shown: Sequence[np.ndarray] = ()
    ) -> None:
        self.shape, self.scene, self.other_parts, self.box = shape, scene, other_parts, shape.tilted_box
        self.stride = self.step = sample_step(shape.drawn_box, scene.typical)
        self.size, self.rings, self._touch_error = shape.drawn_box.diameter, shape.drawn(), 0.0
        self.bent: Bent | None = None
        if shape.corrections:
            shown = shown or [ring.clip(-0.5, scene.size - 0.5) for ring in self.rings]
            self.bent = shape.bent(shown, scene.odds)
            self.rings = honour(self.bent.rings, shape.corrections, scene.pixel, scene.pixel)
            self.box = self.box.holding(np.concatenate(self.rings))
        elif shape.box is not None and scene.evidence is not None and not self.is_estimate:
            self.box = replace(self.box, extremes=_touch_points(self.box, scene, scene.evidence))
            self.rings, self._touch_error = [self.box.outline()], TOUCH_ERROR * self.size
        points = normals = np.zeros((0, 2))
        if isinstance(shape, CrossSection):
            points, normals = shape.pins, np.reshape(shape.normals, (-1, 2))
        elif self.box.extremes is not None:
            visible = np.ones(4, bool)
            for part in other_parts:
                visible &= part.tilted_box.excess(self.box.extremes) > EDGE * scene.pixel
            points, normals = self.box.extremes[visible], self.box.normals[visible]
        if shape.edge:
            edge = shape.corrections.edge
            points, normals = np.r_[points, edge], np.r_[normals, normals_near(self.rings, edge, 2 * self.step)]
        visible = scene.inset(points) > EDGE * scene.pixel
        self.points, self.normals = points[visible], normals[visible]
        self._frame = frame = TiltedBox.around(self.box.corners, self.box.axes[0])
        counts = np.ceil(frame.size / self.step).astype(int) + 2 * MARGIN
        self.grid_shape = int(counts[1]), int(counts[0])
        self._origin = (frame.low + frame.high - (counts - 1) * self.step) / 2

    @property
    def exact(self) -> bool:
        """Whether this is a polygon, which is used as it is."""
        return self.shape.polygon is not None and not self.shape.corrections

    @property
    def is_estimate(self) -> bool:
        """Whether this is a solid's cross-section on a slice that nobody clicked."""
        return isinstance(self.shape, CrossSection)

    def to_grid(self, points: np.ndarray) -> np.ndarray:
        """The scene's coordinates to the grid's."""
        return (points @ self._frame.axes.T - self._origin) / self.step

    def from_grid(self, points: np.ndarray) -> np.ndarray:
        """The inverse of ``to_grid``."""
        return (points * self.step + self._origin) @ self._frame.axes

    @cached_property
    def grid(self) -> np.ndarray:
        """The scene's (x, y) of every cell of the grid."""
        return self.from_grid(centres((slice(0, self.grid_shape[0]), slice(0, self.grid_shape[1]))))

    def fill(self, rings: Sequence[np.ndarray]) -> np.ndarray:
        """The cells inside ``rings``."""
        return fill([self.to_grid(ring) for ring in rings], self.grid_shape)

    def at(self, cells: np.ndarray, points: np.ndarray) -> np.ndarray:
        """An array on the grid, sampled at points of the scene."""
        return sample(cells, self.to_grid(points), cv2.BORDER_REPLICATE)

    def distance(self, points: np.ndarray) -> np.ndarray:
        """The signed distance from the outline, positive inside."""
        return self.at(self._distances, points)

    @cached_property
    def _distances(self) -> np.ndarray:
        rows, columns = self.grid_shape
        inside = fill([self.to_grid(ring) * 2 + 0.5 for ring in self.rings], (2 * rows, 2 * columns))
        fine = np.where(inside, depth(inside) - 0.5, 0.5 - depth(~inside))
        return cv2.resize(fine, (columns, rows), interpolation=cv2.INTER_AREA) * np.float32(self.step / 2)

    @cached_property
    def strength(self) -> float:
        """The rough network's log-odds over the clearer part of the outline, from 0 to 5."""
        inside = self.grid[::3, ::3][self._distances[::3, ::3] > 0]
        if self.scene.evidence is None or not len(inside):
            return 0.0
        return float(np.quantile(sample(self.scene.evidence, inside[None])[..., 0], 0.7).clip(0, 5))

    def gaps(self, points: np.ndarray) -> np.ndarray:
        """The distance from each point to each of ``self.points``, on a new first axis."""
        return np.array([lengths(points - click) for click in self.points]).reshape(-1, *points.shape[:-1])

    def is_open(self, points: np.ndarray) -> np.ndarray:
        """Whether the boundary is to be searched near each point. Once it is corrected, the rest of it is kept."""
        if not self.bent or self.shape.spine:
            return np.ones(len(points), bool)
        return self.bent.influence_at(points) > 0

    def depths(self, columns: Any) -> np.ndarray:
        """How far inside the outline each node of some columns lies."""
        return self.distance(columns.nodes)

    def spread_at(self, points: np.ndarray, click_error: float | None = None) -> np.ndarray:
        """The standard deviation of the outline's error: small at a click, and growing away from it."""
        away = np.minimum(self.gaps(points).min(0, initial=np.inf) / (REACH * self.size), 1.3)
        share = OUTLINE_ERROR if self.shape.box is None else ELLIPSE_ERROR
        if isinstance(self.shape, CrossSection):
            share = SOLID_ERROR * self.shape.doubt
        error = share * self.size * away * (KEPT_ERROR if self.bent else 1)
        if self.bent and self.bent.shifts.any():
            near = np.minimum(self.gaps(points).min(0, initial=np.inf) / self.bent.shifts.max(), 1)
            error = np.hypot(error, BEND_ERROR * near * self.at(self._bends, points))
        return np.hypot(self._click_error(click_error) + self._touch_error, error)

    @cached_property
    def _bends(self) -> np.ndarray:
        """For each cell, about how far corrections have moved the outline near it."""
        assert self.bent
        moved, shifts = self.bent.points[::3], self.bent.shifts[::3]
        coarse = self.grid[::3, ::3]
        near = shifts * np.exp(-0.5 * (lengths(coarse[..., None, :] - moved) / (shifts + self.step)) ** 2)
        return cv2.resize(near.max(-1).astype(np.float32), self.grid_shape[::-1])

    def _click_error(self, given: float | None) -> float:
        usual = float(np.interp(self.size / self.scene.pixel, CLICKED_SIZES, CLICK_ERRORS))
        return (usual if given is None else given) * self.scene.pixel


def _touch_points(box: TiltedBox, scene: Scene, evidence: np.ndarray) -> np.ndarray:
    """Where the object most likely meets each side of a plain box."""
    sides = np.array([[1.0, 0], [0, 1], [-1, 0], [0, -1]])
    along = np.linspace(-1, 1, 41)
    lines = sides[:, None] + along[:, None] * sides[:, None, ::-1]
    # Just inside the side, and half-way to the middle: a neighbour that only pokes into the box shows in one alone.
    points = box.from_unit(np.stack([lines - 0.08 * sides[:, None], 0.85 * lines, 0.6 * lines]))
    support = sample(evidence, points).clip(-6, 4).mean(-1).mean(0) - 4 * np.maximum(-scene.inset(points[0]), 0)
    place = softmax(2 * support - along**2, axis=1) @ along
    return box.from_unit(sides + place[:, None] * sides[:, ::-1])
