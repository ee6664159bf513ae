"""One shape of another tool, and what it becomes in a clicks file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from boxnet.annotations.clicks import DEFAULT_LABEL, MAX_COORDINATE, Shape, label_key, tidy_label
from boxnet.annotations.clicks_file import shape_misfits
from boxnet.annotations.contours import trace
from boxnet.annotations.formats.geometry import (
    area_of,
    clicks_of_diameters,
    could_be_clicks,
    is_rectangle,
    is_spine,
    rings_of,
    unclosed,
)
from boxnet.annotations.tube import Tube

if TYPE_CHECKING:
    from boxnet.annotations.formats.drawing import Drawing

SPINE_SPACING = 6.0  # pixels between the points that are kept of a freehand line


@dataclass(eq=False)
class Entry:
    """One shape of another tool. A reader sets its attributes, then calls the method for its geometry.

    Attributes:
        place: the file, and where in it, for messages.
        group: entries of one file and label that share this are parts of one object.
        predicted: a model made it.
        author: who drew it, where a file holds several people's work.
        origin: where on the image the tool has its (0, 0).
        extent: the points that it is known to span, in BoxNet's coordinates.
    """

    drawing: Drawing
    place: str
    label: Any = None
    slice: int | None = None
    group: Any = None
    predicted: bool = False
    author: str | None = None
    origin: tuple[float, float] = (0, 0)
    extent: np.ndarray | None = None
    is_ellipse: bool = False
    parts: list[Shape] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The class name."""
        return DEFAULT_LABEL if self.label is None else tidy_label(str(self.label)) or DEFAULT_LABEL

    @property
    def is_region(self) -> bool:
        """Whether this marks an area in which every object is annotated."""
        return label_key(self.name) in self.drawing.region_labels

    def box(self, corners: ArrayLike) -> None:
        """Four corners, in any order."""
        self._add(box=self._located(corners).tolist())

    def ellipse(self, corners: ArrayLike) -> None:
        """The ellipse inside four corners. An object keeps only the box, since an ellipse is no exact outline."""
        self.is_ellipse = True
        self.box(corners)

    def polygons(self, polygons: Sequence[Sequence[ArrayLike]], *, or_box: bool = False) -> None:
        """Polygons, each an outer ring and its holes. ``or_box`` is for formats that write a box as a polygon."""
        self.drawing.expect(len(polygons))
        rings = [[unclosed(self._located(ring)) for ring in polygon] for polygon in polygons]
        if not rings or not all(rings):
            raise ValueError("is empty")
        self.extent = np.concatenate([outer for outer, *_ in rings])
        for outer, *holes in rings:
            if or_box and not self.predicted and not holes and is_rectangle(outer):
                self._add(box=outer.tolist())
            else:
                self._add(polygon=outer.tolist(), holes=[hole.tolist() for hole in holes])

    def mask(self, mask: np.ndarray, left: int = 0, top: int = 0) -> None:
        """The true pixels of an array whose first pixel is in column ``left`` and row ``top``."""
        self.polygons(trace(mask, (left + 0.5, top + 0.5)))

    def clicks(self, points: ArrayLike) -> None:
        """Six clicks for each of one or more objects, or the four extreme points of one."""
        xy = self._located(points)
        if self.is_region:
            raise ValueError("a region needs a polygon or a box, not points")
        if len(xy) != 4 and len(xy) % 6:
            raise ValueError(f"has {len(xy)} point{'s' * (len(xy) > 1)}, but an object takes 6 clicks or 4")
        self.drawing.expect(len(xy) // 6)
        for start in range(0, len(xy), 6):
            self._add(clicks=xy[start : start + 6].tolist())
            if not could_be_clicks(self.parts[-1]):
                order = "two clicks near the centre, then " * (len(xy) > 4)
                raise ValueError(f"its points are not {order}four extreme points")

    def line(self, points: ArrayLike, width: float = 0.0) -> None:
        """A polyline: a spine, clicks, or with two points a diameter, which waits for the one that crosses it."""
        xy = self._located(points)
        if self.is_region:
            self.clicks(points)
        elif len(xy) == 2:
            self.drawing.diameters.append((self, xy + 0.5))
        elif is_spine(xy):
            self.spine(xy, width)
        else:
            self.clicks(points)

    def spine(self, points: np.ndarray, width: float = 0.0) -> None:
        """A long object's middle line in BoxNet's coordinates, and its width if the tool has one."""
        tube = Tube(points, points[:0])
        if len(points) > tube.length / SPINE_SPACING > 8:  # a spline through every point would follow the hand's tremor
            tube = Tube(tube.at(np.linspace(0, tube.length, round(tube.length / SPINE_SPACING))), points[:0])
        middle = np.array([tube.length / 2])
        edge = tube.at(middle) + tube.normals(middle) * width / 2 if width > 1 else points[:0]
        inside = edge.clip(-0.5, np.subtract(self.drawing.image.size, 0.5)) if len(edge) else edge
        self._add(spine=tube.spine.round(3).tolist(), edge=inside.round(3).tolist())
        self.drawing.counts["polylines taken as spines"] += 1

    def diameters(self, ends: ArrayLike) -> None:
        """The ends of a RECIST measurement's two diameters, as six clicks along the longer."""
        xy = self._located(ends)
        if len(xy) != 4:
            raise ValueError("is one diameter, which gives no width; add the short diameter across it")
        if self.is_region:
            raise ValueError("a region needs a polygon or a box, not diameters")
        self._add(clicks=clicks_of_diameters(xy).round(3).tolist())
        self.drawing.counts["pairs of diameters taken as six clicks along the longer"] += 1

    def solid(self, key: str, points: ArrayLike) -> None:
        """The "extremes" or the "corners" of a 3D object, as rows of (x, y, slice)."""
        voxels = np.asarray(points, dtype=float)
        if self.is_region:
            raise ValueError("a region needs a polygon or a box, not points")
        self.slice = None
        self._add(**{key: np.c_[self._located(voxels[:, :2]), voxels[:, 2].round(3)].tolist()})

    def across(self, axis: int, voxels: np.ndarray, key: str) -> None:
        """The "clicks" or the "polygon" in a plane along x (0) or y (1), as rows of (x, y, slice)."""
        if self.is_region:
            raise ValueError("a region must lie in one slice along the image's third axis")
        points = np.c_[self._located(voxels[:, :2]), voxels[:, 2].round(3)]
        self.slice, flat = round(points[:, axis].mean()), np.delete(points, axis, 1)
        self._add(axis="xy"[axis], **{key: flat.tolist()})
        if key == "clicks" and not could_be_clicks(self.parts[-1]):
            raise ValueError("its points lie in one plane, but are not clicks round a cross-section")

    def point(self, xy: ArrayLike) -> None:
        """A single click, which joins the others of its label, slice and group in the order of the file."""
        (point,) = self._located([xy]) + 0.5
        key = self.author, self.name, self.slice, None if self.group is None else str(self.group)
        self.drawing.loose[key].append((self.place, point))

    def area(self) -> Any:
        """What the tool shows as the inside of this shape, as a Shapely geometry."""
        if any(shape.clicks or shape.spine for shape in self.parts) or not self.parts:
            raise ValueError("needs a polygon or a box, not points")
        return area_of(map(self.rings, self.parts))

    def rings(self, part: Shape) -> list[np.ndarray]:
        """The outer ring and the holes of one part, as the tool shows it."""
        return part.outline() if part.polygon or self.is_ellipse else [part.tilted_box.corners]

    def cut_from(self, entries: Iterable[Entry]) -> None:
        """Make this shape a hole in others, and no object itself. Boxes and clicks, which are no outlines, stay."""
        hole, self.parts = self.area(), []
        low, high = np.reshape(hole.bounds, (2, 2))
        for other in entries:
            if not other.parts or other.slice != self.slice or not other.may_reach(low, high):
                continue
            if not (other.is_region or other.is_ellipse or any(shape.polygon for shape in other.parts)):
                self.drawing.counts["boxes or clicks kept whole under a hole"] += 1
            elif (area := other.area()).intersects(hole):
                left = [[ring.tolist() for ring in polygon] for polygon in rings_of(area - hole)]
                other.parts = [other.parts[0].replace(box=None, polygon=outer, holes=holes) for outer, *holes in left]
        self.drawing.counts["holes or unknown areas"] += 1

    def may_reach(self, low: np.ndarray, high: np.ndarray) -> bool:
        """Whether any of this shape may lie in the upright box between two corners."""
        return self.extent is None or bool(((self.extent.min(0) <= high) & (self.extent.max(0) >= low)).all())

    def _located(self, points: Any) -> np.ndarray:
        xy = np.asarray(points, dtype=float)
        if xy.ndim != 2 or xy.shape[1] != 2 or not (np.abs(xy) < MAX_COORDINATE).all():
            raise ValueError("its points are not pairs of pixel coordinates")
        self.extent = (xy + self.origin - 0.5).round(3)
        return self.extent

    def _add(self, **geometry: Any) -> None:
        image = self.drawing.image
        index = self.slice if image.is_volume else self.slice or None
        shape = Shape(label=self.name, slice=index, source="model" if self.predicted else None, **geometry)
        if misfit := next(shape_misfits(shape, image.size, image.depth), None):
            raise ValueError(misfit)
        if shape.box and shape.tilted_box.size.max() < 0.99:
            raise ValueError("is smaller than a pixel")
        self.parts.append(shape)
