"""Keeping the cores of objects apart across slices. Within a slice, the labels themselves do that."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from boxnet.annotations import Shape, fill
from boxnet.datasets.cases import Case

END_SHARE = 0.15  # of an object's slices, at each end, that hold no core


def end_sections(case: Case) -> set[int]:
    """The positions of the shapes that lie at the ends of objects whose every slice is known.

    An object that is alone in its class needs no core to part it from another, and keeps all of it.
    """
    shapes, members = case.annotation.objects, defaultdict[tuple[str, int], list[int]](list)
    for position, number in enumerate(case.annotation.instance_ids()):
        members[shapes[position].label, number].append(position)
    counts, ends = Counter(label for label, _ in members), set()
    for (label, _), positions in members.items():
        indices = {shapes[position].index for position in positions}
        first, last = min(indices), max(indices)
        if counts[label] > 1 and len(indices) == last - first + 1 >= 3:
            reach = max(round(END_SHARE * len(indices)), 1)
            low, high = first + reach * (first > 0), last - reach * (last < case.depth - 1)
            ends |= {position for position in positions if not low <= shapes[position].index <= high}
    return ends


def without_cores(core: np.ndarray, shapes: Sequence[Shape]) -> np.ndarray:
    """``core``, less its pieces that lie mostly in one of ``shapes``."""
    if not shapes:
        return core
    pieces, count = ndimage.label(core)
    inside = np.any([fill(shape.outline(), core.shape) for shape in shapes], 0)
    share = np.bincount(pieces[inside], minlength=count + 1) / np.bincount(pieces.ravel()).clip(1)
    return core * (share[pieces] <= 0.5)
