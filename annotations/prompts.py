"""All that was clicked for one part of an object on one slice, which is what the networks and the search take."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import shapely

from boxnet.annotations.areas import to_area, without
from boxnet.annotations.box import TiltedBox
from boxnet.annotations.clicks import CORRECTIONS, Points, Ring, Shape
from boxnet.annotations.contours import trace
from boxnet.annotations.corrections import honour
from boxnet.annotations.tube import Tube

JOINED = 1.5  # radii from another branch's middle line within which a spine's end joins that branch
_SWAPPED = {"edge": "edge", "inside": "outside", "outside": "inside"}


class Prompt(Shape):
    """A shape with what the other entries of its group say of it.

    Attributes:
        entry: its position in the clicks file's objects.
        cutouts: the holes that are cut out of it.
        elsewhere: its object's holes and corrections on slices where that has no shape.
        radius: of a spine with no edge point, if others suggest one.
        joined: whether a spine's first and last point lie in another branch.
    """

    entry: int = 0
    cutouts: tuple[Shape, ...] = ()
    elsewhere: tuple[Prompt, ...] = ()
    radius: float | None = None
    joined: tuple[bool, bool] = (False, False)

    @classmethod
    def of(cls, shape: Shape, **more: Any) -> Self:
        """The prompt of a shape, with some fields changed."""
        return cls(**{name: getattr(shape, name) for name in shape.model_fields_set} | more)

    def entry_or(self, position: int) -> int:
        return self.entry

    @cached_property
    def tube(self) -> Tube:
        return Tube(self.points, self.corrections.edge, self.radius, self.joined)

    @cached_property
    def is_exact(self) -> bool:
        return super().is_exact and all(hole.is_exact for hole in self.cutouts)

    def outline(self) -> list[np.ndarray]:
        return self.cut(super().outline(), [hole.outline() for hole in self.cutouts])

    def cut(self, rings: list[np.ndarray], holes: Sequence[list[np.ndarray]], pixel: float = 1.0) -> list[np.ndarray]:
        """Its rings less those of its holes. Its corrections still hold."""
        if not holes:
            return rings
        return honour(without(rings, holes), self.corrections, pixel, pixel)

    def _moved_fields(self, move: Callable[[np.ndarray], np.ndarray]) -> dict[str, Any]:
        origin, *ends = move(np.array([[0.0, 0], [1, 0], [0, 1]]))
        radius = self.radius and self.radius * float(np.sqrt(abs(np.linalg.det(ends - origin))))
        return super()._moved_fields(move) | {"cutouts": [hole.moved(move) for hole in self.cutouts], "radius": radius}


class CrossSection(Prompt):
    """A solid's estimated shape on a slice that nobody clicked. Its ``box`` is that of the whole solid.

    Attributes:
        ring: its outline.
        doubt: of that outline, from 0 to 2. It is highest at the solid's ends, which may be pointed or flat.
        touches: those of the solid's extreme points in x and y that lie on this slice.
        normals: the outward normal at each of them.
        bays: pairs of groups, one of them its own, of which the first gives way to the second where they overlap.
        open_ended: whether nothing says how far its object reaches along some axis.
    """

    ring: Ring
    doubt: float
    touches: Points = ()
    normals: Points = ()
    bays: tuple[tuple[int, int], ...] = ()
    open_ended: bool = False

    @cached_property
    def own_box(self) -> TiltedBox:
        return Shape(polygon=self.ring).tilted_box

    @property
    def pins(self) -> np.ndarray:
        return np.reshape(self.touches, (-1, 2))

    def drawn(self) -> list[np.ndarray]:
        return [np.array(self.ring)]

    def _moved_fields(self, move: Callable[[np.ndarray], np.ndarray]) -> dict[str, Any]:
        """Its normals suit a map that only scales and shifts."""
        lists = {key: move(np.reshape(getattr(self, key), (-1, 2))).tolist() for key in ("ring", "touches")}
        return super()._moved_fields(move) | lists


def plain(shape: Prompt) -> list[Prompt]:
    """A painted mask as a polygon for each of its pieces, and RECIST diameters as clicks or a box."""
    if shape.mask:
        polygons = sorted(trace(shape.mask.pixels, shape.mask.origin), key=lambda rings: -to_area(rings).area)
        bare = shape.model_dump(exclude={"mask", *CORRECTIONS}, exclude_unset=True)
        parts = [
            Prompt(**bare, polygon=outer.tolist(), holes=tuple(h.tolist() for h in holes)) for outer, *holes in polygons
        ]
        return _corrected(parts, shape)
    if shape.diameters is None:
        return [shape]
    # Two diameters end at an object's extreme points. One gives only the box of a circle.
    first, second, *others = np.array(shape.diameters)
    across = (second - first)[::-1] * (0.5, -0.5)
    if others:
        direction = max([first, second], others, key=lambda ends: np.hypot(*(ends[1] - ends[0])))
        points = {"clicks": np.array([*direction, first, second, *others]).tolist()}
    else:
        points = {"box": np.array([first - across, second - across, second + across, first + across]).tolist()}
    return [shape.replace(diameters=None, span=None, **points)]


def gather(entries: Sequence[Prompt]) -> list[Prompt]:
    """The parts of one object on one slice, each with those of the object's holes and corrections that concern it."""
    parts = [entry for entry in entries if entry.kind and not entry.hole]
    holes = [entry for entry in entries if entry.hole]
    if len(entries) == 1:
        return parts
    sources = [entry for entry in entries if entry.corrections and not entry.hole]
    # A spine's own edge points give its own width.
    shapes = [part.replace(edge=part.edge if part.spine else (), inside=(), outside=()) for part in parts] + holes
    for source in sources:
        shapes = _corrected(shapes, source.replace(edge=()) if source.spine else source)
    parts, holes = _joined(shapes[: len(parts)]), shapes[len(parts) :]
    areas = [to_area(hole.outline()) for hole in holes]
    for n, part in enumerate(parts if holes else ()):
        met = shapely.intersects(areas, to_area(part.outline()))
        parts[n] = part.replace(cutouts=[*part.cutouts, *(holes[k].replace(hole=False) for k in np.flatnonzero(met))])
    return parts


def with_usual_radii(shapes: Sequence[Prompt]) -> Iterator[Prompt]:
    """A spine with no edge point is as wide as the others of its group, or else of its label."""
    radii = defaultdict[object, list[float]](list)
    for shape in (shape for shape in shapes if shape.spine and shape.edge):
        for key in shape.label, (shape.label, shape.group):
            radii[key].append(shape.tube.usual_radius)
    for shape in shapes:
        alike = radii[shape.label, shape.group] or radii[shape.label]
        yield shape.replace(radius=float(np.median(alike))) if shape.spine and not shape.edge and alike else shape


def joins(tube: Tube, others: Iterable[Tube]) -> tuple[bool, bool]:
    """Whether each end of a branch lies in another."""
    ends, joined = tube.spine[[0, -1]], np.zeros(2, bool)
    for other in others:
        joined |= other.locate(ends)[1] < JOINED * max(tube.usual_radius, other.usual_radius)
    return bool(joined[0]), bool(joined[1])


def _joined(parts: list[Prompt]) -> list[Prompt]:
    tubes = [part.tube for part in parts if part.spine]
    return [p.replace(joined=joins(p.tube, (t for t in tubes if t is not p.tube))) if p.spine else p for p in parts]


def _corrected(shapes: Sequence[Prompt], source: Shape) -> list[Prompt]:
    """Parts and holes, with each point of ``source`` given to those that it concerns."""
    areas = [to_area(shape.drawn()) for shape in shapes] if source.corrections else []
    is_hole = np.array([shape.hole and not source.hole for shape in shapes])
    added = [{key: list(getattr(shape, key)) for key in CORRECTIONS} for shape in shapes]
    for key in CORRECTIONS:
        for point in getattr(source, key):
            spot = shapely.Point(point)
            holds, gaps = shapely.contains(areas, spot), shapely.distance(shapely.boundary(areas), spot)
            nearest = np.arange(len(shapes)) == gaps.argmin()
            if key == "inside":
                concerned = holds if holds.any() else np.arange(len(shapes)) == (gaps + 1e9 * is_hole).argmin()
            elif (holds & is_hole).any() or is_hole[gaps.argmin()]:
                concerned = nearest if is_hole[gaps.argmin()] else holds & is_hole
            else:
                concerned = ~is_hole if key == "outside" else nearest | holds
            for n in np.flatnonzero(concerned):
                added[n][_SWAPPED[key] if is_hole[n] else key].append(point)
    return [shape.replace(**own) for shape, own in zip(shapes, added, strict=True)]
