"""Masks that a person has corrected: the classes, rows and exports of their image follow them."""

from pathlib import Path

import numpy as np
from scipy.sparse import coo_array

from boxnet.errors import BoxNetError
from boxnet.imaging import Image, Instances, check_grid, open_image

MAX_ID = 2**24  # tables have an entry for every number up to the highest


def is_readable(path: Path) -> bool:
    """Whether a mask that has changed is still a mask, and not a damaged file."""
    try:
        mask = open_image(path)
        return mask.is_slide or mask.read_labels() is not None
    except BoxNetError:
        return False


def read_correction(path: Path, image: Image) -> np.ndarray | None:
    """The (slices, rows, columns) numbers in a corrected file. None if they are not numbers on the image's grid."""
    mask = open_image(path)
    try:
        check_grid(mask, image)
    except BoxNetError:
        return None
    values = mask.read_labels()
    numbers = values[..., 0].clip(0, MAX_ID).astype(np.int32)
    return numbers if (values == numbers[..., None]).all() else None  # an editor may save grey as RGB


def corrected(found: Instances, ids: np.ndarray | None, class_map: np.ndarray | None) -> Instances:
    """``found``, with a person's ids or classes in place of its own.

    An object has the class under most of its pixels in ``class_map``. Failing that, it has the class, as it has the
    confidence, of the found object that it overlaps most. A wholly new object is certain, and of the commonest class.
    """
    ids = found.ids if ids is None else ids
    match = _commonest(ids, found.ids)
    usual = np.bincount(found.classes[1:], minlength=2)[1:].argmax() + 1
    classes = np.where(match > 0, found.classes[match], usual)
    if class_map is not None:
        painted = _commonest(ids, class_map)
        classes = np.where(painted > 0, painted, classes)
    classes[0] = 0
    parents = None
    if found.parents is not None:
        successors = np.zeros(len(found.classes), int)
        successors[match] = np.arange(len(match))
        successors[0] = 0
        parents = successors[found.parents[match]]
    open_ended = None if found.open_ended is None else found.open_ended[match]
    return Instances(ids, classes, np.where(match > 0, found.confidence[match], 1.0), parents, open_ended)


def _commonest(ids: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each id, the value other than 0 that most of its pixels have; 0 if there is none."""
    both = (ids > 0) & (values > 0)
    shape = int(ids.max()) + 1, int(values.max()) + 1
    return coo_array((np.ones(both.sum()), (ids[both], values[both])), shape).tocsr().argmax(axis=1).ravel()
