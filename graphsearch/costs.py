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

SURE = 4.0  # log-odds beyond which the rough network is not believed any more firmly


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
        return -10 * strength / (strength.max(1).mean() + 1e-9)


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
        gaps = prior.gaps(points)
        z = prior.distance(points) / prior.spread(gaps)
        odds = np.minimum(np.sign(z) * (_heavy_tailed(z) + 1.2 * np.minimum(np.abs(z), 1)), 2)
        for other in neighbours:
            odds -= 0.7 * (other.distance(points) / (OUTLINE_ERROR * other.box.diameter) + 1).clip(0, 4)
        inside, core = region_odds(prior, points, gaps)
        odds += self.region_weight * (inside + 0.6 * (core + 1).clip(-3, 0))
        odds = np.minimum(odds, 1 - 3 * prior.box.excess(points) / prior.step)
        fine = cv2.resize(odds.astype(np.float32), None, fx=3, fy=3)
        return [prior.from_grid((ring - 1) / 3) for ring in contours(fine > 0)]

    def __call__(self, prior: Prior, columns: Columns) -> np.ndarray:
        nodes = columns.nodes
        gaps, inset = prior.gaps(nodes), prior.scene.inset(nodes) / prior.step
        spread = prior.spread(gaps)
        # Objects fall short of their outline more often, and by more, than they pass it.
        z = (prior.distance(nodes) - 0.2 * (spread - spread.min())) / np.hypot(spread, prior.step / 2)
        cost = _heavy_tailed(np.where(z < 0, z / 0.7, z))
        inside = np.where(inset < 0, 0, region_odds(prior, nodes, gaps)[0])
        cost -= 0.18 * self.region_weight * (inside.cumsum(1) - inside / 2)
        if self.locator is not None:
            logits = self.locator(sample(prior.scene.image, strip_points(columns.feet, columns.strides)))
            # Blurred and given a floor: the network is surer on its training points than it should be between them.
            chance = gaussian_filter1d(softmax(logits[:, np.isin(STRIP_ALONG, OFFSETS)], axis=1), 1.5)
            surprise = -np.log(chance + 0.002)
            # The image's edge ends an object as well as any boundary does.
            cost += self.boundary_weight * np.where(inset < 1, surprise.min(1, keepdims=True), surprise)
        return cost


def region_odds(prior: Prior, points: np.ndarray, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rough network's log-odds of object, corrected for this object, and of core.

    Near a click they are shifted towards zero there. Far from all clicks they are lowered: the network learned from
    outlines, which span bays, so it gives a bay even odds and only the object itself high ones.
    """
    evidence = prior.scene.evidence
    if evidence is None:
        return np.zeros(points.shape[:-1]), np.zeros(points.shape[:-1])
    inside, core = np.moveaxis(sample(evidence, points), -1, 0)
    if prior.shape.box is None and len(prior.points):  # a plain box has its points from these same odds
        errors = sample(evidence, prior.points)[:, 0].clip(-SURE, SURE)
        nearness = np.exp(-0.5 * (gaps / (0.4 * prior.box.diameter)) ** 2)
        inside = inside - 0.95 * np.tensordot(errors, nearness, 1) / (nearness.sum(0) + 0.1)
    away = np.minimum(gaps.min(0, initial=np.inf) / prior.scene.typical, 1) ** 2
    return (inside - 0.6 * prior.strength * away).clip(-SURE, SURE), core


def _heavy_tailed(z: np.ndarray) -> np.ndarray:
    """Minus the log-density of Student's t with three degrees of freedom: the outline is sometimes far off."""
    return 2 * np.log1p(z * z / 3)
