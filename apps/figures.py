"""Objects as the front ends show them: all of a group's entries together, and the area that they cover."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
import shapely

from boxnet.annotations import Annotation, Shape
from boxnet.annotations.areas import pieces, to_area
from boxnet.annotations.sections import is_solid, with_sections
from boxnet.apps.polygons import is_within
from boxnet.apps.slice_plane import SlicePlane, Z
from boxnet.imaging.geometry import Spacing

type Sections = Mapping[int, shapely.Geometry]  # by slice
NOWHERE = shapely.Polygon()
SAME_OBJECT = 0.5  # overlap


class Grid(Protocol):
    """Of an image, all that its figures need. It holds no pixels."""

    @property
    def size(self) -> tuple[int, int]: ...

    depth: int
    spacing: Spacing | None


class Figure:
    """One object, proposal or rejection in an image. Figures compare by identity.

    Attributes:
        refined: what a refiner has made of the entries, once one has.
    """

    def __init__(self, entries: Iterable[Shape], image: Grid) -> None:
        self.entries, self.image, self.depth = tuple(entries), image, image.depth
        self.label, self.group = self.entries[0].label, self.entries[0].group
        self.is_rejected = all(entry.rejected for entry in self.entries)
        self.is_solid = any(map(is_solid, self.entries))
        self.is_exact = self.is_rejected or all(e.polygon and not e.version_2_keys for e in self.entries)
        self.refined: Sections | None = None
        self._repeats: dict[Figure, bool] = {}

    @cached_property
    def planes(self) -> tuple[SlicePlane | None, ...]:
        """That of each entry."""
        return tuple(map(SlicePlane.of, self.entries))

    @cached_property
    def sketch(self) -> Sections:
        """The area on each slice, from the entries alone."""
        entries = [entry.replace(rejected=False) for entry in self.entries] if self.is_rejected else self.entries
        flat = with_sections(Annotation(objects=tuple(entries)), self.depth, self.image.spacing).objects
        return sections_of((shape.index, shape.outline()) for shape in flat)

    @property
    def sections(self) -> Sections:
        """The area on each slice, as it is shown."""
        return self.refined or self.sketch

    @cached_property
    def bounds(self) -> tuple[float, float, float, float]:
        """The sketch's least x and y, and its greatest."""
        return tuple(shapely.total_bounds([*self.sketch.values(), NOWHERE]).tolist())

    @cached_property
    def size(self) -> float:
        """Pixels across, roughly."""
        left, top, right, bottom = self.bounds
        return float(np.sqrt((right - left) * (bottom - top)))

    def may_reach(self, left: float, top: float, right: float, bottom: float) -> bool:
        """A quick test: whether a rectangle in x and y is no further from this figure than it is wide."""
        own = self.bounds
        return max(own[0] - right, left - own[2], own[1] - bottom, top - own[3]) <= self.size

    def on(self, plane: SlicePlane) -> list[Shape]:
        """The entries that lie in a plane."""
        return [entry for entry, own in zip(self.entries, self.planes, strict=True) if own == plane]

    def area(self, plane: SlicePlane) -> shapely.Geometry:
        """What a plane shows of this figure. Across the slices, that has a step at each one."""
        sections = self.sections
        if plane.axis == Z:
            return sections.get(plane.index, NOWHERE)
        line = shapely.LineString([plane.lift((end, 0))[:2] for end in (-1e8, 1e8)])
        runs, which = shapely.get_parts(shapely.intersection(list(sections.values()), line), return_index=True)
        starts, ends = shapely.bounds(runs)[:, 1 - plane.axis :: 2].T
        slices = np.array(list(sections))[which]
        return shapely.union_all([*shapely.box(starts, slices - 0.5, ends, slices + 0.5)[ends > starts], NOWHERE])

    def shared(self, other: Figure) -> float:
        """The voxels in both sketches."""
        both = self.sketch.keys() & other.sketch.keys()
        return sum(self.sketch[index].intersection(other.sketch[index]).area for index in both)

    @cached_property
    def volume(self) -> float:
        """The voxels in the sketch."""
        return sum(section.area for section in self.sketch.values())

    def repeats(self, other: Figure) -> bool:
        """Whether this proposal was rejected, or stands for an object: the middle of either is in the other.

        An object and one of another class within it are never the same.
        """
        if other not in self._repeats:
            if other.is_rejected:
                both = self.shared(other)
                same = self.label == other.label and both > SAME_OBJECT * (self.volume + other.volume - both)
            else:
                same = self._holds_middle_of(other) or other._holds_middle_of(self)
            self._repeats[other] = same
        return self._repeats[other]

    @cached_property
    def _middle(self) -> tuple[int, shapely.Geometry]:
        index = max(self.sketch, key=lambda index: self.sketch[index].area, default=0)
        return index, self.sketch.get(index, NOWHERE).point_on_surface()

    def _holds_middle_of(self, other: Figure) -> bool:
        index, middle = other._middle
        if not (own := self.sketch.get(index, NOWHERE)).intersects(middle):
            return False
        theirs = other.sketch[index]
        return self.label == other.label or not (is_within(own, theirs) or is_within(theirs, own))


class Figures:
    """Groups an image's entries into figures. One whose entries have not changed stays the same figure."""

    def __init__(self, image: Grid) -> None:
        self._image = image
        self._known: dict[tuple[int, ...], Figure] = {}  # a figure holds its entries, so no id is used again
        self._last: tuple[Sequence[Shape], list[Figure]] = (), []

    def __call__(self, entries: Sequence[Shape], adopted: Iterable[Figure] = ()) -> list[Figure]:
        """The figures of ``entries``. Those among ``adopted`` need not be worked out again."""
        if entries is not self._last[0]:
            groups = defaultdict[object, list[Shape]](list)
            for position, entry in enumerate(entries):
                groups[position if entry.group is None else (str(entry.group), entry.rejected)].append(entry)
            known = self._known | {tuple(map(id, figure.entries)): figure for figure in adopted}
            keys = {tuple(map(id, own)): own for own in groups.values()}
            self._known = {key: known.get(key) or Figure(own, self._image) for key, own in keys.items()}
            self._last = entries, list(self._known.values())
        return self._last[1]


def sections_of(polygons: Iterable[tuple[int, Sequence[np.ndarray]]]) -> Sections:
    """The area that some outlines cover. Each comes as its slice and its rings."""
    by_slice = defaultdict[int, list[shapely.Geometry]](list)
    for index, rings in polygons:
        by_slice[index] += pieces(to_area(rings)) if rings else ()
    return {index: shapely.union_all(own) if own[1:] else own[0] for index, own in by_slice.items() if own}


def meeting(first: Sequence[Figure], second: Sequence[Figure]) -> list[tuple[Figure, Figure]]:
    """The pairs whose boxes meet in x and y."""
    own, other = (shapely.box(*np.reshape([each.bounds for each in side], (-1, 4)).T) for side in (first, second))
    return [(first[i], second[j]) for i, j in shapely.STRtree(other).query(own).T.tolist()]


def undecided(proposals: Sequence[Figure], figures: Sequence[Figure]) -> list[Figure]:
    """The proposals that repeat none of an image's figures."""
    decided = {proposal for proposal, figure in meeting(proposals, figures) if proposal.repeats(figure)}
    return [proposal for proposal in proposals if proposal not in decided]
