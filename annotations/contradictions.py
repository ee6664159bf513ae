"""Clicks that contradict each other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import shapely

from boxnet.annotations.areas import to_area
from boxnet.annotations.clicks import Annotation, Shape
from boxnet.annotations.prompts import Prompt

BEYOND = 0.05  # of an object's size, by which a point may pass its extreme points before that is no slip
LEAST_BEYOND = 3.0  # pixels


def clashes(entries: Iterable[tuple[int, Shape, int]]) -> Iterator[str]:
    """A line for each pixel that is both in and out of one object. Entries come with their number and their id."""
    marked = defaultdict[tuple[object, ...], dict[bool, int]](dict)
    for n, shape, instance in entries:
        if not (instance and (shape.inside or shape.outside)):
            continue
        # What lies outside a hole need not lie in its object.
        for key, is_held in [("inside", False)] if shape.hole else [("inside", True), ("outside", False)]:
            for point in shape.in_space(getattr(shape, key)):
                sides = marked[instance, shape.frame, *np.floor(point + 0.5)]
                sides[is_held] = n
                if (other := sides.get(not is_held)) is not None:
                    whose = "another of its points" if other == n else f"a point of object {other}"
                    yield f"object {n}: the {key!r} point at {_place(point[:2])} contradicts {whose}, in that pixel"


def contradictions(shape: Shape, pixel: float = 1.0) -> Iterator[tuple[np.ndarray, str]]:
    """Each correction that overrules a shape's other clicks, and how. ``pixel`` is the size of a clicked one."""
    points = shape.corrections
    if shape.clicks and points:
        slack = max(BEYOND * shape.drawn_box.diameter, LEAST_BEYOND * pixel)
        for key in "edge", "inside":
            for point in getattr(points, key)[shape.drawn_box.excess(getattr(points, key)) > slack]:
                yield point, f"an {key!r} point contradicts the extreme points, since it lies beyond them"
    if shape.spine:
        for point in points.outside[shape.tube.locate(points.outside)[1] < pixel]:
            yield point, "an 'outside' point contradicts the spine, since it lies on it"
    for hole in shape.cutouts if isinstance(shape, Prompt) else ():
        if hole.outside:
            middle = to_area(hole.drawn()).buffer(-hole.drawn_box.size.min() / 4)
            for point in hole.corrections.outside[shapely.contains_xy(middle, hole.corrections.outside)]:
                yield point, "an 'inside' point contradicts a hole, since it lies amid it"


def warnings(annotation: Annotation) -> Iterator[str]:
    """A line for each of the ``contradictions`` in an annotation ``with_sections``. They are honoured all the same."""
    for n, shape in enumerate(annotation.objects):
        for point, cause in contradictions(shape) if isinstance(shape, Prompt) else ():
            yield f"object {annotation.entry(n) + 1}: at {_place(point)}, {cause}"


def _place(point: np.ndarray) -> str:
    return "({:g}, {:g})".format(*point.round(1))
