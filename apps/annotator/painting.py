"""How objects, regions and the guides look. Painters arrive set to image pixels; line widths are screen pixels."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import shapely
from numpy.typing import ArrayLike
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF

from boxnet.annotations import Region, TiltedBox
from boxnet.apps.annotator.state import Draft
from boxnet.apps.figures import Figure
from boxnet.apps.slice_plane import Point, SlicePlane

WHITE, BLACK, GREY, REGION, REJECTED = "#ffffff", "#000000", "#9a9a9a", "#4da3ff", "#ff3b3b"
POINT_COLOURS = {"edge": "#ffe14d", "inside": "#4dc3ff", "outside": REJECTED}
PLANE_COLOURS = ("#edd54c", "#8f9bff", "#f3714a")  # across x, y and the slices
GRID_STEP = 32  # screen pixels
FEW = 80  # objects in view; with more, lines are thin, which is several times quicker


class Outlines:
    """Draws the figures in one plane, keeping each one's Qt polygons from frame to frame."""

    def __init__(self) -> None:
        self._kept: WeakKeyDictionary[Figure, tuple[object, SlicePlane, Outline]] = WeakKeyDictionary()

    def within(self, view: QRectF, plane: SlicePlane, figures: Iterable[Figure]) -> dict[Figure, Outline]:
        """The figures that reach into ``view``."""
        outlines = ((figure, self._outline(figure, plane)) for figure in figures)
        return {figure: outline for figure, outline in outlines if view.intersects(outline.bounds)}

    def _outline(self, figure: Figure, plane: SlicePlane) -> Outline:
        sections, kept = figure.sections, self._kept.get(figure)
        if kept is None or kept[0] is not sections or kept[1] != plane:
            area = figure.area(plane)
            rings = [_polygon(shapely.get_coordinates(ring)) for ring in shapely.get_rings(shapely.get_parts(area))]
            boxed = (shape for shape in figure.on(plane) if (shape.clicks or shape.box) and not shape.corrections)
            left, top, right, bottom = area.bounds if rings else (0, 0, 0, 0)
            boxes = [_polygon(shape.tilted_box.corners) for shape in boxed]
            kept = sections, plane, Outline(rings, boxes, QRectF(left, top, right - left, bottom - top))
            self._kept[figure] = kept
        return kept[2]


class Outline(NamedTuple):
    """A figure's rings in one plane, and the tilted boxes of its clicks."""

    rings: list[QPolygonF]
    boxes: list[QPolygonF]
    bounds: QRectF


def draw_object(painter: QPainter, outline: Outline, colour: str, width: float) -> None:
    """An object's outline, and thinly its boxes."""
    _draw_polygons(painter, outline.boxes, _pen(colour, alpha=210))
    _draw_polygons(painter, outline.rings, _pen(colour, width))


def draw_proposal(painter: QPainter, outline: Outline, colour: str, width: float) -> None:
    """What is neither accepted nor rejected."""
    _draw_polygons(painter, outline.rings, _pen(BLACK, width), _pen(colour, width, dashed=True))


def draw_rejection(painter: QPainter, outline: Outline, width: float) -> None:
    """A rejected proposal, crossed out."""
    _draw_polygons(painter, outline.rings, _pen(REJECTED, width))
    box = outline.bounds
    painter.drawLines([QLineF(box.topLeft(), box.bottomRight()), QLineF(box.topRight(), box.bottomLeft())])


def draw_cursor(painter: QPainter, point: Point, view: QRectF, colours: Sequence[str]) -> None:
    """Where the other two planes cut this one."""
    for line, colour in zip(_cross(point, view), colours, strict=True):
        painter.setPen(_pen(colour, alpha=130))
        painter.drawLine(QLineF(*line))


def draw_stroke(painter: QPainter, path: Sequence[Point], pointer: Point | None, radius: float, colour: str) -> None:
    """The brush, and its stroke so far."""
    if path:
        pen = QPen(_pen(colour, 2 * radius, alpha=120))
        pen.setCosmetic(False)
        pen.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
        painter.setPen(pen)
        painter.drawPolyline(_polygon([path[0], *path]))
    if pointer:
        draw_ring(painter, pointer, radius, colour)


def draw_ring(painter: QPainter, centre: Point, radius: float, colour: str) -> None:
    """A circle that shows on any image."""
    for pen in _pen(BLACK, 3), _pen(colour):
        painter.setPen(pen)
        painter.drawEllipse(QPointF(*centre), radius, radius)


def draw_region(painter: QPainter, region: Region, selected: bool) -> None:
    """A complete region's border."""
    painter.setPen(_pen(WHITE if selected else REGION, 2))
    painter.drawPolygon(_polygon(region.polygon))


def draw_guides(painter: QPainter, draft: Draft, pointer: Point | None, view: QRectF, zoom: float) -> None:
    """What helps with the next click: the line so far, or a grid and a cross-hair at the object's angle."""
    if draft.is_solid:
        _draw_lines(painter, _cross(pointer, view) if pointer else [], zoom, alpha=150)
        return
    points = np.array([*draft.points, *([pointer] if pointer else [])])
    if draft.region and len(points):
        painter.setPen(_pen(REGION, 2, dashed=True))
        corners = _polygon(points)
        painter.drawPolygon(QPolygonF(corners.boundingRect()) if len(points) == 2 else corners)
    elif len(draft.points) == 1 or draft.tool not in ("six", "hole"):
        _draw_lines(painter, list(pairwise(points)), zoom)
    elif draft.points and draft.points[0] != draft.points[1]:
        _draw_grid(painter, points[:2], pointer, view, zoom)


def draw_dots(painter: QPainter, points: Iterable[Point], colour: str, size: int = 6) -> None:
    """A dot on each point."""
    for point in points:
        for pen in _pen(BLACK, size + 3), _pen(colour, size):
            painter.setPen(pen)
            painter.drawPoint(QPointF(*point))


def _draw_polygons(painter: QPainter, polygons: Sequence[QPolygonF], *pens: QPen) -> None:
    for pen in pens:
        painter.setPen(pen)
        for polygon in polygons:
            painter.drawPolygon(polygon)


def _cross(point: Point, view: QRectF) -> list[tuple[float, float, float, float]]:
    (x, y), (left, top, right, bottom) = point, view.getCoords()
    return [(x, top, x, bottom), (left, y, right, y)]


def _draw_grid(painter: QPainter, pair: np.ndarray, pointer: Point | None, view: QRectF, zoom: float) -> None:
    left, top, right, bottom = view.getCoords()
    cover = TiltedBox.around([(left, top), (right, top), (right, bottom), (left, bottom)], pair[1] - pair[0])

    def line(axis: int, at: float) -> np.ndarray:
        ends = np.array([cover.low, cover.high])
        ends[:, axis] = at
        return ends @ cover.axes

    step = GRID_STEP / zoom
    first = cover.low + (cover.axes @ pair.mean(0) - cover.low) % step
    grid = [line(axis, at) for axis in (0, 1) for at in np.arange(first[axis], cover.high[axis], step)]
    _draw_lines(painter, grid, zoom, alpha=70)
    if pointer:
        _draw_lines(painter, [line(axis, at) for axis, at in enumerate(cover.axes @ pointer)], zoom)


def _draw_lines(painter: QPainter, ends: ArrayLike, zoom: float, alpha: int = 255) -> None:
    """White lines with a black one beside each, so that they show on any image. A wide pen is far slower."""
    lines = np.reshape(ends, (-1, 2, 2))
    along = lines[:, 1:] - lines[:, :1]
    beside = along[..., ::-1] * (1, -1) / np.linalg.norm(along, axis=2, keepdims=True).clip(1e-9) / zoom
    for colour, shifted in (BLACK, lines + beside), (WHITE, lines):
        painter.setPen(_pen(colour, alpha=alpha))
        painter.drawLines([QLineF(*line) for line in shifted.reshape(-1, 4).tolist()])


def _polygon(points: ArrayLike) -> QPolygonF:
    return QPolygonF([QPointF(x, y) for x, y in np.asarray(points).tolist()])


@lru_cache(256)
def _pen(colour: str, width: float = 1, alpha: int = 255, dashed: bool = False) -> QPen:
    ink = QColor(colour)
    ink.setAlpha(alpha)
    pen = QPen(ink, width, Qt.PenStyle.DotLine if dashed else Qt.PenStyle.SolidLine, Qt.PenCapStyle.RoundCap)
    pen.setCosmetic(True)
    return pen
