"""The state of one image's editing, which undo brings back."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from boxnet.annotations import Annotation
from boxnet.annotations.clicks import AnyPoints, Index
from boxnet.apps.slice_plane import SlicePlane, Z

type Tool = Literal[
    "six", "solid", "spine", "polygon", "brush", "eraser", "hole",
    "edge", "inside", "outside", "split", "merge", "accept", "reject",
]  # fmt: skip
type Selection = tuple[Literal["objects", "regions"], int]  # a list of the annotation, and a position in it


@dataclass(frozen=True)
class Draft:
    """The clicks so far of a tool, or of a region. A solid's have three coordinates, and the others lie in ``plane``.

    Attributes:
        part_of: the position of an entry whose object the next shape joins.
        width_of: the position of a spine for whose edge the next click is.
    """

    slice: Index = 0
    points: AnyPoints = ()
    region: bool = False
    part_of: Index | None = None
    width_of: Index | None = None
    tool: Tool = "six"
    axis: Annotated[int, Field(ge=0, le=Z)] = Z

    @property
    def plane(self) -> SlicePlane:
        return SlicePlane(self.axis, self.slice)

    @property
    def is_solid(self) -> bool:
        return self.tool == "solid" and not self.region


@dataclass(frozen=True)
class State:
    """What undo brings back."""

    annotation: Annotation
    draft: Draft = field(default_factory=Draft)
    selected: Selection | None = None
