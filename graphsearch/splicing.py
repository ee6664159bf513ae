"""Joining a corrected boundary to the one that it corrects, so that its far side stays where it was."""

from collections.abc import Sequence

import numpy as np
import shapely

from boxnet.annotations.areas import pieces, to_area, to_rings, untangled, without
from boxnet.graphsearch.geometry import lengths, smooth
from boxnet.graphsearch.prior import Prior

FULL_INFLUENCE = 0.1  # of a correction, from which the new boundary is taken as it is


def splice(before: Sequence[np.ndarray], ring: np.ndarray, prior: Prior) -> list[np.ndarray]:
    """The rings ``before``, with the stretches of ``ring`` that the corrections of ``prior`` bear on."""
    bent = prior.bent
    if bent is None or not bent.influence.any():
        return list(before)
    share = smooth(np.minimum(bent.influence_at(ring) / FULL_INFLUENCE, 1), 0.5)[:, None]
    old = shapely.get_coordinates(shapely.shortest_line(shapely.LinearRing(before[0]), shapely.points(ring)))[::2]
    ring = share * ring + (1 - share) * old
    if not prior.shape.polygon:
        return [untangled(ring)]
    # The rest of a polygon is kept to the pixel, with its holes.
    changed = np.r_[ring[share[:, 0] > 0], bent.points[bent.influence > 0]]
    reach = np.r_[lengths(ring - old)[share[:, 0] > 0], bent.shifts[bent.influence > 0]] + 2 * prior.step
    zone = shapely.union_all(shapely.buffer(shapely.points(changed), reach, quad_segs=2))
    new = to_area(without([untangled(ring)], [prior.rings[1:]] if prior.rings[1:] else []))
    joined = to_area(before).difference(zone).union(new.intersection(zone))
    return to_rings(pieces(joined)[0]) if joined.area else prior.rings
