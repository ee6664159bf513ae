"""Telling which cross-sections of a volume belong to one object, where the clicks file does not say."""

from collections import defaultdict
from itertools import count, pairwise

import numpy as np
import shapely

from boxnet.annotations.clicks import Annotation, Shape

SHARED = 0.5  # of the smaller of two cross-sections


def link_slices(annotation: Annotation, slice_step: float) -> Annotation:
    """Put shapes that have no group into one if they continue each other from one annotated slice to the next.

    They must have one label, be each other's best overlap, and lie no further apart than the larger is wide. Polygons
    on adjacent slices are left alone: they are a whole mask, which says for itself what belongs together.

    Args:
        slice_step: the distance between slices, in pixels.
    """
    shapes, free = annotation.objects, defaultdict[int, list[int]](list)
    for position, shape in enumerate(shapes):
        if shape.group is None:
            free[shape.index].append(position)
    taken = {str(shape.group) for shape in shapes}
    names = (number for number in count(1) if str(number) not in taken)
    groups: dict[int, int] = {}
    for low, high in pairwise(sorted({*annotation.slices, *(shape.index for shape in shapes)})):
        for i, j in _best_overlaps([shapes[n] for n in free[low]], [shapes[n] for n in free[high]]):
            below, above = free[low][i], free[high][j]
            pair = shapes[below], shapes[above]
            is_near = (high - low - 1) * slice_step <= max(shape.tilted_box.diameter for shape in pair)
            if is_near and (high - low > 1 or not all(shape.polygon for shape in pair)):
                groups[above] = groups[below] = groups.get(below) or next(names)
    linked = [shape.replace(group=groups[n]) if n in groups else shape for n, shape in enumerate(shapes)]
    return annotation.replace(objects=linked) if groups else annotation


def _best_overlaps(first: list[Shape], second: list[Shape]) -> list[tuple[int, int]]:
    """Pairs of positions in the two lists. Each shape is in one pair at most."""
    if not (first and second):
        return []
    own, other = (shapely.make_valid([shapely.Polygon(s.outline()[0]) for s in each]) for each in (first, second))
    i, j = shapely.STRtree(other).query(own, "intersects")
    shared = shapely.area(shapely.intersection(own[i], other[j]))
    enough = shared > SHARED * np.minimum(shapely.area(own[i]), shapely.area(other[j]))
    pairs: dict[int, int] = {}
    for n in np.argsort(-shared):
        if enough[n] and first[i[n]].label == second[j[n]].label and i[n] not in pairs and j[n] not in pairs.values():
            pairs[int(i[n])] = int(j[n])
    return list(pairs.items())
