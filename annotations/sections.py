"""From the entries of a clicks file to shapes on slices, which is how the networks and the search take them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import shapely

from boxnet.annotations.areas import one_ring, to_area
from boxnet.annotations.clicks import CORRECTIONS, SOLID_KINDS, Annotation, Region, Rejection, Shape
from boxnet.annotations.linking import link_slices
from boxnet.annotations.prompts import CrossSection, Prompt, gather, joins, plain, with_usual_radii
from boxnet.annotations.solid import Solid
from boxnet.annotations.stacks import Rings, plane_slices, tube_slices
from boxnet.annotations.tube import Tube

__all__ = ["CrossSection", "is_solid", "solid_ids", "with_sections"]

GRID = 41  # samples across a solid's box, on which its cross-sections are traced
RING_POINTS = 16  # of a clicked cross-section, through which its solid is bent
SLIP = 0.05  # in the units of ``Solid.field``: a click that lies no deeper in a neighbour proves nothing
LEAST_DEPTH = 0.03  # likewise: every slice of a solid holds at least this much of it
# The doubt of cross-sections that come from a spine, from several planes, and from one plane.
TUBE_DOUBT, PLANES_DOUBT, PLANE_DOUBT = 0.7, 0.5, 1.2
ROOM = 0.15  # of such a cross-section's width, by which the search may pass it


def is_solid(shape: Shape) -> bool:
    """Whether an entry gives its object's extent in all three directions."""
    return shape.kind in SOLID_KINDS or shape.span is not None


def solid_ids(annotation: Annotation) -> set[int]:
    """The ids of the objects that ``with_sections`` has given a shape on each of their slices."""
    pairs = zip(annotation.objects, annotation.instance_ids(), strict=True)
    return {number for shape, number in pairs if isinstance(shape, CrossSection)}


def with_sections(annotation: Annotation, depth: int = 1, spacing: Sequence[float] | None = None) -> Annotation:
    """An annotation whose entries are all parts of objects, each on one slice. Every object keeps its id.

    Holes and corrections go to the parts that they concern, and rejections become regions. ``Annotation.entry`` gives
    a part's position in the file. ``spacing`` is that of the volume's voxels.
    """
    if all(isinstance(shape, Prompt) or not shape.version_2_keys for shape in annotation.objects):
        return annotation
    steps = np.array(spacing if spacing and np.isfinite(spacing).all() else (1, 1, 1), float)
    scale, annotation = steps / steps[:2].min(), _link_planes(annotation, steps)
    members, rejected = defaultdict[int, list[Prompt]](list), list[Region]()
    for position, (shape, number) in enumerate(zip(annotation.objects, annotation.instance_ids(), strict=True)):
        if shape.rejected:
            rejected += _rejections(Prompt.of(shape, rejected=False, group=0), depth, scale)
        else:
            members[number].append(Prompt.of(shape, entry=position, group=number))
    solids = {number: _solids(entries, depth) for number, entries in members.items()}
    bays, shapes = _bays([pair for own in solids.values() for pair in own]), list[Prompt]()
    for number, entries in members.items():
        parts = _parts(entries, solids[number], [pair for pair in bays if number in pair], depth, scale)
        is_alone = len(parts) == 1 and annotation.objects[entries[0].entry].group is None
        shapes += [parts[0].replace(group=None)] if is_alone and not isinstance(parts[0], CrossSection) else parts
    return annotation.replace(objects=list(with_usual_radii(shapes)), regions=(*annotation.regions, *rejected))


def _parts(
    entries: Sequence[Prompt], solids: Sequence[tuple[Prompt, Solid]], bays: list[Any], depth: int, scale: np.ndarray
) -> list[Prompt]:
    """One object's shapes on slices."""
    flat = [part for entry in entries if entry.kind and _is_flat(entry) for part in plain(entry)]
    clicked = {part.slice for part in flat if not part.hole}
    bodies = [entry for entry in entries if entry.kind and not entry.hole and not _is_flat(entry)]
    estimated = [section for entry, solid in solids for section in _sections(solid, entry, bays)]
    estimated += _from_tubes([entry for entry in entries if not entry.hole], depth, scale)
    if bodies and not estimated:
        estimated += _from_planes(bodies, depth, scale)
    flat += [section for section in estimated if section.slice not in clicked]
    for hole in (entry for entry in entries if entry.hole and (is_solid(entry) or not _is_flat(entry))):
        alone = [hole.replace(hole=False)]
        own = _parts(alone, _solids(alone, depth), [], depth, scale)
        flat += [part.replace(hole=True) for part in own if part.slice != hole.slice or hole.axis]
    by_slice = defaultdict[int | None, list[Prompt]](list)
    for shape in (*flat, *(part for entry in entries for part in _bare_corrections(entry, depth))):
        by_slice[shape.slice].append(shape)
    gathered = {index: gather(own) for index, own in by_slice.items() if any(s.kind and not s.hole for s in own)}
    parts = [part for own in gathered.values() for part in own]
    if elsewhere := [shape for index, own in by_slice.items() if index not in gathered for shape in own]:
        parts[:1] = [part.replace(elsewhere=elsewhere) for part in parts[:1]]
    return parts


def _is_flat(entry: Shape) -> bool:
    return entry.dimensions == 2 and not entry.axis


def _bare_corrections(entry: Prompt, depth: int) -> Iterator[Prompt]:
    """Those of an entry's corrections that no shape on a slice carries. An edge point between slices is on none."""
    if _is_flat(entry):
        yield from () if entry.kind else (entry,)
        return
    for key in () if entry.hole else CORRECTIONS:
        for x, y, z in entry.in_space(getattr(entry, key)).tolist():
            if key != "edge" or abs(z - round(z)) < 0.25:
                place: dict[str, Any] = {"slice": int(np.clip(round(z), 0, depth - 1)), key: [(x, y)]}
                yield Prompt(label=entry.label, group=entry.group, entry=entry.entry, **place)


def _rejections(entry: Prompt, depth: int, scale: np.ndarray) -> Iterator[Rejection]:
    for part in _parts([entry], _solids([entry], depth), [], depth, scale):
        yield Rejection(label=entry.label, slice=part.slice, polygon=one_ring(part.outline()).tolist())


def _link_planes(annotation: Annotation, steps: np.ndarray) -> Annotation:
    """Shapes in the other two planes that continue each other are one object, as those on slices are."""
    shapes, taken = list(annotation.objects), {str(shape.group) for shape in annotation.objects}
    for axis, name in enumerate("xy"):
        free = [n for n, s in enumerate(shapes) if s.axis == name and s.group is None and not s.rejected]
        flat = Annotation(objects=tuple(plain(Prompt.of(shapes[n], axis=None))[0] for n in free))
        for n, linked in zip(free, link_slices(flat, steps[axis] / steps[1 - axis]).objects, strict=True):
            if linked.group is not None:
                shapes[n] = shapes[n].replace(group=f"{name}{linked.group}".ljust(max(map(len, taken)) + 1, "_")[:200])
    return annotation.replace(objects=shapes)


def _bays(solids: Sequence[tuple[Prompt, Solid]]) -> list[tuple[Any, Any]]:
    """Pairs of groups of which the first has a bay for the second: its solid holds the other's clicks more deeply."""
    boxes = shapely.box(*np.reshape([(*solid.low[:2], *solid.high[:2]) for _, solid in solids], (-1, 4)).T)
    pairs = [(solids[a], solids[b]) for a, b in shapely.STRtree(boxes).query(boxes).T if a != b]
    return [(a.group, b.group) for (a, own), (b, other) in pairs if own.intrusion(other) > SLIP + other.intrusion(own)]


def _solids(entries: Sequence[Prompt], depth: int) -> list[tuple[Prompt, Solid]]:
    """One object's solids. Cross-sections in two planes give its extent as well as a solid's own entry does."""
    entries = [entry for entry in entries if not entry.hole]
    given = [(entry, _solid(entry, depth)) for entry in entries if is_solid(entry)]
    sections = [entry for entry in entries if entry.kind and entry.slice is not None]
    if len(given) > 1 or not (given or len({entry.axis for entry in sections}) > 1):
        return given  # of several, nothing says which one a cross-section belongs to
    surface = _surface_points(sections)
    entry, solid = given[0] if given else (sections[0], Solid.from_corners(surface, depth))
    edge, inside, outside = (np.concatenate([e.in_space(getattr(e, key)) for e in entries]) for key in CORRECTIONS)
    return [(entry, solid.through(np.r_[surface, edge], depth).past(inside, outside, depth))]


def _solid(entry: Prompt, depth: int) -> Solid:
    if entry.extremes:
        return Solid.from_extremes(entry.extremes, depth)
    if entry.corners:
        return Solid.from_corners(entry.corners, depth)
    ring = _outlines(entry)[0][0]
    return Solid.from_corners(np.insert([ring.min(0), ring.max(0)], entry.normal_axis, entry.span or 0, axis=1), depth)


def _outlines(entry: Prompt) -> list[Rings]:
    """Of the pieces of an entry, in its own plane."""
    return [part.outline() for part in plain(entry.replace(axis=None))]


def _surface_points(sections: Iterable[Prompt]) -> np.ndarray:
    """Points round the cross-sections that were clicked in any plane, as (x, y, slice)."""
    planes = defaultdict[tuple[int, int], list[Any]](list)
    for entry in sections:
        planes[entry.normal_axis, entry.slice or 0] += [to_area(rings[:1]) for rings in _outlines(entry)]
    points = [np.zeros((0, 3))]
    for (axis, index), areas in planes.items():
        if edge := shapely.union_all(areas).boundary:
            evenly = shapely.line_interpolate_point(edge, np.arange(RING_POINTS) / RING_POINTS, normalized=True)
            points.append(np.insert(shapely.get_coordinates(evenly), axis, index, axis=1))
    return np.concatenate(points)


def _names(entry: Prompt) -> dict[str, Any]:
    return {key: getattr(entry, key) for key in ("label", "group", "source", "entry")}


def _sections(solid: Solid, entry: Prompt, bays: list[Any]) -> Iterator[CrossSection]:
    from skimage.measure import find_contours

    (left, top, _), (right, bottom, _) = solid.low.tolist(), solid.high.tolist()
    box, step = [(left, top), (right, top), (right, bottom), (left, bottom)], (solid.high - solid.low)[:2] / (GRID - 1)
    cells = np.moveaxis(np.mgrid[:GRID, :GRID], 0, -1) * step + (left, top)
    for index in solid.slices:
        values = solid.field(np.insert(cells, 2, index, axis=2))[0]
        depths = np.pad(values - min(values.max() - LEAST_DEPTH, 0), 1, constant_values=-1e6)
        largest = max(map(shapely.Polygon, find_contours(depths, 0)), key=shapely.area)
        ring = (shapely.get_coordinates(shapely.orient_polygons(largest))[:-1] - 1) * step + (left, top)
        touches, normals = solid.touching(index)
        yield CrossSection(
            **_names(entry),
            slice=index,
            box=tuple(box),
            bays=tuple(bays),
            ring=ring.tolist(),
            doubt=solid.field(np.insert(ring, 2, index, axis=1))[1].mean() + solid.to_unit(np.full(3, index))[2] ** 4,
            touches=touches.tolist(),
            normals=normals.tolist(),
        )


def _from_tubes(entries: Sequence[Prompt], depth: int, scale: np.ndarray) -> list[CrossSection]:
    """The cross-sections of an object's spines in space. An edge point in no spine's entry goes to the nearest."""
    spines = [entry for entry in entries if entry.spine and entry.dimensions == 3]
    if not spines:
        return []
    tubes = [Tube(np.array(entry.spine) * scale, entry.in_space(entry.edge) * scale) for entry in spines]
    loose = np.concatenate([entry.in_space(() if entry.spine else entry.edge) for entry in entries]) * scale
    nearest = np.argmin([tube.locate(loose)[1] for tube in tubes], 0)
    tubes = [Tube(tube.spine, np.r_[tube.edge, loose[nearest == n]]) for n, tube in enumerate(tubes)]
    radii = [tube.usual_radius for tube in tubes if len(tube.edge)]
    tubes = [Tube(tube.spine, tube.edge, float(np.median(radii)) if radii else None) for tube in tubes]
    tubes = [Tube(t.spine, t.edge, t.radius, joins(t, (other for other in tubes if other is not t))) for t in tubes]
    return [_section(spines[0], index, rings, TUBE_DOUBT) for index, rings in tube_slices(tubes, scale, depth)]


def _from_planes(entries: Sequence[Prompt], depth: int, scale: np.ndarray) -> list[CrossSection]:
    """The cross-sections on slices of an object that was clicked only along x, or only along y."""
    planes = defaultdict[int, list[Rings]](list)
    for entry in entries:
        planes[entry.slice or 0] += _outlines(entry)
    doubt = PLANES_DOUBT if len(planes) > 1 else PLANE_DOUBT
    found = plane_slices(planes, entries[0].normal_axis, scale, depth)
    return [_section(entries[0], index, rings, doubt, open_ended=len(planes) == 1) for index, rings in found]


def _section(entry: Prompt, index: int, rings: Rings, doubt: float, **more: Any) -> CrossSection:
    """One piece of an object that has no box of its own."""
    outer, *holes = rings
    area = to_area(rings)
    room = ROOM * 4 * area.area / area.length
    (left, top), (right, bottom) = (outer.min(0) - room).tolist(), (outer.max(0) + room).tolist()
    cutouts = tuple(Shape(polygon=hole.tolist()) for hole in holes if shapely.Polygon(hole).area > 1)
    box = (left, top), (right, top), (right, bottom), (left, bottom)
    return CrossSection(
        **_names(entry), slice=index, box=box, ring=outer.tolist(), doubt=doubt, cutouts=cutouts, **more
    )
