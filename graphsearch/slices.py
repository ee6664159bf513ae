"""An object's cross-sections on the slices of a volume that nobody clicked."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from boxnet.annotations import Annotation
from boxnet.annotations.clicks import Rejection
from boxnet.annotations.contours import trace
from boxnet.annotations.prompts import CrossSection, Prompt, gather
from boxnet.annotations.raster import Slices, bounds, centres, fill_within
from boxnet.annotations.sections import solid_ids
from boxnet.graphsearch.boundary import Boundary
from boxnet.graphsearch.geometry import depth

type Odds = Callable[[int, str, np.ndarray], np.ndarray]
"""From a slice, a label and points (..., 2) to a network's log-odds that they lie in that class."""

MARGIN = 0.3  # of a cross-section's size, by which the next may reach beyond it
# How far an interpolated boundary may be off: a share of the size, and of the distance between the two clicked ones.
SIZE_ERROR, CHANGE_ERROR = 0.02, 0.3
END_ERROR = 1.0  # likewise for an end, as a share of the last cross-section's greatest depth
NETWORK_WEIGHT = 0.5
SURE = 6.0  # log-odds beyond which the network is not believed any more firmly


class Section(NamedTuple):
    """One piece of an estimated cross-section, on slice ``index``, of the object with the id ``number``."""

    index: int  # type: ignore[assignment]
    number: int
    boundary: Boundary


@dataclass(frozen=True, eq=False)
class _Gap:
    """Unclicked ``slices``, in order away from a clicked one. They lead to the next clicked one, or to an end.

    Attributes:
        near: the object's boundaries on the clicked slice.
        far: those on the other. None at an end.
    """

    number: int
    label: str
    slices: range
    near: Sequence[Boundary]
    far: Sequence[Boundary] | None


def estimate_sections(
    annotation: Annotation,
    boundaries: Sequence[Boundary],
    shape: tuple[int, int, int],
    slice_step: float,
    odds: Odds | None = None,
) -> tuple[list[Section], set[int]]:
    """Each object's sections between its clicked slices and at its ends, and the ids of those with an unbounded end.

    An end reaches no further than the next slice that is known not to hold the object.

    Args:
        boundaries: of the annotation's shapes.
        shape: slices, rows and columns.
        slice_step: the distance between slices, in pixels.
        odds: asked slice by slice, in order.
    """
    gaps, open_ended = _gaps(annotation, boundaries, shape[0], slice_step)
    by_slice, found = defaultdict[int, list[_Gap]](list), defaultdict[_Gap, dict[int, list[Boundary]]](dict)
    for gap in gaps:
        for index in gap.slices:
            by_slice[index].append(gap)
    for index in sorted(by_slice):
        for gap in by_slice[index]:
            found[gap][index] = list(_estimate(gap, index, shape[1:], odds))
    sections = []
    for gap in gaps:
        for index in gap.slices:
            if not found[gap][index] and gap.far is None:
                break
            sections += [Section(index, gap.number, boundary) for boundary in found[gap][index]]
    return sections, open_ended


def corrected_sections(annotation: Annotation, sections: Sequence[Section]) -> list[Section]:
    """Estimated sections after the holes and corrections that were clicked on their slices."""
    clicked = defaultdict[tuple[int, int], list[Prompt]](list)
    for shape, number in zip(annotation.objects, annotation.instance_ids(), strict=True):
        for entry in shape.elsewhere if isinstance(shape, Prompt) else ():
            clicked[entry.index, number].append(entry)
    kept = [section for section in sections if section[:2] not in clicked]
    for (index, number), entries in clicked.items():
        polygons = [section.boundary.rings for section in sections if section[:2] == (index, number)]
        held = [point for entry in entries if not entry.hole for point in entry.inside + entry.edge]
        polygons = polygons or [[shapely.get_coordinates(shapely.Point(point).buffer(1, 2))] for point in held[:1]]
        parts = [Prompt(slice=index, polygon=r[0].tolist(), holes=tuple(h.tolist() for h in r[1:])) for r in polygons]
        for part in gather([*parts, *entries]) if parts else ():
            kept.append(Section(index, number, Boundary(part.outline(), 0.0, refined=False)))
    return kept


def _gaps(
    annotation: Annotation, boundaries: Sequence[Boundary], count: int, slice_step: float
) -> tuple[list[_Gap], set[int]]:
    objects = defaultdict[tuple[int, str], dict[int, list[Boundary]]](lambda: defaultdict(list))
    solids, open_ended = solid_ids(annotation), set()
    for shape, boundary, number in zip(annotation.objects, boundaries, annotation.instance_ids(), strict=True):
        if number not in solids:  # a solid has a shape on each of its slices
            objects[number, shape.label][shape.index].append(boundary)
        elif isinstance(shape, CrossSection) and shape.open_ended:
            open_ended.add(number)
    complete = {index for index in range(count) if annotation.is_complete(index, volume=True)}
    known_areas = [region for region in annotation.regions if not isinstance(region, Rejection)]
    regions = [(region.index, shapely.make_valid(shapely.Polygon(region.polygon))) for region in known_areas]
    gaps = []
    for (number, label), clicked in objects.items():
        usual_gap = int(np.median(np.diff(sorted(clicked)))) if len(clicked) > 1 else 1
        for index, near in clicked.items():
            middle = shapely.Point(_points(near).mean(0))
            known = sorted({*clicked, *complete, *(at for at, area in regions if area.contains(middle))})
            place = bisect(known, index)
            for step, following in ((-1, known[: place - 1][-1:]), (1, known[place : place + 1])):
                other, edge = next(iter(following), None), count if step > 0 else -1
                if other in clicked:
                    if step > 0:
                        gaps.append(_Gap(number, label, range(index + 1, other), near, clicked[other]))
                    continue
                if other is None and index + step != edge:
                    open_ended.add(number)
                room = min(usual_gap, abs(edge - index)) if other is None else abs(other - index)
                reach = min(room, max(round(_size(near) / slice_step), 2))  # no object is taken for a needle
                gaps.append(_Gap(number, label, range(index + step, index + step * reach, step), near, None))
    return gaps, open_ended


def _estimate(gap: _Gap, index: int, shape: tuple[int, ...], odds: Odds | None) -> Iterator[Boundary]:
    """The clicked sections' signed distances are blended, and the network decides where they leave doubt."""
    share = (gap.slices.index(index) + 1) / (len(gap.slices) + 1)
    both = [*gap.near, *(gap.far or ())]
    window = bounds(_points(both), shape, MARGIN * _size(both) + 2)
    near = _signed_distance(gap.near, window)
    if gap.far is None:
        distance, error = near - (1 - np.sqrt(1 - share)) * near.max(), END_ERROR * abs(near.max())
    else:
        far = _signed_distance(gap.far, window)
        if not ((near > 0) & (far > 0)).any():  # a thin, slanting object moves; it does not fade and return
            shift = _points(gap.far).mean(0) - _points(gap.near).mean(0)
            near = _signed_distance(gap.near, window, share * shift)
            far = _signed_distance(gap.far, window, (share - 1) * shift)
        distance = (1 - share) * near + share * far
        error = SIZE_ERROR * _size(both) + CHANGE_ERROR * np.abs(near - far)
    inside = distance / (error + 0.5)
    if odds:
        inside = inside + NETWORK_WEIGHT * odds(index, gap.label, centres(window)).clip(-SURE, SURE)
    mask = inside > 0
    if gap.far is not None and not mask.any():  # the object must pass through this slice
        mask = distance >= min(distance.max(), 0)
    yield from (Boundary(rings, 0.0, refined=False) for rings in trace(mask, (window[1].start, window[0].start)))


def _points(boundaries: Sequence[Boundary]) -> np.ndarray:
    return np.concatenate([boundary.rings[0] for boundary in boundaries])


def _size(boundaries: Sequence[Boundary]) -> float:
    return float(max(np.sqrt(np.ptp(boundary.rings[0], axis=0).prod()) for boundary in boundaries))


def _signed_distance(boundaries: Sequence[Boundary], window: Slices, shift: np.ndarray | float = 0.0) -> np.ndarray:
    """Positive inside."""
    inside = np.any([fill_within([ring + shift for ring in each.rings], window) for each in boundaries], 0)
    return np.where(inside, depth(inside) - 0.5, 0.5 - depth(~inside))
