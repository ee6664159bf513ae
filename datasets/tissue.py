"""Where a slide has tissue, and where only glass."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np
from scipy import ndimage

from boxnet.datasets.plan import Plan
from boxnet.imaging import Image
from boxnet.imaging.grid import Area, grown, nearest, read_resampled, within

OVERVIEW = 512  # pixels along a slide's longer side
CELLS = 8  # across a typical object, in the search for glass
REACH = 2 * CELLS  # glass this near to anything else is not bare: it may be part of an object
FLAT = 0.02  # of the range of intensity: glass varies less, over the width of an object
PALE = 0.1  # and lies this near to its end
_LEAST_BRIGHT_RANGE = 150  # of 8-bit bright field, so that the noise of a nearly empty slide is not taken for contrast


@lru_cache(maxsize=4)
def _overview(image: Image) -> tuple[np.ndarray, np.ndarray]:
    """The whole slide, small, and the colour of its background, which is the usual one along its edge."""
    width, height = np.ceil(np.multiply(image.size, min(OVERVIEW / max(image.size), 1))).astype(int)
    pixels = image.read_window(0, 0, *image.size, size=(width, height)).astype(np.float32)
    return pixels, np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]), 0)


def tissue_places(image: Image, count: int, side: int) -> list[tuple[int, int, int, int]]:
    """Left, top, width and height of up to ``count`` equal windows, spread over the tissue."""
    pixels, background = _overview(image)
    contrast = np.abs(pixels - background).max(2)
    cells = np.argwhere(contrast >= 0.05 * contrast.max())
    cells = np.random.default_rng(0).choice(cells, min(count, len(cells)), replace=False)
    size = np.minimum(side, image.size)
    corners = ((cells + 0.5)[:, ::-1] * image.size / contrast.shape[::-1] - size / 2).clip(0, image.size - size)
    return [(int(left), int(top), int(size[0]), int(size[1])) for left, top in corners]


@lru_cache(maxsize=4)
def tissue_sample(image: Image) -> np.ndarray:
    """Pixels of the tissue at full resolution. A reduced level has lost the darkest and the brightest."""
    return np.stack([image.read_window(*place)[::4, ::4] for place in tissue_places(image, 96, 128)])


def glass_finder(
    image: Image, shape: tuple[int, int], plan: Plan, levels: tuple[np.ndarray, np.ndarray]
) -> Callable[[Area], np.ndarray]:
    """A function that tells which pixels of an area are bare glass, with the slide at ``shape`` (rows, columns).

    Glass is featureless, and is the slide's brightest or, in fluorescence, its darkest. Faint tissue has texture or
    edges, which are looked for at a scale where one object shows. A speck too small for any object is dust.
    """
    (low, high), background = levels, _overview(image)[1]
    span, eight_bits = high - low, image.dtype == np.uint8
    bright = background.mean() > 127 if eight_bits else ((background - low) / span).mean() > 0.5
    if bright and eight_bits:
        span = np.maximum(span, _LEAST_BRIGHT_RANGE)
    cell = max(plan.typical / CELLS, 1)
    coarse, dust = np.ceil(np.divide(shape, cell)).astype(int).tolist(), plan.min_area / 2 / cell**2

    def bare(area: Area) -> np.ndarray:
        window = grown(area, REACH + 2 * CELLS, coarse)
        pixels = read_resampled(image, coarse, window)
        stain = (high - pixels if bright else pixels - low) / span
        ground = ndimage.minimum_filter(ndimage.uniform_filter(stain, (3, 3, 1)), (CELLS + 1, CELLS + 1, 1))
        marked = ((stain > PALE) | (stain > ground + FLAT)).any(2)
        marked &= cv2.boxFilter(marked.astype(np.float32), -1, (2 * CELLS + 1,) * 2, normalize=False) > dust
        return ~ndimage.maximum_filter(marked, 2 * REACH + 1)[within(area, window)]

    return lambda area: nearest(bare, area, np.divide(coarse, shape))
