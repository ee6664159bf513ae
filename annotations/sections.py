"""Solids as a cross-section on each of their slices, which is how the networks and the search take them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from boxnet.annotations.box import TiltedBox
from boxnet.annotations.clicks import SOLID_KINDS, Annotation, Points, Ring, Shape
from boxnet.annotations.solid import Solid

SERVED_KEYS = (*SOLID_KINDS, "diameters", "span", "axis")  # those of version 2 that ``with_sections`` resolves
GRID = 41  # samples across a solid's box, on which its cross-sections are traced
RING_POINTS = 16  # of a clicked cross-section, through which its solid is bent
SLIP = 0.05  # in the units of ``Solid.field``: a click that lies no deeper in a neighbour proves nothing
LEAST_DEPTH = 0.03  # likewise: every slice of a solid holds at least this much of it


class CrossSection(Shape):
    """A solid's estimated shape on a slice that nobody clicked. Its ``box`` is that of the whole solid.

    Attributes:
        ring: its outline.
        doubt: of that outline, from 0 to 2. It is highest at the solid's ends, which may be pointed or flat.
        touches: those of the solid's extreme points in x and y that lie on this slice.
        normals: the outward normal at each of them.
        bays: pairs of groups, one of them its own, of which the first gives way to the second where they overlap.
    """

    ring: Ring
    doubt: float
    touches: Points = ()
    normals: Points = ()
    bays: tuple[tuple[int, int], ...] = ()

    @cached_property
    def own_box(self) -> TiltedBox:
        return Shape(polygon=self.ring).tilted_box

    def outline(self) -> list[np.ndarray]:
        return [np.array(self.ring)]

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> Shape:
        """This section under a map that scales and shifts."""
        lists = {key: move(np.reshape(getattr(self, key), (-1, 2))).tolist() for key in ("box", "ring", "touches")}
        return self.replace(**lists)


def is_solid(shape: Shape) -> bool:
    """Whether an entry gives its object's extent in all three directions."""
    return shape.kind in SOLID_KINDS or shape.span is not None


def solid_ids(annotation: Annotation) -> set[int]:
    """The ids of the objects that ``with_sections`` has given a shape on each of their slices."""
    pairs = zip(annotation.objects, annotation.instance_ids(), strict=True)
    return {number for shape, number in pairs if isinstance(shape, CrossSection)}


def with_sections(annotation: Annotation, depth: int) -> Annotation:
    """An annotation that has only shapes on slices. Each entry keeps its position, and each object its id.

    A solid's entry becomes its middle cross-section, and its others follow the last entry.
    """
    if not any(key in SERVED_KEYS for shape in annotation.objects for key in shape.version_2_keys):
        return annotation
    members = defaultdict[int, list[int]](list)
    for position, number in enumerate(annotation.instance_ids()):
        members[number].append(position)
    shapes, solids = list(annotation.objects), list[tuple[Shape, Solid]]()
    for number, positions in members.items():
        if shapes[positions[0]].group is not None or is_solid(shapes[positions[0]]):
            for n in positions:
                shapes[n] = shapes[n].replace(group=number)
        parts = [shapes[n] for n in positions]
        entries = list(filter(is_solid, parts))  # of several, nothing says which one a cross-section belongs to
        solids += [(e, _solid(e, depth).through(_surface_points(parts * (len(entries) == 1)))) for e in entries]
    bays, estimated = _bays(solids), defaultdict[object, list[Shape]](list)
    clicked = {n: _as_clicks(shape) for n, shape in enumerate(shapes) if not (shape.kind in SOLID_KINDS or shape.axis)}
    for entry, solid in solids:
        slices = {clicked[n].slice for n in members[int(entry.group or 0)] if n in clicked}
        estimated[entry.group] += _sections(solid, entry, slices, [pair for pair in bays if entry.group in pair])
    for number, positions in members.items():
        own = estimated[number]
        spare = [*(clicked[n] for n in positions if n in clicked), *own][0]
        for n in positions:
            shapes[n] = clicked.get(n) or (own.pop(len(own) // 2) if own else spare)
        shapes += own
    return annotation.replace(objects=shapes)


def _bays(solids: Sequence[tuple[Shape, Solid]]) -> list[tuple[Any, Any]]:
    """Pairs of groups of which the first has a bay for the second: its solid holds the other's clicks more deeply."""
    boxes = shapely.box(*np.reshape([(*solid.low[:2], *solid.high[:2]) for _, solid in solids], (-1, 4)).T)
    pairs = [(solids[a], solids[b]) for a, b in shapely.STRtree(boxes).query(boxes).T if a != b]
    return [(a.group, b.group) for (a, own), (b, other) in pairs if own.intrusion(other) > SLIP + other.intrusion(own)]


def _as_clicks(shape: Shape) -> Shape:
    """Two RECIST diameters end at an object's extreme points. One gives only the box of a circle."""
    if shape.diameters is None:
        return shape
    first, second, *others = np.array(shape.diameters)
    across = (second - first)[::-1] * (0.5, -0.5)
    if others:
        direction = max([first, second], others, key=lambda ends: np.hypot(*(ends[1] - ends[0])))
        points = {"clicks": np.array([*direction, first, second, *others]).tolist()}
    else:
        points = {"box": np.array([first - across, second - across, second + across, first + across]).tolist()}
    return shape.replace(diameters=None, span=None, **points)


def _solid(entry: Shape, depth: int) -> Solid:
    if entry.extremes:
        return Solid.from_extremes(entry.extremes, depth)
    if entry.corners:
        return Solid.from_corners(entry.corners, depth)
    ring = _as_clicks(entry).outline()[0]
    return Solid.from_corners(np.c_[[ring.min(0), ring.max(0)], np.array(entry.span)], depth)


def _surface_points(parts: Iterable[Shape]) -> np.ndarray:
    """Points round the cross-sections that were clicked in any plane, as (x, y, slice)."""
    planes = defaultdict[tuple[int, int], list[np.ndarray]](list)
    for part in parts:
        if part.slice is not None:
            planes["xyz".index(part.axis or "z"), part.slice].append(_as_clicks(part).replace(axis=None).outline()[0])
    points = [np.zeros((0, 3))]
    for (axis, index), rings in planes.items():
        edge = shapely.union_all(shapely.buffer([shapely.Polygon(ring) for ring in rings], 0)).boundary
        evenly = shapely.line_interpolate_point(edge, np.arange(RING_POINTS) / RING_POINTS, normalized=True)
        points.append(np.insert(shapely.get_coordinates(evenly), axis, index, axis=1))
    return np.concatenate(points)


def _sections(solid: Solid, entry: Shape, clicked: set[int | None], bays: list[Any]) -> Iterator[CrossSection]:
    from skimage.measure import find_contours

    (left, top, _), (right, bottom, _) = solid.low.tolist(), solid.high.tolist()
    box, step = [(left, top), (right, top), (right, bottom), (left, bottom)], (solid.high - solid.low)[:2] / (GRID - 1)
    cells = np.moveaxis(np.mgrid[:GRID, :GRID], 0, -1) * step + (left, top)
    for index in (index for index in solid.slices if index not in clicked):
        values = solid.field(np.insert(cells, 2, index, axis=2))[0]
        depths = np.pad(values - min(values.max() - LEAST_DEPTH, 0), 1, constant_values=-1e6)
        largest = max(map(shapely.Polygon, find_contours(depths, 0)), key=shapely.area)
        ring = (shapely.get_coordinates(shapely.orient_polygons(largest))[:-1] - 1) * step + (left, top)
        touches, normals = solid.touching(index)
        yield CrossSection(
            label=entry.label,
            group=entry.group,
            slice=index,
            source=entry.source,
            box=tuple(box),
            bays=tuple(bays),
            ring=ring.tolist(),
            doubt=solid.field(np.insert(ring, 2, index, axis=1))[1].mean() + solid.to_unit(np.full(3, index))[2] ** 4,
            touches=touches.tolist(),
            normals=normals.tolist(),
        )
