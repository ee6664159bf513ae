"""What one clicks file says: objects, and where the annotation is complete. docs/clicks.md gives the format."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from boxnet.annotations.box import TiltedBox

VERSION = 1
MAX_OBJECTS = 500_000
MAX_VERTICES = 200_000
MAX_COORDINATE = 10_000_000
EDGE_TOLERANCE = 10.0  # pixels outside the image within which a click is moved onto its edge
DEFAULT_LABEL = "object"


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


def numbered_label(number: int) -> str:
    """The name of a class that has only a number. It is padded, because classes are put in alphabetical order."""
    return f"class_{number:03}"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)


class _OnSlice(_Record):
    slice: Index | None = None

    @property
    def index(self) -> int:
        """Of its slice, counted from 0. A 2D image is one slice."""
        return self.slice or 0


class Shape(_OnSlice):
    """One object, or one part of it: exactly one of ``clicks``, ``box`` and ``polygon``.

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

    @model_validator(mode="after")
    def _is_a_shape(self) -> Self:
        if sum(points is not None for points in (self.clicks, self.box, self.polygon)) != 1:
            raise ValueError('needs exactly one of "clicks", "box" and "polygon"')
        if self.clicks is not None and len(self.clicks) not in (4, 6):
            raise ValueError(f"has {len(self.clicks)} clicks, not 6 or 4")
        if self.box is not None and len(self.box) != 4:
            raise ValueError(f"its box has {len(self.box)} corners, not 4")
        if self.holes and self.polygon is None:
            raise ValueError('only a polygon can have "holes"')
        self.tilted_box  # noqa: B018 - raises if the points give no direction or no area
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shape) and all(getattr(self, f) == getattr(other, f) for f in Shape.model_fields)

    def __hash__(self) -> int:
        return hash(tuple(getattr(self, field) for field in Shape.model_fields))

    @property
    def points(self) -> np.ndarray:
        """The clicks, corners or vertices, as rows of (x, y)."""
        return np.array(self.clicks or self.box or self.polygon or (), dtype=float)

    @cached_property
    def tilted_box(self) -> TiltedBox:
        """The object's box. A polygon's lies along its major axis."""
        points = self.points
        if self.clicks is not None:
            return TiltedBox.from_clicks(points)
        if self.box is not None:
            return TiltedBox.from_corners(points)
        return TiltedBox.around(points, np.linalg.eigh(np.cov(points.T))[1][:, 1])

    def outline(self) -> list[np.ndarray]:
        """The best guess that needs no image: the outer ring, then any holes."""
        if self.polygon is None:
            return [self.tilted_box.outline()]
        return [np.array(ring) for ring in (self.polygon, *self.holes)]

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> Shape:
        """This shape under an affine map of rows of (x, y). Its box and its outline follow the map too."""
        kind = "clicks" if self.clicks else "box" if self.box else "polygon"
        holes = [move(np.array(hole)).tolist() for hole in self.holes]
        moved = self.replace(**{kind: move(self.points).tolist()}, holes=holes)
        vars(moved)["tilted_box"] = self.tilted_box.moved(move)  # stretched points alone would give another box
        return moved


class Region(_OnSlice):
    """An area in which every object is annotated."""

    polygon: Ring


class Annotation(_Record):
    """Everything that is known about one image."""

    version: Literal[1] = 1
    size: tuple[Index, Index] | None = None
    complete: bool | None = None
    slices: tuple[Index, ...] = ()
    regions: Annotated[tuple[Region, ...], _at_most(MAX_OBJECTS)] = ()
    objects: Annotated[tuple[Shape, ...], _at_most(MAX_OBJECTS)]

    def is_complete(self, index: int = 0, *, volume: bool = False, slide: bool = False) -> bool:
        """Whether all unmarked space on slice ``index`` is background. If not, only that in ``regions_on`` is."""
        if self.complete or index in self.slices:
            return True
        if self.complete is False or self.regions or slide:
            return False
        return not volume or (not self.slices and any(shape.slice == index for shape in self.objects))

    def regions_on(self, index: int = 0) -> list[np.ndarray]:
        """The polygons of the complete regions on one slice."""
        return [np.array(region.polygon) for region in self.regions if region.index == index]

    def objects_on(self, index: int = 0) -> dict[int, Shape]:
        """The shapes on one slice, by their position in ``objects``."""
        return {n: shape for n, shape in enumerate(self.objects) if shape.index == index}

    def instance_ids(self) -> list[int]:
        """The id of each entry of ``objects`` in a mask: counted from 1, and shared by the parts of a group."""
        ids: dict[object, int] = {}
        keys = [n if shape.group is None else str(shape.group) for n, shape in enumerate(self.objects)]
        return [ids.setdefault(key, len(ids) + 1) for key in keys]

    def label_counts(self) -> Counter[str]:
        """How many objects have each label. The parts of a group count once."""
        return Counter(dict(zip(self.instance_ids(), (shape.label for shape in self.objects), strict=True)).values())
