"""What the clicks say of one object before any search: the outline, and how far off it may be."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np
import shapely
from scipy.special import softmax

from boxnet.annotations import Shape, TiltedBox, fill
from boxnet.annotations.raster import centres
from boxnet.annotations.sections import CrossSection
from boxnet.graphsearch.geometry import depth, lengths, sample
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
SLIP = 1.0  # source pixels by which a click may lie within a neighbour's outline and prove nothing


def sample_step(box: TiltedBox, typical: float) -> float:
    """The distance between samples: a compromise between the object's own scale and that of the set's textures."""
    return float(max(np.sqrt(box.diameter * typical) / SAMPLES_ACROSS, box.size.max() / MOST_SAMPLES))


class Prior:
    """One shape, on a grid that lies along its box.

    Attributes:
        box: the shape's box. A plain box gets the extreme points that the scene's evidence suggests, if it has any.
        rings: the outline.
        step: the grid's spacing.
        points: those extreme points that lie on a visible boundary, and not on the image's edge or in another part.
        normals: the outward normal at each of them.
    """

    def __init__(self, shape: Shape, scene: Scene, other_parts: Sequence[Shape] = ()) -> None:
        self.shape, self.scene, self.box = shape, scene, shape.tilted_box
        self.step = sample_step(self.box, scene.typical)
        self._touch_error = 0.0
        if shape.box is not None and scene.evidence is not None and not self.is_estimate:
            self.box = replace(self.box, extremes=_touch_points(self.box, scene, scene.evidence))
            self._touch_error = TOUCH_ERROR * self.box.diameter
        self.rings = shape.outline() if self.exact or self.is_estimate else [self.box.outline()]
        self.points = self.normals = np.zeros((0, 2))
        if isinstance(shape, CrossSection):
            points, normals = np.reshape(shape.touches, (-1, 2)), np.reshape(shape.normals, (-1, 2))
            visible = scene.inset(points) > EDGE * scene.pixel
            self.points, self.normals = points[visible], normals[visible]
        elif self.box.extremes is not None:
            visible = scene.inset(self.box.extremes) > EDGE * scene.pixel
            for part in other_parts:
                visible &= part.tilted_box.excess(self.box.extremes) > EDGE * scene.pixel
            self.points, self.normals = self.box.extremes[visible], self.box.normals[visible]
        self._frame = frame = TiltedBox.around(self.box.corners, self.box.axes[0])
        counts = np.ceil(frame.size / self.step).astype(int) + 2 * MARGIN
        self.grid_shape = int(counts[1]), int(counts[0])
        self._origin = (frame.low + frame.high - (counts - 1) * self.step) / 2

    @property
    def exact(self) -> bool:
        """Whether this is a polygon, which is used as it is."""
        return self.shape.polygon is not None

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

    def spread(self, gaps: np.ndarray, click_error: float | None = None) -> np.ndarray:
        """The standard deviation of the outline's error: small at a click, and growing away from it."""
        if click_error is None:
            click_error = float(np.interp(self.box.diameter / self.scene.pixel, CLICKED_SIZES, CLICK_ERRORS))
        away = np.minimum(gaps.min(0, initial=np.inf) / (REACH * self.box.diameter), 1.3)
        share = OUTLINE_ERROR if self.shape.box is None else ELLIPSE_ERROR
        if isinstance(self.shape, CrossSection):
            share = SOLID_ERROR * self.shape.doubt
        return np.hypot(click_error * self.scene.pixel + self._touch_error, share * self.box.diameter * away)


def make_priors(shapes: Sequence[Shape], scene: Scene) -> list[Prior]:
    """A prior for each shape, each knowing the other parts of its group."""
    groups: dict[str, list[Shape]] = {}
    for shape in shapes:
        if shape.group is not None:
            groups.setdefault(str(shape.group), []).append(shape)
    priors = [Prior(s, scene, [part for part in groups.get(str(s.group), ()) if part is not s]) for s in shapes]
    if len(priors) > 1:
        _open_bays(priors)
    return priors


def _open_bays(priors: Sequence[Prior]) -> None:
    """Where two outlines overlap and the clicks show which is wrong, cut the other out of it.

    An outline spans bays, so that of a crescent covers part of the neighbour round which it bends. That neighbour's
    clicks then lie within the crescent's outline, while the crescent's own do not lie within the neighbour's.
    """
    outlines = shapely.buffer([shapely.Polygon(prior.rings[0]) for prior in priors], 0)

    def intrusion(guest: int, host: int) -> float:
        clicks = shapely.points(priors[guest].points if priors[guest].shape.clicks else np.zeros((0, 2)))
        inside = clicks[shapely.contains(outlines[host], clicks)]
        return float(shapely.distance(outlines[host].boundary, inside).max(initial=0))

    def gives_way(host: int, guest: int) -> bool:
        own, other, shared = priors[host].shape, priors[guest].shape, outlines[host].intersection(outlines[guest]).area
        if priors[host].exact or (own.group is not None and str(own.group) == str(other.group)):
            return False
        if section := next((shape for shape in (own, other) if isinstance(shape, CrossSection)), None):
            return (own.group, other.group) in section.bays and 2 * shared < outlines[host].area
        if not own.clicks or 2 * shared > min(outlines[host].area, outlines[guest].area):
            return False
        return intrusion(guest, host) > SLIP * priors[host].scene.pixel + intrusion(host, guest)

    kept = list(outlines)
    for host, guest in shapely.STRtree(outlines).query(outlines, "overlaps").T.tolist():
        if gives_way(host, guest):
            rest = kept[host].difference(outlines[guest])
            if not rest.is_empty:
                kept[host] = shapely.orient_polygons(max(shapely.get_parts(rest), key=shapely.area))
                priors[host].rings = [shapely.get_coordinates(kept[host].exterior)[:-1]]


def neighbours(objects: Sequence[Prior]) -> list[list[int]]:
    """For each object, those that compete with it for pixels: near it, in another group, and not round it."""
    boxes = shapely.polygons(np.reshape([prior.box.corners for prior in objects], (-1, 4, 2)))
    found: list[list[int]] = [[] for _ in objects]
    reach = np.array([MARGIN * prior.step for prior in objects])
    for own, other in sorted(shapely.STRtree(boxes).query(boxes, "dwithin", reach).T.tolist()):
        a, b = objects[own], objects[other]
        same = own == other or (a.shape.group is not None and str(a.shape.group) == str(b.shape.group))
        if not same and not (b.box.diameter > 0.8 * a.box.diameter and b.distance(a.box.centre[None])[0] > 0):
            found[own].append(other)
    return found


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
