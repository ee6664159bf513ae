"""The paper's box ground truth."""

from typing import Any

import numpy as np

from boxnet.annotations import Annotation, Shape
from boxnet.annotations.prompts import Prompt
from boxnet.annotations.raster import Slices, bounds, centres, fill_within
from boxnet.transforms.labels import Labels, LabelTransform, LabelTransformd

_TIE = 1e-6  # a pixel exactly on a limit is always within it, so flips and turns of the clicks carry over exactly


class BoxLabels(LabelTransform):
    """Background outside all boxes; object in a central rectangle and on four spokes; weight 0 elsewhere.

    A plain box has no spokes, and a polygon is used as it is.

    >>> label, core, weight = BoxLabels()(image, read_clicks(Path("clicks/a.json")))  # doctest: +SKIP

    Args:
        centre: the sides of the central rectangle, as a share of the box's.
        spoke_width: in pixels.
    """

    def __init__(self, *, centre: float = 0.4, spoke_width: float = 1.0, **settings: Any) -> None:
        super().__init__(**settings)
        if not 0 < centre <= 1 or spoke_width < 0:
            raise ValueError(f"needs a centre in (0, 1] and a width from 0, not {centre!r} and {spoke_width!r}")
        self.centre, self.spoke_width = centre, spoke_width

    def draw(self, shape: tuple[int, ...], annotation: Annotation, *more: Any) -> Labels:
        label, known = np.zeros(shape, np.int32), annotation.known_area(shape)
        for item in sorted(annotation.objects, key=lambda item: -item.tilted_box.diameter):
            window = bounds(item.tilted_box.corners, shape, 1)
            boxed, sure = self.mark(item, window)
            known[window] &= ~boxed
            label[window][sure] = self.class_of(item)
        return Labels(label, label > 0, (known | (label > 0)).astype(np.float32))

    def mark(self, shape: Shape, window: Slices) -> tuple[np.ndarray, np.ndarray]:
        """The pixels of a window that may belong to a shape's object, and those that surely do."""
        if shape.polygon is not None:
            inside = fill_within(shape.outline(), window)
            return inside, inside
        box, points = shape.own_box, centres(window)
        if shape.spine:
            radius, off = shape.tube.usual_radius, shape.tube.locate(points)[1]
            return off <= 2 * radius, off <= max(self.centre * radius, 0.5) + _TIE
        offsets = points - box.centre
        sure = (np.abs(offsets @ box.axes.T) <= np.maximum(self.centre * box.size / 2, 0.5) + _TIE).all(-1)
        for spoke in () if box.extremes is None or not self.spoke_width else box.extremes - box.centre:
            along = (offsets @ spoke / (spoke @ spoke + _TIE)).clip(0, 1)
            sure |= np.linalg.norm(offsets - along[..., None] * spoke, axis=-1) <= self.spoke_width / 2 + _TIE
        boxed = shape.tilted_box.excess(points) <= _TIE
        if isinstance(shape, Prompt) and (shape.corrections or shape.cutouts):  # a hole or a bay may lie at its centre
            sure &= fill_within(shape.outline(), window)
        return boxed, sure & boxed


class BoxLabelsd(LabelTransformd):
    """Dictionary twin of ``BoxLabels``."""

    array_transform = BoxLabels
