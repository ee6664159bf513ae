"""From a client's lists of points to objects.

Points count in sixes. Six in one plane are six clicks, and six that lie in no one plane are a solid's extreme points.
A client resends all of its points with every request, and knows nothing of the objects stored before it connected.
So a request may add any object, but take away only one that the same client can be seen to have edited.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError

from boxnet.annotations import Shape
from boxnet.annotations.clicks import Coordinate
from boxnet.annotations.clicks_file import onto_image, shape_misfits
from boxnet.annotations.formats.drawing import cause
from boxnet.annotations.formats.geometry import could_be_clicks
from boxnet.apps import edits
from boxnet.apps.figures import Figures
from boxnet.apps.server.client_grid import ClientGrid
from boxnet.apps.server.corrections import stored_points
from boxnet.apps.slice_plane import Point, SlicePlane, X, Y, Z
from boxnet.apps.store import class_name
from boxnet.errors import BoxNetError
from boxnet.imaging import Image

type Group = tuple[str, tuple[Point, ...]]  # a class, and six of its points

MAX_POINTS = 120_000
_SAME_OBJECT = 4  # clicks in common
_SAME_SESSION = 2  # points in common with the last request
_NOT_CLASSES = ("background", "location", "size", "tile_size", "roi")
_POINTS = TypeAdapter(list[tuple[Coordinate, Coordinate, int] | tuple[Coordinate, Coordinate]])


def lists_in(request: Mapping[str, Any], grid: ClientGrid, default: str) -> dict[str, list[Point]]:
    """Each class's points. ``foreground`` stands for the request's ``label``, or else for ``default``."""
    lists: dict[str, list[Point]] = {}
    for key, value in request.items():
        if key in _NOT_CLASSES or not (isinstance(value, list) and value and isinstance(value[0], list)):
            continue
        if len(value) + sum(map(len, lists.values())) > MAX_POINTS:
            raise BoxNetError(f"more than the limit of {MAX_POINTS:,} points in one request")
        label = label_in(request, default) if key == "foreground" else class_name(key)
        lists.setdefault(label, []).extend(points_in(request, key, grid))
    return lists


def label_in(request: Mapping[str, Any], default: str) -> str:
    """The class that is chosen in the client."""
    return class_name(str(request.get("label") or default))


def points_in(request: Mapping[str, Any], key: str, grid: ClientGrid) -> list[Point]:
    """One of a request's lists, as (x, y, slice)."""
    value = request.get(key) or []
    if isinstance(value, list) and len(value) > MAX_POINTS:
        raise BoxNetError(f"more than the limit of {MAX_POINTS:,} points in one request")
    try:
        points = _POINTS.validate_python(value)
    except ValidationError:
        raise BoxNetError(f"{key}: each point must be [x, y] or [x, y, slice]") from None
    if grid.image.is_volume and any(len(point) < 3 for point in points):
        raise BoxNetError(f"{key}: a point in a volume must be [x, y, slice]")
    return [(x, y, grid.slice_of(int(z[0])) if z else 0) for x, y, *z in points]


def points_of(shape: Shape) -> tuple[Point, ...]:
    return tuple(stored_points([shape], "extremes" if shape.extremes else "clicks"))


def _group(shape: Shape) -> Group:
    return shape.label, points_of(shape)


@dataclass
class ClientClicks:
    """The points that one client has placed on one image since it opened it.

    Attributes:
        made: the objects that it has added, by their points as it sent them.
        sent: the points of its last request.
        problems: a line for each group in the last request that is no object.
        unfinished: for each class, the number of points after the last group of six.
    """

    made: dict[Group, Shape] = field(default_factory=dict)
    sent: set[Point] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)
    unfinished: dict[str, int] = field(default_factory=dict)

    def update(
        self, stored: Sequence[Shape], lists: dict[str, list[Point]], grid: ClientGrid, replaced: Sequence[Shape] = ()
    ) -> list[Shape]:
        """The objects after a request. A client still has the points of ``replaced`` objects, which count no more."""
        sent = {point for points in lists.values() for point in points}
        before = self.made if len(sent & self.sent) >= _SAME_SESSION else {}
        self.made, self.sent, self.problems, self.unfinished = {}, sent, [], {}
        known = before | {_group(shape): shape for shape in stored}
        spent = {_group(shape) for shape in replaced if points_of(shape)} - known.keys()
        for label, points in lists.items():
            for number, group in enumerate(self._groups(label, points, known.keys() | spent), 1):
                if (label, group) in spent:
                    continue
                try:
                    self.made[label, group] = known.get((label, group)) or _shape(label, group, grid, spent)
                except ValueError as error:
                    where = f"from ({group[0][0]:g}, {group[0][1]:g})"
                    self.problems.append(f"{label}, group {number} {where}: {cause(error)}")
        own = set(map(_group, before.values()))
        older = set(map(_group, stored)) - own
        objects = self._stored(stored, own - set(map(_group, self.made.values())), grid.image)
        self.made = {key: shape for key, shape in self.made.items() if _group(shape) not in older}
        return objects

    def _stored(self, stored: Sequence[Shape], withdrawn: Container[Group], image: Image) -> list[Shape]:
        """``stored`` with the objects of this request, less the ``withdrawn`` ones that were not just moved."""
        sent, figures_of = {_group(shape): shape for shape in self.made.values()}, Figures(image)
        objects = tuple(_moved(stored, sent))
        for shape in [shape for shape in objects if _group(shape) in withdrawn]:
            for figure in [each for each in figures_of(objects) if any(own is shape for own in each.entries)]:
                objects = edits.replaced(objects, figure.entries, edits.without(figure, shape))
        present = set(map(_group, objects))
        for shape in (shape for group, shape in sent.items() if group not in present):
            try:
                old, entries = edits.added(figures_of(objects) if image.is_volume else (), [shape], image)
            except BoxNetError as error:
                self.problems.append(f"{shape.label}: {error}")
                continue
            before = [own for figure in old for own in figure.entries]
            pieces = [own for own in before if _group(own) in sent and own not in entries]  # of one cross-section
            objects = edits.replaced(objects, before, entries + pieces)
        return list(objects)

    def _groups(self, label: str, points: list[Point], known: Container[object]) -> Iterator[tuple[Point, ...]]:
        """Sixes, in order. Known objects stay whole, so deleting one point does not shift all that follow it."""
        loose: list[Point] = []
        start = 0
        while start < len(points):
            six = tuple(points[start : start + 6])
            if (label, six) in known:
                yield six
                start += 6
                continue
            loose.append(points[start])
            start += 1
            if len(loose) == 6:
                yield tuple(loose)
                loose = []
        if loose:
            self.unfinished[label] = len(loose)


def _moved(stored: Iterable[Shape], sent: Mapping[Group, Shape]) -> list[Shape]:
    """``stored``, where one that is ``sent`` with a point or two elsewhere has moved. It keeps its corrections."""
    objects, owners = list(stored), defaultdict(list)
    present = set(map(_group, objects))
    for n, shape in enumerate(objects):
        for point in () if _group(shape) in sent or shape.hole else set(points_of(shape)):
            owners[point].append(n)
    for shape in (shape for group, shape in sent.items() if group not in present):
        near = [n for point in set(points_of(shape)) for n in owners[point]]
        for n in [n for n in near if near.count(n) >= _SAME_OBJECT][:1]:
            old = objects[n]
            if (old.label, SlicePlane.of(old)) == (shape.label, SlicePlane.of(shape)):
                objects[n] = old.replace(clicks=shape.clicks, extremes=shape.extremes)
            elif old.group is None:
                objects[n] = shape
    return objects


def _shape(label: str, group: tuple[Point, ...], grid: ClientGrid, spent: Iterable[Group]) -> Shape:
    if any(name == label and len({*old} & {*group}) >= _SAME_OBJECT for name, old in spent):
        raise ValueError("its object has been repainted or erased since; paint it, or place six new points")
    image = grid.image
    if not all(0 <= point[Z] < image.depth for point in group):
        raise ValueError("its points are on no slice of the image")
    planes = (SlicePlane(axis, round(group[0][axis])) for axis in (Z, Y, X))
    plane = next((each for each in planes if all(point[each.axis] == each.index for point in group)), None)
    fields: dict[str, Any] = {"extremes": group}
    if plane:
        fields = {"clicks": tuple(map(plane.drop, group)), **plane.keys(image.depth)}
    shape = Shape(label=label, **fields)
    if misfit := next(shape_misfits(shape, image.size, image.depth), None):
        raise ValueError(misfit)
    if plane and not could_be_clicks(shape):
        raise ValueError("its points are not two clicks near the centre, then four extreme points")
    if not plane and not edits.are_extremes(group, image.depth):
        raise ValueError("its six points are not on one slice, nor the lowest and highest along each axis")
    return onto_image(shape, image.size)
