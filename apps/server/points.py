"""From a client's lists of points to objects.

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
from boxnet.apps.server.client_grid import ClientGrid
from boxnet.apps.store import class_name
from boxnet.errors import BoxNetError

type Point = tuple[float, float, int]
type Group = tuple[str, tuple[Point, ...]]  # a class, and six of its points

MAX_POINTS = 120_000
_SAME_OBJECT = 4  # clicks in common
_SAME_SESSION = 2  # points in common with the last request
_NOT_CLASSES = ("background", "location", "size", "tile_size", "roi")
_POINTS = TypeAdapter(list[tuple[Coordinate, Coordinate, int] | tuple[Coordinate, Coordinate]])


def lists_in(request: Mapping[str, Any], grid: ClientGrid, default: str) -> dict[str, list[Point]]:
    """Each class's points. ``foreground`` stands for the request's ``label``, or else for ``default``."""
    if request.get("background"):
        raise BoxNetError("background points cannot be used; delete them, and move a click or erase part of the mask")
    lists: dict[str, list[Point]] = {}
    for key, value in request.items():
        if key in _NOT_CLASSES or not (isinstance(value, list) and value and isinstance(value[0], list)):
            continue
        label = class_name(str(request.get("label") or default) if key == "foreground" else key)
        if len(value) + sum(map(len, lists.values())) > MAX_POINTS:
            raise BoxNetError(f"more than the limit of {MAX_POINTS:,} points in one request")
        try:
            points = _POINTS.validate_python(value)
        except ValidationError:
            raise BoxNetError(f"{key}: each point must be [x, y] or [x, y, slice]") from None
        if grid.image.is_volume and min(map(len, points)) < 3:
            raise BoxNetError(f"{key}: a point in a volume must be [x, y, slice]")
        lists.setdefault(label, []).extend((x, y, grid.slice_of(int(z[0])) if z else 0) for x, y, *z in points)
    return lists


def points_of(shape: Shape) -> tuple[Point, ...]:
    return tuple((x, y, shape.index) for x, y in shape.clicks or ())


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
        known = {(shape.label, points_of(shape)): shape for shape in stored} | before
        spent = {(shape.label, points_of(shape)) for shape in replaced if shape.clicks} - known.keys()
        for label, points in lists.items():
            for number, group in enumerate(self._groups(label, points, known.keys() | spent), 1):
                if (label, group) in spent:
                    continue
                try:
                    self.made[label, group] = known.get((label, group)) or _shape(label, group, grid, spent)
                except ValueError as error:
                    where = f"from ({group[0][0]:g}, {group[0][1]:g})"
                    self.problems.append(f"{label}, group {number} {where}: {cause(error)}")
        withdrawn = set(before.values()) - set(self.made.values())
        kept = [shape for shape in stored if shape not in withdrawn]
        objects = with_clicks(kept, self.made.values())
        older = set(kept) - set(before.values())
        self.made = {key: shape for key, shape in self.made.items() if shape not in older}
        return objects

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


def with_clicks(stored: Iterable[Shape], sent: Iterable[Shape]) -> list[Shape]:
    """``stored``, and the ``sent`` objects that it lacks. One that is stored with a point or two elsewhere is moved."""
    objects, fresh = list(stored), dict.fromkeys(sent)
    owners = defaultdict(list)
    for n, shape in enumerate(objects):
        if shape in fresh:
            del fresh[shape]
        else:
            for point in set(points_of(shape)):
                owners[point].append(n)
    for shape in fresh:
        near = [n for point in set(points_of(shape)) for n in owners[point]]
        if same := [n for n in near if near.count(n) >= _SAME_OBJECT]:
            old = objects[same[0]]
            objects[same[0]] = shape.replace(group=old.group if old.label == shape.label else None)
        else:
            objects.append(shape)
    return objects


def _shape(label: str, group: tuple[Point, ...], grid: ClientGrid, spent: Iterable[Group]) -> Shape:
    if any(name == label and len({*old} & {*group}) >= _SAME_OBJECT for name, old in spent):
        raise ValueError("its object has been repainted or erased since; paint it, or place six new points")
    image, indices = grid.image, sorted({point[2] for point in group})
    if len(indices) > 1:
        raise ValueError("its six points are not on one slice")
    if not 0 <= indices[0] < image.depth:
        raise ValueError("its points are on no slice of the image")
    shape = Shape(
        label=label, slice=indices[0] if image.is_volume else None, clicks=tuple(point[:2] for point in group)
    )
    if misfit := next(shape_misfits(shape, image.size, image.depth), None):
        raise ValueError(misfit)
    if not could_be_clicks(shape):
        raise ValueError("its points are not two clicks near the centre, then four extreme points")
    return onto_image(shape, image.size)
