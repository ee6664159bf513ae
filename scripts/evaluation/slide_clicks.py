"""Scoring the mask of a slide against its clicks, in those tiles that hold any."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import shapely

from boxnet.annotations import Annotation
from boxnet.annotations.clicks import Region
from boxnet.annotations.prompts import Prompt
from boxnet.imaging import Image, Instances
from boxnet.imaging.grid import Area, cut, grown
from boxnet.progress import track
from boxnet.scripts.evaluation.clicks import score_clicks
from boxnet.scripts.evaluation.figures import Scores, added
from boxnet.scripts.evaluation.slide_masks import SlideMask

SIDE = 2048
MARGIN = 256  # round a tile and its objects, within which a predicted object is seen whole


def score_slide_clicks(image: Image, annotation: Annotation, predicted: SlideMask, labels: Sequence[str]) -> Scores:
    """``score_clicks``, with each clicked object judged in the tile that holds its top left corner."""
    return added(
        _score_window(image, annotation, predicted, labels, *tile)
        for tile in track(list(_tiles(image, annotation)), image.stem)
    )


def _tiles(image: Image, annotation: Annotation) -> Iterator[tuple[Area, list[int], list[int], list[Region]]]:
    """The window of each tile, the positions of its own shapes and of all in sight, and its complete regions."""
    shapes, homes, owned = annotation.objects, dict[int, tuple[int, int]](), defaultdict(list)
    boxes = np.array([shape.extent[:, :2] for shape in shapes]).reshape(-1, 4)
    for position, number in enumerate(annotation.instance_ids()):
        x, y = boxes[position, :2].clip(0, np.subtract(image.size, 1)) // SIDE * SIDE
        owned[homes.setdefault(number, (int(y), int(x)))].append(position)
    tree = shapely.STRtree(shapely.box(*boxes.T))
    known = shapely.union_all([shapely.make_valid(shapely.Polygon(ring)) for ring in annotation.regions_on()])
    for rows, columns in product(cut(range(image.height), SIDE), cut(range(image.width), SIDE)):
        own, square = owned[rows.start, columns.start], _box((rows, columns))
        complete = square if annotation.is_complete(slide=True) else known.intersection(square)
        if own or complete.area:
            left, top = np.min([(columns.start, rows.start), *boxes[own, :2]], 0).astype(int).tolist()
            right, bottom = np.max([(columns.stop, rows.stop), *boxes[own, 2:]], 0).astype(int).tolist()
            window = grown((range(top, bottom), range(left, right)), MARGIN, image.size[::-1])
            triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(complete))  # a region has no holes
            regions = [Region(polygon=tuple(part.exterior.coords[:-1])) for part in triangles]
            yield window, own, sorted(tree.query(_box(window)).tolist()), regions


def _box(area: Area) -> shapely.Polygon:
    rows, columns = area
    return shapely.box(columns.start - 0.5, rows.start - 0.5, columns.stop - 0.5, rows.stop - 0.5)


def _score_window(
    image: Image,
    annotation: Annotation,
    predicted: SlideMask,
    labels: Sequence[str],
    window: Area,
    own: list[int],
    seen: list[int],
    regions: list[Region],
) -> Scores:
    """The objects of other tiles pass for a model's, under which nothing is judged."""
    shapes, owned = annotation.objects, set(own)
    objects = [
        Prompt.of(shapes[n], entry=annotation.entry(n), **{} if n in owned else {"source": "model"}) for n in seen
    ]
    part = annotation.replace(objects=objects, regions=regions, complete=False, slices=())
    numbers, values, classes = predicted.read(window)
    if predicted.kind == "ids" and predicted.legend.is_own:
        _, firsts, ids = np.unique(values, return_index=True, return_inverse=True)
        numbers, classes = ids[numbers], classes[firsts]
    made = Instances(numbers[None], classes, np.ones(len(classes)))
    return score_clicks(image, part, made, labels, (window[1].start, window[0].start))
