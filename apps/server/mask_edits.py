"""What a person changed in a mask of classes, object by object."""

from collections.abc import Sequence

import numpy as np
from skimage.measure import label, regionprops
from skimage.segmentation import watershed

from boxnet.annotations import Shape
from boxnet.annotations.raster import bounds, fill_within
from boxnet.apps.polygons import geometry, lies_within, paint, traced, with_inner

_NEIGHBOUR = 0.5  # of an object's area; paint that adds more to it is an object of its own


def find_edits(
    mask: np.ndarray, labels: Sequence[str], outlines: Sequence[Shape], index: int | None
) -> tuple[dict[Shape, list[Shape]], list[Shape]]:
    """Compare slice ``index`` of a submitted mask with the ``outlines`` that the client was sent.

    Returns:
        The polygons that each changed outline has become (none, if it was erased), and those of new objects.
    """
    before = paint(outlines, mask.shape)
    ids = _instances(mask, before, labels, outlines)
    pixels = {region.label: region.coords[:, ::-1] for region in regionprops(ids)}
    changed: dict[Shape, list[Shape]] = {}
    painted: list[Shape] = []
    differs = before != ids
    for number in sorted({*before[differs].tolist(), *ids[differs].tolist()} - {0}):
        old = outlines[number - 1] if number <= len(outlines) else None
        if old and number not in pixels:
            changed[old] = []
            continue
        window = bounds(np.vstack([pixels[number], *(old.outline() if old else ())]), mask.shape)
        visible, origin = ids[window] == number, (window[1].start, window[0].start)
        value = mask[window][visible][0]
        others = (mask[window] > 0) & (mask[window] != value)
        if old is None:
            painted += traced(with_inner(visible, others), origin, label=labels[value - 1], slice=index)
            continue
        was = fill_within(old.outline(), window)
        inner = [n for n in np.unique(before[window][was]) if lies_within(outlines[n - 1], old)]
        whole = with_inner(visible | (was & others & np.isin(ids[window], inner)), others)
        if (whole != was).any():
            changed[old] = list(traced(whole, origin, old.group, label=old.label, slice=index, source=old.source))
    return changed, painted


def still_shown(mask: np.ndarray, labels: Sequence[str], outlines: Sequence[Shape]) -> list[Shape]:
    """The outlines of which a slice of a mask holds at least half."""
    before = paint(outlines, mask.shape)
    kept = _kept(mask, before, labels, outlines)
    now, then = (np.bincount(ids.ravel(), minlength=len(outlines) + 1) for ids in (kept, before))
    return [shape for n, shape in enumerate(outlines, 1) if 2 * now[n] >= then[n]]


def _kept(mask: np.ndarray, before: np.ndarray, labels: Sequence[str], outlines: Sequence[Shape]) -> np.ndarray:
    """The ids of the pixels that have kept their class."""
    classes = np.array([0, *(labels.index(shape.label) + 1 for shape in outlines)])
    return np.where(classes[before] == mask, before, 0)


def _instances(mask: np.ndarray, before: np.ndarray, labels: Sequence[str], outlines: Sequence[Shape]) -> np.ndarray:
    """Split a mask into objects. Paint joins the object of its class that it touches; new objects get new ids."""
    kept, ids = _kept(mask, before, labels, outlines), np.zeros_like(before)
    for value in np.unique(mask[mask > 0]):
        ids += watershed(np.zeros(mask.shape, np.uint8), kept * (mask == value), 2, mask=mask == value)
    strokes = label(np.where(kept, 0, mask))
    areas = np.array([0, *(geometry(shape).area for shape in outlines)])
    is_new = (strokes > 0) & (np.bincount(strokes.ravel())[strokes] > _NEIGHBOUR * areas[ids])
    return np.where(is_new, strokes + len(outlines), ids)
