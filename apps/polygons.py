"""Objects as polygons: tracing them from masks, painting them, and telling when one lies within another."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from secrets import token_hex
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike
from scipy import ndimage

from boxnet.annotations import Shape
from boxnet.annotations.contours import cut_out, trace
from boxnet.annotations.nesting import WITHIN
from boxnet.annotations.raster import bounds, fill_within
from boxnet.imaging import Instances

_SMALLER = 0.95  # of the outer object's area; an object any larger is the same one under another class


def geometry(shape: Shape) -> shapely.Geometry:
    outer, *holes = shape.outline()
    return shapely.make_valid(shapely.Polygon(outer, holes))


def lies_within(inner: Shape, outer: Shape) -> bool:
    """Whether ``inner`` is inside a larger object of another class, as a nucleus is in its cell."""
    return inner.label != outer.label and is_within(geometry(inner), geometry(outer))


def is_within(small: shapely.Geometry, large: shapely.Geometry) -> bool:
    """Whether one area lies inside a clearly larger one."""
    return small.area < _SMALLER * large.area and small.intersection(large).area >= WITHIN * small.area


def are_nested(first: Shape, second: Shape) -> bool:
    return lies_within(first, second) or lies_within(second, first)


def paint(polygons: Sequence[Shape], size: tuple[int, ...]) -> np.ndarray:
    """An array of ``size`` (rows, columns) in which polygons count from 1. Smaller ones lie on top."""
    ids = np.zeros(size, np.int32)
    for n in np.argsort([-shapely.Polygon(shape.points).area for shape in polygons], kind="stable"):
        window = bounds(polygons[n].points, size)
        ids[window][fill_within(polygons[n].outline(), window)] = n + 1
    return ids


def with_inner(visible: np.ndarray, other_classes: np.ndarray) -> np.ndarray:
    """An object's whole mask: its visible pixels, and the objects of other classes that lie on top of it."""
    enclosed = ndimage.binary_fill_holes(visible) & other_classes
    return ndimage.binary_propagation(visible, mask=visible | enclosed)


def traced(mask: np.ndarray, origin: ArrayLike, group: Any = None, **fields: Any) -> Iterator[Shape]:
    """An exact polygon for each piece of a 2D mask. Pieces that meet only at corners are parts of one object."""
    pieces, count = ndimage.label(mask, np.ones((3, 3)))
    for number in range(1, count + 1):
        parts = trace(pieces == number, origin)
        shared = token_hex(4) if group is None and len(parts) > 1 else group
        for outer, *holes in parts:
            yield Shape(polygon=outer.tolist(), holes=tuple(hole.tolist() for hole in holes), group=shared, **fields)


def predicted(found: Instances, labels: Sequence[str], origin: Sequence[int] = (0, 0)) -> list[list[Shape]]:
    """The polygons of each of a model's objects, in one group if they are several.

    ``origin`` is the (x, y) of the first pixel.
    """
    objects, name = defaultdict[int, list[Shape]](list), token_hex(4)
    for index, number, visible, (left, top) in cut_out(found.ids):
        classes = found.classes[found.ids[index, top : top + visible.shape[0], left : left + visible.shape[1]]]
        own = found.classes[number]
        whole = with_inner(visible, (classes > 0) & (classes != own))
        on_slice = index if len(found.ids) > 1 else None
        fields = {"label": labels[own - 1], "slice": on_slice, "source": "model"}
        objects[number] += traced(whole, np.add(origin, (left, top)), **fields)
    return [
        parts if len(parts) == 1 else [part.replace(group=f"{name}-{number}") for part in parts]
        for number, parts in objects.items()
    ]
