"""How like the training images another image is. A network is often sure, and wrong, on a kind that it never saw."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

SCALES = 4  # at which texture is measured, each twice the one before
SLICES = 5  # of a volume, on which it is measured
LEVEL_SLACK, TEXTURE_SLACK = 0.5, 0.35  # by which an image may lie outside the training images' range, at the least
UNSEEN = 0.6  # by which a single training image's figures are widened
UNLIKE = 0.5  # the likeness under which the user is told

type Ranges = Sequence[tuple[float, float]]


def appearance(planes: Iterable[np.ndarray], colours: int) -> np.ndarray:
    """Of an image's preprocessed planes: each colour's level and tint, and how contrast is shared between scales."""
    return np.mean([_of_plane(plane, colours) for plane in planes], 0)


def _of_plane(plane: np.ndarray, colours: int) -> np.ndarray:
    middle = plane.shape[2] // colours // 2 * colours
    pixels = plane[..., middle : middle + colours]
    grey, contrasts = pixels @ np.full(colours, 1 / colours, np.float32), []
    for _ in range(SCALES):
        coarser = cv2.pyrDown(grey)
        contrasts.append(np.log(np.abs(grey - cv2.pyrUp(coarser, dstsize=grey.shape[::-1])).mean() + 0.005))
        grey = coarser
    levels = pixels[::2, ::2].mean((0, 1))
    return np.r_[levels, 3 * (levels - levels.mean()), contrasts, 2 * np.diff(contrasts)]


def ranges_of(appearances: Sequence[np.ndarray]) -> list[tuple[float, float]]:
    """The range of each figure over a training set. It is widened for a small one, which shows little of its kind."""
    figures, unseen = np.array(appearances, float), UNSEEN / np.sqrt(len(appearances))
    return list(
        zip((figures.min(0) - unseen).round(3).tolist(), (figures.max(0) + unseen).round(3).tolist(), strict=True)
    )


def likeness(figures: np.ndarray, ranges: Ranges) -> float:
    """1 for an image within the training images' ranges, falling to 0 far outside them."""
    low, high = np.transpose(ranges)
    textures = 2 * SCALES - 1
    slack = np.r_[np.full(len(low) - textures, LEVEL_SLACK), np.full(textures, TEXTURE_SLACK)] + (high - low) / 8
    excess = np.maximum(low - figures, figures - high).clip(0) / slack
    return float(0.5 ** (excess.max() ** 2))
