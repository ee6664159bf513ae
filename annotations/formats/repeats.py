"""One object that several people, or several files, have each drawn."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from boxnet.annotations.clicks import Shape

SAME_OBJECT = 0.5  # the least IoU of two authors' boxes round one object
NEARLY_IDENTICAL = 0.8


def overlaps(shapes: Sequence[Shape], least: float) -> dict[int, dict[int, float]]:
    """For each shape's position, the others of its class and slice whose box has an IoU of ``least`` with its own."""
    import shapely

    found: dict[int, dict[int, float]] = defaultdict(dict)
    alike = defaultdict(list)
    for position, shape in enumerate(shapes):
        if not shape.version_2_keys:
            alike[shape.label, shape.slice].append(position)
    for positions in alike.values():
        boxes = shapely.polygons(np.array([shapes[each].tilted_box.corners for each in positions]))
        pairs = shapely.STRtree(boxes).query(boxes)
        ones, others = pairs[:, pairs[0] != pairs[1]]
        shared = shapely.area(shapely.intersection(boxes[ones], boxes[others]))
        ious = shared / (shapely.area(boxes[ones]) + shapely.area(boxes[others]) - shared)
        for one, other, iou in zip(ones, others, ious, strict=True):
            if iou >= least:
                found[positions[one]][positions[other]] = iou
    return found


def second_opinions(shapes: Sequence[Shape], authors: Sequence[Hashable]) -> set[int]:
    """The positions of shapes that repeat another author's. Of each object, the shape most like the rest stays."""
    if len(set(authors)) < 2:
        return set()
    near = overlaps(shapes, SAME_OBJECT)
    kept, dropped = set[int](), set[int]()
    for one in sorted(near, key=lambda each: (shapes[each].source == "model", -sum(near[each].values()), each)):
        if one in dropped:
            continue
        kept.add(one)
        heard = {authors[one]}
        for other in sorted(near[one], key=near[one].__getitem__, reverse=True):
            if authors[other] not in heard and other not in kept and other not in dropped:
                heard.add(authors[other])
                dropped.add(other)
    return dropped
