"""What the search believes: which pieces to start from, and the cost of each node. Both plug in as one object."""

from collections.abc import Callable, Sequence
from typing import Protocol

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax

from boxnet.graphsearch.columns import OFFSETS, STRIP_ALONG, Columns, strip_points
from boxnet.graphsearch.geometry import contours, sample
from boxnet.graphsearch.prior import OUTLINE_ERROR, Prior

# (strips, along, across, channels) of pixels to (strips, along) logits of where the boundary crosses.
type Locator = Callable[[np.ndarray], np.ndarray]

GRADIENT_GAIN = 10.0  # what a column's strongest gradient is worth, on average

# The vote for a starting boundary, in log-odds of object.
OUTLINE_VOTE = 1.2  # what the outline adds from one standard deviation away, besides its heavy-tailed penalty
MOST_OUTLINE_VOTE = 2.0  # deep inside the outline, so that the rough network can still open a bay there
NEIGHBOUR_VOTE = 0.7  # against a pixel, for each standard deviation that it reaches into a neighbour's outline
NEIGHBOUR_DEPTH = 4.0  # standard deviations, after which that vote grows no more
CORE_VOTE = 0.6  # the weight of the core's log-odds, which only ever count against a pixel
CORE_RANGE = (-4.0, -1.0)  # of those log-odds: lower ones count no more, and higher ones not at all
BOX_VOTE = 3.0  # the fall in the highest possible vote, for each sample beyond the box
UPSAMPLING = 3  # of the votes, before their contours are traced

# A node's cost.
INWARD_SHIFT = 0.2  # of the outline's standard deviation between clicks: how far inside it a boundary is expected
OUTWARD_SPREAD = 0.7  # the standard deviation outside the outline, as a share of that inside
REGION_SCALE = 0.18  # of the log-odds summed along a column, whose nodes are far from independent
# Nodes: the standard deviation of the blur on the boundary network's probabilities, for source pixels of so many nodes.
# It learned from clicks, which are no finer than those pixels.
LOCATOR_BLURS, PIXEL_NODES = (1.0, 1.5), (0.5, 2.0)
LOCATOR_FLOOR = 0.002  # added to those probabilities

# Correcting the rough network for one object.
SURE = 4.0  # log-odds beyond which the rough network is not believed any more firmly
CLICK_REACH = 0.4  # of the object's size: the standard deviation of the area in which a click corrects the network
CLICK_CORRECTION = 0.95  # the share of the network's error at a click that is taken away
CLICK_FADING = 0.1  # the nearness to clicks at which that correction is halved
BAY_DISCOUNT = 0.6  # of the object's own log-odds: what is taken away far from all clicks


class Cost(Protocol):
    """The part of a search that can be swapped."""

    def candidates(self, prior: Prior, neighbours: Sequence[Prior]) -> list[np.ndarray]:
        """Rings of rough masks, of which the one that best matches the box becomes the starting boundary."""

    def __call__(self, prior: Prior, columns: Columns) -> np.ndarray:
        """The cost of each node, (columns, nodes), on the scale of a negative log-probability."""


class GradientCost:
    """The paper's: start from the rough mask as it is, and seek the strongest gradient along each column."""

    def candidates(self, prior: Prior, neighbours: Sequence[Prior]) -> list[np.ndarray]:
        return prior.scene.rough_masks(prior.box.corners)

    def __call__(self, prior: Prior, columns: Columns) -> np.ndarray:
        strength = np.linalg.norm(np.gradient(sample(prior.scene.image, columns.nodes), axis=1), axis=-1)
        return -GRADIENT_GAIN * strength / (strength.max(1).mean() + 1e-9)


class LearnedCost:
    """The default: the outline, the rough network's regions and the boundary network, each weighed by its reliability.

    Args:
        locator: the boundary network. None leaves it out.
        region_weight: of the rough network's log-odds. 0 leaves it out.
        boundary_weight: of the boundary network's log-probability.
    """

    def __init__(
        self, locator: Locator | None = None, *, region_weight: float = 0.4, boundary_weight: float = 0.8
    ) -> None:
        self.locator, self.region_weight, self.boundary_weight = locator, region_weight, boundary_weight

    def candidates(self, prior: Prior, neighbours: Sequence[Prior]) -> list[np.ndarray]:
        """Pixel by pixel, regions overrule the outline where it is unsure. That opens bays too deep for columns."""
        points = prior.grid
        z = prior.distance(points) / prior.spread_at(points)
        odds = np.minimum(np.sign(z) * (_heavy_tailed(z) + OUTLINE_VOTE * np.minimum(np.abs(z), 1)), MOST_OUTLINE_VOTE)
        for other in neighbours:
            reach = other.distance(points) / (OUTLINE_ERROR * other.size) + 1
            odds -= NEIGHBOUR_VOTE * reach.clip(0, NEIGHBOUR_DEPTH)
        inside, core = self.regions(prior, points)
        odds += self.region_weight * (inside + CORE_VOTE * (core.clip(*CORE_RANGE) - CORE_RANGE[1]))
        odds = np.minimum(odds, 1 - BOX_VOTE * prior.box.excess(points) / prior.step)
        fine = cv2.resize(odds.astype(np.float32), None, fx=UPSAMPLING, fy=UPSAMPLING)
        return [prior.from_grid((ring - (UPSAMPLING - 1) / 2) / UPSAMPLING) for ring in contours(fine > 0)]

    def __call__(self, prior: Prior, columns: Columns) -> np.ndarray:
        nodes = columns.nodes
        spread, inset = prior.spread_at(nodes), prior.scene.inset(nodes) / prior.stride
        # Objects fall short of their outline more often, and by more, than they pass it, unless it was corrected.
        shift, outwards = (0, 1) if prior.bent or prior.shape.spine else (INWARD_SHIFT, OUTWARD_SPREAD)
        z = (prior.depths(columns) - shift * (spread - spread.min())) / np.hypot(spread, prior.stride / 2)
        cost = _heavy_tailed(np.where(z < 0, z / outwards, z))
        inside = np.where(inset < 0, 0, self.regions(prior, nodes)[0])
        cost -= REGION_SCALE * self.region_weight * (inside.cumsum(1) - inside / 2)
        surprise = self.surprise(prior, columns)
        # The image's edge ends an object as well as any boundary does.
        return cost + self.boundary_weight * np.where(inset < 1, surprise.min(1, keepdims=True), surprise)

    def regions(self, prior: Prior, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds that points lie in the object, and in a core."""
        return region_odds(prior, points)

    def surprise(self, prior: Prior, columns: Columns) -> np.ndarray:
        """Minus the log-probability that the boundary crosses each node, by the picture round its column."""
        surprise, wanted = np.zeros(columns.allowed.shape), prior.is_open(columns.feet)
        if self.locator is None or not wanted.any():
            return surprise
        way = -1 if prior.scene.is_inverse else 1
        strips = sample(prior.scene.image, strip_points(columns.feet[wanted], way * columns.strides[wanted]))
        logits = self.locator(strips)[:, ::way]
        # Blurred and given a floor: the network is surer on its training points than it should be between them.
        blur = np.interp(prior.scene.pixel / prior.stride, PIXEL_NODES, LOCATOR_BLURS)
        chance = gaussian_filter1d(softmax(logits[:, np.isin(STRIP_ALONG, OFFSETS)], axis=1), blur)
        surprise[wanted] = -np.log(chance + LOCATOR_FLOOR)
        return surprise


def region_odds(prior: Prior, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rough network's log-odds of object, corrected for this object, and of core.

    Near a click they are shifted towards zero there. Far from all clicks they are lowered: the network learned from
    outlines, which span bays, so it gives a bay even odds and only the object itself high ones.
    """
    evidence = prior.scene.evidence
    if evidence is None:
        return np.zeros(points.shape[:-1]), np.zeros(points.shape[:-1])
    inside, core = np.moveaxis(sample(evidence, points), -1, 0)
    if prior.is_estimate:  # its box may hold much of its neighbours, and it has hardly a click on this slice
        own = prior.scene.by_class.get(prior.shape.label)
        return (inside if own is None else sample(own, points)).clip(-SURE, SURE), core
    gaps = prior.gaps(points)
    if prior.shape.spine:  # its outline spans no bay
        return inside.clip(-SURE, SURE), core
    if (prior.shape.box is None or prior.bent) and len(prior.points):  # a plain box has its points from these same odds
        errors = sample(evidence, prior.points)[:, 0].clip(-SURE, SURE)
        nearness = np.exp(-0.5 * (gaps / (CLICK_REACH * prior.size)) ** 2)
        inside = inside - CLICK_CORRECTION * np.tensordot(errors, nearness, 1) / (nearness.sum(0) + CLICK_FADING)
    away = np.minimum(gaps.min(0, initial=np.inf) / prior.scene.typical, 1) ** 2
    return (inside - BAY_DISCOUNT * prior.strength * away).clip(-SURE, SURE), core


def _heavy_tailed(z: np.ndarray) -> np.ndarray:
    """Minus the log-density of Student's t with three degrees of freedom: the outline is sometimes far off."""
    return 2 * np.log1p(z * z / 3)
