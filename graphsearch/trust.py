"""How far to trust a boundary and its clicks, with no truth to compare them with."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, softmax

from boxnet.graphsearch.costs import region_odds
from boxnet.graphsearch.geometry import lengths, sample, smooth
from boxnet.graphsearch.prior import Prior

MILDNESS = 0.7  # multiplies a column's costs before they become probabilities


def confidence(prior: Prior, rings: Sequence[np.ndarray]) -> float:
    """An estimate of the IoU of ``rings`` with the true mask.

    A mask is doubtful if it has left its outline far behind, if the rough network sees more of an object in its box, or
    if that network cannot decide there. The weights are a least-squares fit over four public sets together.
    """
    seen = prior.scene.inset(prior.grid) > 0
    mask, outline = prior.fill(rings) & seen, prior.fill(prior.rings) & seen
    if not mask.any():
        return 0.01
    boxed = seen & (prior.box.excess(prior.grid) < 0)
    if prior.shape.spine:  # its box may hold many others
        boxed[boxed] = prior.distance(prior.grid[boxed]) > -prior.shape.tube.usual_radius / 2
    chance = expit(region_odds(prior, prior.grid)[0])
    change = (mask ^ outline).sum() / (mask | outline).sum()
    left_out, undecided = (chance[boxed & ~mask] > 0.5).sum(), (chance * (1 - chance))[boxed].sum()
    return float(np.clip(1 - 0.4 * change - 0.15 * (left_out + undecided) / mask.sum(), 0.01, 0.99))


def column_doubts(cost: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """How many nodes from its position the boundary may lie in each column, by that column's costs alone."""
    misses = np.abs(np.arange(cost.shape[1]) - positions[:, None])
    return (softmax(-MILDNESS * cost, axis=1) * misses).sum(1)


def best_click(ring: np.ndarray, feet: np.ndarray, doubts: np.ndarray) -> list[float]:
    """The place on a boundary where one more click would help most: amid its longest stretch of doubtful columns."""
    foot = feet[smooth(doubts, 2).argmax()]
    return ring[lengths(ring - foot).argmin()].tolist()


def click_misfit(prior: Prior, neighbours: Sequence[Prior]) -> float:
    """How far one click lies from the rough network's boundary, as a share of the object's size.

    Only the excess over the object's other clicks counts: where all four miss, the network is likelier to be wrong.
    """
    evidence, count = prior.scene.evidence, len(prior.points)
    if evidence is None or prior.shape.clicks is None or not count:
        return 0.0
    offsets = (np.arange(16) + 0.5)[:, None] / 32 * prior.box.diameter * prior.normals[:, None]
    within, beyond = prior.points[:, None] - offsets, prior.points[:, None] + offsets
    too_far = trespass = expit(-sample(evidence, within)[..., 0])
    too_near = expit(sample(evidence, beyond)[..., 0]) * (prior.scene.inset(beyond) > 0)
    for other in neighbours:
        too_near *= other.distance(beyond) < -prior.scene.pixel
        trespass = np.maximum(trespass, 0.7 * (other.distance(within) > prior.scene.pixel))
    far, near, into = np.minimum.accumulate([too_far, too_near, trespass], axis=2).mean(2) / 2
    runs = np.array([np.maximum(far, near), into])
    usual = (runs.sum(1) - runs.max(1)) / (count - 1) if count > 1 else runs[:, 0] / 2
    sureness = np.tanh(np.abs(sample(evidence, prior.points)[:, 0]) / 2)
    return float(max((sureness * (runs[0] - usual[0])).max(), 0.8 * (runs[1] - usual[1]).max()))
