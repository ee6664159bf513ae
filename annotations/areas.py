"""Rings and Shapely areas, each from the other. A point belongs to rings if it lies inside an odd number of them."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import shapely


def to_area(rings: Sequence[np.ndarray]) -> Any:
    """The valid Shapely geometry that some rings enclose."""
    drawn = [shapely.Polygon(ring) for ring in rings]
    return reduce(shapely.symmetric_difference, shapely.make_valid(drawn, method="structure", keep_collapsed=False))


def pieces(area: Any) -> list[Any]:
    """The polygons of an area, largest first."""
    return sorted((piece for piece in shapely.get_parts(area) if piece.area > 0), key=lambda piece: -piece.area)


def to_rings(area: Any) -> list[np.ndarray]:
    """The outer ring of an area's largest piece, its holes, and then the rings of any other pieces."""
    rings = shapely.get_rings(shapely.orient_polygons(pieces(area)))
    return [shapely.get_coordinates(ring)[:-1] for ring in rings] if not area.is_empty else []


def without(rings: Sequence[np.ndarray], holes: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Rings with some holes cut out, unless that leaves nothing."""
    if not holes:
        return list(rings)
    return to_rings(to_area(rings).difference(shapely.union_all([to_area(hole) for hole in holes]))) or list(rings)


def untangled(ring: np.ndarray) -> np.ndarray:
    """A ring that does not cross itself: the outer one of the largest piece that ``ring`` encloses."""
    return ring if shapely.LinearRing(ring).is_simple else [*to_rings(to_area([ring])), ring][0]


def one_ring(rings: Sequence[np.ndarray]) -> np.ndarray:
    """Rings as one, as a region needs: it goes out to each hole and comes back along the same line."""
    outer, *holes = rings
    return np.vstack([outer, outer[:1], *(part for hole in holes for part in (hole, hole[:1], outer[:1]))])
