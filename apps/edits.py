"""Changes to objects, as both front ends make them. Most take figures, and give the entries to store for them."""

from collections.abc import Iterable, Sequence
from itertools import count
from secrets import token_hex
from typing import Any

import numpy as np
import shapely
import shapely.ops
from pydantic import ValidationError

from boxnet.annotations import Annotation, Shape
from boxnet.annotations.areas import to_area
from boxnet.annotations.clicks import CORRECTIONS
from boxnet.annotations.clicks_file import explain, misfits
from boxnet.annotations.formats.geometry import rings_of
from boxnet.annotations.formats.slicer import FURTHEST_FROM_FACE
from boxnet.annotations.sections import is_solid
from boxnet.annotations.solid import Solid
from boxnet.apps.figures import SAME_OBJECT, Figure, Grid, Sections, meeting
from boxnet.apps.slice_plane import Point, SlicePlane, Z
from boxnet.errors import BoxNetError

SAME_SPOT = 1.5  # pixels within which a corrective point takes the place of an earlier one
FAVOUR = 3  # how many times nearer the selected object counts, when a corrective point is given to the nearest
SEAM = 1.5  # pixels: half the widest gap that closes between two merged polygons
OVERRULED = 0.2  # of an object or of a rejected proposal, whichever is smaller: sharing more ends the rejection
FAR = 1e7


def entry(**fields: Any) -> Shape:
    """A shape, or a line on why these fields make none."""
    try:
        return Shape(**fields)
    except ValidationError as error:
        raise BoxNetError(f"Not an object: {explain(error)[0]}.") from None


def changed(old: Shape, **fields: Any) -> Shape:
    """``entry``, for a copy of ``old`` with some fields changed."""
    return entry(**{name: getattr(old, name) for name in old.model_fields_set} | fields)


def replaced(stored: Sequence[Shape], old: Iterable[Shape], *objects: Sequence[Shape]) -> tuple[Shape, ...]:
    """``stored``, with the entries of some ``objects`` where the first of ``old`` was, or else at the end.

    An object of several entries gets a group: the first that any of them has, or a new one.
    """
    gone = set(map(id, old))
    place = next((n for n, shape in enumerate(stored) if id(shape) in gone), len(stored))
    kept = [shape for shape in stored if id(shape) not in gone]
    taken = {str(shape.group) for entries in (stored, *objects) for shape in entries}
    fresh, new = (n for n in count(1) if str(n) not in taken), list[Shape]()
    for entries in objects:
        group = next((shape.group for shape in entries if shape.group is not None), None)
        group = next(fresh) if group is None and len(entries) > 1 else group
        new += [shape if shape.group == group else shape.replace(group=group) for shape in entries]
    return *kept[:place], *new, *kept[place:]


def checked(entries: Sequence[Shape], image: Grid) -> tuple[Shape, ...]:
    """An object's entries, in one group. Raises if they would make the clicks file unreadable."""
    entries = replaced((), (), entries)
    if problem := next(misfits(Annotation(objects=entries), image.size, image.depth), None):
        raise BoxNetError(f"Not an object: {problem.partition(': ')[2]}.")
    return entries


def added(figures: Sequence[Figure], shapes: Sequence[Shape], image: Grid) -> tuple[list[Figure], list[Shape]]:
    """The figures that new shapes change, and the entries that take their place.

    In a volume, a shape over a solid or an accepted proposal of its class is that one's cross-section, whichever came
    first. All else is a new object.
    """
    new, plane = Figure(shapes, image), SlicePlane.of(shapes[0])
    alike = [each for each in figures if image.depth > 1 and each.label == new.label and not each.is_rejected]
    if plane is None:
        flat = ((each, each.planes[0]) for each in alike if len(set(each.planes)) == 1 and not each.is_solid)
        own = [each for each, at in flat if at and _share(each.area(at), new.area(at)) > SAME_OBJECT]
        return own, [*shapes, *(shape for each in own for shape in each.entries)]
    drawn = shapely.union_all([to_area(shape.outline()) for shape in shapes])
    whole = [each for each in (alike if plane.axis == Z else figures) if each.is_solid or each.entries[0].source]
    shares = {each: _share(each.area(plane), drawn) for each in whole if not each.is_rejected}
    if (best := max(shares, key=shares.__getitem__, default=None)) and shares[best] > SAME_OBJECT:
        return [best], with_section(best, plane, shapes)
    if plane.axis != Z:
        raise BoxNetError("Across the slices, only a solid's cross-section can be drawn. Click the solid first.")
    return [], list(shapes)


def without(figure: Figure, gone: Shape) -> list[Shape]:
    """A figure less one entry, and less all that is nothing without that."""
    rest = [shape for shape in figure.entries if shape is not gone]
    bodies = [shape for shape in rest if shape.kind and not shape.hole]
    if figure.is_rejected or not bodies or (is_solid(gone) and not any(map(is_solid, rest))):
        return []
    if gone.slice is not None and not any(shape.slice == gone.slice for shape in bodies):
        return [shape for shape in rest if shape.slice != gone.slice]
    return rest


def overruled(figures: Sequence[Figure], new: Sequence[Figure]) -> list[Shape]:
    """The entries of the rejections that ``new`` objects contradict."""
    rejections = [each for each in figures if each.is_rejected]
    pairs = meeting(rejections, [each for each in new if not each.is_rejected]) if rejections else []
    alike = ((old, own) for old, own in pairs if old.label == own.label)
    ended = (old for old, own in alike if old.shared(own) > OVERRULED * min(old.volume, own.volume))
    return [shape for old in ended for shape in old.entries]


def polygons(area: shapely.Geometry, plane: SlicePlane, depth: int, **fields: Any) -> list[Shape]:
    """An exact outline for each piece of an area."""
    return [
        entry(polygon=outer.tolist(), holes=[hole.tolist() for hole in holes], **plane.keys(depth), **fields)
        for outer, *holes in rings_of(area)
    ]


def with_section(figure: Figure, plane: SlicePlane, section: Sequence[Shape]) -> list[Shape]:
    """A figure whose whole cross-section in one plane is ``section``."""
    if plane.axis != Z and not figure.is_solid:
        raise BoxNetError("That object is stored slice by slice, so draw on it in the main view.")
    if figure.is_solid and not section:
        raise BoxNetError("A solid has no empty slice: move its extreme points, or delete it.")
    kept = [shape for shape, own in zip(figure.entries, figure.planes, strict=True) if own != plane]
    if figure.is_solid and not any(map(is_solid, kept)):  # RECIST diameters gave its extent
        kept.append(_solid(figure.sketch, figure))
    return kept + [changed(shape, label=figure.label, group=figure.group) for shape in section]


def painted(figure: Figure, plane: SlicePlane, stroke: shapely.Geometry, *, erase: bool) -> list[Shape]:
    """A figure with a brush stroke added or taken away. In that plane it becomes an exact outline."""
    area = figure.area(plane).difference(stroke) if erase else figure.area(plane).union(stroke)
    return with_section(figure, plane, polygons(area, plane, figure.depth, source=figure.entries[0].source))


def with_hole(figure: Figure, plane: SlicePlane, clicks: Sequence[Point]) -> list[Shape]:
    """A figure less what six clicks enclose. A solid's cross-section there is stored as it is shown."""
    if plane.axis != Z:
        raise BoxNetError("Click a hole in the main view.")
    entries = figure.entries if figure.on(plane) else painted(figure, plane, shapely.Polygon(), erase=True)
    group = token_hex(4) if figure.group is None else figure.group
    return [*entries, entry(label=figure.label, group=group, hole=True, clicks=clicks, **plane.keys(figure.depth))]


def correctable(
    figures: Iterable[Figure], key: str, point: Point, plane: SlicePlane, selected: Figure | None = None
) -> Figure:
    """The figure that a corrective point at (x, y, slice) is for: the nearest, or for "outside" one that holds it."""
    spot, ranks = shapely.Point(plane.drop(point)), {}
    for figure in figures:
        if figure.is_rejected or not figure.may_reach(*point[:2] * 2):
            continue
        if not (area := figure.area(plane)).is_empty:
            distance = area.boundary.distance(spot) / (FAVOUR if figure is selected else 1)
            ranks[figure] = key == "outside" and not area.intersects(spot), distance
    if not ranks:
        raise BoxNetError("No object is near that point.")
    return min(ranks, key=ranks.__getitem__)


def corrected(figure: Figure, key: str, point: Point) -> list[Shape]:
    """A figure with one more of its ``edge``, ``inside`` or ``outside`` points, given as (x, y, slice)."""
    plane = SlicePlane(Z, round(point[Z]))
    if parts := [shape for shape in figure.on(plane) if shape.kind and not shape.hole]:
        point = plane.drop(point)
        target = min(parts, key=lambda shape: hull(shape).distance(shapely.Point(point)))
    elif solids := [entry for entry, own in zip(figure.entries, figure.planes, strict=True) if not own]:
        target = solids[0]
    else:
        raise BoxNetError("That object has no part on that slice. Select it, and add one with P.")
    lists = {
        name: [old for old in getattr(target, name) if np.linalg.norm(np.subtract(old, point)) > SAME_SPOT]
        for name in CORRECTIONS
    }
    lists[key].append(point)
    return [changed(target, **lists) if shape is target else shape for shape in figure.entries]


def merged(first: Figure, second: Figure) -> list[Shape]:
    """One object, of the class of ``first``. Exact outlines are joined across the seam between them."""
    if not (first.is_exact and second.is_exact):
        return [*first.entries, *(changed(shape, label=first.label) for shape in second.entries)]
    sections = {**first.sections, **second.sections}
    for index in first.sections.keys() & second.sections.keys():
        own, other = first.sections[index], second.sections[index]
        closed = own.union(other).buffer(SEAM, join_style="mitre").buffer(-SEAM, join_style="mitre")
        between = own.buffer(2 * SEAM).intersection(other.buffer(2 * SEAM))
        sections[index] = shapely.union_all([own, other, closed.intersection(between)])
    return stack(sections, first)


def split(figure: Figure, plane: SlicePlane, start: Point, end: Point) -> list[list[Shape]]:
    """The two objects either side of a line. In a volume the cut goes through all slices, and solids stay solids."""
    along = np.subtract(end, start) / np.linalg.norm(np.subtract(end, start))
    normal, origin = np.insert([-along[1], along[0]], plane.axis, 0), np.array(plane.lift(start))
    halves = _cut_locally(figure, plane, start, end, normal[:2]) or [
        {index: _beyond(area, side * normal, origin - (0, 0, index)) for index, area in figure.sections.items()}
        for side in (1, -1)
    ]
    halves = [{index: area for index, area in half.items() if area.area >= 0.5} for half in halves]
    if not all(halves):
        raise BoxNetError("That line does not cut an object in two.")
    if not figure.is_solid:
        return [stack(half, figure) for half in halves]
    clicked = [{index: area for index, area in half.items() if figure.on(SlicePlane(Z, index))} for half in halves]
    return [[_solid(half, figure), *stack(own, figure)] for half, own in zip(halves, clicked, strict=True)]


def stack(sections: Sections, like: Figure) -> list[Shape]:
    """Exact outlines on each slice, with the class and the source of a figure, and no group."""
    fields = {"label": like.label, "source": like.entries[0].source}
    planes = {SlicePlane(Z, index): area for index, area in sorted(sections.items())}
    return [shape for plane, area in planes.items() for shape in polygons(area, plane, like.depth, **fields)]


def are_extremes(points: Sequence[Point], depth: int) -> bool:
    """Whether each face of their box has a point of its own. Six clicks of which one slipped a slice have not."""
    solid = Solid.from_extremes(points, depth)
    assert solid.extremes is not None
    ends, slack = (solid.slices[0], solid.slices[-1]), FURTHEST_FROM_FACE * len(solid.slices) / 2
    for (x, y, _), end in zip(solid.extremes[4:].tolist(), ends, strict=True):
        if not any(point[:2] == (x, y) and abs(point[Z] - end) <= max(slack, 0.5) for point in points):
            return False
    return solid.shortfall <= FURTHEST_FROM_FACE


def hull(shape: Shape) -> shapely.Geometry:
    """What an entry in a plane spans: the convex hull of its points, or its mask's window."""
    if shape.mask:
        corner = np.subtract(shape.mask.origin, 0.5)
        return shapely.box(*corner, *(corner + shape.mask.size[::-1]))
    return shapely.MultiPoint(next(iter(shape.point_lists.values()))).convex_hull


def _share(first: shapely.Geometry, second: shapely.Geometry) -> float:
    """Of the smaller area, how much lies in both."""
    return first.intersection(second).area / max(min(first.area, second.area), 1e-9)


def _cut_locally(figure: Figure, plane: SlicePlane, start: Point, end: Point, normal: np.ndarray) -> list[Sections]:
    """The halves of a flat figure that the line crosses from edge to edge, whatever lies beyond the line's ends."""
    area, line = figure.area(plane), shapely.LineString([start, end])
    if plane.axis != Z or len(figure.sections) > 1:
        return []
    pieces = shapely.get_parts(shapely.ops.split(area, line))
    if len(pieces) == shapely.get_num_geometries(area):
        return []
    near = [piece.intersection(line.buffer(1)) or piece for piece in pieces]
    sides = (shapely.get_coordinates(shapely.centroid(near)) - start) @ normal > 0
    return [{plane.index: shapely.union_all([*pieces[own], shapely.Polygon()])} for own in (sides, ~sides)]


def _beyond(area: shapely.Geometry, normal: np.ndarray, origin: np.ndarray) -> shapely.Geometry:
    """The part of an area on slice 0 that lies on the side of a plane to which its normal points."""
    flat, length = normal[:2], np.linalg.norm(normal[:2])
    if length < 1e-3:
        return area if normal @ origin < 0 else shapely.Polygon()
    foot, out, along = flat * (normal @ origin) / length**2, FAR * flat / length, FAR * flat[::-1] * (1, -1) / length
    return area.intersection(shapely.Polygon([foot - along, foot + along, foot + along + out, foot - along + out]))


def _solid(sections: Sections, like: Figure) -> Shape:
    """The six extreme points of an object."""
    points = np.vstack([np.insert(shapely.get_coordinates(area), Z, z, axis=1) for z, area in sections.items()])
    ends = [(*sections[z].point_on_surface().coords[0], z) for z in (min(sections), max(sections))]
    extremes = np.vstack([points[points[:, :2].argmin(0)], points[points[:, :2].argmax(0)], ends])
    return entry(label=like.label, extremes=extremes.round(2).tolist())
