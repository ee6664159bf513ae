"""The default labels of the rough network."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from boxnet.annotations import Annotation
from boxnet.annotations.raster import bounds, centres, fill_within
from boxnet.graphsearch import Scene
from boxnet.graphsearch.crowd import hole_priors, make_priors
from boxnet.transforms.labels import (
    UNBALANCED,
    Labels,
    LabelTransform,
    LabelTransformd,
    core_depth,
    typical_size,
)

CLICK_WEIGHT = 5.0
# A solid is wrong in the same way in every volume. Clicked cross-sections must outvote it, or its error is learned.
SOLID_WEIGHT = 0.1
SOLID_REACH = 2.5  # standard deviations from a solid's outline within which it has only that weight
NEAR_CLICKED = 0.1  # of a clicked shape's size: so far round it, no solid lowers the weight
CLICK_REACH = 0.07  # of the object's size


class OutlineLabels(LabelTransform):
    """Each object's outline, weighted by how sure it is: most at the clicks, and not at all on the line between them.

    Object and background weigh alike on the two sides of the outline, so the network's masks come out neither too small
    nor too large, as they do with ``BoxLabels``.
    """

    def draw(self, shape: tuple[int, ...], annotation: Annotation, *more: Any) -> Labels:
        typical = self.typical or typical_size(annotation)
        label, core = np.zeros(shape, np.int32), np.zeros(shape, bool)
        chance, clicked, count = np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.zeros(shape, np.uint8)
        estimated, near_clicked = np.zeros(shape, bool), np.zeros(shape, bool)
        known, scene = annotation.known_area(shape), Scene(np.empty((*shape, 0)), typical)
        priors = make_priors(annotation.objects, scene)
        for prior in sorted(priors, key=lambda prior: (not prior.is_estimate, -prior.box.diameter)):
            box = prior.box
            window = bounds(box.corners, shape, 3)
            points, inside = centres(window), fill_within(prior.rings, window)
            distance, excess = prior.distance(points), box.excess(points)
            for hole in hole_priors(prior):
                inside &= ~fill_within(hole.rings, window)
                distance = np.minimum(distance, -hole.distance(points))
            if prior.shape.polygon:
                chance[window] = np.maximum(chance[window], inside)
            else:
                gaps = prior.gaps(points)
                spread = prior.spread_at(points, click_error=0.2)  # sharper than for one object: slips average out
                chance[window] = np.maximum(chance[window], ndtr(distance / spread) * (excess < 0.3))
                reach = CLICK_REACH * np.sqrt(typical * prior.size) + 0.5
                clicked[window] = np.maximum(clicked[window], np.exp(-0.5 * (gaps.min(0, initial=1e6) / reach) ** 2))
            if prior.is_estimate:
                estimated[window] |= (np.abs(distance) < SOLID_REACH * spread) & (excess < 0.3)
            else:
                near_clicked[window] |= distance > -NEAR_CLICKED * prior.size
            label[window][inside] = self.class_of(prior.shape)
            core[window] |= inside & (distance > core_depth(distance.max(), typical))
            count[window] += inside & (prior.shape.group is None)
        sureness = (2 * chance - 1) ** 2 * np.where(estimated & ~near_clicked, SOLID_WEIGHT, 1)
        weight = np.maximum(sureness, clicked) * (1 + (CLICK_WEIGHT - 1) * clicked)
        return Labels(label, core & (count < 2), weight * np.maximum(known, UNBALANCED * (label > 0)))


class OutlineLabelsd(LabelTransformd):
    """Dictionary twin of ``OutlineLabels``."""

    array_transform = OutlineLabels
