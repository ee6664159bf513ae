"""Which objects lie within others, as a nucleus does within its cell."""

from collections.abc import Hashable, Sequence

import numpy as np
import shapely

WITHIN = 0.9  # the share of an object that a larger one must hold


def enclosing(rings: Sequence[np.ndarray], classes: Sequence[Hashable]) -> dict[int, int]:
    """For each outer ring that lies within one of another class, the smallest such ring. Both go by position."""
    if len(set(classes)) < 2:
        return {}
    polygons = shapely.make_valid([shapely.Polygon(ring) for ring in rings])
    areas = shapely.area(polygons)
    pairs = shapely.STRtree(polygons).query(polygons, "intersects").T.tolist()
    return {
        inner: outer
        for inner, outer in sorted(pairs, key=lambda pair: -areas[pair[1]])
        if classes[inner] != classes[outer]
        and areas[inner] < areas[outer]
        and polygons[inner].intersection(polygons[outer]).area >= WITHIN * areas[inner]
    }
