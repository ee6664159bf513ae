"""A cost for an image that no network has seen. Each object's own outline and clicks say what it looks like."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from boxnet.graphsearch.columns import OFFSETS, Columns
from boxnet.graphsearch.costs import SURE, LearnedCost
from boxnet.graphsearch.geometry import lengths, sample
from boxnet.graphsearch.prior import Prior

BAND = 6.0  # samples on either side of the outline whose pixels are compared
BLUR = 1.0  # samples
RIDGE = 0.05  # of each feature's variance, added to it
EDGE_GAIN = 3.0  # what a column's best edge is worth, on average
SIZES, SMALL_TRUST = (12, 40), 0.4  # source pixels between which the image's weight rises from this to 1
UNSIGNED = 0.3  # the weight of any change in colour, beside that of the change which the clicks show


class ImageCost(LearnedCost):
    """The outline, the colours on its two sides, and edges like those at the clicks."""

    def __init__(self, *, region_weight: float = 0.4, boundary_weight: float = 1.0) -> None:
        super().__init__(region_weight=region_weight, boundary_weight=boundary_weight)

    def regions(self, prior: Prior, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each side of the outline is taken for a Gaussian in colour."""
        colours = gaussian_filter(sample(prior.scene.image, prior.grid), (BLUR, BLUR, 0))
        depths, seen = prior.distance(prior.grid) / prior.stride, prior.scene.inset(prior.grid) > 0
        sides = [colours[seen & (sign * depths > 1) & (sign * depths < 1 + BAND)] for sign in (1, -1)]
        if min(map(len, sides)) < 8:
            return super().regions(prior, points)
        ridge = np.diag(RIDGE * np.concatenate(sides).var(0) + 1e-6)
        odds = (_log_density(colours, sides[0], ridge) - _log_density(colours, sides[1], ridge)).clip(-SURE, SURE)
        return _trust(prior) * prior.at(cv2.blur(odds.astype(np.float32), (3, 3)), points), np.zeros(points.shape[:-1])

    def surprise(self, prior: Prior, columns: Columns) -> np.ndarray:
        changes = _changes(prior, columns.feet, columns.strides)
        strength = UNSIGNED * np.linalg.norm(changes, axis=-1)
        if len(prior.points):
            middle = np.abs(OFFSETS) < 1
            at_clicks = _changes(prior, prior.points, prior.normals * prior.stride)[:, middle].mean((0, 1))
            strength = strength + changes @ at_clicks / (np.linalg.norm(at_clicks) + 1e-9)
        return -_trust(prior) * EDGE_GAIN * strength / (np.abs(strength).max(1).mean() + 1e-9)


def _trust(prior: Prior) -> float:
    """The edge of a small object is all blur, and its outline is nearly right."""
    return float(np.interp(prior.size / prior.scene.pixel, SIZES, (SMALL_TRUST, 1)))


def _changes(prior: Prior, feet: np.ndarray, strides: np.ndarray) -> np.ndarray:
    """The change in each channel at each node of some columns, averaged across them."""
    nodes, sideways = feet[:, None] + strides[:, None] * OFFSETS[:, None], strides[:, None, ::-1] * (1, -1)
    profiles = np.mean([sample(prior.scene.image, nodes + shift * sideways) for shift in (-1.5, 0, 1.5)], 0)
    return gaussian_filter1d(profiles, max(BLUR, 0.5 * prior.scene.pixel / lengths(strides[0])), axis=1, order=1)


def _log_density(values: np.ndarray, examples: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    covariance, offsets = np.atleast_2d(np.cov(examples.T)) + ridge, values - examples.mean(0)
    return -0.5 * (((offsets @ np.linalg.inv(covariance)) * offsets).sum(-1) + np.linalg.slogdet(covariance)[1])
