"""Which shapes are searched together: rivals for pixels, objects within others, and a solid's slices."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import shapely

from boxnet.annotations import Annotation, Shape
from boxnet.annotations.areas import to_area, to_rings
from boxnet.annotations.nesting import enclosing
from boxnet.annotations.prompts import CrossSection
from boxnet.channels import Prediction
from boxnet.datasets.planes import Plane
from boxnet.graphsearch import Boundary, GraphSearch


class Searched(NamedTuple):
    """One layer of a plane, what the network sees of that layer, and the boundaries of the plane's own objects."""

    plane: Plane
    prediction: Prediction | None
    boundaries: list[Boundary]


def rivals(entries: Sequence[Shape], others: Iterable[Shape]) -> list[Shape]:
    """Those of some other entries that may compete with an object for pixels."""
    extents, groups = np.array([entry.extent for entry in entries]), {str(entry.group) for entry in entries} - {"None"}
    low, high = extents[:, 0].min(0), extents[:, 1].max(0)
    room = np.r_[np.full(2, (high - low)[:2].max()), 0.5]
    parts = [s for s in others if s.kind and not (s.hole or s.rejected or s.axis or str(s.group) in groups)]
    theirs = np.reshape([part.extent for part in parts], (-1, 2, 3))
    meeting = ((theirs[:, 0] <= high + room) & (theirs[:, 1] >= low - room)).all(1)
    return [part for part in compress(parts, meeting) if part not in entries]


def joined(parts: Sequence[Boundary]) -> list[np.ndarray]:
    """The rings of one object's parts together."""
    return to_rings(shapely.union_all([to_area(part.rings) for part in parts])) if parts[1:] else list(parts[0].rings)


def nested(search: GraphSearch, layers: list[Searched]) -> list[Searched]:
    """The layers of a plane, with no boundary crossing that of an object within which its clicks lie."""
    places = [(layer, k) for layer in layers for k in range(len(layer.boundaries))]
    shapes = [layer.plane.annotation.objects[layer.plane.owned[k]] for layer, k in places]
    clicked = [n for n, shape in enumerate(shapes) if not isinstance(shape, CrossSection)]
    if len({shapes[n].label for n in clicked}) < 2 or all(shape.is_exact for shape in shapes):
        return layers
    within = defaultdict[int, list[int]](list)
    for inner, outer in enclosing(
        [shapes[n].outline()[0] for n in clicked], [shapes[n].label for n in clicked]
    ).items():
        within[clicked[outer]].append(clicked[inner])
    for outer in sorted(within, key=lambda n: shapes[n].tilted_box.diameter):
        members = [places[n] for n in (outer, *within[outer])]
        first, *others = (layer.boundaries[k] for layer, k in members)
        for (layer, k), boundary in zip(members, search.nested(first, others), strict=True):
            layer.boundaries[k] = boundary
    return layers


def stacks_of(annotation: Annotation, positions: Iterable[int]) -> list[list[int]]:
    """Some of the shapes, in runs that continue one solid from slice to slice."""
    stacks: list[list[int]] = []
    ends: dict[tuple[Any, ...], list[int]] = {}
    for position in sorted(positions, key=lambda n: annotation.objects[n].index):
        shape = annotation.objects[position]
        if (stack := ends.pop((shape.group, shape.box, shape.index - 1), None)) is None:
            stacks.append(stack := [])
        stack.append(position)
        ends[shape.group, shape.box, shape.index] = stack
    return stacks
