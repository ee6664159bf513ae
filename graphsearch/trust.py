"""How far to trust a boundary and its clicks, with no truth to compare them with."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from boxnet.graphsearch.costs import region_odds
from boxnet.graphsearch.geometry import sample
from boxnet.graphsearch.guess import Guess


def confidence(guess: Guess, ring: np.ndarray) -> float:
    """An estimate of the IoU of ``ring`` with the true mask.

    A mask is doubtful if it has left its outline far behind, if the rough network sees more of an object in its box, or
    if that network cannot decide there. The weights are a least-squares fit over four public sets together.
    """
    seen = guess.scene.inset(guess.grid) > 0
    mask, outline = guess.fill([ring]) & seen, guess.fill(guess.rings) & seen
    if not mask.any():
        return 0.01
    boxed = seen & (guess.box.excess(guess.grid) < 0)
    chance = expit(region_odds(guess, guess.grid, guess.gaps(guess.grid))[0])
    change = (mask ^ outline).sum() / (mask | outline).sum()
    left_out, undecided = (chance[boxed & ~mask] > 0.5).sum(), (chance * (1 - chance))[boxed].sum()
    return float(np.clip(1 - 0.4 * change - 0.15 * (left_out + undecided) / mask.sum(), 0.01, 0.99))


def click_misfit(guess: Guess, neighbours: Sequence[Guess]) -> float:
    """How far one click lies from the rough network's boundary, as a share of the object's size.

    Only the excess over the object's other clicks counts: where all four miss, the network is likelier to be wrong.
    """
    evidence, count = guess.scene.evidence, len(guess.points)
    if evidence is None or guess.shape.clicks is None or not count:
        return 0.0
    offsets = (np.arange(16) + 0.5)[:, None] / 32 * guess.box.diameter * guess.normals[:, None]
    within, beyond = guess.points[:, None] - offsets, guess.points[:, None] + offsets
    too_far = trespass = expit(-sample(evidence, within)[..., 0])
    too_near = expit(sample(evidence, beyond)[..., 0]) * (guess.scene.inset(beyond) > 0)
    for other in neighbours:
        too_near *= other.distance(beyond) < -guess.scene.pixel
        trespass = np.maximum(trespass, 0.7 * (other.distance(within) > guess.scene.pixel))
    far, near, into = np.minimum.accumulate([too_far, too_near, trespass], axis=2).mean(2) / 2
    runs = np.array([np.maximum(far, near), into])
    usual = (runs.sum(1) - runs.max(1)) / (count - 1) if count > 1 else runs[:, 0] / 2
    sureness = np.tanh(np.abs(sample(evidence, guess.points)[:, 0]) / 2)
    return float(max((sureness * (runs[0] - usual[0])).max(), 0.8 * (runs[1] - usual[1]).max()))
