"""What the imported files say about one image, gathered shape by shape."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydantic import ValidationError

from boxnet.annotations.clicks import MAX_OBJECTS, Annotation, Region, Shape
from boxnet.annotations.clicks_file import explain
from boxnet.annotations.formats.entry import Entry
from boxnet.annotations.formats.geometry import are_diameters, area_of, rings_of, spanning, without_holes
from boxnet.annotations.formats.repeats import second_opinions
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


class Drawing:
    """The entries of one image. One that cannot be used is skipped, and the image is then no longer complete.

    Attributes:
        source: the file being read. Groups do not reach across files.
        loose: single points that wait to be joined, by their author, label, slice and group.
        diameters: lines that wait for the one that crosses them.
        unknown: Shapely geometries in which unmarked space is not background.
        counts: how many shapes were read, and how many became something else than an object of their own.
    """

    def __init__(self, image: Image, region_labels: Collection[str], source: str = "") -> None:
        self.image, self.region_labels, self.source = image, region_labels, source
        self.entries: list[Entry] = []
        self.skipped: list[tuple[Entry, str]] = []
        self.loose: dict[tuple[Any, ...], list[tuple[str, np.ndarray]]] = defaultdict(list)
        self.diameters: list[tuple[Entry, np.ndarray]] = []
        self.unknown: list[Any] = []
        self.counts = Counter[str]()
        self.shapes_read = 0

    @contextmanager
    def entry(self, place: str) -> Iterator[Entry]:
        """Read one shape inside this block. A ``ValueError`` skips it, and says why."""
        self.shapes_read += 1
        with self._attempt(Entry(self, f"{self.source}: {place}")) as entry:
            yield entry

    def numbered(self, shapes: Iterable[Any]) -> Iterator[tuple[int, Any]]:
        """``enumerate`` from 1, which refuses too many shapes before any of them is read."""
        listed = list(shapes)
        self.expect(len(listed))
        return enumerate(listed, 1)

    def expect(self, count: int) -> None:
        """Raise unless there is room for ``count`` more shapes."""
        if len(self.entries) + len(self.skipped) + count > MAX_OBJECTS:
            raise BoxNetError(f"{self.source}: over the limit of {MAX_OBJECTS:,} shapes on one image")

    def shapes(self) -> list[Shape]:
        """The parts of every entry that could be used."""
        return [shape for entry in self.entries for shape in entry.parts]

    def labels(self) -> set[str]:
        """The class of every entry, used or skipped."""
        return {entry.name for entry in self.entries} | {entry.name for entry, _ in self.skipped}

    def join_points(self) -> None:
        """Turn the single points into clicks."""
        while self.loose:
            author, label, index, group = key = next(iter(self.loose))
            places, points = zip(*self.loose.pop(key), strict=True)
            place = places[0] + f" and {len(places) - 1} more of its kind" * (len(places) > 1)
            with self._attempt(Entry(self, place, label, index, group, author=author)) as entry:
                entry.extent = np.array(points) - 0.5
                if len(points) == 4 and group is None:
                    raise ValueError("four single points are taken for clicks only if they are grouped")
                entry.clicks(points)

    def absorb(self, other: Drawing) -> None:
        """Add another file's shapes, whose points have been joined."""
        self.entries += other.entries
        self.skipped += other.skipped
        self.diameters += other.diameters
        self.unknown += other.unknown
        self.counts += other.counts
        self.shapes_read += other.shapes_read

    def finish(self) -> Annotation:
        """Everything that was read, as the content of a clicks file."""
        self.join_points()
        self._pair_diameters()
        objects, regions = self._objects(), self._regions()
        self.expect(len(objects) + len(regions) - len(self.entries))
        complete = False if self.skipped or self.unknown else None
        return Annotation(size=self.image.size, complete=complete, regions=regions, objects=objects)

    @contextmanager
    def _attempt(self, entry: Entry) -> Iterator[Entry]:
        try:
            yield entry
            self.entries.append(entry)
        except MALFORMED as error:
            self.skipped.append((entry, cause(error)))
        self.expect(0)

    def _pair_diameters(self) -> None:
        while self.diameters:
            first, ends = self.diameters.pop(0)
            for position, (other, across) in enumerate(self.diameters):
                if (other.name, other.slice) == (first.name, first.slice) and are_diameters([*ends, *across]):
                    ends = np.vstack([ends, self.diameters.pop(position)[1]])
                    break
            with self._attempt(Entry(self, first.place, first.label, first.slice, first.group)) as entry:
                entry.diameters(ends)

    def _objects(self) -> tuple[Shape, ...]:
        entries = [entry for entry in self.entries if entry.parts and not entry.is_region]
        whole = [entry for entry in entries if len(entry.parts) == 1 and entry.group is None]
        authors = [(entry.drawing.source, entry.author) for entry in whole]
        repeated = {whole[each] for each in second_opinions([entry.parts[0] for entry in whole], authors)}
        keys: dict[Shape, object] = {}  # that of its group; an exact repeat counts once
        for entry in entries:
            for shape in entry.parts * (entry not in repeated):
                if entry.group is None:
                    keys.setdefault(shape, shape if shape.clicks or shape.spine else entry)
                else:
                    keys.setdefault(shape, (entry.drawing.source, shape.label, str(entry.group)))
        self.counts["repeats of an object, left out"] += sum(len(entry.parts) for entry in entries) - len(keys)
        sizes, numbers = Counter(keys.values()), dict[object, int]()
        return tuple(
            shape.model_copy(update={"group": numbers.setdefault(key, len(numbers) + 1)}) if sizes[key] > 1 else shape
            for shape, key in keys.items()
        )

    def _regions(self) -> tuple[Region, ...]:
        marked = [(part.slice, each.rings(part)) for each in self.entries if each.is_region for part in each.parts]
        if self.unknown:
            if not (any(entry.is_region for entry in self.entries) or self.skipped or self.image.is_slide):
                marked = [(None, [spanning([(0, 0), self.image.size]) - 0.5])]
            unknown = area_of(polygon for area in self.unknown for polygon in rings_of(area))
            marked = [(index, left) for index, rings in marked for left in rings_of(area_of([rings]) - unknown)]
        regions = (
            Region(slice=index, polygon=ring.round(3).tolist())
            for index, (outer, *holes) in marked
            for ring in without_holes(outer, holes)
        )
        return tuple(region for region in dict.fromkeys(regions) if not self._in_doubt(region))

    def _in_doubt(self, region: Region) -> bool:
        """Whether a skipped shape may lie in a region, which would then teach it as background."""
        low, high = np.min(region.polygon, 0), np.max(region.polygon, 0)
        return any(
            not entry.is_region and entry.slice in (None, region.index) and entry.may_reach(low, high)
            for entry, _ in self.skipped
        )
