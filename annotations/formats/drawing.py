"""What the imported files say about one image, gathered shape by shape."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from boxnet.annotations.box import TiltedBox
from boxnet.annotations.clicks import (
    DEFAULT_LABEL,
    MAX_COORDINATE,
    MAX_OBJECTS,
    Annotation,
    Region,
    Shape,
    label_key,
    tidy_label,
)
from boxnet.annotations.clicks_file import explain, shape_misfits
from boxnet.annotations.contours import trace
from boxnet.annotations.formats.geometry import could_be_clicks, is_rectangle, unclosed, without_holes
from boxnet.errors import BoxNetError
from boxnet.imaging import Image

# What picking a parsed file apart raises, where the file lacks the structure of its format.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


def cause(error: Exception) -> str:
    """One of the ``MALFORMED`` errors, in words for a user."""
    if isinstance(error, ValidationError):
        return explain(error)[0]
    if isinstance(error, KeyError):
        return f"has no {error}"
    return str(error)[:200] if isinstance(error, ValueError) else f"holds a value of the wrong kind ({error})"


@dataclass(eq=False)
class Entry:
    """One shape of another tool. A reader sets its attributes, then calls the method for its geometry.

    Attributes:
        place: the file, and where in it, for messages.
        group: entries of one file and label that share this are parts of one object.
        predicted: a model made it.
        extent: the points that it is known to span, in BoxNet's coordinates.
    """

    drawing: Drawing
    place: str
    label: Any = None
    slice: int | None = None
    group: Any = None
    predicted: bool = False
    extent: np.ndarray | None = None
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
        if self.is_region:
            self.polygons([[TiltedBox.from_corners(corners).outline()]])
        else:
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

    def point(self, xy: ArrayLike) -> None:
        """A single click, which joins the others of its label, slice and group in the order of the file."""
        (point,) = self._located([xy]) + 0.5
        key = self.drawing.source, self.name, self.slice, None if self.group is None else str(self.group)
        self.drawing.loose[key].append((self.place, point))

    def _located(self, points: Any) -> np.ndarray:
        xy = np.asarray(points, dtype=float)
        if xy.ndim != 2 or xy.shape[1] != 2 or not (np.abs(xy) < MAX_COORDINATE).all():
            raise ValueError("its points are not pairs of pixel coordinates")
        self.extent = (xy - 0.5).round(3)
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


class Drawing:
    """The entries of one image. One that cannot be used is skipped, and the image is then no longer complete."""

    def __init__(self, image: Image, region_labels: Collection[str]) -> None:
        self.image, self.region_labels = image, region_labels
        self.source = ""  # the file being read: groups do not reach across files
        self.loose: dict[tuple[str, str, int | None, str | None], list[tuple[str, np.ndarray]]] = defaultdict(list)
        self.skipped: list[tuple[Entry, str]] = []
        self.labels: set[str] = set()
        self._objects: dict[Shape, object] = {}  # with the key of its group; an exact repeat counts once
        self._regions: list[Region] = []

    @contextmanager
    def entry(self, place: str) -> Iterator[Entry]:
        """Read one shape inside this block. A ``ValueError`` skips it, and says why."""
        entry = Entry(self, f"{self.source}: {place}")
        try:
            yield entry
            self._keep(entry)
        except MALFORMED as error:
            self.skipped.append((entry, cause(error)))
        self.labels.add(entry.name)
        self.expect(0)

    def numbered(self, shapes: Iterable[Any]) -> Iterator[tuple[int, Any]]:
        """``enumerate`` from 1, which refuses too many shapes before any of them is read."""
        listed = list(shapes)
        self.expect(len(listed))
        return enumerate(listed, 1)

    def expect(self, count: int) -> None:
        """Raise unless there is room for ``count`` more shapes."""
        if len(self._objects) + len(self._regions) + len(self.skipped) + count > MAX_OBJECTS:
            raise BoxNetError(f"{self.source}: over the limit of {MAX_OBJECTS:,} shapes on one image")

    def finish(self) -> Annotation:
        """Everything that was read, as the content of a clicks file."""
        self._join_points()
        sizes, numbers = Counter(self._objects.values()), dict[object, int]()
        objects = [
            shape.model_copy(update={"group": numbers.setdefault(key, len(numbers) + 1)}) if sizes[key] > 1 else shape
            for shape, key in self._objects.items()
        ]
        return Annotation(
            size=self.image.size,
            complete=False if self.skipped else None,
            regions=tuple(region for region in dict.fromkeys(self._regions) if not self._in_doubt(region)),
            objects=tuple(objects),
        )

    def _keep(self, entry: Entry) -> None:
        for shape in entry.parts:
            if entry.is_region:
                outer, *holes = shape.outline() if shape.polygon else [shape.tilted_box.corners.round(3)]
                for ring in without_holes(outer, holes):
                    self._regions.append(Region(slice=shape.slice, polygon=ring.tolist()))
            elif entry.group is not None:
                self._objects.setdefault(shape, (self.source, shape.label, str(entry.group)))
            else:
                self._objects.setdefault(shape, shape if shape.clicks else entry)

    def _join_points(self) -> None:
        while self.loose:
            self.source, label, index, group = key = next(iter(self.loose))
            places, points = zip(*self.loose.pop(key), strict=True)
            with self.entry("") as entry:
                entry.place = places[0] + f" and {len(places) - 1} more of its kind" * (len(places) > 1)
                entry.label, entry.slice, entry.group, entry.extent = label, index, group, np.array(points) - 0.5
                if len(points) == 4 and group is None:
                    raise ValueError("four single points are taken for clicks only if they are grouped")
                entry.clicks(points)

    def _in_doubt(self, region: Region) -> bool:
        """Whether a skipped shape may lie in a region, which would then teach it as background."""
        low, high = np.min(region.polygon, 0), np.max(region.polygon, 0)
        return any(
            not entry.is_region
            and (entry.slice is None or entry.slice == (region.slice or 0))
            and (entry.extent is None or ((entry.extent.min(0) <= high) & (entry.extent.max(0) >= low)).all())
            for entry, _ in self.skipped
        )
