"""A client's corrective points: those that an object should hold, and those that it should not."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from boxnet.annotations import Shape
from boxnet.apps import edits
from boxnet.apps.figures import Figure, Figures, undecided
from boxnet.apps.slice_plane import Point, SlicePlane, X, Y, Z
from boxnet.errors import BoxNetError
from boxnet.imaging import Image


def stored_points(shapes: Iterable[Shape], key: str) -> Iterator[Point]:
    """The entries' points under one key, as (x, y, slice)."""
    for shape in shapes:
        if points := getattr(shape, key):
            yield from map(tuple, shape.in_space(points).tolist())


@dataclass
class ClientCorrections:
    """The corrective points that one client has placed on one image since it opened it.

    Attributes:
        placed: the points of its last request, for each class and "inside" or "outside".
        problems: a line for each point that corrects nothing.
    """

    placed: dict[tuple[str, str], set[Point]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def update(
        self,
        stored: Sequence[Shape],
        label: str,
        key: str,
        points: Sequence[Point],
        image: Image,
        proposals: list[Figure],
    ) -> Sequence[Shape]:
        """The entries after a request. A corrected proposal is stored, and a point that is gone is taken back."""
        before, self.placed[label, key] = self.placed.get((label, key), set()), set(points)
        stored = [_without(shape, key, before - set(points)) if shape.label == label else shape for shape in stored]
        known, figures_of = before | set(stored_points(stored, key)), Figures(image)
        for point in (point for point in points if point not in known):
            figures = figures_of(stored)
            own = [figure for figure in (*figures, *undecided(proposals, figures)) if figure.label == label]
            try:
                figure = _nearest(own, key, point)
                stored = edits.replaced(
                    stored, figure.entries, edits.checked(edits.corrected(figure, key, point), image)
                )
            except BoxNetError as error:
                self.placed[label, key].discard(point)
                self.problems.append(f"{label}, point ({point[X]:g}, {point[Y]:g}): {error}")
        return stored


def _nearest(figures: Sequence[Figure], key: str, point: Point) -> Figure:
    """A request does not say in which view a point was placed. One beyond a solid's ends is near it from the side."""
    for axis in Z, Y:
        with suppress(BoxNetError):
            return edits.correctable(figures, key, point, SlicePlane(axis, round(point[axis])))
    return edits.correctable(figures, key, point, SlicePlane(X, round(point[X])))


def _without(shape: Shape, key: str, gone: set[Point]) -> Shape:
    kept = [
        own for own, point in zip(getattr(shape, key), stored_points([shape], key), strict=True) if point not in gone
    ]
    return shape if len(kept) == len(getattr(shape, key)) or not shape.kind else shape.replace(**{key: kept})
