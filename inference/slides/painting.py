"""The masks of the objects clicked on a slide."""

from collections.abc import Sequence

import numpy as np
import shapely

from boxnet.graphsearch import Boundary
from boxnet.imaging import Image
from boxnet.imaging.grid import Area, Read, grown, place, within
from boxnet.inference.painting import paint_layers

LEAST_MARGIN, MOST_MARGIN = 4, 512


def painter(image: Image, boundaries: Sequence[Boundary], ids: Sequence[int], layers: Sequence[int]) -> Read:
    """A function that gives any area of what ``paint_layers`` would make of the whole slide."""
    tree = shapely.STRtree([shapely.multipoints(each.points).envelope for each in boundaries])

    def draw(area: Area) -> np.ndarray:
        left, top, width, height = place(area)
        low, high = np.array([left, top]), np.array([left + width, top + height])
        near = sorted(tree.query(shapely.box(*low - LEAST_MARGIN, *high + LEAST_MARGIN), "intersects"))
        if not near:
            return np.zeros((height, width), np.int32)
        # Where objects overlap, the winner depends on their whole shapes.
        points = np.concatenate([boundaries[n].points for n in near])
        beyond = np.clip(np.maximum(low - points, points - high).max(), 0, MOST_MARGIN)
        window = grown(area, int(beyond) + LEAST_MARGIN, image.size[::-1])
        origin, shape = place(window)[:2], (len(window[0]), len(window[1]))
        moved = [boundaries[n].moved(lambda ring: ring - origin) for n in near]
        return paint_layers(moved, [ids[n] for n in near], [layers[n] for n in near], shape)[within(area, window)]

    return draw
