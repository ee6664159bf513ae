"""Cutting annotated images, volumes and slides into the 2D pieces that training and refinement work on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import shapely

from boxnet.annotations import Annotation, Region, Shape
from boxnet.annotations.clicks import Rejection
from boxnet.datasets.plan import Plan
from boxnet.datasets.view import View, Window

CELL = 1024  # working pixels; an image of over twice this side is cut up
MARGIN = 64  # working pixels of context round what is annotated


@dataclass(frozen=True, eq=False)
class Plane:
    """A window at its working size.

    Attributes:
        annotation: all that lies in the window, as a 2D annotation in its coordinates.
        positions: of those objects in the image's own annotation.
        owned: the entries of ``annotation.objects`` that are refined here. Any others belong to a plane beside it.
    """

    window: Window
    annotation: Annotation
    positions: Sequence[int]
    owned: Sequence[int]

    def layers(self, plan: Plan) -> list[Plane]:
        """This plane with the objects of each layer alone. An object is whole under those that lie within it."""
        if len(plan.layers) == 1:
            return [self]
        shapes, owned = self.annotation.objects, set(self.owned)
        layer_of = [plan.layer(shape.label) for shape in shapes]
        planes = []
        for layer in range(len(plan.layers)):
            kept = [n for n in range(len(shapes)) if layer_of[n] == layer]
            on_top = [shape for n, shape in enumerate(shapes) if layer_of[n] > layer]
            regions = [
                r for r in self.annotation.regions if not isinstance(r, Rejection) or plan.layer(r.label) == layer
            ]
            annotation = self.annotation.replace(objects=[_whole(shapes[n], on_top) for n in kept], regions=regions)
            own = [k for k, n in enumerate(kept) if n in owned]
            planes.append(Plane(self.window, annotation, [self.positions[n] for n in kept], own))
        return planes


def _whole(shape: Shape, on_top: Sequence[Shape]) -> Shape:
    """A polygon without the holes that only make room for other objects, as they must in a mask of classes."""
    if not shape.holes:
        return shape
    covered = shapely.union_all(shapely.make_valid([shapely.Polygon(other.outline()[0]) for other in on_top]))
    holes = {hole: shapely.make_valid(shapely.Polygon(hole)) for hole in shape.holes}
    return shape.replace(
        holes=[hole for hole, area in holes.items() if area.intersection(covered).area < area.area / 2]
    )


def cut_planes(view: View, annotation: Annotation) -> Iterator[Plane]:
    """Planes that cover every object and all complete space. Each object is owned by exactly one."""
    image, by_slice = view.image, defaultdict[int, dict[int, Shape]](dict)
    for position, shape in enumerate(annotation.objects):
        by_slice[shape.index][position] = shape
    for index in range(image.depth):
        shapes, regions = by_slice[index], [region for region in annotation.regions if region.index == index]
        complete = annotation.is_complete(index, volume=image.is_volume, slide=image.is_slide)
        if not (shapes or regions or complete):
            continue
        if max(view.whole().size) <= 2 * CELL and not image.is_slide:
            yield make_plane(view.whole(index), shapes, list(shapes), regions, complete)
        else:
            yield from _cells(view, index, shapes, regions, complete)


def make_plane(
    window: Window,
    shapes: dict[int, Shape],
    owned: Sequence[int],
    regions: Sequence[Region] = (),
    complete: bool = False,
) -> Plane:
    """The plane of a window. ``shapes`` and ``owned`` go by position in the image's annotation."""
    moved = window.place != (0, 0, *window.size)
    annotation = Annotation(
        complete=complete,
        regions=tuple(r.replace(slice=None, polygon=window.inward(np.array(r.polygon)).tolist()) for r in regions),
        objects=tuple(shape.moved(window.inward) if moved else shape for shape in shapes.values()),
    )
    own = set(owned)
    return Plane(window, annotation, list(shapes), [n for n, position in enumerate(shapes) if position in own])


def _cells(
    view: View, index: int, shapes: dict[int, Shape], regions: Sequence[Region], complete: bool
) -> Iterator[Plane]:
    side, size, positions = np.ceil(CELL / view.factors), np.array(view.image.size), list(shapes)
    tree = shapely.STRtree([shapely.multipoints(shape.tilted_box.corners) for shape in shapes.values()])
    owners = defaultdict(list)
    for position, shape in shapes.items():
        owners[tuple(shape.tilted_box.centre.clip(0, size - 1) // side)].append(position)
    areas = (
        [shapely.box(0, 0, *size)] if complete else [shapely.make_valid(shapely.Polygon(r.polygon)) for r in regions]
    )
    known = shapely.union_all(areas)
    for cell in product(*map(range, np.ceil(size / side).astype(int))):
        part = known.intersection(shapely.box(*side * cell, *side * cell + side))
        points = [shapes[position].tilted_box.corners for position in owners[cell]]
        points += [shapely.get_coordinates(part)] if part.area else []
        if points:
            window = view.around(np.concatenate(points), MARGIN, index)
            left, top, width, height = window.place
            near = sorted(tree.query(shapely.box(left - 1, top - 1, left + width, top + height)))
            yield make_plane(
                window, {positions[n]: shapes[positions[n]] for n in near}, owners[cell], regions, complete
            )
