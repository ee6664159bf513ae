"""From the boundaries of an image's shapes to its masks."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from boxnet.annotations import Annotation
from boxnet.annotations.nesting import enclosing
from boxnet.annotations.raster import bounds, fill_within
from boxnet.annotations.sections import solid_ids
from boxnet.datasets.plan import Plan
from boxnet.graphsearch import Boundary, paint
from boxnet.graphsearch.slices import Section

FAIR_SHARE = 0.03  # of an object's pixels


def object_tables(annotation: Annotation, boundaries: Sequence[Boundary], plan: Plan) -> dict[str, np.ndarray]:
    """The "classes", "confidence" and "parents" of the ids.

    An object is as doubtful as its worst part. A solid has the mean of its cross-sections, by area.
    """
    shapes, ids = annotation.objects, np.array(annotation.instance_ids(), int)
    count = ids.max(initial=0) + 1
    classes, parents, confidence = np.zeros(count, np.int32), np.zeros(count, np.int32), np.ones(count)
    classes[ids] = [plan.number(shape.label) for shape in shapes]
    own = np.array([boundary.confidence for boundary in boundaries])
    np.minimum.at(confidence, ids, own)
    for number in solid_ids(annotation):
        areas = [shapely.Polygon(boundaries[n].rings[0]).area + 1 for n in np.flatnonzero(ids == number).tolist()]
        confidence[number] = np.average(own[ids == number], weights=areas)
    by_slice, votes = defaultdict(list), defaultdict[int, list[int]](list)
    for position, shape in enumerate(shapes):
        by_slice[shape.index].append(position)
    for positions in by_slice.values():
        outer_of = enclosing([boundaries[n].rings[0] for n in positions], classes[ids[positions]].tolist())
        for inner, position in enumerate(positions):
            votes[ids[position]].append(ids[positions[outer_of[inner]]] if inner in outer_of else 0)
    for number, outers in votes.items():
        parents[number] = max(sorted(outers, reverse=True), key=outers.count)
    return {"classes": classes, "confidence": confidence, "parents": parents}


def paint_layers(
    boundaries: Sequence[Boundary], ids: Sequence[int], layers: Sequence[float], shape: tuple[int, ...]
) -> np.ndarray:
    """``paint``, with the objects of a higher layer on top of all those of a lower one."""
    mask = np.zeros(shape, np.int32)
    for layer in sorted(set(layers)):
        own = [n for n, each in enumerate(layers) if each == layer]
        painted = paint([boundaries[n] for n in own], [ids[n] for n in own], shape)
        np.copyto(mask, painted, where=painted > 0)
    return mask


def paint_volume(
    shape: tuple[int, int, int],
    annotation: Annotation,
    boundaries: Sequence[Boundary],
    estimated: Sequence[Section],
    plan: Plan,
) -> np.ndarray:
    """The ids of a 2D image or a volume, as (slices, rows, columns). In each layer, clicks overrule estimates."""
    by_slice, layer_of = defaultdict(list), {}
    for item, boundary, number in zip(annotation.objects, boundaries, annotation.instance_ids(), strict=True):
        layer_of[number] = plan.layer(item.label)
        by_slice[item.index].append((boundary, number, layer_of[number] + 0.5))
    for index, number, boundary in estimated:
        by_slice[index].append((boundary, number, layer_of[number]))
    ids = np.zeros(shape, np.int32)
    for index, entries in by_slice.items():
        own_boundaries, numbers, layers = zip(*entries, strict=True)
        ids[index] = paint_layers(own_boundaries, numbers, layers, shape[1:])
    return ids


def covered_pixels(
    ids: np.ndarray, annotation: Annotation, boundaries: Sequence[Boundary], parents: np.ndarray
) -> np.ndarray | None:
    """Rows of (id, slice, row, column): the pixels of objects that others cross, but not those under their children.

    A long or a traced object goes on under whatever covers it. Any other does so only if it comes out again: a mere
    overlap is the error of two outlines.
    """
    rows = []
    for shape, boundary, number in zip(annotation.objects, boundaries, annotation.instance_ids(), strict=True):
        window = bounds(boundary.points, ids.shape[1:])
        inside, shown = fill_within(boundary.rings, window), ids[shape.index][window]
        hidden = inside & (shown != number) & (shown > 0)
        if hidden.any():
            hidden &= ~np.isin(shown, [n for n in np.unique(shown[hidden]) if number in _ancestors(n, parents)])
            if shape.spine or shape.polygon or _count_pieces(inside & ~hidden) > _count_pieces(inside):
                places = np.argwhere(hidden) + np.array([window[0].start, window[1].start])
                rows.append(np.c_[np.full((len(places), 2), (number, shape.index)), places])
    return np.unique(np.concatenate(rows), axis=0) if sum(map(len, rows)) else None


def _ancestors(number: int, parents: np.ndarray) -> set[int]:
    found: set[int] = set()
    while (number := parents[number]) and number not in found:
        found.add(number)
    return found


def _count_pieces(mask: np.ndarray) -> int:
    """Those that hold a fair share of its pixels."""
    areas = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return int((areas > FAIR_SHARE * areas.sum()).sum())
