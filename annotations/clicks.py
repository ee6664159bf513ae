"""What one clicks file says: objects, and where the annotation is complete. docs/clicks.md gives the format."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import batched
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, StringConstraints, model_validator

from boxnet.annotations.box import TiltedBox
from boxnet.annotations.contours import trace
from boxnet.annotations.corrections import Bent, Corrections, Odds, bend, honour
from boxnet.annotations.raster import bounds, fill_within
from boxnet.annotations.tube import Tube
from boxnet.errors import BoxNetError
from boxnet.imaging.image import MAX_MASK_PIXELS

VERSION = 2
MAX_OBJECTS = 500_000
MAX_VERTICES = 200_000
MAX_RUNS = 2_000_000
MAX_COORDINATE = 10_000_000
EDGE_TOLERANCE = 10.0  # pixels outside the image within which a click is moved onto its edge
SLICE_TOLERANCE = 1.0  # likewise, in slices
DEFAULT_LABEL = "object"

PLANAR_KINDS = ("clicks", "box", "polygon")  # those of version 1, which have a tilted box
SOLID_KINDS = ("extremes", "corners")
KINDS = (*PLANAR_KINDS, *SOLID_KINDS, "spine", "diameters", "mask")
CORRECTIONS = ("edge", "inside", "outside")
POINT_KEYS = tuple(key for key in KINDS + CORRECTIONS if key != "mask")
VERSION_2_KEYS = (*KINDS[len(PLANAR_KINDS) :], *CORRECTIONS, "span", "axis", "frame", "hole", "rejected")
NO_SERIES = "{!r} is for the clicks file of a time series, and this image is not one"


def tidy_label(label: Any) -> Any:
    """A class name on one line, with one spelling for each accent. What is not text is left for validation."""
    if not isinstance(label, str):
        return label
    return unicodedata.normalize("NFC", re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", label).strip())


def label_key(label: str) -> str:
    """What the spellings of one label share, whatever their letter case."""
    return unicodedata.normalize("NFKC", label).casefold()


def class_order(labels: Iterable[str]) -> list[str]:
    """Each label once, in the alphabetical order by which classes are numbered: class 1 first."""
    return sorted(set(labels), key=lambda label: (label_key(label), label))


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a whole number")
    return value


def _at_most(limit: int) -> BeforeValidator:
    """Refuse a long list before any of its items is looked at."""

    def check(items: Any) -> Any:
        if isinstance(items, list | tuple) and len(items) > limit:
            raise ValueError(f"lists {len(items):,}, which is over the limit of {limit:,}")
        return items

    return BeforeValidator(check)


Name = Annotated[str, StringConstraints(min_length=1, max_length=200), BeforeValidator(tidy_label)]
Coordinate = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Index = Annotated[int, Field(ge=0, le=MAX_COORDINATE), BeforeValidator(_not_boolean)]
_Pairs = tuple[tuple[Coordinate, Coordinate], ...]
Points = Annotated[_Pairs, _at_most(MAX_VERTICES)]
Ring = Annotated[_Pairs, Field(min_length=3), _at_most(MAX_VERTICES)]
Points3D = Annotated[tuple[tuple[Coordinate, Coordinate, Coordinate], ...], _at_most(MAX_VERTICES)]
_AnyPoint = Annotated[tuple[Coordinate, ...], Field(min_length=2, max_length=3)]
AnyPoints = Annotated[tuple[_AnyPoint, ...], _at_most(MAX_VERTICES)]


def numbered_label(number: int) -> str:
    """The name of a class that has only a number. It is padded, because classes are put in alphabetical order."""
    return f"class_{number:03}"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)


class Mask(_Record):
    """A painted window: COCO's run lengths and (height, width), and the (x, y) of its first pixel."""

    origin: tuple[Index, Index]
    size: tuple[Index, Index]
    counts: Annotated[tuple[Annotated[int, Field(strict=True, ge=0)], ...], _at_most(MAX_RUNS)]

    @model_validator(mode="after")
    def _fills_its_window(self) -> Self:
        pixels = self.size[0] * self.size[1]
        if pixels > MAX_MASK_PIXELS:
            raise ValueError(f"spans more than the limit of {MAX_MASK_PIXELS:,} pixels")
        if sum(self.counts) != pixels:
            raise ValueError(f"its 'counts' do not add up to the {pixels:,} pixels of its 'size'")
        if not any(self.counts[1::2]):
            raise ValueError("is empty")
        return self

    @classmethod
    def of(cls, pixels: np.ndarray, origin: ArrayLike = (0, 0)) -> Mask:
        """The true pixels of a (rows, columns) array whose first pixel is at the (x, y) of ``origin``."""
        window = bounds(np.argwhere(pixels)[:, ::-1], pixels.shape)
        flat = pixels[window].astype(bool).ravel("F")
        counts = np.diff(np.r_[0, np.flatnonzero(np.diff(flat, prepend=False)), len(flat)])
        corner = np.add(origin, (window[1].start, window[0].start))
        return cls(origin=corner.tolist(), size=pixels[window].shape, counts=counts.tolist())

    @property
    def pixels(self) -> np.ndarray:
        """Its window, as (rows, columns) of booleans."""
        return np.repeat(np.arange(len(self.counts)) % 2 == 1, self.counts).reshape(self.size, order="F")


class _OnSlice(_Record):
    slice: Index | None = None
    frame: Index = 0

    @cached_property
    def version_2_keys(self) -> tuple[str, ...]:
        """The keys that say more than version 1 can. ``"frame": 0`` and ``"hole": false`` do not."""
        return tuple(filter(vars(self).get, VERSION_2_KEYS))

    @property
    def index(self) -> int:
        """Of its slice, counted from 0. A 2D image is one slice."""
        if self.frame:
            raise BoxNetError(NO_SERIES.format("frame"))
        return self.slice or 0


class Shape(_OnSlice):
    """One object, or one part of it: exactly one of ``KINDS``, or only corrections to its group.

    Its geometry is that of this entry alone, in its own plane. ``with_sections`` adds what its group says, and turns
    solids and diameters into shapes that have a geometry.

    >>> Shape(label="gland", clicks=[[4, 5], [6, 5], [5, 2], [0, 5], [10, 5], [5, 8]]).tilted_box.size
    array([10.,  6.])
    """

    label: Name = DEFAULT_LABEL
    group: int | Annotated[str, StringConstraints(max_length=200)] | None = None
    source: Literal["model"] | None = None
    clicks: Points | None = None
    box: Points | None = None
    polygon: Ring | None = None
    holes: tuple[Ring, ...] = ()
    axis: Literal["x", "y"] | None = None
    hole: StrictBool = False
    rejected: StrictBool = False
    extremes: Points3D | None = None
    corners: Points3D | None = None
    spine: AnyPoints | None = None
    diameters: Points | None = None
    span: tuple[Index, Index] | None = None
    mask: Mask | None = None
    edge: AnyPoints = ()
    inside: AnyPoints = ()
    outside: AnyPoints = ()

    @model_validator(mode="after")
    def _is_a_shape(self) -> Self:
        kinds = [kind for kind in KINDS if getattr(self, kind) is not None]
        if len(kinds) > 1 or not (kinds or self.point_lists):
            raise ValueError(f"needs exactly one of {', '.join(map(repr, kinds or KINDS))}")
        if self.clicks is not None and len(self.clicks) not in (4, 6):
            raise ValueError(f"has {len(self.clicks)} clicks, not 6 or 4")
        if self.box is not None and len(self.box) != 4:
            raise ValueError(f"its box has {len(self.box)} corners, not 4")
        if self.holes and self.polygon is None:
            raise ValueError('only a polygon can have "holes"')
        if self.kind in PLANAR_KINDS:
            self.drawn_box  # noqa: B018 - raises if the points give no direction or no area
        if self.version_2_keys or self.kind not in PLANAR_KINDS:
            self._check_points()
            self._check_keys()
        return self

    def _check_points(self) -> None:
        for key, counts in (("extremes", (6,)), ("corners", (2,)), ("diameters", (2, 4))):
            if (points := getattr(self, key)) is not None and len(points) not in counts:
                raise ValueError(f"{key!r}: has {len(points)} points, not {' or '.join(map(str, counts))}")
        if self.spine is not None and len(set(self.spine)) < 2:
            raise ValueError("'spine': needs two or more different points")
        if any(len(set(ends)) < 2 for ends in batched(self.diameters or (), 2, strict=True)):
            raise ValueError("'diameters': the two ends of a diameter coincide")
        ends = np.array(self.diameters or ())
        if len(ends) == 4 and np.linalg.matrix_rank(ends - ends[0], 1e-3) < 2:
            raise ValueError("'diameters': both lie on one line, so they give no area")
        solid = self.extremes or self.corners
        if solid and self.slice is not None:
            raise ValueError(f"{self.kind!r}: a solid has no 'slice'; give its cross-sections entries of their own")
        if solid and not np.ptp(solid, axis=0)[:2].all():
            raise ValueError(f"{self.kind!r}: its points have one x or one y, so they give no volume")
        form = "[x, y, slice]" if self.dimensions == 3 else "[x, y]"
        for key, points in self.point_lists.items():
            if any(len(point) != self.dimensions for point in points):
                reason = "like the entry's first" if self.slice is None else "as the entry has a 'slice'"
                raise ValueError(f"{key!r}: every point should be {form}, {reason}")
        if set(self.inside) & set(self.outside):
            raise ValueError("one point is both 'inside' and 'outside'")

    def _check_keys(self) -> None:
        for key, needed in (("axis", "slice"), ("span", "diameters"), ("span", "slice"), ("hole", "group")):
            if getattr(self, key) and getattr(self, needed) is None:
                raise ValueError(f"{key!r} needs {needed!r}")
        if self.kind is None and (self.group is None or self.hole or self.rejected):
            raise ValueError(f"{next(iter(self.point_lists))!r} needs a shape to correct, here or in its 'group'")
        if self.span and not self.span[0] <= (self.slice or 0) <= self.span[1]:
            raise ValueError(f"'span': {list(self.span)} should be [first, last], and hold slice {self.slice}")
        if self.hole and self.rejected:
            raise ValueError("cannot be both 'hole' and 'rejected'")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shape) and all(getattr(self, f) == getattr(other, f) for f in Shape.model_fields)

    def __hash__(self) -> int:
        return hash(tuple(getattr(self, field) for field in Shape.model_fields))

    @cached_property
    def kind(self) -> str | None:
        """The key that gives its shape. None if it only corrects its group."""
        return next((kind for kind in KINDS if getattr(self, kind) is not None), None)

    @property
    def point_lists(self) -> dict[str, tuple[tuple[float, ...], ...]]:
        """All its points but those of ``holes``, by key."""
        return {key: points for key in POINT_KEYS if (points := getattr(self, key))}

    @property
    def dimensions(self) -> int:
        """How many coordinates its points have: 2 in a picture or on a slice, and 3 in a volume's space."""
        return 2 if self.slice is not None or self.mask else len(next(iter(self.point_lists.values()))[0])

    @property
    def points(self) -> np.ndarray:
        """The points of ``clicks``, ``box``, ``polygon`` or ``spine``, as rows of (x, y)."""
        return np.array(self.clicks or self.box or self.polygon or self.spine or (), dtype=float)

    @cached_property
    def corrections(self) -> Corrections:
        """Its ``edge``, ``inside`` and ``outside`` points."""
        return Corrections(*(np.reshape(getattr(self, key), (-1, self.dimensions)) for key in CORRECTIONS))

    def entry_or(self, position: int) -> int:
        """Its position in its file's objects, given the one that it has in its image's annotation."""
        return position

    @property
    def uncorrected(self) -> Self:
        """This shape with no corrections. A spine keeps them, since they are part of its one search."""
        if self.spine or not self.corrections:
            return self
        plain = self.replace(**dict.fromkeys(CORRECTIONS, ()))
        vars(plain)["drawn_box"] = self.drawn_box
        return plain

    @cached_property
    def extent(self) -> np.ndarray:
        """The least and the greatest (x, y, slice) that its points reach."""
        lists: list[Any] = list(self.point_lists.values())
        lists += [(self.mask.origin, np.add(self.mask.origin, self.mask.size[::-1]))] if self.mask else []
        points = np.concatenate([self.in_space(points) for points in lists])
        return np.array([points.min(0), points.max(0)])

    def in_space(self, points: Any) -> np.ndarray:
        """Some of its points as rows of (x, y, slice)."""
        points = np.reshape(points, (-1, self.dimensions))
        return points if self.dimensions == 3 else np.insert(points, self.normal_axis, self.slice or 0, axis=1)

    @property
    def normal_axis(self) -> int:
        """The axis along which its ``slice`` counts: 0 for x, 1 for y, and otherwise 2."""
        return "xyz".index(self.axis or "z")

    @cached_property
    def is_exact(self) -> bool:
        """Whether its outline is traced or painted, and has nothing left to be searched."""
        return bool(self.polygon or self.mask) and not self.corrections

    @cached_property
    def tube(self) -> Tube:
        """What a spine implies."""
        return Tube(self.points, self.corrections.edge)

    @cached_property
    def tilted_box(self) -> TiltedBox:
        """The object's box, grown to hold its corrections. A polygon's lies along its major axis."""
        if not self.corrections:
            return self.drawn_box
        return self.drawn_box.holding(np.concatenate([self.corrections.edge, *self._corrected]))

    @property
    def own_box(self) -> TiltedBox:
        """The box that gives this shape's size and place on its slice."""
        return self.tube.straightened if self.spine else self.tilted_box

    @cached_property
    def drawn_box(self) -> TiltedBox:
        """The box before any correction."""
        if self.clicks is not None:
            return TiltedBox.from_clicks(self.points)
        if self.box is not None:
            return TiltedBox.from_corners(self.points)
        points = self.points if self.polygon else np.concatenate(self.drawn())
        return TiltedBox.around(points, np.linalg.eigh(np.cov(points.T))[1][:, 1])

    @property
    def pins(self) -> np.ndarray:
        """The clicked points that its outline passes through before any correction."""
        return np.zeros((0, 2)) if self.drawn_box.extremes is None else self.drawn_box.extremes

    def drawn(self) -> list[np.ndarray]:
        """Its rings before any correction."""
        if self.polygon:
            return [np.array(ring) for ring in (self.polygon, *self.holes)]
        if self.mask:
            return [ring for polygon in trace(self.mask.pixels, self.mask.origin) for ring in polygon]
        if self.dimensions == 3 or self.kind in (None, "diameters"):
            raise BoxNetError(f"{next(iter(self.point_lists))!r} has no outline by itself; call with_sections first")
        return self.tube.rings if self.spine else [self.drawn_box.outline()]

    def outline(self) -> list[np.ndarray]:
        """The best guess that needs no image: the outer ring, then any holes and further pieces."""
        return self._corrected if self.corrections else self.drawn()

    def bent(self, rings: Sequence[np.ndarray], odds: Odds | None = None) -> Bent:
        """Some rings of it, bent through its edge points and past the points that they have on the wrong side."""
        edge = self.corrections.edge[: 0 if self.spine else None]  # those of a spine give its width
        return bend(rings, edge, self.corrections.broken(rings), self.pins, odds)

    @cached_property
    def _corrected(self) -> list[np.ndarray]:
        return honour(self.bent(self.drawn()).rings, self.corrections, 0.5)

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> Self:
        """This shape under an affine map of rows of (x, y). Its box and its outline follow the map too."""
        moved = self.replace(**self._moved_fields(move))
        if not self.spine:  # stretched points alone would give another box
            vars(moved)["drawn_box"] = self.drawn_box.moved(move)
        return moved

    def _moved_fields(self, move: Callable[[np.ndarray], np.ndarray]) -> dict[str, Any]:
        lists = {key: move(np.array(points)).tolist() for key, points in self.point_lists.items()}
        return lists | {"holes": [move(np.array(hole)).tolist() for hole in self.holes]}


class Region(_OnSlice):
    """An area in which every object is annotated."""

    polygon: Ring


class Rejection(Region):
    """Where a rejected proposal lay. It says nothing of how complete the rest of its image is."""

    label: Name


class Annotation(_Record):
    """Everything that is known about one image. Its ``version`` is the lowest that can hold it."""

    version: Literal[1, 2] = 1
    size: tuple[Index, Index] | None = None
    complete: bool | None = None
    slices: tuple[Index, ...] = ()
    regions: Annotated[tuple[Region, ...], _at_most(MAX_OBJECTS)] = ()
    objects: Annotated[tuple[Shape, ...], _at_most(MAX_OBJECTS)]

    @model_validator(mode="after")
    def _lowest_version(self) -> Self:
        vars(self)["version"] = 2 if any(entry.version_2_keys for entry in self.objects + self.regions) else 1
        return self

    def is_complete(self, index: int = 0, *, volume: bool = False, slide: bool = False) -> bool:
        """Whether all unmarked space on slice ``index`` is background. If not, only that in ``regions_on`` is."""
        if self.complete or index in self.slices:
            return True
        if self.complete is False or slide or any(not isinstance(each, Rejection) for each in self.regions):
            return False
        parts = (shape for shape in self.objects if shape.slice == index)
        return not volume or (not self.slices and any(s.kind and not (s.axis or s.hole or s.rejected) for s in parts))

    def known_area(
        self, shape: tuple[int, ...], index: int = 0, origin: ArrayLike = (0, 0), **kind: bool
    ) -> np.ndarray:
        """Where no object means background, in a window of one slice. ``kind`` is as for ``is_complete``."""
        known = np.full(shape, self.is_complete(index, **kind))
        for region in self.regions_on(index):
            window = bounds(ring := region - np.asarray(origin), shape)
            known[window] |= fill_within([ring], window)
        return known

    def regions_on(self, index: int = 0) -> list[np.ndarray]:
        """The polygons of the complete regions on one slice."""
        return [np.array(region.polygon) for region in self.regions if region.index == index]

    def objects_on(self, index: int = 0) -> dict[int, Shape]:
        """The shapes on one slice, by their position in ``objects``."""
        shapes = enumerate(self.objects)
        return {n: shape for n, shape in shapes if shape.index == index and shape.dimensions == 2 and not shape.axis}

    def entry(self, position: int) -> int:
        """Where one of ``objects`` is in its file. That differs after ``with_sections``."""
        return self.objects[position].entry_or(position)

    def instance_ids(self) -> list[int]:
        """The id of each entry of ``objects`` in a mask: from 1, shared within a group, and 0 if it is rejected."""
        ids: dict[object, int] = {}
        keys = [n if shape.group is None else str(shape.group) for n, shape in enumerate(self.objects)]
        pairs = zip(keys, self.objects, strict=True)
        return [0 if shape.rejected else ids.setdefault(key, len(ids) + 1) for key, shape in pairs]

    def label_counts(self) -> Counter[str]:
        """How many objects have each label. The parts of a group count once."""
        pairs = zip(self.instance_ids(), self.objects, strict=True)
        return Counter({number: shape.label for number, shape in pairs if number}.values())
