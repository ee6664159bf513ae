"""Objects that are given in space, or in the other two planes, as rings on the slices of a volume."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import shapely

from boxnet.annotations.areas import pieces
from boxnet.annotations.contours import trace
from boxnet.annotations.raster import fill
from boxnet.annotations.tube import Tube

type Rings = list[np.ndarray]


def tube_slices(tubes: Sequence[Tube], scale: np.ndarray, depth: int) -> Iterator[tuple[int, Rings]]:
    """Each piece that some tubes cut from each slice. Their points are voxels times ``scale``.

    A slice holds what the middle of its slab does, and always the middle lines that pass through it.
    """
    discs: dict[int, list[shapely.Polygon]] = {}
    for tube in tubes:
        along = tube.stations(min(tube.usual_radius, scale[2]) / 2)
        centres, radii = tube.at(along), tube.radii(along)
        for index in range(depth):
            heights = np.abs(centres[:, 2] - index * scale[2])
            across = np.sqrt((radii**2 - heights**2).clip(0))
            across = np.maximum(across, 0.7 * np.maximum(radii, 1) * (heights <= scale[2] / 2))
            if across.any():
                circles = shapely.buffer(shapely.points(centres[across > 0, :2]), across[across > 0], quad_segs=4)
                discs.setdefault(index, []).extend(circles)
    for index, own in sorted(discs.items()):
        for piece in pieces(shapely.union_all(own)):
            if piece.area > 1:
                yield index, [shapely.get_coordinates(ring)[:-1] / scale[:2] for ring in shapely.get_rings(piece)]


def plane_slices(
    planes: Mapping[int, Sequence[Rings]], axis: int, scale: np.ndarray, depth: int
) -> Iterator[tuple[int, Rings]]:
    """Each piece on each slice of an object whose cross-sections are known at some places along x (0) or y (1).

    Between those, their signed distances are blended. Beyond the last the object tapers off, within their usual gap.
    From one alone, it is taken to be as deep as it is narrow.
    """
    points = np.concatenate([ring for parts in planes.values() for rings in parts for ring in rings])
    low, high = np.floor(points.min(0)).astype(int) - 1, np.ceil(points.max(0)).astype(int) + 2
    known, fields = sorted(planes), []
    for place in known:
        inside = np.any([fill(rings, tuple(high - low)[::-1], low) for rings in planes[place]], 0)
        inside[tuple(np.round(planes[place][0][0].mean(0) - low).astype(int)[::-1])] |= not inside.any()
        fields.append(_signed_distance(inside, scale[[2, 1 - axis]]))
    reach = np.median(np.diff(known)) if known[1:] else max(fields[0].max() / scale[axis], 1)
    places = np.arange(max(known[0] - int(np.ceil(reach)) + 1, 0), known[-1] + int(np.ceil(reach)))
    solid = np.empty((len(places), *fields[0].shape), bool)
    for n, place in enumerate(places.tolist()):
        position = float(np.interp(place, known, range(len(known))))
        below, share = int(position), position % 1
        field = (1 - share) * fields[below] + share * fields[min(below + 1, len(known) - 1)]
        beyond = max(known[0] - place, place - known[-1], 0) / reach
        shrunk = 1 - np.sqrt(1 - (beyond if known[1:] else beyond**2))
        solid[n] = field >= min(shrunk * field.max(), field.max())
    for index in range(max(low[1], 0), min(high[1], depth)):
        plane, origin = solid[:, index - low[1]], (low[0], places[0])
        for rings in trace(plane, origin) if axis else trace(plane.T, origin[::-1]):
            yield index, rings


def _signed_distance(inside: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Positive inside."""
    from scipy.ndimage import distance_transform_edt

    return distance_transform_edt(inside, steps) - distance_transform_edt(~inside, steps)
