"""What each gesture makes of a state. Nothing here saves; points are in one plane, in pixels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import shapely

from boxnet.annotations import Region, Shape
from boxnet.annotations.clicks import CORRECTIONS, EDGE_TOLERANCE
from boxnet.annotations.sections import is_solid
from boxnet.apps import edits
from boxnet.apps.annotator.state import Draft, State
from boxnet.apps.figures import Figure, Grid
from boxnet.apps.slice_plane import Point, SlicePlane, Z
from boxnet.errors import BoxNetError

CLICKS = {"six": 6, "solid": 6, "hole": 6, "split": 2, "merge": 2}  # the other tools that draft end with Enter
MOST_HANDLES = 40  # of a polygon; one with more was traced, and is mended with the brush
SLACK = 1.0  # pixels beside a figure within which a click is on it


class Handle(NamedTuple):
    """A point that can be dragged: where it is in the plane, and which of an entry's (or else the draft's) it is."""

    at: Point
    entry: Shape | None
    key: str
    number: int


@dataclass(frozen=True)
class Gestures:
    """A gesture on a proposal accepts it too, in the same step.

    Attributes:
        offered: the proposals that are neither accepted nor rejected.
    """

    state: State
    figures: Sequence[Figure]
    offered: Sequence[Figure]
    image: Grid
    plane: SlicePlane

    @property
    def extent(self) -> tuple[int, int, int]:
        """The image's width, height and depth."""
        return *self.image.size, self.image.depth

    @cached_property
    def selected(self) -> Figure | None:
        """The figure that has the selected entry."""
        kind, position = self.state.selected or ("regions", 0)
        return self._owner(position) if kind == "objects" else None

    def click(self, draft: Draft, point: Point, label: str) -> State:
        """One more click of a draft. New objects have the class ``label``."""
        inside = self._inside(point)
        if not draft.region and np.abs(np.subtract(point, inside)).max() > EDGE_TOLERANCE:
            raise BoxNetError("That click is outside the image.")
        if draft.region:
            return self._drafting(draft, (*draft.points, inside))
        if draft.width_of is not None:
            figure = self._owner(draft.width_of)
            return self._storing([figure], edits.corrected(figure, "edge", self.plane.lift(inside)))
        if draft.tool in CORRECTIONS:
            figure = edits.correctable(self._targets, draft.tool, self.plane.lift(inside), self.plane, self.selected)
            return self._storing([figure], edits.corrected(figure, draft.tool, self.plane.lift(inside)))
        if draft.tool in ("accept", "reject"):
            return self.decide([self.proposal_at(inside)], accept=draft.tool == "accept")
        if draft.tool == "merge":
            self._target_at(inside)
        points = (*draft.points, self.plane.lift(inside) if draft.is_solid else inside)
        if len(points) != CLICKS.get(draft.tool):
            return self._drafting(draft, points)
        match draft.tool:
            case "solid":
                return self._adding(draft, [edits.entry(label=label, extremes=points)])
            case "hole":
                figure = self._target_at(tuple(np.mean(points[:2], axis=0)))
                return self._storing([figure], edits.with_hole(figure, self.plane, points))
            case "split":
                return self._split(*self._drafting(draft, points).draft.points)
            case "merge":
                return self._merge(*map(self._target_at, points))
        return self._adding(draft, [self._in_plane(label=label, clicks=points)])

    def finish(self, draft: Draft, label: str) -> State:
        """End a spine or a polygon. A spine then waits for a click on its edge."""
        if draft.tool == "polygon" and len(draft.points) > 2 and shapely.Polygon(draft.points).is_valid:
            return self._adding(draft, [self._in_plane(label=label, polygon=draft.points)])
        if draft.tool == "polygon":
            raise BoxNetError("A polygon needs three corners, and must not cross itself.")
        if draft.tool != "spine":
            raise BoxNetError("Enter ends a spine, a polygon or a region.")
        state = self._adding(draft, [self._in_plane(label=label, spine=draft.points)])
        return replace(
            state, draft=replace(draft, points=(), part_of=None, width_of=state.selected and state.selected[1])
        )

    def close_region(self, points: Sequence[Point]) -> State:
        """Two points are the opposite corners of a rectangle."""
        if len(points) == 2:
            (left, top), (right, bottom) = points
            points = (left, top), (right, top), (right, bottom), (left, bottom)
        if len(points) < 3 or not shapely.Polygon(points).is_valid:
            raise BoxNetError("A region needs two opposite corners, or an outline that does not cross itself.")
        annotation, index = self.state.annotation, self.plane.keys(self.image.depth)["slice"]
        regions = (*annotation.regions, Region(slice=index, polygon=tuple((x, y) for x, y in points)))
        return State(annotation.replace(regions=regions), selected=("regions", len(regions) - 1))

    def paint(self, draft: Draft, path: Sequence[Point], radius: float, label: str) -> State:
        """A stroke of the brush or the eraser. Paint joins the object of its class on which it starts, if any."""
        frame = shapely.box(-0.5, -0.5, *np.subtract(self.plane.drop(self.extent), 0.5))
        stroke = shapely.LineString([path[0], *path]).buffer(radius, 4).intersection(frame)
        if not stroke.area:
            raise BoxNetError("That stroke is outside the image.")
        if draft.tool == "eraser":
            touched = {each: each.area(self.plane).intersection(stroke).area for each in self._meeting(stroke)}
            if not any(touched.values()):
                raise BoxNetError("That stroke touches no object.")
            figure = max(touched, key=lambda each: (touched[each] > 0 and each is self.selected, touched[each]))
            return self._storing([figure], edits.painted(figure, self.plane, stroke, erase=True))
        start = shapely.Point(path[0]).buffer(radius)
        under = [each for each in self._meeting(start) if each.area(self.plane).intersects(start)]
        if draft.part_of is not None or not (own := [each for each in under if each.label == label]):
            return self._adding(draft, edits.polygons(stroke, self.plane, self.image.depth, label=label))
        figure = min(own, key=lambda each: (each is not self.selected, each.area(self.plane).distance(start.centroid)))
        return self._storing([figure], edits.painted(figure, self.plane, stroke, erase=False))

    def decide(self, proposals: Sequence[Figure], *, accept: bool) -> State:
        """Store proposals as objects, or as rejected."""
        entries = [
            [shape if accept else shape.replace(rejected=True) for shape in figure.entries] for figure in proposals
        ]
        gone = edits.overruled(self.figures, proposals) if accept else ()
        objects = edits.replaced(edits.replaced(self.state.annotation.objects, gone), (), *entries)
        draft = replace(self.state.draft, part_of=None, width_of=None)
        return State(self.state.annotation.replace(objects=objects), draft)

    def delete(self, entry: Shape, *, whole: bool) -> State:
        """Take an entry away, and the rest of its object too if that is nothing without it."""
        figure = next(each for each in self.figures if _has(each.entries, entry))
        rest = [] if whole else edits.without(figure, entry)
        objects = edits.replaced(self.state.annotation.objects, figure.entries, rest)
        return State(
            self.state.annotation.replace(objects=objects), replace(self.state.draft, part_of=None, width_of=None)
        )

    def handles(self, draft: Draft) -> list[Handle]:
        """Those in this plane: the draft's, or else the selected object's."""
        lists: list[tuple[Shape | None, str, Sequence[Point]]] = [(None, "", draft.points)]
        if not draft.points and (figure := self.selected):
            own = (
                shape for shape, plane in zip(figure.entries, figure.planes, strict=True) if plane in (None, self.plane)
            )
            lists = [
                (shape, key, points)
                for shape in own
                for key, points in shape.point_lists.items()
                if key not in ("box", "polygon")
                or (key == "polygon" and not shape.source and len(points) <= MOST_HANDLES)
            ]
        return [
            Handle(self.plane.drop(point) if len(point) == 3 else point, shape, key, number)
            for shape, key, points in lists
            for number, point in enumerate(points)
            if len(point) == 2 or self.plane.holds(point)
        ]

    def drag(self, draft: Draft, handle: Handle, point: Point) -> State:
        """Move a handle within this plane."""
        points = list(getattr(handle.entry, handle.key) if handle.entry else draft.points)
        old, point = points[handle.number], self._inside(point)
        points[handle.number] = (
            tuple(np.insert(point, self.plane.axis, old[self.plane.axis]).tolist()) if old[2:] else point
        )
        if not (handle.entry and self.selected):
            return self._drafting(draft, tuple(points))
        moved = edits.changed(handle.entry, **{handle.key: points})
        edits.checked([moved if shape is handle.entry else shape for shape in self.selected.entries], self.image)
        objects = [moved if shape is handle.entry else shape for shape in self.state.annotation.objects]
        return replace(self.state, annotation=self.state.annotation.replace(objects=objects))

    def entry_at(self, point: Point) -> Shape | None:
        """The entry that a click there selects: of the figure there, its smallest one round the point."""
        if not (figure := figure_at(self.figures, self.plane, point)):
            return None
        hulls = {n: edits.hull(shape) for n, shape in enumerate(figure.on(self.plane)) if shape.kind}
        nearest = min(hulls, key=lambda n: (hulls[n].distance(shapely.Point(point)), hulls[n].area), default=None)
        return (
            next(filter(is_solid, figure.entries), figure.entries[0])
            if nearest is None
            else figure.on(self.plane)[nearest]
        )

    def proposal_at(self, point: Point | None) -> Figure:
        """The one under the pointer."""
        if not (point and (figure := figure_at(self.offered, self.plane, point))):
            raise BoxNetError("Point at a dotted outline first.")
        return figure

    @property
    def _targets(self) -> list[Figure]:
        return [figure for figure in chain(self.figures, self.offered) if not figure.is_rejected]

    def _meeting(self, area: shapely.Geometry) -> list[Figure]:
        """The objects and proposals that may meet an area of this plane."""
        corners = np.array([self.plane.lift(corner)[:2] for corner in np.reshape(area.bounds, (2, 2))])
        return [figure for figure in self._targets if figure.may_reach(*corners.ravel().tolist())]

    def _target_at(self, point: Point) -> Figure:
        if not (figure := figure_at(self._targets, self.plane, point)):
            raise BoxNetError("There is no object there.")
        return figure

    def _owner(self, position: int) -> Figure:
        return next(each for each in self.figures if _has(each.entries, self.state.annotation.objects[position]))

    def _inside(self, point: Point) -> Point:
        return tuple(np.clip(point, -0.5, np.subtract(self.plane.drop(self.extent), 0.5)).round(2).tolist())

    def _in_plane(self, **fields: Any) -> Shape:
        return edits.entry(**self.plane.keys(self.image.depth), **fields)

    def _drafting(self, draft: Draft, points: tuple[Point, ...]) -> State:
        if len(points) > 1 and points[0] == points[1] and not draft.is_solid:
            raise BoxNetError("The first two clicks must be apart.")
        if draft.region and self.plane.axis != Z:
            raise BoxNetError("Mark regions in the main view.")
        return State(self.state.annotation, replace(draft, points=points))

    def _adding(self, draft: Draft, shapes: list[Shape]) -> State:
        """New shapes are a part that was asked for, a cross-section of the 3D object that they cover, or an object."""
        if draft.part_of is not None:
            whole = self._owner(draft.part_of)
            return self._storing([whole], [*whole.entries, *(shape.replace(label=whole.label) for shape in shapes)])
        return self._storing(*edits.added(self.figures, shapes, self.image))

    def _split(self, start: Point, end: Point) -> State:
        line = shapely.LineString([start, end])
        crossed = {figure: figure.area(self.plane).intersection(line).length for figure in self._meeting(line)}
        if not any(crossed.values()):
            raise BoxNetError("That line crosses no object.")
        figure = max(crossed, key=lambda each: (crossed[each] > 0 and each is self.selected, crossed[each]))
        return self._storing([figure], *edits.split(figure, self.plane, start, end))

    def _merge(self, first: Figure, second: Figure) -> State:
        if first is second:
            raise BoxNetError("Both clicks are on one object. Click the other one.")
        return self._storing([first, second], edits.merged(first, second))

    def _storing(self, old: Sequence[Figure], *objects: Sequence[Shape]) -> State:
        """Put objects in the place of some figures, and select the entry that came last."""
        stored, before = self.state.annotation.objects, [shape for figure in old for shape in figure.entries]
        new = [Figure(edits.checked(entries, self.image), self.image) for entries in objects if entries]
        kept = edits.replaced(stored, edits.overruled(self.figures, new))
        after = edits.replaced(kept, before, *objects)
        unchanged = set(map(id, stored))
        last = max((n for n, shape in enumerate(after) if id(shape) not in unchanged), default=None)
        return State(self.state.annotation.replace(objects=after), selected=None if last is None else ("objects", last))


def figure_at(figures: Iterable[Figure], plane: SlicePlane, point: Point) -> Figure | None:
    """The figure whose clicks are centred on a point, or else the smallest that holds it, or nearly does."""
    spot, ranks = shapely.Point(point), {}
    for figure in figures:
        if figure.may_reach(*plane.lift(point)[:2] * 2) and (area := figure.area(plane)).area:
            own = figure.on(plane)
            # Wrong clicks may put the centre outside the outline.
            centred = any(np.abs(np.mean(each.clicks[:2], 0) - point).max() < 0.5 for each in own if each.clicks)
            if centred or area.distance(spot) <= SLACK or any(edits.hull(each).intersects(spot) for each in own):
                ranks[figure] = not centred, area.distance(spot), figure.is_rejected, area.area
    return min(ranks, key=ranks.__getitem__, default=None)


def _has(entries: Iterable[Shape], entry: Shape) -> bool:
    return any(shape is entry for shape in entries)
